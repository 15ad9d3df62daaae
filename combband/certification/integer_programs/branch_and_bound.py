"""Branch and bound whose every decision is verified in exact arithmetic.

HiGHS proposes points and dual multipliers, and nothing that it returns is trusted. For any
multipliers y and any feasible z,

    <c, z> = <y, A z> + <c - A^T y, z>,

and the bounds on A z and on z bound each term from below (Neumaier and Shcherbina). That bound is
evaluated in integers. Where it cannot decide a node, the rational simplex method does.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import highspy
import numpy as np

from combband._utils.typing import BitArray, FloatArray
from combband.certification.integer_programs.formulation import IntegerProgram
from combband.certification.integer_programs.rational_simplex import Bound, Row, find_feasible_point

# Lower and upper bounds on z, which are integers or infinite.
type Node = tuple[FloatArray, FloatArray]

MAX_COST_BITS = 24  # HiGHS's tolerances are absolute, so larger costs are scaled down for it
_MULTIPLIER_BITS = 64
_ROUNDING_GAP_BITS = 44  # HiGHS's multipliers are accurate to about 2^-47 of the largest cost
_INTEGRALITY_TOLERANCE = 1e-6  # selects the branching variable, and decides nothing
_STATUS = highspy.HighsModelStatus


class _WorkLimitError(Exception):
    """The search has used its `work_limit`."""


class BranchAndBound:
    """Minimise <cost, action> for integer costs of any size.

    `action` is the best action found so far, and is exactly feasible. Once `search` returns True it
    is exactly optimal (unless `allow_rounding_gap` was called), or None if the set is empty. `work`
    counts nodes and rational pivots.
    """

    def __init__(self, program: IntegerProgram, cost: Sequence[int]) -> None:
        self.action: BitArray | None = None
        self.work, self._work_limit = 0, math.inf
        self._program, self._exact = program, program.exact_form
        divisor = math.gcd(*cost) or 1
        self._cost = {
            j: c // divisor for j, c in zip(program.columns.tolist(), cost, strict=True) if c
        }
        self._cutoff: Bound = math.inf  # a better action costs at most this
        self._gap = 0  # an improvement of at most this does not count as better
        bit_count = max(map(abs, self._cost.values()), default=0).bit_length()
        self._cost_exponent = max(bit_count - MAX_COST_BITS, 0)
        self._scaled_cost = np.zeros(len(program.integrality))
        for j, c in self._cost.items():
            self._scaled_cost[j] = c / 2**self._cost_exponent
        # Dual bounds are integers in units of 2^-unit_bits.
        self._unit_bits = _MULTIPLIER_BITS + max(self._exact.exponents, default=0)
        self._relaxation = program.create_solver(self._scaled_cost, is_relaxed=True)
        self._indices = np.arange(len(program.integrality), dtype=np.int32)
        self._stack: list[Node] = [(self._exact.lower, self._exact.upper)]

    def search(self, work_limit: int) -> bool:
        """Continue depth first until `work` reaches `work_limit`; return whether it is complete."""
        self._work_limit = work_limit
        try:
            while self._stack:
                self._count_work()
                self._stack[-1:] = self._expand_node(*self._stack[-1])
        except _WorkLimitError:
            return False
        finally:
            self._work_limit = math.inf
        return True

    def allow_rounding_gap(self) -> None:
        """Ignore improvements of at most 2^-44 of the cost's 1-norm. Call it at most once.

        Float multipliers cannot prune a tie between costs of 53 bits, so an exact search would
        enumerate every optimal action.
        """
        self._gap = sum(map(abs, self._cost.values())) >> _ROUNDING_GAP_BITS
        if self.action is not None:
            self._cutoff -= self._gap

    def run_highs(self) -> bool:
        """Solve by HiGHS's own search; return whether its optimum is exactly feasible."""
        highs = self._program.create_solver(self._scaled_cost, is_relaxed=False)
        if highs is None:
            return False
        highs.run()
        is_optimal = highs.getModelStatus() == _STATUS.kOptimal
        return is_optimal and self._try_point(np.array(highs.getSolution().col_value))

    def _count_work(self) -> None:
        if self.work >= self._work_limit:
            raise _WorkLimitError
        self.work += 1

    def _expand_node(self, lower: FloatArray, upper: FloatArray) -> list[Node]:
        """Return nodes that cover every better action of this one. The last is searched first."""
        point, multipliers, is_infeasible = self._solve_relaxation(lower, upper)
        is_integer, columns = self._exact.is_integer, self._program.columns
        fractions = np.abs(point - np.rint(point)) * is_integer
        is_integral = fractions.max() <= _INTEGRALITY_TOLERANCE
        if is_integral and not is_infeasible:
            self._try_point(point)

        margin, reduced_cost = self._compute_margin(multipliers, is_infeasible, lower, upper)
        if margin is None:  # rounding left a reduced cost on an unbounded variable
            estimate = int(self._scaled_cost @ point * 2**_MULTIPLIER_BITS) << self._cost_exponent
            if is_infeasible or estimate > self._cutoff * 2**_MULTIPLIER_BITS:
                active_rows = [self._exact.rows[i] for i in np.flatnonzero(multipliers)]
                if self._find_better_point(active_rows, lower, upper, point) is None:
                    return []
        elif margin < 0:
            return []
        else:  # an integer variable cannot leave its bound if one step costs more than the margin
            lower, upper = lower.copy(), upper.copy()
            for j, c in reduced_cost.items():
                if abs(c) > margin and is_integer[j]:
                    lower[j] = upper[j] = lower[j] if c > 0 else upper[j]

        is_open = (lower < upper) & is_integer
        if not is_open[columns].any():
            return self._expand_leaf(lower, upper, point)
        scores = np.where(is_open, fractions, -1)
        j = columns[np.argmax(scores[columns])]
        if scores[j] <= _INTEGRALITY_TOLERANCE < scores.max():
            j = int(np.argmax(scores))
        return _split_node(lower, upper, j, point[j])

    def _expand_leaf(self, lower: FloatArray, upper: FloatArray, start: FloatArray) -> list[Node]:
        """Expand a node whose items are all fixed, in rational arithmetic alone."""
        point = self._find_better_point(self._exact.rows, lower, upper, start)
        if point is None:
            return []
        for j in np.flatnonzero(self._exact.is_integer):
            if point[j].denominator > 1:
                return _split_node(lower, upper, j, point[j])
        self._record_point(point)
        return []

    def _solve_relaxation(
        self, lower: FloatArray, upper: FloatArray
    ) -> tuple[FloatArray, FloatArray, bool]:
        """Return HiGHS's point, its multipliers, and whether they are a ray of infeasibility."""
        highs = self._relaxation
        point, multipliers = np.zeros(len(lower)), np.zeros(len(self._exact.rows))
        is_infeasible = False
        if highs is not None:
            highs.changeColsBounds(len(lower), self._indices, lower, upper)
            highs.run()
            status = highs.getModelStatus()
            if status == _STATUS.kOptimal:
                solution = highs.getSolution()
                point, multipliers = np.array(solution.col_value), np.array(solution.row_dual)
            elif is_infeasible := status == _STATUS.kInfeasible:
                multipliers = np.array(highs.getDualRay()[2])
        multipliers = np.where(np.abs(multipliers) < 1e200, multipliers, 0)
        return (
            np.where(np.abs(point) < 2**52, point, 0).clip(lower, upper),
            multipliers,
            is_infeasible,
        )

    def _compute_margin(
        self, multipliers: FloatArray, is_ray: bool, lower: FloatArray, upper: FloatArray
    ) -> tuple[int | None, dict[int, int]]:
        """Return the cutoff less the dual bound, or None if that is -inf, and the reduced costs.

        A negative margin proves that the node has no better action. A ray bounds the cost 0.
        """
        if not is_ray and self._cutoff == math.inf:
            return 0, {}
        margin = 0 if is_ray else int(self._cutoff) << self._unit_bits
        reduced_cost = {} if is_ray else {j: c << self._unit_bits for j, c in self._cost.items()}
        for i in np.flatnonzero(multipliers).tolist():
            row, y = self._exact.rows[i], int(math.ldexp(multipliers[i], _MULTIPLIER_BITS))
            y <<= (
                self._unit_bits - _MULTIPLIER_BITS - self._exact.exponents[i] + self._cost_exponent
            )
            bound = row.lower if y > 0 else row.upper
            if isinstance(bound, int):  # the multiplier of an infinite bound is taken as 0
                margin -= y * bound
                for j, c in row.coefficients.items():
                    reduced_cost[j] = reduced_cost.get(j, 0) - y * c
        for j, c in reduced_cost.items():
            if c:
                if math.isinf(bound := lower[j] if c > 0 else upper[j]):
                    return None, {}
                margin -= c * int(bound)
        return margin, reduced_cost

    def _try_point(self, point: FloatArray) -> bool:
        """Round the integer variables, and return whether the rest can then be exactly feasible."""
        exact = self._exact
        rounded = np.rint(point).clip(exact.lower, exact.upper)
        lower, upper = (np.where(exact.is_integer, rounded, b) for b in (exact.lower, exact.upper))
        feasible_point = self._find_point(exact.rows, lower, upper, point)
        if feasible_point is not None:
            self._record_point(feasible_point)
        return feasible_point is not None

    def _record_point(self, point: list[Fraction | int]) -> None:
        total = sum(c * int(point[j]) for j, c in self._cost.items())
        if total <= self._cutoff:
            self.action = np.array([int(point[j]) for j in self._program.columns], np.uint8)
            self._cutoff = total - 1 - self._gap

    def _find_better_point(
        self, rows: list[Row], lower: FloatArray, upper: FloatArray, start: FloatArray
    ) -> list[Fraction | int] | None:
        cutoff_row = Row(self._cost, -math.inf, self._cutoff)
        return self._find_point([cutoff_row, *rows], lower, upper, start)

    def _find_point(
        self, rows: list[Row], lower: FloatArray, upper: FloatArray, start: FloatArray
    ) -> list[Fraction | int] | None:
        return find_feasible_point(
            rows, lower.tolist(), upper.tolist(), start.tolist(), self._count_work
        )


def _split_node(
    lower: FloatArray, upper: FloatArray, j: Any, value: float | Fraction
) -> list[Node]:
    """Partition the range of the integer z[j] at `value`, with the nearer part last."""
    split = int(min(max(math.floor(value), float(lower[j])), float(upper[j]) - 1))
    if abs(split) >= 2**53:  # the bounds would be rounded
        raise _WorkLimitError
    raised_lower, reduced_upper = lower.copy(), upper.copy()
    raised_lower[j], reduced_upper[j] = split + 1, split
    children = [(lower, reduced_upper), (raised_lower, upper)]
    return children if value - split > 0.5 else children[::-1]
