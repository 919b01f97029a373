"""Read a folder of IDX files, the format in which MNIST, Fashion-MNIST and EMNIST are published."""

import gzip
import re
import zlib
from pathlib import Path

import numpy as np

from datamodules.errors import DataError
from datamodules.sources.source import Source

_FILE_NAME = re.compile(r"(train|test|t10k)-(images|labels)[-.]idx\d-ubyte(\.gz)?$", re.IGNORECASE)


def holds_idx(folder: Path) -> bool:
    return any(_FILE_NAME.search(path.name) for path in folder.iterdir())


def read_idx_folder(folder: Path) -> Source:
    """Read the four IDX files of a folder: the images and labels of the training and test splits."""
    images, labels = [], []
    for split in ("train", "test"):
        images.append(_read(_find(folder, split, "images"), dimensions=3))
        labels.append(_read(_find(folder, split, "labels"), dimensions=1))
        if len(images[-1]) != len(labels[-1]):
            raise DataError(f"{folder} has {len(images[-1])} {split} images and {len(labels[-1])} labels for them.")
    if images[0].shape[1:] != images[1].shape[1:]:
        raise DataError(f"The train and test images of {folder} differ in size. Use the files of one data set.")
    values, numbered = np.unique(np.concatenate(labels), return_inverse=True)
    is_test = np.arange(len(numbered)) >= len(labels[0])
    return Source(folder.resolve().name, np.concatenate(images)[:, None], numbered, tuple(map(str, values)), is_test)


def _find(folder: Path, split: str, part: str) -> Path:
    paths_by_name = {
        path.name.removesuffix(".gz"): path
        for path in sorted(folder.iterdir())
        if (match := _FILE_NAME.search(path.name.lower())) and match[2] == part
        if (match[1] == "train") == (split == "train")
    }
    if len(paths_by_name) != 1:
        raise DataError(f"{folder} must hold one IDX file of {split} {part}, and holds {len(paths_by_name)}.")
    return next(iter(paths_by_name.values()))


def _read(path: Path, dimensions: int) -> np.ndarray:
    try:
        raw = path.read_bytes()
        # Browsers unpack a download and keep its name, so the content decides.
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
        if raw[:4] != bytes([0, 0, 8, dimensions]):
            raise ValueError("wrong magic number")
        shape = np.frombuffer(raw, ">u4", dimensions, offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise DataError(f"{path} is damaged or is no IDX file ({error}). Download it again.") from None
