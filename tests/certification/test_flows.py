"""Matchings and paths under the potentials other than negentropy, and their certificate."""

import numpy as np
import pytest
import sympy
from flint import arb
from scipy.optimize.elementwise import find_root
from scipy.stats import binom

import combband as cb
from combband._jit.compiled_potential import compile_potential
from combband.certification.flows import checker
from combband.certification.flows.spanning_forest import MaxSpanningForest
from combband.potentials import POTENTIALS
from combband.projection import refinement
from combband.sets import matchings
from combband.sets.base import ActionSet
from tests.graph_cases import (
    REGIMES,
    SMALL_CASES,
    TOLERANCE,
    assert_close,
    assert_valid_decomposition,
    build_grid_paths,
    sample_log_point,
)

parametrize_flow_sets = pytest.mark.parametrize("name", ["square", "ranking", "one row", "acyclic"])
parametrize_non_entropic_potentials = pytest.mark.parametrize(
    "potential", ["euclidean", "tsallis", "log_barrier", "hybrid"]
)
X = sympy.Symbol("x")


@pytest.fixture
def _generic_refinement_disabled(monkeypatch):
    def refine_explicit_set_only(problem, *_):
        assert isinstance(problem.actions, cb.Explicit)
        return run_refinement(problem, *_)

    run_refinement = refinement._run_newton_refinement
    monkeypatch.setattr(refinement, "_run_newton_refinement", refine_explicit_set_only)


@parametrize_flow_sets
@pytest.mark.parametrize(
    "potential",
    [*list(POTENTIALS)[1:], X * sympy.log(X) + (1 - X) * sympy.log(1 - X), sympy.exp(X)],
    ids=str,
)
@pytest.mark.usefixtures("_generic_refinement_disabled")
def test_flow_certificate_matches_explicit_set_for_each_potential(name, potential):
    (actions, rows), rng = SMALL_CASES[name], np.random.default_rng(11)
    for regime in REGIMES:
        log_y = np.minimum(sample_log_point(rng, actions, regime), -1e-9)
        p, expected = (
            cb.project(a, log_y=log_y, potential=potential) for a in (actions, cb.Explicit(rows))
        )
        assert_close(p.x, expected.x, 1e-311 if p.potential.is_legendre_at_zero else TOLERANCE)
        assert_valid_decomposition(p)
        certificate, reference = p.certify(20), expected.certify(40)
        assert all(
            np.less_equal(certificate.lower, reference.upper)
            & np.less_equal(reference.lower, certificate.upper)
        )


@parametrize_non_entropic_potentials
@pytest.mark.parametrize("columns", [35, 37])
def test_planted_solution_is_recovered_above_1000_dimensions(columns, potential):
    # x is a mixture of matchings, and f'(y) is f'(x) minus a constant in each row.
    actions, f, rng = cb.Matchings(35, columns), POTENTIALS[potential], np.random.default_rng(12)
    offsets = (np.arange(columns) - np.arange(35)[:, None]) % columns
    x = rng.dirichlet(np.full(columns, 0.2))[offsets]
    theta = f.slope(x, np.log(x)) - rng.uniform(0, 9, (35, 1))
    if f.inverse is None:
        y = find_root(lambda t, s: f.slope(np.exp(t), t) - s, (-300, -1e-9), args=(theta,)).x
    p = cb.project(actions, (f.inverse(theta) if f.inverse else np.exp(y)).ravel(), potential=f)
    assert_close(p.x, x.ravel(), 0 if f.is_legendre_at_zero else TOLERANCE)
    assert_close(
        p.x, np.array(p.certify(20).lower, float), 0 if f.is_legendre_at_zero else TOLERANCE
    )


@parametrize_non_entropic_potentials
@pytest.mark.usefixtures("_generic_refinement_disabled")
def test_projection_converges_with_degenerate_column_constraints(potential):
    actions, rng = cb.Matchings(7, 8), np.random.default_rng(13)
    for _ in range(15):
        face = np.mean([actions.best_action(rng.normal(size=56)) for _ in range(2)], axis=0)
        y = np.minimum(face + 10 ** -rng.uniform(15, 18), 1 - 2.0**-53)
        np.testing.assert_allclose(cb.project(actions, y, potential=potential).x, face, atol=1e-11)


@parametrize_flow_sets
@pytest.mark.parametrize("potential", ["tsallis", "log_barrier", "hybrid"])
def test_power_potentials_match_explicit_set_below_float64_range(name, potential):
    actions, rows = SMALL_CASES[name]
    log_y = np.random.default_rng(16).uniform(-2000, 0, actions.d)
    p, expected = (
        cb.project(a, log_y=log_y, potential=potential) for a in (actions, cb.Explicit(rows))
    )
    np.testing.assert_allclose(p.log_x, expected.log_x, rtol=1e-14, atol=TOLERANCE)


@pytest.mark.usefixtures("_generic_refinement_disabled")
def test_rectangular_matching_is_certified_with_tiny_column_excess():
    actions, rng = cb.Matchings(8, 9), np.random.default_rng(19)
    for _ in range(25):
        face = np.mean([actions.best_action(rng.normal(size=72)) for _ in range(3)], axis=0)
        p = cb.project(actions, face + 1e-237 * rng.random(72))
        assert_close(p.x, np.array(p.certify(20).lower, float))


