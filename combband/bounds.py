"""Each theorem's tuning and regret bound, in floats by default and in sympy for the proofs.

The formulas do not validate their arguments. Logarithms are natural.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

type Number = Any  # a number or an expression, according to the `Arithmetic`


@dataclass(frozen=True)
class Arithmetic:
    """The functions that the formulas use, for one numeric type."""

    e: Number
    sqrt: Callable[[Number], Number]
    log: Callable[[Number], Number]
    ceil: Callable[[Number], Number]
    min: Callable[[Number, Number], Number]


FLOATS = Arithmetic(math.e, math.sqrt, math.log, math.ceil, min)

# In ten-thousandths, which every arithmetic represents exactly: the c that nearly minimises
# (e^c - 1)/c^2, and that minimum rounded up.
EXP3_REACH, EXP3_CONSTANT = 15936, 15442


def exp3_rate(d: Number, k: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the learning rate of the theorem `exp3`.

    Parameters
    ----------
    d
        The number of items.
    k
        The number of actions.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        sqrt(log k / (3 d n)).
    """
    return f.sqrt(f.log(k) / (3 * d * n))


def exp3_exploration(d: Number, eta: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the exploration probability gamma of the theorem `exp3`.

    Parameters
    ----------
    d
        The number of items.
    eta
        The learning rate, which is positive.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        min(1, eta d).
    """
    return f.min(1, eta * d)


def exp3_bound(d: Number, m: Number, k: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the regret bound of the theorem `exp3`.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    k
        The number of actions.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        2 m sqrt(3 d n log k).
    """
    return 2 * m * f.sqrt(3 * d * n * f.log(k))


def exp3_bound_uncounted(d: Number, m: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return an upper bound on `exp3_bound` that holds for any number of actions.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        m^(3/2) sqrt(12 d n log(e d / m)).
    """
    return m * f.sqrt(m) * f.sqrt(12 * d * n * f.log(f.e * d / m))


def exp3_sharp_rate(g: Number, k: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the learning rate of the theorem `exp3.sharp`.

    Parameters
    ----------
    g
        An upper bound on the design's a^T Q^-1 a. For an exact design, the rank of the actions.
    k
        The number of actions.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        sqrt(log k / (1.5442 g n)).
    """
    return f.sqrt(f.log(k) / (EXP3_CONSTANT * g * n / 10_000))


def exp3_sharp_exploration(g: Number, eta: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the exploration probability gamma of the theorem `exp3.sharp`.

    Parameters
    ----------
    g
        An upper bound on the design's a^T Q^-1 a. For an exact design, the rank of the actions.
    eta
        The learning rate, which is positive.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        min(1, eta g / 1.5936).
    """
    return f.min(1, eta * g * 10_000 / EXP3_REACH)


def exp3_sharp_bound(g: Number, m: Number, k: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the regret bound of the theorem `exp3.sharp`.

    Parameters
    ----------
    g
        An upper bound on the design's a^T Q^-1 a. For an exact design, the rank of the actions.
    m
        The maximum number of items in an action.
    k
        The number of actions.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        2 m sqrt(1.5442 g n log k).
    """
    return 2 * m * f.sqrt(EXP3_CONSTANT * g * n * f.log(k) / 10_000)


def entropy_diameter(d: Number, m: Number, f: Arithmetic = FLOATS) -> Number:
    """Return an upper bound on the range of negentropy over the hull of the actions.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        m (1 + log(d / m)).
    """
    return m * (1 + f.log(d / m))


def osmd_rate(d: Number, m: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the learning rate of the theorem `osmd`.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        sqrt(2 m (1 + log(d / m)) / (n d)).
    """
    return f.sqrt(2 * entropy_diameter(d, m, f) / (n * d))


def osmd_bound(d: Number, m: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the regret bound of the theorem `osmd`.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        sqrt(2 n m d (1 + log(d / m))).
    """
    return f.sqrt(2 * n * d * entropy_diameter(d, m, f))


def osmd_sharp_rate(d: Number, m: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the learning rate of the theorem `osmd.sharp`, where every action has m items.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        sqrt(2 m log(d / m) / (n d)).
    """
    return f.sqrt(2 * m * f.log(d / m) / (n * d))


def osmd_sharp_bound(d: Number, m: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the regret bound of the theorem `osmd.sharp`, where every action has m items.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        sqrt(2 n m d log(d / m)).
    """
    return f.sqrt(2 * n * m * d * f.log(d / m))


def osmd_inexact_bound(
    d: Number,
    m: Number,
    n: Number,
    eta: Number,
    total_gap: Number,
    delta: Number,
    fewest: Number = 0,
    f: Arithmetic = FLOATS,
) -> Number:
    """Return the regret bound of the theorem `osmd.inexact`, which allows any learning rate.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    n
        The number of rounds.
    eta
        The learning rate, which is positive.
    total_gap
        The expected sum of the duality gaps of the n projections.
    delta
        Each loss estimate is within a factor 1 +- delta of the exact one.
    fewest
        A lower bound on the number of items in an action.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        (D - fewest + total_gap) / eta + (1 + delta)^2 eta d n / 2 + 2 delta m n, where D is
        `entropy_diameter`.
    """
    diameter = entropy_diameter(d, m, f) - fewest
    return (diameter + total_gap) / eta + (1 + delta) ** 2 * eta * d * n / 2 + 2 * delta * m * n


def ftpl_rate(d: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the learning rate of the theorem `ftpl`.

    Parameters
    ----------
    d
        The number of items.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        sqrt(2 (1 + log d) / ((1 + e^2) d n)).
    """
    return f.sqrt(2 * (1 + f.log(d)) / ((1 + f.e**2) * d * n))


def ftpl_truncation(m: Number, eta: Number, f: Arithmetic = FLOATS) -> Number:
    """Return beta, the value at which FTPL truncates its resampling counters.

    Parameters
    ----------
    m
        The maximum number of items in an action.
    eta
        The learning rate, which is positive.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        ceil(1 / (eta m)). The theorems for independent counters and for m-sets pass m = 1.
    """
    return f.ceil(1 / (eta * m))


def ftpl_bound(d: Number, m: Number, n: Number, f: Arithmetic = FLOATS) -> Number:
    """Return the regret bound of the theorem `ftpl`.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    n
        The number of rounds.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        m sqrt(2 (1 + e^2) n d (1 + log d)).
    """
    return m * f.sqrt(2 * (1 + f.e**2) * n * d * (1 + f.log(d)))


def laplace_width(d: Number, m: Number, f: Arithmetic = FLOATS) -> Number:
    """Return G, an upper bound on E max_a <a, Z> for standard Laplace noise Z.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        m (1 + log(d / (2 m))), or d / 2 if 2 m > d.
    """
    size = f.min(m, d / 2)
    return size * (1 + f.log(d / (2 * size)))


def ftpl_sharp_rate(
    d: Number, m: Number, n: Number, overlap: Number, f: Arithmetic = FLOATS
) -> Number:
    """Return the learning rate of the `ftpl.sharp` theorems.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    n
        The number of rounds.
    overlap
        m for any counters, (m + 1)/2 for independent counters, and 1 on m-sets.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        sqrt(G / (overlap d n)), where G is `laplace_width`.
    """
    return f.sqrt(laplace_width(d, m, f) / (overlap * d * n))


def ftpl_sharp_bound(
    d: Number, m: Number, n: Number, overlap: Number, f: Arithmetic = FLOATS
) -> Number:
    """Return the regret bound of the `ftpl.sharp` theorems.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    n
        The number of rounds.
    overlap
        m for any counters, (m + 1)/2 for independent counters, and 1 on m-sets.
    f
        The arithmetic: floats by default.

    Returns
    -------
    Number
        2 sqrt(G overlap d n), where G is `laplace_width`.
    """
    return 2 * f.sqrt(laplace_width(d, m, f) * overlap * d * n)


def gains(d: int, m: int) -> dict[str, float]:
    """Return the ratio of each original bound to its sharper versions, for m < d.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.

    Returns
    -------
    dict of str to float
        The ratios, by the id of the sharper theorem. They do not depend on n or k.
    """
    overlaps = {"ftpl.sharp": m, "ftpl.sharp.independent": (m + 1) / 2, "ftpl.sharp.msets": 1}
    return {
        "exp3.sharp": exp3_bound(d, m, 2, 1) / exp3_sharp_bound(d, m, 2, 1),
        "osmd.sharp": osmd_bound(d, m, 1) / osmd_sharp_bound(d, m, 1),
        **{id: ftpl_bound(d, m, 1) / ftpl_sharp_bound(d, m, 1, c) for id, c in overlaps.items()},
    }
