"""Pictures as one array of bytes, and a folder of them with a subfolder per class."""

import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from datamodules.errors import DataError
from datamodules.sources.source import Source, drawn_test_rows

_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")
_TEST_FOLDERS = ("test", "val", "valid", "validation")


def stack_images(images: Iterable[tuple[str, Image.Image]], size: int | None) -> np.ndarray:
    """(N, channels, height, width) from (where it came from, picture). One channel if all are grey."""
    arrays: list[np.ndarray] = []
    for where, image in images:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        picture = upright.convert("RGB")
        arrays.append(np.asarray(ImageOps.fit(picture, (size, size), Image.Resampling.BILINEAR) if size else picture))
        if arrays[-1].shape != arrays[0].shape:
            raise DataError(f"{where} differs in size from the first picture. Add --set image_size=64, or any size.")
    is_grey = all((array == array[..., :1]).all() for array in arrays)
    return np.stack([array.transpose(2, 0, 1)[: 1 if is_grey else 3] for array in arrays])


def pictures_in(folder: Path) -> list[Path]:
    """Without the hidden files and folders that operating systems leave behind."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def read_image_folder(folder: Path, size: int | None) -> Source:
    """`CLASS/picture`, or `train/CLASS/picture` beside `test/CLASS/picture`."""
    subfolders = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    roots = [folder]
    if "train" in subfolders:
        roots = [subfolders["train"], *[subfolders[name] for name in _TEST_FOLDERS if name in subfolders][:1]]
    files = [(root, path) for root in roots for path in pictures_in(root)]
    if not files:
        raise DataError(f"{roots[0]} holds no pictures. Give it a subfolder of them for each class.")
    for root, path in files:
        if path.parent == root:
            raise DataError(f"{path} is in no class folder. Move it into a subfolder named after its class.")
    classes = [unicodedata.normalize("NFC", path.relative_to(root).parts[0]) for root, path in files]
    names, labels = np.unique(classes, return_inverse=True)
    is_test = np.array([root != roots[0] for root, _ in files])
    return Source(
        folder.resolve().name,
        stack_images(_opened(path for _, path in files), size),
        labels,
        tuple(map(str, names)),
        is_test if is_test.any() else drawn_test_rows(len(files)),
    )


def _opened(paths: Iterable[Path]) -> Iterator[tuple[str, Image.Image]]:
    for path in paths:
        try:
            with Image.open(path) as image:
                loaded = image.copy()
        except (OSError, Image.DecompressionBombError) as error:
            raise DataError(f"{path} does not open as a picture ({error}). Replace or remove it.") from None
        yield str(path), loaded
