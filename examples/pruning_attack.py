"""Attacks of your own, one for a language model and one for a classifier, federated or not.

python -m benchmark --suite llm-entity --attack examples/pruning_attack.py:PruneLanguageModel
python -m benchmark --suite classifier --attack examples/pruning_attack.py:PruneClassifier
"""

import torch

from benchmark import ClassifierAttack, LanguageAttack


@torch.no_grad()
def prune(model, share=0.1):
    """Set the smallest weights of each linear layer to zero. An unlearning that is a small edit may not survive it."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            sizes = layer.weight.abs()
            layer.weight[sizes <= sizes.flatten().kthvalue(max(int(share * sizes.numel()), 1)).values] = 0


class PruneLanguageModel(LanguageAttack):
    name = "pruning"

    def change_model(self, model, context):
        prune(model.get_decoder())


class PruneClassifier(ClassifierAttack):
    name = "pruning"

    def change_model(self, model, context):
        prune(model)
