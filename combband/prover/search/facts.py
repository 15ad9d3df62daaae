"""Sign facts about polynomials. Their theorems are built lazily, only for the final proof."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce

from flint import fmpq

from combband.prover.derived_rules import (
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
    prove_by_contradiction,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import compute_slack_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, make_number, make_term
from combband.prover.search.polynomial_utils import (
    ONE,
    ZERO,
    SignedMonomial,
    build_term,
    collect_unknowns,
    compute_integer_form,
    list_signed_monomials,
    negate_polynomial,
)

type Weight = Polynomial | fmpq | int
NEGATED_OP = {"le": "lt", "lt": "le"}  # not (0 op p) is 0 NEGATED_OP[op] -p
MAX_CONVERTED_TERMS = 60  # beyond this, `linear` is faster than comparing two normal forms


def make_comparison(p: Polynomial, op: str) -> Term:
    """Return the formula 0 op p."""
    return make_term(op, s.ZERO, build_term(p))


class Fact:
    """The comparison 0 op p. `build_theorem` returns a theorem with the same normal form."""

    def __init__(self, p: Polynomial, op: str, build_theorem: Callable[[], Theorem]) -> None:
        self.p, self.op, self._build_theorem = p, op, build_theorem

    @staticmethod
    def from_theorem(theorem: Theorem) -> Fact:
        """Return the fact for a theorem whose conclusion is a comparison."""
        return Fact(
            compute_slack_polynomial(theorem.conclusion), theorem.conclusion.op, lambda: theorem
        )

    @cached_property
    def theorem(self) -> Theorem:
        """The kernel theorem of 0 op p."""
        theorem, comparison = self._build_theorem(), make_comparison(self.p, self.op)
        conclusion = theorem.conclusion
        if (
            len(self.p) > MAX_CONVERTED_TERMS
            and conclusion is not comparison
            and conclusion.op == self.op
            and compute_slack_polynomial(conclusion).coefficients == self.p.coefficients
        ):
            return rules.linear(comparison, [s.ONE], [theorem])
        return convert_conclusion(theorem, comparison)

    @cached_property
    def signed_monomials(self) -> list[SignedMonomial]:
        """The nonconstant monomials of p, with the signs of their coefficients."""
        return list_signed_monomials(self.p)

    @cached_property
    def unknowns(self) -> frozenset[Term]:
        """The uninterpreted atoms of p."""
        return collect_unknowns(self.p)

    @cached_property
    def tightened(self) -> Fact:
        """The fact rounded over the integers: 0 < p gives 1 <= p, and 1 <= 2p gives 1 <= p."""
        if self.op == "eq" or (form := compute_integer_form(self.p, self.op)) is None:
            return self
        q, scale = form
        if self.op == "le" and not q - self.p.scale_coefficients(scale):
            return self
        return round_strict_fact(combine_linearly(q + ONE, "lt", [(scale, self)]))

    def to_theorem(self, formula: Term) -> Theorem:
        """Return the theorem of `formula`, which is this fact or its weak form, up to scale."""
        return convert_conclusion(weaken_fact(self, formula.op).theorem, formula)


def assume_fact(p: Polynomial, op: str) -> Fact:
    """Return 0 op p as an assumption."""
    return Fact(p, op, lambda: rules.assume(make_comparison(p, op)))


def combine_linearly(p: Polynomial, op: str, parts: Iterable[tuple[Weight, Fact]] = ()) -> Fact:
    """Derive 0 op p, where `p` is the weighted sum of `parts` plus a constant."""
    nonzero_parts = [(w, fact) for w, fact in parts if w]

    def build_theorem() -> Theorem:
        weights = [
            w.to_term() if isinstance(w, Polynomial) else make_number(w) for w, _ in nonzero_parts
        ]
        return rules.linear(
            make_comparison(p, op), weights, [fact.theorem for _, fact in nonzero_parts]
        )

    return Fact(p, op, build_theorem)


def prove_constant_sign(p: Polynomial, op: str) -> Fact | None:
    """Prove 0 op p if `p` is a number with that sign; otherwise return None."""
    c = p.get_constant_value()
    holds = c is not None and (c == 0 if op == "eq" else c > 0 or (c == 0 and op == "le"))
    return combine_linearly(p, "lt" if c else op) if holds else None


def weaken_fact(fact: Fact, op: str = "le") -> Fact:
    """Return `fact` with the weaker relation `op`."""
    return fact if fact.op == op else combine_linearly(fact.p, op, [(1, fact)])


def scale_fact(fact: Fact, c: fmpq | int) -> Fact:
    """Multiply `fact` by `c`, which must be positive unless `fact` is an equation."""
    return fact if c == 1 else combine_linearly(fact.p.scale_coefficients(c), fact.op, [(c, fact)])


def sum_facts(parts: Sequence[Fact]) -> Fact:
    """Return the sum of the inequalities `parts`, which is strict if any of them is."""
    op = "lt" if any(part.op == "lt" for part in parts) else "le"
    return combine_linearly(
        Polynomial.from_summands(part.p for part in parts), op, [(1, part) for part in parts]
    )


def multiply_facts(parts: Sequence[Fact]) -> Fact:
    """Return the product of `parts`; the empty product is 0 < 1."""
    return reduce(_multiply_pair, parts) if parts else combine_linearly(ONE, "lt")


def _multiply_pair(first: Fact, second: Fact) -> Fact:
    p = first.p * second.p
    if "eq" in (first.op, second.op):
        return combine_linearly(
            p, "eq", [(second.p, first) if first.op == "eq" else (first.p, second)]
        )
    op = "lt" if first.op == second.op == "lt" else "le"
    return Fact(p, op, lambda: rules.multiply(first.theorem, second.theorem))


def prove_square_nonnegative(p: Polynomial) -> Fact:
    """Prove 0 <= p^2."""
    return Fact(p * p, "le", lambda: instantiate_by_name(rules.axiom("square"), x=p.to_term()))


def round_strict_fact(fact: Fact) -> Fact:
    """Derive 0 <= p - 1 from 0 < p, for an integer p."""

    def build_theorem() -> Theorem:
        return apply_modus_ponens(
            instantiate_by_name(rules.axiom("discrete"), i=s.ZERO, j=fact.p.to_term()), fact.theorem
        )

    return Fact(fact.p - ONE, "le", build_theorem)


def apply_antisymmetry(nonnegative: Fact, nonpositive: Fact) -> Fact:
    """Derive 0 = p from 0 <= p and 0 <= -p."""

    def build_theorem() -> Theorem:
        rule = instantiate_by_name(rules.axiom("antisymmetry"), x=s.ZERO, y=nonnegative.p.to_term())
        return apply_modus_ponens(
            rule, weaken_fact(nonnegative).theorem, weaken_fact(nonpositive).theorem
        )

    return Fact(nonnegative.p, "eq", build_theorem)


def assume_negation(p: Polynomial, op: str) -> Fact:
    """Return the assumption that 0 op p is false, which `discharge_negation` discharges."""
    return Fact(
        negate_polynomial(p),
        NEGATED_OP[op],
        lambda: rules.assume(s.negation(make_comparison(p, op))),
    )


def discharge_negation(p: Polynomial, op: str, contradiction: Fact) -> Fact:
    """Derive 0 op p from a contradiction that depends on `assume_negation(p, op)`."""
    return Fact(
        p, op, lambda: prove_by_contradiction(make_comparison(p, op), contradiction.theorem)
    )


def sum_to_contradiction(*parts: Fact) -> Fact:
    """Derive 0 < 0 from facts whose sum is 0."""
    return combine_linearly(ZERO, "lt", [(1, part) for part in parts])


def divide_by_positive(p: Polynomial, factor: Fact, multiple: Fact) -> Fact:
    """Derive the sign of `p` from that of `multiple`, its product with the positive `factor`."""
    if multiple.op == "eq":
        nonpositive = divide_by_positive(
            negate_polynomial(p), factor, weaken_fact(scale_fact(multiple, -1))
        )
        return apply_antisymmetry(divide_by_positive(p, factor, weaken_fact(multiple)), nonpositive)
    return discharge_negation(
        p,
        multiple.op,
        sum_to_contradiction(multiple, _multiply_pair(factor, assume_negation(p, multiple.op))),
    )


def merge_cases(condition: Term, if_true: Fact, if_false: Fact) -> Fact:
    """Combine the proofs of one fact under `condition` and under its negation."""
    op = if_true.op if if_true.op == if_false.op else "le"

    def build_theorem() -> Theorem:
        return rules.cases(
            condition, weaken_fact(if_true, op).theorem, weaken_fact(if_false, op).theorem
        )

    return Fact(if_true.p, op, build_theorem)
