"""The Python interface to a running learner."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from combband._jit.decorators import jit_cached
from combband._jit.interrupts import restore_keyboard_interrupt
from combband._jit.refcount import pack_generator
from combband._utils.parameters import RESCALING_HINT, validate_losses
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband._utils.validation import to_numeric_array
from combband.exceptions import ProjectionError
from combband.io.dataframes import align_rows, align_vector
from combband.learners.bernoulli_stream import BernoulliStream, compile_fused_loop
from combband.learners.osmd_msets import MSetsOSMDPlayer
from combband.learners.round_loop import Player, compile_round_loop
from combband.learners.tuning import Tuning
from combband.sets.base import ActionSet


class Agent:
    """A running learner, as `Learner.start` returns it.

    Call `select` and `update` alternately, or `play` for many rounds at once. An agent can be
    copied or pickled at any point, and the copy continues independently, as the original would.

    Attributes
    ----------
    actions
        The action set.
    tuning
        The parameters, and the theorem that covers them.
    bound
        The bound on the expected regret of the first `horizon` rounds, against losses that do not
        depend on the actions played. None if no proved theorem covers the parameters.
    bandit
        Whether `update` takes the action's total loss.
    items
        The indices of the items that the learner's state covers.
    rounds
        The number of completed rounds.

    Examples
    --------
    >>> import combband as cb
    >>> agent = cb.OSMD().start(cb.MSets(3, 2), horizon=10)
    >>> action = agent.select()
    >>> agent.update(action * [0.1, 0.5, 0.9])
    >>> int(action.sum()), agent.rounds
    (2, 1)
    """

    def __init__(
        self,
        actions: ActionSet,
        tuning: Tuning,
        player: Player,
        rng: np.random.Generator,
        bandit: bool,
        recover: Callable[[ActionSet, Player], Player | None],
    ) -> None:
        self._recover = recover
        self.actions, self.tuning, self.bound, self.bandit = actions, tuning, tuning.bound, bandit
        # A total includes the items that every action has, so a bandit learner keeps them.
        self.items = np.arange(actions.d) if bandit and tuning.d else actions.free
        self.rounds = 0
        self._player, self._round_loop = player, compile_round_loop(player)
        self._rng, self._packed_rng = rng, pack_generator(rng)
        self._losses = np.zeros((1, len(self.items)))
        self._played = np.zeros((1, len(self.items)), np.uint8)
        self._action = np.array(actions.fixed, float)
        self._is_selected = False

    def __getstate__(self) -> dict[str, Any]:
        # These two hold addresses in this process.
        return vars(self) | {"_round_loop": None, "_packed_rng": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._round_loop = compile_round_loop(self._player)
        self._packed_rng = pack_generator(self._rng)

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # a shallow copy would share the arrays that a round modifies

    def select(self) -> FloatArray:
        """Draw this round's action.

        Returns
        -------
        numpy.ndarray
            A 0/1 vector of d floats.

        Raises
        ------
        ValueError
            If the previous action has not been followed by `update`.
        """
        self._require_call_order(selected=False)
        self._run_half_rounds(self._losses, self._played, 0, 1)
        self._action[self.items] = self._played[0]
        self._is_selected = True
        return self._action.copy()

    def update(self, feedback: ArrayLike) -> None:
        """Learn from the feedback on the selected action, and complete the round.

        Parameters
        ----------
        feedback
            ``action * losses``, with losses in [0, 1]; the entries of unplayed items are ignored.
            If `bandit` is True, the number ``action @ losses``.

        Raises
        ------
        ValueError
            If no action is selected, or `feedback` has the wrong shape or is out of range.
        ProjectionError
            If the solver does not reach the learner's tolerance.
        """
        self._require_call_order(selected=True)
        if not self.bandit:
            feedback = align_vector(feedback, self.actions.items, "The feedback")
        values = to_numeric_array(feedback, "The feedback").astype(float)
        if self.bandit:
            values = self._distribute_total_loss(values)
        elif values.shape != self._action.shape:
            raise ValueError(
                f"The feedback must be action * losses, with one number for each of the "
                f"{self.actions.d} items, got shape {values.shape}."
            )
        i = _copy_feedback(values, self._action, self.items, self._losses)
        if i >= 0:
            raise ValueError(
                f"Losses must lie in [0, 1], but item {i} has {values[i]}. {RESCALING_HINT}"
            )
        self._run_half_rounds(self._losses, self._played, 1, 2)
        self._is_selected = False
        self.rounds += 1

    def play(self, losses: ArrayLike) -> BitArray:
        """Play one round for each row of `losses`.

        Parameters
        ----------
        losses
            An array of shape (rounds, d), with entries in [0, 1].

        Returns
        -------
        numpy.ndarray
            The actions played, as 0/1 bytes of the same shape.

        Raises
        ------
        ValueError
            If an action awaits `update`, or `losses` has the wrong shape or is out of range.
        ProjectionError
            If the solver does not reach the learner's tolerance.
        """
        self._require_call_order(selected=False)
        table = validate_losses(align_rows(losses, self.actions.items, "Losses"), "Losses")
        if table.ndim != 2 or table.shape[1] != self.actions.d:
            raise ValueError(
                f"Losses must be rows of {self.actions.d} numbers, got shape {table.shape}."
            )
        covers_all_items = len(self.items) == self.actions.d
        covered_losses = np.require(
            table if covers_all_items else table[:, self.items], float, ["C", "W", "A"]
        )
        played = np.empty(covered_losses.shape, np.uint8)
        self._run_half_rounds(covered_losses, played, 0, 2 * len(covered_losses))
        self.rounds += len(covered_losses)
        return (
            played if covers_all_items else self.actions.insert_fixed_items(played).astype(np.uint8)
        )

    def make_fused_loop(
        self, stream: BernoulliStream, pulls: FloatArray
    ) -> Callable[[int], None] | None:
        """Return a function that plays until a given round and adds the actions to `pulls`.

        It is equivalent to `play`, but builds no table of losses or actions. Return None if the
        learner has no such loop.
        """
        if not isinstance(self._player, MSetsOSMDPlayer):
            return None
        loop = compile_fused_loop(self._player, self._packed_rng, stream, pulls)

        def play_until(stop: int) -> None:
            self._require_call_order(selected=False)
            loop(self.rounds, stop)
            self.rounds = stop

        return play_until

    def get_state(self) -> dict[str, FloatArray]:
        """Return a copy of the learner's state.

        Returns
        -------
        dict of str to numpy.ndarray
            The arrays by name. Vectors over items have one entry for each index in `items`.
        """
        return {name: np.array(values) for name, values in self._player.view().items()}

    def _run_half_rounds(self, losses: FloatArray, played: BitArray, first: int, last: int) -> None:
        try:
            stop_index = self._round_loop(
                self._player, self._packed_rng, losses, played, first, last
            )
        except SystemError:  # entered only on failure, to keep the cost of a round low
            with restore_keyboard_interrupt():
                raise
        if stop_index == last:
            return
        player = self._recover(self.actions, self._player)
        if player is None:
            raise ProjectionError(
                f"In round {self.rounds + stop_index // 2 + 1} the solver for {self.actions} "
                "did not reach the learner's tolerance; a smaller eta may help."
            )
        self._player, self._round_loop = player, compile_round_loop(player)
        self._run_half_rounds(losses, played, stop_index + 1, last)

    def _require_call_order(self, selected: bool) -> None:
        if self._is_selected != selected:
            expected_method = "update" if self._is_selected else "select"
            raise ValueError(
                f"select() and update() must alternate, and {expected_method}() is due."
            )

    def _distribute_total_loss(self, total: FloatArray) -> FloatArray:
        """Return equal losses that sum to `total` on the action; only the sum is read."""
        if total.ndim:
            raise ValueError(
                f"Bandit feedback is one number, action @ losses, got shape {total.shape}."
            )
        action_size, value = int(np.count_nonzero(self._action)), float(total)
        if not 0 <= value <= action_size:
            raise ValueError(
                f"Losses must lie in [0, 1], so this action's total must lie in "
                f"[0, {action_size}], got {total}. {RESCALING_HINT}"
            )
        return np.full(self.actions.d, value / max(action_size, 1))


@jit_cached
def _copy_feedback(
    values: FloatArray, action: FloatArray, items: IndexArray, losses: FloatArray
) -> int:
    """Copy the feedback to `losses` and return -1, or return an item whose loss is invalid."""
    for i in range(len(values)):
        if action[i] and not 0 <= values[i] <= 1:
            return i
    for j in range(len(items)):
        losses[0, j] = values[items[j]]
    return -1
