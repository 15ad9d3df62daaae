"""Steps that derive or apply equations: congruence, elimination and the power recurrence."""

from functools import partial
from itertools import combinations, permutations

from combband.prover.derived_rules import apply_modus_ponens, instantiate_by_name
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import INT, Term
from combband.prover.search.facts import (
    Fact,
    combine_linearly,
)
from combband.prover.search.goals import Goal, exchange_fact
from combband.prover.search.lemmas import prove_nonzero
from combband.prover.search.polynomial_utils import (
    ONE,
    collect_nested_atoms,
    is_inverse,
    match_linear_form,
    negate_polynomial,
    sort_terms,
)
from combband.prover.search.propositional import prove_formula
from combband.prover.search.rewriting import (
    Rewrite,
    apply_inverse_axiom,
    list_numeric_arguments,
    orient_equation,
    rewrite_argument,
    rewrite_to_fixpoint,
)


def find_congruences(goal: Goal) -> list[Fact]:
    """Return the equations f(a) = f(b) between atoms whose arguments are provably equal."""
    atoms = collect_nested_atoms(goal.p).union(
        *(collect_nested_atoms(fact.p) for fact in goal.context.facts)
    )
    atoms_by_head: dict[object, list[Term]] = {}
    for atom in sort_terms(atoms):
        if list_numeric_arguments(atom) and not is_inverse(atom):
            non_numeric_arguments = [a for a in atom.args if a.sort not in ("int", "real")]
            atoms_by_head.setdefault((atom.op, *non_numeric_arguments), []).append(atom)
    pairs = (pair for same_kind in atoms_by_head.values() for pair in combinations(same_kind, 2))
    return [fact for a, b in pairs if (fact := _prove_atoms_equal(goal, a, b))]


def _prove_atoms_equal(goal: Goal, a: Term, b: Term) -> Fact | None:
    argument_pairs = [
        (k, to_polynomial(u), to_polynomial(b.args[k]))
        for k, u in list_numeric_arguments(a)
        if u is not b.args[k]
    ]
    if not all(goal.samples.is_plausible(u - v, "eq") for _, u, v in argument_pairs):
        return None
    chain = Rewrite.from_combination(to_polynomial(a), to_polynomial(a))
    for k, u, v in argument_pairs:
        equal = goal.solver.prove_side_condition(goal.context, u - v, "eq")
        step = rewrite_argument(chain.new.to_term(), k, Rewrite(u, v, equal)) if equal else None
        if step is None:
            return None
        chain = chain.compose_with(step)
    return chain.proof


def prove_by_elimination(goal: Goal) -> Fact | None:
    """Eliminate x by an equation a x + b = 0, where a has a known strict sign."""
    for fact in (fact for fact in goal.context.facts if fact.op == "eq"):
        for x in sort_terms(fact.unknowns):
            if (linear_form := match_linear_form(fact.p, x)) and (
                signed := goal.find_sign(linear_form[0])
            ):
                a = linear_form[0].to_term()
                inverse_equation = apply_inverse_axiom(a, partial(prove_nonzero, signed[1], a))
                inverse, u = to_polynomial(s.inverse(a)), Polynomial.from_atom(x)
                value = combine_linearly(
                    u + linear_form[1] * inverse,
                    "eq",
                    [(inverse, fact), (negate_polynomial(u), inverse_equation)],
                )
                return goal.prove_in_context(exchange_fact(goal, fact, value))
    return None


def prove_by_power_recurrence(goal: Goal) -> Fact | None:
    """Rewrite `goal` with x^(i + 1) = x x^i, which holds for a base of either sign."""
    powers = [a for a in goal.p.list_atoms() if a.op == "pow" and a.args[1].sort == INT]
    for low, high in permutations(filter(lambda a: not is_inverse(a), powers), 2):
        exponent_difference = (
            to_polynomial(high.args[1]) - to_polynomial(low.args[1])
        ).get_constant_value()
        if low.args[0] is high.args[0] and exponent_difference and exponent_difference > 0:
            i = (to_polynomial(high.args[1]) - ONE).to_term()
            rule = instantiate_by_name(rules.axiom("power_step"), x=low.args[0], i=i)
            if precondition := prove_formula(
                goal.context, rule.conclusion.args[0], goal.solver.prove_side_condition
            ):
                step = orient_equation(
                    high, Fact.from_theorem(apply_modus_ponens(rule, precondition))
                )
                goal_rewrite = rewrite_to_fixpoint(goal.p, {high: step}.get)
                return goal_rewrite and goal_rewrite.apply_backward(
                    goal.prove_sign(goal_rewrite.new)
                )
    return None
