"""Resolve the `potential` argument of the public functions."""

import sys
from typing import TYPE_CHECKING

from combband.potentials.base import POTENTIALS, Potential
from combband.potentials.parsing import parse_potential

if TYPE_CHECKING:
    import sympy

type PotentialLike = str | Potential | sympy.Expr  # evaluated lazily: sympy is not imported


def resolve_potential(potential: PotentialLike) -> Potential:
    """Return `potential` itself, the built-in of that name, or one derived from a formula.

    Raise ValueError for any other value, or for an expression that is not a valid potential.
    """
    if isinstance(potential, str) and potential not in POTENTIALS:
        potential = parse_potential(potential)
    if isinstance(potential, Potential):
        return potential
    if isinstance(potential, str) and potential in POTENTIALS:
        return POTENTIALS[potential]
    if "sympy" in sys.modules and isinstance(potential, sys.modules["sympy"].Expr):
        from combband.potentials.symbolic import from_expression

        return from_expression(potential)
    raise ValueError(
        f"The potential must be one of {', '.join(POTENTIALS)}, hybrid:GAMMA, or a formula in x "
        f"as text or as a sympy expression, got {potential!r}."
    )
