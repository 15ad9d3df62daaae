"""cvxpy constraints as a mixed-integer linear program: in floats for HiGHS, and in integers."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cached_property
from typing import Any

import cvxpy as cp
import highspy
import numpy as np
from scipy.sparse import csr_array

from combband._utils.typing import FloatArray
from combband.certification.integer_programs.rational_simplex import Bound, Row
from combband.solvers.oracles.decision_diagram import DecisionDiagram, build_diagram

type ConstraintFunction = Callable[[cp.Variable], cp.Constraint | Iterable[cp.Constraint]]

TOLERANCE = 1e-9  # by which a point may violate a row whose data were rounded, such as 0.1
TIME_LIMIT = 60.0  # seconds for one integer program
EMPTY_SET_MESSAGE = "The set of actions is empty: no 0/1 point meets the constraints."
_MAX_DENSE_ENTRIES = 2**22  # entries of the constraints' matrix
_MAX_EXACT_DENOMINATOR = 2**16  # a row with no larger denominator is taken as not rounded
_PROPAGATION_PASS_COUNT = 8
_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 0.0,
    "mip_feasibility_tolerance": TOLERANCE,
    "primal_feasibility_tolerance": TOLERANCE,
    "time_limit": TIME_LIMIT,
    # These cost more than they save, on programs that can be solved hundreds of times.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


class IntegerProgram:
    """row_lower <= matrix @ z <= row_upper and lower <= z <= upper. The items are z[columns]."""

    def __init__(self, d: int, constraints: ConstraintFunction) -> None:
        action = cp.Variable(d, boolean=True)
        constraint_list = constraints(action)
        constraint_list = (
            list(constraint_list) if isinstance(constraint_list, Iterable) else [constraint_list]
        )
        for constraint in constraint_list:
            if not isinstance(constraint, cp.Constraint):
                raise TypeError(f"Each constraint must be a cvxpy constraint, got {constraint!r}.")
        # This loss shows where cvxpy puts each item among its variables.
        problem = cp.Problem(cp.Minimize(np.arange(1, d + 1) @ action), constraint_list)
        if problem.parameters():
            raise ValueError("The constraints must have no Parameter, as the set must not change.")
        try:
            data = problem.get_problem_data(cp.HIGHS)[0]
        except cp.DCPError, cp.SolverError:
            raise ValueError(
                "The constraints must be convex and reduce to linear ones, for HiGHS to solve them."
            ) from None
        self.columns, variable_count = np.argsort(data["c"])[-d:], len(data["c"])
        self.matrix, self.row_upper = data["A"].tocsr(), data["b"]
        if not np.isfinite(self.matrix.data).all() or np.isnan(self.row_upper).any():
            raise ValueError("The constraints must have finite coefficients, and no NaN.")
        is_equation = np.arange(len(self.row_upper)) < data["dims"].zero
        self.row_lower = np.where(is_equation, self.row_upper, -np.inf)
        self.lower, self.upper = (
            np.full(variable_count, default) if data[key] is None else data[key].astype(float)
            for key, default in (("lower_bounds", -np.inf), ("upper_bounds", np.inf))
        )
        binary_indices = data["bool_vars_idx"]
        self.lower[binary_indices], self.upper[binary_indices] = (
            self.lower[binary_indices].clip(0),
            self.upper[binary_indices].clip(max=1),
        )
        self.integrality = np.isin(
            np.arange(variable_count), [*binary_indices, *data["int_vars_idx"]]
        ).astype(np.int32)

    def build_diagram(self) -> DecisionDiagram | None:
        """Return the set as a decision diagram, or None if it has no small, exact one."""
        d = len(self.columns)
        has_only_items = (
            len(self.integrality) == d and not self.lower.any() and (self.upper == 1).all()
        )
        if not has_only_items or d * len(self.row_upper) > _MAX_DENSE_ENTRIES:
            return None
        matrix, equations = self.matrix.toarray()[:, self.columns], self.row_lower > -np.inf
        # The row of zeros handles a set with no constraints.
        matrix = np.vstack([matrix, -matrix[equations], np.zeros(d)])
        bounds = np.concatenate([self.row_upper, -self.row_lower[equations], [0.0]])
        slack = TOLERANCE * np.abs(matrix).max(axis=1).clip(max=1)
        # In units of a power of 2, each row is rounded to integers whose sums are all exact.
        with np.errstate(all="ignore"):
            shift = 51 - np.frexp(np.abs(matrix).sum(axis=1))[1]
            scaled = np.ldexp(matrix, shift[:, None])
            rounding = np.abs(scaled - np.rint(scaled)).sum(axis=1)
            if not (rounding <= np.ldexp(slack, shift) / 2).all() or np.abs(scaled).max() > 2**51:
                return None
            diagram = build_diagram(np.rint(scaled), np.floor(np.ldexp(bounds + slack, shift)))
        if diagram is not None and not len(diagram.items):
            raise ValueError(EMPTY_SET_MESSAGE)
        return diagram

    @cached_property
    def exact_form(self) -> ExactProgram:
        """The same constraints in integers. They define the set when there is no diagram."""
        return ExactProgram(self)

    def create_solver(self, cost: FloatArray, is_relaxed: bool) -> Any:
        """Return a HiGHS instance for min <cost, z>, or None if HiGHS rejects the model."""
        # A new solver for each call, so that no result depends on earlier calls or other threads.
        highs, exact = highspy.Highs(), self.exact_form  # type: ignore[no-untyped-call]
        for name, value in _OPTIONS.items():
            highs.setOptionValue(name, value)
        model, matrix = highspy.HighsLp(), exact.scaled_matrix
        model.num_row_, model.num_col_ = matrix.shape
        model.col_cost_, model.col_lower_, model.col_upper_ = cost, exact.lower, exact.upper
        model.row_lower_, model.row_upper_ = exact.scaled_bounds
        if is_relaxed:
            highs.setOptionValue("presolve", "off")  # presolve yields no dual ray
        else:
            model.integrality_ = [highspy.HighsVarType(flag) for flag in self.integrality]
        entries = model.a_matrix_
        entries.format_ = highspy.MatrixFormat.kRowwise
        entries.start_, entries.index_, entries.value_ = matrix.indptr, matrix.indices, matrix.data
        return None if highs.passModel(model) == highspy.HighsStatus.kError else highs


class ExactProgram:
    """Integer `rows`, and bounds `lower` and `upper` that are integers or infinite.

    Row i of `scaled_matrix` is about rows[i] / 2^exponents[i]. HiGHS needs that scaling: it ignores
    a row that is under its tolerance, and can crash on a huge one.
    """

    def __init__(self, program: IntegerProgram) -> None:
        self.is_integer = program.integrality == 1
        self.rows: list[Row] = []
        self.exponents: list[int] = []
        matrix = program.matrix
        for i, (low, high) in enumerate(zip(program.row_lower, program.row_upper, strict=True)):
            entries = slice(matrix.indptr[i], matrix.indptr[i + 1])
            terms = zip(matrix.indices[entries].tolist(), matrix.data[entries], strict=True)
            self._add_row({j: Fraction(c) for j, c in terms if c}, low, high)
        self.lower, self.upper = np.floor(program.lower), np.ceil(program.upper)
        for j in np.flatnonzero((self.lower != program.lower) | (self.upper != program.upper)):
            self._add_row({int(j): Fraction(1)}, program.lower[j], program.upper[j])
        self._propagate_bounds()
        if (self.lower > self.upper).any():
            raise ValueError(EMPTY_SET_MESSAGE)

        scaled_rows = list(zip(self.rows, self.exponents, strict=True))
        self.scaled_matrix = csr_array(
            (
                [c / 2**e for row, e in scaled_rows for c in row.coefficients.values()],
                [j for row in self.rows for j in row.coefficients],
                np.cumsum([0, *(len(row.coefficients) for row in self.rows)]),
            ),
            shape=(len(self.rows), len(self.lower)),
            dtype=float,
        )
        self.scaled_bounds = (
            np.array([_scale_bound(row.lower, e) for row, e in scaled_rows]),
            np.array([_scale_bound(row.upper, e) for row, e in scaled_rows]),
        )

    def _add_row(self, terms: dict[int, Fraction], low: float, high: float) -> None:
        """Append low <= terms <= high, widened by the tolerance if its data were rounded."""
        if low == math.inf or high == -math.inf:
            raise ValueError(EMPTY_SET_MESSAGE)
        bounds = {side: Fraction(b) for side, b in ((-1, low), (1, high)) if math.isfinite(b)}
        data = [*terms.values(), *bounds.values()]
        is_rounded = any(value.denominator > _MAX_EXACT_DENOMINATOR for value in data)
        if is_rounded:
            slack = Fraction(TOLERANCE) * min(max(map(abs, terms.values()), default=0), 1)
            bounds = {side: bound + side * slack for side, bound in bounds.items()}
        # On integer variables, a row with coprime coefficients has an integer value, so its bounds
        # may be rounded inwards. Any other row is scaled until its bounds are integers.
        data = [*terms.values(), *(() if self.is_integer[list(terms)].all() else bounds.values())]
        scale = Fraction(
            math.lcm(*(value.denominator for value in data)),
            math.gcd(*(value.numerator for value in data)) or 1,
        )
        row = Row(
            {j: int(c * scale) for j, c in terms.items()},
            math.ceil(bounds[-1] * scale) if -1 in bounds else -math.inf,
            math.floor(bounds[1] * scale) if 1 in bounds else math.inf,
        )
        if row.lower > row.upper or not (terms or row.lower <= 0 <= row.upper):
            raise ValueError(EMPTY_SET_MESSAGE)
        if terms:
            bit_count = max(map(abs, row.coefficients.values())).bit_length()
            self.rows.append(row)
            self.exponents.append(max(bit_count - (1 if is_rounded else 16), 0))

    def _propagate_bounds(self) -> None:
        """Replace infinite bounds by those that a row implies: dual bounds need finite ones."""
        for _ in range(_PROPAGATION_PASS_COUNT):
            if np.isfinite([self.lower, self.upper]).all():
                return
            for row in self.rows:
                self._propagate_row(row.coefficients, row.upper)
                self._propagate_row({j: -c for j, c in row.coefficients.items()}, -row.lower)

    def _propagate_row(self, coefficients: dict[int, int], limit: Bound) -> None:
        """Bound each variable from <coefficients, z> <= limit, rounding outwards."""
        minimisers = {j: (self.lower if c > 0 else self.upper)[j] for j, c in coefficients.items()}
        minima = {j: coefficients[j] * int(z) for j, z in minimisers.items() if math.isfinite(z)}
        unbounded = minimisers.keys() - minima.keys()
        if limit == math.inf or len(unbounded) > 1:
            return
        slack = int(limit) - sum(minima.values())
        for j in unbounded or minima:
            c = coefficients[j]
            bounds, round_outwards = (self.upper, math.ceil) if c > 0 else (self.lower, math.floor)
            if math.isinf(bounds[j]):
                bound = round_outwards(Fraction(slack + minima.get(j, 0), c))
                bounds[j] = bound if abs(bound) < 2**53 else bounds[j]


def _scale_bound(bound: Bound, exponent: int) -> float:
    """Return bound / 2^exponent, limited to what HiGHS takes for infinity."""
    limit = 10**20 << exponent
    return float(min(max(bound, -limit), limit) / (1 << exponent))
