"""M-sets, products, oracles and constrained sets, against their own enumeration."""

import itertools
import math
import pickle

import cvxpy as cp
import numba
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment

import combband as cb
from combband._jit.compiled_potential import compile_potential
from combband.potentials import NEGENTROPY, POTENTIALS, TSALLIS
from combband.solvers.sampling.discrete import sample_bernoulli

X = sp.Symbol("x")
WEIGHTS = np.array([5, 4, 3, 3, 2, 12])
EXPLICIT_ROWS = np.random.default_rng(0).random((14, 7)) < 0.4
TRIANGLE = [[1, 1, 0], [0, 1, 1], [1, 0, 1]]


def enumerate_binary_vectors(d, predicate):
    return np.array([a for a in itertools.product([0, 1], repeat=d) if predicate(np.array(a))])


def build_assignment_oracle(n):
    return cb.Oracle(n * n, lambda c: np.eye(n)[linear_sum_assignment(c.reshape(n, n))[1]].ravel())


FAMILIES = {
    "msets": lambda: (cb.MSets(7, 3), enumerate_binary_vectors(7, lambda a: a.sum() == 3)),
    "one of d": lambda: (cb.MSets(4, 1), np.eye(4)),
    "all of d": lambda: (cb.MSets(3, 3), np.ones((1, 3))),
    "at most": lambda: (cb.AtMost(6, 2), enumerate_binary_vectors(6, lambda a: a.sum() <= 2)),
    "cube": lambda: (cb.AtMost(3, 3), enumerate_binary_vectors(3, lambda a: True)),
    "product": lambda: (
        cb.Product(cb.Product(cb.AtMost(2, 1), cb.MSets(1, 1)), cb.Explicit(TRIANGLE)),
        enumerate_binary_vectors(6, lambda a: a[:2].sum() <= 1 and a[2] == 1 and a[3:].sum() == 2),
    ),
    "tasks": lambda: (
        cb.Product(cb.MSets(2, 1), cb.MSets(2, 1), cb.AtMost(2, 1)),
        enumerate_binary_vectors(6, lambda a: a[:2].sum() == a[2:4].sum() == 1 >= a[4:].sum()),
    ),
    "oracle": lambda: (
        cb.Oracle(7, lambda c: EXPLICIT_ROWS[np.argmin(EXPLICIT_ROWS @ c)]),
        EXPLICIT_ROWS,
    ),
    "constrained": lambda: (
        cb.Constrained(6, lambda a: [WEIGHTS @ a <= 8]),
        enumerate_binary_vectors(6, lambda a: WEIGHTS @ a <= 8),
    ),
}
POINT_GENERATORS = {
    "mild": lambda rng, d: rng.normal(size=d),
    "harsh": lambda rng, d: 10 * rng.normal(size=d),
    "extreme": lambda rng, d: rng.uniform(-700, 0, d),
    "tied": lambda rng, d: rng.choice([-600.0, -40.0, -1.0], d),
}


def assert_close(p, values, expected):
    rtol, atol = (1e-11, 1e-311) if p.potential.is_legendre_at_zero else (0, 1e-11)  # the guarantee
    assert_allclose(values, expected, rtol, atol)


def to_row_set(rows):
    return set(map(tuple, np.asarray(rows, dtype=float)))


@pytest.mark.parametrize("family", FAMILIES)
def test_family_attributes_and_oracles_match_enumeration(family):
    (actions, rows), rng = FAMILIES[family](), np.random.default_rng(0)
    assert (actions.d, actions.m) == (rows.shape[1], rows.sum(axis=1).max())
    assert len(actions.items) == actions.d
    assert to_row_set(actions.listed(100)) == to_row_set(rows)
    assert actions.count() == len(to_row_set(rows))
    assert actions.free.tolist() == cb.Explicit(rows).free.tolist()
    free = rows[:, actions.free].astype(int).astype(object)
    for _ in range(5):
        loss = rng.integers(-3, 4, actions.d)
        assert actions.best_action(loss) @ loss == (rows @ loss).min()
        cost = [int(c) * 10 ** int(rng.choice([0, 40, 80])) for c in loss[actions.free]]
        assert actions.exact_best(cost).astype(object) @ cost == min(free @ cost)


@pytest.mark.parametrize("potential", POTENTIALS)
@pytest.mark.parametrize("family", FAMILIES)
def test_family_projection_matches_explicit_set(family, potential):
    (actions, rows), rng, p = FAMILIES[family](), np.random.default_rng(1), None
    for regime in POINT_GENERATORS:
        log_y = POINT_GENERATORS[regime](rng, actions.d)
        log_y = -np.logaddexp(0, -log_y) if potential == "hybrid" else log_y
        expected = cb.project(cb.Explicit(rows), log_y=log_y, potential=potential).certify(30)
        p = cb.project(actions, log_y=log_y, potential=potential, start=p)
        weights, vertices = p.decompose()
        assert_close(p, [p.x, weights @ vertices], np.array([expected.lower] * 2, dtype=float))
        assert len(weights) <= actions.d + 1
        assert weights.min() > 0
        assert to_row_set([*vertices, p.sample(rng)]) <= to_row_set(rows)
        certificate = p.certify(25)
        assert all(
            map(
                lambda a, b: a <= b,
                certificate.lower + expected.lower,
                expected.upper + certificate.upper,
            )
        )


