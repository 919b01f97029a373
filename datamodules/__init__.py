"""This package loads data, splits it into what to forget and what to keep, and lays it out as batches.

`classifier`, `federated` and `language` each serve one family of methods, and `sources` loads the labelled data of the
first two. A row is one example. The original is the model before unlearning, and a retrain is a model trained from
scratch without the forget rows.
"""
