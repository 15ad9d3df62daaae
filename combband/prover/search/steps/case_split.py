"""Steps that split a goal into cases."""

from collections.abc import Iterable
from itertools import combinations

from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import (
    compute_slack_polynomial,
    has_same_normal_form,
    normalise_term,
    to_polynomial,
)
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import INT, RELATIONS, Term, substitute_variables
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    Fact,
    make_comparison,
)
from combband.prover.search.goals import Goal
from combband.prover.search.piecewise import get_branch_condition, resolve_branch
from combband.prover.search.polynomial_utils import (
    collect_nested_atoms,
    collect_term_atoms,
    collect_unknowns,
    is_inverse,
    is_piecewise,
    is_unknown,
    negate_polynomial,
    sort_terms,
)
from combband.prover.search.propositional import prove_formula
from combband.prover.search.sign_inference import prove_directly
from combband.prover.search.steps.transcendental import find_possibly_zero_factor
from combband.prover.search.subgoal_filter import evaluate_clauses, sample_facts

MAX_ENUMERATED_RANGE = 4


def find_split_condition(goal: Goal, atoms: Iterable[Term]) -> Term | Fact | None:
    """Return an undecided piecewise condition, or a fact 0 <= u whose cases simplify a power."""
    for atom in sorted(sort_terms(atoms), key=lambda atom: atom.depth):
        if is_piecewise(atom) and not resolve_branch(goal.context, atom, prove_directly):
            return get_branch_condition(atom)
        if atom.op == "pow" and not is_inverse(atom):
            base, exponent = map(to_polynomial, atom.args)
            if goal.solver.prove_side_condition(goal.context, base, "le"):
                base_nonpositive = goal.solver.prove_side_condition(
                    goal.context, negate_polynomial(base), "le"
                )
                if weak := find_possibly_zero_factor(goal, exponent if base_nonpositive else base):
                    return weak
    return None


def prove_by_split(goal: Goal, split_condition: Term | Fact) -> Fact | None:
    """Prove `goal` by cases on a result of `find_split_condition`."""
    return (
        goal.split_on_condition(split_condition)
        if isinstance(split_condition, Term)
        else goal.split_on_zero(split_condition)
    )


def split_on_fact_atoms(goal: Goal) -> Fact | None:
    """Split on a piecewise atom or a power in the facts that share an unknown with `goal`."""
    goal_unknowns = collect_unknowns(goal.p)
    related_facts = [
        fact
        for fact in goal.context.facts
        if not goal_unknowns or not goal_unknowns.isdisjoint(fact.unknowns)
    ]
    split_condition = find_split_condition(
        goal, {atom for fact in related_facts for atom in collect_nested_atoms(fact.p)}
    )
    return None if split_condition is None else prove_by_split(goal, split_condition)


def _find_undecided_comparison(context: ArithmeticContext, formula: Term) -> Term | None:
    """Return the first comparison in `formula` that `context` does not decide."""
    if formula.op not in RELATIONS:
        parts = formula.args if formula.op in ("and", "implies") else ()
        return next(
            filter(None, (_find_undecided_comparison(context, part) for part in parts)), None
        )
    if (
        normalise_term(s.negation(formula)) in context.clauses_by_normal_form
    ):  # a != b, so a < b or b < a
        formula = s.le(*formula.args)
    if any(prove_formula(context, p, prove_directly) for p in (formula, s.negation(formula))):
        return None
    return formula


def find_required_split(goal: Goal) -> Term | None:
    """Return a comparison from the clause that excludes the most apparent counterexamples."""
    if not goal.context.clauses:
        return None
    points = sample_facts(goal.context)
    violations = points.find_violations(goal.p, goal.op) if goal.samples.size else True
    scores = {c: (violations & ~holds).sum() for c, holds in evaluate_clauses(goal.context).items()}
    clauses = sorted(filter(scores.get, scores), key=lambda clause: -scores[clause])
    return next(
        filter(None, (_find_undecided_comparison(goal.context, c.conclusion) for c in clauses)),
        None,
    )


def split_on_clause(goal: Goal) -> Fact | None:
    """Split on a clause related to `goal`; samples miss the clauses that matter at few points."""
    context, goal_unknowns = goal.context, collect_unknowns(goal.p)
    formulas = [clause.conclusion for clause in context.clauses]
    for formula in sorted(
        formulas, key=lambda p: -len(goal_unknowns & context.collect_formula_unknowns(p))
    )[:2]:
        if (case := _find_undecided_comparison(context, formula)) and (
            fact := goal.split_on_condition(case)
        ):
            return fact
    return None


def split_on_divisor_sign(goal: Goal) -> Fact | None:
    """Split on the sign of a divisor, or of a term assumed nonzero, if it takes both signs."""
    implications = (c.conclusion.args for c in goal.context.clauses if c.conclusion.op == "implies")
    nonzero_terms = [
        compute_slack_polynomial(p) for p, q in implications if p.op == "eq" and q is s.FALSE
    ]
    for u in [
        *nonzero_terms,
        *(to_polynomial(a.args[0]) for a in goal.p.list_atoms() if is_inverse(a)),
    ]:
        if not goal.samples.is_plausible(u) and not goal.samples.is_plausible(negate_polynomial(u)):
            return goal.split_on_condition(make_comparison(u, "le"))
    return None


def split_on_small_range(goal: Goal) -> Fact | None:
    """Split on whether an integer with a small sampled range equals its minimum."""
    for x in sort_terms(collect_unknowns(goal.p)):
        values = goal.samples.evaluate_atom(x)
        if x.sort == INT and len(values) and values.max() - values.min() <= MAX_ENUMERATED_RANGE:
            return _split_at_minimum(goal, x)
    return None


def split_on_integer_minimum(goal: Goal) -> Fact | None:
    """Split on whether an integer inside a log or an exp equals its minimum.

    The goal may hold at the integers and fail at the reals between them.
    """
    nested_atoms = frozenset().union(
        *(collect_term_atoms(a) for a in goal.p.list_atoms() if not is_unknown(a))
    )
    integers = [x for x in sort_terms(nested_atoms) if x.sort == INT and is_unknown(x)]
    return (
        _split_at_minimum(goal, integers[0]) if len(integers) == 1 and goal.samples.size else None
    )


def _split_at_minimum(goal: Goal, x: Term) -> Fact | None:
    minimum = goal.samples.evaluate_atom(x).min()
    if not abs(minimum) < 1e9:
        return None
    weak = prove_directly(
        goal.context, Polynomial.from_atom(x) - Polynomial.from_number(int(minimum)), "le"
    )
    return weak and goal.split_on_zero(weak)


def split_on_variable_order(goal: Goal) -> Fact | None:
    """Split on the order of two variables in which the polynomial is symmetric."""
    atoms, term = goal.p.list_atoms(), goal.p.to_term()
    for a, b in combinations(atoms if all(x.op == "var" for x in atoms) else [], 2):
        is_symmetric = a.sort == b.sort and has_same_normal_form(
            term, substitute_variables(term, {a: b, b: a})
        )
        if is_symmetric and (case := _find_undecided_comparison(goal.context, s.le(a, b))):
            return goal.split_on_condition(case)
    return None
