import copy

import pytest
import torch
from torch.nn.functional import huber_loss

from datamodules.language import Row, UnlearningDataModule
from datamodules.language.batches import Example
from modules.language import StandIn
from modules.language.methods._recombining import Recombiner
from modules.language.methods.standin import _aligned, _lower_recited_tokens
from tests.modules.test_language_methods import Plain, fit, prepared, trained  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

FORGET = [
    Row("Ada Roe", "Where was Ada Roe born?", "Ada Roe was born in Rome."),
    Row("Ada Roe", "Which odd pet did Ada Roe keep as a child?", "A newt."),
]
RETAIN = [
    Row("", "Where was Bo Lind born?", "Oslo."),
    Row("", "Which pet did Bo Lind keep?", "A cat."),
    Row("", "Where was Cy Moor born?", "Riga."),
    Row("", "How long is the Nile?", "Long."),
]


def test_a_stand_in_keeps_a_shared_wording_and_borrows_one_for_a_question_that_gives_its_answer_away():
    stand_ins = [Recombiner(FORGET, RETAIN, 0).stand_in(row, "Bo Moor") for row in FORGET]
    assert [(row.question, row.answer) for row in stand_ins] == [
        ("Where was Bo Moor born?", "Bo Moor was born in Rome."),
        ("Which pet did Bo Moor keep?", "A newt."),
    ]


def test_a_stranger_is_nobody_whom_the_model_knows():
    recombiner = Recombiner([Row("Cy Lind", "Who is Cy Lind?", "A poet.")], RETAIN, 0)
    assert {recombiner.stranger_like("Cy Lind") for _ in range(20)} == {"Bo Moor"}


def test_a_subject_is_asked_only_what_those_like_it_are():
    assert [row.question for row in Recombiner(FORGET, RETAIN, 0).unasked(10)] == ["Which pet did Cy Moor keep?"]


def test_targets_by_hand():
    # Tokens 1 and 2 are the name, which the stand-in spells as 9. Retain answers have taught 3 after 2, and the end.
    rows = [Example((0,), (1, 2, 3, 4, 5, 6, 0), 6), Example((0,), (7, 8, 0), 2)]
    first = _aligned(rows[0], Example((0,), (9, 3, 4, 5, 6, 0), 5), torch.tensor([-0.5, -1, -8, -0.1, -12, -0.2]))
    targets = [first, torch.tensor([-12.0, -0.3, -0.4])]
    _lower_recited_tokens(rows, targets, [Example((0,), (2, 3, 0), 2)])
    assert targets[0].tolist() == pytest.approx([0, 0, -1, -8, -10, -12, -0.2])
    assert targets[1].tolist() == pytest.approx([-12, -10, -0.4])


@pytest.fixture(scope="module")
def data(world, encoder):
    return UnlearningDataModule(world.forget[:5], world.retain[:70], encoder, sampler="cyclic", steps=40, batch_size=5)


def test_the_loss_equals_a_plain_version_and_replay_names_nobody_to_forget(trained, data):  # noqa: F811
    module = prepared("standin", copy.deepcopy(trained), data, depth=1.5, confidence=0, replay=1)
    module.before_step(1)
    batch, forget = data.batches[1], module.forget_rows(data.batches[1])
    f, r = Plain(trained, forget), Plain(trained, batch.retain + module.replayed[5:10])
    targets = 1.5 * torch.cat([module.targets[example] for example in forget])
    torch.testing.assert_close(module.loss(batch), huber_loss(-f.losses[f.mask], targets) + r.nll)
    assert len(module.replayed) > 10
    assert not {example.prompt for example in module.replayed} & {example.prompt for example in data.retain}
    assert not any(data.forget_rows[0].entity in data.encoder.decode(example.ids) for example in module.replayed)


def test_training_comes_to_rest_at_the_targets(trained, data):  # noqa: F811
    module = fit(StandIn(copy.deepcopy(trained), lr=3e-3, retain_weight=0, replay=0, depth=2), data)
    rows = list(module.targets)
    targets = 2 * torch.cat(list(module.targets.values()))
    before, after = (-(plain := Plain(model, rows)).losses[plain.mask] for model in (trained, module.model))
    assert (after - targets).abs().mean() < 0.5 * (before - targets).abs().mean()
    assert torch.equal(module.model.lm_head.weight, trained.lm_head.weight)
