"""Bounds on one sum by a telescoping sum: an antidifference, or comparison with an integral."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    Term,
    apply_function,
    get_literal_value,
    make_lambda,
    make_variable,
)
from combband.prover.tactics.sums.antiderivatives import (
    divide_terms,
    find_antiderivative,
    find_antidifference,
)
from combband.prover.tactics.sums.atoms import (
    compute_offset,
    contains_atom,
    get_slack,
    get_summand,
    list_atoms,
    list_sums,
    match_linear_atom,
    replace_atoms,
    replace_subterms,
    replace_upper_limit,
    shift_index,
)
from combband.prover.tactics.sums.context import Prover, SumContext
from combband.prover.tactics.sums.induction import list_lengths, prove_by_cut, prove_from_start
from combband.prover.tactics.sums.inference import apply_induction, apply_lemma
from combband.prover.tactics.sums.scalar_reduction import prove_scalar

EXACT_TERM_COUNTS = (0, 1, 2, 4, 10)  # leading terms that are not bounded
_X = make_variable("$x")


class Majorant(NamedTuple):
    """The bound primitive(position(i)) - primitive(position(i - 1)) on the term at index i."""

    primitive: Term  # a function of a real variable
    position: Term  # a function of the index
    is_integral: bool  # whether the position advances by 1, and the derivative is the summand

    def evaluate_at(self, index: Term) -> Term:
        """Return the partial sum of the majorant up to `index`, less a constant."""
        return apply_function(self.primitive, apply_function(self.position, index))


def _generate_majorants(atom: Term, index: Term) -> Iterator[Majorant]:
    summand = get_summand(atom, index)
    if not any(index in inner.free for inner in list_atoms(summand)):
        f = replace_subterms(summand, {index: _X}.get)
        if primitive := find_antidifference(f, _X):
            yield Majorant(make_lambda(_X, primitive), make_lambda(index, index), False)
        if primitive := find_antiderivative(f, _X):
            for offset in (s.ZERO, s.ONE, s.HALF):
                position = make_lambda(index, s.add(index, offset))
                yield Majorant(make_lambda(_X, primitive), position, True)
    # A term a(i) f(a(1) + ... + a(i)) is a rectangle of the integral of f.
    for prefix in (inner for inner in list_atoms(summand) if inner.op in ("sum", "product")):
        if compute_offset(prefix.args[1], index) is None:
            continue
        width = get_summand(prefix, index)
        if prefix.op == "product":
            width = s.mul(_X, s.sub(width, s.ONE))
        f = divide_terms(replace_atoms(summand, {prefix: _X}), width)
        if index not in f.free and (primitive := find_antiderivative(f, _X)):
            position = make_lambda(index, replace_upper_limit(prefix, index))
            yield Majorant(make_lambda(_X, primitive), position, False)


def _prove_bound_step(
    majorant: Majorant, atom: Term, sign: Term, context: SumContext, hypothesis: Theorem, goal: Term
) -> Theorem | None:
    k = context.indices[-1]
    successor = s.add(k, s.ONE)
    term = get_summand(atom, successor)
    if majorant.is_integral:
        excess = s.mul(sign, s.sub(apply_function(majorant.primitive, _X), s.mul(term, _X)))
        a, b = (apply_function(majorant.position, index) for index in (k, successor))
        lemma = rules.mean_value(make_lambda(_X, excess), a, b, "le")
        bound = apply_lemma(context, lemma, prove_scalar)
    else:
        bound = None
    increment = s.sub(majorant.evaluate_at(successor), majorant.evaluate_at(k))
    bound = bound or prove_scalar(context, s.le(s.mul(sign, term), s.mul(sign, increment)))
    return bound and prove_scalar(context, goal, [hypothesis, bound])


def _prove_with_majorant(
    majorant: Majorant, atom: Term, sign: Term, start: Term, context: SumContext, goal: Term
) -> Theorem | None:
    k, hi = context.create_variable(INT, goal), atom.args[1]
    growth = s.sub(majorant.evaluate_at(k), majorant.evaluate_at(start))
    sides = replace_upper_limit(atom, k), s.add(replace_upper_limit(atom, start), growth)
    predicate = make_lambda(k, s.le(*(sides if sign is s.ONE else sides[::-1])))

    def prove_bound(inner: SumContext, claim: Term) -> Theorem | None:
        prove_step = partial(_prove_bound_step, majorant, atom, sign)
        theorem = apply_induction(inner, predicate, start, hi, prove_scalar, prove_step)
        method = "comparison with an integral" if majorant.is_integral else "telescoping"
        return inner.describe_step(theorem, f"By {method}, {{}}.", s.le(s.ZERO, get_slack(claim)))

    return prove_by_cut(context, goal, apply_function(predicate, hi), prove_bound)


def prove_by_majorant(context: SumContext, goal: Term, _: Prover) -> Theorem | None:
    """Prove the inequality `goal` by bounding one of its sums by a telescoping sum."""
    index = context.create_variable(INT, goal)
    for atom in list_sums(goal):
        lo, hi = atom.args[:2]
        line = match_linear_atom(get_slack(goal), atom)
        slope = line and get_literal_value(line[0])
        signs = [s.ONE, s.MINUS_ONE] if not slope else [s.ONE if slope < 0 else s.MINUS_ONE]
        lengths = [n for n in list_lengths(goal) if compute_offset(n, hi) is not None]
        majorants = list(_generate_majorants(atom, index))
        for term_count in EXACT_TERM_COUNTS[: 2 if contains_atom(atom.args[2]) else None]:
            start = shift_index(lo, term_count - 1)
            for majorant in majorants:
                for sign in signs:
                    prove_large = partial(_prove_with_majorant, majorant, atom, sign, start)
                    if lengths:
                        first = s.add(start, s.sub(lengths[0], hi))
                        theorem = prove_from_start(
                            context, goal, lengths[0], shift_index(first, 0), prove_large
                        )
                    else:
                        theorem = prove_large(context, goal)
                    if theorem:
                        return theorem
    return None
