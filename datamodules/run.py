"""The base of our data modules."""

from typing import Any

from lightning import LightningDataModule
from torch.utils.data import DataLoader


class RunDataModule(LightningDataModule):
    """A fixed run of batches, which depends on the seed and on nothing else, as one Lightning epoch."""

    def __init__(self, batches: list[Any]) -> None:
        super().__init__()
        self.batches = batches

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.batches, batch_size=None, collate_fn=_unchanged)  # type: ignore[arg-type]

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        # The module moves a batch piece by piece, as it packs rows or visits clients.
        return batch


def _unchanged(batch: Any) -> Any:
    return batch
