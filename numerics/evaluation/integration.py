"""Integration, in closed form where the integrand is a piecewise exponential polynomial.

The integrand is evaluated on symbolic coordinates. Each comparison splits the region in two, and
the integrand is evaluated again on each cell. A cell is a polyhedron, and is integrated one
variable at a time.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from flint import fmpq
from mpmath import mp

from combband.numerics.evaluation.arithmetic import (
    BUDGET,
    GUARD_DIGITS,
    EvaluationLimitError,
    NotPiecewiseError,
    SymbolicValue,
    Value,
    multiply_values,
    subtract_values,
    to_mpf,
    to_rational,
)
from combband.numerics.evaluation.exponential_polynomials import (
    MAX_VARIABLES,
    AffineForm,
    Coefficients,
    ExponentialPolynomial,
    Monomial,
    collect_terms,
    integrate_variable,
    list_terms,
    make_affine_form,
    make_coordinate_form,
    replace_entry,
    scale_row,
)

# Each entry means constant + <gradient, v> > 0. A gradient's last nonzero entry is 1 or -1.
type Cell = dict[Coefficients, Value]
type Constraints = tuple[tuple[Coefficients, Value], ...]
type NestedLimits = tuple[tuple[Value, Value], ...]  # the limits of each variable, innermost first


@dataclass
class _IntegrandPass:
    """One evaluation of an integrand: the branches to replay, and those deferred to later ones."""

    variable_count: int
    cell: Cell
    branches: list[tuple[int, Cell]]
    branches_taken: int = 0
    deferred_branches: list[list[tuple[int, Cell]]] = field(default_factory=list)


class _EmptyCellError(Exception):
    """The current cell has zero volume."""


_ACTIVE_PASSES: list[_IntegrandPass] = []


def memoise_function(function: Callable[..., Value]) -> Callable[..., Value]:
    """Memoise `function`, except for calls that may depend on the cell being integrated."""
    cache: dict[tuple[Value, ...], Value] = {}

    def call_memoised(*args: Value) -> Value:
        """Return function(*args), from the cache where that is valid."""
        if _ACTIVE_PASSES and any(isinstance(a, SymbolicValue) or callable(a) for a in args):
            return function(*args)
        if (value := cache.get(args)) is None:
            value = cache[args] = function(*args)
        return value

    return call_memoised


# ---- Comparisons ----


def _restrict_cell(cell: Cell, positive_forms: Iterable[Value]) -> Cell | None:
    """Return the part of `cell` where all the forms are positive, or None if evidently empty."""
    cell = dict(cell)
    for form in positive_forms:
        if type(form) is ExponentialPolynomial:
            raise NotPiecewiseError
        if type(form) is not AffineForm:
            if form <= 0:
                return None
            continue
        leading_magnitude = abs(next(c for c in reversed(form.gradient) if c))
        if leading_magnitude != 1:
            form = form * (1 / fmpq(leading_magnitude))
        opposite_constant = cell.get(scale_row(form.gradient, -1))
        if opposite_constant is not None and opposite_constant + form.constant <= 0:
            return None
        cell[form.gradient] = min(form.constant, cell.get(form.gradient, form.constant))
    return cell


def _select_branch(options: Iterable[Iterable[Value]]) -> int:
    """Return the index of the current pass's region among `options`, which partition space."""
    current_pass = _ACTIVE_PASSES[-1]
    if current_pass.branches_taken == len(current_pass.branches):
        parts = [(k, _restrict_cell(current_pass.cell, forms)) for k, forms in enumerate(options)]
        nonempty_parts = [(k, cell) for k, cell in parts if cell is not None]
        if not nonempty_parts:
            raise _EmptyCellError
        current_pass.deferred_branches += [
            [*current_pass.branches, part] for part in nonempty_parts[1:]
        ]
        current_pass.branches.append(nonempty_parts[0])
    branch_index, current_pass.cell = current_pass.branches[current_pass.branches_taken]
    current_pass.branches_taken += 1
    return branch_index


def compare_values(a: Value, b: Value) -> int:
    """Return the sign of a - b. The null set on which distinct forms are equal is ignored."""
    if type(a) is int and type(b) is int:
        return (a > b) - (a < b)
    difference = subtract_values(a, b)
    if isinstance(difference, SymbolicValue):
        return 1 - 2 * _select_branch([multiply_values((sign, difference))] for sign in (1, -1))
    return 0 if not difference else 1 if difference > 0 else -1


def _build_argmax_constraints(values: Sequence[Value], k: int) -> Iterable[Value]:
    """Return forms that are all positive where values[k] is the first maximum."""
    differences = ((j, subtract_values(values[k], other)) for j, other in enumerate(values))
    return (difference for j, difference in differences if difference or j < k)


def find_argmax(values: Sequence[Value]) -> int:
    """Return the index of the first maximum of `values`."""
    if any(isinstance(x, SymbolicValue) for x in values):
        return _select_branch(_build_argmax_constraints(values, k) for k in range(len(values)))
    best_index = 0
    for k, x in enumerate(values):
        best_index = k if compare_values(x, values[best_index]) > 0 else best_index
    return best_index


