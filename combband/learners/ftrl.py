"""Follow the regularised leader with a decreasing learning rate."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from combband._utils.parameters import require_positive
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.learners.base import Learner
from combband.learners.mirror_iterate import (
    LOOSE_TOLERANCE,
    Iterate,
    estimate_losses,
    make_initial_iterate,
    update_iterate,
)
from combband.learners.round_loop import Player
from combband.learners.tuning import Game, Tuning
from combband.potentials import NEGENTROPY, Potential, PotentialLike, hybrid, resolve_potential
from combband.sets.base import ActionSet


@dataclass(frozen=True)
class FTRL(Learner):
    """Follow the regularised leader, under semi-bandit feedback: a baseline with no regret bound.

    Round t samples an action whose mean minimises <x, Lhat> eta / sqrt(t) + F(x). The defaults are
    those of Zimmert, Luo and Wei (ICML 2019), rescaled from their loss range of 2 to a range of 1.

    Parameters
    ----------
    potential
        F, as a name in `POTENTIALS`, a `Potential` or a formula in x. None and ``"hybrid"``
        give their hybrid potential, with gamma = 1 if m < d/2 and otherwise min(1, 1/sqrt(log m)).
    eta
        The learning rate, positive and finite. By default 2, or 1/2 for negentropy.

    Raises
    ------
    ValueError
        If a parameter is outside its range.
    TypeError
        If a numeric parameter has the wrong type.
    """

    potential: PotentialLike | None = None
    eta: float | None = None

    def __post_init__(self) -> None:
        if self.potential is not None:
            resolve_potential(self.potential)
        require_positive(self.eta, "eta")

    def _select_potential(self, d: int, m: int) -> Potential:
        if self.potential not in (None, "hybrid"):
            return resolve_potential(self.potential)
        # Their weight 1 / sqrt(log m) is capped at 1, so that it is finite at m = 1.
        return hybrid(1.0 if 2 * m < d else 1 / math.sqrt(max(1.0, math.log(m))))

    def _tune(self, game: Game) -> Tuning:
        _, d, m, n = game
        default = 0.5 if self._select_potential(d, m) is NEGENTROPY else 2.0
        return Tuning(d, m, n, eta=float(self.eta or default))

    def _player(self, actions: ActionSet, tuning: Tuning) -> Player:
        potential = self._select_potential(tuning.d, tuning.m)
        iterate = make_initial_iterate(actions.core(potential), actions, potential, LOOSE_TOLERANCE)
        return FTRLPlayer(iterate, tuning.eta or 0.0, np.zeros(tuning.d), np.ones(1, np.int64))


class FTRLPlayer(NamedTuple):
    """The state of `FTRL`."""

    iterate: Iterate
    eta: float
    cumulative: FloatArray
    t: IndexArray

    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Sample an action whose mean is the iterate."""
        self.iterate.core.sample(self.iterate.log_x, rng, action)

    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Accumulate the estimate and project. Return False if the solver failed."""
        estimate_losses(self.iterate, action, losses)
        self.t[0] += 1
        rate = self.eta / math.sqrt(self.t[0])
        for i in range(len(action)):
            self.cumulative[i] += self.iterate.estimate[i]
            self.iterate.theta[i] = -rate * self.cumulative[i]
        return update_iterate(self.iterate)

    def view(self) -> dict[str, FloatArray]:
        """Return the estimate, log x and the cumulative estimate."""
        return self.iterate.view() | {"cumulative": self.cumulative}
