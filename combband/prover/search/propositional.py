"""Reduction of propositional structure to sign queries on polynomials."""

from collections.abc import Callable
from functools import lru_cache

from combband.prover.derived_rules import (
    TRUTH,
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
    prove_ex_falso,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import (
    compute_slack_polynomial,
    normalise_term,
    to_polynomial,
)
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    RELATIONS,
    Term,
    get_head_definition,
    make_variable,
    substitute_variables,
    unfold_definition,
)
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    Fact,
    apply_antisymmetry,
    assume_negation,
    discharge_negation,
)
from combband.prover.search.lemmas import prove_nonzero
from combband.prover.search.polynomial_utils import (
    ZERO,
    PolynomialKey,
    from_key,
    negate_polynomial,
    to_key,
)

# A function that proves 0 op p. For op "le" it may return a fact with op "lt".
type SignProver = Callable[[ArithmeticContext, Polynomial, str], Fact | None]


def prove_formula(context: ArithmeticContext, goal: Term, prover: SignProver) -> Theorem | None:
    """Prove the formula `goal`, delegating each comparison in it to `prover`."""
    if goal.op in RELATIONS:
        fact = prover(context, compute_slack_polynomial(goal), goal.op)
        return fact.to_theorem(goal) if fact else None
    if (form := normalise_term(goal)) is s.TRUE or form in context.clauses_by_normal_form:
        return convert_conclusion(context.clauses_by_normal_form.get(form, TRUTH), goal)
    if get_head_definition(goal):
        theorem = prove_formula(context, unfold_definition(goal), prover)
        return theorem and convert_conclusion(theorem, goal)
    if goal.op == "and":
        parts = []
        for part in goal.args:
            if (theorem := prove_formula(context, part, prover)) is None:
                return None
            parts.append(theorem)
        return rules.conjoin(parts)
    if goal.op == "implies":
        return _prove_implication(context, goal, prover)
    contradiction = prover(context, ZERO, "lt")
    return prove_ex_falso(goal, contradiction.theorem) if contradiction else None


def _prove_implication(
    context: ArithmeticContext, goal: Term, prover: SignProver
) -> Theorem | None:
    premise, conclusion = goal.args
    if premise.op == "eq" and conclusion is s.FALSE:
        u = s.sub(*premise.args)
        for p in (to_polynomial(u), negate_polynomial(to_polynomial(u))):
            if signed := prover(context, p, "lt"):
                return convert_conclusion(prove_nonzero(signed, u), goal)
    if theorem := prove_formula(context.assume_formula(premise), conclusion, prover):
        return rules.discharge(premise, theorem)
    if conclusion is not s.FALSE and (refutation := refute_formula(context, premise, prover)):
        return rules.discharge(
            premise,
            prove_ex_falso(conclusion, apply_modus_ponens(refutation, rules.assume(premise))),
        )
    return None


def refute_formula(context: ArithmeticContext, p: Term, prover: SignProver) -> Theorem | None:
    """Prove p -> FALSE, or return None."""
    theorem = prove_formula(context, s.negation(p), prover)
    return theorem and convert_conclusion(theorem, s.implies(p, s.FALSE))


def propagate_clauses(context: ArithmeticContext, prover: SignProver) -> ArithmeticContext | None:
    """Replace each clause that the comparisons simplify by its consequence, or return None."""
    base_context = ArithmeticContext(
        context.input_facts, (c for c in context.clauses if c.conclusion.op != "implies")
    )
    outcomes = {
        clause: outcome
        for clause in context.clauses
        if clause.conclusion.op == "implies"
        and (outcome := _simplify_clause(base_context, clause, prover))
    }
    if not outcomes:
        return None
    rest = (clause for clause in context.clauses if clause not in outcomes)
    return ArithmeticContext(context.input_facts, rest, context).add_theorems(*outcomes.values())


def _simplify_clause(
    context: ArithmeticContext, clause: Theorem, prover: SignProver
) -> Theorem | None:
    premise, conclusion = clause.conclusion.args
    if theorem := prove_formula(context, premise, prover):
        return apply_modus_ponens(clause, theorem)
    if premise.op in ("le", "lt") and refute_formula(context, premise, prover):
        return TRUTH  # the clause is vacuously true
    if conclusion is not s.FALSE:
        if conclusion.op in ("le", "lt") and (
            refutation := refute_formula(context, conclusion, prover)
        ):
            return rules.discharge(
                premise,
                apply_modus_ponens(refutation, apply_modus_ponens(clause, rules.assume(premise))),
            )
    elif premise.op == "eq":
        for p in (
            compute_slack_polynomial(premise),
            negate_polynomial(compute_slack_polynomial(premise)),
        ):
            if weak := prover(context, p, "le"):
                contradiction = apply_modus_ponens(
                    clause, apply_antisymmetry(weak, assume_negation(p, "lt")).theorem
                )
                return discharge_negation(p, "lt", Fact.from_theorem(contradiction)).theorem
    return None


def try_lemma(
    context: ArithmeticContext, prover: SignProver, lemma: Theorem, **values: Polynomial
) -> Fact | None:
    """Return the conclusion of `lemma` at `values`, if `prover` proves its premises."""
    premises = []
    for premise in _instantiate_comparisons(lemma, _make_cache_key(values))[:-1]:
        if (fact := prover(context, *premise)) is None:
            return None
        premises.append(fact)
    return apply_lemma(lemma, *premises, **values)


def apply_lemma(lemma: Theorem, *premises: Fact, **values: Polynomial) -> Fact:
    """Return the conclusion of `lemma` at `values`, given facts for its premises."""

    def build_theorem() -> Theorem:
        theorem = instantiate_by_name(lemma, **{name: p.to_term() for name, p in values.items()})
        for fact in premises:
            theorem = apply_modus_ponens(theorem, fact.to_theorem(theorem.conclusion.args[0]))
        return theorem

    return Fact(*_instantiate_comparisons(lemma, _make_cache_key(values))[-1], build_theorem)


def _make_cache_key(values: dict[str, Polynomial]) -> tuple[tuple[str, PolynomialKey], ...]:
    return tuple((name, to_key(p)) for name, p in values.items())


@lru_cache(maxsize=1 << 13)
def _instantiate_comparisons(
    lemma: Theorem, values: tuple[tuple[str, PolynomialKey], ...]
) -> list[tuple[Polynomial, str]]:
    """Return the premises and then the conclusion of `lemma` at `values`, each as (p, op)."""
    substitution = {make_variable(name): from_key(value).to_term() for name, value in values}
    formula, parts = lemma.conclusion, []
    while formula.op == "implies":
        parts.append(formula.args[0])
        formula = formula.args[1]
    return [
        (compute_slack_polynomial(substitute_variables(part, substitution)), part.op)
        for part in [*parts, formula]
    ]
