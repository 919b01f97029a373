"""The base class of the project's data modules."""

import warnings
from collections.abc import Iterator
from typing import Any

from lightning import LightningDataModule

_LIGHTNING_DEFAULT_EPOCHS = 1000


class _Batches:
    """This is no `DataLoader`, which Lightning would split over the processes. Each gets every batch."""

    def __init__(self, batches: list[Any]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Any]:
        return iter(self.batches)

    def __len__(self) -> int:
        return len(self.batches)


class RunDataModule(LightningDataModule):
    """A fixed run of batches, which depends on the seed and on nothing else.

    The whole budget is one Lightning epoch. A Trainer that was given no limit stops after it, and one that would
    repeat it gets a warning.
    """

    def __init__(self, batches: list[Any]) -> None:
        super().__init__()
        self.batches = batches
        self.first_step = 0
        """An interrupted training goes on from this batch."""

    def train_dataloader(self) -> _Batches:
        if trainer := self.trainer:
            if trainer.max_epochs == _LIGHTNING_DEFAULT_EPOCHS:
                trainer.fit_loop.max_epochs = 1
            elif trainer.max_epochs != 1 and not 0 <= trainer.max_steps <= len(self.batches):
                warnings.warn(
                    f"One Lightning epoch of {type(self).__name__} is its whole budget, which this Trainer will "
                    "repeat. Set the length on the data module, and give the Trainer max_epochs=1.",
                    stacklevel=2,
                )
        return _Batches(self.batches[self.first_step :])

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        # The module moves a batch piece by piece, as it packs rows or visits clients.
        return batch
