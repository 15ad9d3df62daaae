"""Sample means and confidence intervals over independent runs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

CONFIDENCE = 0.95


class SampleSummary(NamedTuple):
    """The mean of each column, its standard error, and its confidence interval [low, high]."""

    mean: NDArray[np.float64]
    standard_error: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def summarise_samples(samples: NDArray[np.float64]) -> SampleSummary:
    """Return each column's mean with Student's interval, which is NaN if there is only one row."""
    sample_count, mean = len(samples), samples.mean(axis=0)
    standard_error = (
        samples.std(axis=0, ddof=1) / np.sqrt(sample_count)
        if sample_count > 1
        else np.full_like(mean, np.nan)
    )
    half_width = stdtrit(sample_count - 1, (1 + CONFIDENCE) / 2) * standard_error
    return SampleSummary(mean, standard_error, mean - half_width, mean + half_width)
