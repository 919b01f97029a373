"""Load the labelled data set that `--data` names."""

from dataclasses import replace
from pathlib import Path

from PIL import Image

from datamodules.errors import DataError
from datamodules.sources.digits import noisy_digits
from datamodules.sources.hub import read_hub_set
from datamodules.sources.idx import holds_idx, read_idx_folder
from datamodules.sources.image_folders import holds_images, read_image_folder
from datamodules.sources.images import stack_images
from datamodules.sources.plays import read_play
from datamodules.sources.source import Source

_DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
_HUB_FASHION_MNIST = "zalando-datasets/fashion_mnist"
_FASHION_CLASSES = ("T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")


def load_source(name: str = "digits", image_size: int | None = None, label_column: str | None = None) -> Source:
    """Load a labelled data set into memory.

    Args:
        name: `digits`, `fashion-mnist`, a Hugging Face Hub name, a play as a `.txt` file, or a folder. A folder holds
            IDX files, a subfolder of images for each class, or a copy of a hub data set.
        image_size: The side of the square that images are cropped and scaled to. None keeps their size.
        label_column: The column of a hub data set that holds the labels. None looks for the usual names.

    Returns:
        A `Source`, which holds the inputs, their labels, and which rows are test rows.

    Example:
        >>> source = load_source("digits")
        >>> source.inputs.shape, len(source.class_names)
        ((1797, 1, 8, 8), 10)
    """
    path = Path(name).expanduser()
    if name == "fashion-mnist":
        where = str(_DEBIAN_FASHION_MNIST) if _DEBIAN_FASHION_MNIST.is_dir() else _HUB_FASHION_MNIST
        return replace(load_source(where, image_size, label_column), name=name, class_names=_FASHION_CLASSES)
    if name == "digits" or path.is_file():
        if image_size or label_column:
            raise DataError(f"image_size and label_column do not apply to --data {name}. Leave them out.")
        if name != "digits" and path.suffix.lower() != ".txt":
            raise DataError(f"--data {name} is a file, and only a play (.txt) is read as one. Give its folder.")
        return noisy_digits() if name == "digits" else read_play(path)
    if not path.is_dir():
        if name.startswith((".", "/", "~")) or name.count("/") > 1 or path.suffix == ".txt":
            raise DataError(f"--data {name} does not exist.")
        return read_hub_set(name, image_size, label_column)
    if not holds_idx(path) and (any(path.rglob("*.parquet")) or not holds_images(path)):
        return read_hub_set(str(path), image_size, label_column)
    if label_column:
        raise DataError(f"label_column does not apply to --data {name}, which has no columns. Leave it out.")
    if not holds_idx(path):
        return read_image_folder(path, image_size)
    source = read_idx_folder(path)
    if not image_size:
        return source
    return replace(source, inputs=stack_images(((name, Image.fromarray(x[0])) for x in source.inputs), image_size))
