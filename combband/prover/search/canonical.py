"""Canonical forms, where signs permit: powers become exps, and logs have irreducible arguments.

A root of u > 0 becomes exp(log u) to a power between 0 and 1, so that the kernel's polynomial
arithmetic multiplies roots.
"""

from collections.abc import Iterator
from math import prod

from flint import fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import Term
from combband.prover.search import lemmas
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    Fact,
    apply_antisymmetry,
    combine_linearly,
    divide_by_positive,
    multiply_facts,
    sum_facts,
)
from combband.prover.search.goals import GoalSolver
from combband.prover.search.piecewise import resolve_branch
from combband.prover.search.polynomial_utils import (
    ZERO,
    compute_primitive_scale,
    factor_polynomial,
    group_by_power,
    is_inverse,
    is_root,
    is_unknown,
    make_atom_power,
    make_single_term,
    negate_polynomial,
    split_square_roots,
)
from combband.prover.search.propositional import apply_lemma, try_lemma
from combband.prover.search.rewriting import (
    Rewrite,
    apply_inverse_axiom,
    orient_equation,
    rewrite_argument,
    rewrite_first_argument,
    rewrite_to_fixpoint,
)
from combband.prover.search.sign_inference import (
    cancel_inverses,
    clear_denominator,
    infer_sign,
    prove_directly,
)

MAX_FACTORED_BITS = 48
MAX_EXPANDED_POWER = 30


def canonicalise_polynomial(
    solver: GoalSolver, context: ArithmeticContext, p: Polynomial
) -> Rewrite | None:
    """Return a rewrite of `p` towards canonical form; None if it is already canonical."""

    def rewrite_subterm(subterm: Term) -> Rewrite | None:
        return solver.state.get_or_compute(
            (context, subterm), lambda: _canonicalise_subterm(solver, context, subterm)
        )

    return (
        context.apply_substitutions(p)
        or rewrite_to_fixpoint(p, rewrite_subterm)
        or cancel_inverses(context, p, solver.prove_side_condition)
    )


def _canonicalise_subterm(
    solver: GoalSolver, context: ArithmeticContext, subterm: Term
) -> Rewrite | None:
    if step := resolve_branch(context, subterm, prove_directly):
        return step
    if step := rewrite_first_argument(
        subterm, lambda p: canonicalise_polynomial(solver, context, p)
    ):
        return step
    if subterm.op == "pow" and not is_inverse(subterm):
        step = _rewrite_power(solver, context, subterm)
        return step or solver.rewrite_special_call(context, subterm)
    if subterm.op == "log":
        return _expand_logarithm(solver, context, subterm)
    if subterm.op == "exp":
        return _extract_integer_power(solver, context, subterm)
    return solver.rewrite_special_call(context, subterm)


def _rewrite_power(solver: GoalSolver, context: ArithmeticContext, subterm: Term) -> Rewrite | None:
    x, y = map(to_polynomial, subterm.args)
    for name in ("power_positive", "power_zero"):
        if equation := try_lemma(
            context, solver.prove_side_condition, lemmas.get_axiom(name), x=x, y=y
        ):
            return orient_equation(subterm, equation)
    return None


def _extract_integer_power(
    solver: GoalSolver, context: ArithmeticContext, subterm: Term
) -> Rewrite | None:
    """Factor an integer power of u out of exp(k log u)."""
    [monomial] = to_polynomial(subterm).coefficients
    [(atom, k)] = monomial
    if not is_root(atom) or k // 1 == 0 or abs(k // 1) > MAX_EXPANDED_POWER:
        return None
    u = atom.args[0].args[0]
    if (positive := solver.prove_side_condition(context, to_polynomial(u), "lt")) is None:
        return None
    equation = apply_lemma(lemmas.get_axiom("exp_log"), positive, x=to_polynomial(u))
    old = to_polynomial(subterm)
    if k > 0:
        rest = make_single_term(make_atom_power(atom, k - 1))
        return Rewrite.from_combination(
            old, to_polynomial(u) * rest, (rest.scale_coefficients(-1), equation)
        )
    inverse = to_polynomial(s.inverse(u))
    inverse_equation = apply_inverse_axiom(u, lambda: lemmas.prove_nonzero(positive, u))
    new = inverse * make_single_term(make_atom_power(atom, k + 1))
    return Rewrite.from_combination(
        old, new, (old.scale_coefficients(-1), inverse_equation), (old * inverse, equation)
    )


