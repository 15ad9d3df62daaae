"""An adversary that observes the learner's past actions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from combband._utils.typing import BitArray, FloatArray
from combband.learners.tuning import Tuning
from combband.sets.base import ActionSet
from combband.simulation.environments import Environment, Stream, validate_round_losses

type LossFunction = Callable[[int, FloatArray, np.random.Generator], ArrayLike]


@dataclass(frozen=True)
class Adaptive(Environment):
    """Losses that depend on the actions of earlier rounds.

    The theorems assume an oblivious adversary, so no bound is reported. Regret is measured against
    the best fixed action on the losses that occurred. A run stores its actions, in 8 d bytes each.

    Parameters
    ----------
    get_losses
        `get_losses(t, past_actions, rng)` returns one loss in [0, 1] for each item in round
        t = 1, 2, ... `past_actions` is a read-only array of shape (t - 1, d), with the 0/1 action
        of each earlier round. The function must draw all random numbers from `rng`.

    Raises
    ------
    TypeError
        If `get_losses` is not callable.

    Examples
    --------
    >>> import combband as cb
    >>> adversary = Adaptive(lambda t, past_actions, rng: past_actions[-1:].sum(axis=0))
    >>> cb.simulate(cb.OSMD(), cb.MSets(4, 2), adversary, horizon=50).bound is None
    True
    """

    get_losses: LossFunction

    def __post_init__(self) -> None:
        if not callable(self.get_losses):
            raise TypeError(
                f"get_losses must be a function of (t, past_actions, rng), got {self.get_losses!r}."
            )

    def stream(self, actions: ActionSet, horizon: int, rng: np.random.Generator) -> Stream:
        """Return the loss stream of one run; see `Environment.stream`."""
        return AdaptiveStream(self.get_losses, actions, horizon, rng)


class AdaptiveStream:
    """A stream of one round at a time. The simulator calls `record_action` after each."""

    def __init__(
        self, get_losses: LossFunction, actions: ActionSet, horizon: int, rng: np.random.Generator
    ) -> None:
        self._get_losses, self._actions = get_losses, actions
        self._horizon, self._rng = horizon, rng
        self._history, self._round_count = np.empty((1, actions.d)), 0

    def __call__(self, start: int, stop: int) -> tuple[FloatArray, FloatArray]:
        if (start, stop) != (self._round_count, self._round_count + 1):
            raise ValueError(
                f"The losses of rounds {start + 1} to {stop} were requested after "
                f"{self._round_count} actions. Pass an Adaptive environment directly to simulate."
            )
        past_actions = self._history[:start]
        past_actions.flags.writeable = False
        values = self._get_losses(stop, past_actions, self._rng)
        losses = validate_round_losses(values, self._actions, f"The losses of round {stop}")[None]
        return losses, losses

    def record_action(self, action: BitArray) -> None:
        """Append the action of the round whose losses were last requested."""
        if self._round_count == len(self._history):
            capacity = min(2 * self._round_count, self._horizon)
            self._history = np.pad(self._history, ((0, capacity - self._round_count), (0, 0)))
        self._history[self._round_count] = action
        self._round_count += 1


def remove_inapplicable_bound(tuning: Tuning, environment_class: type) -> Tuning:
    """Return `tuning`, without its theorem and bound if the environment is adaptive."""
    is_adaptive = issubclass(environment_class, Adaptive)
    return replace(tuning, theorem=None, bound=None) if is_adaptive else tuning
