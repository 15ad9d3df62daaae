"""Steps that replace a goal by another, which the other methods then prove."""

from collections.abc import Iterator

from combband.prover.derived_rules import (
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
    prove_by_contradiction,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import normalise_term, to_polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    RELATIONS,
    Term,
    apply_function,
    get_head_definition,
    make_lambda,
    make_term,
    substitute_variables,
)
from combband.prover.tactics.sums import lemmas
from combband.prover.tactics.sums.atom_facts import (
    compare_summands,
    generate_pointwise_slacks,
    list_entry_bounds,
    prove_sum_sign,
)
from combband.prover.tactics.sums.atoms import (
    AGGREGATES,
    abstract_atom,
    cancel_inverses,
    contains_atom,
    generate_outer_subterms,
    get_slack,
    get_summand,
    list_atoms,
    list_sums,
    match_linear_atom,
    replace_atoms,
    replace_subterms,
    reverse_equation,
    solve_for_atom,
)
from combband.prover.tactics.sums.context import Prover, SumContext
from combband.prover.tactics.sums.induction import prove_by_cut
from combband.prover.tactics.sums.inference import apply_lemma
from combband.prover.tactics.sums.scalar_reduction import (
    ScalarProblem,
    prove_scalar,
    prove_side_condition,
)


def _has_aggregate(term: Term) -> bool:
    return any(atom.op in AGGREGATES for atom in list_atoms(term))


def _generate_outer_bounds(goal: Term) -> Iterator[Term]:
    """Yield claims in which a log, root or denominator around an aggregate is removed."""
    slack = get_slack(goal)
    for outer in to_polynomial(slack).list_atoms():
        if outer.op not in ("log", "pow") or not _has_aggregate(outer.args[0]):
            continue
        inner = outer.args[0]
        if outer.op == "pow" and outer.args[1] is s.MINUS_ONE:
            yield make_term(goal.op, s.ZERO, cancel_inverses(s.mul(slack, inner)))
            continue
        line, bound = match_linear_atom(slack, outer), solve_for_atom(slack, outer)
        if line is None or bound is None:
            continue
        if outer.op == "log":
            yield make_term(goal.op, s.ZERO, s.add(s.mul(line[0], s.sub(inner, s.ONE)), line[1]))
            inverted = s.exp(bound)
        else:
            inverted = s.power(bound, normalise_term(s.inverse(outer.args[1])))
        yield from (make_term(goal.op, inner, inverted), make_term(goal.op, inverted, inner))


