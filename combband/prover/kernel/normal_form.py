"""Normal forms. Each rewrite rule is an identity for all values, with no side condition.

They are: the ring laws; exp(a + b) = exp(a) exp(b) and log(exp a) = a; 1/(ab) = (1/a)(1/b) and
1/(1/a) = a, which hold at 0 too; the linearity and exchange of finite sums; and arithmetic on
literals. x/x is not 1 here: that needs x != 0.
"""

from fractions import Fraction
from functools import lru_cache
from itertools import permutations
from math import prod

from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import LimitExceededError
from combband.prover.kernel.polynomials import (
    UNIT_MONOMIAL,
    Monomial,
    Polynomial,
    build_monomial_term,
)
from combband.prover.kernel.terms import (
    INT,
    PROP,
    RELATIONS,
    Term,
    apply_function,
    get_head_definition,
    get_literal_integer,
    get_literal_value,
    make_fresh_variable,
    make_lambda,
    make_number,
    make_term,
    open_lambda,
    substitute_variables,
    unfold_definition,
)

MAX_UNROLLED_TERMS = 32  # a sum or product of known length is unrolled up to this many terms
MAX_NESTED_SUMS = 7
_ONE = Polynomial.from_number(1)


def has_same_normal_form(a: Term, b: Term) -> bool:
    """Return whether two terms or formulas have the same normal form, and so the same value."""
    return a is b or normalise_term(a) is normalise_term(b)


def compute_slack_polynomial(relation: Term) -> Polynomial:
    """Return the right side of `relation` minus its left side."""
    return to_polynomial(relation.args[1]) - to_polynomial(relation.args[0])


def is_transparent(term: Term) -> bool:
    """Return whether the head of `term` is a definition that normalisation unfolds."""
    return (head := get_head_definition(term)) is not None and not head.data[1]


@lru_cache(maxsize=1 << 17)
def normalise_term(term: Term) -> Term:
    """Return the normal form of a numeric term, a function or a formula."""
    if term.op == "lambda":
        v, body = open_lambda(term)
        return make_lambda(v, normalise_term(body))
    if isinstance(term.sort, tuple):
        return term
    return _normalise_formula(term) if term.sort == PROP else to_polynomial(term).to_term()


def _normalise_formula(p: Term) -> Term:
    if get_head_definition(p):
        return normalise_term(unfold_definition(p))
    if p.op in RELATIONS:
        difference = compute_slack_polynomial(p)
        if (c := difference.get_constant_value()) is not None:
            return s.TRUE if {"le": c >= 0, "lt": c > 0, "eq": c == 0}[p.op] else s.FALSE
        scale = (
            difference.get_leading_coefficient()
            if p.op == "eq"
            else abs(difference.get_leading_coefficient())
        )
        return make_term(p.op, s.ZERO, difference.scale_coefficients(1 / scale).to_term())
    args = [normalise_term(a) for a in p.args]
    if p.op == "and":
        parts = sorted(set(args) - {s.TRUE}, key=lambda a: a.key)
        return s.FALSE if s.FALSE in parts else s.conjunction(*parts)
    if p.op == "implies":
        if args[0] is s.FALSE or args[1] is s.TRUE:
            return s.TRUE
        if args[0] is s.TRUE:
            return args[1]
        if args[1] is s.FALSE:
            negated = s.negation(args[0])
            return normalise_term(negated) if negated.op in RELATIONS else negated
    return make_term(p.op, *args)


@lru_cache(maxsize=1 << 17)
def to_polynomial(term: Term) -> Polynomial:
    """Return a numeric term as a polynomial whose atoms are in normal form."""
    op, args = term.op, term.args
    if is_transparent(term):
        return to_polynomial(unfold_definition(term))
    if op == "number":
        return Polynomial.from_number(get_literal_value(term))
    if op in ("var", "named"):
        return Polynomial.from_atom(term)
    if op == "add":
        return Polynomial.from_summands(map(to_polynomial, args))
    if op == "mul":
        return prod(map(to_polynomial, args), start=_ONE)
    if op == "exp":
        powers = (
            (s.exp(build_monomial_term(m)), int(c) if c.q == 1 else Fraction(int(c.p), int(c.q)))
            for m, c in to_polynomial(args[0]).items()
        )
        return _build_monomial_polynomial(frozenset(powers))
    if op == "pow" and (n := get_literal_integer(normalise_term(args[1]))) is not None:
        base = to_polynomial(args[0])
        return (base if n >= 0 else _invert_polynomial(base)) ** abs(n)
    if op == "if" and (condition := normalise_term(args[0])) in (s.TRUE, s.FALSE):
        return to_polynomial(args[1] if condition is s.TRUE else args[2])
    if op in ("sum", "product"):
        lo, hi, f = normalise_term(args[0]), normalise_term(args[1]), args[2]
        last_offset = get_literal_integer(normalise_term(s.sub(hi, lo)))
        if last_offset is not None and last_offset < MAX_UNROLLED_TERMS:
            values = [apply_function(f, s.add(lo, make_number(k))) for k in range(last_offset + 1)]
            return to_polynomial(s.add(*values) if op == "sum" else s.mul(*values))
        if op == "sum":
            return _normalise_sum(lo, hi, f)
    args = tuple(map(normalise_term, args))
    if op == "floor" and args[0].sort == INT:
        return to_polynomial(args[0])
    if op == "floor" and (value := get_literal_value(args[0])) is not None:
        return Polynomial.from_number(value.floor())
    if op == "log" and len(argument := to_polynomial(args[0])) == 1:
        [(monomial, c)] = argument.items()
        if c == 1 and all(atom.op == "exp" for atom, _ in monomial):
            factors = (build_monomial_term(frozenset([factor])) for factor in monomial)
            return Polynomial.from_summands(to_polynomial(factor.args[0]) for factor in factors)
    return Polynomial.from_atom(make_term(op, *args))


