"""Refine a mixture by Newton's method in high precision until the gap certificate accepts it.

This module is untrusted. It resolves what float64 cannot: near-ties, and weights or reduced costs
that are zero to sixteen digits.
"""

import math
from dataclasses import replace

import numpy as np
from flint import arb, arb_mat, ctx, fmpz_mat

from combband._jit.compiled_potential import BARRIER_EPSILON
from combband._utils.typing import BallArray, BitArray, FloatArray
from combband.certification.ball_arrays import compute_logarithms, get_midpoints
from combband.certification.enclosure import Enclosure
from combband.certification.error_bound import TOLERANCE, bound_coordinate_error
from combband.certification.working_precision import validate_precision
from combband.exceptions import ProjectionError
from combband.projection.certificate import Certificate, build_certificate
from combband.projection.gap_certificate import (
    bound_minimum_cost,
    enclose_projection,
    multiply_matrix_vector,
)
from combband.projection.problem import ProjectionProblem
from combband.prover.kernel.precision import use_precision
from combband.sets.base import IS_CERTIFYING, CheckedSolution, Mixture, Solution
from combband.sets.product import Product
from combband.solvers.polytope.line_search import run_line_search

# In machine-word multiplications; one core performs about 5e8 per second.
MAX_OPERATION_COUNT = 1.5e10
_ANSWER_DIGITS = 14


def check_with_arb(problem: ProjectionProblem, solution: Solution) -> CheckedSolution:
    """Refine `solution` until Arb proves it within the tolerance, or raise ProjectionError."""
    with IS_CERTIFYING.set(True):
        solution, enclosure = certify_solution(problem, solution, _ANSWER_DIGITS)
    is_relative = problem.potential.is_legendre_at_zero
    with use_precision(128):
        bounds = list(zip(enclosure.lower, enclosure.upper, strict=True))
        x = np.clip([float(high) if low > 0 else 0.0 for low, high in bounds], 0, 1)
        error_bound = max(
            bound_coordinate_error(value, low.union(high), is_relative)
            for value, (low, high) in zip(x.tolist(), bounds, strict=True)
        )
    if not error_bound <= TOLERANCE:
        raise ProjectionError(
            f"The proved error bound is {error_bound:.1e}, and the tolerance is {TOLERANCE:.0e}."
        )
    return CheckedSolution(solution, x, error_bound)


def certify_solution(
    problem: ProjectionProblem, solution: Solution, digits: int
) -> tuple[Solution, Enclosure]:
    """Return a refined solution and proved bounds, using the set's own certificate if any."""
    actions = problem.actions
    if isinstance(actions, Product):
        subproblems = zip(problem.split_by_factor(), actions.split_solution(solution), strict=True)
        solutions, enclosures = zip(
            *(certify_solution(*subproblem, digits) for subproblem in subproblems), strict=True
        )
        lower, upper, gaps = zip(*enclosures, strict=True)
        joined = Enclosure(np.concatenate(lower), np.concatenate(upper), sum(gaps, arb(0)).upper())
        return actions.join_solutions(list(solutions)), joined
    with use_precision(64):
        enclosure = actions.enclose(problem.potential, problem.enclose_theta, solution, digits)
        if enclosure is not None:
            log_x = np.minimum(_compute_float_logs(enclosure.lower), 0)
            return Solution(log_x, float(enclosure.gap), 10.0**-digits, is_refined=True), enclosure
        vertices, log_w = actions.get_mixture(solution)
        if not solution.is_refined:
            # Small weights are about proportional to y, so undo the scaling of log y on them.
            log_w = np.where(log_w < -10, log_w * problem.compute_log_scale(), log_w)
        return _run_newton_refinement(problem, Mixture(vertices, log_w), digits)


def refine_mixture(
    problem: ProjectionProblem, mixture: Mixture, digits: int
) -> tuple[Solution, Certificate]:
    """Return a solution with a mixture, and its certificate, or raise ProjectionError."""
    with use_precision(64):
        solution, enclosure = _run_newton_refinement(problem, mixture, digits)
        return solution, build_certificate(problem.actions, enclosure, digits)


