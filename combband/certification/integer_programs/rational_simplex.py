"""Feasibility of linear constraints, decided in rational arithmetic.

This is the general simplex method of Dutertre and de Moura. Each row defines a basic variable, and
every nonbasic variable stays within its bounds. Bland's rule guarantees termination.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

type Bound = int | float  # an integer, or an infinity


class Row(NamedTuple):
    """lower <= sum of coefficients[j] z[j] <= upper, with nonzero integer coefficients."""

    coefficients: dict[int, int]
    lower: Bound
    upper: Bound


def find_feasible_point(
    rows: Iterable[Row],
    lower: Sequence[Bound],
    upper: Sequence[Bound],
    start: Sequence[float],
    on_pivot: Callable[[], None],
) -> list[Fraction | int] | None:
    """Return a z with lower <= z <= upper that satisfies `rows`, or None if there is none.

    The search begins at `start`, which need not be feasible. `on_pivot` may raise to end it.
    """
    lower, upper, variable_count = list(lower), list(upper), len(start)
    values: list[Fraction | int] = [
        _to_rational(min(max(value, low), high))
        for value, low, high in zip(start, lower, upper, strict=True)
    ]
    tableau: dict[int, dict[int, Fraction]] = {}
    for row in rows:
        terms = row.coefficients.items()
        tableau[len(values)] = {j: Fraction(c) for j, c in terms if lower[j] < upper[j]}
        values.append(sum(c * values[j] for j, c in terms))
        lower.append(row.lower)
        upper.append(row.upper)

    while violated := [i for i in tableau if not lower[i] <= values[i] <= upper[i]]:
        leaving = min(violated)
        must_increase = values[leaving] < lower[leaving]
        pivot_row = tableau.pop(leaving)
        candidates = [
            j
            for j, c in pivot_row.items()
            if (values[j] < upper[j] if (c > 0) == must_increase else values[j] > lower[j])
        ]
        if not candidates:
            return None
        on_pivot()
        entering = min(candidates)
        pivot = pivot_row.pop(entering)
        target = _to_rational(lower[leaving] if must_increase else upper[leaving])
        step = (target - values[leaving]) / pivot
        values[leaving], values[entering] = target, values[entering] + step
        definition = {j: -c / pivot for j, c in pivot_row.items()} | {leaving: 1 / pivot}
        for i, tableau_row in tableau.items():
            if factor := tableau_row.pop(entering, None):
                values[i] += factor * step
                for j, c in definition.items():
                    if total := tableau_row.pop(j, 0) + factor * c:
                        tableau_row[j] = total
        tableau[entering] = definition
    return values[:variable_count]


def _to_rational(value: Bound) -> Fraction | int:
    return int(value) if value == math.floor(value) else Fraction(value)
