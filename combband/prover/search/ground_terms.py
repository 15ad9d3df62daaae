"""Facts about ground terms (terms without variables), proved by ball arithmetic."""

from functools import lru_cache

from flint import fmpq

from combband.prover.kernel import rules
from combband.prover.kernel.ball_arithmetic import decide_formula, enclose_term
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.polynomials import Monomial, Polynomial, build_monomial_term
from combband.prover.kernel.precision import use_precision
from combband.prover.search.facts import (
    Fact,
    make_comparison,
)
from combband.prover.search.polynomial_utils import (
    is_constant,
    make_single_term,
)

PRECISION_BITS = 256


def prove_ground_positive(p: Polynomial) -> Fact | None:
    """Prove 0 < p, and hence 0 <= p, if `p` is ground; otherwise return None."""
    if not is_constant(p):
        return None
    goal = make_comparison(p, "lt")
    try:
        with use_precision(PRECISION_BITS):
            holds = decide_formula(goal, {})
    except KernelError:
        return None
    return Fact(p, "lt", lambda: rules.ball(goal, [], PRECISION_BITS)) if holds else None


@lru_cache(maxsize=1 << 10)
def bound_ground_monomial(m: Monomial) -> tuple[Fact, ...]:
    """Return rational lower and upper bounds on the ground monomial `m`, 3e-9 apart, as facts."""
    try:
        with use_precision(PRECISION_BITS):
            ball = enclose_term(build_monomial_term(m), {}) * 10**9
            scaled_floor = (
                ball.mid().floor().unique_fmpz() if abs(ball) < 2**PRECISION_BITS else None
            )
    except KernelError:
        return ()
    if scaled_floor is None:
        return ()
    lower, upper = (Polynomial.from_number(fmpq(scaled_floor + k, 10**9)) for k in (-1, 2))
    return tuple(
        filter(
            None,
            (
                prove_ground_positive(p)
                for p in (make_single_term(m) - lower, upper - make_single_term(m))
            ),
        )
    )
