"""Folders of images in their usual layouts, and images of every mode and depth."""

import warnings

import numpy as np
import pytest
from PIL import Image

from datamodules.errors import DataError, DataWarning
from datamodules.sources import load_source

PIXELS = np.arange(16, dtype=np.uint8).reshape(4, 4) * 17


@pytest.fixture
def folder(tmp_path):
    """Makes a folder with two images in each of these subfolders."""

    def make(*subfolders, image=None, ending="png"):
        for subfolder in subfolders:
            (tmp_path / "set" / subfolder).mkdir(parents=True, exist_ok=True)
            for index in range(2):
                (image or Image.fromarray(PIXELS)).save(tmp_path / "set" / subfolder / f"{index}.{ending}")
        return str(tmp_path / "set")

    return make


@pytest.mark.parametrize(
    ("training", "test"),
    [
        ("Training/{}", "Testing/{}"),
        ("train/{}", "testing/{}"),
        ("training_set/{}", "test_set/{}"),
        ("TrainData/{}", "ValData/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("pets/v1/train/{}", "pets/v1/valid/{}"),
        ("{}/train", "{}/test"),
        ("train/{}/indoors", "dev/{}"),
    ],
)
def test_the_usual_layouts_give_their_classes_and_their_split(training, test, folder):
    with warnings.catch_warnings(action="error"):
        source = load_source(folder(*(part.format(kind) for part in (training, test) for kind in ("cat", "dog"))))
    assert (source.class_names, source.labels.tolist()) == (("cat", "dog"), [0, 0, 1, 1] * 2)
    assert source.is_test.tolist() == [False] * 4 + [True] * 4


def test_a_class_may_be_called_train_and_is_the_same_in_any_letter_case(folder):
    assert load_source(folder("car", "train", "test tube")).class_names == ("car", "test tube", "train")
    source = load_source(folder("b/train/Cat", "b/train/dog", "b/test/cat") + "/b")
    assert (source.class_names, source.labels[source.is_test].tolist()) == (("Cat", "dog"), [0, 0])


def test_splits_without_classes_are_refused(folder):
    with pytest.raises(DataError, match="has no class folders"):
        load_source(folder("train", "test"))


def test_every_image_that_pillow_opens_is_read_and_the_rest_is_counted(folder, tmp_path):
    for kind, ending in (("a", "pgm"), ("b", "jfif"), ("b", "tga"), ("c", "pcx")):
        root = folder(f"train/{kind}", f"test/{kind}", ending=ending)
    folder("val/a")
    Image.fromarray(PIXELS).save(tmp_path / "set/train/c/no-ending", "png")
    for name in ("notes.txt", "Thumbs.db", ".hidden.png"):
        (tmp_path / "set/train/a" / name).write_text("no image")
    with pytest.warns(DataWarning, match=r"3 files were skipped.*\(2 in val, 1 \.txt\)"):
        source = load_source(root)
    assert np.bincount(source.labels[~source.is_test]).tolist() == [2, 4, 3]


def drawn_in_alpha():
    return Image.fromarray(np.stack([*[np.zeros_like(PIXELS)] * 3, 255 - PIXELS], axis=2))


@pytest.mark.filterwarnings("ignore:.*more than 8 bits")
@pytest.mark.parametrize(
    ("image", "ending"),
    [
        (Image.fromarray(PIXELS / np.float32(255)), "tif"),
        (Image.fromarray(PIXELS * np.float32(40)), "tif"),
        (Image.fromarray(PIXELS - np.float32(100)), "tif"),
        (Image.fromarray(PIXELS.astype(np.int32) * 100_000), "tif"),
        (Image.fromarray(PIXELS.astype(np.uint16) * 257), "png"),
        (Image.fromarray(PIXELS.astype(np.uint16) * 257), "pgm"),
        (Image.fromarray(PIXELS.astype(np.uint16) * 16), "png"),
        (Image.fromarray(PIXELS.astype(np.uint16)), "png"),
        (drawn_in_alpha(), "png"),
        *((Image.fromarray(PIXELS).convert(mode), "tif") for mode in ("P", "LA", "RGBA", "CMYK")),
    ],
)
def test_an_image_of_any_mode_and_depth_keeps_its_values(image, ending, folder):
    root = folder("a", "b", image=image, ending=ending)
    for inputs in (load_source(root).inputs, load_source(root, image_size=4).inputs):
        scale = 255 if inputs.dtype == np.uint8 else 1
        assert inputs[0] / scale == pytest.approx(PIXELS[None] / 255, abs=1e-6)


def test_a_dry_run_shows_the_classes_their_counts_and_the_rows_that_were_read(folder, cli, tmp_path):
    root = folder(*(f"{split}/{kind}/{n}" for split in ("train", "test") for kind in ("cat", "dog") for n in range(9)))
    (tmp_path / "rows.csv").write_text("0\n3\n17\n")
    listed = ["request.kind=listed", f"request.rows={tmp_path / 'rows.csv'}"]
    status, printed, _ = cli("--suite", "classifier", "--data", root, "--dry-run", "--set", *listed)
    table = [line.split() for line in printed.partition("Rows by class")[2].splitlines()]
    assert (status, table[1][:5]) == (0, ["Class", "Name", "forget", "retain", "test"])
    assert [(line[1], line[2], line[4]) for line in table[3:5]] == [("cat", "3", "18"), ("dog", "0", "18")]
    assert ("rows are forgotten: 0, 3, 17." in printed, "pandas writes `0`" in printed) == (True, True)
