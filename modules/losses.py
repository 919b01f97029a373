"""Several families share the losses in this module."""

from torch import Tensor
from torch.nn.functional import kl_div


def distillation(logits: Tensor, teacher_logits: Tensor, temperature: float = 1.0) -> Tensor:
    """Return each row's distillation loss, temperature² KL(teacher || student).

    Both sets of logits are divided by the temperature first. The teacher gets no gradient.
    """
    student, teacher = ((values / temperature).log_softmax(-1) for values in (logits, teacher_logits.detach()))
    return temperature**2 * kl_div(student, teacher, reduction="none", log_target=True).sum(-1)
