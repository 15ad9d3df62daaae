"""Random functions of reals or vectors, for statements about all such functions.

They have kinks, discontinuities and either sign, and can be integrated in closed form.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from random import Random

from flint import fmpq

from combband.numerics.evaluation.arithmetic import (
    Value,
    exp,
    multiply_values,
    subtract_values,
    sum_values,
)
from combband.numerics.evaluation.integration import compare_values

type ScalarFunction = Callable[[Value], Value]
_COORDINATE_COUNT = 3  # the number of leading coordinates read from a vector


def _compute_distance(s: Value, centre: Value = 0) -> Value:
    return multiply_values((compare_values(s, centre), subtract_values(s, centre)))


def _compute_exponential_decay(s: Value, rate: Value = 1, centre: Value = 0) -> Value:
    return exp(multiply_values((-rate, _compute_distance(s, centre))))


_FACTORS: dict[str, ScalarFunction] = {
    "exp(-|s|)": _compute_exponential_decay,
    "exp(-2|s - 1/2|)": lambda s: _compute_exponential_decay(s, 2, fmpq(1, 2)),
    "[-1 < s < 2]": lambda s: int(compare_values(s, -1) > 0 and compare_values(s, 2) < 0),
    "(1 + s) exp(-|s|)": lambda s: multiply_values(
        (sum_values((1, s)), _compute_exponential_decay(s))
    ),
}
_TERMS: dict[str, ScalarFunction] = {
    "|s|": _compute_distance,
    "max(s - 1, 0)": lambda s: subtract_values(s, 1) if compare_values(s, 1) > 0 else 0,
    "2 [s > 0]": lambda s: 2 * (compare_values(s, 0) > 0),
}


@lru_cache(maxsize=1 << 10)
def _select_components(seed: int, component_count: int) -> tuple[bool, list[str]]:
    rng = Random(seed)
    is_product = rng.random() < 0.65
    return is_product, rng.choices(list(_FACTORS if is_product else _TERMS), k=component_count)


def evaluate_random_function(seed: int, points: Sequence[Value]) -> tuple[str, Value]:
    """Return the formula of the function that `seed` selects, and its value at `points`."""
    coordinates = []
    for x in points:
        coordinates += [x(i + 1) for i in range(_COORDINATE_COUNT)] if callable(x) else [x]
    is_product, names = _select_components(seed, len(coordinates))
    values = [(_FACTORS | _TERMS)[name](s) for name, s in zip(names, coordinates, strict=True)]
    if is_product:
        return " * ".join(names), multiply_values(values)
    return " + ".join(names), sum_values(values)
