"""Top-1 accuracy is the share of rows whose likeliest class is their label."""

from torch import Tensor

from metrics.base import Ids, RowMetric


class RowAccuracy(RowMetric):
    """Measures the top-1 accuracy of a classifier.

    Unlike TorchMetrics' own accuracy, it is NaN and not 0 on no rows, and it counts a repeated row once.

    Update args:
        logits: The model's logits, of shape (rows, classes).
        labels: The true class of each row.
        ids: Optional row ids. A repeated id counts once.

    Returns:
        `compute` returns the share of rows that are classified correctly.

    Example:
        >>> import torch
        >>> metric = RowAccuracy()
        >>> metric.update(torch.tensor([[2.0, 0.0], [0.0, 1.0]]), labels=torch.tensor([0, 0]))
        >>> metric.compute().item()
        0.5
    """

    higher_is_better = True

    def update(self, logits: Tensor, labels: Tensor, ids: Ids = None) -> None:
        self._add(ids, logits.argmax(dim=1) == labels)
