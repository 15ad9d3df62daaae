"""A reference evaluator for terms, by environments and closures. It runs no kernel code.

Values are exact fractions where possible, and otherwise have 150 digits. Integrals are exact for
step functions that jump only at the integers from -4 to 4.
"""

import itertools
import math
import operator
from fractions import Fraction
from functools import reduce

import mpmath

mp = mpmath.mp.clone()
mp.dps = 150
# Samples stay far below 1e60, so rounding cannot move a value this much.
TOLERANCE = mp.mpf(10) ** -60
OUTER_LIMIT = 10**6
BREAKPOINTS = [-OUTER_LIMIT, *range(-4, 5), OUTER_LIMIT]
DOMAINS = {
    "int": range(-8, 9),
    "real": [-OUTER_LIMIT, *(Fraction(k, 4) for k in range(-22, 23)), OUTER_LIMIT],
}


class InconclusiveSampleError(Exception):
    """The sample is too near a discontinuity for the precision, or too large to evaluate."""


def to_mpf(a):
    """Convert a number to an mpmath float."""
    return mp.mpf(a.numerator) / a.denominator if isinstance(a, Fraction | int) else a


def apply_binary_operator(op, a, b):
    """Apply the binary `op`, exactly if both operands are rational."""
    exact = isinstance(a, Fraction | int) and isinstance(b, Fraction | int)
    return op(a, b) if exact else op(to_mpf(a), to_mpf(b))


def compute_sign(a):
    """Return the sign of `a`, or raise if it is rounded and near 0."""
    if not isinstance(a, Fraction | int) and abs(a) < TOLERANCE:
        raise InconclusiveSampleError
    return (a > 0) - (a < 0)


def evaluate_floor(a):
    """Return the floor of `a`, or raise if it is rounded and near an integer."""
    integer_part = math.floor(a) if isinstance(a, Fraction | int) else int(mp.floor(a))
    for edge in (integer_part, integer_part + 1):
        compute_sign(apply_binary_operator(operator.sub, a, edge))
    return integer_part


def to_moderate_mpf(a):
    """Convert `a` to an mpmath float, or raise if it is large."""
    if abs(a) > 20:
        raise InconclusiveSampleError
    return to_mpf(a)


def evaluate_exp(a):
    """Return the exponential of a moderate `a`."""
    return mp.exp(to_moderate_mpf(a))


def evaluate_power(base, exponent):
    """Return base**exponent, or 0 where that is undefined."""
    if abs(exponent) > 20:
        raise InconclusiveSampleError
    if compute_sign(base) == 0:
        return int(compute_sign(exponent) == 0)
    if isinstance(exponent, Fraction | int) and exponent.denominator == 1:
        return (Fraction(base) if isinstance(base, int) else base) ** int(exponent)
    if base < 0:
        evaluate_floor(exponent)
        return 0
    return evaluate_exp(to_mpf(exponent) * mp.log(to_mpf(base)))


def add_values(values):
    """Return the sum of `values`."""
    return reduce(lambda a, b: apply_binary_operator(operator.add, a, b), values, 0)


def multiply_values(values):
    """Return the product of `values`."""
    return reduce(lambda a, b: apply_binary_operator(operator.mul, a, b), values, 1)


def evaluate_on_range(lo, hi, f):
    """Return f(lo), ..., f(hi)."""
    if hi - lo > 12:
        raise InconclusiveSampleError
    return [f(k) for k in range(int(lo), int(hi) + 1)]


def partition_interval(lo, hi):
    """Return the midpoint and length of each subinterval of (lo, hi) between breakpoints."""
    breakpoints = (
        [lo, *(boundary for boundary in BREAKPOINTS if lo < boundary < hi), hi] if lo < hi else []
    )
    return [(Fraction(a + b, 2), b - a) for a, b in itertools.pairwise(breakpoints)]


def build_sequence(coordinates):
    """Return the sequence that has `coordinates` from index 1, and is otherwise 0."""
    return lambda i: coordinates[i - 1] if 1 <= i <= len(coordinates) else 0


def evaluate_integral(region, *limits_and_integrand):
    """Return whether the integral converges, and its value."""
    *limits, f = limits_and_integrand
    if region == "space":
        boxes = itertools.product(
            partition_interval(-OUTER_LIMIT, OUTER_LIMIT), repeat=max(limits[0], 0)
        )
        parts = [(f(build_sequence([c[0] for c in box])), [c[1] for c in box]) for box in boxes]
    else:
        parts = [
            (f(x), [width]) for x, width in partition_interval(limits[0], (*limits, OUTER_LIMIT)[1])
        ]
    if region != "interval" and any(
        height and max(sides, default=0) > 1 for height, sides in parts
    ):
        return False, 0
    return True, sum(height * math.prod(sides) for height, sides in parts)


def list_quantifier_samples(sort):
    """Return the sample values at which a quantifier over `sort` is tested."""
    if isinstance(sort, str):
        return DOMAINS[sort]
    return [build_sequence([x]) for x, _ in partition_interval(-OUTER_LIMIT, OUTER_LIMIT)]  # R^1


OPERATORS = {
    "pi": lambda: +mp.pi,
    "add": lambda *values: add_values(values),
    "mul": lambda *values: multiply_values(values),
    "pow": evaluate_power,
    "exp": evaluate_exp,
    "log": lambda a: mp.log(to_mpf(a)) if compute_sign(a) > 0 else 0,
    "floor": evaluate_floor,
    "sin": lambda a: mp.sin(to_moderate_mpf(a)),
    "cos": lambda a: mp.cos(to_moderate_mpf(a)),
    "atan": lambda a: mp.atan(to_mpf(a)),
    "erfc": lambda a: mp.erfc(to_moderate_mpf(a)) if a else 1,
    "le": lambda a, b: compute_sign(apply_binary_operator(operator.sub, a, b)) <= 0,
    "lt": lambda a, b: compute_sign(apply_binary_operator(operator.sub, a, b)) < 0,
    "eq": lambda a, b: compute_sign(apply_binary_operator(operator.sub, a, b)) == 0,
    "and": lambda *parts: all(parts),
    "sum": lambda *args: add_values(evaluate_on_range(*args)),
    "product": lambda *args: multiply_values(evaluate_on_range(*args)),
    "maximum": lambda *args: max(evaluate_on_range(*args), key=to_mpf, default=0),
    "named": lambda body: body,
    "apply": lambda f, *args: reduce(lambda g, a: g(a), args, f),
}


def evaluate_reference(term, values):
    """Return the value of `term`, with its free variables taken from `values`."""
    op, args = term.op, term.args
    if op == "var":
        return values[term]
    if op == "number":
        return term.data[0] if term.data[1] == 1 else Fraction(*term.data)
    if op == "lambda":
        return lambda value: evaluate_reference(args[1], {**values, args[0]: value})
    if op == "if":
        return evaluate_reference(
            args[1] if evaluate_reference(args[0], values) else args[2], values
        )
    if op == "implies":
        return not evaluate_reference(args[0], values) or evaluate_reference(args[1], values)
    parts = [evaluate_reference(a, values) for a in args]
    if op == "forall":
        return all(map(parts[0], list_quantifier_samples(args[0].sort[0])))
    if op.startswith("integra"):
        kind, region = op.split("_")
        return evaluate_integral(region, *parts)[kind == "integral"]
    return OPERATORS[op](*parts)


def is_close(a, b, tolerance=TOLERANCE):
    """Return whether `a` and `b` are equal within `tolerance`."""
    return abs(to_mpf(a) - to_mpf(b)) <= tolerance * (1 + abs(to_mpf(a)))
