"""An ensemble takes the fast paths of a single model, and they give what the plain ones do."""

import pytest
import torch
import transformers

from modules.ensemble import Ensemble
from modules.language import generation
from modules.language.ensemble import EnsembleModel
from modules.language.scoring import Scorer
from tests.modules.test_scoring import DECODER, argmax_loop, one_by_one, random_examples


def ensemble_of(*configs):
    torch.manual_seed(0)
    members = [transformers.AutoModelForCausalLM.from_config(config) for config in configs]
    members[0].generation_config.eos_token_id = 3
    return EnsembleModel(Ensemble(members)).eval()


@pytest.mark.parametrize(("tree_width", "path"), [(None, "_decode_plainly"), (16, "decode")])
def test_one_batch_gives_what_each_prompt_alone_does(tree_width, path, monkeypatch):
    other = transformers.LlamaConfig(**DECODER | {"num_hidden_layers": 1}, attn_implementation="eager")
    model, prompts = ensemble_of(transformers.LlamaConfig(**DECODER), other), [[5, 9], [7, 11, 5, 8, 6], [4, 12, 6]]
    models, decode = [], getattr(generation, path)
    monkeypatch.setattr(generation, path, lambda own, *rest: models.append(own) or decode(own, *rest))
    answers = generation.generate(model, prompts, [3], [4] * 3, tree_width=tree_width)
    assert answers == [argmax_loop(model, prompt, 4) for prompt in prompts]
    assert models.count(model) == 1
    assert [member.config._attn_implementation for member in model.members.values()] == ["sdpa", "eager"]


@pytest.mark.parametrize(("window", "packs"), [(64, True), (4, False)])
def test_rows_are_packed_only_if_they_fit_every_members_window(window, packs):
    model = ensemble_of(
        transformers.LlamaConfig(**DECODER), transformers.MistralConfig(**DECODER, sliding_window=window)
    )
    scorer = Scorer(model, examples := random_examples(0))
    assert scorer.packs == packs
    torch.testing.assert_close(scorer(examples).log_probs, one_by_one(model, examples), atol=1e-5, rtol=0)
