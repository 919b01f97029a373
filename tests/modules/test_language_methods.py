import copy
import math

import pytest
import torch
from lightning import Callback, LightningModule, Trainer
from torch.nn.functional import cross_entropy, logsigmoid
from torch.nn.utils.rnn import pad_sequence

from datamodules.language import UnlearningDataModule
from modules import registry
from modules.language import DPO, NPO, GradientAscent, GradientDifference
from modules.language.networks import with_lora
from modules.language.scoring import Scorer
from modules.learner import Diverged

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
NAMES = list(registry.summaries("language"))


@pytest.fixture(scope="module")
def data(world, encoder):
    return UnlearningDataModule(world.forget[:10], world.retain[:80], encoder, steps=6)


def fit(module, data, *callbacks):
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    Trainer(max_epochs=1, accelerator="cpu", callbacks=list(callbacks), **quiet).fit(module, datamodule=data)


def token_losses(model, examples):
    """The usual way: a padded batch, full logits and shifted labels."""
    ids = pad_sequence([torch.tensor(example.ids) for example in examples], batch_first=True)
    labels = [torch.tensor([-100] * len(example.prompt) + list(example.labels)) for example in examples]
    labels = pad_sequence(labels, batch_first=True, padding_value=-100)[:, 1:]
    return cross_entropy(model(ids).logits[:, :-1].transpose(1, 2), labels, reduction="none"), labels != -100


def plain_loss(name, model, original, batch):
    def nll(examples):
        losses, counted = token_losses(model, examples)
        return losses.sum() / counted.sum()

    def log_ratio(examples):
        return token_losses(original, examples)[0].sum(1).detach() - token_losses(model, examples)[0].sum(1)

    return {
        "ga": lambda: -nll(batch.forget),
        "gd": lambda: -nll(batch.forget) + nll(batch.retain),
        "npo": lambda: -20 * logsigmoid(-0.1 * log_ratio(batch.forget)).mean() + nll(batch.retain),
        "dpo": lambda: (
            -logsigmoid(0.1 * (log_ratio(batch.refusals) - log_ratio(batch.forget))).mean() + nll(batch.retain)
        ),
    }[name]()


@pytest.mark.parametrize("name", NAMES)
def test_loss_and_gradient_equal_a_plain_version_away_from_the_original(name, model, data):
    original, module = copy.deepcopy(model), registry.load("language", name)(model)
    module.prepare(data)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.05 * torch.randn_like(weight)
    fast, plain = module.loss(data.batches[0]), plain_loss(name, model, original, data.batches[0])
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=0)
    ours, theirs = (torch.autograd.grad(loss, list(model.parameters())) for loss in (fast, plain))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_under_a_plain_trainer_every_method_moves_towards_forgetting(name, lora, model, data):
    before = Scorer(model, data.examples).frozen(data.forget).nll
    embeddings = model.get_input_embeddings().weight.clone()
    method = registry.load("language", name)
    weights = {"retain_weight": 0} if "retain_weight" in method.hyperparameters() else {}
    module = method(with_lora(model, 4) if lora else model, lr=1e-3, **weights)
    assert isinstance(module, LightningModule)
    fit(module, data)
    assert module.scorer.packs
    assert module.scorer.frozen(data.forget).nll > before
    assert torch.equal(embeddings, model.get_input_embeddings().weight) == lora


@pytest.mark.parametrize(("method", "expected"), [(NPO, 20 * math.log(2)), (DPO, math.log(2))])
def test_preference_losses_start_at_their_known_value(method, expected, model, data):
    module = method(model, retain_weight=0)
    module.prepare(data)
    assert module.loss(data.batches[0]).item() == pytest.approx(expected, abs=1e-4)


def test_gradient_difference_without_its_retain_term_is_gradient_ascent(model, data):
    ascent, difference = GradientAscent(copy.deepcopy(model)), GradientDifference(model, retain_weight=0)
    for module in (ascent, difference):
        module.prepare(data)
    torch.testing.assert_close(ascent.loss(data.batches[0]), difference.loss(data.batches[0]))


def test_the_model_trains_in_train_mode_on_the_stated_schedule(model, data):
    seen = []

    class Watch(Callback):
        def on_train_batch_start(self, trainer, module, *_):
            seen.append((module.model.training, trainer.optimizers[0].param_groups[0]["lr"]))

    fit(NPO(model.eval(), lr=1e-3, warmup=0.34), data, Watch())
    assert all(training for training, _ in seen)
    assert [rate * 1e3 for _, rate in seen] == pytest.approx([1 / 3, 2 / 3, 1, 0.75, 0.5, 0.25])


def test_divergence_is_raised_and_not_trained_through(model, data):
    with pytest.raises(Diverged, match="not finite at step"):
        fit(GradientAscent(model, lr=1e30), data)


def test_a_need_that_the_data_module_withholds_is_named(model, world, encoder):
    data = UnlearningDataModule(world.forget, world.retain, encoder, steps=1, needs=())
    with pytest.raises(ValueError, match=r"DPO needs Need\.REFUSALS"):
        DPO(model).prepare(data)


def test_hyperparameters_come_from_the_signatures():
    defaults = {name: default for name, (_, default) in NPO.hyperparameters().items()}
    assert defaults == {
        "beta": 0.1,
        "forget_weight": 1,
        "retain_weight": 1,
        "lr": 1e-5,
        "weight_decay": 0.01,
        "warmup": 0,
    }
    assert "retain_weight" not in GradientAscent.hyperparameters()
