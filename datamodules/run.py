"""The base of our data modules."""

from collections.abc import Iterator
from typing import Any

from lightning import LightningDataModule


class _Batches:
    """No `DataLoader`, which Lightning would split over the processes. Each gets every batch, and takes its part."""

    def __init__(self, batches: list[Any]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Any]:
        return iter(self.batches)

    def __len__(self) -> int:
        return len(self.batches)


class RunDataModule(LightningDataModule):
    """A fixed run of batches, which depends on the seed and on nothing else, as one Lightning epoch."""

    def __init__(self, batches: list[Any]) -> None:
        super().__init__()
        self.batches = batches
        self.first_step = 0
        """Where a training that was interrupted goes on."""

    def train_dataloader(self) -> _Batches:
        return _Batches(self.batches[self.first_step :])

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        # The module moves a batch piece by piece, as it packs rows or visits clients.
        return batch
