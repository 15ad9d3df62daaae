"""The description of a flow polytope that certification uses."""

from collections.abc import Sequence
from typing import Protocol

from combband._utils.typing import BitArray, IndexArray


class FlowConstraints(Protocol):
    """Arc e runs from tails[e] to heads[e], and node v has net outflow supply[v].

    The nodes from `first_capped_node` on, if any, may receive less than their demand.
    """

    tails: IndexArray
    heads: IndexArray
    supply: IndexArray
    first_capped_node: int

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return a 0/1 flow of exactly minimum cost."""
