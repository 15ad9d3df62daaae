"""Check a live run against the proof of its regret bound, and attribute the slack to its steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from combband._utils.typing import FloatArray
from combband._utils.validation import validate_count
from combband.auditing.learner_adapters import AuditAdapter, Exp3Adapter, FTPLAdapter, OSMDAdapter
from combband.learners.base import Learner
from combband.learners.combucb import CombUCB
from combband.learners.exp3 import Exp3
from combband.learners.tuning import Tuning
from combband.numerics.evaluation.arithmetic import use_digits
from combband.sets.base import ActionSet
from combband.simulation.adaptive import Adaptive
from combband.simulation.environments import Environment, Stream
from combband.simulation.simulator import RoundEvent, simulate_run

DIGITS = 35  # `sum_values` discards up to 15, which leaves more than float64 has


class Share(NamedTuple):
    """One step's contribution to bound minus regret, excluding that of its substeps.

    Attributes
    ----------
    step
        The id of the claim.
    meaning
        A description of what the step bounds or discards.
    values
        The contribution in each run, in units of regret.
    is_pathwise
        Whether the step holds on every path. If not, it holds in expectation, and a value may be
        negative.
    is_estimated
        Whether it is estimated from sampled perturbations, and so measured but not enforced.
    """

    step: str
    meaning: str
    values: FloatArray
    is_pathwise: bool
    is_estimated: bool


@dataclass(frozen=True, eq=False)
class Audit:
    """The result of `audit`. In each run, the regret and the shares sum to the bound.

    Attributes
    ----------
    theorem
        The id of the learner's theorem.
    bound
        The right side of the theorem.
    regret
        The regret of each run on the realised losses, against the best fixed action for them.
    shares
        The contribution of each step to bound minus regret.
    enforced
        The ids of the steps that were checked on every path.
    """

    theorem: str
    bound: float
    regret: FloatArray
    shares: tuple[Share, ...]
    enforced: tuple[str, ...]

    def __str__(self) -> str:
        rows = [
            ("regret", self.regret.mean(), ""),
            *((share.step, share.values.mean(), share.meaning) for share in self.shares),
            ("bound", self.bound, ""),
        ]
        width = max(len(name) for name, _, _ in rows)
        return "\n".join(
            f"{name:<{width}} {x:z9.1f}  {meaning}".rstrip() for name, x, meaning in rows
        )


def audit(
    learner: Learner,
    actions: ActionSet,
    environment: Environment,
    horizon: int,
    runs: int = 1,
    seed: int = 0,
) -> Audit:
    """Play the runs of `simulate`, evaluating the steps of the learner's theorem in each round.

    An error in the distribution of the learner's samples violates no pathwise step. It appears
    only in the mean of the shares that are not pathwise.

    Parameters
    ----------
    learner
        A learner that a proved theorem covers: `Exp3`, `OSMD` or `FTPL`.
    actions
        The action set.
    environment
        The source of the losses.
    horizon
        The number of rounds in each run.
    runs
        The number of independent runs.
    seed
        The random seed. The runs are those of `simulate` with the same seed.

    Returns
    -------
    Audit
        The regret, the bound and each step's share of their difference.

    Raises
    ------
    AuditError
        In the first round that violates a pathwise step.
    TypeError
        If `learner` is not a Learner instance.
    ValueError
        If no theorem covers the learner or the environment, the horizon is so short that the bound
        is trivial, or the audit must enumerate more actions than its limit.
    """
    if not isinstance(learner, Learner):
        raise TypeError(f"learner must be a Learner instance, such as OSMD(); got {learner!r}.")
    if isinstance(environment, Adaptive):
        raise ValueError(
            "The theorems do not cover an Adaptive environment, so it cannot be audited."
        )
    tuning = learner.tune(actions, horizon)
    if not tuning.theorem or tuning.bound is None:
        raise ValueError(
            f"No proved theorem covers {learner!r}, so it has no steps to audit. "
            "Exp3(), OSMD() and FTPL() have theorems."
        )
    if tuning.gamma == 1 or (tuning.theorem == "ftpl" and (tuning.eta or 0) * tuning.m > 1):
        raise ValueError(
            f"With a horizon of {horizon} the bound holds only because it exceeds the greatest "
            "possible loss, so it has no steps to audit. Use a longer horizon."
        )
    regret, shares = np.zeros(validate_count(runs, "runs")), []
    for run in range(runs):
        # The steps hold for any comparator. Fixing the best one first lets sums accumulate online.
        losses = _record_losses(actions, environment, horizon, seed, run)
        best_action = actions.best_action(losses.sum(axis=0))
        run_arguments = actions, _RecordedLosses(losses), horizon, seed, run
        with use_digits(DIGITS):
            adapter = _create_adapter(
                learner, actions, tuning, best_action, np.random.default_rng([seed, run])
            )
            simulate_run(learner, *run_arguments, checkpoints=1, watch=adapter.observe_round)
            regret[run], bound = adapter.monitor.compute_regret_and_bound(tuning.bound)
            shares.append(adapter.monitor.compute_shares())
    columns = np.transpose([list(run_shares.values()) for run_shares in shares])
    return Audit(
        tuning.theorem,
        bound,
        regret,
        tuple(
            Share(step.id, step.meaning, values, step.is_pathwise, step.is_estimated)
            for step, values in zip(shares[0], columns, strict=True)
        ),
        tuple(dict.fromkeys(step.id for step in adapter.monitor.steps if step.is_enforced)),
    )


@dataclass(frozen=True, eq=False)
class _RecordedLosses(Environment):
    """Replays a run's losses: a stateful environment would return others on a second call."""

    losses: FloatArray

    def stream(self, actions: ActionSet, horizon: int, rng: np.random.Generator) -> Stream:
        return lambda start, stop: (self.losses[start:stop], self.losses[start:stop])


def _record_losses(
    actions: ActionSet, environment: Environment, horizon: int, seed: int, run: int
) -> FloatArray:
    """Return a run's losses, a row for each round. All learners face the same, so any will do."""
    losses = np.empty((horizon, actions.d))

    def record_round(round: RoundEvent) -> None:
        losses[round.t - 1] = round.losses

    simulate_run(
        CombUCB(), actions, environment, horizon, seed, run, checkpoints=1, watch=record_round
    )
    return losses


def _create_adapter(
    learner: Learner,
    actions: ActionSet,
    tuning: Tuning,
    best_action: FloatArray,
    rng: np.random.Generator,
) -> AuditAdapter:
    match str(tuning.theorem).split(".")[0]:
        case "osmd":
            return OSMDAdapter(actions, tuning, best_action[actions.free])
        case "ftpl":
            return FTPLAdapter(actions, tuning, best_action[actions.free], rng)
        case "exp3" if isinstance(learner, Exp3):
            return Exp3Adapter(actions, tuning, best_action, learner.design(actions))
    raise ValueError(f"The bound of this game comes from {tuning.theorem}, which has no steps.")
