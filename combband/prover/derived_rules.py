"""Derived inference rules. They only call the kernel's rules, so they need not be trusted."""

from collections.abc import Iterator, Mapping
from functools import reduce

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term

TRUTH = rules.linear(s.TRUE, [], [])


def convert_conclusion(theorem: Theorem, p: Term) -> Theorem:
    """Return `theorem` with the conclusion `p`, which must have the same normal form."""
    return theorem if theorem.conclusion is p else rules.convert(theorem, p)


def apply_modus_ponens(implication: Theorem, *premises: Theorem) -> Theorem:
    """Apply modus ponens once for each of `premises`."""
    return reduce(rules.modus_ponens, premises, implication)


def apply_cut(premise: Theorem, hypothesis: Term, theorem: Theorem) -> Theorem:
    """Eliminate `hypothesis` from `theorem`, given its proof `premise`."""
    if hypothesis not in theorem.hypotheses:
        return theorem
    return rules.modus_ponens(rules.discharge(hypothesis, theorem), premise)


def prove_by_contradiction(p: Term, contradiction: Theorem) -> Theorem:
    """Prove `p` from a proof of FALSE that may assume the negation of `p`."""
    return rules.convert(
        rules.discharge(s.negation(p), convert_conclusion(contradiction, s.FALSE)), p
    )


def prove_ex_falso(p: Term, contradiction: Theorem) -> Theorem:
    """Prove any formula `p` from a proof of FALSE."""
    return rules.modus_ponens(convert_conclusion(TRUTH, s.implies(s.FALSE, p)), contradiction)


def instantiate_theorem(theorem: Theorem, values: Mapping[Term, Term]) -> Theorem:
    """Substitute `values` for the free variables of `theorem`."""
    changed = {v: value for v, value in values.items() if v is not value}
    return rules.instantiate(theorem, list(changed), list(changed.values())) if changed else theorem


def instantiate_by_name(theorem: Theorem, **values: Term) -> Theorem:
    """Substitute `values` for the free variables with those names; raise ValueError if absent."""
    formulas = (theorem.conclusion, *theorem.hypotheses)
    by_name = {v.data: v for p in formulas for v in p.free}
    for name in values.keys() - by_name.keys():
        raise ValueError(f"The lemma has no variable {name}, only {', '.join(sorted(by_name))}.")
    return instantiate_theorem(theorem, {by_name[name]: value for name, value in values.items()})


def split_conjuncts(theorem: Theorem) -> Iterator[Theorem]:
    """Yield the conjuncts of `theorem` at any depth, or `theorem` if it is no conjunction."""
    if theorem.conclusion.op != "and":
        yield theorem
        return
    for index in range(len(theorem.conclusion.args)):
        yield from split_conjuncts(rules.conjunct(theorem, index))
