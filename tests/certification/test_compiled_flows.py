"""The compiled checkers for matchings and acyclic paths, against Arb and with faulty witnesses."""

from dataclasses import replace

import mpmath
import networkx as nx
import numpy as np
import pytest

import combband as cb
from combband.certification.arithmetic import DOUBLE_DOUBLE, FLOAT64
from combband.certification.arithmetic.potentials import encode_potential
from combband.certification.flows import newton_polish
from combband.certification.flows.backward_error import bound_flow_error
from combband.certification.flows.matrix_scaling import bound_scaling_error
from combband.potentials import POTENTIALS
from combband.sets.flow_polytope import EuclideanSolverState, FlowActionSet, SeparableSolverState
from tests.graph_cases import REGIMES, SMALL_CASES, TOLERANCE, build_grid_paths, sample_log_point

FLOW_SETS = {
    "square": cb.Matchings(5, 5),
    "ranking": cb.Matchings(4, 6),
    "multigraph": SMALL_CASES["acyclic"][0],
    "grid": build_grid_paths(4),
}
parametrize_flow_sets = pytest.mark.parametrize("actions", FLOW_SETS.values(), ids=FLOW_SETS)
parametrize_potentials = pytest.mark.parametrize("potential", POTENTIALS)


def measure_error(projection, x):
    """Return the error of `x`, on the free items, against the certificate of `projection`."""
    exact = np.array(projection.certify(25).lower)[projection.actions.free]
    is_relative = projection.potential.is_legendre_at_zero
    with mpmath.workdps(40):
        return max(
            abs(value - expected) / (max(expected, 1e-300) if is_relative else 1)
            for value, expected in zip(x.tolist(), exact, strict=True)
        )


def assert_compiled_bound_holds(projection):
    assert not projection.solution.is_refined
    x = projection.x[projection.actions.free]
    assert measure_error(projection, x) <= projection.error_bound <= TOLERANCE


def record_accepted_witness(monkeypatch, actions, **arguments):
    """Return a projection, and the arguments of its last call to `bound_flow_error`."""
    calls = []

    def record_call(*call):
        calls.append(call)
        return bound_flow_error(*call)

    monkeypatch.setattr(newton_polish, "bound_flow_error", record_call)
    monkeypatch.setattr(cb.Matchings, "check_solution", FlowActionSet.check_solution)
    return cb.project(actions, **arguments), list(calls[-1])


@parametrize_flow_sets
@parametrize_potentials
def test_error_is_within_bound_in_each_regime(actions, potential):
    rng, compiled_count = np.random.default_rng(0), 0
    for regime in REGIMES:
        log_y = np.minimum(sample_log_point(rng, actions, regime), -1e-9)
        for point in {"log_y": log_y}, {"y": np.exp(log_y)}:
            projection = cb.project(actions, **point, potential=potential)
            if regime in ("mild", "harsh") or not projection.solution.is_refined:
                assert_compiled_bound_holds(projection)
                compiled_count += 1
    assert compiled_count >= 7


@pytest.mark.parametrize("columns", [8, 9])
@pytest.mark.parametrize("gap", [0, 5, 30, 200, 2000])
def test_error_is_within_bound_on_weakly_coupled_blocks(columns, gap):
    i, j = np.indices((8, columns)) // 2
    log_y = -gap * abs(i - j) - (i > j)
    assert_compiled_bound_holds(cb.project(cb.Matchings(8, columns), log_y=log_y.ravel()))


@pytest.mark.parametrize("potential", ["negentropy", "tsallis"])
def test_error_is_within_bound_on_a_long_ladder(potential):
    graph = nx.DiGraph(sorted(edge) for edge in nx.grid_2d_graph(250, 2).edges)
    actions = cb.Paths(graph, (0, 0), (249, 1))
    assert_compiled_bound_holds(cb.project(actions, np.full(actions.d, 1e-9), potential=potential))


@parametrize_flow_sets
@parametrize_potentials
@pytest.mark.parametrize("precision", [FLOAT64, DOUBLE_DOUBLE], ids=["float64", "double-double"])
@pytest.mark.parametrize("spread", [1, 12])
def test_bound_covers_each_perturbed_coordinate(actions, potential, precision, spread, monkeypatch):
    log_y = -spread * abs(np.random.default_rng(1).normal(size=actions.d))
    projection, call = record_accepted_witness(
        monkeypatch, actions, log_y=log_y, potential=potential
    )
    values, expected = call[4], projection.x[actions.free]
    scale = expected if projection.potential.is_legendre_at_zero else 1
    rejected_count = 0
    for e in range(len(expected)):
        perturbed = values.copy()
        perturbed[0, e] -= 1e-10
        bound, x, _ = bound_flow_error(
            *call[:4], perturbed, *call[5:7], precision is DOUBLE_DOUBLE, precision
        )
        assert bound == np.inf or bound >= np.max(abs(x - expected) / scale) - TOLERANCE
        rejected_count += bound > TOLERANCE
    assert rejected_count >= np.count_nonzero(expected)


@parametrize_flow_sets
@parametrize_potentials
def test_feasible_flow_is_rejected_for_another_point(actions, potential, monkeypatch):
    log_y = np.random.default_rng(2).uniform(-1.6, -1.5, actions.d)
    projection, call = record_accepted_witness(
        monkeypatch, actions, log_y=log_y, potential=potential
    )
    assert bound_flow_error(*call)[0] <= TOLERANCE
    call[2] = call[2].copy()
    call[2][np.argmin(abs(projection.x[actions.free] - 0.3))] += 1e-9
    assert bound_flow_error(*call)[0] > TOLERANCE


