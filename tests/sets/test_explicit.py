"""`Explicit` against enumeration."""

from fractions import Fraction

import numpy as np
import pytest

import combband as cb


def test_explicit_set_reports_sizes_and_labels():
    actions = cb.Explicit([[1, 1, 0], [0, 1, 0], [1, 1, 0]], items="abc")
    assert (actions.d, actions.m, actions.count(), actions.items) == (3, 2, 2, ("a", "b", "c"))


def test_best_action_is_exact_despite_float_rounding():
    rng = np.random.default_rng(0)
    for _ in range(100):
        rows = np.asfortranarray(rng.random((12, 10)) < 0.5)
        loss = rng.choice([1e308, -1e308, 1e-300, -1, 1, 0], 10)
        best = min(rows, key=lambda row, loss=loss: sum(map(Fraction, loss[row])))
        assert cb.Explicit(rows).best_action(loss).tolist() == best.tolist()


def test_best_action_of_singleton_set_is_its_only_action():
    assert cb.Explicit([[0, 1]]).best_action([-1, 1]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "empty"),
        ([[]], "empty"),
        ([1, 0], r"shape \(2,\)"),
        ([[1, 0], [1]], "equal length"),
        ([[1, 0], [0.5, 1]], r"rows\[1\]\[0\].* 0\.5"),
        ([[1, 256]], "0 or 1"),
        ([[1, np.nan]], "0 or 1"),
        ([["1", "0"]], "real numbers"),
    ],
)
def test_invalid_rows_are_rejected(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cb.Explicit(rows)