def _build_monomial_polynomial(monomial: Monomial) -> Polynomial:
    return Polynomial([(monomial, _ONE.coefficients[UNIT_MONOMIAL])])


def _invert_polynomial(p: Polynomial) -> Polynomial:
    if not p:
        return p
    scale = 1 / p.get_leading_coefficient()
    if len(p) > 1:
        return Polynomial.from_atom(
            s.inverse(p.scale_coefficients(scale).to_term())
        ).scale_coefficients(scale)
    result = Polynomial.from_number(scale)
    [monomial] = p.coefficients
    for atom, k in monomial:
        if atom.op == "exp":
            result *= _build_monomial_polynomial(frozenset([(atom, -k)]))
        elif atom.op == "pow" and atom.args[1] is s.MINUS_ONE:
            result *= to_polynomial(atom.args[0]) ** int(k)
        else:
            result *= _build_monomial_polynomial(frozenset([(s.inverse(atom), k)]))
    return result


def _normalise_sum(lo: Term, hi: Term, f: Term) -> Polynomial:
    """Split a sum by linearity, and extract each factor that does not depend on the index."""
    index, body = open_lambda(f, (lo, hi))
    parts = []
    for monomial, c in to_polynomial(body).items():
        dependent_factors = frozenset(pair for pair in monomial if index in pair[0].free)
        nested_sum = Polynomial.from_atom(_normalise_nested_sum(index, lo, hi, dependent_factors))
        parts.append(Polynomial([(monomial - dependent_factors, c)]) * nested_sum)
    return Polynomial.from_summands(parts)


@lru_cache(maxsize=1 << 15)
def _normalise_nested_sum(index: Term, lo: Term, hi: Term, dependent_factors: Monomial) -> Term:
    """Merge sums over independent ranges into one nested sum, in a canonical order."""
    ranges = {index: (lo, hi)}
    original_sum = make_term(
        "sum", lo, hi, make_lambda(index, build_monomial_term(dependent_factors))
    )
    pending, factors = [build_monomial_term(dependent_factors)], []
    while pending:
        factor = pending.pop()
        if factor.op == "mul":
            pending += factor.args
        elif factor.op == "pow" and factor.args[0].op == "sum" and factor.args[1] is make_number(2):
            pending += [factor.args[0]] * 2
        elif factor.op == "sum" and all(bound.free.isdisjoint(ranges) for bound in factor.args[:2]):
            inner, body = open_lambda(factor.args[2], (original_sum, *ranges))
            ranges[inner] = factor.args[0], factor.args[1]
            pending.append(body)
        else:
            factors.append(factor)
    if len(ranges) > MAX_NESTED_SUMS:
        raise LimitExceededError(f"At most {MAX_NESTED_SUMS} sums may be nested.")
    names: list[Term] = []
    for _ in ranges:
        names.append(make_fresh_variable(INT, (original_sum, *names)))
    limits = sorted(ranges.values(), key=lambda bounds: (bounds[0].key, bounds[1].key))
    candidates = []
    for order in permutations(ranges):
        if [ranges[v] for v in order] == limits:
            nested_sum = normalise_term(
                substitute_variables(s.mul(*factors), dict(zip(order, names, strict=True)))
            )
            for name, bounds in zip(names, limits, strict=True):
                nested_sum = make_term("sum", *bounds, make_lambda(name, nested_sum))
            candidates.append(nested_sum)
    return min(candidates, key=lambda nested_sum: nested_sum.key)
