"""Count FLOPs at the model, so that a method is charged for its passes however it makes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from torch import Tensor


class FlopMeter:
    """Keeps a running total of the FLOPs that a model and its copies have spent."""

    def __init__(self) -> None:
        self.flops = 0
        self.backward_passes = 0
        self._is_paused = False

    def __deepcopy__(self, memo: Any) -> Self:
        # A copy of a model, such as a teacher, keeps its hooks and reports to the same meter.
        return self

    def record(self, output: Tensor, forward: int, backward: int) -> None:
        """Count one forward pass, and the backward passes through it.

        If the output requires a gradient, one backward pass is charged at once, and each further one when it runs.

        Args:
            output: What the forward pass returned.
            forward: The FLOPs of the forward pass.
            backward: The FLOPs of one backward pass.
        """
        if self._is_paused:
            return
        self.flops += forward
        if not output.requires_grad:
            return
        self.flops += backward
        is_first = True

        def count_backward(gradient: Tensor) -> None:
            nonlocal is_first
            self.backward_passes += 1
            if not is_first:
                self.flops += backward
            is_first = False

        output.register_hook(count_backward)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Count nothing inside this context, because the caller counts those passes more exactly."""
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused
