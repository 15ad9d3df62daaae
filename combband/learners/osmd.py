"""Online stochastic mirror descent, under semi-bandit feedback."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from combband import bounds
from combband._jit.compiled_potential import CompiledPotential, evaluate_formula
from combband._utils.parameters import require_choice, require_positive
from combband._utils.typing import BitArray, FloatArray
from combband.learners.base import Learner
from combband.learners.mirror_iterate import (
    LOOSE_TOLERANCE,
    TOLERANCE,
    Iterate,
    estimate_losses,
    make_initial_iterate,
    update_iterate,
)
from combband.learners.osmd_msets import make_msets_player
from combband.learners.round_loop import Player
from combband.learners.tuning import TUNING_NAMES, Game, Tuning
from combband.potentials import NEGENTROPY, PotentialLike, resolve_potential
from combband.projection.api import project
from combband.sets.base import ActionSet
from combband.sets.msets import MSets
from combband.solvers.cores import CallbackCore, make_callback_core


@dataclass(frozen=True)
class OSMD(Learner):
    """Online stochastic mirror descent, under semi-bandit feedback.

    Each round samples an action with mean x, then moves x to the minimiser over the hull of
    eta <x', Yhat> + D_F(x', x), where Yhat is the importance-weighted loss estimate.

    Parameters
    ----------
    potential
        F, as a name in `POTENTIALS`, a `Potential` or a formula in x. Only negentropy has a
        regret bound; the others use its learning rate.
    eta
        The learning rate, positive and finite. By default the theorem's.
    tuning
        ``"best"`` for the sharpest theorem that applies, or ``"original"`` for the textbook's.

    Raises
    ------
    ValueError
        If a parameter is outside its range.
    TypeError
        If a numeric parameter has the wrong type.

    Examples
    --------
    >>> tuning = OSMD().tune(MSets(10, 5), horizon=10_000)
    >>> tuning.theorem, round(tuning.bound)
    ('osmd.sharp', 833)
    """

    potential: PotentialLike = "negentropy"
    eta: float | None = None
    tuning: str = "best"

    def __post_init__(self) -> None:
        resolve_potential(self.potential)
        require_positive(self.eta, "eta")
        require_choice(self.tuning, TUNING_NAMES, "tuning")

    def _tune(self, game: Game) -> Tuning:
        _, d, m, n = game
        min_action_size = game.compute_min_action_size()
        theorem, eta, bound = "osmd", bounds.osmd_rate(d, m, n), bounds.osmd_bound(d, m, n)
        if self.eta is None and self.tuning == "best" and min_action_size == m:
            theorem = "osmd.sharp"
            eta, bound = bounds.osmd_sharp_rate(d, m, n), bounds.osmd_sharp_bound(d, m, n)
        elif self.eta is not None or (self.tuning == "best" and min_action_size > 0):
            # This theorem allows any rate. The optimum scales with the root of the diameter.
            eta = self.eta or eta * math.sqrt(1 - min_action_size / bounds.entropy_diameter(d, m))
            theorem, bound = (
                "osmd.inexact",
                bounds.osmd_inexact_bound(d, m, n, eta, 0, 0, min_action_size),
            )
        tuning = Tuning(d, m, n, eta=float(eta), fewest=min_action_size)
        has_bound = resolve_potential(self.potential) is NEGENTROPY
        return replace(tuning, theorem=theorem, bound=bound) if has_bound else tuning

    def _player(self, actions: ActionSet, tuning: Tuning) -> Player:
        potential, eta = resolve_potential(self.potential), tuning.eta or 0.0
        is_entropic = potential is NEGENTROPY
        if is_entropic and isinstance(actions, MSets):
            return make_msets_player(actions, eta)
        core = actions.core(potential)
        if is_entropic and _has_callback(core):
            core = make_callback_core(_RefiningCore(actions))
        tolerance = TOLERANCE if is_entropic else LOOSE_TOLERANCE
        return OSMDPlayer(
            make_initial_iterate(core, actions, potential, tolerance), eta, is_entropic
        )

    def recover_from_solver_failure(self, actions: ActionSet, player: Player) -> Player | None:
        """Switch to `project`, which refines an inaccurate float64 solution in high precision."""
        if not (isinstance(player, OSMDPlayer) and player.is_entropic) or _has_callback(player):
            return None
        iterate, refining_core = player.iterate, _RefiningCore(actions)
        refining_core.project(iterate.theta, iterate.kernel, iterate.log_x)
        return player._replace(
            iterate=iterate._replace(core=make_callback_core(refining_core), tolerance=TOLERANCE)
        )


def _has_callback(core: object) -> bool:
    return isinstance(core, CallbackCore) or (
        isinstance(core, tuple) and any(map(_has_callback, core))
    )


class _RefiningCore:
    """A core with the accuracy of `project`; the general solver has only that of its oracle."""

    def __init__(self, actions: ActionSet) -> None:
        self.actions = actions
        self.last_projection: Any = None

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Write an action of minimum cost."""
        action[:] = self.actions.find_best_free_action(cost)

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Project with a warm start, and return the error estimate."""
        self.last_projection = project(
            self.actions, log_y=self.actions.insert_fixed_items(theta), start=self.last_projection
        )
        log_x[:] = self.last_projection.solution.log_x
        return float(self.last_projection.solution.error)

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Sample an action whose mean is the last projection."""
        action[:] = self.actions.sample(self.last_projection.solution, rng)


class OSMDPlayer(NamedTuple):
    """The state of `OSMD`, except for negentropy on m-sets."""

    iterate: Iterate
    eta: float
    is_entropic: bool

    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Sample an action whose mean is the iterate."""
        self.iterate.core.sample(self.iterate.log_x, rng, action)

    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Take a mirror step and project. Return False if the solver failed."""
        iterate = self.iterate
        if not estimate_losses(iterate, action, losses):
            return True
        for i in range(len(action)):
            t = iterate.log_x[i]
            derivative = (
                t if self.is_entropic else evaluate_formula(iterate.kernel[0], math.exp(t), t)
            )
            iterate.theta[i] = derivative - self.eta * iterate.estimate[i]
        return update_iterate(iterate)

    def view(self) -> dict[str, FloatArray]:
        """Return the estimate and log x."""
        return self.iterate.view()
