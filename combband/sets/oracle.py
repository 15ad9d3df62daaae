"""An action set that is defined by its linear minimisation oracle."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from combband._utils.typing import BitArray, FloatArray
from combband._utils.validation import validate_count, validate_item_labels
from combband.exceptions import EnumerationLimitError, ProjectionError
from combband.io.dataframes import align_vector, to_item_vector
from combband.sets.base import ActionSet
from combband.sets.oracle_validation import (
    OracleHistory,
    find_constant_items,
    generate_probe_losses,
    validate_action,
)

if TYPE_CHECKING:
    from combband.certification.normal_cone import NormalConeVerifier
    from combband.sets.explicit import Explicit


class Oracle(ActionSet):
    """The 0/1 vectors of length d that `best_action(loss)` can return.

    Parameters
    ----------
    d
        The number of items.
    best_action
        A function that takes d floats of either sign, and returns an action of minimum total loss.
        Certificates trust it only on integer losses whose sums are exact in float64.
    items
        The d distinct labels of the items; by default, their indices.

    Raises
    ------
    TypeError
        If `best_action` is not callable.
    ValueError
        If a result of `best_action` is not a 0/1 vector of length d, or contradicts an earlier one.
    """

    count_limit = 10_000

    def __init__(
        self,
        d: int,
        best_action: Callable[[FloatArray], ArrayLike],
        items: Iterable[Hashable] | None = None,
    ) -> None:
        self.d = validate_count(d, "d")
        if not callable(best_action):
            raise TypeError(f"best_action must be a function of the loss, got {best_action!r}.")
        self.items, self._function = validate_item_labels(items, self.d), best_action
        self._initialise_history()
        longest_action = self._query_oracle(-np.ones(self.d))
        self.m = int(longest_action.sum())
        is_constant = cast(
            NDArray[np.bool_], find_constant_items(self._query_oracle, longest_action, self.d + 1)
        )
        self.free, self.fixed = (
            np.flatnonzero(~is_constant),
            (is_constant * longest_action).astype(float),
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: d={self.d}, m={self.m}>"

    def count(self) -> int:
        """Count the actions by enumeration, with two queries each, up to `count_limit`."""
        return len(self.listed(self.count_limit))

    def best_action(self, loss: ArrayLike) -> FloatArray:
        """Return an action of minimum total loss; see `ActionSet.best_action`."""
        action = self._query_oracle(to_item_vector(loss, self.items, "The loss"))
        has_other_fixed_items = (
            len(self.free) < self.d and (self.insert_fixed_items(action[self.free]) != action).any()
        )
        if has_other_fixed_items or action.sum() > self.m:
            raise ValueError(
                "best_action must return an action of least total loss, but its earlier results "
                f"imply that {action!r} is not an action."
            )
        return action

    def _initialise_history(self) -> None:
        """Fill the history, so that a wrong oracle is exposed before it defines m and `free`."""
        self._history = OracleHistory(self.d)
        for loss in generate_probe_losses(self.d):
            self._query_oracle(loss)

    def _query_oracle(self, loss: FloatArray) -> FloatArray:
        result = align_vector(self._function(loss.copy()), self.items, "The result of best_action")
        action = validate_action(result, self.d, "best_action")
        self._history.check_result(loss, action, "best_action")
        return action

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum `cost`; see `ActionSet.exact_best`."""
        if max(map(abs, cost), default=0) <= self.max_exact_cost:
            return self.find_best_free_action(np.array(cost, float))
        action = self._affine_basis[0]
        for _ in range(100 * len(cost)):
            action, previous_action = (
                self._bound_with_fallback(cost, action[None], allow_ties=False)[1],
                action,
            )
            if np.array_equal(action, previous_action):
                return action
        raise ProjectionError(f"best_action did not converge in {100 * len(cost)} improving steps.")

    def bound_min_cost(self, cost: Sequence[int], face: BitArray) -> tuple[int, BitArray]:
        """Return a lower bound on the minimum cost, and an action."""
        return self._bound_with_fallback(cost, face, allow_ties=True)

    def _bound_with_fallback(
        self, cost: Sequence[int], face: BitArray, allow_ties: bool
    ) -> tuple[int, BitArray]:
        if "_explicit_set" not in vars(self):
            try:
                return self._cone_verifier.bound_min_cost(cost, face, allow_ties)
            except ProjectionError as error:
                # Small irregular sets need the largest integer normals, and can be enumerated.
                try:
                    self._explicit_set  # noqa: B018
                except EnumerationLimitError:
                    raise error from None
        return self._explicit_set.bound_min_cost(cost, face)

    @cached_property
    def _cone_verifier(self) -> NormalConeVerifier:
        from combband.certification.normal_cone import NormalConeVerifier

        return NormalConeVerifier(
            self.find_best_free_action, self.max_exact_cost, self._affine_basis
        )

    @cached_property
    def _explicit_set(self) -> Explicit:
        from combband.sets.explicit import Explicit

        return Explicit(self.listed(self.count_limit))
