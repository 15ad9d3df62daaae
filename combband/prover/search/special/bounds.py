"""Instances of the lemmas that bound the calls of sin, cos, atan and erfc in a goal."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np

from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import SPECIAL_OPERATORS, Term
from combband.prover.search.canonical import canonicalise_polynomial
from combband.prover.search.facts import Fact, scale_fact, weaken_fact
from combband.prover.search.goals import Goal
from combband.prover.search.polynomial_utils import ONE, ZERO, negate_polynomial, sort_terms
from combband.prover.search.propositional import apply_lemma, try_lemma
from combband.prover.search.special import identities, inequalities
from combband.prover.search.special.atoms import (
    CIRCULAR_OPERATORS,
    HALF_PI,
    PI,
    get_argument,
    make_constant,
)

MAX_TAYLOR_DEGREE = 7
MAX_COMPARED_CALLS = 4


def list_call_bounds(goal: Goal) -> list[Fact]:
    """Return the ranges, signs, Taylor bounds and comparisons of the calls in `goal`."""
    atoms = [atom for atom in goal.p.list_atoms() if atom.op in SPECIAL_OPERATORS]
    facts: list[Fact] = []
    for atom in atoms:
        facts += goal.solver.state.get_or_compute(
            (goal.context, "call_bounds", atom, goal.op),
            lambda atom=atom: _canonicalise_facts(goal, _generate_atom_bounds(goal, atom)),  # type: ignore[misc]
        )
    return facts + (_canonicalise_facts(goal, _generate_relations(goal, atoms)) if atoms else [])


def _canonicalise_facts(goal: Goal, facts: Iterator[Fact | None]) -> list[Fact]:
    canonical_facts = []
    for fact in filter(None, facts):
        goal.solver.state.consume_budget(0.1)
        while step := canonicalise_polynomial(goal.solver, goal.context, fact.p):
            fact = step.apply_forward(fact)
        canonical_facts.append(fact)
    return canonical_facts


def _try_lemma(
    goal: Goal, get_lemma: Callable[[str], Theorem], **values: Polynomial
) -> Fact | None:
    """Apply the lemma for the relation "lt" if `goal` is strict and that succeeds, else "le"."""
    attempts = (
        try_lemma(goal.context, goal.solver.prove_side_condition, get_lemma(op), **values)
        for op in dict.fromkeys(("lt" if goal.op == "lt" else "le", "le"))
    )
    return next(filter(None, attempts), None)


def _generate_atom_bounds(goal: Goal, atom: Term) -> Iterator[Fact | None]:
    u = get_argument(atom)
    if not atom.free:  # ball arithmetic gives tighter bounds
        return
    magnitudes = [v for v in (u, negate_polynomial(u)) if goal.samples.is_plausible(v)][:1]
    if atom.op in CIRCULAR_OPERATORS:
        yield from (apply_lemma(inequalities.prove_unit_bound(atom.op, k), x=u) for k in (1, -1))
        yield _bound_circular_sign(goal, u + HALF_PI if atom.op == "cos" else u)
        for v in magnitudes if atom.op == "sin" else ():
            yield _try_lemma(goal, inequalities.prove_sine_above_negation, x=v)
        for degree in range(1 if atom.op == "sin" else 2, MAX_TAYLOR_DEGREE + 1, 2):
            for v in magnitudes if degree < 4 or len(u) == 1 else ():
                yield _try_lemma(goal, partial(inequalities.prove_taylor_bound, degree), x=v)
        return
    compare = partial(_try_lemma, goal, partial(inequalities.prove_monotone, atom.op))
    yield from (compare(x=ZERO, y=v) for v in magnitudes)
    if atom.op == "erfc":
        for v in (u, negate_polynomial(u)):
            yield apply_lemma(inequalities.prove_erfc_positive(), x=v)
        for v in magnitudes:
            yield _try_lemma(goal, lambda _: inequalities.prove_erfc_tail(1), x=v)
            yield _try_lemma(goal, lambda _: inequalities.prove_erfc_decay(), x=v)
        return
    for v in (u, negate_polynomial(u)):
        yield apply_lemma(inequalities.prove_arctangent_range(), x=v)
        if goal.samples.is_plausible(ONE - v):
            yield compare(x=v, y=ONE)
        elif goal.samples.is_plausible(v - ONE):
            yield compare(x=ONE, y=v)
            yield _try_lemma(goal, lambda _: inequalities.prove_arctangent_tail(), x=v)
    for degree in (1, 3) if len(u) == 1 else (1,):
        for v in magnitudes:
            yield _try_lemma(goal, partial(inequalities.prove_arctangent_bound, degree), x=v)


def _find_half_period(goal: Goal, angle: Polynomial) -> Polynomial | None:
    """Return k pi such that the sampled values of `angle` lie in [k pi, (k + 1) pi], or None."""
    values = goal.samples.evaluate_polynomial(angle)
    if not len(values) or not np.isfinite(values).all():
        return None
    start = PI * make_constant(int(np.floor(np.median(values) / np.pi)))
    is_inside = all(map(goal.samples.is_plausible, (angle - start, start + PI - angle)))
    return start if is_inside else None


def _bound_circular_sign(goal: Goal, angle: Polynomial) -> Fact | None:
    """Return the sign of sin(angle). It is strict where possible, as a divisor's must be."""
    if (start := _find_half_period(goal, angle)) is None:
        return None
    prover = goal.solver.prove_side_condition
    attempts = (
        try_lemma(goal.context, prover, inequalities.prove_sine_sign(op), x=angle - start)
        for op in ("lt", "le")
    )
    return next(filter(None, attempts), None)


def _generate_relations(goal: Goal, atoms: list[Term]) -> Iterator[Fact | None]:
    """Yield sin^2 + cos^2 = 1, and the comparisons between two calls of one function."""
    for a, b in combinations(atoms, 2):
        if {a.op, b.op} == {"sin", "cos"} and a.args == b.args:
            circle = apply_lemma(identities.prove_pythagoras(), x=get_argument(a))
            yield from (weaken_fact(scale_fact(circle, sign)) for sign in (1, -1))
    context_atoms = {
        atom
        for fact in goal.context.facts
        for atom in fact.p.list_atoms()
        if atom.op in SPECIAL_OPERATORS and atom not in atoms
    }
    for a, b in combinations([*atoms, *sort_terms(context_atoms)][:MAX_COMPARED_CALLS], 2):
        if a.op == b.op and a in atoms:
            yield _compare_calls(goal, a.op, get_argument(a), get_argument(b))


def _compare_calls(goal: Goal, name: str, u: Polynomial, v: Polynomial) -> Fact | None:
    u, v = (u, v) if goal.samples.is_plausible(v - u) else (v, u)
    if not goal.samples.is_plausible(v - u):
        return None
    if name in CIRCULAR_OPERATORS:  # shift both to the domain of the lemma
        shift = HALF_PI if name == "sin" else ZERO
        start = _find_half_period(goal, u + shift)
        if start is None or not goal.samples.is_plausible(start + PI - shift - v):
            return None
        u, v = u - start, v - start
    return _try_lemma(goal, partial(inequalities.prove_monotone, name), x=u, y=v)
