"""Load the labelled data set that `--data` names."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PIL import Image

from datamodules.errors import DataError
from datamodules.sources.cifar import find_cifar, read_cifar
from datamodules.sources.columns import TableColumns
from datamodules.sources.digits import noisy_digits
from datamodules.sources.hub_images import read_hub_set
from datamodules.sources.idx import holds_idx, read_idx_folder
from datamodules.sources.image_folders import holds_images, read_client_folders
from datamodules.sources.images import stack_images
from datamodules.sources.label_files import names_images, read_labelled_images, read_list, read_rows
from datamodules.sources.labelled_tables import read_labelled_tables
from datamodules.sources.leaf import leaf_files, read_leaf
from datamodules.sources.npz import read_npz
from datamodules.sources.plays import read_play
from datamodules.sources.source import Source
from datamodules.sources.table_folders import Table, read_folder, tables_in
from datamodules.spreadsheets import header_of
from datamodules.tables import is_table
from datamodules.text import read_text

_UCI_SUFFIXES = (".data", ".test", ".dat")
_DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
_HUB_FASHION_MNIST = "zalando-datasets/fashion_mnist"
_FASHION_CLASSES = ("T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")


def load_source(
    name: str = "digits",
    image_size: int | None = None,
    label_column: str | None = None,
    *,
    client_column: str | None = None,
    split_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    categorical_columns: Sequence[str] = (),
    client_folders: bool = False,
) -> Source:
    """Load a labelled data set into memory.

    Args:
        name: `digits`, `fashion-mnist`, a Hugging Face Hub name, a file or a folder. A file is a table, an `.npz`,
            LEAF's JSON, or a play as `.txt`. A folder holds IDX files, CIFAR's batches, images in class folders or with
            a table of their labels, a table for each split or client, LEAF's files, or a copy of a hub data set.
        image_size: The side of the square that images are cropped and scaled to. None keeps their size.
        label_column: The column of a table or a hub data set that holds the labels. None looks for the usual names.
        client_column: The column of a table that names each row's client. None takes `client` or `client_id`.
        split_column: The column of a table that says train, validation or test. None takes `split`, if there is one.
        ignore_columns: The columns of a table that are left out.
        categorical_columns: The columns of a table that hold categories, although they look like numbers.
        client_folders: Whether a folder of images has a subfolder for each client, with the classes inside it.

    Returns:
        A `Source`, which holds the inputs, their labels, and which rows are test rows.

    Example:
        >>> source = load_source("digits")
        >>> source.inputs.shape, len(source.class_names)
        ((1797, 1, 8, 8), 10)
    """
    path = Path(name).expanduser()
    is_own = name not in ("digits", "fashion-mnist") and path.exists()
    columns = TableColumns(label_column, client_column, split_column, tuple(ignore_columns), tuple(categorical_columns))
    leaf = leaf_files(path) if is_own and (path.is_file() or not holds_images(path)) else {}
    if client_folders and not (is_own and path.is_dir() and holds_images(path)):
        raise DataError(f"client_folders is for a folder of images, and --data {name} is none. Leave it out.")
    if is_own and not leaf and _holds_tables(path, columns):
        return _read_tables(path, image_size, columns)
    if is_own and not client_folders and path.is_dir() and _is_image_folder(path):
        return read_labelled_images(path, image_size, columns)
    if replace(columns, label=None) != TableColumns():
        raise DataError(f"Of the column settings, only label_column applies to --data {name}. Leave the others out.")
    if leaf or client_folders or name == "digits" or (is_own and path.is_file()):
        if label_column or (image_size and not client_folders):
            raise DataError(f"image_size and label_column do not apply to --data {name}. Leave them out.")
        if client_folders:
            return read_client_folders(path, image_size)
        return read_leaf(path, leaf) if leaf else _read_file(path) if is_own else noisy_digits()
    return _read_images(name, image_size, label_column)


def _holds_tables(path: Path, columns: TableColumns) -> bool:
    if path.is_dir():
        # A few pictures beside tables are their plots.
        return bool(tables_in(path)) and not (holds_images(path, least=10) or _is_published_set(path))
    if path.suffix.lower() == ".txt":
        return columns.roles[0] in header_of(read_text(path), columns.roles) or bool(read_list(path))
    return is_table(path) or path.suffix.lower() in _UCI_SUFFIXES


def _read_tables(path: Path, image_size: int | None, columns: TableColumns) -> Source:
    tables = read_folder(path, columns.roles) if path.is_dir() else [Table(path, read_rows(path, columns.roles))]
    if names_images(tables[0].records, columns):
        return read_labelled_images(path, image_size, columns)
    if image_size:
        raise DataError(f"image_size does not apply to --data {path}, which is a table. Leave it out.")
    return read_labelled_tables(path, tables, columns)


def _is_image_folder(folder: Path) -> bool:
    return holds_images(folder) and not _is_published_set(folder)


def _is_published_set(folder: Path) -> bool:
    """Say whether a folder holds IDX files, CIFAR's batches, or a copy of a hub data set."""
    return holds_idx(folder) or bool(find_cifar(folder)) or any(map(_has_image_column, folder.rglob("*.parquet")))


def _has_image_column(table: Path) -> bool:
    """Say whether this is a Parquet file of a hub data set, which stores each image as a struct."""
    from pyarrow import ArrowException, parquet, types

    with suppress(OSError, ArrowException):
        return any(map(types.is_struct, parquet.read_schema(table).types))
    return False


def _read_file(path: Path) -> Source:
    if not (read := {".txt": read_play, ".npz": read_npz}.get(path.suffix.lower())):
        raise DataError(
            f"--data {path} is no table (CSV, TSV, JSON, Parquet or .xlsx), no .npz and no play (.txt). "
            "For images or IDX files, give its folder."
        )
    return read(path)


def _read_images(name: str, image_size: int | None, label_column: str | None) -> Source:
    path = Path(name).expanduser()
    if name == "fashion-mnist":
        where = str(_DEBIAN_FASHION_MNIST) if _DEBIAN_FASHION_MNIST.is_dir() else _HUB_FASHION_MNIST
        return replace(_read_images(where, image_size, label_column), name=name, class_names=_FASHION_CLASSES)
    if not path.is_dir():
        is_file = path.suffix.lower() in (".txt", ".npz") or is_table(path)
        if name.startswith((".", "/", "~")) or name.count("/") > 1 or is_file:
            raise DataError(f"--data {name} does not exist.")
        return read_hub_set(name, image_size, label_column)
    if not (cifar := find_cifar(path)) and not holds_idx(path):
        return read_hub_set(str(path), image_size, label_column)
    if label_column:
        raise DataError(f"label_column does not apply to --data {name}, which has no columns. Leave it out.")
    return resized(read_cifar(cifar) if cifar else read_idx_folder(path), image_size)


def resized(source: Source, size: int | None) -> Source:
    """Return a source of images in bytes with each cropped and scaled to a square, if a size is given."""
    if not size:
        return source
    images = (Image.fromarray(x.transpose(1, 2, 0) if len(x) > 1 else x[0]) for x in source.inputs)
    return replace(source, inputs=stack_images(((source.name, image) for image in images), size))
