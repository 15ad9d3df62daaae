"""The base class of all learners."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from combband._utils.parameters import validate_seed
from combband._utils.typing import BitArray, FloatArray
from combband._utils.validation import validate_count
from combband.learners.agent import Agent
from combband.learners.round_loop import Player
from combband.learners.tuning import Game, Tuning
from combband.sets.base import ActionSet
from combband.sets.enumeration import select_fastest_representation


class Learner(ABC):
    """The configuration of an algorithm. It has no state, so runs and processes can share it.

    A subclass implements `_player`, and overrides `_tune` if it has parameters or a regret bound.

    Attributes
    ----------
    bandit
        True if the feedback is the action's total loss, and False if it is each played item's.
    """

    bandit: ClassVar[bool] = False

    def tune(self, actions: ActionSet, horizon: int) -> Tuning:
        """Return the parameters for a game, and the bound on its expected regret.

        Parameters
        ----------
        actions
            The action set.
        horizon
            The number of rounds n, at least 1.

        Returns
        -------
        Tuning
            Its `theorem` and `bound` are None if no proved theorem covers the parameters.

        Raises
        ------
        TypeError
            If `actions` is not an `ActionSet`, or `horizon` is not an integer.
        ValueError
            If `horizon` is less than 1, or the learner does not support `actions`.
        """
        game = make_game(actions, horizon)
        if game.d == 0:
            return Tuning(0, 0, game.n, "regret.one_action", 0.0)
        return self._tune(game)

    def start(
        self, actions: ActionSet, horizon: int, seed: int | np.random.SeedSequence = 0
    ) -> Agent:
        """Return an agent that is tuned for `horizon` rounds.

        Parameters
        ----------
        actions
            The action set.
        horizon
            The number of rounds n, at least 1.
        seed
            A non-negative integer or a seed sequence. With the feedback, it determines the actions.

        Returns
        -------
        Agent
            The state before the first round.

        Raises
        ------
        TypeError, ValueError
            If `seed` is invalid, or for the reasons that `tune` lists.
        ProjectionError
            If the initial iterate or the design does not converge.
        """
        rng = np.random.default_rng(
            seed if isinstance(seed, np.random.SeedSequence) else validate_seed(seed)
        )
        tuning = self.tune(actions, horizon)
        actions = select_fastest_representation(actions, horizon)
        player = self._player(actions, tuning) if tuning.d else _SingleActionPlayer(np.empty(0))
        return Agent(actions, tuning, player, rng, self.bandit, self.recover_from_solver_failure)

    def _tune(self, game: Game) -> Tuning:
        """Compute the parameters for a game. The default has no parameters and no bound.

        Parameters
        ----------
        game
            The action set and the sizes d, m and n. It has at least one free item.

        Returns
        -------
        Tuning
            The value that `_player` receives.
        """
        return Tuning(game.d, game.m, game.n)

    def recover_from_solver_failure(self, actions: ActionSet, player: Player) -> Player | None:
        """Complete an update whose solver failed.

        Parameters
        ----------
        actions
            The action set that `_player` received.
        player
            The state whose `update` returned False.

        Returns
        -------
        Player or None
            The state to continue with. On None, the default, the agent raises `ProjectionError`.
        """
        return None

    @abstractmethod
    def _player(self, actions: ActionSet, tuning: Tuning) -> Player:
        """Create the learner's state before the first round.

        Parameters
        ----------
        actions
            The action set. It has at least one free item.
        tuning
            The result of `_tune`.

        Returns
        -------
        Player
            A NamedTuple of arrays and numbers, with the methods `select`, `update` and `view`.
        """


class _SingleActionPlayer(NamedTuple):
    """The player for a set with one action."""

    estimate: FloatArray

    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Do nothing: there are no free items."""
        pass

    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Return True: there is no state to update."""
        return True

    def view(self) -> dict[str, FloatArray]:
        """Return an empty estimate."""
        return {"estimate": self.estimate}


def make_game(actions: ActionSet, horizon: int) -> Game:
    """Validate the arguments, and return the game on the free items."""
    if not isinstance(actions, ActionSet):
        raise TypeError(
            f"actions must be an ActionSet such as MSets(10, 5), got {type(actions).__name__}."
        )
    d = len(actions.free)
    m = min(d, int(actions.m - actions.fixed.sum()))
    return Game(actions, d, m, validate_count(horizon, "The horizon"))
