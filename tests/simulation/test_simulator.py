"""Environments, the regret that `simulate` reports, and small runs of the published experiments."""

import math
import tracemalloc

import numpy as np
import pytest

import combband as cb
from combband.experiments import published
from combband.simulation import simulator

ACTIONS, MEANS = cb.MSets(4, 2), [0.2, 0.4, 0.6, 0.9]
ENVIRONMENTS = {
    "bernoulli": cb.Bernoulli(MEANS),
    "phased": cb.Phased([MEANS, MEANS[::-1]]),
    "table": cb.Table(np.random.default_rng(0).random((300, 4))),
    "function": cb.Function(lambda t, rng: rng.random(4) / t),
    "hard": cb.Hard(),
    "correlated": cb.Hard(gap=0.45, correlated=True),
}


def sample_losses(environment, n):
    losses, means = environment.stream(ACTIONS, n, np.random.default_rng(0))(0, n)
    return losses, np.broadcast_to(means, losses.shape)


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_regret_matches_enumeration_of_fixed_actions(name, monkeypatch):
    arguments, events = (cb.FTPL(), ACTIONS, ENVIRONMENTS[name], 257), []
    result = cb.simulate(*arguments)
    monkeypatch.setattr(simulator, "_BLOCK_SIZE", 28)
    assert np.array_equal(cb.simulate(*arguments, watch=events.append).regret, result.regret)
    assert [event.t for event in events] == list(range(1, 258))
    incurred_loss = np.cumsum([event.action @ event.means for event in events])
    best = (np.cumsum([event.means for event in events], axis=0) @ ACTIONS.listed(6).T).min(axis=1)
    assert result.rounds[-1] == 257
    assert result.regret[0] == pytest.approx((incurred_loss - best)[result.rounds - 1], abs=1e-10)


def test_losses_depend_on_run_but_not_on_learner():
    loss_sequences = []
    for learner in cb.OSMD(), cb.Exp3():
        events = []
        cb.simulate(learner, ACTIONS, cb.Hard(), 20, runs=2, seed=3, watch=events.append)
        loss_sequences.append(np.reshape([event.losses for event in events], (2, -1)))
    assert np.array_equal(*loss_sequences)
    assert not np.array_equal(*loss_sequences[0])


def test_result_is_independent_of_worker_count():
    arguments = cb.OSMD(), ACTIONS, cb.Bernoulli(MEANS), 500
    regret = cb.simulate(*arguments, runs=4, seed=5).regret
    assert np.array_equal(cb.simulate(*arguments, runs=4, seed=5, jobs=2).regret, regret)
    assert np.array_equal(simulator.simulate_run(*arguments, 5, 3), regret[3])
    assert len(np.unique(regret, axis=0)) == 4


def test_memory_does_not_grow_with_the_horizon():
    peaks = []
    for horizon in 1, 50_000, 1_000_000:
        tracemalloc.start()
        cb.simulate(cb.OSMD(), ACTIONS, cb.Bernoulli(MEANS), horizon)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("name", ["bernoulli", "phased", "hard", "correlated"])
def test_sample_means_match_reported_means(name):
    losses, means = sample_losses(ENVIRONMENTS[name], 200_000)
    noise = losses - means
    assert 0 <= losses.min() <= losses.max() <= 1
    assert (np.abs(noise.mean(axis=0)) < 4.5 * noise.std(axis=0) / math.sqrt(len(noise))).all()
    if name != "correlated":  # independent of the other items, and of the round before
        correlation = np.corrcoef(np.hstack([noise[1:], noise[:-1]]).T)
        assert np.abs(correlation - np.eye(8)).max() < 4.5 / math.sqrt(len(noise))


def test_phase_boundaries_match_length_and_growth():
    rows = [[0] * 4, [1] * 4]
    expected = [math.floor(math.log(t) / math.log(1.1)) % 10 >= 5 for t in range(1, 10_001)]
    assert sample_losses(cb.Phased(rows), 10_000)[0][:, 0].tolist() == expected
    assert sample_losses(cb.Phased(rows, length=2), 6)[0][:, 0].tolist() == [0, 0, 1, 1, 0, 0]
    assert sample_losses(cb.Phased(rows, growth=10), 1000)[0][-2:, 0].tolist() == [0, 1]


