"""The result of a checker."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from flint import arb

    from combband._utils.typing import BallArray


class Enclosure(NamedTuple):
    """Rigorous bounds on the free coordinates of the true projection.

    Attributes
    ----------
    lower, upper
        A lower and an upper bound on each free coordinate, as exact numbers (arb).
    gap
        An upper bound on the optimality gap of some point of the hull between them.
    """

    lower: BallArray
    upper: BallArray
    gap: arb
