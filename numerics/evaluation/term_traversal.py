"""Traversals of kernel terms."""

from combband.prover.kernel.terms import Term


def collect_subterms(*terms: Term) -> set[Term]:
    """Return `terms` and all their subterms, including those in the bodies of definitions."""
    subterms, pending = set(), list(terms)
    while pending:
        if (term := pending.pop()) not in subterms:
            subterms.add(term)
            pending += term.args
    return subterms


def split_conjunction(formula: Term) -> list[Term]:
    """Return the conjuncts of `formula` from left to right, flattening nested conjunctions."""
    if formula.op != "and":
        return [formula]
    return [conjunct for part in formula.args for conjunct in split_conjunction(part)]
