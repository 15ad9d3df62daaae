"""Simulate a learner in an environment, and record its regret."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from combband._jit.decorators import jit_cached
from combband._utils.parameters import validate_seed
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband._utils.validation import validate_count
from combband.learners.agent import Agent
from combband.learners.base import Learner
from combband.learners.bernoulli_stream import BernoulliStream
from combband.learners.python_learner import AgentAdapter, PythonLearner, adapt_learner
from combband.learners.tuning import Tuning
from combband.sets.base import ActionSet
from combband.simulation.adaptive import AdaptiveStream, remove_inapplicable_bound
from combband.simulation.checkpoints import (
    DEFAULT_CHECKPOINT_COUNT,
    Checkpoints,
    compute_checkpoint_rounds,
)
from combband.simulation.environments import Environment
from combband.simulation.stream_validation import open_stream

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_SIZE = 2**15  # losses sampled per block; small enough for the CPU cache
_FUSED_BLOCK_LENGTH = 2**20  # rounds per call of a loop that stores no losses
_BLOCK_SECONDS = 0.05  # if progress is reported, blocks grow only while they take less time


@dataclass(frozen=True, eq=False)
class SimulationResult:
    """The regret of independent runs, as returned by `simulate`.

    Attributes
    ----------
    rounds
        The checkpoints, in increasing order. The last is the horizon.
    regret
        regret[r, c] is the loss of run r in the first rounds[c] rounds, minus that of the best
        fixed action in them. Both use the mean losses if the environment provides them.
    tuning
        The learner's parameters.
    """

    rounds: IndexArray
    regret: FloatArray
    tuning: Tuning

    @property
    def bound(self) -> float | None:
        """The bound on the expected regret at the horizon, or None if no theorem applies."""
        return self.tuning.bound

    @property
    def theorem(self) -> str | None:
        """The id of the theorem that proves `bound`, or None."""
        return self.tuning.theorem

    def to_frame(self) -> pd.DataFrame:
        """Return the regret as a long table.

        Returns
        -------
        pandas.DataFrame
            One row for each run and checkpoint, with the columns `run`, `round` and `regret`.
        """
        return create_regret_frame(self.rounds, self.regret)


def create_regret_frame(
    rounds: IndexArray, regret: FloatArray, **constant_columns: str
) -> pd.DataFrame:
    """Return `constant_columns`, `run`, `round` and `regret`, for each run and checkpoint."""
    import pandas as pd

    runs, checkpoint_indices = np.indices(regret.shape).reshape(2, -1)
    columns = {"run": runs, "round": rounds[checkpoint_indices], "regret": regret.ravel()}
    return pd.DataFrame({**constant_columns, **columns})


@dataclass(frozen=True, eq=False)
class RoundEvent:
    """The argument of `watch` after each round. The callback may keep or modify the arrays.

    Attributes
    ----------
    run
        The index of the run, from 0.
    t
        The round, from 1.
    action, losses, means
        The 0/1 action, the losses and their means, with one entry for each item of the action set.
    estimate
        The learner's loss estimate for `items`, or None if it has none.
    before, after
        `Agent.get_state()` before and after the round, for `items`. Empty for a plain-Python
        agent that has no such method.
    items
        The indices of the items that the learner tracks: the free items, or all items for Exp3
        and plain-Python learners.
    tuning
        The learner's parameters.
    """

    run: int
    t: int
    action: FloatArray
    losses: FloatArray
    means: FloatArray
    estimate: FloatArray | None
    before: dict[str, FloatArray]
    after: dict[str, FloatArray]
    items: IndexArray
    tuning: Tuning


type RoundCallback = Callable[[RoundEvent], object]


def simulate(
    learner: Learner | PythonLearner,
    actions: ActionSet,
    environment: Environment,
    horizon: int,
    runs: int = 1,
    seed: int = 0,
    jobs: int = 1,
    *,
    checkpoints: Checkpoints = DEFAULT_CHECKPOINT_COUNT,
    watch: RoundCallback | None = None,
) -> SimulationResult:
    """Simulate independent runs of a learner, and return their regret.

    Parameters
    ----------
    learner
        The algorithm and its parameters, such as ``OSMD()``; or any object whose
        ``start(actions, horizon, seed)`` returns one with ``select()`` and ``update(feedback)``.
        Its attribute `feedback` may be "semi-bandit", the default, "bandit" or "full".
    actions
        The action set.
    environment
        The loss generator, such as ``Bernoulli(mean_losses)``.
    horizon
        The number of rounds in each run.
    runs
        The number of runs.
    seed
        A non-negative integer. With the same seed, all learners receive the same losses.
    jobs
        The number of processes, or -1 for all cores. The result does not depend on it.
    checkpoints
        The rounds at which regret is recorded: a number of evenly spaced rounds, ``{"log": count}``
        for log-spaced ones, or a list. A count is capped at `horizon`, which is always included.
    watch
        Called with a `RoundEvent` after each round; requires ``jobs=1``. An exception from it
        stops the simulation. The losses of round t are requested after it returns for round
        t - 1, so an environment that shares state with it can adapt. Otherwise it does not
        affect the result.

    Returns
    -------
    SimulationResult
        The regret of each run at each checkpoint, and the proved bound. There is no bound for
        a plain-Python learner or an `Adaptive` environment.

    Raises
    ------
    TypeError
        If an argument has the wrong type.
    ValueError
        If an argument is out of range, the environment's losses are invalid for `actions`, or a
        plain-Python learner selects a vector that is not an action.
    ArithmeticError
        If the learner's solver fails.
    ChildProcessError
        If a worker process terminates unexpectedly.

    Examples
    --------
    >>> import combband as cb
    >>> environment = cb.Bernoulli([0.2, 0.4, 0.6, 0.8])
    >>> simulate(cb.OSMD(), cb.MSets(4, 2), environment, 50, runs=3, checkpoints=5).regret.shape
    (3, 5)
    """
    _require_environment(environment)
    tuning = remove_inapplicable_bound(
        adapt_learner(learner).tune(actions, horizon), type(environment)
    )
    rounds = compute_checkpoint_rounds(horizon, checkpoints)
    indices = range(validate_count(runs, "runs"))
    if jobs != -1:
        validate_count(jobs, "jobs")
    if watch is not None and jobs != 1:
        raise ValueError(f"watch runs in this process, so it needs jobs=1, got jobs={jobs}.")
    arguments = learner, actions, environment, horizon, validate_seed(seed)
    compute_regret = partial(simulate_run, *arguments, checkpoints=rounds, watch=watch)
    if jobs == 1 or runs == 1:
        regret = [compute_regret(run) for run in indices]
    else:
        from combband._utils.parallel import run_locally

        if isinstance(learner, Learner):
            learner.start(actions, horizon)  # compile once; the workers load what is cached on disk
        calls = [(compute_regret, run) for run in indices]
        with closing(run_locally(_compute_indexed_regret, calls, jobs)) as results:
            regret_by_run = dict(results)
        regret = [regret_by_run[run] for run in indices]
    return SimulationResult(rounds, np.array(regret), tuning)


def _compute_indexed_regret(
    compute_regret: Callable[[int], FloatArray], run: int
) -> tuple[int, FloatArray]:
    return run, compute_regret(run)


def simulate_run(
    learner: Learner | PythonLearner,
    actions: ActionSet,
    environment: Environment,
    horizon: int,
    seed: int = 0,
    run: int = 0,
    *,
    checkpoints: Checkpoints = DEFAULT_CHECKPOINT_COUNT,
    watch: RoundCallback | None = None,
    progress: Callable[[int], object] | None = None,
) -> FloatArray:
    """Return row `run` of `simulate`'s regret. Its losses depend on the seed and the run alone.

    `progress` is called with the number of completed rounds, after each block of rounds.
    """
    _require_environment(environment)
    rounds = compute_checkpoint_rounds(horizon, checkpoints)
    spawn_key = (validate_seed(run, "The run"),)
    environment_seed, learner_seed = np.random.SeedSequence(
        validate_seed(seed), spawn_key=spawn_key
    ).spawn(2)
    agent = adapt_learner(learner).start(actions, horizon, learner_seed)
    agent.tuning = remove_inapplicable_bound(agent.tuning, type(environment))
    stream = open_stream(environment, actions, horizon, np.random.default_rng(environment_seed))
    if isinstance(stream, BernoulliStream) and isinstance(agent, Agent):
        regret_from_counts = _compute_regret_from_counts(
            agent, stream, rounds, run, watch, progress
        )
        if regret_from_counts is not None:
            return regret_from_counts

    total_losses, incurred_losses = np.zeros((2, actions.d))
    regret = np.zeros(len(rounds))
    # The environment may depend on what it or `watch` has seen; then no round is requested early.
    is_sequential = watch is not None or isinstance(stream, AdaptiveStream)
    block_length, checkpoint_index = 1 if is_sequential else max(1, _BLOCK_SIZE // actions.d), 0
    for start, stop in _generate_blocks(0, horizon, block_length, progress):
        losses, means = stream(start, stop)
        if watch is None:
            played = agent.play(losses)
        else:
            means = means.copy()  # `watch` may overwrite an array that the stream returned
            played = _play_observed_round(agent, losses, means, run, watch)
        if isinstance(stream, AdaptiveStream):
            stream.record_action(played[0])
        t = start
        while t < stop:
            segment_stop = min(stop, int(rounds[checkpoint_index]))
            _accumulate_losses(
                played, means, t - start, segment_stop - start, total_losses, incurred_losses
            )
            t = segment_stop
            if t == rounds[checkpoint_index]:
                regret[checkpoint_index], checkpoint_index = (
                    _compute_regret(agent.actions, total_losses, incurred_losses),
                    checkpoint_index + 1,
                )
    return regret


def _generate_blocks(
    start: int, stop: int, max_length: int, progress: Callable[[int], object] | None
) -> Iterator[tuple[int, int]]:
    """Yield consecutive ranges of rounds, and call `progress` after each has been played."""
    length = max_length if progress is None else 1
    while start < stop:
        block_stop, start_time = min(start + length, stop), time.monotonic()
        yield start, block_stop
        start = block_stop
        if progress is not None:
            is_fast = time.monotonic() - start_time < _BLOCK_SECONDS
            length = min(4 * length, max_length) if is_fast else max(length // 2, 1)
            progress(start)


def _compute_regret_from_counts(
    agent: Agent,
    stream: BernoulliStream,
    rounds: IndexArray,
    run: int,
    watch: RoundCallback | None,
    progress: Callable[[int], object] | None,
) -> FloatArray | None:
    """Return the regret from pull counts, with no O(d) work per round; None if unsupported."""
    means, regret, pull_counts = stream.means[0], np.zeros(len(rounds)), np.zeros(agent.actions.d)
    play_until = agent.make_fused_loop(stream, pull_counts)
    if play_until is None:
        return None
    best_action = agent.actions.best_action(means)
    for checkpoint_index, stop in enumerate(rounds.tolist()):
        if watch is not None:
            for t in range(agent.rounds, stop):
                pull_counts += _play_observed_round(agent, *stream(t, t + 1), run, watch)[0]
        else:
            for _, block_stop in _generate_blocks(
                agent.rounds, stop, _FUSED_BLOCK_LENGTH, progress
            ):
                play_until(block_stop)
        regret[checkpoint_index] = ((pull_counts - stop * best_action) * means).sum()
    return regret


@jit_cached
def _accumulate_losses(
    played: BitArray,
    means: FloatArray,
    start: int,
    stop: int,
    total_losses: FloatArray,
    incurred_losses: FloatArray,
) -> None:
    """Accumulate each item's mean loss, over all rounds and over those in which it was played."""
    for t in range(start, stop):
        row = min(t, len(means) - 1)
        for i in range(len(total_losses)):
            total_losses[i] += means[row, i]
            incurred_losses[i] += means[row, i] * played[t, i]


def _compute_regret(
    actions: ActionSet, total_losses: FloatArray, incurred_losses: FloatArray
) -> float:
    cost = total_losses[actions.free]
    return (
        float((incurred_losses[actions.free] - actions.find_best_free_action(cost) * cost).sum())
        if len(cost)
        else 0.0
    )


def _play_observed_round(
    agent: Agent | AgentAdapter,
    losses: FloatArray,
    means: FloatArray,
    run: int,
    watch: RoundCallback,
) -> BitArray:
    """Play one round, given as arrays of one row, and pass its event to `watch`."""
    before = agent.get_state()
    played = agent.play(losses)
    after = agent.get_state()
    observations = played[0].astype(float), losses[0].copy(), means[0].copy(), after.get("estimate")
    watch(
        RoundEvent(
            run, agent.rounds, *observations, before, after, agent.items.copy(), agent.tuning
        )
    )
    return played


def _require_environment(environment: Environment) -> None:
    if not isinstance(environment, Environment):
        raise TypeError(
            "environment must be an Environment, such as Bernoulli(mean_losses), Table(losses) or "
            f"Function(losses), got {type(environment).__name__}."
        )
