"""Construction of the kernel's four judgements from theorems and witnesses."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from combband.prover.derived_rules import apply_modus_ponens, convert_conclusion, split_conjuncts
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.ball_arithmetic import decide_formula
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.judgement import Judgement, Statement, build_proof_obligation
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    Term,
    get_head_definition,
    substitute_variables,
    unfold_definition,
)
from combband.prover.search import Effort, find_proof

PRECISIONS = (64, 512, 16_384)


def build_universal_judgement(
    statement: Statement,
    definedness_proofs: Sequence[Theorem],
    theorem: Theorem,
    vacuous: bool = False,
) -> Judgement:
    """Return the judgement "proved" or "vacuous", discharging the hypotheses of `theorem`.

    `definedness_proofs` has one theorem for each hypothesis, under the preceding hypotheses, and a
    last one for the conclusion.
    """
    *hypothesis_proofs, definedness = definedness_proofs
    for p, p_definedness in reversed(
        list(zip(statement.hypotheses, hypothesis_proofs, strict=True))
    ):
        theorem = rules.discharge(p, theorem)
        definedness = rules.conjoin([p_definedness, rules.discharge(p, definedness)])
    return Judgement(statement, rules.conjoin([definedness, theorem]), ill_posed=vacuous)


def prove_ground_formula(p: Term) -> Theorem | None:
    """Prove a closed formula by ball arithmetic, or by algebra if its sides are equal."""
    for precision in PRECISIONS:
        with suppress(KernelError), use_precision(precision):
            if (truth_value := decide_formula(p, {})) is not None:
                return rules.ball(p, [], precision) if truth_value else None
    if p.op == "and":
        parts = []
        for part in p.args:
            if (theorem := prove_ground_formula(part)) is None:
                return None
            parts.append(theorem)
        return rules.conjoin(parts)
    if p.op != "implies":
        return find_proof(p, [], Effort.NORMAL)
    premise, conclusion = p.args
    if conclusion is s.FALSE:
        return _prove_ground_negation(premise)
    theorem = prove_ground_formula(conclusion)
    return rules.discharge(premise, theorem) if theorem else find_proof(p, [], Effort.NORMAL)


def _prove_ground_negation(p: Term) -> Theorem | None:
    """Prove p -> FALSE for a formula with no variables, or return None."""
    if get_head_definition(p):  # the domain of a function such as tan
        theorem = _prove_ground_negation(unfold_definition(p))
        return theorem and convert_conclusion(theorem, s.implies(p, s.FALSE))
    if p.op == "and":
        for part in split_conjuncts(rules.assume(p)):
            if negation_proof := prove_ground_formula(s.implies(part.conclusion, s.FALSE)):
                return rules.discharge(p, apply_modus_ponens(negation_proof, part))
        return None
    if p.op == "implies":
        premise = prove_ground_formula(p.args[0])
        negation_proof = premise and prove_ground_formula(s.implies(p.args[1], s.FALSE))
        if premise and negation_proof:
            return rules.discharge(
                p, apply_modus_ponens(negation_proof, apply_modus_ponens(rules.assume(p), premise))
            )
        return None
    theorem = find_proof(s.negation(p), [], Effort.NORMAL)
    return theorem and convert_conclusion(theorem, s.implies(p, s.FALSE))


def confirm_counterexample(statement: Statement, witness: Mapping[Term, Term]) -> Judgement | None:
    """Return the judgement "refuted" at `witness`, or None if it cannot be proved."""
    theorem = prove_ground_formula(build_proof_obligation(statement, witness))
    return Judgement(statement, theorem, witness) if theorem else None


def confirm_undefined_point(statement: Statement, witness: Mapping[Term, Term]) -> Judgement | None:
    """Return the judgement "undefined" at `witness`, or None if it cannot be proved.

    `witness` must satisfy every hypothesis that is defined there.
    """
    satisfied, undefined = [], []
    for p in statement.hypotheses:
        instance = substitute_variables(p, witness)
        if prove_ground_formula(s.conjunction(build_definedness_condition(instance), instance)):
            satisfied.append(p)
        elif prove_ground_formula(s.negation(build_definedness_condition(instance))):
            undefined.append(p)
        else:
            return None
    statement = Statement((*satisfied, *undefined), statement.conclusion)
    theorem = prove_ground_formula(build_proof_obligation(statement, witness, True))
    return Judgement(statement, theorem, witness, ill_posed=True) if theorem else None
