"""A bundled fact is recognised by its formula alone."""

import pytest

import combband as cb
from combband.proofs import CLAIMS
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.bundled_facts import compute_digest, is_bundled
from combband.prover.kernel.terms import (
    INT,
    apply_function,
    make_definition,
    make_lambda,
    make_variable,
    substitute_variables,
)
from combband.prover.syntax.certificate_writer import serialise_certificate

from .term_generators import build_judgement, make_rational, x, y

FACTS = [claim for claim in CLAIMS.values() if claim.source]


@pytest.mark.parametrize("fact", FACTS, ids=lambda fact: fact.id)
def test_is_bundled_accepts_facts_and_rejects_mutants(fact):
    formula, (_, *hypotheses) = fact.statement.formula, fact.statement.hypotheses
    assert is_bundled(formula)
    assert not is_bundled(s.implies(*hypotheses, fact.statement.conclusion))
    assert not is_bundled(
        substitute_variables(formula, {make_variable("d", INT): make_rational(1)})
    )


def test_replay_flags_unbundled_formula_with_bundled_source():
    judgement = cb.replay(
        serialise_certificate(build_judgement(rules.cite(FACTS[0].source, s.FALSE)))
    )
    assert judgement.unbundled_assumptions == judgement.assumes != []


def test_digest_is_invariant_only_under_renaming():
    def build_call(name, body):
        return s.le(apply_function(make_definition(name, make_lambda(x, body)), y), y)

    assert compute_digest(build_call("f", x)) == compute_digest(build_call("g", x))
    formulas = [
        s.le(x, x),
        s.le(x, y),
        s.le(x, make_variable("y", INT)),
        s.le(x, make_rational(-1)),
        s.le(x, make_rational(-2)),
    ]
    formulas += [build_call("f", x), build_call("f", y)]
    assert len(set(map(compute_digest, formulas))) == len(formulas)
