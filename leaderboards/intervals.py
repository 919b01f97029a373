"""Compute 95% confidence intervals over seeds."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from scipy.special import stdtrit

from leaderboards.schema import Estimate

DIGITS = 6


def estimate(values: Sequence[float], low: float = -math.inf, high: float = math.inf) -> Estimate:
    """Return the mean with its Student's t interval, cut to the range that the quantity can take."""
    mean = fmean(values)
    if len(values) == 1:
        return Estimate(mean=round(mean, DIGITS), reason="one seed gives no interval")
    half = float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / math.sqrt(len(values))
    return Estimate(
        mean=round(mean, DIGITS),
        low=round(max(mean - half, low), DIGITS),
        high=round(min(mean + half, high), DIGITS),
    )
