"""The solvers for matchings and paths on ill-conditioned inputs."""

import mpmath
import networkx as nx
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import combband as cb
from combband._jit.compiled_potential import compile_potential
from combband.potentials import EUCLIDEAN, POTENTIALS
from combband.sets.flow_polytope import EuclideanSolverState
from combband.solvers.flows.cold_start import find_initial_flow
from combband.solvers.primitives.vectorised_exp import compute_vectorised_exp
from tests.graph_cases import LARGE_SETS, REGIMES, build_grid_paths, sample_log_point


def assert_certified(p):
    assert not p.solution.is_refined
    expected = np.array(p.certify(17).lower, float)
    assert_allclose(p.x, expected, rtol=p.error_bound + 2.0**-52)


def test_vectorised_exp_is_accurate_to_machine_epsilon():
    exp = numba.njit(lambda t: compute_vectorised_exp(t))
    with mpmath.workdps(30):
        for t in [-700.0, 0.0, 700.0, *np.random.default_rng(0).uniform(-700, 700, 300)]:
            assert abs(exp(t) / mpmath.exp(t) - 1) < 2.0**-52


@pytest.mark.parametrize("shape", [(37, 37), (35, 41)])
@pytest.mark.parametrize("spread", [1, 3, 5])
def test_sinkhorn_error_is_within_bound(shape, spread):
    log_y = spread * np.random.default_rng(0).normal(size=shape)
    assert_certified(cb.project(cb.Matchings(*shape), log_y=log_y.ravel()))


@pytest.mark.parametrize("gap", [8, 20, 45])
def test_weakly_coupled_blocks_converge(gap):
    # Each block starts balanced, so row and column sums barely reflect off-block errors.
    log_y = np.kron([[0, -gap], [-gap - 3, 0]], np.ones((6, 6)))
    assert_certified(cb.project(cb.Matchings(12, 12), log_y=log_y.ravel()))


def test_long_dag_converges_from_uniform_weights():
    rng, n = np.random.default_rng(9), 500
    graph = nx.path_graph(n, nx.MultiDiGraph)
    for v in range(n - 1):
        heads = rng.integers(v + 1, min(v + 6, n), rng.integers(0 if v else 1, 4))
        graph.add_edges_from((v, int(head)) for head in heads)
    actions = cb.Paths(graph, 0, n - 1)
    assert_certified(cb.project(actions, np.ones(actions.d)))


@pytest.mark.parametrize("name", ["square", "ranking", "paths"])
@pytest.mark.parametrize("regime", [*REGIMES, "integer"])
def test_interior_point_solution_satisfies_the_variational_inequality(name, regime):
    actions, rng = LARGE_SETS[name], np.random.default_rng(1)
    if regime == "integer":
        y = rng.integers(-1, 2, actions.d).astype(float)
    else:
        y = np.exp(sample_log_point(rng, actions, regime))
    solution = actions.minimise(EUCLIDEAN, y, None)
    assert isinstance(solution.state, EuclideanSolverState)
    x = np.exp(solution.log_x)
    assert (y - x) @ (actions.best_action(x - y) - x) < 1e-11 * (1 + abs(y).max())
    expected = np.array(cb.project(actions, y, potential=EUCLIDEAN).certify(15).lower, float)
    assert_allclose(x, expected, atol=1e-12)


@pytest.mark.parametrize("potential", ["tsallis", "log_barrier", "hybrid"])
@pytest.mark.parametrize(
    "actions", [cb.Matchings(9, 9), build_grid_paths(7)._paths], ids=["square", "grid"]
)
def test_cold_start_is_near_the_projection(actions, potential):
    f, log_y = POTENTIALS[potential], np.random.default_rng(2).uniform(-6, -0.1, actions.d)
    u, theta = np.full(actions.d, np.nan), f.slope(np.exp(log_y), log_y)
    find_initial_flow(actions._flow_network, theta, compile_potential(f), f.barrier, u)
    x = cb.project(actions, log_y=log_y, potential=f).x
    assert_allclose(u, np.log(x / (1 - x) if f.barrier else x), atol=1e-6)