@pytest.mark.parametrize("potential", [*POTENTIALS, X * sp.log(X) + X**2], ids=str)
@pytest.mark.parametrize("family", ["msets", "at most", "product"])
def test_cvxpy_solution_matches_default_method(family, potential):
    from combband.projection.cvxpy_backend import solve_with_cvxpy

    actions, _ = FAMILIES[family]()
    y = np.random.default_rng(2).uniform(0.05, 0.95, actions.d)
    p = cb.project(actions, y, potential=potential)
    conic_solution = solve_with_cvxpy(actions, p.potential, p.problem.compute_theta()[0])
    assert_allclose(conic_solution, p.x[actions.free], atol=1e-3)  # a conic solver's error
    assert_close(p, cb.project(actions, y, potential=potential, method="cvxpy").x, p.x)


@pytest.mark.parametrize("family", ["msets", "at most", "product", "oracle"])
def test_samples_have_mean_x(family):
    (actions, _), rng = FAMILIES[family](), np.random.default_rng(3)
    p = cb.project(actions, log_y=rng.normal(size=actions.d) - 1.5)
    mean = np.mean([p.sample(rng) for _ in range(5000)], axis=0)
    assert (np.abs(mean - p.x) <= 4 * np.sqrt(p.x * (1 - p.x) / 5000) + 1e-11).all()


def test_msets_samples_always_include_item_with_probability_one():
    p, rng = cb.project(cb.MSets(3, 2), [1, 0.6, 0.4]), np.random.default_rng(0)
    draws = np.array([p.sample(rng) for _ in range(5000)])
    assert to_row_set(draws) == {(1, 1, 0), (1, 0, 1)}
    assert draws[:, 1].mean() == pytest.approx(0.6, abs=4 * math.sqrt(0.24 / 5000))


def test_bernoulli_frequency_matches_small_probability():
    rng = np.random.default_rng(0)
    assert sum(sample_bernoulli(1e-3, rng) for _ in range(50_000)) == pytest.approx(
        50, abs=4 * math.sqrt(50)
    )


@pytest.mark.parametrize("shift", [-1000, 2.0**52])
def test_msets_projection_is_shift_invariant_below_float64_range(shift):
    p = cb.project(cb.MSets(4, 2), log_y=np.array([900, 0, 0, -1e9]) + shift)
    assert_allclose(p.log_x, np.array([math.log(2), 0, 0, -1e9]) - math.log(2), rtol=1e-15)
    assert p.certify(5).decimals()[0][3].endswith("e-434294483")  # -1e9 / log 10 - log10 2


def test_large_decomposition_is_sparse_and_accurate():
    actions = cb.Product(cb.MSets(1, 1), cb.MSets(5000, 3), cb.AtMost(4, 2))
    p = cb.project(actions, log_y=np.random.default_rng(0).uniform(-600, 0, actions.d))
    weights, vertices = p.decompose()
    assert vertices.nnz <= 6 * len(weights)
    assert (vertices[:, 1:5001].sum(axis=1) == 3).all()
    assert_close(p, weights @ vertices, p.x)


@pytest.mark.parametrize("potential", ["negentropy", "euclidean", "tsallis"])
def test_oracle_projection_is_certified_without_enumeration(potential):
    oracle = cb.Oracle(24, lambda c: np.argsort(np.argsort(c)) < 9)  # 1.3 million actions
    log_y = 3 * np.random.default_rng(0).normal(size=24)
    certificate, expected = (
        cb.project(actions, log_y=log_y, potential=potential).certify()
        for actions in (oracle, cb.MSets(24, 9))
    )
    assert all(
        map(
            lambda a, b: a <= b,
            certificate.lower + expected.lower,
            expected.upper + certificate.upper,
        )
    )


@pytest.mark.parametrize("potential", ["negentropy", "tsallis"])
def test_oracle_with_equality_constraints_is_accurate_on_extreme_inputs(potential):
    log_y = np.random.default_rng(0).uniform(-700, 0, 36)
    p = cb.project(build_assignment_oracle(6), log_y=log_y, potential=potential)
    assert_close(p, p.x, np.array(p.certify(20).lower, dtype=float))


def test_constrained_projects_onto_integer_hull():
    actions = cb.Constrained(2, lambda a: [cp.sum(a) <= 1.5])
    assert_allclose(cb.project(actions, [0.7, 0.7]).x, 0.5, rtol=1e-11)


