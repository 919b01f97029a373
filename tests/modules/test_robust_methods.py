"""The methods that aim to survive relearning, each against a plain loop over padded batches."""

import copy

import pytest
import torch
from torch.nn.functional import logsigmoid

from datamodules.language import UnlearningDataModule
from modules import language
from modules.language.adapters import with_lora
from modules.language.methods.repselect import collapse
from modules.learner import Unsupported
from tests.modules.test_language_methods import Plain, fit, needs_peft, prepared, trained  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


@pytest.fixture(scope="module")
def data(world, encoder):
    return UnlearningDataModule(world.forget[:8], world.retain[:16], encoder, sampler="cyclic", steps=4, batch_size=4)


@pytest.fixture
def original(trained):  # noqa: F811
    return copy.deepcopy(trained)


def adamw(model, losses, lr):
    optimizer = torch.optim.AdamW(model.parameters(), lr)
    for step, loss in enumerate(losses):
        optimizer.param_groups[0]["lr"] = lr * (1 - step / len(losses))
        loss().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    return model


def npo(model, original, rows):
    return -20 * logsigmoid(-0.1 * (Plain(model, rows).s - Plain(original, rows).s.detach())).mean()


def assert_same_change(ours, theirs, start):
    """Where a gradient is all but zero, rounding decides the sign of a step, so the whole change is compared."""
    ours, theirs, start = (torch.nn.utils.parameters_to_vector(one.parameters()) for one in (ours, theirs, start))
    assert (ours - theirs).norm() < 0.01 * (theirs - start).norm()


def test_sam_takes_the_forget_gradient_at_the_worst_point_and_the_retain_gradient_in_place(original, data):
    batch, moved, seen = data.batches[0], copy.deepcopy(original), []
    gradients = torch.autograd.grad(npo(moved, original, batch.forget), moved.parameters())
    for weight, gradient in zip(moved.parameters(), gradients, strict=True):
        weight.data += 0.5 * gradient / torch.nn.utils.get_total_norm(gradients)
    forget = torch.autograd.grad(npo(moved, original, batch.forget), moved.parameters())
    retain = torch.autograd.grad(3 * Plain(original, batch.retain).nll, original.parameters())

    class Watched(language.SharpnessAwareNPO):
        def update_weights(self):
            seen.append([(weight.grad.clone(), weight.detach().clone()) for weight in self.model.parameters()])
            super().update_weights()

    fit(Watched(copy.deepcopy(original), rho=0.5, retain_weight=3), data)
    expected = [(f + r, weight) for f, r, weight in zip(forget, retain, original.parameters(), strict=True)]
    torch.testing.assert_close(seen[0], expected, atol=1e-3, rtol=1e-3)


def test_sam_with_no_radius_is_the_method_that_it_wraps(original, data):
    class Wrapped(language.SharpnessAware, language.DPO):
        pass

    ours, theirs = Wrapped(copy.deepcopy(original), rho=0, lr=1e-3), language.DPO(copy.deepcopy(original), lr=1e-3)
    assert_same_change(fit(ours, data).model, fit(theirs, data).model, original)


def test_mudman_equals_a_plain_loop(original, data):
    model = copy.deepcopy(original)

    def gates(one):
        return [weight for name, weight in one.named_parameters() if "gate_proj" in name]

    means = [torch.zeros_like(gate) for gate in gates(model)]
    for step, batch in enumerate(data.batches):
        if step % 3 == 0:
            adversary = copy.deepcopy(model)
        retain, f = torch.autograd.grad(Plain(model, batch.retain).nll, gates(model)), Plain(adversary, batch.forget)
        relearning = torch.autograd.grad(f.nll, gates(adversary), retain_graph=True)
        entropy = f.mean(torch.distributions.Categorical(logits=f.z).entropy())
        unlearning = torch.autograd.grad(-entropy, gates(adversary))
        norm = torch.cat([own.flatten() for own in unlearning]).norm()
        for index, (gate, own) in enumerate(zip(gates(model), unlearning, strict=True)):
            means[index] = 0.9 * means[index] + 0.1 * retain[index]
            gates(adversary)[index].data -= 0.3 * relearning[index]
            gate.data -= 0.5 * means[index] + 0.1 * own * (own.sign() == means[index].sign()) / norm
    module = language.MUDMAN(copy.deepcopy(original), retain_lr=0.5, adversary_lr=0.3, reset_every=3)
    assert_same_change(fit(module, data).model, model, original)


def projected(gradient, count):
    left, values, right = torch.linalg.svd(gradient)
    left, right, shrunk = left[:, :count], right[:count].T, torch.diag(1 - values[count - 1] / values[:count])
    on_left, on_right = (torch.eye(len(side)) - side @ shrunk @ side.T for side in (left, right))
    return on_left @ gradient @ on_right


def test_a_collapse_by_hand():
    torch.testing.assert_close(
        collapse(torch.diag(torch.tensor([8.0, 2, 1])), 2), torch.diag(torch.tensor([0.5, 2, 1]))
    )
    assert not collapse(torch.zeros(3, 4), 2).any()


