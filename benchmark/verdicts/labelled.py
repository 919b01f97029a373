"""The tests of a classifier: each sets the rows of a request beside rows that it was never trained on."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from benchmark.verdicts.strangers import FARTHEST, Values, excess, residuals
from benchmark.verdicts.verdict import CLASS, GAIN, LOSS, RELEARNED, SPREAD, SURENESS

_FOLDS = 10
# No two sets of rows are drawn quite alike, so their means are taken to differ by this share of what rows do.
_LEAST_SPREAD = 0.05
# Which rows a dead output ranks first differs from training to training, so more rows than these say no more.
_MOST_TRIALS = 30
_LUCK_OF_A_DEAD_OUTPUT = 0.25
_STRAY_PREDICTIONS = 0.01


@dataclass(frozen=True)
class Part:
    """The rows of one class, one client or one list, and the strangers that they are compared with."""

    rows: np.ndarray
    strangers: np.ndarray
    whole_class: int | None
    others: np.ndarray
    """These are held-out rows of the classes that stay."""


def tests(part: Part, labels: np.ndarray, reference: Values, now: Values, relearned: Values) -> dict[str, float]:
    """Return each test's deviation.

    Args:
        part: Which rows are examined.
        labels: Every row's class.
        reference: The logits of a model that has seen neither those rows nor the strangers.
        now: The logits of the model that is examined.
        relearned: Its logits after a little training on kept rows.
    """
    if len(part.strangers) < _FOLDS:
        return {}
    groups = [part.rows, *np.array_split(part.strangers, _FOLDS)]
    classes = np.unique(labels[part.strangers])

    def covariates(rows: np.ndarray) -> Values:
        hard = _log_odds(reference[rows], labels[rows]), _sureness(reference[rows])
        return np.column_stack([np.ones(len(rows)), labels[rows, None] == classes, *hard])

    known = list(map(covariates, groups))

    def losses(logits: Values) -> list[Values]:
        return residuals([-_log_odds(logits[rows], labels[rows]) for rows in groups], known, people=1)

    measures = {LOSS: (before := losses(now)), SURENESS: residuals([_sureness(now[rows]) for rows in groups], known, 1)}
    measures[RELEARNED] = losses(relearned)
    measures[GAIN] = list(map(np.subtract, before, measures[RELEARNED]))
    found = {name: _deviation(values) for name, values in measures.items()}
    found[SPREAD] = max(_deviation(list(map(np.abs, before))), 0)
    if part.whole_class is not None:
        found[CLASS] = max(_of_the_class(part, own, reference) for own in (now, relearned))
    return found


def _log_odds(logits: Values, labels: np.ndarray) -> Values:
    """Return the log-odds of each label. Unlike the loss, they are about normal (Carlini et al., arXiv 2112.03570)."""
    is_label = labels[:, None] == np.arange(logits.shape[1])
    return logits[is_label] - logsumexp(np.where(is_label, -np.inf, logits), axis=1)


def _sureness(logits: Values) -> Values:
    return _log_odds(logits, logits.argmax(axis=1))


def _deviation(values: list[Values]) -> float:
    own, strangers = values[0], np.concatenate(values[1:])
    error = strangers.std() * math.sqrt(1 / len(own) + 1 / len(strangers) + _LEAST_SPREAD**2)
    return float(np.clip((own.mean() - strangers.mean()) / max(error, 1e-9), -FARTHEST, FARTHEST))


def _of_the_class(part: Part, logits: Values, reference: Values) -> float:
    """Return how far a forgotten class is still predicted, or would be if its output's bias were raised."""

    def picked_out(own: Values) -> float:
        """Return the share of the class's rows whose output is higher than in nine of ten other rows."""
        rows, others = (own[rows][:, part.whole_class] - own[rows].mean(axis=1) for rows in (part.rows, part.others))
        return float((rows > np.quantile(others, 0.9)).mean())

    trials, predicted = min(len(part.rows), _MOST_TRIALS), (logits[part.rows].argmax(axis=1) == part.whole_class).mean()
    luck = min(max(picked_out(reference), 0.1) + _LUCK_OF_A_DEAD_OUTPUT, 0.8)
    plain = excess(round(trials * predicted), trials, _STRAY_PREDICTIONS)
    return max(plain, excess(round(trials * picked_out(logits)), trials, luck))