def _expand_logarithm(
    solver: GoalSolver, context: ArithmeticContext, subterm: Term
) -> Rewrite | None:
    """Split one factor, or one denominator, off the argument of a log."""
    u = to_polynomial(subterm.args[0])
    if not u or (positive := solver.prove_side_condition(context, u, "lt")) is None:
        return None
    if (scale := compute_primitive_scale(u.coefficients.values()).p) > 1:
        multiple = combine_linearly(Polynomial.from_number(scale), "lt")
        equation, old = _apply_log_product(positive, multiple), to_polynomial(subterm)
        return Rewrite.from_combination(old, old - equation.p, (1, equation))
    if cleared_form := clear_denominator(context, u, solver.prove_side_condition):
        denominator, step = cleared_form
        product_equation = _apply_log_product(positive, denominator)
        numerator_rewrite = rewrite_argument(s.log(step.old.to_term()), 0, step)
        if numerator_rewrite is not None:
            new = numerator_rewrite.new - to_polynomial(s.log(denominator.p.to_term()))
            return Rewrite.from_combination(
                to_polynomial(subterm), new, (1, product_equation), (1, numerator_rewrite.proof)
            )
    for first, rest in _generate_factor_pairs(u):
        # Contradictory facts prove any sign, and must not introduce log(-1).
        if {first.get_constant_value(), rest.get_constant_value()}.isdisjoint({1, -1}) and (
            part := solver.prove_side_condition(context, first, "lt")
        ):
            return orient_equation(
                subterm, _apply_log_product(part, divide_by_positive(rest, part, positive))
            )
    return None


def _apply_log_product(first: Fact, second: Fact) -> Fact:
    """Derive 0 = log(a) + log(b) - log(a b) from `first`: 0 < a and `second`: 0 < b."""
    return apply_lemma(lemmas.prove_log_product(), first, second, x=first.p, y=second.p)


def _generate_factor_pairs(u: Polynomial) -> Iterator[tuple[Polynomial, Polynomial]]:
    """Yield factorisations of `u`, which has integer coefficients, into two factors."""
    content = (1 / compute_primitive_scale(u.coefficients.values())).p
    if content > 1:
        prime = content.factor()[0][0] if content.bit_length() <= MAX_FACTORED_BITS else content
        yield Polynomial.from_number(prime), u.scale_coefficients(fmpq(1, prime))
    c, parts = factor_polynomial(u)
    for k, (part, multiplicity) in enumerate(parts):
        cofactor = prod(
            (f**n for f, n in parts[:k] + parts[k + 1 :]), start=Polynomial.from_number(c)
        )
        for n, sign in ((1, 1), (1, -1), (2, 1)):
            if n <= multiplicity:
                scale = sign * compute_primitive_scale(part.coefficients.values()) ** n
                rest = cofactor * part ** (multiplicity - n)
                yield (part**n).scale_coefficients(scale), rest.scale_coefficients(1 / scale)


def normalise_fact(solver: GoalSolver, context: ArithmeticContext, fact: Fact) -> Fact:
    """Return an equivalent canonical fact, without denominators or factors of known sign."""
    while True:
        if step := canonicalise_polynomial(solver, context, fact.p):
            fact = step.apply_forward(fact)
        elif cleared_form := clear_denominator(context, fact.p):
            fact = cleared_form[1].apply_forward(multiply_facts([fact, cleared_form[0]]))
        else:
            break
    if all(len(m) == 1 and k == 1 for m in fact.p.coefficients for _, k in m):
        return fact  # linear, so it has no factors
    c, parts = factor_polynomial(fact.p)
    positive_factors, rest = [], Polynomial.from_number(c)
    for part, n in parts:
        is_only_factor = len(parts) == n == 1
        if not is_only_factor and (signed := infer_sign(context, part)) and signed[1].op == "lt":
            positive_factors += [signed[1]] * n
            rest = rest.scale_coefficients(signed[0] ** n)
        else:
            rest *= part**n
    return (
        divide_by_positive(rest, multiply_facts(positive_factors), fact)
        if positive_factors
        else fact
    )


def derive_consequences(
    solver: GoalSolver, context: ArithmeticContext, fact: Fact
) -> Iterator[Fact]:
    """Yield simpler consequences: x = 0 from a quadratic equation, or a squared inequality."""
    if fact.op == "eq":
        for x in (
            x for x in fact.p.list_atoms() if is_unknown(x) and 2 in group_by_power(fact.p, x)
        ):
            signed_unknowns = [Polynomial.from_atom(x).scale_coefficients(sign) for sign in (-1, 1)]
            bounds = [
                try_lemma(
                    context, prove_directly, lemmas.prove_square_reflects_order("le"), x=u, y=ZERO
                )
                for u in signed_unknowns
            ]
            if bounds[0] and bounds[1]:
                yield apply_antisymmetry(bounds[0], bounds[1])
        return
    for summand in (part for pair in split_square_roots(fact.p) for part in pair):
        # (a - b) (a + b) = a^2 - b^2
        if nonpositive := prove_directly(context, negate_polynomial(summand), "le"):
            yield normalise_fact(
                solver, context, multiply_facts([fact, sum_facts([fact, nonpositive, nonpositive])])
            )
            return
