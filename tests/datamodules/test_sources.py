import gzip

import numpy as np
import pytest
from PIL import Image

from datamodules.errors import DataError
from datamodules.sources import load_source

IMAGES = np.random.default_rng(0).integers(256, size=(10, 6, 6), dtype=np.uint8)
LABELS = np.array([1, 2] * 5, dtype=np.uint8)
SPLITS = {"train": slice(0, 6), "test": slice(6, 10)}
PLAY = "ANNA:\n" + "Who goes there, at such an hour?\n\n" * 3 + "BORIS:\n" + "A friend, and no café is open.\n" * 3


def assert_is_the_sample(source):
    order = [next(i for i, image in enumerate(source.inputs) if (image[0] == wanted).all()) for wanted in IMAGES]
    assert source.inputs.shape == (10, 1, 6, 6)
    assert source.labels[order].tolist() == [0, 1] * 5
    assert source.is_test[order].tolist() == [False] * 6 + [True] * 4


@pytest.fixture
def idx_folder(tmp_path):
    for name, rows in zip(("train", "t10k"), SPLITS.values(), strict=True):
        for part, array in (("images", IMAGES[rows]), ("labels", LABELS[rows])):
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            # A browser may have unpacked a file and kept its name.
            (tmp_path / f"{name}-{part}-idx{array.ndim}-ubyte.gz").write_bytes(
                gzip.compress(content) if name == "train" else content
            )
    return tmp_path


@pytest.fixture
def picture_folder(tmp_path):
    for split, rows in SPLITS.items():
        for index in range(10)[rows]:
            path = tmp_path / split.title() / f"kind {LABELS[index]}" / f"{index}.PNG"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(IMAGES[index]).convert("RGB" if index % 3 else "L").save(path)
            path.with_name(f"._{path.name}").write_text("left by macOS")
    return tmp_path


def test_idx_files(idx_folder):
    assert_is_the_sample(load_source(str(idx_folder)))
    assert load_source(str(idx_folder), image_size=4).inputs.shape == (10, 1, 4, 4)
    path = idx_folder / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(DataError, match=r"train-images-idx3-ubyte\.gz is damaged"):
        load_source(str(idx_folder))
    path.unlink()
    with pytest.raises(DataError, match="one IDX file of train images"):
        load_source(str(idx_folder))


def test_a_folder_of_pictures(picture_folder):
    assert_is_the_sample(load_source(str(picture_folder)))
    assert load_source(str(picture_folder / "Train")).class_names == ("kind 1", "kind 2")
    odd = picture_folder / "Test" / "kind 2" / "odd.jpg"
    Image.new("RGB", (9, 5), "red").save(odd)
    with pytest.raises(DataError, match=r"odd\.jpg differs in size.*image_size"):
        load_source(str(picture_folder))
    assert load_source(str(picture_folder), image_size=4).inputs.shape == (11, 3, 4, 4)
    odd.write_text("not a picture")
    with pytest.raises(DataError, match=r"odd\.jpg does not open"):
        load_source(str(picture_folder))


def test_a_local_copy_in_the_hubs_layout(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    features = {
        "img": datasets.Image(),
        "coarse_label": datasets.ClassLabel(names=["a", "b"]),
        "fine_label": datasets.ClassLabel(names=["unused", "cat", "dog"]),
        "writer_id": datasets.Value("string"),
    }
    for split, rows in SPLITS.items():
        labels = LABELS[rows].tolist()
        columns = [list(map(Image.fromarray, IMAGES[rows])), [2 - x for x in labels], labels, [split] * len(labels)]
        table = datasets.Dataset.from_dict(dict(zip(features, columns, strict=True)), datasets.Features(features))
        table.to_parquet(tmp_path / "set" / "data" / f"{split}-00000-of-00001.parquet")
    source = load_source(str(tmp_path / "set"))
    assert_is_the_sample(source)
    assert (source.class_names, source.owners.tolist()) == (("cat", "dog"), [1] * 6 + [0] * 4)
    assert load_source(str(tmp_path / "set"), label_column="coarse_label").labels.tolist() == [1, 0] * 5
    with pytest.raises(DataError, match="has: img, coarse_label"):
        load_source(str(tmp_path / "set"), label_column="labl")


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), (" \r\n", "utf-16")])
def test_a_play_is_its_speakers_next_characters(tmp_path, newline, encoding):
    (tmp_path / "play.txt").write_bytes(PLAY.replace("\n", newline).encode(encoding))
    source = load_source(str(tmp_path / "play.txt"))
    texts = [
        "".join(source.class_names[i] for i in (*row, label))
        for row, label in zip(source.inputs, source.labels, strict=True)
    ]
    assert source.owners.tolist() == [0, 0, 1, 1]
    assert texts[::2] == ["Who goes there, at such an hour? Who goes", "A friend, and no café is open. A friend, "]


def test_fashion_mnist_has_its_published_shape():
    from datamodules.sources.loading import _DEBIAN_FASHION_MNIST

    if not _DEBIAN_FASHION_MNIST.is_dir():
        pytest.skip("needs Debian's package dataset-fashion-mnist")
    source = load_source("fashion-mnist")
    assert (source.inputs.shape, source.is_test.sum()) == ((70_000, 1, 28, 28), 10_000)
    assert np.bincount(source.labels).tolist() == [7000] * 10
    assert source.inputs[~source.is_test].mean() / 255 == pytest.approx(0.286, abs=1e-3)
