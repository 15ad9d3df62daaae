"""`project`: an untrusted solver proposes an answer, and a checker proves its error bound."""

import numpy as np
from numpy.typing import ArrayLike

from combband.certification.arithmetic import DOUBLE_DOUBLE, FLOAT64
from combband.certification.arithmetic.potentials import encode_potential
from combband.certification.error_bound import TOLERANCE, CheckerInput
from combband.potentials import PotentialLike, resolve_potential
from combband.projection.problem import ProjectionProblem, build_problem
from combband.projection.result import Projection
from combband.sets.base import ActionSet, CheckedSolution, Mixture, Solution
from combband.sets.product import Product


def project(
    actions: ActionSet,
    y: ArrayLike | None = None,
    *,
    log_y: ArrayLike | None = None,
    potential: PotentialLike = "negentropy",
    method: str = "auto",
    start: Projection | None = None,
) -> Projection:
    """Return the x in the hull of `actions` that minimises the Bregman divergence D_F(x, y).

    Parameters
    ----------
    actions
        The action set, with d items.
    y
        The point to project: d finite numbers in the domain of the potential. The labels of a
        pandas Series are matched to ``actions.items``.
    log_y
        The logarithm of the point, which may be outside the float64 range. Pass exactly one of
        `y` and `log_y`.
    potential
        The function f in F(x) = sum of f(x_i): ``"negentropy"``, ``"euclidean"``, ``"tsallis"``,
        ``"log_barrier"``, ``"hybrid"``, a `Potential`, or a formula in x, as text or in sympy.
    method
        ``"auto"``, or ``"cvxpy"`` to start the same solver from cvxpy's solution.
    start
        An earlier projection onto the same `actions` object, used as a warm start.

    Returns
    -------
    Projection
        Its `error_bound`, at most 1e-11, is proved for every coordinate. It is relative for
        coordinates down to 1e-300, or absolute if f'(0) is finite, as for the Euclidean potential.

    Raises
    ------
    TypeError
        If `actions` is not an `ActionSet`, the point is not numeric, or not exactly one of `y`
        and `log_y` is passed.
    ValueError
        If the point has the wrong length, is not finite or is outside the potential's domain, or
        if `potential`, `method` or `start` is invalid.
    ProjectionError
        If no error bound of at most 1e-11 can be proved.

    Examples
    --------
    >>> import combband as cb
    >>> cb.project(cb.Explicit([[1, 0], [0, 1]]), [1, 3]).x
    array([0.25, 0.75])
    """
    problem = build_problem(actions, resolve_potential(potential), y, log_y)
    if method not in ("auto", "cvxpy"):
        raise ValueError(f"method must be 'auto' or 'cvxpy', got {method!r}.")
    if start is not None and not (isinstance(start, Projection) and start.actions is actions):
        raise ValueError(
            "start must be an earlier projection onto the same actions object, got "
            f"{'one onto another' if isinstance(start, Projection) else type(start).__name__}."
        )
    if not len(actions.free):
        mixture = Mixture(np.empty((1, 0), np.uint8), np.zeros(1))
        solution = Solution(np.empty(0), 0.0, 0.0, mixture)
        return Projection(problem, solution, actions.fixed.copy(), 0.0)
    solution, x, error_bound = _solve_problem(
        problem, method, None if start is None else start.solution
    )
    if len(x) < actions.d:
        x = actions.insert_fixed_items(x)
    return Projection(problem, solution, x, error_bound)


def _solve_problem(
    problem: ProjectionProblem, method: str, start: Solution | None
) -> CheckedSolution:
    actions, potential = problem.actions, problem.potential
    if isinstance(actions, Product):  # the projection is that of each factor
        subproblems = zip(problem.split_by_factor(), actions.split_solution(start), strict=True)
        solutions, xs, bounds = zip(
            *(_solve_problem(part, method, part_start) for part, part_start in subproblems),
            strict=True,
        )
        solution = actions.join_solutions(list(solutions))
        return CheckedSolution(solution, np.concatenate(xs), max(bounds))
    theta, is_in_range = problem.compute_theta()
    theta = theta.copy()  # it may be `problem.point`, which a solver must not be able to overwrite
    if method == "cvxpy":
        from combband.projection.cvxpy_backend import solve_with_cvxpy

        start = actions.create_warm_start(solve_with_cvxpy(actions, potential, theta))
    solution = actions.minimise(potential, theta, start)
    if is_in_range and (code := encode_potential(potential)):
        checker_input = CheckerInput(code, problem.point, problem.is_log)
        for precision in FLOAT64, DOUBLE_DOUBLE:
            checked = actions.check_solution(checker_input, solution, precision)
            if checked is not None and checked.error_bound <= TOLERANCE:
                return checked
    from combband.projection.refinement import check_with_arb

    return check_with_arb(problem, solution)
