"""Termwise proofs: the slack of a goal is written as one sum, whose terms are nonnegative.

A slack that is not linear in its sums is replaced by its tangent at their actual values, and a
constraint such as sum p = 1 gets the Lagrange multiplier that makes a term stationary. This
tangent-line method gives the inequalities of Jensen, Gibbs and Hölder.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.differentiation import differentiate_term
from combband.prover.kernel.normal_form import normalise_term, to_polynomial
from combband.prover.kernel.polynomials import build_monomial_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    RELATIONS,
    Term,
    make_lambda,
    make_term,
    make_variable,
    open_lambda,
    substitute_variables,
)
from combband.prover.tactics.sums import lemmas
from combband.prover.tactics.sums.atom_facts import compare_summands, prove_sum_sign
from combband.prover.tactics.sums.atoms import (
    cancel_inverses,
    get_slack,
    get_summand,
    list_atoms,
    list_sums,
    map_atoms,
    match_linear_atom,
    replace_atoms,
    solve_for_atom,
)
from combband.prover.tactics.sums.context import Prover, SumContext
from combband.prover.tactics.sums.inference import apply_lemma
from combband.prover.tactics.sums.scalar_reduction import (
    ScalarProblem,
    prove_scalar,
    prove_side_condition,
)

type IndexRange = tuple[Term, ...]  # (lo, hi)
MAX_COMPARED_SUMS = 6


class Statistic(NamedTuple):
    """A term at the common index, and its sum over the common range."""

    summand: Term
    total: Term


def group_by_range(sums: Sequence[Term], index: Term) -> dict[IndexRange, dict[Term, Term]]:
    """Return the summands at `index` by range. A double sum is listed in both of its orders."""
    groups: dict[IndexRange, dict[Term, Term]] = {}
    for atom in sums:
        groups.setdefault(atom.args[:2], {})[atom] = get_summand(atom, index)
        outer, inner = open_lambda(atom.args[2], [index, atom])
        if inner.op == "sum" and all(outer not in limit.free for limit in inner.args[:2]):
            exchanged = make_term(
                "sum", *atom.args[:2], make_lambda(outer, get_summand(inner, index))
            )
            groups.setdefault(inner.args[:2], {}).setdefault(atom, exchanged)
    return groups


def generate_multipliers(slack: Term, sums: Sequence[Term]) -> Iterator[dict[Term, Term]]:
    """Yield coefficients of `sums` in `slack`: its cofactors, and then its gradient."""
    for ordered_sums in (sums, sums[::-1]):
        cofactors: dict[Term, list[Term]] = {}
        for monomial, c in to_polynomial(slack).items():
            powers = dict(monomial)
            if atom := next((atom for atom in ordered_sums if atom in powers), None):
                powers[atom] -= 1
                rest = frozenset(pair for pair in powers.items() if pair[1])
                cofactors.setdefault(atom, []).append(build_monomial_term(rest, c))
        yield {atom: s.add(*parts) for atom, parts in cofactors.items()}
    with suppress(KernelError):
        yield {atom: _differentiate_by_atom(slack, atom, atom) for atom in sums}


def _differentiate_by_atom(term: Term, atom: Term, value: Term) -> Term:
    """Return the derivative of `term` in `atom` at `value`, with the other atoms constant."""
    x = make_variable("$point")
    return substitute_variables(differentiate_term(replace_atoms(term, {atom: x}), x), {x: value})


def _list_known_comparisons(context: SumContext) -> list[Term]:
    """Return the comparisons among the facts, and among the schemas at the fixed indices."""
    instances = (
        schema.instantiate({schema.variables[0]: index})
        for schema in context.schemas
        if [v.sort for v in schema.variables] == [INT]
        for index in context.indices
    )
    formulas = (theorem.conclusion for theorem in (*context.facts, *instances))
    return [p for p in formulas if p.op in RELATIONS]


def _list_constraints(context: SumContext, limits: IndexRange, index: Term) -> list[Statistic]:
    """Return the sums over `limits` that the facts bound, each with its bound as its total."""
    constraints = []
    for p in _list_known_comparisons(context):
        for atom in (atom for atom in list_sums(p) if atom.args[:2] == limits):
            bound = solve_for_atom(get_slack(p), atom)
            total = atom if bound is None or list_sums(bound) else bound
            constraints.append(Statistic(get_summand(atom, index), total))
    return list(dict.fromkeys(constraints))


def _generate_corrections(
    body: Term, index: Term, constraint: Statistic, weight: Statistic
) -> Iterator[Term]:
    """Yield multiples of a term whose sum is 0, which make `body` stationary where it vanishes."""
    proportional = s.mul(constraint.total, s.inverse(weight.total), weight.summand)
    for entry in list_atoms(constraint.summand):
        if entry in list_atoms(proportional):
            continue
        if (line := match_linear_atom(constraint.summand, entry)) is None:
            continue
        point = s.mul(s.sub(proportional, line[1]), s.inverse(line[0]))
        with suppress(KernelError):
            slope = s.mul(_differentiate_by_atom(body, entry, point), s.inverse(line[0]))
            # A useful slope does not depend on the index, so any entries give its value.
            slope = map_atoms(slope, lambda atom: s.ONE if index in atom.free else atom)
            if index not in slope.free:
                yield s.mul(cancel_inverses(slope), s.sub(proportional, constraint.summand))


def _generate_bodies(
    context: SumContext, slack: Term, limits: IndexRange, summands: dict[Term, Term], index: Term
) -> Iterator[tuple[bool, Term]]:
    """Yield terms whose sum over `limits` may be `slack`, and whether each uses a tangent."""
    constraints = _list_constraints(context, limits, index)
    uniform = Statistic(s.ONE, normalise_term(s.add(s.sub(limits[1], limits[0]), s.ONE)))
    mixtures = [Statistic(*map(s.add, *pair)) for pair in combinations(constraints, 2)]
    own_sums = [Statistic(summand, atom) for atom, summand in summands.items()]
    for variant, multipliers in enumerate(generate_multipliers(slack, list(summands))):
        is_tangent = variant == 2
        linear_part = s.add(*(s.mul(c, summands[atom]) for atom, c in multipliers.items()))
        remainder = cancel_inverses(
            s.sub(slack, s.add(*(s.mul(c, atom) for atom, c in multipliers.items())))
        )
        if not to_polynomial(linear_part):
            continue
        yield is_tangent, linear_part
        for weight in [*constraints, uniform, *mixtures, *own_sums[: 3 * is_tangent]]:
            share = cancel_inverses(s.mul(remainder, s.inverse(weight.total)))
            body = s.add(linear_part, s.mul(share, weight.summand))
            yield is_tangent, body
            for constraint in constraints if weight not in own_sums + mixtures else ():
                for correction in _generate_corrections(body, index, constraint, weight):
                    yield True, s.add(body, correction)
        for constraint in constraints:
            excess = s.sub(s.mul(constraint.total, s.inverse(uniform.total)), constraint.summand)
            uniform_body = s.add(linear_part, s.mul(remainder, s.inverse(uniform.total)))
            yield from ((True, s.add(uniform_body, term)) for term in (excess, s.neg(excess)))


def prove_termwise(
    context: SumContext, goal: Term, prove: Prover, use_tangents: bool = True
) -> Theorem | None:
    """Prove the inequality `goal` from the sign of each term of one sum, which `prove` shows."""
    slack = get_slack(ScalarProblem(context, goal).goal)
    index = context.create_variable(INT, goal)
    for (lo, hi), summands in group_by_range(list_sums(slack), index).items():
        seen = set()
        for is_tangent, body in _generate_bodies(context, slack, (lo, hi), summands, index):
            if normalise_term(body) in seen:
                continue
            if is_tangent and not use_tangents:
                continue
            seen.add(normalise_term(body))
            for op in dict.fromkeys([goal.op, "le"]):
                total = prove_sum_sign(context, lo, hi, make_lambda(index, body), prove, op)
                if total and (theorem := prove_scalar(context, goal, [total])):
                    origin = "the tangent-line bound " if is_tangent else ""
                    template = f"Sum {origin}{{}} over {{}} = {{}}..{{}}."
                    context.describe_step(
                        total, template, make_term(op, s.ZERO, body), index, lo, hi
                    )
                    return theorem
    return None


def _group_known_sums(
    context: SumContext, goal: Term, index: Term
) -> Iterator[tuple[IndexRange, list[Term]]]:
    """Yield each range of the sums in `goal` and in the facts, with their summands at `index`."""
    sums = list_sums(goal, *_list_known_comparisons(context))
    for limits, summands in group_by_range(sums, index).items():
        yield limits, [*summands.values()][:MAX_COMPARED_SUMS]


def prove_by_comparing_sums(context: SumContext, goal: Term, _: Prover) -> Theorem | None:
    """Prove `goal` from the termwise order of its sums and those of the facts."""
    index = context.create_variable(INT, goal)
    facts: list[Theorem] = []
    for (lo, hi), terms in _group_known_sums(context, goal, index):
        for first, second in combinations([*terms, s.ONE], 2):
            total = make_term("sum", lo, hi, make_lambda(index, first))
            other = make_lambda(index, second)
            facts += compare_summands(context, total, other, prove_side_condition)
    return prove_scalar(context, goal, facts) if facts else None


def prove_by_cauchy_schwarz(context: SumContext, goal: Term, _: Prover) -> Theorem | None:
    """Prove `goal` from the Cauchy-Schwarz inequalities among its sums and those of the facts."""
    index, facts = context.create_variable(INT, goal), []
    for (lo, hi), terms in _group_known_sums(context, goal, index):
        for middle in [*terms, s.ONE]:
            for first, second in combinations((u for u in [*terms, s.ONE] if u is not middle), 2):
                if not set(list_atoms(middle)) <= set(list_atoms(first, second)):
                    continue
                f, g, h = (make_lambda(index, term) for term in (first, second, middle))
                fact = apply_lemma(
                    context,
                    lemmas.prove_cauchy_schwarz(),
                    prove_side_condition,
                    **{"lo": lo, "hi": hi, "f": f, "g": g, "h": h},
                )
                if fact:
                    template = "By the Cauchy-Schwarz inequality, {}."
                    context.describe_step(fact, template, fact.conclusion.args[2])
                    facts.append(fact)
    subsets = [*([fact] for fact in facts), *([facts] * (len(facts) > 1))]
    return next(filter(None, (prove_scalar(context, goal, subset) for subset in subsets)), None)
