"""Entropic OSMD on m-sets that are large enough to pool their low-probability items."""

import numpy as np
import pytest

import combband as cb
from combband._jit.decorators import jit_cached
from combband.solvers.sampling.systematic import sample_systematic

ACTION_SETS = [cb.MSets(70, 3), cb.MSets(45, 30), cb.AtMost(70, 3), cb.MSets(203, 1)]
parametrize_action_sets = pytest.mark.parametrize("actions", ACTION_SETS, ids=repr)


def make_environment(actions):
    return cb.Bernoulli(np.random.default_rng(0).uniform(0.05, 0.95, actions.d))


def record_rounds(eta, actions, horizon):
    records = []
    result = cb.simulate(
        cb.OSMD(eta=eta), actions, make_environment(actions), horizon, watch=records.append
    )
    return result, records


@jit_cached
def call_sample_systematic(x, u, chosen):
    return sample_systematic(x, u, chosen)


def test_systematic_sampling_selects_the_items_that_cross_an_integer():
    rng, chosen = np.random.default_rng(0), np.empty(40, np.uint32)
    for _ in range(200):  # sixteenths, so that sums are exact and often integers
        x, u = rng.choice([0, 1, 3, 8, 15, 16], 40) / 16, rng.integers(16) / 16
        crossed = np.flatnonzero(np.diff(np.floor(np.cumsum([u, *x]))))
        assert chosen[: call_sample_systematic(x, u, chosen)].tolist() == crossed.tolist()


@parametrize_action_sets
@pytest.mark.parametrize("eta", [0.004, 0.1, 30.0])
def test_each_update_equals_the_projection(actions, eta):
    for record in record_rounds(eta, actions, 600)[1]:
        log_x = record.before["log_x"]
        assert np.allclose(record.estimate * np.exp(log_x), record.action * record.losses, 1e-12, 0)
        expected = cb.project(actions, log_y=log_x - eta * record.estimate)
        assert np.allclose(record.after["log_x"], expected.log_x, rtol=1e-12, atol=1e-11)


@parametrize_action_sets
def test_items_are_played_with_probability_x(actions):
    agent, n = cb.OSMD(eta=0.002).start(actions, 1), 30_000
    agent.play(np.tile(np.random.default_rng(1).random(actions.d), (1200, 1)))
    x = np.exp(agent.get_state()["log_x"])
    played = agent.play(np.zeros((n, actions.d)))  # with no loss, x is constant
    assert set(played.sum(axis=1)) <= set(range(0 if actions.at_most else actions.m, actions.m + 1))
    assert (np.abs(played.mean(axis=0) - x) <= 4.5 * np.sqrt(x * (1 - x) / n) + 1e-12).all()


@parametrize_action_sets
def test_fused_loop_matches_the_watched_simulation(actions):
    watched, records = record_rounds(0.05, actions, 300)
    unwatched = cb.simulate(cb.OSMD(eta=0.05), actions, make_environment(actions), 300)
    assert np.array_equal(unwatched.regret, watched.regret)
    means = records[0].means
    regret = np.cumsum([(record.action - actions.best_action(means)) @ means for record in records])
    assert unwatched.regret[0] == pytest.approx(regret[unwatched.rounds - 1], abs=1e-10)
