"""For each algorithm, the steps from its regret to its bound, and its state as the proof's tables.

Only the steps' ids and coefficients are written here. Their formulas come from the checked claims.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from mpmath import mp

from combband._utils.typing import FloatArray
from combband.auditing.smoothed_maximum import (
    SampledMaximum,
    SmoothedMaximum,
    integrate_maximum_on_msets,
)
from combband.auditing.step_monitor import (
    TOLERANCE,
    AuditError,
    AuditStep,
    StepMonitor,
    build_claim_step,
    build_definition_step,
)
from combband.learners.optimal_design import Design
from combband.learners.tuning import Tuning
from combband.numerics.evaluation.arithmetic import Value, sum_values
from combband.numerics.evaluation.evaluator import Vector
from combband.projection.api import project
from combband.proofs import setting
from combband.proofs.exp3 import estimator, exponential_weights, leverage
from combband.proofs.exp3.leverage import c, gamma
from combband.proofs.ftpl import estimator as ftpl_estimator
from combband.proofs.ftpl import (
    hessian_bound,
    laplace_noise,
    sharp_bounds,
    smoothed_maximum,
    truncation_cost,
)
from combband.proofs.ftpl.truncated_geometric import beta
from combband.proofs.osmd import estimator as osmd_estimator
from combband.proofs.osmd import inexact_bound, mirror_descent
from combband.proofs.setting import b, eta, i, m, n, t
from combband.prover.library.probability import w
from combband.prover.syntax.from_sympy import Expr, to_term
from combband.prover.syntax.sympy_dsl import at
from combband.sets.base import ActionSet
from combband.simulation.simulator import RoundEvent

MAX_ACTIONS = 2000  # the limit when the audit must enumerate the actions
# Extra rows of the action table, outside 1..k: the action played, and the actions that maximise
# the duality gaps of the current and the initial projections.
_PLAYED_ROW, _MAX_GAP_ROW, _INITIAL_MAX_GAP_ROW = -1, -2, -3
_MIN_LOG_COORDINATE = -40  # a coordinate with a smaller logarithm is 0 to within TOLERANCE
_MARTINGALE_MEANING = "a martingale term, with mean 0"


def _to_vector(values: Iterable[Any]) -> Vector:
    return Vector(int(x) if x in (0, 1) else mp.mpf(x) for x in map(float, values))


class AuditAdapter(ABC):
    """An adapter from one run to a StepMonitor. Vectors cover the items that the learner uses."""

    monitor: StepMonitor

    def __init__(self, actions: ActionSet, tuning: Tuning, comparator: FloatArray) -> None:
        self.actions, self.tuning = actions, tuning
        self.theorem = build_claim_step(str(tuning.theorem))
        self.rows = {1: _to_vector(comparator)}
        self.losses = self.estimate = Vector(())
        self.assignment: dict[Expr, Value] = {
            setting.d: tuning.d,
            m: tuning.m,
            setting.k: 1,
            eta: mp.mpf(tuning.eta),
            setting.action: lambda b, i: self.rows[b](i),
            setting.choice: lambda t, w: _PLAYED_ROW,
            setting.y: lambda t, i: self.losses(i),
        }

    def observe_round(self, round: RoundEvent) -> None:
        """Check the next round of the run. Raises AuditError if it violates a step."""
        # The cost 1 - 2a is minimised by the action nearest to a in Hamming distance.
        if (self.actions.best_action(1 - 2 * round.action) != round.action).any():
            raise AuditError("The action set", round.t, f"{round.action} is not an action.")
        self.rows[_PLAYED_ROW] = _to_vector(round.action[round.items])
        self.losses = _to_vector(round.losses[round.items])
        self.estimate = _to_vector(round.after["estimate"])
        self._process_round(round)

    @abstractmethod
    def _process_round(self, round: RoundEvent) -> None:
        """Read the learner's state, and advance the monitor."""


