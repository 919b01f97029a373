"""Check that packed scoring gives the log-probabilities and gradients of a plain forward pass."""

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmark.doctor.findings import Fault
from datamodules.language.batches import Example
from modules.language.networks import mix_precision
from modules.language.scoring import Scorer

# The first is for log-probabilities, in nats. The second is for the gradient, as a share of its norm.
_TOLERANCES = {"fp32": (1e-3, 1e-3), "tf32": (0.05, 0.05), "bf16-mixed": (0.25, 0.15)}
_VOCABULARY = 128


def check_packing(device: str, precision: str) -> str:
    """Score rows that share prefixes in both ways, and return how far apart the two are. Raise `Fault` if too far."""
    torch.manual_seed(0)
    # Weights this large make every token depend on those that it attends to, so that a wrong mask shows.
    config = LlamaConfig(
        vocab_size=_VOCABULARY,
        hidden_size=128,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        initializer_range=0.1,
    )
    model, examples = AutoModelForCausalLM.from_config(config).to(device), _examples()
    if precision == "bf16-mixed":
        mix_precision(model)
    elif model.device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32":
        # Some GPU images turn TF32 on for every program.
        precision = "tf32"

    def with_gradient(log_probs: Tensor) -> tuple[Tensor, Tensor]:
        gradients = torch.autograd.grad(log_probs.mean(), list(model.parameters()))
        return log_probs.detach(), torch.cat([gradient.flatten() for gradient in gradients])

    def alone(example: Example) -> Tensor:
        ids = torch.tensor(example.ids, device=device)
        log_probs = model(ids[None]).logits[0, :-1].float().log_softmax(-1)
        return log_probs.gather(1, ids[1:, None])[-len(example.labels) :, 0]

    plain, plain_gradient = with_gradient(torch.cat([alone(example) for example in examples]))
    packed, packed_gradient = with_gradient(Scorer(model, examples, packs=True)(examples).log_probs)
    if not (packed.isfinite().all() and packed_gradient.isfinite().all()):
        raise Fault("packed rows give log-probabilities or gradients that are not finite")
    gap = (packed - plain).abs().max().item()
    gradient_gap = ((packed_gradient - plain_gradient).norm() / plain_gradient.norm()).item()
    gaps = f"log-probabilities differ by {gap:.1g} and gradients by {gradient_gap:.1g}"
    most, most_for_gradient = _TOLERANCES[precision]
    if not (gap <= most and gradient_gap <= most_for_gradient):
        raise Fault(f"{gaps}, where rounding explains {most:g} and {most_for_gradient:g}")
    if not Scorer(model, examples).packs:
        raise Fault(f"the scorer refuses to pack a Llama, so runs take the slow path, though {gaps} only")
    return gaps


def _examples() -> list[Example]:
    """Return two answers to each of two questions that open alike.

    They pack into 64 tokens, a length at which cuDNN's attention has been reported to give NaN gradients.
    """

    def tokens(count: int) -> tuple[int, ...]:
        return tuple(torch.randint(3, _VOCABULARY, (count,)).tolist())

    opening = tokens(8)
    prompts = [(*opening, first, *tokens(5)) for first in (1, 2)]
    return [Example(prompt, (first, *tokens(11)), 12) for prompt in prompts for first in (1, 2)]
