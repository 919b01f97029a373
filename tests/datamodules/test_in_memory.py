import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

from datamodules.errors import DataError
from datamodules.sources.in_memory import as_source

INPUTS, LABELS = np.arange(40.0).reshape(10, 2, 2), np.array([3, 7] * 5)
DATASET = TensorDataset(torch.from_numpy(INPUTS), torch.from_numpy(LABELS))


@pytest.mark.parametrize(
    "data",
    [
        (INPUTS, LABELS),
        (INPUTS.tolist(), LABELS[:, None]),
        DATASET,
        list(zip(INPUTS, LABELS, strict=True)),
        DataLoader(DATASET, batch_size=4, shuffle=True, drop_last=True),
    ],
    ids=["arrays", "lists", "data set", "pairs", "shuffled loader"],
)
def test_every_form_gives_the_same_rows_in_the_same_order(data):
    source = as_source("mine", data)
    assert source.inputs.tolist() == INPUTS[:, None].tolist()
    assert source.labels.tolist() == [0, 1] * 5
    assert source.class_names == ("3", "7")
    assert source.is_test.sum() == 2


def test_a_given_split_is_kept_also_where_a_sampler_makes_it():
    train, test = (DataLoader(DATASET, sampler=SubsetRandomSampler(rows)) for rows in (range(3, 10), range(3)))
    source = as_source("mine", {"train": train, "test": test})
    assert source.inputs[source.is_test].tolist() == INPUTS[:3, None].tolist()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "cannot be read"),
        ({"train": DATASET}, "has the keys"),
        ((INPUTS, LABELS[:5]), "one class for each example"),
        ((INPUTS, LABELS + 0.5), "Row 0 of mine has the label 3.5"),
        (([["a"], ["b"]], [0, 1]), "cannot be read"),
    ],
)
def test_other_data_is_refused(data, message):
    with pytest.raises(DataError, match=message):
        as_source("mine", data)
