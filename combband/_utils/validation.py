"""Validation and conversion of user-supplied arguments."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def validate_count(value: int, name: str) -> int:
    """Return `value` as an int; raise TypeError or ValueError unless it is a positive integer."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, got {value}.")
    return int(value)


def validate_item_labels(items: Iterable[Hashable] | None, d: int) -> Sequence[Hashable]:
    """Return a label for each of d items; by default, its index."""
    labels = range(d) if items is None else tuple(items)
    if len(labels) != d:
        raise ValueError(f"items must label all {d} items, got {len(labels)}.")
    return labels


def to_numeric_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """Return an array of booleans, integers or floats, copying only if necessary."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} must have no masked entries.")
    try:
        array = np.asarray(values)
        array = array.astype(float) if array.dtype == object else array
    except ValueError, TypeError, OverflowError:
        raise ValueError(f"{name} must hold only numbers, in rows of equal length.") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got entries of type {array.dtype}.")
    return array


def to_finite_vector(values: ArrayLike, d: int, name: str) -> NDArray[np.float64]:
    """Return a copy of d finite numbers, as floats."""
    vector = to_numeric_array(values, name).astype(float)
    if vector.shape != (d,):
        actual = vector.size if vector.ndim == 1 else f"an array of shape {vector.shape}"
        raise ValueError(f"{name} must have one number for each of the {d} items, got {actual}.")
    if not np.isfinite(vector).all():
        i = np.argmin(np.isfinite(vector))
        raise ValueError(f"{name} must be finite, but its entry at index {i} is {vector[i]}.")
    return vector


def require_known_name(name: object, choices: Collection[str], description: str) -> None:
    """Raise ValueError unless `name` is in `choices`, suggesting the closest match."""
    if not isinstance(name, str) or name not in choices:
        folded = {choice.casefold(): choice for choice in choices}
        matches = get_close_matches(str(name).casefold(), folded, 1, cutoff=0.5)
        hint = f"Did you mean {folded[matches[0]]!r}? " if matches else ""
        choice_list = ", ".join(sorted(choices)) or "none"
        raise ValueError(
            f"there is no {description} {name!r}. {hint}The choices are: {choice_list}."
        )
