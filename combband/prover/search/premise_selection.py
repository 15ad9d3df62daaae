"""Selection of the facts and clauses that are relevant to a goal."""

from combband.prover.kernel.terms import Term
from combband.prover.search.arithmetic_context import ArithmeticContext, cache_per_context
from combband.prover.search.facts import (
    Fact,
)
from combband.prover.search.polynomial_utils import (
    match_linear_form,
)


@cache_per_context
def select_premises(
    context: ArithmeticContext, target_unknowns: frozenset[Term]
) -> ArithmeticContext:
    """Return a context with only the premises connected to `target_unknowns`.

    Facts that a suitable value of an otherwise unconstrained unknown satisfies are dropped.
    """
    facts = list(context.facts)
    clauses = {c: context.collect_formula_unknowns(c.conclusion) for c in context.clauses}
    required_unknowns = target_unknowns.union(*clauses.values())
    while one_sided := _find_one_sided_unknowns(facts, required_unknowns):
        facts = [fact for fact in facts if one_sided.isdisjoint(fact.p.list_atoms())]
    reached, reached_count = set(target_unknowns), -1
    while reached_count < (reached_count := len(reached)):
        for group in [*(fact.unknowns for fact in facts), *clauses.values()]:
            if not reached.isdisjoint(group):
                reached |= group
    connected_facts = [fact for fact in facts if fact.unknowns <= reached]
    connected_clauses = [clause for clause, group in clauses.items() if group <= reached]
    return ArithmeticContext(
        [*(step.proof for step in context.substitutions.values()), *connected_facts],
        connected_clauses,
        context,
    )


def _find_one_sided_unknowns(facts: list[Fact], required_unknowns: frozenset[Term]) -> set[Term]:
    """Return the unknowns outside `required_unknowns` that `facts` bound on one side only."""
    coefficient_signs: dict[Term, set[int]] = {}
    function_symbols = {atom.args[0] for atom in required_unknowns if atom.op == "apply"}
    for fact in facts:
        for x in fact.unknowns - required_unknowns:
            linear_form = match_linear_form(fact.p, x)
            c = linear_form[0].get_constant_value() if linear_form and fact.op != "eq" else None
            coefficient_signs.setdefault(x, set()).add(0 if c is None else 1 if c > 0 else -1)
    one_sided = {x for x, signs in coefficient_signs.items() if signs in ({1}, {-1})}
    # An unknown f(b) may equal f(a) by congruence, which needs the facts about b.
    return {x for x in one_sided if x.op != "apply" or x.args[0] not in function_symbols}