class OSMDAdapter(AuditAdapter):
    """The adapter for OSMD. Each projection is checked at the action with the largest gap."""

    def __init__(self, actions: ActionSet, tuning: Tuning, comparator: FloatArray) -> None:
        super().__init__(actions, tuning, comparator)
        self.iterates: dict[int, Vector] = {}
        is_original = tuning.theorem == "osmd"
        diameter = build_claim_step("osmd.2.hull" if is_original else "osmd.sharp.diameter")
        theorem = self.theorem.with_description(
            "the tuning",
            build_claim_step("osmd.1").with_description(
                "the divergences that mirror descent drops",
                build_claim_step("sampling.regret").with_description(_MARTINGALE_MEANING),
            ),
            diameter.with_description("the diameter of the hull", coefficient=1 / eta),
            build_claim_step("osmd.3").with_description("ignoring the coordinates that grow"),
            build_claim_step("osmd.4").with_description(
                "the local norm, with every loss taken as 1"
            ),
            build_claim_step("osmd.4.mean").with_description(_MARTINGALE_MEANING),
        )
        path_values = {
            mirror_descent.point: at(t, osmd_estimator.current_iterate),
            mirror_descent.losses: at(t, at(i, osmd_estimator.Yhat(t, i, w))),
            mirror_descent.slack: at(t, 0),
            mirror_descent.r: n,
        }
        checks = [
            build_definition_step(osmd_estimator.Yhat(t, i, w)),
            build_claim_step("sampling.feasible"),
            build_claim_step("mirror.gaps", {b: _INITIAL_MAX_GAP_ROW}).select_comparison(0),
            build_claim_step("mirror.gaps", {b: _MAX_GAP_ROW}).select_comparison(1),
            build_claim_step("descent.path", path_values),
        ]
        zero_errors = {inexact_bound.epsilon: lambda t, w: 0, inexact_bound.delta: 0}
        observed: dict[Expr, Value] = {
            osmd_estimator.x: lambda t, i, w: self.iterates[t](i),
            osmd_estimator.Yhat: lambda t, i, w: self.estimate(i),
        }
        assignment = self.assignment | zero_errors | {inexact_bound.fewest: tuning.fewest}
        self.monitor = StepMonitor(theorem, checks, assignment, observed, tuning.n)

    def _process_round(self, round: RoundEvent) -> None:
        old_log_x, new_log_x = round.before["log_x"], round.after["log_x"]
        old_x, new_x = (Vector(map(mp.exp, log_x.tolist())) for log_x in (old_log_x, new_log_x))
        if round.t == 1:
            self.iterates[1] = old_x
            self.rows[_INITIAL_MAX_GAP_ROW] = _to_vector(
                self.actions.find_best_free_action(old_log_x)
            )
        self.iterates = {1: self.iterates[1], round.t: old_x, round.t + 1: new_x}
        step = round.after["estimate"] * float(self.tuning.eta or 0)
        self.rows[_MAX_GAP_ROW] = _to_vector(
            self.actions.find_best_free_action(new_log_x - old_log_x + step)
        )
        # A large negative logarithm has a large absolute rounding error.
        self.monitor.check_round(
            rounding_error=1e-14 * float(abs(old_log_x).sum() + abs(new_log_x).sum())
        )
        # The steps assume that the iterate is in the hull, where a point is its own projection.
        log_y = self.actions.insert_fixed_items(np.maximum(new_log_x, _MIN_LOG_COORDINATE))
        projection = project(self.actions, log_y=log_y)
        distance = abs(projection.x[self.actions.free] - np.exp(new_log_x)).max()
        distance += projection.error_bound
        if not distance <= TOLERANCE:
            raise AuditError("The hull", round.t, f"the iterate lies {distance:.3g} outside it.")


class Exp3Adapter(AuditAdapter):
    """The adapter for Exp3. Its distribution is checked against the proof's definition."""

    def __init__(
        self, actions: ActionSet, tuning: Tuning, comparator: FloatArray, design: Design
    ) -> None:
        super().__init__(actions, tuning, comparator)
        table = design.rows
        self.order = np.argsort((table != comparator).any(axis=1), kind="stable")
        self.table = table[self.order].astype(float)
        self.rows = dict(enumerate(map(_to_vector, self.table), 1))
        self.scores: list[Value] = [0] * len(table)
        self.distribution, self.inverse = Vector(()), list[Vector]()
        untuned = build_claim_step("exp3.sharp.untuned").with_description(
            "dropping the factor 1 - gamma",
            build_claim_step("exp3.sharp.round").with_description(
                "exploration, and a martingale term", coefficient=m
            ),
            build_claim_step("exp3.sharp.path").with_description(
                "the potential of the weights", coefficient=m * (1 - gamma) / eta
            ),
            build_claim_step("exp3.sharp.variance").with_description(
                "the variance, with every loss taken as 1",
                coefficient=m * eta * exponential_weights.kappa,
            ),
        )
        checks = [
            build_definition_step(estimator.P(t, c, w)),
            build_definition_step(estimator.Yhat(t, i, w)),
            build_claim_step("exp3.sharp.range", {b: c}),
        ]
        g = mp.mpf(tuning.g if tuning.theorem == "exp3.sharp" else max(tuning.d, design.g))
        assignment = self.assignment | {
            setting.k: len(table),
            gamma: mp.mpf(tuning.gamma),
            leverage.g: g,
            exponential_weights.reach: g * tuning.eta / tuning.gamma,
            leverage.design: _to_vector(design.weights[self.order]),
            estimator.Q_inverse: lambda t, i, j, w: self.inverse[i - 1](j),
        }
        observed: dict[Expr, Value] = {
            estimator.P: lambda t, b, w: self.distribution(b),
            estimator.Yhat: lambda t, i, w: self.estimate(i),
            estimator.score: lambda t, b, w: self.scores[b - 1],
        }
        theorem = self.theorem.select_comparison(0).with_description(
            "rounding the constant", untuned
        )
        root = untuned if theorem.id == untuned.id else theorem
        self.monitor = StepMonitor(root, checks, assignment, observed, tuning.n)

    def _process_round(self, round: RoundEvent) -> None:
        distribution = round.before["law"][self.order]
        Q = (self.table.T * distribution) @ self.table
        self.distribution = _to_vector(distribution)
        self.inverse = [_to_vector(row) for row in np.linalg.pinv(Q, rtol=1e-12, hermitian=True)]
        self.monitor.check_round()
        X = self.monitor.evaluate_term(to_term(at(c, estimator.X(t, c, w))))
        self.scores = [sum_values([score, X(row)]) for row, score in enumerate(self.scores, 1)]


