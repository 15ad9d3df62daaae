"""Exponential weights over all the actions, under bandit feedback."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from combband import bounds
from combband._jit.decorators import jit_cached
from combband._utils.parameters import require_choice, require_positive
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband._utils.validation import validate_count
from combband.learners.base import Learner
from combband.learners.exp3_factored import create_factored_player
from combband.learners.factored_design import FactoredDesign, can_factor, compute_factored_design
from combband.learners.optimal_design import (
    Design,
    SparseActions,
    compute_inner_products,
    compute_moment_matrix,
    compute_optimal_design,
    make_sparse_actions,
    solve_moment_system,
)
from combband.learners.round_loop import Player
from combband.learners.tuning import TUNING_NAMES, Game, Tuning
from combband.sets.base import ActionSet
from combband.sets.enumeration import get_enumeration

_DESIGN_CACHE: WeakKeyDictionary[ActionSet, Design] = WeakKeyDictionary()  # shared between runs
_FACTORED_DESIGN_CACHE: WeakKeyDictionary[ActionSet, FactoredDesign] = WeakKeyDictionary()


@dataclass(frozen=True)
class Exp3(Learner):
    """Exponential weights over all the actions, under bandit feedback.

    Each round samples from (1 - gamma) W + gamma pi, and estimates the losses by Q^-1 A <A, y> / m.
    W is proportional to exp(-eta <a, Lhat>), pi is a Kiefer-Wolfowitz design, and the moment matrix
    Q is inverted on the span of the actions.

    Parameters
    ----------
    eta
        The learning rate, positive and finite. Only the default, the theorem's, has a bound.
    gamma
        The exploration probability, in (0, 1]. By default it is derived from `eta`.
    tuning
        ``"best"`` for the sharpest theorem that applies, or ``"original"`` for the textbook's.
    limit
        The maximum number of actions to enumerate. A larger set must be m-sets, `AtMost`,
        acyclic paths, spanning trees or a product of those; it then has one weight for each item,
        and a design that may be above the optimum.

    Raises
    ------
    ValueError
        If a parameter is outside its range.
    TypeError
        If a numeric parameter has the wrong type.
    """

    eta: float | None = None
    gamma: float | None = None
    tuning: str = "best"
    limit: int = 50_000

    bandit: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_positive(self.eta, "eta")
        require_positive(self.gamma, "gamma")
        if self.gamma is not None and self.gamma > 1:
            raise ValueError(
                f"gamma, the exploration probability, must be at most 1; got {self.gamma}."
            )
        require_choice(self.tuning, TUNING_NAMES, "tuning")
        validate_count(self.limit, "limit")

    def design(self, actions: ActionSet) -> Design:
        """Return an exploration design whose maximum leverage is within 1e-6 of the optimum.

        Parameters
        ----------
        actions
            The action set. Its design is computed once and cached.

        Returns
        -------
        Design
            Its `rows` are the actions, in the order of the state's ``"law"``.

        Raises
        ------
        ValueError
            If there are more than `limit` actions.
        ProjectionError
            If the design does not converge.
        """
        explicit_set = get_enumeration(actions, self.limit)
        if explicit_set is None:
            raise ValueError(
                f"{actions} has too many actions to enumerate: the limit is {self.limit:,}. Raise "
                "it with Exp3(limit=...). Only m-sets, AtMost, acyclic paths, spanning trees and "
                "their products can be played, but not audited, without enumeration."
            )
        if explicit_set not in _DESIGN_CACHE:
            _DESIGN_CACHE[explicit_set] = compute_optimal_design(
                explicit_set.insert_fixed_items(explicit_set.columns.T).astype(np.uint8, "C")
            )
        return _DESIGN_CACHE[explicit_set]

    def _select_design(self, actions: ActionSet) -> Design | FactoredDesign:
        if not can_factor(actions) or actions.count() <= self.limit:
            return self.design(actions)
        if actions not in _FACTORED_DESIGN_CACHE:
            _FACTORED_DESIGN_CACHE[actions] = compute_factored_design(actions)
        return _FACTORED_DESIGN_CACHE[actions]

    def _tune(self, game: Game) -> Tuning:
        design, d, m, n = self._select_design(game.actions), game.actions.d, game.actions.m, game.n
        g, k = design.g, len(design.rows) if isinstance(design, Design) else game.actions.count()
        compute_gamma: Callable[[float, float], float]
        if self.tuning == "best":
            theorem, bound = "exp3.sharp", bounds.exp3_sharp_bound(g, m, k, n)
            dimension, rate, compute_gamma = (
                g,
                bounds.exp3_sharp_rate(g, k, n),
                bounds.exp3_sharp_exploration,
            )
        else:
            # At full rank a computed g is just above d. The lemma behind the theorem takes any g.
            dimension, theorem = max(d, g), "exp3" if g <= d else "exp3.sharp.untuned"
            bound, rate = bounds.exp3_bound(dimension, m, k, n), bounds.exp3_rate(dimension, k, n)
            compute_gamma = bounds.exp3_exploration
            theorem = "regret.trivial" if g > d and rate * dimension > 1 else theorem
        eta = float(self.eta or rate)
        gamma = float(self.gamma or compute_gamma(dimension, eta))
        has_bound = (eta, gamma) == (rate, compute_gamma(dimension, rate))
        tuning = Tuning(d, m, n, eta=eta, gamma=gamma, g=g, k=k)
        return replace(tuning, theorem=theorem, bound=bound) if has_bound else tuning

    def _player(self, actions: ActionSet, tuning: Tuning) -> Player:
        if isinstance(design := self._select_design(actions), FactoredDesign):
            return create_factored_player(design, tuning)
        rows, basis, weights, _ = design
        log_weights, distribution, scores = np.zeros((3, len(rows)))
        gamma = tuning.gamma or 1.0
        compute_mixture(log_weights, weights, gamma, distribution)
        gram = rows.T.astype(float) @ rows
        basis_to_span = np.linalg.lstsq(gram, gram[:, basis], rcond=1e-12)[0].copy()
        parameters = (
            rows,
            make_sparse_actions(rows, basis),
            basis_to_span,
            weights,
            tuning.eta or 0.0,
            gamma,
            tuning.m,
        )
        state = log_weights, distribution, scores, np.zeros(len(basis)), np.zeros(1, np.int64)
        return Exp3Player(*(parameters + state))


@jit_cached
def compute_mixture(
    log_weights: FloatArray, design: FloatArray, gamma: float, distribution: FloatArray
) -> None:
    """Write (1 - gamma) W + gamma pi to `distribution`, and shift the maximum log weight to 0."""
    max_log_weight, total = -math.inf, 0.0
    for a in range(len(distribution)):
        max_log_weight = max(max_log_weight, log_weights[a])
    for a in range(len(distribution)):
        log_weights[a] -= max_log_weight
        distribution[a] = math.exp(log_weights[a])
        total += distribution[a]
    for a in range(len(distribution)):
        distribution[a] = (1 - gamma) / total * distribution[a] + gamma * design[a]


class Exp3Player(NamedTuple):
    """The state of `Exp3`."""

    rows: BitArray
    actions: SparseActions
    basis_to_span: FloatArray  # from the basis items to the span, for `view`
    design: FloatArray
    eta: float
    gamma: float
    m: int
    log_weights: FloatArray
    distribution: FloatArray
    scores: FloatArray  # <a, Yhat>
    estimate: FloatArray  # on the basis items
    action_index: IndexArray

    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Sample an action by inverting the cumulative distribution."""
        distribution, remainder, a = self.distribution, rng.random(), 0
        while remainder >= distribution[a] and a < len(distribution) - 1:
            remainder, a = remainder - distribution[a], a + 1
        self.action_index[0] = a
        for i in range(len(action)):
            action[i] = self.rows[a, i]

    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Estimate the losses from their total, and reweight. Return False on overflow."""
        total, log_weight_norm = 0.0, 0.0
        for i in range(len(action)):
            total += losses[i] if action[i] else 0.0
        compute_moment_matrix(self.actions, self.distribution)
        solve_moment_system(self.actions, self.action_index[0], total / self.m, self.estimate)
        compute_inner_products(self.actions, self.estimate, self.scores)
        for a in range(len(self.distribution)):
            self.log_weights[a] -= self.eta * self.scores[a]
            log_weight_norm += abs(self.log_weights[a])
        compute_mixture(self.log_weights, self.design, self.gamma, self.distribution)
        return log_weight_norm < math.inf

    def view(self) -> dict[str, FloatArray]:
        """Return the estimate, the scores, the log weights and the distribution."""
        return {
            "estimate": self.basis_to_span @ self.estimate,
            "scores": self.scores,
            "log_weights": self.log_weights,
            "law": self.distribution,
        }
