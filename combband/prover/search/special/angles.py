"""Rewriting of sin, cos and atan: parity, periodicity, exact values and addition formulas."""

from functools import lru_cache

from flint import fmpq

from combband.prover.derived_rules import instantiate_by_name
from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import INT, SPECIAL_OPERATORS, Term
from combband.prover.search.facts import Fact
from combband.prover.search.polynomial_utils import (
    ZERO,
    compute_primitive_scale,
    group_by_power,
    make_atom_power,
    make_single_term,
    negate_polynomial,
    sort_monomials,
    sort_powers,
)
from combband.prover.search.propositional import apply_lemma
from combband.prover.search.rewriting import Rewrite, orient_equation, rewrite_to_fixpoint
from combband.prover.search.special import identities
from combband.prover.search.special.atoms import (
    CIRCULAR_OPERATORS,
    PI,
    get_argument,
)
from combband.prover.search.special.lemma_proof import get_values_at_zero

MAX_MULTIPLE = 12  # sin(k u) is expanded up to this k


def _split_angle(atom: Term, part: Polynomial) -> Rewrite:
    lemma = identities.prove_addition_formula(atom.op)
    return orient_equation(atom, apply_lemma(lemma, x=part, y=get_argument(atom) - part))


def reflect_argument(atom: Term) -> Rewrite:
    """Return the rewrite of the call `atom` at u to the same function at -u."""
    u = negate_polynomial(get_argument(atom))
    return orient_equation(atom, apply_lemma(identities.prove_parity(atom.op), x=u))


@lru_cache(maxsize=1 << 12)
def reduce_angle(atom: Term) -> Rewrite | None:
    """Return one rewrite of a special operator's call that needs no side condition, or None."""
    if atom.op not in SPECIAL_OPERATORS:
        return None
    if not (u := get_argument(atom)):
        return get_values_at_zero()[atom]
    if atom.op in CIRCULAR_OPERATORS and (
        step := _remove_quarter_turns(atom, u)
        or _remove_periods(atom, u)
        or _remove_arctangent(atom, u)
    ):
        return step
    return reflect_argument(atom) if atom.op != "erfc" and u.get_leading_coefficient() < 0 else None


def _remove_quarter_turns(atom: Term, u: Polynomial) -> Rewrite | None:
    """Reduce the multiple of pi in `u` to (-pi/4, pi/4], and evaluate a known angle."""
    c = u.coefficients.get(make_atom_power(s.PI), fmpq(0))
    if len(u) == 1 and c.p == 1 and c.q in (2, 4, 6):
        return orient_equation(atom, identities.prove_exact_values(int(c.q))[atom.op])
    if len(u) == 1 and c == fmpq(1, 12):
        return _split_angle(atom, PI.scale_coefficients(fmpq(1, 4)))
    turn_count = (2 * c - fmpq(1, 2)).ceil()
    if len(u) == 1 and 2 * c == turn_count:
        turn_count = max(turn_count // 2, 0)  # a negative angle is reflected first
    return _split_angle(atom, PI.scale_coefficients(fmpq(turn_count, 2))) if turn_count else None


def _remove_periods(atom: Term, u: Polynomial) -> Rewrite | None:
    """Split off a nonconstant integer multiple of pi, and evaluate it."""
    multiple = Polynomial(
        (m, c)
        for m, c in group_by_power(u, s.PI).get(1, ZERO).items()
        if m and c.q == 1 and all(a.sort == INT for a, _ in m)
    )
    if not multiple:
        return None
    if u - PI * multiple:
        return _split_angle(atom, PI * multiple)
    lemma = identities.prove_sine_zeros()
    if atom.op == "cos":
        lemma, multiple = identities.prove_cosine_period(), multiple.scale_coefficients(fmpq(1, 2))
    if (k := multiple.to_term()).sort != INT:
        return None
    return orient_equation(atom, Fact.from_theorem(instantiate_by_name(lemma, k=k)))


def _remove_arctangent(atom: Term, u: Polynomial) -> Rewrite | None:
    """Split off one summand atan(v), whose sine and cosine are algebraic in v."""
    for inner in (a for a in u.list_atoms() if a.op == "atan"):
        c = u.coefficients.get(make_atom_power(inner), fmpq(0))
        if inner is atom.args[0]:
            lemma = identities.prove_arctangent_composition(atom.op)
            return orient_equation(atom, apply_lemma(lemma, x=get_argument(inner)))
        if c.q == 1 and 0 < abs(c) <= MAX_MULTIPLE and (len(u) > 1 or c > 0):
            return _split_angle(atom, make_single_term(make_atom_power(inner), 1 if c > 0 else -1))
    return None


def simplify_angles(fact: Fact) -> Fact:
    """Return `fact` with `reduce_angle` applied to its atoms."""
    step = rewrite_to_fixpoint(fact.p, reduce_angle)
    return step.apply_forward(fact) if step else fact


def expand_angles(p: Polynomial) -> Rewrite | None:
    """Rewrite each sine and cosine of `p` in those of one base angle for each monomial."""
    angles = [get_argument(a) for a in p.list_atoms() if a.op in CIRCULAR_OPERATORS]

    def expand_atom(atom: Term) -> Rewrite | None:
        if (step := reduce_angle(atom)) or atom.op not in CIRCULAR_OPERATORS:
            return step
        (m, c), *rest = sort_monomials(get_argument(atom))
        if rest:
            return _split_angle(atom, make_single_term(m, c))
        coefficients = [c, *(u.coefficients[m] for u in angles if m in u.coefficients)]
        base = 1 / compute_primitive_scale(coefficients)
        if not 1 < c / base <= MAX_MULTIPLE or m == make_atom_power(s.PI):
            return None
        return _split_angle(atom, make_single_term(m, base * (c / base / 2).floor()))

    return rewrite_to_fixpoint(p, expand_atom)


def linearise_products(p: Polynomial) -> Rewrite | None:
    """Rewrite the products of sines and cosines in `p` as sums, if none has over two factors."""
    new, parts = p, []
    for m, c in sort_monomials(p):
        calls = [a for a, k in sort_powers(m) if a.op in CIRCULAR_OPERATORS for _ in range(int(k))]
        if len(calls) > 2:
            return None
        if len(calls) < 2:
            continue
        first, second = sorted(calls, key=lambda atom: atom.op, reverse=True)
        lemma = identities.prove_addition_formula("cos" if first.op == second.op else "sin")
        [product] = (to_polynomial(first) * to_polynomial(second)).coefficients
        u, v = get_argument(first), get_argument(second)
        for angle in (v, negate_polynomial(v)):  # the other product cancels between the two
            equation = simplify_angles(apply_lemma(lemma, x=u, y=angle))
            if product not in equation.p.coefficients:  # an angle was not in canonical form
                return None
            weight = make_single_term(m - product, c / (2 * equation.p.coefficients[product]))
            new -= weight * equation.p
            parts.append((weight, equation))
    return Rewrite.from_combination(p, new, *parts) if parts else None


def eliminate_squares(p: Polynomial, op: str) -> Rewrite | None:
    """Rewrite `p` to degree at most 1 in each call of `op`, by sin^2 + cos^2 = 1."""
    new, parts = p, []
    for atom in (a for a in p.list_atoms() if a.op == op):
        u = get_argument(atom)
        circle = apply_lemma(identities.prove_pythagoras(), x=u)
        while (degree := max(rows := group_by_power(new, atom), default=0)) > 1:
            weight = rows[degree] * make_single_term(make_atom_power(atom, degree - 2))
            new -= weight * circle.p
            parts.append((weight, circle))
    return Rewrite.from_combination(p, new, *parts) if parts else None