class FTPLAdapter(AuditAdapter):
    """The adapter for FTPL. F* is integrated under the m-set theorem, and otherwise sampled."""

    def __init__(
        self, actions: ActionSet, tuning: Tuning, comparator: FloatArray, rng: np.random.Generator
    ) -> None:
        super().__init__(actions, tuning, comparator)
        self.totals: dict[int, Vector] = {}
        self.counters: list[int] = []
        compute_smoothed: Callable[[FloatArray], SmoothedMaximum]
        if tuning.theorem == "ftpl.sharp.msets":
            compute_smoothed = partial(integrate_maximum_on_msets, tuning.m)
        else:
            compute_smoothed = SampledMaximum(actions.listed(MAX_ACTIONS)[:, actions.free], rng)
        evaluate_coordinates = lru_cache(8)(lambda point: compute_smoothed(np.array(point)))
        evaluate_vector = lru_cache(8)(
            lambda x: evaluate_coordinates(tuple(float(x(i)) for i in range(1, tuning.d + 1)))
        )
        observed: dict[Expr, Value] = {
            smoothed_maximum.F_star: lambda x: mp.mpf(evaluate_vector(x).value),
            smoothed_maximum.marginal: lambda x, i: mp.mpf(evaluate_vector(x).marginals[i - 1]),
            hessian_bound.joint: lambda x, i, j: mp.mpf(evaluate_vector(x).joint[i - 1, j - 1]),
            ftpl_estimator.Yhat: lambda t, i, w: self.estimate(i),
            ftpl_estimator.Lhat: lambda t, i, w: self.totals[t](i),
        }
        truncation_factor = m if tuning.theorem in ("ftpl", "ftpl.sharp") else 1
        checks = [
            build_claim_step("counters.cut", {truncation_cost.c: truncation_factor}),
            build_definition_step(ftpl_estimator.Yhat(t, i, w)),
            build_claim_step("ftpl.3.divergence"),
        ]
        assignment = self.assignment | {
            beta: tuning.beta,
            ftpl_estimator.K: lambda t, i, w: self.counters[i - 1],
        }
        decomposition = build_claim_step("ftpl.1").with_description(
            _MARTINGALE_MEANING,
            build_claim_step("ftpl.1.path").with_description(
                "the be-the-leader term", coefficient=1 / eta
            ),
        )
        theorem = self.theorem.with_description(
            "the tuning", decomposition, *self._build_bounding_steps()
        )
        self.monitor = StepMonitor(theorem, checks, assignment, observed, tuning.n)

    def _build_bounding_steps(self) -> list[AuditStep]:
        """Return the steps that bound F*(0), the divergences and the bias."""
        theorem_id = str(self.tuning.theorem)
        width_step = build_claim_step("ftpl.2" if theorem_id == "ftpl" else "ftpl.sharp.C")
        width_step = width_step.with_description(
            "the width of the perturbation", coefficient=1 / eta
        )
        if theorem_id == "ftpl.sharp.msets":
            round_values = {
                smoothed_maximum.x: ftpl_estimator.build_score_vector(t - 1),
                laplace_noise.shift: sharp_bounds.scaled_estimate,
            }
            curvature_step = build_claim_step("ftpl.sharp.A.msets", round_values)
        else:
            width_step = replace(width_step, is_estimated=True)
            curvature_step = replace(build_claim_step("ftpl.sharp.B.round"), is_estimated=True)
        if theorem_id == "ftpl":
            return [
                width_step,
                build_claim_step("ftpl.5").with_description(
                    "the curvature of F*, and the counters", coefficient=1 / eta
                ),
                build_claim_step("ftpl.6").with_description("the bias of the truncated counters"),
            ]
        counter_step = build_claim_step(theorem_id.replace("sharp", "sharp.B")).with_description(
            "the counters' variance and bias",
            curvature_step.with_description("the curvature of F*", coefficient=1 / eta),
        )
        return [width_step, counter_step]

    def _process_round(self, round: RoundEvent) -> None:
        before, after = (_to_vector(state["cumulative"]) for state in (round.before, round.after))
        self.totals = {round.t - 1: before, round.t: after}
        # The learner samples no counter for an item whose estimate is 0 regardless.
        self.counters = [max(int(K), 1) for K in round.after["counters"]]
        self.monitor.check_round()
