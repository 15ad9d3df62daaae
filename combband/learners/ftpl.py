"""Follow the perturbed leader, with Laplace noise and truncated geometric resampling."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from combband import bounds
from combband._jit.decorators import jit_internal
from combband._utils.parameters import require_choice, require_positive
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband._utils.validation import validate_count
from combband.learners.base import Learner
from combband.learners.round_loop import Player
from combband.learners.tuning import TUNING_NAMES, Game, Tuning
from combband.sets.base import ActionSet
from combband.sets.explicit import Explicit
from combband.sets.msets import MSets
from combband.solvers.cores import Core
from combband.solvers.primitives.sorting import select_kth_smallest
from combband.solvers.sampling.splitmix64 import draw_initial_counter, generate_uniform

_MAX_BETA = 2**62  # fits int64, and no run reaches it
_MAX_EXPONENT = 300.0  # beyond this an item is always or never played, since |Z| < 37
_MAX_RANKED_ITEMS = 64  # ranking more items than this costs more than an oracle call


@dataclass(frozen=True)
class FTPL(Learner):
    """Follow the perturbed leader, under semi-bandit feedback.

    Each round plays the action that minimises <a, eta Lhat - Z>, for Laplace noise Z, and estimates
    1/P_i by geometric resampling: an item's counter is the number of resampled actions until one
    contains the item, truncated at `beta`. Only the set's linear minimisation oracle is used.

    Parameters
    ----------
    eta
        The learning rate, positive and finite. By default the theorem's.
    beta
        The maximum counter, at least 1. By default it is derived from `eta`. There is a bound only
        if `eta` and `beta` equal a theorem's.
    counters
        ``"shared"`` resamples one sequence of actions for all items, and ``"independent"`` one for
        each. ``"auto"`` is shared unless independent counters have a sharper theorem.
    tuning
        ``"best"`` for the sharpest theorem that applies, or ``"original"`` for the textbook's.

    Raises
    ------
    ValueError
        If a parameter is outside its range.
    TypeError
        If a numeric parameter has the wrong type.
    """

    eta: float | None = None
    beta: int | None = None
    counters: str = "auto"
    tuning: str = "best"

    def __post_init__(self) -> None:
        require_positive(self.eta, "eta")
        if self.beta is not None:
            validate_count(self.beta, "beta")
        require_choice(self.counters, ("auto", "shared", "independent"), "counters")
        require_choice(self.tuning, TUNING_NAMES, "tuning")

    def _tune(self, game: Game) -> Tuning:
        _, d, m, n = game
        theorems = _list_theorems(game, may_be_independent=self.counters != "shared")
        default = theorems[-1 if self.tuning == "original" else 0]
        eta = float(self.eta or default.eta)
        beta = int(self.beta or bounds.ftpl_truncation(default.beta_divisor, eta))
        # Each theorem fixes eta and beta, so a user's own values have a bound only if they match.
        theorem, bound = next(
            (
                (candidate.name, candidate.bound)
                for candidate in theorems
                if (eta, beta)
                == (candidate.eta, bounds.ftpl_truncation(candidate.beta_divisor, eta))
            ),
            (None, None),
        )
        is_independent = self.counters == "independent" or theorem == "ftpl.sharp.independent"
        counters = "independent" if is_independent else "shared"
        return Tuning(d, m, n, theorem, bound, eta, beta=beta, counters=counters)

    def _player(self, actions: ActionSet, tuning: Tuning) -> Player:
        d, beta = tuning.d, min(tuning.beta or 1, _MAX_BETA)
        mset_size = tuning.m if isinstance(actions, MSets) and not actions.at_most else 0
        return FTPLPlayer(
            actions.core(),
            tuning.eta or 0.0,
            beta,
            has_shared_counters=tuning.counters == "shared",
            mset_size=mset_size,
            cumulative=np.zeros(d),
            estimate=np.zeros(d),
            counters=np.zeros(d),
            cost=np.zeros(d),
            resampled_action=np.zeros(d, np.uint8),
            pending=np.zeros(d, np.int64),
            scales=np.ones(d),
            centring=np.zeros(2),
        )


class _Theorem(NamedTuple):
    name: str
    bound: float
    eta: float
    beta_divisor: int  # beta = ceil(1 / (eta beta_divisor))


def _list_theorems(game: Game, may_be_independent: bool) -> list[_Theorem]:
    """Return the applicable theorems, from the sharpest to the original."""
    actions, d, m, n = game

    def make_sharp_theorem(name: str, overlap: float, beta_divisor: int) -> _Theorem:
        bound = bounds.ftpl_sharp_bound(d, m, n, overlap)
        return _Theorem(name, bound, bounds.ftpl_sharp_rate(d, m, n, overlap), beta_divisor)

    theorems = []
    is_countable = isinstance(actions, MSets | Explicit)
    if is_countable and game.compute_min_action_size() == m and actions.count() == math.comb(d, m):
        theorems.append(make_sharp_theorem("ftpl.sharp.msets", 1, 1))
    if may_be_independent and m > 1:
        theorems.append(make_sharp_theorem("ftpl.sharp.independent", (m + 1) / 2, 1))
    original = _Theorem("ftpl", bounds.ftpl_bound(d, m, n), bounds.ftpl_rate(d, n), m)
    return [*theorems, make_sharp_theorem("ftpl.sharp", m, m), original]


@jit_internal
def _perturb_costs(
    cumulative: FloatArray, eta: float, rng: np.random.Generator, cost: FloatArray
) -> None:
    """Write eta Lhat - Z to `cost`."""
    signs = 0
    for i in range(len(cost)):
        if i & 31 == 0:  # one uniform number gives 32 signs
            signs = int(rng.random() * 2.0**32)
        noise = rng.standard_exponential() * (2 * (signs >> (i & 31) & 1) - 1)
        cost[i] = eta * cumulative[i] - noise


# On m-sets only the order of the costs matters. So use exp(eta Lhat - Z), which needs no
# logarithm, and an item is in the action if fewer than m others cost less.


@jit_internal
def _perturb_exponentiated_costs(scales: FloatArray, rng_counter: int, cost: FloatArray) -> None:
    for i in range(len(cost)):
        u = 2 * generate_uniform(rng_counter + i)
        cost[i] = scales[i] * (u if u < 1 else 1 / (2 - u))


@jit_internal
def _count_smaller_costs(cost: FloatArray, threshold: float) -> int:
    smaller_count = 0
    for i in range(len(cost)):
        smaller_count += cost[i] < threshold
    return smaller_count


class FTPLPlayer(NamedTuple):
    """The state of `FTPL`."""

    core: Core
    eta: float
    beta: int
    has_shared_counters: bool
    mset_size: int  # m on m-sets, else 0
    cumulative: FloatArray
    estimate: FloatArray
    counters: FloatArray
    cost: FloatArray
    resampled_action: BitArray
    pending: IndexArray
    scales: FloatArray
    centring: FloatArray  # the centre, and a bound on the drift of eta * (m-th smallest Lhat)

    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Write the best action for newly perturbed costs."""
        if self.mset_size:
            _perturb_exponentiated_costs(self.scales, draw_initial_counter(rng), self.cost)
        else:
            _perturb_costs(self.cumulative, self.eta, rng, self.cost)
        self.core.best(self.cost, action)

    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Resample the counters of the items with a positive loss, and accumulate the estimates."""
        counters, pending, cost, resampled_action = (
            self.counters,
            self.pending,
            self.cost,
            self.resampled_action,
        )
        pending_count, rng_counter = 0, draw_initial_counter(rng)
        for i in range(len(action)):  # an estimate of 0 needs no counter
            counters[i], pending[pending_count] = 0, i
            pending_count += action[i] * losses[i] > 0
        while pending_count:
            first = (
                0 if self.has_shared_counters else pending_count - 1
            )  # resample for pending[first:]
            for draw_count in range(1, self.beta):
                if self.mset_size:
                    rng_counter += len(cost)
                    _perturb_exponentiated_costs(self.scales, rng_counter, cost)
                else:
                    _perturb_costs(self.cumulative, self.eta, rng, cost)
                use_ranks = self.mset_size > 0 and pending_count - first <= _MAX_RANKED_ITEMS
                if not use_ranks:
                    self.core.best(cost, resampled_action)
                for j in range(pending_count - 1, first - 1, -1):
                    i = pending[j]
                    if (
                        _count_smaller_costs(cost, cost[i]) < self.mset_size
                        if use_ranks
                        else resampled_action[i] != 0
                    ):
                        pending_count -= 1
                        counters[i], pending[j] = draw_count, pending[pending_count]
                if pending_count == first:
                    break
            for j in range(first, pending_count):
                counters[pending[j]] = self.beta
            pending_count = first
        for i in range(len(action)):
            self.estimate[i] = counters[i] * losses[i] if counters[i] else 0.0
            self.cumulative[i] += self.estimate[i]
        if self.mset_size:
            _update_scales(self)
        return True

    def view(self) -> dict[str, FloatArray]:
        """Return the estimate, the cumulative estimate and the counters."""
        return {"estimate": self.estimate, "cumulative": self.cumulative, "counters": self.counters}


# Defined after Perturbed, because numba evaluates a function's annotations when it is decorated.
@jit_internal
def _update_scales(player: FTPLPlayer) -> None:
    """Maintain scales = exp(eta (Lhat - centre)), with the centre near the m-th smallest Lhat."""
    cumulative, estimate = player.cumulative, player.estimate
    scales, centring = player.scales, player.centring
    max_estimate = 0.0
    for i in range(len(scales)):
        max_estimate = max(max_estimate, estimate[i])
    centring[1] += player.eta * max_estimate
    is_stale = centring[1] > _MAX_EXPONENT / 3
    if is_stale:
        centring[0], centring[1] = select_kth_smallest(cumulative, player.mset_size - 1), 0.0
    for i in range(len(scales)):
        if is_stale or estimate[i] > 0:
            scales[i] = math.exp(
                min(max(player.eta * (cumulative[i] - centring[0]), -_MAX_EXPONENT), _MAX_EXPONENT)
            )
