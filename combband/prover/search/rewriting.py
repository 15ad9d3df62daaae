"""Equational rewriting of polynomials and of the arguments of their atoms."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from combband.prover.derived_rules import TRUTH, apply_modus_ponens, instantiate_by_name
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.budget import KernelError, LimitExceededError
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial, Power, build_monomial_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    REAL,
    Term,
    apply_function,
    make_fresh_variable,
    make_lambda,
    make_term,
)
from combband.prover.search.facts import Fact, Weight, combine_linearly
from combband.prover.search.polynomial_utils import (
    ONE,
    ZERO,
    group_by_power,
    make_atom_power,
    make_single_term,
    sort_powers,
)

MAX_REWRITES = 200


class Rewrite(NamedTuple):
    """An equation old = new, whose proof is the fact 0 = old - new."""

    old: Polynomial
    new: Polynomial
    proof: Fact

    @staticmethod
    def from_combination(old: Polynomial, new: Polynomial, *parts: tuple[Weight, Fact]) -> Rewrite:
        """Return old = new, where old - new is the weighted sum of the equations `parts`."""
        return Rewrite(old, new, combine_linearly(old - new, "eq", parts))

    @staticmethod
    def from_terms(old: Term, new: Term, build_theorem: Callable[[], Theorem]) -> Rewrite:
        """Return old = new for two terms, proved lazily by `build_theorem`."""
        a, b = to_polynomial(old), to_polynomial(new)
        return Rewrite(a, b, Fact(a - b, "eq", build_theorem))

    def compose_with(self, other: Rewrite | None) -> Rewrite:
        """Return this rewrite followed by `other`, if that is not None."""
        if other is None:
            return self
        return Rewrite.from_combination(self.old, other.new, (1, self.proof), (1, other.proof))

    def apply_forward(self, fact: Fact) -> Fact:
        """Convert a fact about `old` to the same fact about `new`."""
        return combine_linearly(self.new, fact.op, [(1, fact), (-1, self.proof)])

    def apply_backward(self, fact: Fact | None) -> Fact | None:
        """Convert a fact about `new` to the same fact about `old`; pass None through."""
        return fact and combine_linearly(self.old, fact.op, [(1, fact), (1, self.proof)])


# A rule rewrites one factor of a monomial: an atom, or an exp with its exponent (possibly a root).
type RewriteRule = Callable[[Term], Rewrite | None]


def rewrite_to_fixpoint(p: Polynomial, rule: RewriteRule) -> Rewrite | None:
    """Apply `rule` to `p` until it no longer applies; return None if it never applies."""
    new = p
    parts: list[tuple[Weight, Fact]] = []
    while len(parts) < MAX_REWRITES:
        powers = {(a, k if a.op == "exp" else 1) for m in new.coefficients for a, k in m}
        for atom, k in sort_powers(powers):
            if step := rule(atom if k == 1 else _make_exponential_term(atom, k)):
                weight, new = _substitute_power(new, atom, k, step.new)
                parts.append((weight, step.proof))
                break
        else:
            return Rewrite.from_combination(p, new, *parts) if parts else None
    raise LimitExceededError(f"A polynomial is rewritten at most {MAX_REWRITES} times.")


@lru_cache(maxsize=1 << 12)
def _make_exponential_term(atom: Term, k: Power) -> Term:
    return build_monomial_term(make_atom_power(atom, k))


def _substitute_power(
    p: Polynomial, atom: Term, k: Power, value: Polynomial
) -> tuple[Polynomial, Polynomial]:
    """Return q and r with p = q (atom^k - value) + r."""
    rows, subterm = group_by_power(p, atom), make_single_term(make_atom_power(atom, k))
    if atom.op == "exp":
        return rows[k], p - rows[k] * (subterm - value)
    q = r = ZERO
    for n in range(int(max(rows)), -1, -1):  # Horner's rule
        q, r = q * subterm + r, r * value + rows.get(n, ZERO)
    return q, r


def apply_congruence(v: Term, template: Term, a: Term, step: Rewrite) -> Rewrite | None:
    """Derive template(a) = template(b) from `step`: a = b; None if both have one normal form."""
    b, f = step.new.to_term(), make_lambda(v, template)
    old, new = apply_function(f, a), apply_function(f, b)

    def build_theorem() -> Theorem:
        placeholder = make_fresh_variable(v.sort, [old, f])
        predicate = make_lambda(placeholder, s.eq(old, apply_function(f, placeholder)))
        return rules.rewrite(step.proof.to_theorem(s.eq(a, b)), predicate, TRUTH)

    result = Rewrite.from_terms(old, new, build_theorem)
    return result if result.proof.p else None


def rewrite_argument(subterm: Term, index: int, step: Rewrite) -> Rewrite | None:
    """Rewrite the argument of `subterm` at `index` by `step`, if the sorts permit."""
    args, b = list(subterm.args), step.new.to_term()
    a = args[index]
    args[index] = v = make_fresh_variable(INT if a.sort == b.sort == INT else REAL, [subterm, b])
    try:
        template = make_term(subterm.op, *args)
    except KernelError:
        return None
    return apply_congruence(v, template, a, step)


def list_numeric_arguments(subterm: Term) -> list[tuple[int, Term]]:
    """Return (index, argument) for each integer or real argument of `subterm`."""
    args = () if subterm.op == "named" else subterm.args
    return [(index, a) for index, a in enumerate(args) if a.sort in (INT, REAL)]


def rewrite_first_argument(
    subterm: Term, rewrite: Callable[[Polynomial], Rewrite | None]
) -> Rewrite | None:
    """Rewrite the first argument of `subterm` to which `rewrite` applies."""
    for index, a in list_numeric_arguments(subterm):
        if (step := rewrite(to_polynomial(a))) and (
            result := rewrite_argument(subterm, index, step)
        ):
            return result
    return None


def apply_inverse_axiom(u: Term, build_nonzero: Callable[[], Theorem]) -> Fact:
    """Return 0 = u (1/u) - 1, given a function that builds the theorem u != 0."""

    def build_theorem() -> Theorem:
        return apply_modus_ponens(instantiate_by_name(rules.axiom("inverse"), x=u), build_nonzero())

    return Fact(to_polynomial(s.mul(u, s.inverse(u))) - ONE, "eq", build_theorem)


def orient_equation(left: Term, equation: Fact) -> Rewrite:
    """Return the rewrite from `left`, the left side of `equation`, to its right side."""
    old = to_polynomial(left)
    return Rewrite.from_combination(old, old + equation.p, (-1, equation))