def run_core_round(core, theta, kernel, log_x, rng, best, sampled_action):
    error = core.project(theta, kernel, log_x)
    core.best(theta, best)
    core.sample(log_x, rng, sampled_action)
    return error


@pytest.mark.parametrize(
    ("family", "potential", "run_round"),
    [
        ("msets", TSALLIS, run_core_round),
        ("product", NEGENTROPY, run_core_round),
        ("tasks", NEGENTROPY, numba.njit(run_core_round)),
        ("oracle", TSALLIS, numba.njit(run_core_round)),
    ],
)
def test_core_matches_its_action_set(family, potential, run_round):
    (actions, rows), rng = FAMILIES[family](), np.random.default_rng(0)
    core, d = actions.core(potential), len(actions.free)
    log_x, (best, sampled_action) = np.empty(d), np.empty((2, d), np.uint8)
    for _ in range(3):
        p = cb.project(actions, rng.random(actions.d), potential=potential)
        theta = p.problem.compute_theta()[0]
        assert (
            run_round(core, theta, compile_potential(potential), log_x, rng, best, sampled_action)
            < 1e-11
        )
        assert_close(p, np.exp(log_x), p.x[actions.free])
        assert best @ theta == pytest.approx((rows[:, actions.free] @ theta).min(), abs=1e-12)
        assert tuple(actions.insert_fixed_items(sampled_action)) in to_row_set(rows)


@pytest.mark.parametrize(
    ("expression", "builtin"),
    [
        (X * sp.log(X) - X, "negentropy"),
        (0.5 * X**2, "euclidean"),
        (-2 * sp.sqrt(X), "tsallis"),
        (-sp.log(X) / 3, "log_barrier"),
        (-sp.sqrt(X) + (1 - X) * sp.log(1 - X) / 4, cb.hybrid(0.25)),
    ],
    ids=str,
)
def test_symbolic_potential_matches_equivalent_builtin(expression, builtin):
    y = [0.9, 1e-9, 0.3, 0.5, 1e-3, 0.02, 1e-40]
    for actions in cb.MSets(7, 3), cb.Explicit(EXPLICIT_ROWS):
        p = pickle.loads(pickle.dumps(cb.project(actions, y, potential=expression)))
        assert_close(p, p.x, cb.project(actions, y, potential=builtin).x)


@pytest.mark.parametrize(
    "f", [-(X**0.3), X**1.5, X**3, sp.exp(X), X * sp.log(X) + (1 - X) * sp.log(1 - X)], ids=str
)
def test_symbolic_potential_gives_constant_gradient_on_simplex(f):
    y = [0.5, 0.4, 0.3]
    for actions in cb.MSets(3, 1), cb.Explicit(np.eye(3)):
        x = cb.project(actions, y, potential=f).x
        gradient = [
            float(f.diff(X).subs(X, a) - f.diff(X).subs(X, b)) for a, b in zip(x, y, strict=True)
        ]
        assert_allclose([x.sum(), *gradient], [1] + gradient[:1] * 3, rtol=1e-10)


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: cb.MSets(3, 4), "1 <= m <= d"),
        (lambda: cb.AtMost(3, 0), "at least 1"),
        (lambda: cb.MSets(3.0, 1), "integer"),
        (lambda: cb.Product(), "Product"),
        (lambda: cb.Product([[1, 0]]), "factor"),
        (lambda: cb.Oracle(3, np.argmin), "best_action.*0 or 1"),
        (lambda: cb.Oracle(3, lambda c: c > 0), "best_action.*loss"),
        (lambda: cb.Oracle(40, lambda c: c < 0).listed(50), r"\b50\b"),
        (lambda: cb.Constrained(2, lambda a: [cp.sum(a) == 0.5]), "empty"),
        (lambda: cb.Constrained(2, lambda a: [cp.norm(a) <= 1]), "linear"),
        (lambda: cb.Constrained(2, lambda a: [True]), "cvxpy constraint"),
        (lambda: cb.project(build_assignment_oracle(2), [1] * 4, method="cvxpy"), "cvxpy"),
        (lambda: cb.project(cb.MSets(2, 1), [0.5, 1], potential="hybrid"), "below 1"),
        (lambda: cb.project(cb.MSets(2, 1), [1, 1], potential=X**3 - X**2), "convex"),
        (lambda: cb.project(cb.MSets(2, 1), [1, 1], potential=X * sp.Symbol("t")), "one variable"),
        (lambda: cb.project(cb.MSets(2, 1), [1, 1], potential=-sp.log(1 - X)), "smooth at 1"),
        (lambda: cb.project(cb.MSets(2, 1), [1, -1], potential=X**1.5), "domain"),
    ],
)
def test_invalid_arguments_are_rejected(construct, message):
    with pytest.raises((ValueError, TypeError), match=message):
        construct()
