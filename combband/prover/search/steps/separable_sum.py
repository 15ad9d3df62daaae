"""Decomposition of a sum into parts with disjoint unknowns, which are bounded separately."""

from fractions import Fraction

import numpy as np
from flint import fmpq

from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import Term
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.polynomial_utils import (
    collect_unknowns,
    make_single_term,
    sort_monomials,
)
from combband.prover.search.premise_selection import select_premises
from combband.prover.search.subgoal_filter import sample_context

MIN_PART_COUNT = 4  # with fewer parts, the other steps are fast enough


def split_separable_sum(context: ArithmeticContext, p: Polynomial) -> list[Polynomial]:
    """Return parts that sum to `p` and are nonnegative at the samples, or an empty list."""
    groups: dict[frozenset[Term], Polynomial] = {}
    for monomial, coefficient in sort_monomials(p):
        part = make_single_term(monomial, coefficient)
        if part_unknowns := collect_unknowns(part):
            for overlapping in [group for group in groups if group & part_unknowns]:
                part_unknowns, part = part_unknowns | overlapping, part + groups.pop(overlapping)
            groups[part_unknowns] = part
    if len(groups) < MIN_PART_COUNT:
        return []
    parts, remainder = [], p
    for part_unknowns, part in groups.items():
        values = sample_context(select_premises(context, part_unknowns)).evaluate_polynomial(part)
        if not (finite := values[np.isfinite(values)]).size:
            return []
        minimum = Fraction(float(finite.min())).limit_denominator(12)
        parts.append(part - Polynomial.from_number(fmpq(minimum.numerator, minimum.denominator)))
        remainder -= parts[-1]
    if (constant := remainder.get_constant_value()) is None or constant < 0:
        return []
    return [part + remainder.scale_coefficients(fmpq(1, len(parts))) for part in parts]
