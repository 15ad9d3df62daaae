"""Symbolic differentiation, with sufficient conditions for continuity and differentiability."""

from functools import lru_cache

from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import KernelError, consume_budget
from combband.prover.kernel.normal_form import is_transparent
from combband.prover.kernel.terms import (
    SPECIAL_OPERATORS,
    Term,
    get_head_definition,
    get_literal_integer,
    make_number,
    make_term,
    unfold_definition,
)

_CONTINUOUS_FUNCTIONS = [s.STANDARD_FUNCTIONS[name] for name in ("Abs", "Min", "Max")]


@lru_cache(maxsize=1 << 14)
def differentiate_term(term: Term, x: Term) -> Term:
    """Return d term / dx, which is valid where the smooth regularity conditions hold."""
    op, args = term.op, term.args
    if x not in term.free:
        return s.ZERO
    if term is x:
        return s.ONE
    if is_transparent(term):
        return differentiate_term(unfold_definition(term), x)
    if op == "add":
        return s.add(*(differentiate_term(a, x) for a in args if x in a.free))
    if op == "mul":
        dependent_indices = [k for k, a in enumerate(args) if x in a.free]
        return s.add(
            *(
                s.mul(*args[:k], differentiate_term(args[k], x), *args[k + 1 :])
                for k in dependent_indices
            )
        )
    if op == "exp":
        return s.mul(term, differentiate_term(args[0], x))
    if op == "log":
        return s.mul(s.inverse(args[0]), differentiate_term(args[0], x))
    if op in SPECIAL_OPERATORS:
        return s.mul(_differentiate_operator(op, args[0]), differentiate_term(args[0], x))
    if op == "pow":
        base, exponent = args
        if x in exponent.free:
            return s.mul(term, differentiate_term(s.mul(exponent, s.log(base)), x))
        return s.mul(exponent, s.power(base, s.sub(exponent, s.ONE)), differentiate_term(base, x))
    raise KernelError(f"The kernel does not differentiate through {op}.")


def _differentiate_operator(op: str, u: Term) -> Term:
    """Return the derivative of sin, cos, atan or erfc at u."""
    if op == "sin":
        return make_term("cos", u)
    if op == "cos":
        return s.neg(make_term("sin", u))
    if op == "atan":
        return s.inverse(s.add(s.ONE, s.mul(u, u)))
    return s.mul(make_number(-2), s.power(s.PI, s.neg(s.HALF)), s.exp(s.neg(s.mul(u, u))))


@lru_cache(maxsize=1 << 14)
def list_regularity_conditions(term: Term, x: Term, smooth: bool) -> tuple[Term, ...]:
    """Return conditions under which `term` is continuous in x; if `smooth`, differentiable."""
    op, args = term.op, term.args
    if x not in term.free or term is x:
        return ()
    if is_transparent(term):
        return list_regularity_conditions(unfold_definition(term), x, smooth)
    local_conditions: list[Term] = []
    if op == "log":
        local_conditions = [s.lt(s.ZERO, args[0])]
    elif op == "pow" and (n := get_literal_integer(args[1])) is not None:
        local_conditions = [s.ne(args[0], s.ZERO)] if n < 0 else []
    elif op == "pow":
        positive = s.lt(s.ZERO, args[0])
        at_zero = s.conjunction(s.le(s.ZERO, args[0]), s.lt(s.ZERO, args[1]))
        local_conditions = [positive if smooth else s.disjunction(positive, at_zero)]
    elif not smooth and get_head_definition(term) in _CONTINUOUS_FUNCTIONS:
        args = args[1:]
    elif not smooth and get_head_definition(term) is s.STANDARD_FUNCTIONS["xlogx"]:
        local_conditions, args = [s.le(s.ZERO, args[1])], args[1:]
    elif op not in ("add", "mul", "exp", *SPECIAL_OPERATORS):
        raise KernelError(f"The kernel has no regularity condition for {op}.")
    inherited = [list_regularity_conditions(a, x, smooth) for a in args]
    consume_budget(sum(map(len, inherited)))
    return tuple(
        dict.fromkeys([*(c for conditions in inherited for c in conditions), *local_conditions])
    )
