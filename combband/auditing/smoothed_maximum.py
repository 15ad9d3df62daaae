"""FTPL's smoothed maximum F*(x) = E max_a <a, x + Z> in float64, fast enough for every round."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import roots_legendre

from combband._utils.typing import FloatArray

SAMPLE_COUNT = 4096
_TAIL_CUTOFF = 36  # the Laplace tail beyond this is below float64's rounding error
_NODES, _WEIGHTS = roots_legendre(12)


class SmoothedMaximum(NamedTuple):
    """The value of F* at a point, and the distribution of the maximising action's items."""

    value: float
    marginals: FloatArray  # the probability that the maximiser contains item i
    joint: Any = None  # the probability that it contains items i and j, if computed


def integrate_maximum_on_msets(m: int, x: FloatArray) -> SmoothedMaximum:
    """Compute F*(x) on m-sets by quadrature over each item's score s.

    An item is selected if fewer than m others score higher. The integrand is smooth between
    adjacent x_i, and varies on a scale of 1/sqrt(m).
    """
    max_score = x.max()
    x = x - max_score
    breakpoints = np.union1d(x, np.arange(x.min() - _TAIL_CUTOFF, _TAIL_CUTOFF + 2, 2 / np.sqrt(m)))
    half_widths = np.diff(breakpoints)[:, None] / 2
    s = (breakpoints[:-1, None] + half_widths * (1 + _NODES)).ravel()
    ds = (half_widths * _WEIGHTS).ravel()
    density = np.exp(-abs(s - x[:, None])) / 2
    survival = np.where(s > x[:, None], density, 1 - density)
    prefix_counts = _compute_count_distribution(survival, m)
    suffix_counts = _compute_count_distribution(survival[::-1], m)[::-1]
    top_m_probability = (prefix_counts * suffix_counts.cumsum(axis=1)[:, ::-1]).sum(axis=1)
    selection_density = density * top_m_probability
    return SmoothedMaximum(
        m * max_score + selection_density.sum(axis=0) @ (s * ds), selection_density @ ds
    )


def _compute_count_distribution(probabilities: FloatArray, m: int) -> FloatArray:
    """Return at (i, r, s) the probability that exactly r < m items before i score above s."""
    distribution = np.zeros((len(probabilities), m, probabilities.shape[1]))
    distribution[0, 0] = 1
    for i, p in enumerate(probabilities[:-1]):
        distribution[i + 1] = distribution[i] * (1 - p)
        distribution[i + 1, 1:] += distribution[i, :-1] * p
    return distribution


class SampledMaximum:
    """A Monte Carlo estimate of F* on any list of actions, with the same samples at every x.

    The samples of Z are antithetic, so their mean is 0. The estimate is then convex and at least
    <a, x>, like the true F*, and the steps that use only these properties hold for it exactly.
    """

    def __init__(self, rows: FloatArray, rng: np.random.Generator) -> None:
        noise = rng.laplace(size=(SAMPLE_COUNT // 2, rows.shape[1])) @ rows.T
        self.rows, self.noise = rows, np.vstack([noise, -noise])

    def __call__(self, x: FloatArray) -> SmoothedMaximum:
        scores = self.noise + self.rows @ x
        maximisers = scores.argmax(axis=1)
        distribution = np.bincount(maximisers, minlength=len(self.rows)) / SAMPLE_COUNT
        value = scores[np.arange(SAMPLE_COUNT), maximisers].mean()
        return SmoothedMaximum(
            value, distribution @ self.rows, (self.rows.T * distribution) @ self.rows
        )
