"""Fast evaluation of terms at a point: in exact rationals where possible, and otherwise in balls.

This module is untrusted: the kernel checks every reported counterexample.
"""

import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from typing import Any

from flint import arb, fmpq, fmpz

from combband.prover.kernel import constructors as s
from combband.prover.kernel.ball_arithmetic import MAX_PRODUCT_INDEX
from combband.prover.kernel.budget import consume_budget
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS
from combband.prover.kernel.terms import (
    RELATIONS,
    SPECIAL_OPERATORS,
    Term,
    get_head_definition,
    get_literal_value,
    unfold_definition,
)

type Number = fmpq | arb
type Assignment = Mapping[Term, Number]
PRECISION = 256
MAX_EXACT_BITS = 4_000
MAX_COST = 50_000  # one evaluation is uninterruptible and repeats shared subterms
_RELATIVE_TOLERANCE = arb(2) ** -150  # a smaller relative difference may be exactly 0
_MAX_EXACT_FACTORIAL = 500  # 500! has fewer than MAX_EXACT_BITS bits
_MAX_EXP_ARGUMENT = arb(2) ** 60


class UndefinedValueError(ArithmeticError):
    """The term is undefined at the point, or cannot be evaluated at the working precision."""


def _evaluate_exp(a: Number) -> Number:
    if not abs(a) < _MAX_EXP_ARGUMENT:
        raise UndefinedValueError
    return fmpq(1) if a == 0 else arb(a).exp()


def _evaluate_log(a: Number) -> Number:
    if not a > 0:
        raise UndefinedValueError
    return fmpq(0) if a == 1 else arb(a).log()


def _evaluate_floor(a: Number) -> Number:
    if isinstance(a, fmpq):
        return fmpq(a.floor())
    if not abs(a) < 1 / _RELATIVE_TOLERANCE:
        return a.floor()
    return fmpq(to_rational(a.upper()).floor())  # a ball containing an integer likely equals it


def _evaluate_power(base: Number, exponent: Number) -> Number:
    if base == 0:  # FLINT aborts the process on 0**-1
        if not exponent >= 0:
            raise UndefinedValueError
        return fmpq(int(exponent == 0))
    if isinstance(exponent, fmpq):
        p, q = int(exponent.p), int(exponent.q)
        if isinstance(base, fmpq) and abs(p) * base.height_bits() < MAX_EXACT_BITS:
            if q == 1:
                return base**p
            if q < 10 and base >= 0 and (root := fmpq(base.p.root(q), base.q.root(q))) ** q == base:
                return root**p
        elif q == 1 and 0 <= p < 10:
            return reduce(operator.mul, [base] * p, fmpq(1))
        if q == 1 and base < 0:
            return _evaluate_power(-base, exponent) * (-1 if p % 2 else 1)
    return _evaluate_exp(exponent * _evaluate_log(base))


def _evaluate_special_operator(op: str, a: Number) -> Number:
    if a == 0:
        return fmpq(op in ("cos", "erfc"))
    if op != "atan" and not abs(a) < _MAX_EXP_ARGUMENT:
        raise UndefinedValueError
    consume_budget(40 if op == "erfc" else 4)
    return getattr(arb(a), op)()


def _evaluate_factorial(a: Number) -> Number:
    if not (isinstance(a, fmpq) and a.q == 1 and 0 <= a <= MAX_PRODUCT_INDEX):
        raise UndefinedValueError
    return fmpq(fmpz.fac_ui(int(a))) if a < _MAX_EXACT_FACTORIAL else arb.fac_ui(int(a))


def _evaluate_binomial(n: Number, k: Number) -> Number:
    numerator = _evaluate_factorial(n)
    if not (isinstance(k, fmpq) and k.q == 1):
        raise UndefinedValueError
    if not 0 <= k <= n:
        return fmpq(0)
    return numerator / (_evaluate_factorial(k) * _evaluate_factorial(n - k))


