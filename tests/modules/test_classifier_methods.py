"""Each classifier method against a plain version, or against what its paper says must hold."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import norm
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from torch.nn.functional import cross_entropy

from benchmark.core.hardware import Hardware
from benchmark.engine.training.fit import fit
from datamodules.classifier import (
    Passes,
    Request,
    Splits,
    TrainingDataModule,
    UnlearningDataModule,
    class_request,
    random_request,
    split,
)
from datamodules.classifier.datamodules import ShadowsDataModule
from datamodules.classifier.schedules import stages_of
from datamodules.sources import load_source
from datamodules.streams import stream
from modules import registry
from modules.classifier import SISA, Classifier, ClassifierTraining, Recipe
from modules.classifier.methods.noisy_finetune import gaussian_shift
from modules.networks import builtin
from modules.networks.flat import Network, seeded

DATA = split(load_source(), max_train=200)
REQUEST = random_request(DATA)
RECIPE = Recipe(epochs=6, batch_size=32)
X, Y = torch.from_numpy(DATA.inputs), torch.from_numpy(DATA.labels)


def fresh(recipe=RECIPE, name="mlp", dtype=torch.float32, seed=0):
    with seeded(seed):
        network = Network(builtin.build(name, (1, 8, 8), 10).to(dtype), X[0].to(dtype))
    return Classifier(network, recipe, network.initial)


def run(module, data):
    fit(module, data, Hardware(), lambda _: None, must_move=False)
    return module.model.weights


@pytest.fixture(scope="module")
def original():
    run(ClassifierTraining(model := fresh()), TrainingDataModule(REQUEST, RECIPE.passes))
    return model


def built(name, original, request=REQUEST, **values):
    module = registry.load("classifier", name)(copy.copy(original), **values)
    module.data = UnlearningDataModule(request, module.passes, needs=module.needs)
    return module


def unlearned(name, original, request=REQUEST, **values):
    return run(module := built(name, original, request, **values), module.data)


def plain(model, weights=None):
    module = copy.deepcopy(model.network.module)
    module.load_state_dict(model.network.named(model.weights if weights is None else weights))
    return module


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


def plain_gradient(module, inputs, labels):
    return flat(torch.autograd.grad(cross_entropy(module(inputs), labels), list(module.parameters())))


def kl(student, teacher, temperature=1.0):
    p, q = (teacher.detach() / temperature).softmax(-1), (student / temperature).softmax(-1)
    return temperature**2 * (p * (p / q).log()).sum(-1)


def test_training_equals_a_plain_loop_with_torchs_cosine_schedule(original):
    module = plain(fresh())
    optimiser = torch.optim.SGD(module.parameters(), 0.05, 0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, RECIPE.epochs)
    for step in TrainingDataModule(REQUEST, RECIPE.passes).batches:
        if step.epoch > schedule.last_epoch:
            schedule.step()
        optimiser.zero_grad()
        cross_entropy(module(step.retain.inputs), step.retain.labels).backward()
        optimiser.step()
    torch.testing.assert_close(original.weights, flat(module.parameters()), atol=1e-5, rtol=0)


def test_shadows_that_train_together_equal_those_trained_alone():
    members, alone = [DATA.train[:90], DATA.train[90:]], []
    for seed, rows in enumerate(members):
        request = Request(replace(DATA, train=rows), (rows[:0],), rows[:0])
        alone.append(run(ClassifierTraining(fresh(seed=seed)), TrainingDataModule(request, RECIPE.passes, seed=seed)))
    stack = replace(fresh(), weights=torch.stack([fresh(seed=seed).weights for seed in range(2)]))
    together = run(ClassifierTraining(stack), ShadowsDataModule(DATA, members, RECIPE.passes, [0, 1]))
    torch.testing.assert_close(together, torch.stack(alone), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["finetune", "ga", "neggrad-plus", "l1-sparse", "bad-teacher", "scrub"])
def test_a_loss_equals_its_formula_away_from_the_original(name, original):
    module, teacher = built(name, original), plain(original)
    module.before_unlearning()
    module.weights.data += 0.02 * torch.randn(len(original.weights), generator=torch.Generator().manual_seed(0))
    student = plain(original, module.weights.detach())
    for step in module.data.batches[0], module.data.batches[-1]:
        (xr, yr), (xf, yf) = ((rows.inputs, rows.labels) for rows in (step.retain, step.forget))
        if name == "bad-teacher":
            bad = plain(original, module.untrained)
            expected = torch.cat([kl(student(xr), teacher(xr)), kl(student(xf), bad(xf))]).mean()
        elif name == "scrub" and len(xf):
            expected = -kl(student(xf), teacher(xf), 4).mean()
        elif name == "scrub":
            expected = 0.99 * cross_entropy(student(xr), yr) + 0.001 * kl(student(xr), teacher(xr), 4).mean()
        elif name == "ga":
            expected = -cross_entropy(student(xf), yf)
        elif name == "neggrad-plus":
            expected = 0.95 * cross_entropy(student(xr), yr) - 0.05 * cross_entropy(student(xf), yf)
        else:
            penalty = 5e-4 * (1 - step.epoch / 10) * flat(student.parameters()).abs().sum()
            expected = cross_entropy(student(xr), yr) + penalty * (name == "l1-sparse")
        [gradient] = torch.autograd.grad(loss := module.loss(step), module.weights)
        torch.testing.assert_close(loss, expected, atol=1e-5, rtol=1e-4)
        torch.testing.assert_close(
            gradient, flat(torch.autograd.grad(expected, list(student.parameters()))), atol=1e-5, rtol=0
        )


@pytest.mark.parametrize(
    ("name", "values", "same"),
    [
        ("neggrad-plus", {"beta": 1}, "finetune"),
        ("l1-sparse", {"gamma": 0}, "finetune"),
        ("cf-k", {"k": 3}, "finetune"),
        ("salun", {"share": 1}, "random-labels"),
    ],
)
def test_a_method_at_its_limit_is_a_simpler_one(name, values, same, original):
    common = {"lr": 0.01, "epochs": 2}
    assert torch.equal(unlearned(name, original, **common, **values), unlearned(same, original, **common))


def test_random_labels_raise_the_forget_loss_and_change_no_stored_label(original):
    module = built("random-labels", original, lr=0.05)
    models = (
        plain(original),
        plain(original, run(module, module.data)),
        plain(original, unlearned("finetune", original, lr=0.05)),
    )
    _, relabelled, finetuned = (cross_entropy(model(X[REQUEST.forget]), Y[REQUEST.forget]) for model in models)
    assert relabelled > finetuned
    assert torch.equal(module.data.forget.labels, Y[REQUEST.forget])


def test_salun_moves_only_the_most_salient_weights_despite_decay_and_momentum(original):
    moved = unlearned("salun", original, share=0.1, epochs=1) != original.weights
    salience = plain_gradient(plain(original), X[REQUEST.forget], Y[REQUEST.forget]).abs()
    assert moved.sum() == round(0.1 * len(moved))
    assert salience[moved].min() >= salience[~moved].max() - 1e-7


def test_the_last_k_layers_alone_move_and_all_of_them_is_a_retrain(original):
    head = original.network.head()
    for name in ("cf-k", "eu-k"):
        moved = unlearned(name, original) != original.weights
        assert moved[head].all() and not moved[: head.start].any()
    retrain = run(ClassifierTraining(fresh()), TrainingDataModule(REQUEST, RECIPE.passes, retrain=True))
    assert torch.equal(unlearned("eu-k", original, k=3), retrain)


def test_ssd_equals_its_formula_and_never_grows_a_weight(original):
    request = random_request(replace(DATA, train=DATA.train[:100]))
    whole, forget = (
        plain_gradient(plain(original), X[rows], Y[rows]) ** 2 for rows in (request.data.train, request.forget)
    )
    expected = torch.where(forget > 5 * whole, (0.5 * whole / forget).clamp(max=1), 1) * original.weights
    found = unlearned("ssd", original, request, alpha=5, dampening=0.5)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert 0 <= (found / original.weights).min() < 0.1 and (found / original.weights).max() == 1
    assert torch.equal(unlearned("ssd", original, alpha=float("inf")), original.weights)


@pytest.mark.parametrize("network", ["mlp", "cnn"])
def test_the_fisher_is_that_of_a_loop_over_rows_and_classes(network):
    model, expected = fresh(name=network), 0
    module = plain(model)
    for row in X[REQUEST.retain[:3]].split(1):
        for label, share in enumerate(module(row).softmax(-1)[0].detach()):
            expected += share * plain_gradient(module, row, torch.tensor([label])) ** 2 / 3
    torch.testing.assert_close(built("fisher", model, rows=3).fisher(), expected, atol=1e-6, rtol=1e-3)


def test_fisher_noise_has_the_stated_variance_and_a_forgotten_class_is_reset(original):
    module = built("fisher", original, alpha=1e-6)
    mean, variance = module.spread()
    first = original.network.slices["first.weight"]
    stated = (1e-6 * (1 / (module.fisher()[first] + 1e-8)).clamp(max=1e3)).view(128, 64).mean(dim=1)
    torch.testing.assert_close(variance[first].view(128, 64)[:, 0], stated)
    assert ((module.edit() - mean) / variance.sqrt()).std().item() == pytest.approx(1, abs=0.03)
    assert torch.equal(unlearned("fisher", original, alpha=0), original.weights)
    head = original.network.named(unlearned("fisher", original, class_request(DATA, [3]), alpha=0))["head.weight"]
    assert (head != original.network.named(original.weights)["head.weight"]).any(dim=1).nonzero().tolist() == [[3]]


def test_on_a_convex_model_the_newton_update_closes_95_percent_of_the_distance_to_the_retrain():
    data = split(load_source())
    request, decay = random_request(replace(data, inputs=data.inputs.astype(np.float64))), 0.01

    def optimum(rows):
        # A column of ones stands for the bias, so that it is decayed too.
        inputs = np.c_[request.data.inputs[rows].reshape(len(rows), -1), np.ones(len(rows))]
        solver = LogisticRegression(C=1 / (decay * len(rows)), fit_intercept=False, solver="newton-cg", tol=1e-10)
        weights = torch.from_numpy(solver.fit(inputs, data.labels[rows]).coef_)
        return flat([weights[:, :-1], weights[:, -1]])

    before, retrain = optimum(data.train), optimum(request.retain)
    model = replace(fresh(Recipe(weight_decay=decay), "linear", torch.float64), weights=before)
    closed = (
        1 - (unlearned("newton", model, request, damping=0, iterations=50) - retrain).norm() / (before - retrain).norm()
    )
    print(f"closed {closed:.4f}")
    assert closed >= 0.95


def sisa(model, request, retrain=False, **values):
    module = SISA(model, **values)
    return run(module, TrainingDataModule(request, module.passes, retrain=retrain))


@pytest.mark.parametrize(
    ("slices", "positions"),
    [(1, [[70]]), (3, [[85]]), (3, [[5], [179, 100]]), (3, [list(range(20))]), (2, [list(range(60, 120))])],
    ids=["a row", "a later slice", "in a row", "a whole slice", "a whole shard"],
)
def test_sisa_after_a_deletion_is_sisa_trained_without_the_rows_bit_for_bit(slices, positions):
    request, values = (
        replace(REQUEST, deletions=tuple(DATA.train[own] for own in positions)),
        {"shards": 3, "slices": slices},
    )
    recipe = replace(RECIPE, epochs=3, batch_size=16, augment=True)
    before = sisa(model := fresh(recipe), request, **values)
    for count in range(len(positions)):
        model.weights = unlearned("sisa", model, request.first(count + 1), **values)
    assert torch.equal(model.weights, sisa(fresh(recipe), request, retrain=True, **values))
    touched = {position // 60 for own in positions for position in own}
    assert {shard for shard in range(3) if not torch.equal(before[shard], model.weights[shard])} == touched


def test_the_digits_example_retrains_251_of_1257_rows_and_keeps_its_accuracy():
    inputs, labels = load_digits(return_X_y=True)
    train, test = train_test_split(np.arange(len(labels)), test_size=0.3, random_state=0)
    data = Splits(
        inputs.reshape(-1, 1, 8, 8).astype(np.float32), labels, DATA.class_names, train, train, test[:0], test
    )
    request = Request(data, (train[[123]],), test[:0])
    # The example's own objective, C = 1 on 251 rows, and enough steps to come near its optimum.
    recipe = Recipe(lr=0.003, epochs=150, batch_size=64, weight_decay=1 / 251)
    before = sisa(model := fresh(recipe, "linear"), request)
    module = built("sisa", model, request)
    after = run(module, module.data)
    assert (len({row for step in module.data.batches for row in step.retain.index}), len(train)) == (251, 1257)
    assert [torch.equal(*pair) for pair in zip(before, after, strict=True)] == [False, True, True, True, True]
    accuracy = (module.model.logits(torch.from_numpy(data.inputs[test])).argmax(1).numpy() == labels[test]).mean()
    print(f"accuracy {accuracy:.4f}")
    assert accuracy == pytest.approx(0.957, abs=0.01)

    # With scikit-learn's own solver and a hard vote, our shards give the example's count itself.
    shards = stages_of(len(train), Passes("sharded", shards=5))[:, 0]
    parts = (train[(shards == shard) & (train != train[123])] for shard in range(5))
    votes = np.stack(
        [LogisticRegression(max_iter=5000).fit(inputs[rows], labels[rows]).predict(inputs[test]) for rows in parts]
    )
    assert (
        sum(np.bincount(column).argmax() == label for column, label in zip(votes.T, labels[test], strict=True)) == 517
    )


def test_paired_passes_with_no_forget_row_are_refused():
    request = random_request(split(load_source(), max_train=100))
    with pytest.raises(ValueError, match="need forget rows"):
        TrainingDataModule(request, Passes("paired"))


@pytest.mark.parametrize(("epsilon", "delta"), [(1, 1e-5), (0.1, 1e-3), (8, 1e-6)])
def test_the_certified_shift_spends_just_its_delta(epsilon, delta):
    points, width = np.linspace(-20, 20, 400_001, retstep=True)
    shifted, centred = (norm.pdf(points, loc=mean) for mean in (gaussian_shift(epsilon, delta), 0))
    assert (shifted - np.exp(epsilon) * centred).clip(min=0).sum() * width == pytest.approx(delta, rel=1e-3)


def test_under_one_noise_any_two_originals_end_no_further_apart_than_the_certificate_allows(original):
    ends = []
    for weights in (original.weights, -100 * original.weights):
        module = built("noisy-finetune", replace(original, weights=weights), lr=1e4, epsilon=2)
        module.before_unlearning()
        ends.append(module.weights.detach())
    shift = (ends[0] - ends[1]).norm() / ends[0].std()
    assert 0.45 * gaussian_shift(2, 1e-5) < shift < gaussian_shift(2, 1e-5)
    assert ends[0].std().item() == pytest.approx(4 * 0.01 / gaussian_shift(2, 1e-5), rel=0.03)


def test_the_understudy_is_a_plain_short_training_that_reads_neither_the_original_nor_a_forget_row(original):
    seed = int(stream(0, "understudy").integers(1 << 62))
    module, steps = (
        plain(original, original.network.random(seed)),
        TrainingDataModule(REQUEST, RECIPE.passes, retrain=True, seed=seed).batches[:18],
    )
    optimiser = torch.optim.SGD(module.parameters(), 0.05, 0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(steps))
    for step in steps:
        optimiser.zero_grad()
        cross_entropy(module(step.retain.inputs), step.retain.labels).backward()
        optimiser.step(), schedule.step()
    method = built("understudy", original, share=0.5, sharpness=3, contrast=0.5)
    method.before_unlearning()
    expected = 3 * module(X[REQUEST.forget]) - 0.5 * plain(original)(X[REQUEST.forget])
    torch.testing.assert_close(method.targets, expected, atol=1e-4, rtol=0)
    step, student = method.data.batches[0], plain(original)
    kept = cross_entropy(student(step.retain.inputs), step.retain.labels, reduction="sum")
    taught = kl(student(step.forget.inputs), expected[step.forget.index], 2).sum()
    assert len(step.forget) and method.loss(step).item() == pytest.approx((kept + 3 * taught).item() / 32, rel=1e-4)
