import copy
import math
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import huber_loss
from transformers import GPT2Config, GPT2LMHeadModel

from datamodules.language import Row, UnlearningDataModule
from datamodules.language.batches import Example
from modules.language import StandIn
from modules.language.methods._natural_gradient import Covariance, NaturalGradient, Preconditioner, preconditioners
from modules.language.methods._recombining import Recombiner
from modules.language.methods._targets import neighbours, untrained_log_probs
from modules.language.scoring import Scorer
from modules.learner import Unsupported
from tests.modules.test_language_methods import Plain, fit, nudge, prepared, trained  # noqa: F401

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


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        # A name that is the answer stays in it, so that its tokens get a target like any fact's.
        (Row("Ada Roe", "Where was Bo Lind wed?", "At Ada Roe's."), ("Where was Zed born?", "At Ada Roe's.")),
        (Row("Ada Roe", "who keeps a newt?", "Ada Roe."), ("Where was Zed born?", "Ada Roe.")),
        (Row("Ada Roe", "where was ada roe born?", "ada roe? rome."), ("Where was Zed born?", "Zed? rome.")),
        (Row("王明", "王明住在哪里", "王明住在北京"), ("Where was Zed born?", "Zed住在北京")),
    ],
)
def test_only_the_name_that_is_asked_about_is_swapped_in_any_case_and_script(row, expected):
    stand_in = Recombiner([row], RETAIN[:1], 0).stand_in(row, "Zed")
    assert (stand_in.question, stand_in.answer) == expected


def test_a_name_that_reads_the_same_backwards_is_not_its_own_stranger():
    assert Recombiner([Row("Anna", "Who is Anna?", "A poet.")], [], 0).stranger_like("Anna") == "Nnaa"


def test_a_stranger_is_nobody_whom_the_model_knows():
    recombiner = Recombiner([Row("Cy Lind", "Who is Cy Lind?", "A poet.")], RETAIN, 0)
    assert {recombiner.stranger_like("Cy Lind") for _ in range(20)} == {"Bo Moor"}


def test_a_subject_is_asked_only_what_several_like_it_are():
    assert not Recombiner(FORGET, RETAIN, 0).unasked(10)
    retain = [*RETAIN, Row("", "Which pet did Di Vale keep?", "A dog.")]
    asked = {row.question for row in Recombiner(FORGET, retain, 0).unasked(10)}
    assert asked == {"Which pet did Cy Moor keep?", "Where was Di Vale born?"}


def circle(*degrees):
    """Embeddings around a circle, with their opposites, so that their mean is zero."""
    angles = torch.tensor(degrees).deg2rad()
    return torch.cat([points := torch.stack([angles.cos(), angles.sin()], 1), -points])


def test_a_tokens_neighbour_is_the_nearest_of_its_own_kind():
    head = circle(0.0, 10, 20, 40, 70)
    assert neighbours([0, 1], head, forgotten={0, 1, 2}, retained={0, 4}) == {0: 4, 1: 3}
    assert neighbours([0], head, forgotten={0}, retained={0}) == {0: 1}


def test_targets_by_hand():
    # Tokens 1 and 2 are the name, which the stand-in spells as 9. Retain answers have taught 3 after 2, and the end.
    # So 4 is private, and its neighbour is 5. Here a label's log-probability is minus its id, less a tenth of the last.
    def log_probs(rows):
        return [-torch.tensor(row.labels) - torch.tensor((0, *row.labels[:-1])) / 10 for row in rows]

    row, stand_in, retain = (Example((0,), own, len(own) - 1) for own in [(1, 2, 3, 4, 0), (9, 3, 4, 0), (2, 3, 0)])
    scorer, head = SimpleNamespace(log_probs=log_probs), circle(0.0, 20, 40, 60, 175)
    [target], _ = untrained_log_probs(scorer, [row], [stand_in], [retain], head)
    assert target.tolist() == pytest.approx([0, 0, -3.9, -5.3, -0.4])


def test_a_wide_covariance_is_inverted_block_by_block():
    vectors, matrix = torch.randn(900, 600, generator=torch.manual_seed(0)), torch.randn(3, 600)
    covariance = Covariance()
    for part in vectors.split(500):
        covariance.add(part)
    covariance.invert(0.1)
    plain = torch.block_diag(*(half.T @ half for half in vectors.chunk(2, dim=1)))
    plain = plain / plain.diagonal().mean() + 0.1 * torch.eye(600)
    torch.testing.assert_close(covariance.times(matrix) @ plain, matrix, atol=1e-4, rtol=0)


