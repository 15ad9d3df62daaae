"""Uniform random numbers from Steele, Lea and Flood's SplitMix64.

Each number is a function of a counter, so the loops vectorise. NumPy's generators would cost more
than all the rest of a round on m-sets.
"""

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal

_GAMMA, _MULTIPLIER_1, _MULTIPLIER_2 = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@jit_cached
def draw_initial_counter(rng: np.random.Generator) -> int:
    """Return a random initial counter in the generator's period of 2^64."""
    return int(rng.random() * 2.0**53) << 11


@jit_internal
def generate_uniform(counter: int) -> float:
    """Return the number at `counter`: the midpoint of one of 2^52 equal subintervals of (0, 1)."""
    z = np.uint64(counter) * _GAMMA
    z = (z ^ (z >> np.uint64(30))) * _MULTIPLIER_1
    z = (z ^ (z >> np.uint64(27))) * _MULTIPLIER_2
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) | 1) * 2.0**-53