def _run_newton_refinement(
    problem: ProjectionProblem, mixture: Mixture, digits: int
) -> tuple[Solution, Enclosure]:
    if _estimate_step_cost(mixture.vertices.shape, 512) > MAX_OPERATION_COUNT:
        raise ProjectionError(
            f"A mixture of {len(mixture.log_weights):,} actions on {mixture.vertices.shape[1]:,} "
            f"items is too large to refine or certify: one Newton step exceeds the limit of "
            f"{MAX_OPERATION_COUNT:.1e} operations."
        )
    vertices = mixture.to_dense()
    order = np.argsort(-mixture.log_weights)
    order = order[_find_independent_vertices(vertices[order])]  # float64 may miss a dependence
    vertices, weights = vertices[order], _exponentiate_to_balls(mixture.log_weights[order])
    step_count, operation_count, change, eps = 0, 0.0, arb(1), arb(BARRIER_EPSILON)
    while step_count < 500 + 50 * vertices.shape[1] and (
        operation_count < MAX_OPERATION_COUNT
        or step_count < _count_guaranteed_steps(digits, change)
    ):
        ctx.prec = _compute_required_precision(problem, vertices, weights, digits, eps)
        step_count += 1
        operation_count += _estimate_step_cost(vertices.shape, ctx.prec)
        iterate = _NewtonIterate(problem, vertices, weights, eps)
        if iterate.spread == 0 or change < 1e-12:
            min_cost, action = bound_minimum_cost(problem.actions, iterate.gradient, vertices)
            gap = (iterate.gradient @ iterate.x - min_cost).mid()
            tolerance = iterate.compute_gap_tolerance(digits)
            extended_vertices = np.vstack([vertices, action])
            regularisation_error = 8 * len(iterate.x) * problem.potential.barrier * eps
            if gap < tolerance and regularisation_error < tolerance:
                if enclosure := enclose_projection(problem, vertices, iterate.weights, digits, eps):
                    mixture = Mixture(vertices, _compute_float_logs(iterate.weights))
                    log_x = _compute_float_logs(iterate.x)
                    error = 10.0**-digits
                    solution = Solution(np.minimum(log_x, 0), float(enclosure.gap), error, mixture)
                    return replace(solution, is_refined=True), enclosure
            elif regularisation_error >= tolerance:
                eps, change = (eps * tolerance / regularisation_error / 1e6).mid(), arb(1)
                continue
            if gap > 1e6 * iterate.spread and len(
                _find_independent_vertices(extended_vertices)
            ) == len(extended_vertices):
                iterate = _NewtonIterate(
                    problem, extended_vertices, np.append(iterate.weights, arb(0)), eps
                )
        weights, change = iterate.take_newton_step()
        is_positive = weights > 0
        vertices, weights = iterate.vertices[is_positive], weights[is_positive]
    raise ProjectionError(
        f"The projection was not certified to digits={digits} within the limits on iterations and "
        f"operations: Newton step {step_count}, at {ctx.prec} bits, changed x by "
        f"{change.str(2, radius=False)}."
    )


def _count_guaranteed_steps(digits: int, change: arb) -> int:
    """Return the steps allowed at any cost: near the optimum, enough for quadratic convergence."""
    return 8 + digits.bit_length() if change < 1e-6 else 1


def _estimate_step_cost(shape: tuple[int, ...], bits: int) -> float:
    """Estimate the word multiplications of a Newton step's linear algebra and logarithms."""
    (n, d), word_count = shape, bits / 64
    return float(
        n * n * (n + d) * (8 + word_count**1.6 / 4) + 200 * (n + d) * (100 + word_count**1.6)
    )


