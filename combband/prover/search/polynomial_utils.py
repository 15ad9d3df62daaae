"""Computations on the kernel's polynomials. No function here constructs a theorem."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from math import gcd, lcm

from flint import fmpq, fmpq_mpoly_ctx, fmpz

from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import MAX_UNROLLED_TERMS, to_polynomial
from combband.prover.kernel.polynomials import (
    UNIT_MONOMIAL,
    Monomial,
    Polynomial,
    Power,
    build_monomial_term,
    compute_monomial_sort_key,
    multiply_monomials,
)
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS
from combband.prover.kernel.terms import (
    INT,
    RELATIONS,
    SPECIAL_OPERATORS,
    Term,
    get_head_definition,
    get_literal_integer,
)

type PolynomialKey = frozenset[tuple[Monomial, int, int]]
type SignedMonomial = tuple[Monomial, bool]  # a monomial, and whether its coefficient is positive
ZERO, ONE = Polynomial(), Polynomial.from_number(1)
MAX_FACTORED_DEGREE = 60
_get_cached_rank = lru_cache(maxsize=1 << 14)(compute_monomial_sort_key)
TRANSCENDENTAL_OPERATORS = ("exp", "log", *SPECIAL_OPERATORS)
_INTERPRETED_OPERATORS = {"pow", "floor", "pi", *TRANSCENDENTAL_OPERATORS}
PIECEWISE_DEFINITIONS = [s.STANDARD_FUNCTIONS[name] for name in ("Abs", "Min", "Max", "xlogx")]


def to_key(p: Polynomial) -> PolynomialKey:
    """Return a hashable representation of `p`."""
    return frozenset((m, c.p, c.q) for m, c in p.items())


def from_key(terms: PolynomialKey) -> Polynomial:
    """Return the polynomial that `to_key` maps to `terms`."""
    return Polynomial((m, fmpq(p, q)) for m, p, q in terms)


def negate_polynomial(p: Polynomial) -> Polynomial:
    """Return -p."""
    return p.scale_coefficients(-1)


def make_single_term(monomial: Monomial, c: fmpq | int = 1) -> Polynomial:
    """Return the polynomial c * monomial."""
    return Polynomial([(monomial, fmpq(c))])


def make_atom_power(atom: Term, k: Power = 1) -> Monomial:
    """Return the monomial atom^k."""
    return frozenset([(atom, k)]) if k else UNIT_MONOMIAL


def exponent_to_fmpq(k: Power) -> fmpq:
    """Convert the exponent `k` to an `fmpq`."""
    return fmpq(k.numerator, k.denominator)


def sort_monomials(p: Polynomial) -> list[tuple[Monomial, fmpq]]:
    """Return the (monomial, coefficient) pairs of `p`, in the same order in every process."""
    return sorted(p.items(), key=lambda pair: _get_cached_rank(pair[0]))


def build_term(p: Polynomial) -> Term:
    """Return `p.to_term()`, with the terms of its monomials cached."""
    return s.add(*(_build_summand(m, c.p, c.q) for m, c in sort_monomials(p)))


@lru_cache(maxsize=1 << 14)
def _build_summand(monomial: Monomial, numerator: fmpz, denominator: fmpz) -> Term:
    return build_monomial_term(monomial, fmpq(numerator, denominator))


def list_signed_monomials(p: Polynomial) -> list[SignedMonomial]:
    """Return each nonconstant monomial of `p`, with whether its coefficient is positive."""
    return [(m, c > 0) for m, c in sort_monomials(p) if m]


def sort_powers(monomial: Iterable[tuple[Term, Power]]) -> list[tuple[Term, Power]]:
    """Return the (atom, exponent) pairs in a deterministic order."""
    return sorted(monomial, key=lambda pair: (pair[0].key, pair[1]))


def sort_terms(terms: Iterable[Term]) -> list[Term]:
    """Return `terms` sorted by `Term.key`, which is the same in every process."""
    return sorted(terms, key=lambda term: term.key)


# ---- Kinds of atom ----


def is_inverse(atom: Term) -> bool:
    """Return whether `atom` is 1/u."""
    return atom.op == "pow" and atom.args[1] is s.MINUS_ONE


def is_root(atom: Term) -> bool:
    """Return whether `atom` is exp(log u), whose fractional powers are the roots of u."""
    return atom.op == "exp" and atom.args[0].op == "log"


def is_piecewise(atom: Term) -> bool:
    """Return whether `atom` is an `if`, or an application of Abs, Min, Max or xlogx."""
    return atom.op == "if" or get_head_definition(atom) in PIECEWISE_DEFINITIONS


def is_factorial(atom: Term) -> bool:
    """Return whether `atom` is a call of the factorial."""
    return atom.op == "apply" and atom.args[0] is SPECIAL_FUNCTIONS["factorial"]


def is_small_factorial(atom: Term) -> bool:
    """Return whether `atom` is a factorial whose definition normalises to a number."""
    return is_factorial(atom) and get_literal_integer(atom.args[1]) in range(MAX_UNROLLED_TERMS)


def is_unknown(atom: Term) -> bool:
    """Return whether `atom` is uninterpreted: scalar arithmetic uses only its sort."""
    return not (atom.op in _INTERPRETED_OPERATORS or is_piecewise(atom) or is_small_factorial(atom))


@lru_cache(maxsize=1 << 16)
def collect_term_atoms(term: Term) -> frozenset[Term]:
    """Return the atoms of a numeric term or a formula recursively, except under binders."""
    if term.op in (*RELATIONS, "and", "implies"):
        return frozenset().union(*map(collect_term_atoms, term.args))
    if term.sort not in ("int", "real"):
        return frozenset()
    atoms = to_polynomial(term).list_atoms()
    inner = (collect_term_atoms(arg) for a in atoms if a.op != "named" for arg in a.args)
    return frozenset(atoms).union(*inner)


def collect_nested_atoms(p: Polynomial) -> frozenset[Term]:
    """Return the atoms of `p` and, recursively, those of their arguments."""
    return frozenset().union(*(collect_term_atoms(a) for m in p.coefficients for a, _ in m))


def is_dependent_on(atom: Term, x: Term) -> bool:
    """Return whether `atom` is `x`, or an interpreted function of `x`."""
    return atom is x or (not is_unknown(atom) and x in collect_term_atoms(atom))


def is_constant(p: Polynomial) -> bool:
    """Return whether `p` has no free variables."""
    return not any(atom.free for m in p.coefficients for atom, _ in m)


def collect_unknowns(p: Polynomial) -> frozenset[Term]:
    """Return the uninterpreted atoms of `p`, nested ones included."""
    return frozenset(filter(is_unknown, collect_nested_atoms(p)))


# ---- Division and factors ----


def divide_monomial(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    """Return monomial/divisor, or None if an exponent would cross 0."""
    powers = dict(monomial)
    for atom, k in divisor:
        exponent = powers.get(atom, 0)
        if exponent < k if k > 0 else exponent > k:
            return None
        powers[atom] = exponent - k
    return frozenset(pair for pair in powers.items() if pair[1])


def divide_by_monomial(p: Polynomial, divisor: Monomial) -> tuple[Polynomial, Polynomial]:
    """Return q and r with p = q divisor + r, where `divisor` divides no monomial of r."""
    parts = [(m, divide_monomial(m, divisor), c) for m, c in p.items()]
    return (
        Polynomial((q, c) for _, q, c in parts if q is not None),
        Polynomial((m, c) for m, q, c in parts if q is None),
    )


def group_by_power(p: Polynomial, atom: Term) -> dict[Power, Polynomial]:
    """Return the coefficients of `p` as a polynomial in `atom`, keyed by increasing exponent."""
    rows: dict[Power, list[tuple[Monomial, fmpq]]] = {}
    for m, c in p.items():
        k = dict(m).get(atom, 0)
        rows.setdefault(k, []).append((m - {(atom, k)}, c))
    return {k: Polynomial(rows[k]) for k in sorted(rows)}


def match_linear_form(p: Polynomial, x: Term) -> tuple[Polynomial, Polynomial] | None:
    """Return a and b with p = a x + b, or None if `p` is not linear in `x` or is free of it."""
    atoms = {atom for m in p.coefficients for atom, _ in m}
    if x not in atoms or any(is_dependent_on(atom, x) for atom in atoms - {x}):
        return None
    rows = group_by_power(p, x)
    return (rows[1], rows.get(0, ZERO)) if rows.keys() <= {0, 1} else None


def group_by_exponentials(
    p: Polynomial, is_selected: Callable[[Term], bool]
) -> dict[Monomial, Polynomial]:
    """Return the coefficients of `p` as a polynomial in the selected exp atoms."""
    rows: dict[Monomial, list[tuple[Monomial, fmpq]]] = {}
    for m, c in sort_monomials(p):
        part = frozenset((atom, k) for atom, k in m if atom.op == "exp" and is_selected(atom))
        rows.setdefault(part, []).append((m - part, c))
    return {part: Polynomial(row) for part, row in rows.items()}


def split_square_roots(p: Polynomial) -> Iterator[tuple[Polynomial, Polynomial]]:
    """Yield each (a, b) with p = a + b, where a square root divides b and is absent from a."""
    for atom in sorted(filter(is_root, p.list_atoms()), key=lambda atom: -atom.depth):
        rows = group_by_power(p, atom)
        if 0 in rows and len(rows) == 2 and max(rows).denominator == 2:
            yield rows[0], p - rows[0]


def sum_exponents(exponentials: Monomial) -> Polynomial:
    """Return u such that the product of exp atoms `exponentials` equals exp(u)."""
    return Polynomial.from_summands(
        to_polynomial(a.args[0]).scale_coefficients(exponent_to_fmpq(k))
        for a, k in sort_powers(exponentials)
    )


def extract_common_factor(p: Polynomial) -> tuple[Monomial, Polynomial]:
    """Return the greatest monomial that divides `p`, and the cofactor (no negative powers)."""
    exponent_maps = [dict(m) for m in p.coefficients]
    min_exponents = (
        (atom, min(exponents.get(atom, 0) for exponents in exponent_maps))
        for atom in p.list_atoms()
    )
    common = frozenset(pair for pair in min_exponents if pair[1])
    inverse = frozenset((atom, -k) for atom, k in common)
    return common, Polynomial((multiply_monomials(m, inverse), c) for m, c in p.items())


def factor_polynomial(p: Polynomial) -> tuple[fmpq, list[tuple[Polynomial, int]]]:
    """Return a constant and (monic factor, multiplicity) pairs whose product is the nonzero `p`.

    The factors are irreducible unless a degree exceeds `MAX_FACTORED_DEGREE`.
    """
    return _factor_cached(to_key(p))


@lru_cache(maxsize=1 << 11)
def _factor_cached(terms: PolynomialKey) -> tuple[fmpq, list[tuple[Polynomial, int]]]:
    p = from_key(terms)
    common, rest = extract_common_factor(p)
    factor_powers = [
        (make_single_term(make_atom_power(atom, k)), 1)
        if atom.op == "exp"
        else (Polynomial.from_atom(atom), int(k))
        for atom, k in sort_powers(common)
    ]
    if (c := rest.get_constant_value()) is not None:
        return c, factor_powers
    atoms, exponent_maps = rest.list_atoms(), [(dict(m), c) for m, c in rest.items()]
    scales = [
        lcm(*(exponents.get(a, 0).denominator for exponents, _ in exponent_maps)) for a in atoms
    ]
    columns = list(zip(atoms, scales, strict=True))
    if any(
        exponents.get(a, 0) * n > MAX_FACTORED_DEGREE
        for exponents, _ in exponent_maps
        for a, n in columns
    ):
        return rest.get_leading_coefficient(), [
            *factor_powers,
            (rest.scale_coefficients(1 / rest.get_leading_coefficient()), 1),
        ]
    ring = fmpq_mpoly_ctx.get(("x", len(atoms)))
    c, parts = ring.from_dict(
        {
            tuple(int(exponents.get(a, 0) * n) for a, n in columns): c
            for exponents, c in exponent_maps
        }
    ).factor()
    for part, multiplicity in parts:
        factor = Polynomial(
            (
                frozenset(
                    (a, _divide_exponent(k, n)) for (a, n), k in zip(columns, ks, strict=True) if k
                ),
                b,
            )
            for ks, b in part.terms()
        )
        c *= factor.get_leading_coefficient() ** int(multiplicity)
        factor_powers.append(
            (factor.scale_coefficients(1 / factor.get_leading_coefficient()), int(multiplicity))
        )
    return c, factor_powers


def _divide_exponent(k: int, n: int) -> Power:
    return Fraction(int(k), n) if k % n else int(k) // n


def compute_primitive_scale(values: Iterable[fmpq]) -> fmpq:
    """Return the positive multiplier that turns `values` into coprime integers."""
    values = list(values)
    return fmpq(lcm(*(int(c.q) for c in values)), gcd(*(int(c.p) for c in values)))


def compute_integer_form(p: Polynomial, op: str) -> tuple[Polynomial, fmpq] | None:
    """Return an integer polynomial q such that 0 op p is equivalent to 0 <= q, and q's scale.

    Return None if `p` is a number or has an atom that is not an integer.
    """
    nonconstant_part = Polynomial((m, c) for m, c in p.items() if m)
    if not nonconstant_part or any(
        atom.sort != INT for m in nonconstant_part.coefficients for atom, _ in m
    ):
        return None
    scale = compute_primitive_scale(nonconstant_part.coefficients.values())
    c = p.coefficients.get(UNIT_MONOMIAL, fmpq(0)) * scale
    shift = c.floor() if op == "le" else c.ceil() - 1
    return nonconstant_part.scale_coefficients(scale) + Polynomial.from_number(shift), scale
