"""Sign inference without backtracking: linear arithmetic, and the signs of factors and atoms."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from combband.prover.derived_rules import instantiate_by_name, prove_ex_falso, split_conjuncts
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import normalise_term, to_polynomial
from combband.prover.kernel.polynomials import (
    Monomial,
    Polynomial,
    Power,
    compute_monomial_sort_key,
    multiply_monomials,
)
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term
from combband.prover.search import exact_simplex, lemmas
from combband.prover.search.arithmetic_context import ArithmeticContext, cache_per_context
from combband.prover.search.facts import (
    Fact,
    Weight,
    apply_antisymmetry,
    combine_linearly,
    divide_by_positive,
    make_comparison,
    multiply_facts,
    prove_constant_sign,
    prove_square_nonnegative,
    scale_fact,
    sum_facts,
)
from combband.prover.search.ground_terms import bound_ground_monomial, prove_ground_positive
from combband.prover.search.piecewise import prove_by_branches, resolve_branch
from combband.prover.search.polynomial_utils import (
    ONE,
    ZERO,
    SignedMonomial,
    divide_by_monomial,
    extract_common_factor,
    group_by_power,
    is_inverse,
    is_piecewise,
    is_root,
    is_unknown,
    list_signed_monomials,
    make_atom_power,
    make_single_term,
    negate_polynomial,
    sort_monomials,
    sort_powers,
    sum_exponents,
    to_key,
)
from combband.prover.search.propositional import (
    SignProver,
    apply_lemma,
    propagate_clauses,
    try_lemma,
)
from combband.prover.search.rewriting import Rewrite, apply_inverse_axiom, rewrite_to_fixpoint


def prove_with_propagation(context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
    """Prove 0 op p by `prove_directly` with clause propagation, or from contradictory facts."""
    while not (fact := prove_directly(context, p, op)):
        if (propagated_context := _propagate_once(context)) is None:
            return derive_from_contradiction(p, op, _find_contradiction(context))
        context = propagated_context
    return fact


def propagate_to_fixpoint(context: ArithmeticContext) -> ArithmeticContext:
    """Return `context` after propagating its clauses until none simplifies."""
    while propagated_context := _propagate_once(context):
        context = propagated_context
    return context


def derive_from_contradiction(p: Polynomial, op: str, contradiction: Fact | None) -> Fact | None:
    """Derive 0 op p from `contradiction`; return None if that is None."""
    if contradiction is None:
        return None
    return Fact(p, op, lambda: prove_ex_falso(make_comparison(p, op), contradiction.theorem))


@cache_per_context
def _propagate_once(context: ArithmeticContext) -> ArithmeticContext | None:
    return propagate_clauses(context, prove_directly) if context.clauses else None


@cache_per_context
def _find_contradiction(context: ArithmeticContext) -> Fact | None:
    opposite_terms = (
        (m, not is_positive)
        for fact in context.inequalities
        for m, is_positive in fact.signed_monomials
    )
    signs = [
        fact
        for signed_monomial in dict.fromkeys(opposite_terms)
        for fact in generate_monomial_bounds(context, signed_monomial)
    ]
    return exact_simplex.find_linear_contradiction([*context.inequalities, *signs])


def prove_directly(context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
    """Prove 0 op p from the context's comparisons, without propagating its clauses."""
    if p.get_constant_value() is not None:
        return prove_constant_sign(p, op)
    cache_key = (to_key(p), op)
    if cache_key in context.cache:
        cached: Fact | None = context.cache[cache_key]
        return cached
    return context.find_inherited_fact(cache_key) or context.run_query(
        cache_key, lambda: _prove_uncached(context, p, op)
    )