def test_ranking_is_rejected_with_an_overfull_column_or_a_needless_penalty():
    actions, code = cb.Matchings(2, 3), encode_potential(POTENTIALS["negentropy"])
    order, parent_arc = np.array([0, 1, 2, 3, 4, 5]), np.array([0, 3, 6, 7, 8, 0])
    overfull, uniform = np.log([0.6, 0.2, 0.2] * 2), np.log(np.full(6, 1 / 3))

    def bound_error(log_y, log_x):
        values = np.array([log_x, np.zeros(6)])
        network = actions._checker_network
        return bound_flow_error(
            network, code, log_y, True, values, order, parent_arc, False, FLOAT64
        )[0]

    assert bound_error(uniform, uniform) <= TOLERANCE
    assert bound_error(overfull, overfull) == np.inf
    assert bound_error(overfull, uniform) == np.inf
    assert bound_scaling_error(uniform, True, np.zeros(5), 2)
    assert not bound_scaling_error(overfull, True, np.zeros(5), 2)
    assert not bound_scaling_error(overfull, True, np.log([0.6, 0.6, 1 / 3, 1, 1]), 2)


@pytest.mark.parametrize("argument_index", [5, 6], ids=["order", "parent_arc"])
@pytest.mark.parametrize(
    "corrupt",
    [np.zeros_like, lambda a: a[::-1].copy(), lambda a: a - 1000, lambda a: a + 1000, np.diff],
    ids=["repeated", "reversed", "negative", "too large", "too short"],
)
def test_invalid_tree_is_rejected(argument_index, corrupt, monkeypatch):
    actions = FLOW_SETS["grid"]
    _, call = record_accepted_witness(monkeypatch, actions, y=np.ones(actions.d))
    call[argument_index] = corrupt(call[argument_index])
    assert bound_flow_error(*call)[0] == np.inf


@pytest.mark.parametrize(("shape", "spread"), [((6, 6), 1), ((4, 9), 1), ((70, 70), 4)])
@pytest.mark.parametrize("is_log", [False, True])
def test_scaling_bound_covers_perturbed_potentials(shape, spread, is_log):
    log_y = spread * np.random.default_rng(3).normal(size=shape).ravel()
    point = log_y if is_log else np.exp(log_y)
    projection = cb.project(cb.Matchings(*shape), **{"log_y" if is_log else "y": point})
    p = projection.solution.state.p
    bound, x, _ = bound_scaling_error(point, is_log, p, shape[0])
    assert measure_error(projection, x) <= bound
    for v in range(len(p)):
        for change in -1e-10, np.nan:
            perturbed = np.where(np.arange(len(p)) == v, p + change, p)
            assert not bound_scaling_error(point, is_log, perturbed, shape[0])


def test_scaling_bound_rejects_balanced_blocks_with_wrong_coupling():
    log_y = np.log(0.5) + np.kron([[0, -60], [-70, 0]], np.ones((2, 2)))
    assert not bound_scaling_error(log_y.ravel(), True, np.zeros(8), 4)


@parametrize_flow_sets
@parametrize_potentials
@pytest.mark.parametrize("fault", ["shifted", "permuted", "nan"])
def test_projection_is_correct_or_raises_with_a_broken_solver(
    actions, potential, fault, monkeypatch
):
    log_y = np.random.default_rng(4).uniform(-4, -0.1, actions.d)
    expected, minimise = (
        cb.project(actions, log_y=log_y, potential=potential),
        FlowActionSet.minimise,
    )

    def minimise_wrongly(self, f, theta, start):
        wrong_theta = theta[::-1].copy() if fault == "permuted" else theta * (1 + 1e-8)
        solution = minimise(self, f, wrong_theta, start)
        if fault == "nan":
            match solution.state:
                case SeparableSolverState(_, point):
                    arrays = [point.log_x]
                case EuclideanSolverState(slopes, _):
                    arrays = [slopes]
                case state:
                    arrays = list(state)
            for array in arrays:
                array.flat[0] = np.nan
        return replace(solution, error=0.0)

    monkeypatch.setattr(FlowActionSet, "minimise", minimise_wrongly)
    try:
        projection = cb.project(actions, log_y=log_y, potential=potential)
    except cb.ProjectionError:
        assert fault != "shifted"
    else:
        np.testing.assert_allclose(projection.x, expected.x, rtol=2 * TOLERANCE, atol=1e-15)


def test_underflow_keeps_log_x_and_needs_a_converged_solver(monkeypatch):
    actions, log_y = cb.Matchings(2, 2), [0, -2000, -3000, 0]
    projection = cb.project(actions, log_y=log_y)
    assert not projection.solution.is_refined
    np.testing.assert_allclose(projection.log_x, [0, -2500, -2500, 0], rtol=1e-14, atol=1e-14)
    stalled = replace(projection.solution, error=np.inf)
    monkeypatch.setattr(FlowActionSet, "minimise", lambda *_: stalled)
    assert cb.project(actions, log_y=log_y).solution.is_refined


def test_hybrid_projection_with_arcs_at_the_barrier_needs_no_arb():
    actions = build_grid_paths(12)
    for log_y in np.random.default_rng(5).uniform(-700, 0, (2, actions.d)):
        assert_compiled_bound_holds(cb.project(actions, log_y=log_y, potential="hybrid"))


def test_paths_of_a_cyclic_graph_delegate_the_check_to_their_list(monkeypatch):
    actions, calls = SMALL_CASES["cyclic"][0], []
    monkeypatch.setattr(cb.Explicit, "check_solution", lambda self, *_: calls.append(self))
    cb.project(actions, np.ones(actions.d))
    assert calls == [actions._paths] * 2