def test_table_is_read_from_file(tmp_path):
    path = tmp_path / "losses.csv"
    path.write_text("a,b\n0.5,1\n0,0.25\n")
    assert cb.Table(path).losses.tolist() == [[0.5, 1], [0, 0.25]]
    path.write_text("a,b\n0.5,1\n0,25\n")
    with pytest.raises(ValueError, match=r"row 3, column 2.*high - low"):
        cb.Table(str(path))


@pytest.mark.parametrize(
    ("create_environment", "message"),
    [
        (lambda: cb.Bernoulli([0.5, 1.2, 0, 0]), "high - low"),
        (lambda: cb.Table([[0, 0, 0, np.nan]]), "high - low"),
        (lambda: cb.Function(lambda t, rng: [0, 0, 0, t / 2]), "round 3 .*high - low"),
        (lambda: cb.Bernoulli([0.5] * 3), "3 items, but the actions have 4"),
        (lambda: cb.Table(np.zeros((4, 4))), "4 rounds, but the horizon is 5"),
        (lambda: cb.Phased([MEANS], length=2, growth=2), "not both"),
        (lambda: MEANS, "such as Bernoulli"),
    ],
)
def test_invalid_environment_is_rejected(create_environment, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cb.simulate(cb.OSMD(), ACTIONS, create_environment(), 5)


def test_regret_matches_kveton_on_small_grid():
    for trial in published.kveton()[:3]:
        assert published.final_regret(trial.run(6))[0] == pytest.approx(trial.published, rel=0.1)


def test_regret_matches_zimmert_table():
    for trial in published.zimmert():
        mean, error = published.final_regret(trial.run(8))
        assert abs(mean - trial.published) <= 3 * math.hypot(error, trial.error)


def test_regret_on_hard_instances_is_below_bound():
    for trial in published.hard(horizon=2000):
        result = trial.run(3)
        assert 0 < result.regret[:, -1].mean() <= result.bound < trial.actions.m * trial.horizon


@pytest.mark.parametrize(
    ("checkpoints", "expected"),
    [
        ({"log": 4}, [1, 10, 100, 1000]),
        ({"log": 1}, [1000]),
        ({"log": 5000}, list(range(1, 1001))),
        ([500, 7, 7], [7, 500, 1000]),
        (np.array([1000]), [1000]),
    ],
)
@pytest.mark.parametrize("learner", [cb.OSMD(), cb.FTPL()], ids=["fused", "blocks"])
def test_log_spaced_and_listed_checkpoints_match_every_round(learner, checkpoints, expected):
    arguments = learner, ACTIONS, cb.Bernoulli(MEANS), 1000
    result = cb.simulate(*arguments, checkpoints=checkpoints)
    assert result.rounds.tolist() == expected
    every_round = cb.simulate(*arguments, checkpoints=1000).regret
    assert np.array_equal(result.regret, every_round[:, result.rounds - 1])


def test_log_spaced_checkpoints_have_the_requested_count():
    for count in range(1, 201):
        assert len(simulator.compute_checkpoint_rounds(200, {"log": count})) == count


@pytest.mark.parametrize("checkpoints", [[0], [11], [1.5], {"lin": 3}, {"log": 0}, "log", 2.0])
def test_invalid_checkpoints_are_rejected(checkpoints):
    with pytest.raises((ValueError, TypeError), match="checkpoints"):
        cb.simulate(cb.OSMD(), ACTIONS, cb.Bernoulli(MEANS), 10, checkpoints=checkpoints)


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_progress_increases_within_a_run_and_does_not_change_it(name):
    arguments, counts = (cb.OSMD(), ACTIONS, ENVIRONMENTS[name], 300), []
    regret = simulator.simulate_run(*arguments, checkpoints=1, progress=counts.append)
    assert np.array_equal(regret, simulator.simulate_run(*arguments, checkpoints=1))
    assert counts == sorted(set(counts))
    assert (counts[0], counts[-1]) == (1, 300)


def test_frame_has_a_row_for_each_run_and_checkpoint():
    result = cb.simulate(cb.OSMD(), ACTIONS, cb.Bernoulli(MEANS), 10, runs=2, checkpoints=2)
    assert result.to_frame().to_dict("list") == {
        "run": [0, 0, 1, 1],
        "round": [5, 10, 5, 10],
        "regret": [*result.regret[0], *result.regret[1]],
    }
