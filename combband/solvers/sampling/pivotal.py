"""Pivotal sampling of an m-set with given inclusion probabilities."""

import math

import numpy as np

from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, FloatArray
from combband.solvers.sampling.discrete import sample_bernoulli, sample_bernoulli_odds


@jit_cached
def sample_pivotal(
    log_x: FloatArray, m: int, at_most: bool, rng: np.random.Generator, action: BitArray
) -> None:
    """Sample an action with mean x, by Deville and Tillé's pivotal method.

    The pivot item holds the undecided mass. Each step combines it with the next item, and rounds
    one of the two to 0 or 1.
    """
    pivot_index, pivot_mass, selected_count, last_selected = 0, 0.0, 0, 0
    for i in range(len(log_x)):
        x = math.exp(log_x[i])
        action[i] = 0
        excess = min(pivot_mass, x) - (1 - max(pivot_mass, x))
        if x == 0:
            continue
        if excess < 0:
            pivot_index = i if sample_bernoulli_odds(x, pivot_mass, rng) else pivot_index
            pivot_mass += x
        else:
            last_selected, pivot_index = (
                (i, pivot_index)
                if x == 1 or sample_bernoulli_odds(1 - pivot_mass, 1 - x, rng)
                else (pivot_index, i)
            )
            action[last_selected], selected_count, pivot_mass = 1, selected_count + 1, excess
    # With sum x = m the remainder is rounding error, plus tiny items whose means must be preserved.
    if (selected_count < m and not at_most) or sample_bernoulli(pivot_mass, rng):
        if selected_count == m:
            action[last_selected] = 0
        action[pivot_index] = 1