class _NewtonIterate:
    """A mixture, with the objective's gradient and curvature at its mean."""

    def __init__(
        self, problem: ProjectionProblem, vertices: BitArray, weights: BallArray, eps: arb
    ) -> None:
        self.potential, self.vertices, self.eps = (
            problem.potential.regularise_barrier(eps),
            vertices,
            eps,
        )
        self.weights = get_midpoints(weights / weights.sum())
        matrix = arb_mat(vertices.tolist())
        self.x = get_midpoints(multiply_matrix_vector(matrix.transpose(), self.weights))
        log_x = compute_logarithms(self.x)
        self.gradient = get_midpoints(self.potential.slope(self.x, log_x) - problem.enclose_theta())
        self.curvature = get_midpoints(np.exp(self.potential.log_curvature(self.x, log_x)))
        vertex_costs = get_midpoints(multiply_matrix_vector(matrix, self.gradient))
        self.spread = (vertex_costs.max() - vertex_costs.min()).mid()

    def compute_gap_tolerance(self, digits: int) -> arb:
        """Estimate the largest gap that the certificate accepts for `digits` digits."""
        scale = self.x * self.x if self.potential.is_legendre_at_zero else 1
        return get_midpoints(self.curvature * scale).min() / (20 * arb(100) ** digits)

    def take_newton_step(self) -> tuple[BallArray, arb]:
        """Return the weights after a Newton step, and the direction's largest change in x."""
        if len(self.weights) == 1:
            return self.weights, arb(0)
        edges = self.vertices[1:].astype(int) - self.vertices[0]
        matrix = arb_mat(edges.tolist())
        hessian = matrix * arb_mat((edges * self.curvature).T.tolist())
        negative_gradient = arb_mat([[-g] for g in multiply_matrix_vector(matrix, self.gradient)])
        try:
            dw = get_midpoints(hessian.solve(negative_gradient, algorithm="approx").entries())
        except ZeroDivisionError:
            raise ProjectionError(
                f"Refinement failed: the Newton system for {len(self.weights)} actions is "
                f"singular at {ctx.prec} bits."
            ) from None
        dx = get_midpoints(multiply_matrix_vector(matrix.transpose(), dw))
        dw = np.append((-dw.sum()).mid(), dw)
        relative = get_midpoints(dx / self.x) if self.potential.is_legendre_at_zero else dx
        change = max_relative_step = np.abs(relative).max()
        step_size = arb(1)
        if self.potential.barrier:  # f' is logarithmic in 1 - x, so take the step in log(1 - x)
            log_decreases = get_midpoints(dx / (1 - self.x + self.eps))
            change, max_log_decrease = max(change, np.abs(log_decreases).max()), log_decreases.max()
            step_size = (
                (-(-max_log_decrease).expm1() / max_log_decrease).mid()
                if max_log_decrease > 1e-3
                else step_size
            )
        if self.potential.is_legendre_at_zero and max_relative_step * step_size > 1e-3:
            step_size = min(step_size, (1e290 / max_relative_step).mid())
            return self._take_curvilinear_step(
                get_midpoints(dw * step_size), get_midpoints(relative * step_size)
            ), change
        # A linear step, truncated where the first weight reaches 0.
        step_limits = [
            (w / -s).mid() if s < 0 else arb(2) for w, s in zip(self.weights, dw, strict=True)
        ]
        t = min(step_size, *step_limits)
        weights = get_midpoints(self.weights + t * dw)
        weights[[r <= t for r in step_limits]] = arb(0)
        if self.potential.is_legendre_at_zero and not self.vertices[weights > 0].any(axis=0).all():
            raise ProjectionError(
                f"Refinement failed: rounding at {ctx.prec} bits made a coordinate 0, where the "
                f"{self.potential.name} potential has no derivative."
            )
        return weights, change

    def _take_curvilinear_step(self, dw: BallArray, relative: BallArray) -> BallArray:
        """Step in float64: far from the optimum, only the direction needs high precision."""
        log_w = _compute_float_logs(self.weights)
        signed_log_step = np.array([[float(s.sgn()) for s in dw], _compute_float_logs(np.abs(dw))])
        vertices, power = self.vertices.astype(float), self.potential.power
        run_line_search(
            vertices,
            log_w,
            len(log_w),
            _compute_float_logs(self.x),
            signed_log_step,
            relative.astype(float),
            power,
        )
        return _exponentiate_to_balls(log_w)


def _compute_required_precision(
    problem: ProjectionProblem, vertices: BitArray, weights: BallArray, digits: int, eps: arb
) -> int:
    """Return the bits that resolve a gap of 10^(-2 digits) at the largest curvature and f'(y)."""
    with use_precision(64):
        x = multiply_matrix_vector(arb_mat(vertices.T.tolist()), weights)
        log_curvature = problem.potential.regularise_barrier(1).log_curvature(
            x, compute_logarithms(x)
        )
        max_log_curvature = max(float(h) for h in log_curvature)
        if problem.potential.barrier:
            max_log_curvature -= 2 * float(eps.log())
        max_log_theta = max(float(abs(t).upper().max(1).log()) for t in problem.enclose_theta())
    bits = 7 * digits + 256 + (1.25 * max(max_log_curvature, 0) + 2 * max_log_theta) / math.log(2)
    return validate_precision(bits, digits)


def _find_independent_vertices(vertices: BitArray) -> list[int]:
    """Return the indices of the vertices outside the exact affine hull of the preceding ones."""
    echelon, _, rank = fmpz_mat([*vertices.T.tolist(), [1] * len(vertices)]).rref()
    return [next(v for v in range(len(vertices)) if echelon[j, v]) for j in range(rank)]


def _exponentiate_to_balls(logs: FloatArray) -> BallArray:
    return np.array([arb(t).exp().mid() if t > -math.inf else arb(0) for t in logs.tolist()])


def _compute_float_logs(balls: BallArray) -> FloatArray:
    with use_precision(64):
        return np.array([float(ball.log()) if ball > 0 else -math.inf for ball in balls])