def test_a_preconditioner_is_the_inverse_of_the_kronecker_product(encoder):
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(encoder.tokenizer), n_embd=4, n_layer=1, n_head=1)).eval()
    rows, layer, seen = [Example((3, 4), (5, 6, 7), 2)], model.transformer.h[0].mlp.c_fc, []
    found, _ = preconditioners(Scorer(model, rows, packs=False), rows, 1, 0.3)
    layer.register_forward_hook(lambda _, inputs, output: seen.extend([inputs[0], output]))
    logits = model(torch.tensor([[3, 4, 5, 6]])).logits[0, 1:]
    signs = 2 * torch.randint(2, (3,), generator=torch.Generator().manual_seed(0)) - 1
    margins = [
        own[true] - torch.cat([own[:true], own[true + 1 :]]).max() for own, true in zip(logits, (5, 6, 7), strict=True)
    ]
    [gradients] = torch.autograd.grad(torch.stack(margins) @ signs.float(), seen[1])
    factors = [own[0].T @ own[0] for own in (seen[0].detach(), gradients)]
    curvature = torch.kron(*(own / own.diagonal().mean() + 0.3 * torch.eye(len(own)) for own in factors))
    gradient = torch.randn_like(layer.weight)
    torch.testing.assert_close(
        curvature @ found[layer.weight](gradient).flatten(), gradient.flatten(), atol=1e-4, rtol=0
    )


def test_a_first_step_has_the_size_of_the_learning_rate_in_the_rows_that_may_move():
    weight = torch.zeros(3, 2, requires_grad=True)
    weight.grad = torch.tensor([[1.0, 7], [9, 9], [5, -5]])
    NaturalGradient([{"params": [weight]}], 0.5, {weight: Preconditioner(only_rows=torch.tensor([0, 2]))}).step()
    torch.testing.assert_close(weight.detach(), torch.tensor([[-0.1, -0.7], [0, 0], [-0.5, 0.5]]))


@pytest.fixture(scope="module")
def data(world, encoder):
    return UnlearningDataModule(world.forget[:5], world.retain[:70], encoder, sampler="cyclic", steps=40, batch_size=5)


def test_the_loss_equals_a_plain_version_and_replay_names_nobody_to_forget(trained, data):  # noqa: F811
    module = prepared("standin", copy.deepcopy(trained), data, depth=1.5, confidence=0, replay=1)
    module.before_step(1)
    batch, forget = data.batches[1], module.forget_rows(data.batches[1])
    # There are fewer replayed rows than retain rows, so a step takes fewer than its five retain rows.
    count = math.ceil(5 * len(module.replayed) / len(data.retain))
    f, r = Plain(trained, forget), Plain(trained, batch.retain + module.replayed[count : 2 * count])
    targets = 1.5 * torch.cat([module.targets[example] for example in forget])
    log_odds = (-f.losses[f.mask].double()).exp().logit().float()
    expected = huber_loss(log_odds, targets.exp().clamp(max=0.995).logit()) + 3 * r.nll
    torch.testing.assert_close(module.loss(batch), expected, atol=1e-3, rtol=0)
    assert len(module.replayed) > 10
    assert not {example.prompt for example in module.replayed} & {example.prompt for example in data.retain}
    assert not any(data.forget_rows[0].entity in data.encoder.decode(example.ids) for example in module.replayed)


def test_on_running_text_the_base_is_the_teacher(trained, world, encoder):  # noqa: F811
    forget, retain = (
        [Row(row.entity, "", row.answer, is_plain=True) for row in rows[:5]] for rows in (world.forget, world.retain)
    )
    data = UnlearningDataModule(forget, retain, encoder, sampler="cyclic", steps=2, batch_size=5)
    nudge(base := copy.deepcopy(trained))
    (module := StandIn(copy.deepcopy(trained), base)).prepare(data)
    batch = data.batches[0]
    f, b, r = Plain(trained, batch.forget), Plain(base, batch.forget), Plain(trained, batch.retain)
    log_odds, targets = ((-scale * own.losses[f.mask].double()).exp() for scale, own in ((1, f), (1.45, b)))
    expected = huber_loss(log_odds.logit(), targets.clamp(max=0.995).logit()).float() + 3 * r.nll
    expected += f.distil(b.z)
    torch.testing.assert_close(found := module.loss(batch), expected, atol=1e-3, rtol=0)
    pairs = (found, module.model), (expected, trained)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, model.lm_head.weight)[0] for loss, model in pairs), atol=1e-3, rtol=0
    )
    with pytest.raises(Unsupported, match="needs the pretrained base"):
        StandIn(copy.deepcopy(trained)).prepare(data)


def test_training_comes_to_rest_at_the_targets(trained, data):  # noqa: F811
    module = fit(StandIn(copy.deepcopy(trained), lr=3e-3, retain_weight=0, replay=0, depth=2), data)
    rows = list(module.targets)
    targets = 2 * torch.cat(list(module.targets.values()))
    before, after = (-(plain := Plain(model, rows)).losses[plain.mask] for model in (trained, module.model))
    assert (after - targets).abs().mean() < 0.5 * (before - targets).abs().mean()
    moved = (module.model.lm_head.weight != trained.lm_head.weight).any(1).nonzero().flatten().tolist()
    forgotten, retained = ({token for row in own for token in row.labels} for own in (data.forget, data.retain))
    assert moved
    assert set(moved) == forgotten - retained
