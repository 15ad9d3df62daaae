"""Closed-form roots of a term. A claim that fails only at isolated points often fails at one."""

from collections.abc import Iterator

from flint import fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import normalise_term, to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import (
    SPECIAL_OPERATORS,
    Term,
    get_head_definition,
    get_literal_integer,
    make_number,
)
from combband.prover.search.polynomial_utils import (
    ZERO,
    collect_term_atoms,
    exponent_to_fmpq,
    factor_polynomial,
    group_by_power,
    is_dependent_on,
    is_inverse,
    negate_polynomial,
)

MAX_TERMS = 40
# For an operator and twice a rational value, the arguments that give it, in units of pi/12.
_PREIMAGES: dict[str, dict[object, tuple[int, ...]]] = {
    "sin": {0: (0, 12, -12), 1: (2, 10), -1: (-2, 14), 2: (6,), -2: (-6, 18)},
    "cos": {0: (6, -6, 18), 1: (4, -4), -1: (8, -8), 2: (0, 24), -2: (12, -12)},
    "atan": {0: (0,)},
    "erfc": {2: (0,)},
}


def find_closed_form_roots(p: Polynomial, x: Term) -> Iterator[Term]:
    """Yield candidate roots of `p` in `x`, as terms. Some may be spurious or undefined."""
    for atom in sorted(filter(is_inverse, p.list_atoms()), key=lambda atom: -atom.depth):
        if (
            is_dependent_on(atom, x)
            and len(p) <= MAX_TERMS
            and len(rows := group_by_power(p, atom)) > 1
        ):
            u, n = to_polynomial(atom.args[0]), max(rows)
            p = Polynomial.from_summands(row * u ** int(n - k) for k, row in rows.items())
    for factor, _ in factor_polynomial(p)[1] if 0 < len(p) <= MAX_TERMS else ():
        yield from solve_single_atom(factor, x)


def solve_single_atom(p: Polynomial, x: Term) -> Iterator[Term]:
    """Yield candidate roots of `p` without factoring, if `x` occurs in exactly one atom."""
    dependent_atoms = [atom for atom in p.list_atoms() if is_dependent_on(atom, x)]
    if len(dependent_atoms) == 1 and dependent_atoms[0].op != "if":
        for root in _solve_for_atom(p, dependent_atoms[0]):
            yield from _invert_atom(dependent_atoms[0], root, x)


def _solve_for_atom(p: Polynomial, atom: Term) -> Iterator[Term]:
    """Yield the values of `atom` at which `p` is 0, if `p` is a binomial or a quadratic in it."""
    rows = group_by_power(p, atom)
    degree = max(rows)
    a, b, c = rows[degree], rows.get(1, ZERO), rows.get(0, ZERO)
    if rows.keys() <= {0, degree}:
        root = (negate_polynomial(c) * to_polynomial(s.inverse(a.to_term()))).to_term()
        yield root if degree == 1 else s.power(root, make_number(1 / exponent_to_fmpq(degree)))
        if degree != 1 and atom.op != "exp":
            yield s.neg(
                s.power(
                    root if degree % 2 == 0 else s.neg(root),
                    make_number(1 / exponent_to_fmpq(degree)),
                )
            )
    elif rows.keys() == {0, 1, 2}:
        inverse = to_polynomial(s.inverse(a.to_term()))
        vertex = (b * inverse).scale_coefficients(fmpq(-1, 2))
        half_distance = s.power((vertex * vertex - c * inverse).to_term(), s.HALF)
        yield from (
            s.add(vertex.to_term(), offset) for offset in (half_distance, s.neg(half_distance))
        )


def _list_preimages(op: str, value: Term) -> list[Term]:
    """Return the points of about one period where a special operator has a rational `value`."""
    return [
        to_polynomial(s.mul(make_number(fmpq(k, 12)), s.PI)).to_term()
        for k in _PREIMAGES[op].get(get_literal_integer(normalise_term(s.add(value, value))), ())
    ]


def _invert_atom(atom: Term, value: Term, x: Term) -> Iterator[Term]:
    """Yield the values of `x` at which `atom` equals `value`."""
    if atom is x:
        yield value
        return
    if get_head_definition(atom):  # Abs, Min or Max
        equations = [(u, v) for u in atom.args[1:] for v in (value, s.neg(value))]
    elif atom.op == "pow" and x in collect_term_atoms(atom.args[1]):
        equations = [(s.mul(atom.args[1], s.log(atom.args[0])), s.log(value))]
    elif atom.op == "pow":
        inverse = to_polynomial(s.inverse(atom.args[1])).to_term()
        equations = [(atom.args[0], s.power(value, inverse))]
    elif atom.op in SPECIAL_OPERATORS:
        equations = [(atom.args[0], root) for root in _list_preimages(atom.op, value)]
    else:
        inverse_function = {"exp": s.log, "log": s.exp}.get(atom.op)
        equations = [(atom.args[0], inverse_function(value) if inverse_function else value)]
    for u, v in equations:
        if u.depth < atom.depth and v is not s.log(s.ZERO):
            yield from solve_single_atom(to_polynomial(s.sub(u, v)), x)
