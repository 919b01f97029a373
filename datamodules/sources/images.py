"""Stack images into one array of bytes, and read them from a folder that has a subfolder for each class."""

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
    """Stack pairs of (origin, image) into an array of shape (N, channels, height, width).

    The origin is for error messages. `size` crops and scales each image to a square. If all images are grey, the array
    has one channel.
    """
    arrays: list[np.ndarray] = []
    for where, image in images:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        rgb = upright.convert("RGB")
        arrays.append(np.asarray(ImageOps.fit(rgb, (size, size), Image.Resampling.BILINEAR) if size else rgb))
        if arrays[-1].shape != arrays[0].shape:
            raise DataError(f"{where} differs in size from the first image. Add --set image_size=64, or any size.")
    is_grey = all((array == array[..., :1]).all() for array in arrays)
    return np.stack([array.transpose(2, 0, 1)[: 1 if is_grey else 3] for array in arrays])


def images_in(folder: Path) -> list[Path]:
    """List the images under a folder, without the hidden files and folders that operating systems leave behind."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )


def read_image_folder(folder: Path, size: int | None) -> Source:
    """Read a folder that is laid out as `CLASS/image`, or as `train/CLASS/image` beside `test/CLASS/image`."""
    subfolders = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    roots = [folder]
    if "train" in subfolders:
        roots = [subfolders["train"], *[subfolders[name] for name in _TEST_FOLDERS if name in subfolders][:1]]
    files = [(root, path) for root in roots for path in images_in(root)]
    if not files:
        raise DataError(f"{roots[0]} holds no images. Give it a subfolder of them for each class.")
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
            raise DataError(f"{path} does not open as an image ({error}). Replace or remove it.") from None
        yield str(path), loaded
