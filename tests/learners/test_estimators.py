"""Each learner's steps and estimates, against independent implementations of the definitions."""

from itertools import combinations

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import laplace

import combband as cb
from combband.experiments.published import grid_paths
from combband.learners.exp3 import compute_mixture
from combband.potentials import POTENTIALS

PAIRS = cb.Explicit([[i in pair for i in range(4)] for pair in combinations(range(4), 2)])
Y = np.array([1.0, 0.3, 0.7, 0.9])


def record_rounds(learner, actions, losses, seed=0):
    records = []
    cb.simulate(learner, actions, cb.Table(losses), len(losses), seed=seed, watch=records.append)
    return records


def assert_zero_mean(residuals):
    """Martingale differences: each column's mean is within 4.5 standard errors of 0."""
    residuals = np.array(residuals)
    assert (np.abs(residuals.sum(axis=0)) <= 4.5 * np.sqrt((residuals**2).sum(axis=0))).all()


@pytest.mark.parametrize("actions", [cb.MSets(4, 2), cb.AtMost(4, 2), PAIRS], ids=repr)
def test_osmd_samples_with_mean_x_and_estimates_without_bias(actions):
    records = record_rounds(cb.OSMD(eta=3e-4), actions, np.tile(Y, (6000, 1)))
    assert_zero_mean([record.action - np.exp(record.before["log_x"]) for record in records])
    assert_zero_mean([record.estimate - Y for record in records])


@pytest.mark.parametrize("potential", POTENTIALS)
@pytest.mark.parametrize("actions", [cb.MSets(6, 3), cb.AtMost(4, 2)], ids=repr)
@pytest.mark.parametrize("eta", [0.02, 0.7])
def test_osmd_update_equals_the_projection(actions, potential, eta):
    """The explicit set's active-set solver shares nothing with the m-set routines."""
    rows, f = cb.Explicit(actions.listed(100)), POTENTIALS[potential]
    losses = np.random.default_rng(0).random((300, actions.d)) * np.linspace(0, 1, actions.d)
    for record in record_rounds(cb.OSMD(potential, eta), actions, losses)[
        : 8 if f.barrier else None : 3
    ]:
        log_x = record.before["log_x"]
        theta = f.regularise_barrier(2.0**-51).slope(np.exp(log_x), log_x) - eta * record.estimate
        assert record.estimate * np.exp(log_x) == pytest.approx(
            record.action * record.losses, rel=1e-12
        )
        expected = np.exp(rows.minimise(f, theta, None).log_x)
        assert np.exp(record.after["log_x"]) == pytest.approx(
            expected, rel=1e-9, abs=1e-12 * (not f.is_legendre_at_zero)
        )


@pytest.mark.parametrize("actions", [cb.MSets(4, 2), PAIRS], ids=repr)
def test_osmd_recovers_from_underflow(actions):
    agent = cb.OSMD(eta=500.0).start(actions, 1000)
    agent.play(np.tile([1, 0, 0, 0], (20, 1)))
    assert agent.get_state()["log_x"][0] < -900
    played = agent.play(np.tile([0, 1, 1, 1], (300, 1)))
    assert np.exp(agent.get_state()["log_x"]).sum() == pytest.approx(2, rel=1e-9)
    assert played[-50:, 0].all()


def compute_top_two_probabilities(cost):
    """P(at most one other item costs less), by quadrature over the item's own noise."""

    def compute_integrand(z, i):
        smaller_probabilities = laplace.cdf(cost[i] + z - np.delete(cost, i))
        return (
            laplace.pdf(z)
            * np.prod(1 - smaller_probabilities)
            * (1 + (smaller_probabilities / (1 - smaller_probabilities)).sum())
        )

    return np.array(
        [quad(compute_integrand, -25, 25, (i,), points=cost - cost[i])[0] for i in range(4)]
    )


@pytest.mark.parametrize("actions", [cb.MSets(4, 2), PAIRS], ids=repr)
@pytest.mark.parametrize("counters", ["shared", "independent"])
def test_ftpl_estimate_has_the_expected_truncation_bias(actions, counters):
    """E Yhat_i = (1 - (1 - P_i)^beta) y_i. Negligible losses keep P constant."""
    agent = cb.FTPL(eta=0.1, beta=3, counters=counters).start(actions, 1)
    agent.play(np.tile([1, 0.5, 0, 0], (30, 1)))
    probabilities, tiny = (
        compute_top_two_probabilities(0.1 * agent.get_state()["cumulative"]),
        1e-12 * Y[None],
    )
    played, estimates = [], []
    for _ in range(10_000):
        played.append(agent.play(tiny)[0])
        estimates.append(agent.get_state()["estimate"] / tiny[0])
    played, estimates = np.array(played), np.array(estimates).round()
    mean = 1 - (1 - probabilities) ** 3
    assert mean.min() < 0.7  # so that an unbiased estimate would fail
    assert_zero_mean(played - probabilities)
    assert_zero_mean(estimates - mean)
    # One stream cannot give three items at once, so it correlates the counters of a pair.
    pair = estimates[(played[:, 1] & played[:, 2]) == 1][:, 1:3]
    score = np.corrcoef(pair.T)[0, 1] * np.sqrt(len(pair))
    assert score < -4.5 if counters == "shared" else abs(score) < 4.5


