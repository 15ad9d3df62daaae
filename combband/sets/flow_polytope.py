"""Action sets whose convex hull is a flow polytope, and the choice of their solver."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from combband._jit.compiled_potential import CompiledPotential, compile_potential
from combband._utils.typing import BallArray, BitArray, FloatArray, IndexArray, SparseArray
from combband.certification.arithmetic import Precision
from combband.certification.arithmetic.potentials import EUCLIDEAN_KIND
from combband.certification.enclosure import Enclosure
from combband.certification.error_bound import RELATIVE_FLOOR, TOLERANCE, CheckerInput
from combband.certification.flows.backward_error import ZERO_THRESHOLD, Network
from combband.certification.flows.newton_polish import find_flow_witness
from combband.certification.flows.spanning_forest import MaxSpanningForest
from combband.exceptions import ProjectionError
from combband.potentials import EUCLIDEAN, NEGENTROPY, Potential
from combband.sets.base import CheckedSolution, HullModel, Mixture, Solution
from combband.sets.structured import StructuredActionSet
from combband.solvers.cores import Core
from combband.solvers.flows.cold_start import find_initial_flow
from combband.solvers.flows.continuation import ScalingState
from combband.solvers.flows.euclidean_interior_point import project_euclidean
from combband.solvers.flows.matching_newton import ZERO_POTENTIAL_THRESHOLD
from combband.solvers.flows.newton_direction import FlowNetwork, add_slack_arcs, build_flow_network
from combband.solvers.flows.separable_newton import (
    FlowIterate,
    allocate_flow_iterate,
    project_onto_flows,
)

_LOG_RELATIVE_FLOOR = math.log(RELATIVE_FLOOR)
_MAX_INTERIOR_POINT_THETA = 1e21  # above this, float64 duals are too inaccurate a start
_MAX_COLD_START_THETA = 1e18
_LOG_ZERO_FLOOR = -200.0


class EntropicSolverState(NamedTuple):
    """The node potentials of a negentropy projection, and its log x as a double-double array."""

    p: FloatArray
    log_x: FloatArray


class SeparableSolverState(NamedTuple):
    """The last iterate of the separable solver."""

    potential: Potential
    point: FlowIterate


class EuclideanSolverState(NamedTuple):
    """A double-double array whose positive part is x, and a mask of the columns with slack."""

    slopes: FloatArray
    has_slack: BitArray


type SolverState = EntropicSolverState | SeparableSolverState | EuclideanSolverState


class FlowActionSet(StructuredActionSet):
    """Free item e is an arc from tails[e] to heads[e], and node v has net outflow supply[v].

    The nodes from `first_capped_node` on, if any, may receive less than their demand.
    """

    tails: IndexArray
    heads: IndexArray
    supply: IndexArray
    first_capped_node: int

    @abstractmethod
    def _solve_entropic(self, theta: FloatArray, p: FloatArray) -> tuple[ScalingState, float]:
        """Project under negentropy, updating the potentials p."""

    @abstractmethod
    def _solve_linear_dual(self, theta: FloatArray) -> FloatArray:
        """Return p with theta + p[heads] - p[tails] <= 0, and equality on some action."""

    @abstractmethod
    def _create_entropic_core(self) -> Core:
        """Return a core that projects under negentropy."""

    @abstractmethod
    def find_competing_arcs(self, e: int) -> NDArray[np.bool_]:
        """Return a mask of arcs of which an action has one if it lacks arc e, and else none."""

    @cached_property
    def _flow_network(self) -> FlowNetwork:
        return build_flow_network(self.tails, self.heads, self.supply, self.first_capped_node)

    @cached_property
    def _checker_network(self) -> Network:
        tails, heads, supply = add_slack_arcs(
            self.tails, self.heads, self.supply, self.first_capped_node
        )
        # A simple cycle has at most two arcs with each tail.
        return tails, heads, supply, min(len(supply), 2 * int(np.count_nonzero(np.bincount(tails))))

    def _project_entropic(self, theta: FloatArray, start: Solution | None) -> Solution:
        if start is None:
            p = np.zeros(len(self.supply))
        elif isinstance(start.state, EntropicSolverState):
            p = start.state.p.copy()
        else:
            p = self._fit_node_potentials(start.log_x, theta)
        point, error = self._solve_entropic(theta, p)
        return self._build_solution(point.log_x[0], error, EntropicSolverState(p, point.log_x))

    def _fit_node_potentials(self, log_x: FloatArray, theta: FloatArray) -> FloatArray:
        """Return the node potentials that reproduce the largest entries of x."""
        log_x = np.maximum(log_x, -1e9)
        p: FloatArray = MaxSpanningForest(self, log_x, [len(self.supply) - 1]).compute_potentials(
            log_x - theta
        )
        return p - (p[self.first_capped_node :].max() if self.first_capped_node < len(p) else 0.0)

    def minimise(self, potential: Potential, theta: FloatArray, start: Solution | None) -> Solution:
        """Minimise F(x) - <theta, x> over the hull; see `ActionSet.minimise`."""
        if potential is NEGENTROPY:
            return self._project_entropic(theta, start)
        if potential is EUCLIDEAN and np.abs(theta).max() <= _MAX_INTERIOR_POINT_THETA:
            slopes, has_slack, imbalance = project_euclidean(
                self._flow_network, theta, self._solve_linear_dual(theta), self.m
            )
            if imbalance < math.inf:
                state = EuclideanSolverState(slopes, has_slack)
                return self._build_solution(_compute_sparse_log(slopes[0]), imbalance, state)
        point = self._create_start_point(potential, start)
        if (
            start is None
            and potential.power > 0
            and len(point.u) == len(theta)
            and np.abs(theta).max() <= _MAX_COLD_START_THETA
        ):
            kernel = compile_potential(potential)
            find_initial_flow(self._flow_network, theta, kernel, potential.barrier, point.u)
        error = self.solve_separable(
            potential, np.pad(theta, (0, len(point.u) - len(theta))), point
        )
        log_x = point.log_x[: len(theta)]
        if not potential.is_legendre_at_zero:
            log_x = np.where(log_x < math.log(ZERO_THRESHOLD), -np.inf, log_x)
        return self._build_solution(log_x, error, SeparableSolverState(potential, point))

    def solve_separable(self, potential: Potential, theta: FloatArray, point: FlowIterate) -> float:
        """Project, starting from `point` and updating it; return the solver's residual.

        Parameters
        ----------
        potential
            The potential of the projection.
        theta
            The gradient f'(y), on the free items.
        point
            The initial iterate, which is overwritten with the result.

        Returns
        -------
        float
            The size of the last Newton step, or inf if the solver did not converge.
        """
        return project_onto_flows(
            self._flow_network, theta, compile_potential(potential), potential.barrier, point
        )

    def _create_start_point(self, potential: Potential, start: Solution | None) -> FlowIterate:
        point = allocate_flow_iterate(self._flow_network)
        if start is not None and isinstance(start.state, SeparableSolverState):
            if start.state.potential is potential:
                point.u[:] = start.state.point.u
        elif start is not None:
            log_x = np.nan_to_num(start.log_x, neginf=_LOG_ZERO_FLOOR).clip(max=0)
            column_slack = 1 - np.bincount(self.heads, np.exp(log_x))[self.first_capped_node :]
            with np.errstate(divide="ignore"):
                log_z = np.log(-np.expm1(log_x)).clip(_LOG_ZERO_FLOOR) if potential.barrier else 0.0
            point.u[:] = np.append(log_x - log_z, np.log(column_slack.clip(1e-16)))
        return point

    def _to_entropic_solution(self, solution: Solution) -> Solution:
        """Return the same point with the entropic solver's state, by projecting it again."""
        if isinstance(solution.state, EntropicSolverState):
            return solution
        entropic_solution = self._project_entropic(
            np.nan_to_num(solution.log_x, neginf=_LOG_ZERO_FLOOR), None
        )
        if not _is_converged_entropic(entropic_solution):
            raise ProjectionError(
                "decompose() failed: the flow solver did not converge "
                f"(residual {entropic_solution.error:.1e})."
            )
        return entropic_solution

    def decompose(self, solution: Solution) -> Mixture:
        """Return `solution` as a mixture of actions; see `ActionSet.decompose`."""
        vertices, log_weights = super().decompose(self._to_entropic_solution(solution))
        is_zero = solution.log_x == -np.inf
        support = (
            np.flatnonzero(vertices @ is_zero.astype(float) == 0) if is_zero.any() else slice(None)
        )
        return Mixture(vertices[support], log_weights[support])

    def core(self, potential: Potential | None = None) -> Core:
        """Return a new core for compiled learners; see `ActionSet.core`."""
        if potential is None or potential is NEGENTROPY:
            return self._create_entropic_core()
        theta, point = (
            np.zeros(len(self._flow_network.tails)),
            allocate_flow_iterate(self._flow_network),
        )
        return SeparableFlowCore(
            self._create_entropic_core(), self._flow_network, potential.barrier, theta, point
        )

    def create_warm_start(self, x: FloatArray) -> Solution:
        """Return a warm start from `x`, which is approximately in the hull."""
        return Solution(super().create_warm_start(x).log_x, math.inf, math.inf)

    def contains_vertices(self, vertices: SparseArray) -> bool:
        """Return whether each row is an action; see `ActionSet.contains_vertices`."""
        from combband.certification.decomposition import are_feasible_flows

        return are_feasible_flows(
            vertices, self.tails, self.heads, self.supply, self.first_capped_node
        )

    def hull(self, cp: ModuleType) -> HullModel:
        """Return a cvxpy model of the convex hull; see `ActionSet.hull`."""
        from scipy.sparse import eye_array

        x, identity = cp.Variable(len(self.tails), nonneg=True), eye_array(len(self.supply)).tocsc()
        incidence, n = identity[:, self.tails] - identity[:, self.heads], self.first_capped_node
        if n < len(self.supply):
            return x, [incidence[:n] @ x == self.supply[:n], incidence[n:] @ x >= self.supply[n:]]
        return x, [
            incidence[:-1] @ x == self.supply[:-1]
        ]  # the last equation follows from the others

    def check_solution(
        self, problem: CheckerInput, solution: Solution, precision: Precision
    ) -> CheckedSolution | None:
        """Prove an error bound with a compiled checker; see `ActionSet.check_solution`."""
        if not isinstance(solution.state, SolverState.__value__):
            return None
        witness = find_flow_witness(
            self._checker_network,
            lambda: self._flow_network.pattern,
            problem,
            *self._get_initial_witness(solution.state),
            precision,
        )
        if witness is None:
            return None
        error_bound, x, values = witness
        if problem.potential[0] == EUCLIDEAN_KIND:
            # Rounding many tiny arcs to 0 can leave x too far from the hull to decompose.
            node_count = len(self.supply)
            outflow = np.bincount(self.tails, x, node_count) - np.bincount(
                self.heads, x, node_count
            )
            if np.abs(outflow - self.supply)[: self.first_capped_node].max() > TOLERANCE / 4:
                return None
            log_x = _compute_sparse_log(x)
        else:
            log_x = values[0] + values[1]
            # The bound says nothing of log x where x underflows, so there the solver must converge.
            if not solution.error <= TOLERANCE and log_x.min() < _LOG_RELATIVE_FLOOR:
                return None
        checked_solution = self._build_solution(log_x, error_bound, solution.state)
        return CheckedSolution(checked_solution, x, error_bound)

    def _get_initial_witness(self, state: SolverState) -> tuple[FloatArray, BitArray]:
        """Return the arguments `values` and `has_slack` of `find_flow_witness`."""
        if isinstance(state, EuclideanSolverState):
            return state
        if isinstance(state, EntropicSolverState):
            has_slack = state.p[self.first_capped_node :] >= ZERO_POTENTIAL_THRESHOLD
            return state.log_x, has_slack.view(np.uint8)
        (potential, point), d = state, len(self.tails)
        values = np.zeros((2, d))
        values[0] = point.log_x[:d]
        with np.errstate(all="ignore"):
            if not potential.is_legendre_at_zero:
                x, slopes = np.exp(values[0]), (point.arcs.slope + point.arcs.gradient_step)[:d]
                values[0] = np.where(x < ZERO_THRESHOLD, np.minimum(slopes, 0), x)
            elif potential.barrier:
                # The solver stops short of a tiny 1 - x, which is the flow on the competing arcs.
                for e in np.flatnonzero(point.u[:d] > 30).tolist():
                    values[0, e] = -np.exp(point.log_x[:d][self.find_competing_arcs(e)]).sum()
        return values, point.arcs.in_tree[d:]

    def enclose(
        self, potential: Potential, theta: Callable[[], BallArray], solution: Solution, digits: int
    ) -> Enclosure | None:
        """Return rigorous bounds on the projection, or None; see `ActionSet.enclose`."""
        from combband.certification.flows.warm_start import certify_flow_projection

        is_reusable = potential is NEGENTROPY and _is_converged_entropic(solution)
        p = solution.state.p if is_reusable else None
        create_point = partial(self._create_start_point, potential, solution)
        return certify_flow_projection(
            self, potential, theta, solution.log_x, p, create_point, digits
        )


def _compute_sparse_log(x: FloatArray) -> FloatArray:
    """Return log x, with -inf where x is below `ZERO_THRESHOLD`."""
    return np.log(x, out=np.full(len(x), -np.inf), where=x >= ZERO_THRESHOLD)


def _is_converged_entropic(solution: Solution) -> bool:
    """Return whether the entropic solver produced `solution`, and converged."""
    return isinstance(solution.state, EntropicSolverState) and solution.error < math.inf


class SeparableFlowCore(NamedTuple):
    """The core for any potential on flows. `entropic` is the set's core for negentropy."""

    entropic: Core
    network: FlowNetwork
    gamma: float
    theta: FloatArray
    point: FlowIterate

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Write an action of minimum `cost` to `action`."""
        self.entropic.best(cost, action)

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return its residual."""
        for e in range(len(theta)):
            self.theta[e] = theta[e]
        error = project_onto_flows(self.network, self.theta, kernel, self.gamma, self.point)
        for e in range(len(theta)):
            log_x[e] = self.point.log_x[e]
        return error

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Write a random action with mean exp(log_x) to `action`."""
        self.entropic.sample(log_x, rng, action)
