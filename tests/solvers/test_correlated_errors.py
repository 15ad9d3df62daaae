"""Structured inputs whose rounding errors add up, against closed forms evaluated in mpmath."""

import itertools

import mpmath
import networkx as nx
import numpy as np
import pytest
from mpmath import mpf
from numpy.testing import assert_allclose

import combband as cb
from tests.graph_cases import TOLERANCE

# f' of each essentially smooth potential, written independently of combband.
DERIVATIVES = {
    "negentropy": mpmath.log,
    "tsallis": lambda x: -1 / mpmath.sqrt(x),
    "log_barrier": lambda x: -1 / x,
}
ENTRY_POINTS = ["explicit", "oracle", "product", "warm", "cvxpy"]


def project_onto_rows(rows, y, potential, entry_point):
    """Return the projection onto the hull of `rows`, via one caller of the active-set solver."""
    rows = np.array(rows, float)
    actions, options = cb.Explicit(rows), {}
    match entry_point:
        case "oracle":
            actions = cb.Oracle(len(y), lambda loss: rows[np.argmin(rows @ loss)])
        case "product":
            product = cb.Product(actions, cb.MSets(2, 1))
            return cb.project(product, [*y, 0.5, 0.5], potential=potential).x[:-2]
        case "warm":
            options = {"start": cb.project(actions, np.linspace(0.2, 0.8, len(y)))}
        case "cvxpy":
            options = {"method": "cvxpy"}
    return cb.project(actions, y, potential=potential, **options).x


def find_root(increasing_function):
    """Return the root in (e^-700, 1), by bisection on its logarithm."""
    low, high = mpf(-700), mpf(0)
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if increasing_function(mpmath.exp(middle)) < 0 else (low, middle)
    return mpmath.exp(low)


def build_chain_with_bypass(stage_count, width):
    """Item 0 goes from the source to the target; the others are `width` parallel arcs a stage."""
    graph = nx.MultiDiGraph([(0, stage_count)])
    graph.add_edges_from((node, node + 1) for node in range(stage_count) for _ in range(width))
    return cb.Paths(graph, 0, stage_count)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("potential", ["tsallis", "log_barrier"])
@pytest.mark.parametrize("small_count", [2, 3])
def test_hull_point_with_tied_small_coordinates_is_its_own_projection(
    entry_point, potential, small_count
):
    rows = [a for a in itertools.product((0, 1), repeat=small_count + 1) if sum(a) <= small_count]
    for small in 1e-6, 1e-7, 1e-8, 3e-10, 5e-11:
        y = [1] + [small] * small_count
        assert_allclose(project_onto_rows(rows, y, potential, entry_point), y, TOLERANCE)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize(("repeat_count", "u"), [(70, 1e-100), (250, 1e-100), (500, 0.03)])
@mpmath.workdps(50)
def test_long_actions_with_repeated_y_match_closed_form(entry_point, repeat_count, u):
    # By symmetry, c = x[-1] solves c = z (u / v)^k ((1 - c) / (1 + c))^k.
    v, z, repeats = 1.1 * u, 1e-9, [repeat_count] * 4 + [1]
    rows = np.repeat([[1, 1, 0, 0, 0], [0, 0, 1, 1, 0], [1, 0, 1, 0, 1]], repeats, axis=1)
    expected = find_root(lambda c: c - z * (mpf(u) / v * (1 - c) / (1 + c)) ** repeat_count)
    x = project_onto_rows(rows, np.repeat([u, v, u, v, z], repeats), "negentropy", entry_point)
    assert_allclose(x[-1], float(expected), TOLERANCE)


@pytest.mark.parametrize("gamma", [1, 30, 100, 1000, 1e6])
@pytest.mark.parametrize("y", [[0.999999999, 0.1], [1 - 1e-6, 0.01], [1 - 1e-13, 0.6]])
@mpmath.workdps(50)
def test_hybrid_resolves_small_item_next_to_high_curvature_item(gamma, y):
    def compute_derivative(x):
        return -1 / (2 * mpmath.sqrt(x)) - gamma * mpmath.log(1 - x)

    offset = compute_derivative(mpf(y[1])) - compute_derivative(mpf(y[0]))
    small = find_root(lambda t: compute_derivative(t) - compute_derivative(1 - t) - offset)
    expected, potential = [float(1 - small), float(small)], cb.hybrid(gamma)
    for entry_point in ENTRY_POINTS:
        assert_allclose(
            project_onto_rows(np.eye(2), y, potential, entry_point), expected, TOLERANCE
        )
    for actions in (
        cb.MSets(2, 1),
        cb.AtMost(2, 1),
        cb.Matchings(1, 2),
        cb.Paths(nx.MultiDiGraph([(0, 1)] * 2), 0, 1),
        cb.SpanningTrees(nx.MultiGraph([(0, 1)] * 2)),
    ):
        assert_allclose(cb.project(actions, y, potential=potential).x, expected, TOLERANCE)


@pytest.mark.parametrize(
    ("stage_count", "width", "log_y"),
    [(1500, 3, -0.9666), (3000, 3, float(np.log(1 / 3 * 1.1))), (5000, 7, -1.94)],
)
@mpmath.workdps(50)
def test_bypass_of_a_long_chain_needs_no_refinement(stage_count, width, log_y):
    expected = find_root(
        lambda b: mpmath.log(b) + 15 - stage_count * (mpmath.log((1 - b) / width) - log_y)
    )
    actions = build_chain_with_bypass(stage_count, width)
    point = np.append(-15, np.full(stage_count * width, log_y))
    cold = cb.project(actions, log_y=point)
    for p in cold, cb.project(actions, log_y=point, start=cold):
        assert_allclose(p.x[0], float(expected), TOLERANCE)
        assert_allclose(p.x[1:], float((1 - expected) / width), TOLERANCE)
        assert not p.solution.is_refined


@pytest.mark.parametrize("potential", DERIVATIVES)
@pytest.mark.parametrize("chain_y", [0.3334, 0.34, 1e-100])
@mpmath.workdps(150)
def test_chain_bypass_matches_closed_form_for_each_potential(potential, chain_y):
    stage_count, bypass_y, derivative = 300, 0.01, DERIVATIVES[potential]
    if potential == "negentropy":
        chain_y = max(chain_y, 0.2)  # so that the chain's flow does not underflow

    def compute_derivative(bypass, chain):
        chain_gradient = derivative(chain / 3) - derivative(mpf(chain_y))
        return derivative(bypass) - derivative(mpf(bypass_y)) - stage_count * chain_gradient

    y = np.append(bypass_y, np.full(3 * stage_count, chain_y))
    x = cb.project(build_chain_with_bypass(stage_count, 3), y, potential=potential).x
    assert_allclose(x[0], float(find_root(lambda b: compute_derivative(b, 1 - b))), TOLERANCE)
    assert_allclose(x[1:], float(find_root(lambda c: -compute_derivative(1 - c, c)) / 3), TOLERANCE)


@pytest.mark.parametrize("potential", [*DERIVATIVES, "euclidean", "hybrid"])
@pytest.mark.parametrize("shape", [(1000, 50), (20, 500)])
def test_well_scaled_inputs_on_explicit_sets_need_no_refinement(potential, shape):
    rng = np.random.default_rng(0)
    actions = cb.Explicit(rng.random(shape) < 0.3)
    for log_odds in rng.normal(size=(3, actions.d)):
        p = cb.project(actions, log_y=-np.logaddexp(0, log_odds), potential=potential)
        assert not p.solution.is_refined