def prove_by_isolation(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Prove `goal` by solving it for an aggregate, or by log(x) <= x - 1."""
    for claim in _generate_outer_bounds(goal):
        if theorem := prove_by_cut(context, goal, claim, prove):
            return context.describe_step(theorem, "It suffices that {}.", claim)
    return None


def _expand_logarithm(term: Term) -> Term:
    """Return the log of `term`, as if each of its factors were positive."""
    if term.op == "mul":
        return s.add(*map(_expand_logarithm, term.args))
    if term.op == "pow":
        return s.mul(term.args[1], _expand_logarithm(term.args[0]))
    return s.log(term)


def _prove_rewritten(
    context: SumContext, goal: Term, equation: Theorem, prove: Prover
) -> Theorem | None:
    """Prove `goal` with the atom on the left of `equation` replaced by its right side."""
    predicate = abstract_atom(goal, equation)
    theorem = prove(context, apply_function(predicate, equation.conclusion.args[1]))
    rewritten = theorem and rules.rewrite(reverse_equation(equation), predicate, theorem)
    context.describe_step(rewritten, "Use {}.", equation.conclusion)
    return rewritten and convert_conclusion(rewritten, goal)


def prove_by_logarithms(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Write each product as the exponential of a sum, and take logs of both sides."""
    product = next((atom for atom in list_atoms(goal) if atom.op == "product"), None)
    if product is None:
        return None
    lo, hi, f = product.args
    lemma = lemmas.prove_product_logarithm()
    equation = apply_lemma(context, lemma, prove_side_condition, lo=lo, hi=hi, f=f)

    def prove_without_product(inner: SumContext, rewritten: Term) -> Theorem | None:
        if any(atom.op == "product" for atom in list_atoms(rewritten)):
            return prove_by_logarithms(inner, rewritten, prove)
        claim = make_term(rewritten.op, *map(_expand_logarithm, rewritten.args))
        return prove_by_cut(inner, rewritten, claim, prove) or prove(inner, rewritten)

    return equation and _prove_rewritten(context, goal, equation, prove_without_product)


def prove_by_reindexing(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Remove the upper limit from a summand: reverse the sum, or split x^(hi - i) in two."""
    index = context.create_variable(INT, goal)
    for atom in list_sums(goal):
        lo, hi, _ = atom.args
        if hi.free.isdisjoint(atom.args[2].free):
            continue
        reflected = normalise_term(get_summand(atom, s.sub(s.add(lo, hi), index)))
        if hi.free.isdisjoint(reflected.free):
            f = make_lambda(index, reflected)
            lemma = apply_lemma(context, lemmas.prove_reversal(), prove_scalar, lo=lo, hi=hi, f=f)
            equation = lemma and convert_conclusion(lemma, s.eq(atom, make_term("sum", lo, hi, f)))
        else:
            equation = _split_powers(context, atom, index)
        if equation and (theorem := _prove_rewritten(context, goal, equation, prove)):
            return theorem
    return None


def _split_powers(context: SumContext, atom: Term, index: Term) -> Theorem | None:
    """Prove that `atom` equals the sum with exp(y log x) for each x^y whose y has the index."""

    def rewrite_power(term: Term) -> Term | None:
        is_geometric = term.op == "pow" and index in term.args[1].free
        return s.exp(s.mul(term.args[1], s.log(term.args[0]))) if is_geometric else None

    lo, hi, _ = atom.args
    old = get_summand(atom, index)
    if (new := replace_subterms(old, rewrite_power)) is old:
        return None
    first, second = (
        prove_sum_sign(context, lo, hi, make_lambda(index, difference), prove_scalar)
        for difference in (s.sub(new, old), s.sub(old, new))
    )
    value = make_term("sum", lo, hi, make_lambda(index, new))
    antisymmetry = instantiate_by_name(rules.axiom("antisymmetry"), x=atom, y=value)
    return apply_modus_ponens(antisymmetry, first, second) if first and second else None


def _generate_summed_hypotheses(context: SumContext, goal: Term) -> Iterator[Theorem]:
    """Yield each hypothesis that relates several atoms, summed over a range of `goal`."""
    index = context.create_variable(INT, goal)
    for lo, hi in dict.fromkeys(atom.args[:2] for atom in list_sums(goal)):
        for slack in generate_pointwise_slacks(context, index):
            if len(list_atoms(slack)) > 1:
                f = make_lambda(index, slack)
                total = prove_sum_sign(context, lo, hi, f, prove_side_condition)
                template = "Sum the hypothesis {} over {} = {}..{}."
                if context.describe_step(total, template, s.le(s.ZERO, slack), index, lo, hi):
                    yield from filter(None, [total])


def prove_from_summed_hypotheses(context: SumContext, goal: Term, _: Prover) -> Theorem | None:
    """Prove `goal` by summing the hypotheses, in which consecutive entries may telescope."""
    facts = list(_generate_summed_hypotheses(context, goal))
    return prove_scalar(context, goal, facts) if facts else None


def prove_by_elimination(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Replace an atom of `goal` by the bound that a hypothesis with aggregates gives it."""
    problem = ScalarProblem(context, goal)
    problem.add_relevant_facts()
    slack = get_slack(goal)
    for fact in [*problem.facts, *_generate_summed_hypotheses(context, goal)]:
        p = fact.conclusion
        if p.op not in RELATIONS or not _has_aggregate(p) or len(list_atoms(p)) < 2:
            continue
        for atom in (atom for atom in list_atoms(goal) if atom in list_atoms(p)):
            if (value := solve_for_atom(get_slack(p), atom)) is None:
                continue
            claim = make_term(goal.op, s.ZERO, cancel_inverses(replace_atoms(slack, {atom: value})))
            if theorem := prove_by_cut(context, goal, claim, prove, [fact]):
                return context.describe_step(theorem, "By {}, it suffices that {}.", p, claim)
    return None


def _generate_relaxed_summands(context: SumContext, atom: Term, index: Term) -> Iterator[Term]:
    """Yield the summand at an entry's bound, its chord, a branch of Min or Max, or a log fixed."""
    summand = get_summand(atom, index)
    for entry in list_atoms(summand):
        bounds = list_entry_bounds(context, entry, index)
        values = [replace_atoms(summand, {entry: bound}) for bound in bounds]
        yield from values
        if len(bounds) == 2:
            slope = s.mul(s.sub(values[1], values[0]), s.inverse(s.sub(bounds[1], bounds[0])))
            yield s.add(values[0], s.mul(slope, s.sub(entry, bounds[0])))
    for part in generate_outer_subterms(summand):
        if get_head_definition(part) in (s.STANDARD_FUNCTIONS["Min"], s.STANDARD_FUNCTIONS["Max"]):
            values = list(part.args[1:])
        elif part.op == "log" and index in part.free and not contains_atom(part):
            values = [substitute_variables(part, {index: atom.args[1]})]
        else:
            continue
        yield from (replace_subterms(summand, {part: value}.get) for value in values)


def prove_by_relaxation(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Replace a sum of `goal` by a simpler one that bounds it termwise."""
    index = context.create_variable(INT, goal)
    for atom in list_sums(goal):
        for summand in _generate_relaxed_summands(context, atom, index):
            f = make_lambda(index, normalise_term(summand))
            if f is atom.args[2]:
                continue
            claim = replace_atoms(goal, {atom: make_term("sum", *atom.args[:2], f)})
            facts = list(compare_summands(context, atom, f, prove_scalar))
            if facts and (theorem := prove_by_cut(context, goal, claim, prove, facts)):
                return theorem
    return None


def prove_at_maximiser(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Prove `goal` with a fresh index at which one of its maxima is attained."""
    attained = {fact.conclusion.args[0] for fact in context.facts}
    for atom in list_atoms(goal):
        if atom.op != "maximum" or atom in attained:
            continue
        lo, hi, f = atom.args
        index = context.create_variable(INT, goal)
        in_range, is_less = (
            s.make_range_condition(lo, index, hi),
            s.lt(get_summand(atom, index), atom),
        )
        inner = context.fix_variable(index).assume_formula(in_range)
        is_nonempty = context.prove_index_condition(s.le(lo, hi))
        if not (
            is_nonempty and (theorem := prove(inner.assume_formula(s.negation(is_less)), goal))
        ):
            continue
        # If the goal were false, every entry would be less than the maximum.
        is_false = convert_conclusion(rules.assume(s.negation(goal)), s.implies(goal, s.FALSE))
        bound = prove_by_contradiction(is_less, rules.modus_ponens(is_false, theorem))
        contradiction = apply_modus_ponens(
            instantiate_by_name(lemmas.prove_strict_maximum_bound(), lo=lo, hi=hi, f=f, c=atom),
            is_nonempty,
            rules.generalise(index, rules.discharge(in_range, bound)),
        )
        result = prove_by_contradiction(goal, contradiction)
        return context.describe_step(result, "Let {} be attained at {}.", atom, index)
    return None
