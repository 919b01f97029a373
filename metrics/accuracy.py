"""Top-1 accuracy."""

from torch import Tensor

from metrics.base import Ids, RowMetric


class RowAccuracy(RowMetric):
    """Unlike TorchMetrics' own accuracy it is NaN on no rows, not 0, and counts a repeated row once."""

    higher_is_better = True

    def update(self, logits: Tensor, labels: Tensor, ids: Ids = None) -> None:
        self._add(ids, logits.argmax(dim=1) == labels)
