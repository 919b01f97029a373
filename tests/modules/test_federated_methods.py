"""Each method's defining invariant, and what all must do."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, kl_div

from benchmark.tasks.federated.rounds import open_recorders
from datamodules.federated import RoundsDataModule, make_request
from modules import registry
from modules.federated import FedAvg, Recipe
from modules.federated.auxiliary import mislabelled
from modules.federated.methods.fedosd import orthogonal_part
from modules.federated.methods.rapid import CurvatureOptimiser
from modules.federated.teachers import teacher_probabilities
from modules.learner import Unsupported

ROUNDS = 12
NAMES = list(registry.summaries("federated"))


@pytest.fixture(scope="module")
def train(federation, new_server, play, tmp_path_factory):
    def run(federation=federation, **options):
        server = new_server(Recipe(0.3))
        names = ["history-1", "history-2", "last-local", "residuals", "standalone"]
        server.recorders = open_recorders(names, tmp_path_factory.mktemp("records"))
        play(FedAvg(server), RoundsDataModule(federation, "train", ROUNDS, **options))
        return server

    return run


@pytest.fixture(scope="module")
def original(train):
    return train()


@pytest.fixture(scope="module")
def unlearn(federation, original, play):
    """Returns the module after its unlearning phase, with the weights in `module.server`."""

    def run(name, *, server=original, federation=federation, kind="client", target=0, **hyperparameters):
        request = make_request(federation, kind, [target])
        server = replace(server, recorders=copy.deepcopy(server.recorders))
        module = registry.load("federated", name)(server, **hyperparameters)
        left = {client: len(np.setdiff1d(rows, request.rows)) for client, rows in enumerate(federation.clients)}
        module.receive_request(request, {client: size for client, size in left.items() if size})
        rounds = module.unlearning_rounds(ROUNDS)
        play(
            module,
            RoundsDataModule(
                federation, "unlearn", rounds, request=request, first_round=ROUNDS + 1, needs=module.needs
            ),
        )
        return module

    return run


@pytest.fixture(scope="module")
def after(unlearn):
    return lambda *arguments, **options: unlearn(*arguments, **options).server.weights


@pytest.fixture(scope="module")
def scrambled(federation):
    """The federation with other pictures and labels at client 0."""
    inputs, labels = federation.inputs.copy(), federation.labels.copy()
    inputs[federation.clients[0]] *= -1
    labels[federation.clients[0]] = (labels[federation.clients[0]] + 1) % 10
    return replace(federation, inputs=inputs, labels=labels)


def recovery(federation, rounds, **options):
    request = make_request(federation, "client", [0])
    return RoundsDataModule(federation, "recover", rounds, request=request, first_round=ROUNDS + 1, **options)


def forget_loss(server, federation, weights):
    inputs, labels = (torch.from_numpy(rows[federation.clients[0]]) for rows in (federation.inputs, federation.labels))
    return cross_entropy(server.network.predict(weights, inputs), labels)


@pytest.mark.parametrize("name", NAMES)
def test_every_method_is_repeatable_and_leaves_the_original_alone(name, unlearn, after, original, federation, play):
    before = original.weights.clone()
    module = unlearn(name)
    assert torch.equal(module.server.weights, after(name))
    assert torch.equal(module.server.weights, before) == (name == "ctt")
    assert play(module, recovery(federation, 2)).isfinite().all()
    assert torch.equal(original.weights, before)


@pytest.mark.parametrize("name", NAMES)
def test_only_a_method_that_declared_the_forget_data_depends_on_it(name, unlearn, after, scrambled):
    reads_it = "FORGET" in {need.name for need in unlearn(name).needs}
    assert torch.equal(after(name), after(name, federation=scrambled)) != reads_it


@pytest.mark.parametrize("name", ["fedquit", "puf", "puf-regular", "fedau", "fedosd", "sata", "fedrecovery", "pga"])
def test_a_method_aimed_at_the_forget_data_raises_its_loss(name, after, original, federation):
    assert forget_loss(original, federation, after(name)) > forget_loss(original, federation, original.weights)


@pytest.mark.parametrize("name", ["tfs", "safa", "rapid", "reset"])
def test_methods_that_start_over_keep_no_trace_of_the_forget_data(name, unlearn, train, scrambled, federation, play):
    first = play(unlearn(name), recovery(federation, 1))
    second = play(unlearn(name, server=train(scrambled), federation=scrambled), recovery(scrambled, 1))
    assert torch.equal(first, second)


def test_the_understudys_default_rate_suits_adamw_too(unlearn, original):
    module = unlearn("understudy", server=replace(original, recipe=Recipe(3e-3, optimiser="adamw")))
    assert (module.server.weights - original.weights).abs().max() < 0.05


def test_the_understudy_never_meets_the_requester_and_its_lessons_are_learnt(unlearn, train, federation, scrambled):
    module = unlearn("understudy", share=1, lr=0.3, epochs=20, sharpness=1, contrast=0)
    other = unlearn("understudy", share=1, server=train(scrambled), federation=scrambled)
    assert torch.equal(module.understudy, other.understudy)
    inputs = torch.from_numpy(federation.inputs[federation.clients[0]])
    teacher, before, after = (
        module.network.predict(weights, inputs).log_softmax(dim=1)
        for weights in (module.understudy, module.original, module.server.weights)
    )
    assert kl_div(after, teacher, reduction="sum", log_target=True) < 0.5 * kl_div(
        before, teacher, reduction="sum", log_target=True
    )


LOGITS, LABELS = 3 * torch.randn(50, 10, generator=torch.Generator().manual_seed(0)), torch.arange(50) % 10
IS_TRUE = torch.eye(10, dtype=torch.bool)[LABELS]


def test_fedquit_demotes_the_true_class_and_keeps_the_others_ratios():
    before, taught = LOGITS.softmax(dim=1), teacher_probabilities(LOGITS, LABELS)
    assert (taught[IS_TRUE] <= before[IS_TRUE].clamp(max=0.1) + 1e-7).all()
    ratios = (taught / before)[~IS_TRUE].view(50, 9)
    torch.testing.assert_close(ratios, ratios[:, :1].expand(50, 9))


@pytest.mark.parametrize("geometry", ["flatten", "topk", "logit_ladder", "prob_ladder"])
def test_fedquit_geometries_keep_the_true_class_and_change_the_rest(geometry):
    kept, taught = (teacher_probabilities(LOGITS.double(), LABELS, geometry=name) for name in ("keep", geometry))
    torch.testing.assert_close(taught[IS_TRUE], kept[IS_TRUE])
    order = kept[~IS_TRUE].view(50, 9).argsort(dim=1)
    before, rising = (values[~IS_TRUE].view(50, 9).gather(1, order) for values in (kept, taught))
    steps = {
        "flatten": rising.diff(),
        "topk": torch.cat([rising[:, :4].diff(), rising[:, 4:] - before[:, 4:]], dim=1),
        "logit_ladder": rising.log().diff(n=2),
        "prob_ladder": rising.diff(n=2),
    }[geometry]
    assert steps.abs().max() < 1e-9 < (rising - before).abs().max()
    two = LOGITS[:, :2], LABELS % 2
    assert torch.equal(teacher_probabilities(*two, geometry=geometry), teacher_probabilities(*two))


@pytest.mark.parametrize(
    ("teacher", "expected"),
    [
        ("min", [1 / 5, 3 / 5, 1 / 5]),
        ("fixed", [1 / 5, 3 / 5, 1 / 5]),
        ("max_entropy", [3**0.75 / (4 + 3**0.75), 3 / (4 + 3**0.75), 1 / (4 + 3**0.75)]),
        ("softmax", [1 / 3, 0.3 + 2 / 15, 0.1 + 2 / 15]),
        ("incompetent", [1 / 3] * 3),
    ],
)
def test_fedquit_teachers_by_hand(teacher, expected):
    found = teacher_probabilities(torch.tensor([[6.0, 3, 1]]).log(), torch.tensor([0]), teacher)
    assert found[0].tolist() == pytest.approx(expected)


def test_fedquit_takes_an_adam_step_on_the_kl_divergence(after, original, federation):
    small = replace(federation, clients=[federation.clients[0][:20], *federation.clients[1:]])
    inputs, labels = (torch.from_numpy(rows[small.clients[0]]) for rows in (small.inputs, small.labels))
    student = original.weights.clone().requires_grad_()
    logits = original.network(student, inputs)
    demoted = logits.detach().scatter(1, labels[:, None], logits.detach().min(dim=1, keepdim=True).values)
    kl_div(logits.log_softmax(dim=1), demoted.softmax(dim=1), reduction="batchmean").backward()
    torch.optim.Adam([student], 1e-3).step()
    torch.testing.assert_close(after("fedquit", federation=small), student.detach(), atol=1e-5, rtol=0)


def test_fedmemprune_resets_exactly_the_weights_that_the_others_move_least(unlearn, after, federation, play):
    ctt = unlearn("ctt")
    moved = ctt.updates(recovery(federation, 1).batches[0].retained, ROUNDS + 1).mean(dim=0).abs()
    one_round = play(ctt, recovery(federation, 1))
    assert torch.equal(after("fedmemprune", ratio=0), one_round)
    changed = after("fedmemprune", ratio=0.4) != one_round
    assert changed.sum() == int(0.4 * len(changed))
    assert moved[changed].max() <= moved[~changed].min()


@pytest.mark.parametrize(
    ("selector", "counts"),
    [
        ("shallow", [584, 0]),
        ("deep", [0, 49]),
        ("localized", [8 * 64 + 4 * 16, 5 * 8]),
        ("random", 633),
        ("salun", 633),
    ],
)
def test_fedmemprune_selectors(selector, counts, after):
    changed = after("fedmemprune", ratio=0.5, selector=selector) != after("fedmemprune", ratio=0)
    halves = [int(half.sum()) for half in changed.split(65 * 16 + 16 * 8)]
    assert (halves if isinstance(counts, list) else sum(halves)) == counts


def test_task_vectors_are_each_clients_own(after, train, original, federation, play, new_server):
    def alone(client):
        server = new_server(Recipe(0.3))
        for batch in RoundsDataModule(federation, "train", ROUNDS).batches:
            server.weights = (
                server.weights + FedAvg(server).updates([batch.retained[client]], batch.number, purpose="standalone")[0]
            )
        return server.weights - server.network.initial

    assert torch.equal(after("sata", scale=0), original.weights)
    torch.testing.assert_close(after("sata", scale=0.5), original.weights - 0.5 * alone(0), atol=1e-5, rtol=0)
    sizes = {client: len(federation.clients[client]) for client in (1, 2, 3)}
    average = sum(size * alone(client) for client, size in sizes.items()) / sum(sizes.values())
    torch.testing.assert_close(after("safa"), original.network.initial + average, atol=1e-5, rtol=0)


def test_a_linearised_network_is_the_first_order_expansion(new_server, federation):
    plain, linear = (new_server(linearised=flag).network for flag in (False, True))
    inputs, base = torch.from_numpy(federation.inputs[:6]), plain.initial
    first, second = torch.randn(2, len(base), generator=torch.Generator().manual_seed(0))
    jacobian = torch.autograd.functional.jacobian(lambda weights: plain(weights, inputs), base)
    assert torch.equal(linear(base, inputs), plain(base, inputs))
    changes = [linear(base + offset, inputs) - plain(base, inputs) for offset in (first, second, first + second)]
    torch.testing.assert_close(changes[0], jacobian @ first, atol=1e-4, rtol=0)
    torch.testing.assert_close(changes[0] + changes[1], changes[2], atol=1e-4, rtol=0)
    leaf = (base + first).requires_grad_()
    torch.testing.assert_close(torch.autograd.grad(linear(leaf, inputs).sum(), leaf)[0], jacobian.sum(dim=(0, 1)))
    assert (linear.flops(1, training=True), linear.flops(1, training=False)) == (
        5 * plain.flops(1, False),
        3 * plain.flops(1, False),
    )


def test_federaser_with_nobody_removed_replays_the_original(train, federation, play):
    server = train(participation=0.5)
    module = registry.load("federated", "federaser")(replace(server), interval=1)
    everyone = RoundsDataModule(federation, "train", ROUNDS)
    everyone.batches = [replace(batch, phase="unlearn") for batch in everyone.batches]
    torch.testing.assert_close(play(module, everyone), server.weights, atol=1e-4, rtol=0)


def test_pga_starts_at_the_others_average_and_stays_in_the_ball(unlearn, original, federation):
    module, kept = unlearn("pga", lr=5.0, distance=1e9), original.recorders["last-local"].kept
    result, module.server.weights = module.server.weights, original.weights
    _, centre, radius = module.ball(recovery(federation, 1).batches[0])
    sizes = torch.tensor([len(rows) for rows in federation.clients[1:]]).float()
    torch.testing.assert_close(centre, sizes / sizes.sum() @ kept["models"][1:], atol=1e-5, rtol=0)
    assert (result - centre).norm() == pytest.approx(radius.item(), rel=1e-4)
    assert unlearn("pga", lr=5.0).ledger["flops"] < module.ledger["flops"]


def test_pga_declines_a_requester_that_missed_the_last_round(unlearn, train):
    server = train(participation=0.5)
    absent = min({0, 1, 2, 3} - set(server.recorders["last-local"].kept["clients"].tolist()))
    with pytest.raises(Unsupported, match="last round"):
        unlearn("pga", server=server, target=absent)


def test_rapid_retraining_divides_by_the_curvature(original, federation):
    network, weights = original.network, original.weights
    inputs, labels = torch.from_numpy(federation.inputs[:8]), torch.from_numpy(federation.labels[:8])
    optimiser, stepped, gradient = (
        CurvatureOptimiser(network, Recipe(0.1), "fisher", 0.01),
        weights[None].clone(),
        weights * 0 + 2,
    )
    optimiser.step(stepped, gradient[None], inputs[None], labels[None])
    torch.testing.assert_close(stepped[0], weights - 0.1 * 2 / (network.fisher(weights, inputs, labels) + 0.01))
    torch.manual_seed(0)
    estimate = torch.stack([optimiser.hutchinson(weights, inputs, labels)[-10:] for _ in range(400)]).mean(dim=0)
    probabilities = network.predict(weights, inputs).softmax(dim=1)
    torch.testing.assert_close(estimate, (probabilities * (1 - probabilities)).mean(dim=0), atol=0.1, rtol=0)


def test_hutchinsons_random_signs_come_from_the_runs_seed(unlearn, federation, play):
    first, second = (play(unlearn("rapid", curvature="hutchinson"), recovery(federation, 1)) for _ in range(2))
    assert torch.equal(first, second)


def test_fedrecovery_against_the_stored_history(after, original, federation):
    sizes = torch.tensor(list(map(len, federation.clients))).float()
    residual, total = 0, 0
    for number in range(1, ROUNDS + 1):
        updates = torch.stack(list(original.recorders["history-1"].read(number).values()))
        everyone, others = sizes / sizes.sum() @ updates, sizes[1:] / sizes[1:].sum() @ updates[1:]
        residual, total = residual + everyone.norm() ** 2 * (everyone - others), total + everyone.norm() ** 2
    torch.testing.assert_close(after("fedrecovery", scale=5, noise=0), original.weights - 5 * residual / total)
    assert (after("fedrecovery", scale=0, noise=0.1) - original.weights).std() == pytest.approx(0.1, rel=0.1)


def test_fedrecovery_of_one_of_identical_clients_changes_nothing(after, federation, new_server, play, tmp_path):
    twins, server = replace(federation, clients=federation.clients[:1] * 2), new_server(Recipe(0.1, batch_size=999))
    server.recorders = open_recorders(["residuals"], tmp_path)
    play(FedAvg(server), RoundsDataModule(twins, "train", 3))
    torch.testing.assert_close(after("fedrecovery", server=server, noise=0), server.weights, atol=1e-6, rtol=0)


@pytest.mark.parametrize("kind", ["client", "samples", "class"])
def test_fedau_changes_only_the_head(kind, after, original, federation):
    head, request = original.network.head(), make_request(federation, kind, [1])
    changed = after("fedau", kind=kind, target=1) != original.weights
    assert changed[head].any()
    assert not changed[: head.start].any()
    assert torch.equal(after("fedau", kind=kind, target=1, mix=0), original.weights) == (kind != "class")
    [batch] = RoundsDataModule(federation, "unlearn", 1, request=request).batches
    labels, true = mislabelled(original, batch, request.classes)[0].labels, batch.forget[0].labels
    assert (labels == 1).all() if kind == "class" else (labels[: len(true)] != true).all()


def test_fedosd_steps_orthogonally_and_never_back(unlearn, original, federation, play):
    vector, *others = torch.randn(4, 30, generator=torch.Generator().manual_seed(0))
    direction = orthogonal_part(vector, torch.stack(others))
    assert (torch.stack(others) @ direction).abs().max() < 1e-5
    assert direction.norm() == pytest.approx(vector.norm())
    assert not orthogonal_part(others[0], torch.stack(others)).any()
    module, data = unlearn("fedosd", lr=0.1), recovery(federation, 6)
    distances = [(module.server.weights - original.weights).norm()]
    for index, batch in enumerate(data.batches):
        module.training_step(batch, index)
        distances.append((module.server.weights - original.weights).norm())
    assert distances == sorted(distances)


def test_not_twice_is_the_identity_whatever_the_request(unlearn, after, original):
    once = unlearn("not").server
    assert torch.equal(once.weights, torch.cat([-original.weights[:1024], original.weights[1024:]]))
    assert torch.equal(after("not", server=once), original.weights)
    assert torch.equal(after("not", kind="class", target=3), once.weights)


def test_mode_never_reads_the_forget_labels_and_degrades_without_the_forget_data(unlearn, after, federation, scrambled):
    assert torch.equal(after("mode"), after("mode", federation=replace(federation, labels=scrambled.labels)))
    assert torch.equal(unlearn("mode").degraded, unlearn("mode", federation=scrambled).degraded)


def test_puf_at_its_neutral_scales(after, original, federation, play):
    assert torch.equal(after("puf", scale=0), original.weights)
    ordinary = play(
        FedAvg(replace(original, recorders={})), RoundsDataModule(federation, "train", 1, first_round=ROUNDS + 1)
    )
    torch.testing.assert_close(after("puf-regular", scale=-1), ordinary, atol=1e-6, rtol=0)


def test_costs_are_those_of_the_protocols(unlearn, original, federation):
    network, forgotten = original.network, len(federation.clients[0])
    models = {"ctt": 0, "not": 0, "fedrecovery": 0, "sata": 1, "safa": 3, "fedquit": 2, "pga": 2, "puf": 2}
    models |= {"fedmemprune": 6, "puf-regular": 8, "fedosd": 80, "mode": 6 * 6 + 10 * 9, "federaser": 6 * 6}
    assert {name: unlearn(name).ledger["bytes"] / network.bytes for name in models} == models
    passes = {name: unlearn(name).ledger["flops"] / network.flops(forgotten, False) for name in ("fedquit", "puf")}
    assert passes == {"fedquit": 4, "puf": 3}
