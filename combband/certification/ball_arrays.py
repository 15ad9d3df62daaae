"""Elementwise operations on NumPy arrays of Arb balls."""

import numpy as np
from flint import arb

from combband._utils.typing import BallArray, FloatArray

ZERO, ONE = arb(0), arb(1)
get_midpoints = np.frompyfunc(lambda value: arb(value).mid(), 1, 1)
get_lower_bounds = np.frompyfunc(lambda value: arb(value).lower(), 1, 1)
get_upper_bounds = np.frompyfunc(lambda value: arb(value).upper(), 1, 1)
compute_logarithms = np.frompyfunc(lambda value: arb("-inf") if value == 0 else value.log(), 1, 1)


def compute_exp_midpoints(logs: FloatArray) -> BallArray:
    """Return exact numbers that approximate exp(logs), without underflow."""
    return np.array([arb(t).exp().mid() for t in logs.tolist()])
