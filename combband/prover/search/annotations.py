"""Annotations on a proof, from which its explanation is written. They have no logical content.

An annotation is an `instantiate` step on variables that occur nowhere in the theorem.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from combband.prover.kernel import rules
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, make_variable
from combband.prover.search.facts import Fact

_PREFIX = "$note:"


class Annotation(NamedTuple):
    """The name of a proof method, and the numeric terms that describe one use of it."""

    method: str
    terms: Sequence[Term]


def annotate_fact(fact: Fact, method: str, list_terms: Callable[[], Sequence[Term]]) -> Fact:
    """Return `fact` with an annotation. `list_terms` must return at least one term."""

    def build_theorem() -> Theorem:
        terms = list(list_terms())
        variables = [make_variable(f"{_PREFIX}{method}:{k}") for k in range(len(terms))]
        return rules.instantiate(fact.theorem, variables, terms)

    return Fact(fact.p, fact.op, build_theorem)


def read_annotation(step: Theorem) -> Annotation | None:
    """Return the annotation that `step` records, or None if it is an ordinary inference."""
    if step.rule == "instantiate" and step.inputs[1]:
        name = step.inputs[1][0].data
        if name.startswith(_PREFIX):
            return Annotation(name.split(":")[1], step.inputs[2])
    return None