def test_ftpl_on_msets_handles_estimates_that_overflow_exp():
    agent = cb.FTPL(eta=200.0, beta=1).start(cb.MSets(5, 2), 1)
    for y in np.random.default_rng(0).random((200, 1, 5)):
        cost = 200 * agent.get_state()["cumulative"]
        action = agent.play(y)[0] == 1
        assert cost[action].max() < cost[~action].min() + 30  # Laplace noise is under 15


def test_ftpl_estimate_is_unbiased_with_many_pending_items():
    agent = cb.FTPL(eta=1e-12, beta=100).start(cb.MSets(400, 100), 1)
    agent.play(np.ones((200, 400)))
    assert agent.get_state()["cumulative"].mean() / 200 == pytest.approx(
        1, abs=0.03
    )  # 5 deviations


@pytest.mark.parametrize(
    "actions", [grid_paths(2), cb.Explicit([[0, 1, 1, 0], [0, 1, 0, 1], [0, 1, 1, 1]])], ids=repr
)
def test_exp3_matches_its_definition_on_a_rank_deficient_set(actions):
    design, scores = cb.Exp3().design(actions), 0
    rows = design.rows.astype(float)
    assert np.linalg.matrix_rank(rows) < actions.d
    records = record_rounds(cb.Exp3(), actions, np.random.default_rng(0).random((1500, actions.d)))
    for record in records:
        eta, gamma = record.tuning.eta, record.tuning.gamma
        weights = np.exp(-eta * scores + np.zeros(len(rows)))
        distribution = (1 - gamma) * weights / weights.sum() + gamma * design.weights
        inverse = np.linalg.pinv(rows.T * distribution @ rows, 1e-10)
        estimate = inverse @ record.action * (record.action @ record.losses) / actions.m
        assert np.allclose(record.before["law"], distribution, rtol=1e-9, atol=0)
        assert np.allclose(record.estimate, estimate, rtol=0, atol=1e-9)
        scores = scores + rows @ estimate
    assert_zero_mean(
        [(rows == record.action).all(axis=1) - record.before["law"] for record in records]
    )
    assert_zero_mean([rows @ (record.estimate - record.losses / actions.m) for record in records])


@pytest.mark.parametrize(("k", "d"), [(2, 1), (3, 9), (30, 5), (60, 12), (500, 15), (40, 60)])
def test_design_maximum_leverage_equals_the_rank(k, d):
    rows = np.vstack([np.zeros(d), np.ones(d), np.random.default_rng(k).random((k, d)) < 0.3])
    design = cb.Exp3().design(cb.Explicit(rows))
    a, rank = design.rows.astype(float), np.linalg.matrix_rank(rows)
    leverage = (a @ np.linalg.pinv(a.T * design.weights @ a, 1e-10) * a).sum(axis=1)
    assert design.weights.min() >= 0
    assert design.weights.sum() == pytest.approx(1, abs=1e-14)
    assert leverage.max() <= design.g <= rank + 1e-6


def test_exp3_rejects_a_set_above_the_action_limit():
    with pytest.raises(ValueError, match="the limit is 50,000"):
        cb.Exp3().start(cb.Matchings(9, 9), 10)
    cube = cb.Oracle(4, lambda loss: loss < 0)
    with pytest.raises(ValueError, match="the limit is 15"):
        cb.Exp3(limit=15).start(cube, 10)
    assert cb.Exp3(limit=16).tune(cube, 10).k == 16


def test_large_log_weights_do_not_overflow():
    distribution = np.empty(2)
    compute_mixture(np.array([1000.0, 999.0]), np.full(2, 0.5), 0.0, distribution)
    assert distribution == pytest.approx([0.731059, 0.268941], abs=1e-6)


def test_ftrl_iterate_equals_the_regularised_leader():
    for record in record_rounds(
        cb.FTRL("negentropy", eta=0.8), cb.MSets(4, 2), np.tile(Y, (30, 1))
    ):
        leader = cb.project(PAIRS, log_y=-0.8 * record.after["cumulative"] / np.sqrt(record.t + 1))
        assert record.after["log_x"] == pytest.approx(leader.log_x, abs=1e-10)


def test_osmd_refines_a_solution_that_exceeds_the_tolerance(monkeypatch):
    """With tolerance 0 the compiled solver fails, so the run must continue with `project`."""
    agent = cb.OSMD(eta=0.3).start(PAIRS, 10)
    iterate = agent._player.iterate._replace(tolerance=0.0)
    monkeypatch.setattr(agent, "_player", agent._player._replace(iterate=iterate))
    before = agent.get_state()["log_x"]
    agent.play(Y[None])
    expected = cb.project(cb.MSets(4, 2), log_y=before - 0.3 * agent.get_state()["estimate"])
    assert agent.get_state()["log_x"] == pytest.approx(expected.log_x, abs=1e-10)
    assert (agent.play(np.tile(Y, (5, 1))).sum(axis=1) == 2).all()