@pytest.mark.parametrize("name", ["square", "ranking", "one row"])
@pytest.mark.parametrize("regime", REGIMES)
def test_matchings_sampled_without_decomposition_have_mean_x(name, regime, monkeypatch):
    monkeypatch.setattr(matchings, "_MAX_CACHED_ENTRIES", 0)
    (actions, rows), rng, n = SMALL_CASES[name], np.random.default_rng(20), 3000
    p = cb.project(actions, log_y=sample_log_point(rng, actions, regime))
    samples = np.array([p.sample(rng) for _ in range(n)])
    assert {*map(tuple, samples)} <= {*map(tuple, rows)}
    assert binom.cdf(samples.sum(axis=0), n, p.x).min() > 1e-6
    assert binom.sf(samples.sum(axis=0) - 1, n, p.x).min() > 1e-6


def test_explicit_set_supports_barrier_projection_with_zero_coordinates():
    f, y = X**2 + (1 - X) * sympy.log(1 - X), [0.99, 0.9, 1e-3, 0.2]
    p, expected = (cb.project(a, y, potential=f) for a in (cb.Explicit(np.eye(4)), cb.MSets(4, 1)))
    assert (expected.x == 0).any()
    assert_close(p.x, expected.x, TOLERANCE)


@pytest.mark.parametrize(("rows", "columns", "power"), [(19, 22, 0.5), (30, 31, 1)])
def test_banded_matching_with_nearly_active_columns_matches_certificate(rows, columns, power):
    i, j = np.indices((rows, columns))
    p = cb.project(cb.Matchings(rows, columns), log_y=-22.5 * abs(i - j).ravel() ** power)
    assert_close(p.x, np.array(p.certify(15).lower, float))
    assert_valid_decomposition(p)


@pytest.mark.parametrize("potential", ["tsallis", "log_barrier", "hybrid"])
@pytest.mark.usefixtures("_generic_refinement_disabled")
def test_power_potentials_match_certificate_with_nearly_active_columns(potential):
    actions, rng, (i, j) = cb.Matchings(4, 5), np.random.default_rng(21), np.indices((4, 5))
    points = [np.exp(-shift - 90 * abs(i - j).ravel() ** k) for shift in (1, 300) for k in (0.5, 1)]
    for _ in range(150):
        face = np.mean([actions.best_action(rng.normal(size=20)) for _ in range(3)], axis=0)
        points.append(np.minimum(face + 1e-7 * rng.random(20), 1 - 1e-9))
    for y in points:
        p = cb.project(actions, y, potential=potential)
        assert_close(p.x, np.array(p.certify(15).lower, float))


def test_gradient_overflow_does_not_cause_false_convergence():
    # All gradients are near -1e270, so a long step can overflow one.
    actions, rng = cb.Matchings(16, 19), np.random.default_rng(17)
    for _ in range(10):
        p = cb.project(actions, np.exp(rng.normal(size=actions.d) - 622), potential="log_barrier")
        assert_close(p.x, np.array(p.certify(15).lower, float))


@parametrize_non_entropic_potentials
@pytest.mark.parametrize("name", ["square", "ranking", "acyclic"])
def test_flow_checker_rejects_perturbed_node_potentials(name, potential, monkeypatch):
    def enclose_with_perturbations(f, theta, forest, p, x, digits):
        for v in forest.non_root_nodes:
            perturbed = p.copy()
            perturbed[v] -= 10.0 ** (3 - digits)
            enclosures.append(original_enclose(f, theta, forest, perturbed, x, digits))
        return original_enclose(f, theta, forest, p, x, digits)

    actions, original_enclose, enclosures = SMALL_CASES[name][0], checker.verify_flow_witness, []
    y = np.random.default_rng(18).uniform(0.4, 0.5, actions.d)
    monkeypatch.setattr(checker, "verify_flow_witness", enclose_with_perturbations)
    cb.project(actions, y, potential=potential).certify(20)
    assert enclosures
    assert not any(enclosures)


def test_flow_checker_rejects_forest_with_extra_roots():
    # With every node as a root there is no subtree, so no imbalance would be measured.
    actions, theta = cb.Matchings(2, 2), np.full(4, arb(-3))
    forest, p = MaxSpanningForest(actions, np.zeros(4), [0, 1, 2, 3]), np.full(4, arb(0))
    potential = POTENTIALS["negentropy"]
    assert checker.verify_flow_witness(potential, theta, forest, p, np.exp(theta), 10) is None


@parametrize_non_entropic_potentials
def test_warm_started_core_matches_column_generation(potential):
    actions, f, rng = build_grid_paths(5), POTENTIALS[potential], np.random.default_rng(14)
    core, log_x = actions.core(f), np.empty(actions.d)
    for y in rng.uniform(0.01, 1, (5, actions.d)):
        assert core.project(f.slope(y, np.log(y)), compile_potential(f), log_x) < TOLERANCE
        expected = ActionSet.minimise(actions, f, f.slope(y, np.log(y)), None)
        assert_close(
            np.exp(log_x), np.exp(expected.log_x), 0 if f.is_legendre_at_zero else TOLERANCE
        )
