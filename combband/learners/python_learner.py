"""Learners in plain Python, and the adapter that gives them the simulator's interface."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from combband._utils.parameters import require_choice
from combband._utils.typing import BitArray, FloatArray
from combband._utils.validation import to_numeric_array
from combband.io.dataframes import align_vector
from combband.learners.base import Learner, make_game
from combband.learners.tuning import Tuning
from combband.sets.base import ActionSet
from combband.sets.membership import MembershipTest

# Functions of (action, losses). Each returns a new object, with no reference to other losses.
_FEEDBACK_FUNCTIONS: dict[str, Callable[[FloatArray, FloatArray], Any]] = {
    "semi-bandit": np.multiply,
    "bandit": lambda action, losses: float(action.dot(losses)),
    "full": lambda action, losses: losses.copy(),
}


class PythonAgent(Protocol):
    """The state of one run of a `PythonLearner`."""

    def select(self) -> ArrayLike:
        """Return this round's action, as a 0 or 1 for each item."""

    def update(self, feedback: Any, /) -> object:
        """Learn from the feedback on the selected action."""


class PythonLearner(Protocol):
    """A learner in plain Python. It needs no base class.

    Its optional attribute `feedback` selects the argument of `update`: ``action * losses`` for
    "semi-bandit", the default; the float ``action @ losses`` for "bandit"; `losses` for "full".
    """

    def start(self, actions: ActionSet, horizon: int, seed: int, /) -> PythonAgent:
        """Return the state of a new run. `seed` is an integer below 2^32."""


@dataclass(frozen=True)
class LearnerAdapter:
    """A `PythonLearner`, with the methods of `Learner` that the simulator calls."""

    learner: PythonLearner
    feedback: str

    def tune(self, actions: ActionSet, horizon: int) -> Tuning:
        """Return the size of the game. No theorem covers the learner."""
        return Tuning(*make_game(actions, horizon)[1:])

    def start(self, actions: ActionSet, horizon: int, seed: np.random.SeedSequence) -> AgentAdapter:
        """Start a run. A 32-bit seed suits every library's random number generator."""
        tuning, name = self.tune(actions, horizon), type(self.learner).__name__
        agent = self.learner.start(actions, horizon, int(seed.generate_state(1)[0]))
        if not all(callable(getattr(agent, method, None)) for method in ("select", "update")):
            raise TypeError(
                f"{name}.start must return an object with the methods select() and "
                f"update(feedback), got {agent!r}."
            )
        return AgentAdapter(agent, name, self.feedback, actions, tuning)


def adapt_learner(learner: Learner | PythonLearner) -> Learner | LearnerAdapter:
    """Return a compiled learner unchanged, and an adapter for one in plain Python."""
    if isinstance(learner, Learner):
        return learner
    if isinstance(learner, type):
        raise TypeError(f"learner must be an instance, such as {learner.__name__}(), not a class.")
    if not callable(getattr(learner, "start", None)):
        raise TypeError(
            "learner must have the method start(actions, horizon, seed), as OSMD() does; "
            f"got {learner!r}."
        )
    feedback = getattr(learner, "feedback", "semi-bandit")
    require_choice(feedback, tuple(_FEEDBACK_FUNCTIONS), f"{type(learner).__name__}.feedback")
    return LearnerAdapter(learner, feedback)


class AgentAdapter:
    """A `PythonAgent`, with the members of `Agent` that the simulator uses."""

    def __init__(
        self, agent: PythonAgent, name: str, feedback: str, actions: ActionSet, tuning: Tuning
    ) -> None:
        self.actions, self.tuning = actions, tuning
        self.items, self.rounds = np.arange(actions.d), 0
        self._agent, self._name, self._membership = agent, name, MembershipTest(actions)
        self._compute_feedback = _FEEDBACK_FUNCTIONS[feedback]

    def play(self, losses: FloatArray) -> BitArray:
        """Play one round for each row of validated `losses`, and return the actions.

        Raises ValueError on an action outside the set, before the agent gets feedback on it.
        """
        select, update = self._agent.select, self._agent.update
        contains, compute_feedback = self._membership.contains, self._compute_feedback
        played, action = np.empty(losses.shape, np.uint8), np.empty(self.actions.d)
        shape = action.shape
        for t, round_losses, bits in zip(
            range(self.rounds + 1, self.rounds + len(losses) + 1), losses, played, strict=True
        ):
            result = select()
            if not (
                type(result) is np.ndarray and result.shape == shape and result.dtype.kind in "fbiu"
            ):
                result = self._convert_action(result, t)
            action[...] = result
            if not contains(action, bits):
                raise ValueError(
                    f"In round {t}, {self._name} selected a vector that is not an action of "
                    f"{self.actions!r}: {_describe_vector(action)}."
                )
            update(compute_feedback(action, round_losses))
        self.rounds += len(losses)
        return played

    def get_state(self) -> dict[str, FloatArray]:
        """Return a copy of the arrays from the agent's optional method `get_state`."""
        state: dict[str, ArrayLike] = getattr(self._agent, "get_state", dict)()
        return {name: np.array(values) for name, values in state.items()}

    def _convert_action(self, result: Any, t: int) -> Any:
        """Return `result` as d numbers in the order of the items, or raise ValueError."""
        if type(result) in (list, tuple) and len(result) == self.actions.d:
            try:  # the general conversion takes longer than a round
                return np.frombuffer(array("d", result))
            except TypeError, OverflowError:
                pass
        name = f"The action that {self._name} selected in round {t}"
        try:
            vector = to_numeric_array(align_vector(result, self.actions.items, name), name)
        except TypeError as error:
            raise ValueError(str(error)) from None
        if vector.shape != (self.actions.d,):
            actual = f"shape {vector.shape}" if vector.ndim else repr(result)
            raise ValueError(
                f"{name} must have a 0 or 1 for each of the {self.actions.d} items, got {actual}."
            )
        return vector


def _describe_vector(vector: FloatArray) -> str:
    if len(invalid_indices := np.flatnonzero((vector != 0) & (vector != 1))):
        index = invalid_indices[0]
        return f"its entry at index {index} is {vector[index]}, not 0 or 1"
    indices = np.flatnonzero(vector)
    return f"its {len(indices)} ones are at the indices {np.array2string(indices, threshold=30)}"
