"""CIFAR's published forms give the same rows, and the JPEG copy those of its unpacked folder."""

import hashlib
import os
import pickle
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image

from datamodules.errors import DataError
from datamodules.sources import cifar, load_source

IMAGES = np.random.default_rng(0).integers(256, size=(12, 3, 32, 32), dtype=np.uint8)
LABELS, NAMES = np.arange(12) % 3, ["ship", "cat", "frog"]
BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


def saved(folder, is_binary, is_100=False):
    folder.mkdir(parents=True)
    fine, parts = "fine_" * is_100, {"train": range(10), "test": range(10, 12)}
    for name, rows in (parts if is_100 else dict(zip(BATCHES, np.arange(12).reshape(6, 2), strict=True))).items():
        data, labels = IMAGES[rows].reshape(-1, 3072), LABELS[rows]
        if is_binary:
            np.column_stack([*[labels + 7] * is_100, labels, data]).astype(np.uint8).tofile(folder / f"{name}.bin")
        else:
            (folder / name).write_bytes(pickle.dumps({"data": data, f"{fine}labels": labels.tolist()}, protocol=4))
    if is_binary:
        (folder / ("fine_label_names.txt" if is_100 else "batches.meta.txt")).write_text("\n".join(NAMES) + "\n\n")
    else:
        (folder / ("meta" if is_100 else "batches.meta")).write_bytes(pickle.dumps({f"{fine}label_names": NAMES}))
    return folder


@pytest.mark.parametrize("is_100", [False, True])
@pytest.mark.parametrize("is_binary", [False, True])
def test_each_version_is_read_from_its_folder_or_the_one_around_it(tmp_path, is_binary, is_100):
    for folder in (saved(tmp_path / "data" / "cifar", is_binary, is_100), tmp_path / "data"):
        source = load_source(str(folder))
        assert np.array_equal(source.inputs, IMAGES) and np.array_equal(source.labels, LABELS)
        assert (source.name, source.class_names, source.is_test.nonzero()[0].tolist()) == ("cifar", (*NAMES,), [10, 11])
    assert load_source(str(folder), image_size=8).inputs.shape == (12, 3, 8, 8)


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_batch_that_is_cut_short_or_missing_is_named(tmp_path, is_binary):
    batch = saved(tmp_path / "cifar", is_binary) / f"data_batch_2{'.bin' * is_binary}"
    for damage in (lambda: os.truncate(batch, 4000), batch.unlink):
        damage()
        with pytest.raises(DataError, match=r"data_batch_2.*Download it again"):
            load_source(str(batch.parent))


def test_too_few_class_names_are_refused(tmp_path):
    (saved(tmp_path / "cifar", True) / "batches.meta.txt").write_text("")
    with pytest.raises(DataError, match=r"batches.meta.txt names 0 of"):
        load_source(str(tmp_path / "cifar"))


def test_a_pickle_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (saved(tmp_path / "cifar", False) / "test_batch").write_bytes(pickle.dumps({"data": Payload()}))
    with pytest.raises(DataError, match=r"test_batch.*mkdir"):
        load_source(str(tmp_path / "cifar"))
    assert not (tmp_path / "made").exists()


def test_the_jpeg_copy_is_fetched_once_and_has_the_rows_of_its_folder(tmp_path, monkeypatch):
    for row, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (folder := tmp_path / "copy" / ("train" if row < 9 else "test") / NAMES[label]).mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(image.transpose(1, 2, 0)).save(folder / f"{row:04}.jpg")
    with tarfile.open(tmp_path / "published.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "copy", "wrapper")
    monkeypatch.setattr(cifar, "JPEG_ARCHIVE", (tmp_path / "published.tar.gz").as_uri())
    with pytest.raises(DataError, match=r"does not hold the images.*--data"):
        cifar.read_jpeg_copy(archive := tmp_path / "cache" / "images.tar.gz")
    files = [file for split in ("train", "test") for file in sorted((tmp_path / "copy" / split).rglob("*.jpg"))]
    content = b"".join(file.parent.name.encode() + file.read_bytes() for file in files)
    monkeypatch.setattr(cifar, "_JPEG_CHECKSUM", hashlib.sha256(content).hexdigest())
    cifar.read_jpeg_copy(archive)
    (tmp_path / "published.tar.gz").unlink()
    source, unpacked = cifar.read_jpeg_copy(archive), load_source(str(tmp_path / "copy"))
    for name in ("inputs", "labels", "class_names", "is_test"):
        assert np.array_equal(getattr(source, name), getattr(unpacked, name)), name


def test_mini_has_five_requests_on_ten_thousand_real_images(shared_data, private_cache):
    from benchmark.config import RunConfig
    from benchmark.harness.board import Board

    (folder := private_cache / "data" / cifar.JPEG_COPY).mkdir(parents=True)
    shutil.copy(shared_data / "cifar10" / "cifar10-jpeg.tar.gz", folder / "images.tar.gz")
    board = Board(RunConfig("federated-client", scale="mini", method=["ctt"]))
    data = [comparison.evaluation.data for [comparison] in board.draws]
    assert len({own.hash for own in data}) == 5
    assert {(own.name, own.rows["forget"] + own.rows["retain"]) for own in data} == {("cifar10-jpeg", 10_000)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_class_names_that_windows_has_saved_again(tmp_path, encoding):
    (saved(tmp_path / "cifar", True) / "batches.meta.txt").write_text("\r\n".join(NAMES), encoding=encoding)
    assert load_source(str(tmp_path / "cifar")).class_names == (*NAMES,)
