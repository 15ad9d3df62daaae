"""A finer test of hypotheses over all reals or vectors, run before a failure is reported.

A few fixed test points cannot show that a point is optimal: a better one may be very close.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from flint import fmpq

from combband.numerics.evaluation.arithmetic import (
    BUDGET,
    EvaluationLimitError,
    UndefinedTermError,
    Value,
    multiply_values,
    sum_values,
)
from combband.numerics.evaluation.evaluator import Evaluator, Scope, get_test_points
from combband.numerics.evaluation.term_traversal import split_conjunction
from combband.prover.kernel.terms import REAL, VECTOR, Term

_STEP_SIZES = [fmpq(1, 10**power) for power in (1, 2, 3, 4, 6, 8, 11, 15, 20, 30, 45, 60)]
_BUDGET_PER_POINT = 5000


def is_satisfied_nearby(evaluate: Evaluator, hypothesis: Term, scope: Scope) -> bool:
    """Return whether `hypothesis` holds at points that approach 0 and the values in `scope`."""
    conjuncts = split_conjunction(hypothesis)
    return all(_is_forall_satisfied(evaluate, p, scope) for p in conjuncts if p.op == "forall")


def _is_forall_satisfied(evaluate: Evaluator, quantified: Term, scope: Scope) -> bool:
    v, body = quantified.args[0].args
    case_values = [value for name, value in scope.items() if name.sort == v.sort]
    generators = {REAL: _generate_nearby_reals, VECTOR: _generate_nearby_vectors}
    for point in generators[v.sort](case_values) if v.sort in generators else ():
        with (
            suppress(EvaluationLimitError, UndefinedTermError),
            BUDGET.limit_steps(_BUDGET_PER_POINT),
        ):
            if not evaluate(body, {**scope, v: point}):
                return False
    return True


def _generate_nearby_reals(case_values: list[Value]) -> Iterator[Value]:
    yield from case_values
    for step in _STEP_SIZES:
        yield from (
            sum_values((centre, sign * step)) for centre in (0, *case_values) for sign in (1, -1)
        )
        yield from (1 / step, -1 / step)


def _generate_nearby_vectors(case_values: list[Value]) -> Iterator[Value]:
    def interpolate_vectors(start: Value, end: Value, step: Value) -> Callable[[int], Value]:
        """Return the vector (1 - step) start + step end."""
        return lambda i: sum_values(
            (multiply_values((1 - step, start(i))), multiply_values((step, end(i))))
        )

    return (
        interpolate_vectors(a, b, step)
        for step in _STEP_SIZES
        for a in case_values
        for b in get_test_points(VECTOR)
    )
