"""The special functions as atoms of polynomials."""

from functools import partial

from flint import fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.special_functions import apply_special_function
from combband.prover.kernel.terms import Term, make_term, make_variable
from combband.prover.search.polynomial_utils import collect_nested_atoms, sort_terms

CIRCULAR_OPERATORS = ("sin", "cos")
PI = to_polynomial(s.PI)
HALF_PI = PI.scale_coefficients(fmpq(1, 2))
X, Y = (to_polynomial(make_variable(name)) for name in "xy")  # the variables of the lemmas


def make_call(name: str, u: Polynomial) -> Polynomial:
    """Return the operator or special function `name` at `u`."""
    build_term = make_term if name in ("exp", "log") else apply_special_function
    return to_polynomial(build_term(name, u.to_term()))


make_sin, make_cos, make_atan, make_erfc, make_factorial, make_exp, make_log = (
    partial(make_call, name) for name in ("sin", "cos", "atan", "erfc", "factorial", "exp", "log")
)


def make_constant(numerator: int, denominator: int = 1) -> Polynomial:
    """Return a rational constant."""
    return Polynomial.from_number(fmpq(numerator, denominator))


def make_inverse(u: Polynomial) -> Polynomial:
    """Return 1/u."""
    return to_polynomial(s.inverse(u.to_term()))


def make_root(u: Polynomial, sign: int = 1) -> Polynomial:
    """Return the square root of the positive `u` to the power `sign`, in canonical form."""
    return make_exp(make_log(u).scale_coefficients(fmpq(sign, 2)))


def get_argument(atom: Term) -> Polynomial:
    """Return the argument of the unary function call `atom`."""
    return to_polynomial(atom.args[-1])


def list_calls(p: Polynomial, *operators: str) -> list[Term]:
    """Return the calls of `operators` in `p`, nested ones included."""
    return sort_terms(atom for atom in collect_nested_atoms(p) if atom.op in operators)
