import json
from dataclasses import replace
from functools import cache
from importlib import import_module

import pytest

import combband as cb
from combband.proofs import CLAIMS, THEOREMS
from combband.prover.kernel.budget import KernelError
from combband.prover.script import StepFailed
from combband.prover.syntax.certificate_writer import serialise_certificate

from .mutants import MUTANTS, parametrize_mutants

STEPS = {
    theorem: [f"{theorem}.{k}" for k in range(1, count + 1)]
    for theorem, count in [("exp3", 2), ("osmd", 5), ("ftpl", 7)]
}
FTPL_CITED_FACTS = {"fact.fubini", "fact.tail", "fact.translation", "fact.taylor"}


@cache
def collect_dependencies(claim):
    """Return the ids of `claim` and of its transitive dependencies."""
    return {claim.id}.union(*map(collect_dependencies, claim.dependencies))


@pytest.mark.parametrize("id", [id for id, claim in CLAIMS.items() if not claim.source])
def test_certificate_replays_to_expected_status(id):
    claim = CLAIMS[id]
    replayed = cb.replay(json.loads(json.dumps(serialise_certificate(claim.judgement))))
    assert replayed.status == claim.expected_status
    assert replayed.claim == claim.statement


def test_cited_claims_are_the_five_analysis_facts():
    assert {id for id, claim in CLAIMS.items() if claim.source} == FTPL_CITED_FACTS | {
        "fact.reflection"
    }


@pytest.mark.parametrize("theorem", STEPS)
def test_theorem_depends_on_all_steps(theorem):
    assert theorem in THEOREMS
    assert set(STEPS[theorem]) <= collect_dependencies(CLAIMS[theorem])


@pytest.mark.parametrize(
    ("theorem", "facts"),
    [
        *((id, set()) for id in ("exp3", "exp3.sharp", "osmd", "osmd.sharp", "osmd.inexact")),
        ("ftpl", FTPL_CITED_FACTS),
        *(
            (f"ftpl.sharp{variant}", FTPL_CITED_FACTS - {"fact.translation"} | {"fact.reflection"})
            for variant in ("", ".independent", ".msets")
        ),
    ],
)
def test_theorem_lists_cited_assumptions(theorem, facts):
    assumptions = CLAIMS[theorem].judgement.proof.assumes
    assert assumptions == {(CLAIMS[id].source, CLAIMS[id].statement.formula) for id in facts}


class EmptyJustification:
    """A replacement for a lemma that adds no facts to the context."""

    def __call__(self, **values):
        return self

    def extend_context(self, context, goal):
        return context


@pytest.mark.parametrize(
    ("theorem", "step"), [(theorem, step) for theorem, steps in STEPS.items() for step in steps]
)
def test_theorem_fails_when_step_is_removed(theorem, step, monkeypatch):
    script = import_module(f"combband.proofs.{theorem}.regret_bound")
    dependencies = collect_dependencies(CLAIMS[theorem])
    dependents = [
        CLAIMS[id] for id in sorted(dependencies) if CLAIMS[step] in CLAIMS[id].dependencies
    ]
    [name] = [name for name, value in vars(script).items() if value is CLAIMS[step]]
    monkeypatch.setattr(script, name, EmptyJustification())
    with pytest.raises(StepFailed):
        _ = replace(dependents[0]).judgement


def test_naive_bounds_are_refuted_and_corrections_proved():
    entropy, diagonal = CLAIMS["osmd.2.naive"], CLAIMS["ftpl.5.naive"]
    assert entropy.judgement.counterexample == {"d": "2", "m": "1", "v": "i -> exp(-1)"}
    assert diagonal.judgement.counterexample["beta"] == "4"
    assert entropy.repair.judgement.status == diagonal.repair.judgement.status == "proved"


@parametrize_mutants(
    [mutant for mutant in MUTANTS if CLAIMS[mutant[0]].expected_status == "proved"]
)
def test_kernel_accepts_claim_and_rejects_mutant(claim, mutant, witness):
    assert claim.judgement.status == "proved"
    with pytest.raises((StepFailed, KernelError)):
        _ = replace(claim, statement=mutant).judgement
