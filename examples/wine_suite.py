"""A suite of your own data: python -m benchmark --suite examples/wine_suite.py"""

from sklearn.datasets import load_wine

import benchmark


def load():
    """Return inputs and labels. A torch Dataset or DataLoader would do as well."""
    inputs, labels = load_wine(return_X_y=True)
    return (inputs - inputs.mean(axis=0)) / inputs.std(axis=0), labels


WINE = benchmark.make_suite(
    "wine",
    load,
    like="classifier",
    # A retrain gets nearly every wine right, so forgetting shows only on rows that the original had to memorise.
    settings={"request.kind": "mislabelled", "request.fraction": 0.15, "training.epochs": 400, "shadows": 8},
    methods=["finetune", "neggrad-plus"],
    summary="a classifier forgets some mislabelled wines",
)