_OPERATIONS: dict[Any, Callable[..., Number]] = {
    "add": lambda first, *rest: sum(rest, first),
    "mul": lambda *factors: reduce(operator.mul, factors),
    "pow": _evaluate_power,
    "exp": _evaluate_exp,
    "log": _evaluate_log,
    "floor": _evaluate_floor,
    "pi": arb.pi,
    **{op: partial(_evaluate_special_operator, op) for op in SPECIAL_OPERATORS},
    SPECIAL_FUNCTIONS["factorial"]: _evaluate_factorial,
    SPECIAL_FUNCTIONS["binomial"]: _evaluate_binomial,
    s.STANDARD_FUNCTIONS["Abs"]: abs,
    s.STANDARD_FUNCTIONS["Min"]: lambda a, b: a if a < b else b,
    s.STANDARD_FUNCTIONS["Max"]: lambda a, b: b if a < b else a,
    s.STANDARD_FUNCTIONS["xlogx"]: lambda a: a if a == 0 else a * _evaluate_log(a),
}


@lru_cache(maxsize=1 << 12)
def _compile_term(term: Term) -> tuple[Callable[[Assignment], Number], int]:
    """Return a function that evaluates `term`, and the cost of one call."""
    if term.op == "var":
        return operator.itemgetter(term), 1
    if (literal := get_literal_value(term)) is not None:
        return lambda _: literal, 1
    head = get_head_definition(term)
    if head and head not in _OPERATIONS:
        return _compile_term(unfold_definition(term))
    operation = _OPERATIONS[head or term.op]
    compiled = [_compile_term(a) for a in term.args[head is not None :]]
    parts, cost = [f for f, _ in compiled], 2 + sum(cost for _, cost in compiled)
    return lambda assignment: operation(*[f(assignment) for f in parts]), cost


def evaluate_term(term: Term, assignment: Assignment) -> Number:
    """Return the value of `term` at `assignment`, or raise UndefinedValueError."""
    evaluate, cost = _compile_term(term)
    if cost > MAX_COST:
        raise UndefinedValueError
    consume_budget(cost)
    result = evaluate(assignment)
    if isinstance(result, arb) and not result.is_finite():
        raise UndefinedValueError
    return result


def compare_numbers(a: Number, b: Number) -> int:
    """Return the sign of b - a. Narrow balls that overlap are treated as equal."""
    difference = b - a
    if difference > 0 or difference < 0:
        return 1 if difference > 0 else -1
    if difference == 0 or abs(difference) < _RELATIVE_TOLERANCE * (1 + abs(a)):
        return 0
    raise UndefinedValueError


def is_satisfied(p: Term, assignment: Assignment) -> bool:
    """Return whether p evaluates to true, short-circuiting from the left as the kernel does."""
    if p.op in RELATIONS:
        ordering = compare_numbers(
            evaluate_term(p.args[0], assignment), evaluate_term(p.args[1], assignment)
        )
        return ordering >= 0 if p.op == "le" else ordering == (p.op == "lt")
    if p.op == "and":
        return all(is_satisfied(part, assignment) for part in p.args)
    if p.op == "implies":
        return not is_satisfied(p.args[0], assignment) or is_satisfied(p.args[1], assignment)
    return is_satisfied(unfold_definition(p), assignment)


def compute_margin(p: Term, assignment: Assignment, relative: bool) -> arb:
    """Return the signed distance of p from being false, which is negative where p is false."""
    if p.op in RELATIONS:
        a, b = evaluate_term(p.args[0], assignment), evaluate_term(p.args[1], assignment)
        difference = arb(b - a) / (abs(a) + abs(b) if relative and compare_numbers(a, b) else 1)
        if not difference.is_finite():
            raise UndefinedValueError
        return (
            (-abs(difference) if p.op == "eq" else difference).mid()
            if compare_numbers(a, b)
            else arb(0)
        )
    if p.op == "and":
        margins: list[arb] = []
        try:
            margins.extend(compute_margin(part, assignment, relative) for part in p.args)
        except UndefinedValueError:  # a conjunct need not be defined after one that is false
            if all(margin > 0 for margin in margins):
                raise
        return min(margins, default=arb(1))
    if p.op == "implies":
        negated_margin = -compute_margin(p.args[0], assignment, relative)
        if negated_margin > 0 or p.args[1] is s.FALSE:
            return negated_margin
        return max(negated_margin, compute_margin(p.args[1], assignment, relative))
    return compute_margin(unfold_definition(p), assignment, relative)


def to_rational(a: Number) -> fmpq:
    """Return `a` if it is rational, and otherwise the midpoint of its ball."""
    if isinstance(a, fmpq):
        return a
    mantissa, exponent = a.mid().man_exp()
    if abs(exponent) > MAX_EXACT_BITS:
        raise UndefinedValueError
    return mantissa * fmpq(2) ** int(exponent)