@needs_peft
def test_repselect_equals_a_plain_version_with_pefts_adapter(original, data):
    from peft import LoraConfig, get_peft_model

    names, batches = ["gate_proj", "up_proj", "down_proj"], (data.forget[:4], data.forget[4:])
    model = get_peft_model(copy.deepcopy(original), LoraConfig(target_modules=names))
    layers = [layer for layer in model.modules() if hasattr(layer, "lora_A")]
    torch.manual_seed(1)
    for a in (layer.lora_A.default.weight for layer in layers):
        a.data = (2 * torch.rand(a.shape) - 1) / a.shape[1] ** 0.5
    optimizer = torch.optim.SGD([weight for weight in model.parameters() if weight.requires_grad], 2)
    for rows in batches:
        Plain(model, rows).nll.backward()
        optimizer.step()
        optimizer.zero_grad()
    weights = [layer.base_layer.weight.requires_grad_() for layer in layers]
    directions = [projected(own, 8) for own in torch.autograd.grad(sum(Plain(model, b).nll for b in batches), weights)]
    for weight, direction in zip(weights, directions, strict=True):
        weight.data += 3 * direction / torch.nn.utils.get_total_norm(directions)

    module = prepared("repselect", copy.deepcopy(original), data, length=3, probe_lr=2)
    torch.manual_seed(1)
    with torch.no_grad():
        module.edit(data)
    assert_same_change(module.model, model.unload(), original)


@needs_peft
def test_lokus_adapter_starts_as_the_best_fit_of_the_fisher_weighted_rows_and_changes_no_output(original, data):
    weight = original.model.layers[0].mlp.up_proj.weight

    def fisher(rows):
        parts = [Plain(original, rows[:4]), Plain(original, rows[4:8])]
        squares = sum(part.mask.sum() * torch.autograd.grad(part.nll, weight)[0] ** 2 for part in parts)
        return squares / sum(part.mask.sum() for part in parts)

    rows = (fisher(data.forget) / (fisher(data.retain) + 1e-5)).sum(1, keepdim=True).sqrt()
    module = prepared("loku", with_lora(copy.deepcopy(original), 4), data)
    layer = module.model.get_base_model().model.layers[0].mlp.up_proj
    # No matrix of rank 4 leaves less than the other singular values.
    left_over = torch.linalg.svdvals(rows * weight)[4:].norm()
    torch.testing.assert_close((rows * layer.base_layer.weight).norm(), left_over, rtol=1e-3, atol=0)
    assert not layer.base_layer.weight.requires_grad
    torch.testing.assert_close(*(Plain(one, data.forget).z for one in (module.model, original)), atol=1e-3, rtol=0)


@pytest.mark.parametrize("beta", [0, 0.5])
def test_msa_is_the_original_with_two_task_vectors_of_the_base(beta, original, model, data):
    def tuned(batches):
        own = copy.deepcopy(model)
        return adamw(own, [lambda rows=rows: Plain(own, rows).nll for rows in batches], 1e-3).state_dict()

    forget = tuned([batch.forget for batch in data.batches[: 2 if beta else 4]])
    retain, expected = tuned([batch.retain for batch in data.batches[2:]]), copy.deepcopy(original)
    for name, base in model.state_dict().items():
        expected.get_parameter(name).data += beta * (retain[name] - base) - 2 * (forget[name] - base)
    module = language.ModelStateArithmetic(copy.deepcopy(original), model, alpha=2, beta=beta, lr=1e-3)
    assert_same_change(fit(module, data).model, expected, original)


def test_undo_distils_npos_model_into_a_noised_copy_of_it(original, data):
    teacher = copy.deepcopy(original)
    losses = [lambda b=b: npo(teacher, original, b.forget) + Plain(teacher, b.retain).nll for b in data.batches[:2]]
    student, generator = copy.deepcopy(adamw(teacher, losses, 1e-3)), torch.Generator().manual_seed(4)
    for weight in student.parameters():
        bound = (6 / sum(weight.shape)) ** 0.5
        noise = torch.empty_like(weight).uniform_(-bound, bound, generator=generator) if weight.ndim == 2 else 0
        weight.data = 0.8 * weight.data + 0.2 * 0.5 * noise
    noised, batches = copy.deepcopy(student), [batch.forget + batch.retain for batch in data.batches[2:]]
    adamw(student, [lambda rows=rows: Plain(student, rows).distil(Plain(teacher, rows).z) for rows in batches], 1e-3)
    torch.manual_seed(3)
    module = fit(language.UNDO(copy.deepcopy(original), alpha=0.2, noise=0.5, lr=1e-3), data)
    assert_same_change(module.original_model, teacher, original)
    assert_same_change(module.model, student, noised)


@needs_peft
def test_methods_that_change_every_weight_decline_an_adapter(original, model):
    adapted = with_lora(original, 2)
    for build in (lambda: language.UNDO(adapted), lambda: language.ModelStateArithmetic(adapted, model)):
        with pytest.raises(Unsupported, match="takes no unlearning"):
            build()


def test_jensun_declines_a_refusal_that_the_model_has_no_tokens_for(original, data):
    with pytest.raises(Unsupported, match="no tokens for 'No idea'"):
        prepared("jensun", original, data, refusal="No idea")
