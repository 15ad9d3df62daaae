"""Validation of the parameters of learners and environments."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from combband._utils.typing import FloatArray
from combband._utils.validation import to_numeric_array

RESCALING_HINT = (
    "If losses lie in [low, high], use (loss - low) / (high - low); for rewards, 1 - reward."
)


def validate_losses(values: ArrayLike, name: str) -> FloatArray:
    """Return `values` as floats, copying only if necessary; raise ValueError outside [0, 1]."""
    array = np.asarray(to_numeric_array(values, name), float)
    if array.size and not (array.min() >= 0 and array.max() <= 1):
        index = np.argwhere(~((array >= 0) & (array <= 1)))[0]
        raise ValueError(
            f"{name} must lie in [0, 1], got {array[tuple(index)]} at index {index.tolist()}. "
            f"{RESCALING_HINT}"
        )
    return array


def validate_seed(seed: int, name: str = "The seed") -> int:
    """Return `seed` as an int; raise TypeError or ValueError unless it is an integer >= 0."""
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise TypeError(f"{name} must be an integer, got {seed!r}.")
    if seed < 0:
        raise ValueError(f"{name} must be at least 0, got {seed}.")
    return int(seed)


def require_positive(value: float | None, name: str) -> None:
    """Raise TypeError or ValueError unless `value` is None or a positive, finite number."""
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not 0 < value < math.inf:
        raise ValueError(f"{name} must be positive and finite, got {value}.")


def require_choice(value: str, choices: Collection[str], name: str) -> None:
    """Raise ValueError unless `value` is in `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}.")