def _prove_uncached(context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
    if step := context.apply_substitutions(p):
        return step.apply_backward(prove_directly(context, step.new, op))
    if op != "eq" and (
        fact := prove_ground_positive(p)
        or _prove_linearly(context, p, op, context.find_inequalities)
    ):
        return fact
    if op != "eq" and (fact := _prove_termwise(context, p, op)):
        return fact
    step = cancel_inverses(context, p) or rewrite_to_fixpoint(
        p, lambda subterm: resolve_branch(context, subterm, prove_directly)
    )
    if step and (fact := step.apply_backward(prove_directly(context, step.new, op))):
        return fact
    if op == "eq":
        nonnegative = prove_directly(context, p, "le")
        nonpositive = nonnegative and prove_directly(context, negate_polynomial(p), "le")
        return (
            apply_antisymmetry(nonnegative, nonpositive)
            if nonnegative and nonpositive
            else _prove_by_common_factor(context, p, op)
        )

    def find_facts(signed_monomial: SignedMonomial) -> list[Fact]:
        return [
            *context.find_inequalities(signed_monomial),
            *generate_monomial_bounds(context, signed_monomial),
            *_compare_monotone_terms(context, p, signed_monomial),
        ]

    return (
        _prove_linearly(context, p, op, find_facts)
        or _prove_by_common_factor(context, p, op)
        or prove_by_branches(context, p, op, prove_directly)
        or (_prove_by_clearing_denominator(context, p, op) if len(p) > 1 else None)
    )


def _prove_linearly(
    context: ArithmeticContext, p: Polynomial, op: str, find_facts: exact_simplex.FactLookup
) -> Fact | None:
    adjacent_facts = exact_simplex.collect_facts(p, find_facts, 1)
    if not {
        signed_monomial for fact in adjacent_facts for signed_monomial in fact.signed_monomials
    }.issuperset(list_signed_monomials(p)):
        return None
    return exact_simplex.prove_linear_consequence(
        p, op, adjacent_facts
    ) or exact_simplex.prove_linear_consequence(p, op, exact_simplex.collect_facts(p, find_facts))


# ---- Products ----


def infer_sign(
    context: ArithmeticContext, p: Polynomial, prover: SignProver = prove_directly
) -> tuple[int, Fact] | None:
    """Return a sign, 1 or -1, and the fact 0 < sign * p or, failing that, 0 <= sign * p."""
    for sign in (1, -1):
        if weak := prover(context, p.scale_coefficients(sign), "le"):
            return sign, weak if weak.op == "lt" else prover(context, weak.p, "lt") or weak
    return None


def _infer_power_sign(context: ArithmeticContext, atom: Term, k: Power) -> tuple[int, Fact] | None:
    if atom.op == "exp":
        return 1, apply_lemma(
            lemmas.get_axiom("exp_positive"), x=sum_exponents(make_atom_power(atom, k))
        )
    if signed := infer_sign(context, Polynomial.from_atom(atom)):
        return signed[0] ** int(k), multiply_facts([signed[1]] * int(k))
    return (
        None
        if k % 2
        else (1, prove_square_nonnegative(make_single_term(make_atom_power(atom, k // 2))))
    )


def infer_monomial_sign(context: ArithmeticContext, m: Monomial) -> tuple[int, Fact] | None:
    """Return a sign and the fact 0 op sign * m, from the signs of the powers in `m`."""
    if m in context.cache:
        cached: tuple[int, Fact] = context.cache[m]
        return cached
    sign, parts = 1, []
    for atom, k in sort_powers(m):
        if (signed := _infer_power_sign(context, atom, k)) is None:
            return None
        sign *= signed[0]
        parts.append(signed[1])
    result = sign, multiply_facts(parts)
    if result[1].op == "lt" or not context.open_queries:
        context.cache[m] = result
    return result


def _is_single_atom(m: Monomial) -> bool:
    return len(m) == 1 and all(k == 1 and atom.op != "exp" for atom, k in m)


def _prove_termwise(context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
    if len(p) == 1 and _is_single_atom(*p.coefficients):
        return None
    parts = []
    for m, c in sort_monomials(p):
        if (signed := infer_monomial_sign(context, m)) is None or signed[0] * c < 0:
            return None
        parts.append(scale_fact(signed[1], abs(c)))
    fact = sum_facts(parts)
    return fact if op == "le" or fact.op == "lt" else None


def _prove_by_common_factor(context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
    """Factor out a common atom of known sign; for an equation, any common atom."""
    for atom, k in sort_powers(extract_common_factor(p)[0]):
        factor = make_single_term(make_atom_power(atom, k))
        rest = Polynomial.from_summands(
            row * make_single_term(make_atom_power(atom, n - k))
            for n, row in group_by_power(p, atom).items()
        )
        if rest.get_constant_value() is not None and k == 1:
            return None
        if op == "eq":
            if zero := prove_directly(context, rest, op):
                return combine_linearly(p, op, [(factor, zero)])
            if atom.op != "exp" and (
                zero := prove_directly(context, Polynomial.from_atom(atom), op)
            ):
                return combine_linearly(
                    p, op, [(rest * make_single_term(make_atom_power(atom, k - 1)), zero)]
                )
        elif (signed := _infer_power_sign(context, atom, k)) and op in ("le", signed[1].op):
            fact = prove_directly(context, rest.scale_coefficients(signed[0]), op)
            return fact and multiply_facts([signed[1], fact])
    return None


# ---- Bounds on atoms ----


def generate_monomial_bounds(
    context: ArithmeticContext, signed_monomial: SignedMonomial
) -> Iterator[Fact]:
    """Yield bounds on a monomial that follow from the signs of its atoms and their arguments."""
    m, is_positive = signed_monomial
    if all(not atom.free for atom, _ in m):
        yield from bound_ground_monomial(m)
    if _is_single_atom(m):
        [(atom, _)] = m
        if not is_unknown(atom):
            yield from filter(None, _generate_atom_bounds(context, atom, is_positive))
        return
    if (signed := infer_monomial_sign(context, m)) and (signed[0] > 0) == is_positive:
        yield signed[1]
    if all(atom.op == "exp" for atom, _ in m):
        u = sum_exponents(m)
        lemma_arguments = {"x": ZERO, "y": u} if is_positive else {"x": u, "y": ZERO}
        for op in ("lt", "le"):
            if fact := try_lemma(
                context, prove_directly, lemmas.prove_exp_monotone(op), **lemma_arguments
            ):
                yield fact
                break


def _compare_monotone_terms(
    context: ArithmeticContext, p: Polynomial, signed_monomial: SignedMonomial
) -> Iterator[Fact]:
    """Yield facts that a log or an exp which `p` adds exceeds one which it subtracts."""
    terms = list_signed_monomials(p)
    match = (
        _match_increasing_function(signed_monomial[0])
        if signed_monomial[1] and signed_monomial in terms
        else None
    )
    if match is None:
        return
    lemma, y = match
    for other_lemma, x in filter(
        None, (_match_increasing_function(m) for m, is_positive in terms if not is_positive)
    ):
        if other_lemma is lemma and (
            weak := try_lemma(context, prove_directly, lemma("le"), x=x, y=y)
        ):
            yield try_lemma(context, prove_directly, lemma("lt"), x=x, y=y) or weak


def _match_increasing_function(m: Monomial) -> tuple[Callable[[str], Theorem], Polynomial] | None:
    """Return the monotonicity lemma and the argument, if `m` is an exp or a log."""
    if all(atom.op == "exp" for atom, _ in m):
        return lemmas.prove_exp_monotone, sum_exponents(m)
    logs = [atom for atom, _ in m if atom.op == "log"]
    return (
        (lemmas.prove_log_monotone, to_polynomial(logs[0].args[0]))
        if logs and _is_single_atom(m)
        else None
    )


def _generate_atom_bounds(
    context: ArithmeticContext, atom: Term, is_positive: bool
) -> Iterator[Fact | None]:
    if is_piecewise(atom):
        return
    args = [to_polynomial(a) for a in atom.args]
    if is_inverse(atom):
        yield try_lemma(
            context,
            prove_directly,
            lemmas.prove_inverse_positive(),
            x=args[0].scale_coefficients(1 if is_positive else -1),
        )
    elif atom.op == "pow" and is_positive:
        yield try_lemma(
            context, prove_directly, lemmas.prove_power_positive(), x=args[0], y=args[1]
        ) or try_lemma(
            context, prove_directly, lemmas.prove_power_nonnegative(), x=args[0], y=args[1]
        )
    elif atom.op == "log":
        lemma_arguments = {"x": ONE, "y": args[0]} if is_positive else {"x": args[0], "y": ONE}
        if weak := try_lemma(
            context, prove_directly, lemmas.prove_log_monotone("le"), **lemma_arguments
        ):
            yield (
                try_lemma(
                    context, prove_directly, lemmas.prove_log_monotone("lt"), **lemma_arguments
                )
                or weak
            )
    elif atom.op == "floor":
        yield from get_floor_bounds(atom)
        # The sign of the argument may be the only available fact about it.
        if signed := infer_sign(context, args[0]):
            yield signed[1]


@lru_cache(maxsize=1 << 10)
def get_floor_bounds(atom: Term) -> tuple[Fact, ...]:
    """Return the two facts of the floor axiom for `atom`: floor(u) <= u < floor(u) + 1."""
    return tuple(
        map(
            Fact.from_theorem,
            split_conjuncts(instantiate_by_name(rules.axiom("floor"), x=atom.args[0])),
        )
    )


# ---- Quotients ----


def _prove_inverse_equation(
    context: ArithmeticContext, atom: Term, prover: SignProver = prove_directly
) -> Fact | None:
    """Prove 0 = u (1/u) - 1 for the atom 1/u, if u is provably nonzero."""
    u = atom.args[0]
    if (signed := infer_sign(context, to_polynomial(u), prover)) and signed[1].op == "lt":
        return apply_inverse_axiom(u, lambda: lemmas.prove_nonzero(signed[1], u))
    nonzero_theorem = (
        context.clauses_by_normal_form.get(normalise_term(s.ne(u, s.ZERO)))
        if context.clauses
        else None
    )
    if nonzero_theorem is None and u.op != "add" and is_unknown(u):
        zero = s.eq(u, s.ZERO)
        contradiction = prove_with_propagation(context.assume_formula(zero), ZERO, "lt")
        nonzero_theorem = rules.discharge(zero, contradiction.theorem) if contradiction else None
    return apply_inverse_axiom(u, lambda: nonzero_theorem) if nonzero_theorem else None


def _select_leading_monomial(u: Polynomial) -> Monomial:
    """Return the monomial of `u` that long division eliminates."""
    leading = max(
        u.coefficients, key=lambda m: (sum(k for _, k in m), compute_monomial_sort_key(m)[::-1])
    )
    # Eliminating x from x + sqrt(x^2 + 1) would not terminate: the root's square contains x again.
    for m, _ in sort_monomials(u):
        for atom in (a for a, _ in m if is_root(a) and a.free):
            radicand = to_polynomial(atom.args[0].args[0])
            variable_part = frozenset(pair for pair in leading if pair[0].free)
            square = multiply_monomials(variable_part, variable_part)
            if square and divide_by_monomial(radicand, square)[0]:
                return m
    return leading


def cancel_inverses(
    context: ArithmeticContext, p: Polynomial, prover: SignProver = prove_directly
) -> Rewrite | None:
    """Rewrite `p` with each u cancelled against 1/u, by long division if u is a sum."""
    new = p
    parts: list[tuple[Weight, Fact]] = []
    for atom in sorted(filter(is_inverse, p.list_atoms()), key=lambda atom: -atom.depth):
        u = to_polynomial(atom.args[0])
        leading_monomial = _select_leading_monomial(u)
        if any(a.op == "exp" and k < 0 for m in u.coefficients for a, k in m):
            continue  # long division may not terminate
        divisor = leading_monomial | make_atom_power(atom)
        if divide_by_monomial(new, divisor)[0] and (
            equation := _prove_inverse_equation(context, atom, prover)
        ):
            while weight := divide_by_monomial(new, divisor)[0].scale_coefficients(
                1 / u.coefficients[leading_monomial]
            ):
                new -= weight * equation.p
                parts.append((weight, equation))
    return Rewrite.from_combination(p, new, *parts) if parts else None


def clear_denominator(
    context: ArithmeticContext,
    p: Polynomial,
    prover: SignProver = prove_directly,
    is_selected: Callable[[Term], bool] = is_inverse,
) -> tuple[Fact, Rewrite] | None:
    """Return a positive factor, and the rewrite of `p` times it that removes one denominator.

    The denominator is the outermost one of known strict sign, among the reciprocals that
    `is_selected` accepts. Return None if there is none.
    """
    for atom in sorted(filter(is_selected, p.list_atoms()), key=lambda atom: -atom.depth):
        u = to_polynomial(atom.args[0])
        signed = infer_sign(context, u, prover)
        if (
            signed
            and signed[1].op == "lt"
            and (equation := _prove_inverse_equation(context, atom, prover))
        ):
            rows, one = group_by_power(p, atom), equation.p + ONE
            n = int(max(rows))
            factor, weight, new = multiply_facts([signed[1]] * n), ZERO, ZERO
            for k, row in rows.items():  # u^n (1/u)^k = u^(n-k) one^k
                part = (row * u ** (n - int(k))).scale_coefficients(signed[0] ** n)
                weight += part * Polynomial.from_summands(one**j for j in range(int(k)))
                new += part
            return factor, Rewrite.from_combination(p * factor.p, new, (weight, equation))
    return None


def _prove_by_clearing_denominator(
    context: ArithmeticContext, p: Polynomial, op: str
) -> Fact | None:
    if (cleared_form := clear_denominator(context, p)) is None:
        return None
    factor, step = cleared_form
    multiple = step.apply_backward(prove_directly(context, step.new, op))
    return multiple and divide_by_positive(p, factor, multiple)
