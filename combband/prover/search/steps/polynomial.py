"""Steps that treat atoms as independent variables: factoring, division by facts, and squares."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations

from flint import fmpq

from combband.prover.kernel.polynomials import Monomial, Polynomial
from combband.prover.kernel.terms import Term
from combband.prover.search import exact_simplex, lemmas
from combband.prover.search.facts import (
    Fact,
    assume_fact,
    combine_linearly,
    divide_by_positive,
    make_comparison,
    merge_cases,
    multiply_facts,
    prove_square_nonnegative,
    scale_fact,
    sum_facts,
)
from combband.prover.search.goals import Goal
from combband.prover.search.polynomial_utils import (
    ZERO,
    SignedMonomial,
    collect_nested_atoms,
    collect_unknowns,
    divide_by_monomial,
    divide_monomial,
    factor_polynomial,
    group_by_power,
    is_root,
    make_atom_power,
    make_single_term,
    negate_polynomial,
    sort_monomials,
    to_key,
)
from combband.prover.search.propositional import apply_lemma
from combband.prover.search.sign_inference import generate_monomial_bounds, infer_monomial_sign
from combband.prover.search.steps.transcendental import collect_atom_bounds

MAX_DIVISIONS = 12
MAX_TERM_GROWTH = 12  # a remainder has at most 2 len(p) + MAX_TERM_GROWTH terms
MAX_SQUARED_MONOMIALS = 8  # monomials whose pairwise sums and differences are squared
MAX_REDUCTIONS = 6  # divisions explored per goal


# ---- Factors ----


def prove_by_factoring(goal: Goal) -> Fact | None:
    """Derive the sign of a product from its factors, splitting on any that changes sign."""
    c, parts = factor_polynomial(goal.p)
    factor_facts: list[Fact] = []
    pending_factors = []
    for part, n in sorted(parts, key=lambda pair: len(pair[0])):
        if n % 2 == 0 and goal.op == "le":
            factor_facts.append(prove_square_nonnegative(part ** (n // 2)))
        else:
            pending_factors.append((part, n))
    for k, (part, n) in enumerate(pending_factors):
        signs = [
            sign
            for sign in (1, -1)
            if goal.samples.is_plausible(part.scale_coefficients(sign), goal.op)
        ]
        if k == len(pending_factors) - 1 and n % 2:
            signs = [1 if c > 0 else -1]
        elif not signs:
            return (
                goal.subgoal.split_on_condition(make_comparison(part, "le")) if goal.depth else None
            )
        signed = ((sign, goal.prove_sign(part.scale_coefficients(sign))) for sign in signs)
        sign, fact = next(((sign, fact) for sign, fact in signed if fact), (0, None))
        if fact is None:
            return None
        factor_facts += [fact] * n
        c *= sign**n
    return scale_fact(multiply_facts(factor_facts), c) if c > 0 else None


def is_reducible(p: Polynomial) -> bool:
    """Return whether `p` has more than one factor, counted with multiplicity."""
    return sum(n for _, n in factor_polynomial(p)[1]) > 1


# ---- Division by a fact ----


def _divide_polynomial(
    p: Polynomial, f: Polynomial, lead: Monomial
) -> tuple[Polynomial, Polynomial]:
    """Return q and r with p = q f + r, eliminating multiples of the monomial `lead` of `f`."""
    q = ZERO
    for _ in range(MAX_DIVISIONS):
        if not (
            part := divide_by_monomial(p, lead)[0].scale_coefficients(1 / f.coefficients[lead])
        ):
            break
        q, p = q + part, p - part * f
    return q, p


def _compute_pseudo_division(
    p: Polynomial, f: Polynomial, x: Term
) -> tuple[int, Polynomial, Polynomial]:
    """Return n, q and r with a^n p = q f + r, where f = a x + b and r is free of `x`."""
    a, q, n = group_by_power(f, x)[1], ZERO, 0
    while n < MAX_DIVISIONS and (part := divide_by_monomial(p, make_atom_power(x))[0]):
        n, q, p = n + 1, q * a + part, p * a - part * f
    return n, q, p


def _generate_divisions(
    goal: Goal, fact: Fact
) -> Iterator[tuple[Fact | None, Polynomial, Polynomial]]:
    """Yield (positive multiplier or None, q, r) with multiplier * goal.p = q fact.p + r."""
    p, f = goal.p, fact.p
    for lead, _ in sort_monomials(f):
        if lead and len(divide_by_monomial(f, lead)[0]) == 1 and divide_by_monomial(p, lead)[0]:
            q, r = _divide_polynomial(p, f, lead)
            yield None, q, r
            # Also use a fact such as x <= a log(x) with weight 2, so half of x absorbs the log.
            if (
                q.get_constant_value()
                and collect_nested_atoms(f) - collect_unknowns(f)
                and fact in goal.context.facts
            ):
                yield None, q.scale_coefficients(2), r - q * f
    goal_atoms = set(p.list_atoms())
    for x in f.list_atoms():
        rows = group_by_power(f, x)
        if x in goal_atoms and rows.keys() == {0, 1} and rows[1].get_constant_value() is None:
            n, q, r = _compute_pseudo_division(p, f, x)
            for sign in (1, -1):
                a, unit = rows[1].scale_coefficients(sign), sign**n
                is_plausible = (
                    n
                    and goal.samples.is_plausible(a)
                    and goal.samples.is_plausible(r.scale_coefficients(unit))
                )
                if is_plausible and (
                    positive := goal.solver.prove_side_condition(goal.context, a, "lt")
                ):
                    yield (
                        multiply_facts([positive] * n),
                        q.scale_coefficients(unit),
                        r.scale_coefficients(unit),
                    )


def _collect_divisors(goal: Goal) -> list[Fact]:
    atoms = set(goal.p.list_atoms())
    facts = [
        fact for fact in goal.context.inequalities if not atoms.isdisjoint(fact.p.list_atoms())
    ]
    return list({to_key(f.p): f for f in [*collect_atom_bounds(goal), *facts]}.values())


def prove_by_division(goal: Goal) -> Fact | None:
    """Write p = q f + r for a fact 0 <= f, and prove q and r nonnegative.

    This replaces a term of p by a bound on it.
    """
    points, goal_unknowns = goal.samples, collect_unknowns(goal.p)
    equations = {
        to_key(f.p.scale_coefficients(sign)): scale_fact(f, sign)
        for f in goal.context.facts
        if f.op == "eq"
        for sign in (1, -1)
    }
    divisions = {}
    for fact in _collect_divisors(goal):
        goal.solver.state.consume_budget(0.1)
        equation = equations.get(to_key(fact.p))
        for multiplier, q, r in _generate_divisions(goal, fact):
            if (
                len(r) <= 2 * len(goal.p) + MAX_TERM_GROWTH
                and points.is_plausible(r)
                and (equation or points.is_plausible(q))
            ):
                divisions[to_key(q), to_key(r)] = (equation or fact, multiplier, q, r)

    def rank_division(
        division: tuple[Fact, Fact | None, Polynomial, Polynomial],
    ) -> tuple[int, ...]:
        _, _, q, r = division
        remaining_unknowns = collect_unknowns(r)
        return (
            bool(r),
            len(remaining_unknowns),
            len(remaining_unknowns & goal_unknowns),
            len(collect_nested_atoms(r)),
            len(r) + len(q),
        )

    for fact, multiplier, q, r in sorted(divisions.values(), key=rank_division)[:MAX_REDUCTIONS]:
        if result := _prove_quotient_and_remainder(goal, fact, q, r):
            return divide_by_positive(goal.p, multiplier, result) if multiplier else result
    return None


def prove_algebraic_by_division(goal: Goal) -> Fact | None:
    """Apply `prove_by_division` if `goal` has no nonconstant exp or log, other than roots."""
    dependent_atoms = (a for a in goal.p.list_atoms() if a.free and not is_root(a))
    return None if any(a.op in ("exp", "log") for a in dependent_atoms) else prove_by_division(goal)


def _prove_quotient_and_remainder(
    goal: Goal, fact: Fact, q: Polynomial, r: Polynomial
) -> Fact | None:
    """Prove 0 op q fact.p + r."""
    if fact.op == "eq":
        remainder_fact = goal.prove_sign(r)
        return remainder_fact and combine_linearly(
            q * fact.p + r, remainder_fact.op, [(q, fact), (1, remainder_fact)]
        )
    remainder_fact = goal.prove_sign(r, "le")
    quotient_fact = remainder_fact and goal.prove_sign(q, "le")
    if not remainder_fact or not quotient_fact:
        return None
    if goal.op == "lt" and remainder_fact.op != "lt":
        if fact.op == "lt" and (strict := goal.prove_sign(q, "lt")):
            quotient_fact = strict
        elif (remainder_fact := goal.prove_sign(r, "lt")) is None:
            return None
    return sum_facts([multiply_facts([quotient_fact, fact]), remainder_fact])


def prove_by_chord(goal: Goal) -> Fact | None:
    """Prove a polynomial at both endpoints of the range of x, and that it lies above its chord."""
    for x in goal.p.list_atoms():
        bounds = [(sign, fact) for sign, _, fact in goal.find_bounds(x)]
        for (sign, f), (other_sign, g) in combinations(bounds, 2):
            if sign == other_sign:
                continue
            (q, at_f), (_, at_g) = (
                _divide_polynomial(goal.p, bound.p, make_atom_power(x)) for bound in (f, g)
            )
            concavity, width = _divide_polynomial(q, g.p, make_atom_power(x))[0], f.p + g.p
            if not all(map(goal.samples.is_plausible, (at_f, at_g, concavity))):
                continue
            if (positive := goal.solver.prove_side_condition(goal.context, width, "lt")) is None:
                continue
            if (
                (a := goal.prove_sign(at_f, "le"))
                and (b := goal.prove_sign(at_g, "le"))
                and (c := goal.prove_sign(concavity, "le"))
            ):
                concavity_term = multiply_facts([positive, f, g, c])
                multiple = sum_facts(
                    [multiply_facts([g, a]), multiply_facts([f, b]), concavity_term]
                )
                if goal.op in ("le", multiple.op):
                    return divide_by_positive(goal.p, positive, multiple)
                # The two weights may each be 0, but not both at once.
                if f.op == "le" and goal.prove_sign(at_f) and (b := goal.prove_sign(at_g)):
                    condition = make_comparison(f.p, "lt")
                    interior_case = sum_facts(
                        [
                            multiply_facts([g, a]),
                            multiply_facts([assume_fact(f.p, "lt"), b]),
                            concavity_term,
                        ]
                    )
                    if endpoint_case := goal.prove_in_context(goal.assume_zero(f)):
                        return merge_cases(
                            condition,
                            divide_by_positive(goal.p, positive, interior_case),
                            endpoint_case,
                        )
    return None


# ---- Squares ----


def prove_by_discriminant(goal: Goal) -> Fact | None:
    """Prove 0 op a y^2 + b y + c from the sign of 4 a c - b^2, where y is a power of an atom."""
    for x in goal.p.list_atoms():
        rows = group_by_power(goal.p, x)
        degree = max(rows)
        half_degree = degree // 2 if degree % 2 == 0 else Fraction(degree) / 2
        if rows.keys() != {0, half_degree, degree} or (x.op != "exp" and degree % 2):
            continue
        a = rows[degree]
        b = rows[half_degree]
        c = rows[0]
        y = make_single_term(make_atom_power(x, half_degree))
        negated_discriminant = (a * c).scale_coefficients(4) - b * b
        if not all(map(goal.samples.is_plausible, (a, c, negated_discriminant))) or not (
            discriminant_fact := goal.prove_sign(negated_discriminant)
        ):
            continue
        if positive := goal.solver.prove_side_condition(
            goal.context, a.scale_coefficients(4), "lt"
        ):
            return divide_by_positive(
                goal.p,
                positive,
                sum_facts(
                    [prove_square_nonnegative((a * y).scale_coefficients(2) + b), discriminant_fact]
                ),
            )
        if (
            goal.op == "le"
            and (leading_fact := goal.prove_sign(a))
            and (constant_fact := goal.prove_sign(c))
        ):
            even_part = sum_facts(
                [multiply_facts([leading_fact, prove_square_nonnegative(y)]), constant_fact]
            )
            squares = sum_facts(
                [
                    prove_square_nonnegative(a * y * y - c),
                    multiply_facts([discriminant_fact, prove_square_nonnegative(y)]),
                ]
            )
            return apply_lemma(
                lemmas.prove_square_reflects_order("le"),
                even_part,
                squares,
                x=negate_polynomial(b * y),
                y=even_part.p,
            )
    return None


def _generate_binomial_squares(goal: Goal, m: Monomial, is_positive: bool) -> Iterator[Fact]:
    """Yield each 0 <= g (u - k v)^2 whose cross term is `m` and whose g u^2 is a goal term."""
    for other, c in sort_monomials(goal.p):
        powers = dict(other)
        g_u = frozenset((a, min(k, powers[a])) for a, k in m if a in powers)
        u, v = divide_monomial(other, g_u), divide_monomial(m, g_u)
        if c < 0 or other == m or u is None or v is None or (g := divide_monomial(g_u, u)) is None:
            continue
        if (signed := infer_monomial_sign(goal.context, g)) and signed[0] > 0:
            ratios = {fmpq(1), abs(goal.p.coefficients.get(m, 2 * c) / (2 * c))}
            for k in sorted(ratios):
                yield multiply_facts(
                    [
                        signed[1],
                        prove_square_nonnegative(
                            make_single_term(u) + make_single_term(v, k if is_positive else -k)
                        ),
                    ]
                )


def _list_half_degree_squares(p: Polynomial) -> list[Fact]:
    """Return the squares (u - v)^2 and (u + v)^2 for monomials up to half the degree of `p`."""
    terms = [m for m, _ in sort_monomials(p)]
    degree = max((sum(k for _, k in m) for m in terms), default=0)
    roots = [frozenset((a, k // 2) for a, k in m) for m in terms if not any(k % 2 for _, k in m)]
    basis = dict.fromkeys([*roots, *(m for m in terms if 2 * sum(k for _, k in m) <= degree)])
    pairs = combinations(basis if degree > 2 and len(basis) <= MAX_SQUARED_MONOMIALS else (), 2)
    return [
        prove_square_nonnegative(make_single_term(u) + make_single_term(v, k))
        for u, v in pairs
        for k in (1, -1)
    ]


def prove_by_products(goal: Goal) -> Fact | None:
    """Prove `goal` by a linear program over multiples of facts, pairwise products and squares."""
    context, goal_unknowns = goal.context, collect_unknowns(goal.p)
    facts = sorted(
        _collect_divisors(goal), key=lambda f: (len(f.unknowns - goal_unknowns), len(f.p))
    )[:12]
    pairs = [
        multiply_facts(pair) for pair in combinations([f for f in facts if len(f.p) > 1][:6], 2)
    ]
    product_cache: dict[tuple[Fact, Monomial], Fact] = {}

    def find_facts(signed_monomial: SignedMonomial) -> Iterator[Fact]:
        m, is_positive = signed_monomial
        yield from context.find_inequalities(signed_monomial)
        yield from generate_monomial_bounds(context, signed_monomial)
        yield from (pair for pair in pairs if signed_monomial in pair.signed_monomials)
        if m in goal.p.coefficients:
            yield from _generate_binomial_squares(goal, m, is_positive)
        for fact in facts:
            for lead, positive in fact.signed_monomials if len(fact.p) > 1 else ():
                rest = divide_monomial(m, lead)
                signed = None if rest is None else infer_monomial_sign(context, rest)
                if rest is not None and signed and (signed[0] > 0) == (positive == is_positive):
                    yield product_cache.setdefault((fact, rest), multiply_facts([fact, signed[1]]))

    columns = exact_simplex.collect_facts(goal.p, find_facts, 2)
    columns += _list_half_degree_squares(goal.p)
    opposite_terms = dict.fromkeys(
        (m, not is_positive) for fact in columns for m, is_positive in fact.signed_monomials
    )
    columns += [
        fact
        for signed_monomial in opposite_terms
        for fact in generate_monomial_bounds(context, signed_monomial)
    ]
    columns = list({(to_key(fact.p), fact.op): fact for fact in columns}.values())
    goal.solver.state.consume_budget(len(columns) / 12)
    return exact_simplex.prove_linear_consequence(goal.p, goal.op, columns)
