"""Import the `datasets` library, which only some data needs, and which an installation may lack."""

from typing import Any

from datamodules.errors import DataError


def import_datasets(source: str, otherwise: str) -> Any:
    """Return the library, or refuse the data. `otherwise` names a way to do without it."""
    try:
        import datasets
    except ModuleNotFoundError as error:
        raise DataError(
            f"--data {source} is read with the datasets library, and {error.name} is not installed. "
            f"Run `pip install datasets`, or {otherwise}."
        ) from None
    datasets.disable_progress_bars()
    return datasets
