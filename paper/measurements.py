"""Measurements: rows of JSON-serialisable values, the jobs that produce them, and row queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from combband._utils.typing import FloatArray

type Row = dict[str, Any]
type Rows = list[Row]
# A module-level function with literal arguments: its name and their repr form the cache key.
type Job = partial[Rows]

SEED = 0


@dataclass(frozen=True)
class Plot:
    """The definition of one figure.

    Parameters
    ----------
    jobs
        Takes the `quick` flag, and returns the jobs that measure the figure's rows.
    draw
        Takes the concatenated rows of all the jobs, and returns the figure. It must use no other
        data, so that the figure's CSV file is complete.
    """

    jobs: Callable[[bool], Sequence[Job]]
    draw: Callable[[Rows], Figure]


def filter_rows(rows: Rows, **values: Any) -> Rows:
    """Return the rows in which each column named in `values` has the given value."""
    return [row for row in rows if all(row[key] == value for key, value in values.items())]


def group_rows(rows: Rows, key: str) -> dict[Any, Rows]:
    """Group the rows by the value of column `key`, in order of first occurrence."""
    rows_by_value: dict[Any, Rows] = {}
    for row in rows:
        rows_by_value.setdefault(row[key], []).append(row)
    return rows_by_value


def get_column(rows: Rows, key: str) -> FloatArray:
    """Return column `key` as a float array, with NaN for None."""
    return np.array([row[key] for row in rows], float)