# ---- Integrals ----


@lru_cache(maxsize=1 << 13)
def _decompose_cell(
    constraints: Constraints, first: int, v: int
) -> list[tuple[NestedLimits, Constraints]]:
    """Split a cell so that each variable from `v` down to `first` has one limit on each side.

    Each part comes with its constraints on the variables of enclosing integrals.
    """
    if v < first:
        return [((), constraints)]
    other_constraints = {gradient: c for gradient, c in constraints if not gradient[v]}
    lower_limits, upper_limits = (
        [
            make_affine_form(c, replace_entry(gradient, v, 0))
            for gradient, c in constraints
            if gradient[v] == side
        ]
        for side in (1, -1)
    )
    lower_limits = [-1 * form for form in lower_limits]
    parts = []
    for lo in lower_limits or [None]:
        for hi in upper_limits or [None]:
            conditions = [subtract_values(lo, other) for other in lower_limits if other is not lo]
            conditions += [subtract_values(other, hi) for other in upper_limits if other is not hi]
            conditions += [subtract_values(hi, lo)] if lower_limits and upper_limits else []
            if (base_cell := _restrict_cell(other_constraints, conditions)) is not None:
                outer_parts = _decompose_cell(tuple(sorted(base_cell.items())), first, v - 1)
                parts += [
                    (((lo, hi), *nested_limits), outer_constraints)
                    for nested_limits, outer_constraints in outer_parts
                ]
    return parts


@lru_cache(maxsize=1 << 14)
def _integrate_monomial(
    monomial: Monomial, nested_limits: NestedLimits, v: int, precision: int
) -> Value:
    value = ExponentialPolynomial({monomial: 1})
    for depth, (lo, hi) in enumerate(nested_limits):
        value = integrate_variable(value, v - depth, lo, hi)
    return value


def integrate_over_region(
    dimension: int,
    integrand: Callable[[list[AffineForm]], Value],
    region: Callable[[list[AffineForm]], list[Value]] = lambda _: [],
) -> Value:
    """Return the integral over the points of R^dimension where all of `region` is positive."""
    first = _ACTIVE_PASSES[-1].variable_count if _ACTIVE_PASSES else 0
    last = first + dimension - 1
    if dimension < 0 or last >= MAX_VARIABLES:
        raise EvaluationLimitError
    point = [make_coordinate_form(v) for v in range(first, last + 1)]
    if (initial_cell := _restrict_cell({}, region(point))) is None:
        return 0
    terms: list[tuple[Monomial, Value]] = []
    pending: list[list[tuple[int, Cell]]] = [[]]
    while pending:
        BUDGET.consume_steps(40)
        _ACTIVE_PASSES.append(current_pass := _IntegrandPass(last + 1, initial_cell, pending.pop()))
        try:
            monomials = list_terms(integrand(point))
        except _EmptyCellError:
            monomials = []
        finally:
            _ACTIVE_PASSES.pop()
        pending += current_pass.deferred_branches
        if not monomials:
            continue
        constraints = tuple(sorted(current_pass.cell.items()))
        for nested_limits, outer_constraints in _decompose_cell(constraints, first, last):
            if all(
                compare_values(AffineForm(c, gradient), 0) > 0 for gradient, c in outer_constraints
            ):
                BUDGET.consume_steps(len(monomials) * 5 << dimension)
                for monomial, c in monomials:
                    moment = list_terms(_integrate_monomial(monomial, nested_limits, last, mp.prec))
                    terms += [(key, multiply_values((c, a))) for key, a in moment]
    return collect_terms(terms)


def integrate_over_interval(
    integrand: Callable[[Value], Value], lo: Value, hi: Value = None
) -> Value:
    """Integrate from `lo` to `hi` (None is infinity), in closed form or else by quadrature."""
    try:
        return integrate_over_region(
            1,
            lambda point: integrand(point[0]),
            lambda point: [
                subtract_values(point[0], to_rational(lo)),
                1 if hi is None else subtract_values(to_rational(hi), point[0]),
            ],
        )
    except NotPiecewiseError:
        if _ACTIVE_PASSES:
            raise
    if hi is not None:
        return integrate_by_quadrature(integrand, [to_mpf(lo), to_mpf(hi)])
    # Substituting s = lo - log u maps an exponential tail to (0, 1), where tanh-sinh converges.
    return integrate_by_quadrature(lambda u: to_mpf(integrand(to_mpf(lo) - mp.log(u))) / u, [0, 1])


def integrate_by_quadrature(integrand: Callable[[Value], Value], endpoints: list[Any]) -> Value:
    """Integrate by tanh-sinh quadrature between `endpoints`.

    Raises EvaluationLimitError if the error estimate is too large for the requested digits.
    """

    def evaluate_integrand(x: Value) -> Value:
        """Return the integrand at `x`, and consume budget for it."""
        BUDGET.consume_steps(10)
        return to_mpf(integrand(x))

    value, error = mp.quad(evaluate_integrand, endpoints, error=True, maxdegree=8)
    if not error <= abs(value) * mp.mpf(10) ** (GUARD_DIGITS // 2 - mp.dps):
        raise EvaluationLimitError
    return value
