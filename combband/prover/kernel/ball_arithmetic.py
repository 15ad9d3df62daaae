"""Rigorous enclosures in Arb's ball arithmetic. A non-finite ball raises KernelError."""

from flint import arb, ctx

from combband.prover.kernel.budget import KernelError, LimitExceededError, consume_budget
from combband.prover.kernel.terms import (
    SPECIAL_OPERATORS,
    Term,
    apply_function,
    get_head_definition,
    get_literal_integer,
    get_literal_value,
    make_number,
    unfold_definition,
)

MAX_PRECISION = 20_000
MAX_PRODUCT_INDEX = 10_000


def decide_formula(p: Term, balls: dict[Term, arb]) -> bool | None:
    """Return the truth value of `p` if it is provably constant on `balls`, and otherwise None.

    `balls` maps each variable to its ball, and also caches the enclosures of subterms.
    """
    consume_budget(2 + len(p.args))
    if p.op == "and":
        truth_values = [decide_formula(a, balls) for a in p.args]
        return False if False in truth_values else None if None in truth_values else True
    if p.op == "implies":
        if (premise := decide_formula(p.args[0], balls)) is False:
            return True
        return (
            decide_formula(p.args[1], balls)
            if premise
            else decide_formula(p.args[1], balls) or None
        )
    if p.op not in ("le", "lt", "eq"):
        raise KernelError(f"Ball arithmetic cannot decide {p.op}.")
    a, b = (enclose_term(side, balls) for side in p.args)
    # Arb's comparisons are True only when certain, so each outcome is tested separately.
    if a == b if p.op == "eq" else a <= b if p.op == "le" else a < b:
        return True
    return False if a > b or (a < b if p.op == "eq" else p.op == "lt" and a >= b) else None


def enclose_term(term: Term, balls: dict[Term, arb]) -> arb:
    """Return a finite ball that contains every value of `term`.

    `balls` maps each variable to its ball, and also caches the enclosures of subterms.
    """
    if term not in balls:
        balls[term] = _compute_enclosure(term, balls)
    if not balls[term].is_finite():
        raise KernelError(f"Ball arithmetic cannot bound a {term.op!r} term on these balls.")
    return balls[term]


def _compute_enclosure(term: Term, balls: dict[Term, arb]) -> arb:
    op = term.op
    consume_budget((1 + len(term.args)) * (2 + ctx.prec // 32))
    if get_head_definition(term):
        return enclose_term(unfold_definition(term), balls)
    if op == "number":
        return arb(get_literal_value(term))
    if op == "pi":
        return arb.pi()
    if op == "if":
        condition, then_branch, else_branch = term.args
        if (truth_value := decide_formula(condition, balls)) is None:
            return enclose_term(then_branch, balls).union(enclose_term(else_branch, balls))
        return enclose_term(then_branch if truth_value else else_branch, balls)
    if op == "product":
        return _enclose_product(term, balls)
    if op in SPECIAL_OPERATORS:
        consume_budget(50 + ctx.prec**2 // 4_000 if op == "erfc" else 5 + ctx.prec**2 // 100_000)
    elif op not in ("add", "mul", "pow", "exp", "log", "floor"):
        raise KernelError(f"Ball arithmetic cannot evaluate {op}.")
    values = [enclose_term(a, balls) for a in term.args]
    if op in ("add", "mul"):
        result = arb(int(op == "mul"))
        for value in values:
            result = result + value if op == "add" else result * value
        return result
    if op != "pow":
        return getattr(values[0], op)()
    base, exponent = values
    if (n := get_literal_integer(term.args[1])) is not None:
        return _enclose_integer_power(base, n)
    if base > 0 or (base < 0 and exponent.is_integer()):
        return base**exponent
    return arb(0) if base == 0 and exponent > 0 else arb.nan()


def _enclose_product(term: Term, balls: dict[Term, arb]) -> arb:
    # The limits have the sort int, so a ball that contains one integer determines a limit.
    limits = [enclose_term(limit, balls) for limit in term.args[:2]]
    if not all(abs(limit) <= MAX_PRODUCT_INDEX for limit in limits):
        raise LimitExceededError(f"A product's limits must be within {MAX_PRODUCT_INDEX} of 0.")
    lo, hi = (limit.unique_fmpz() for limit in limits)
    if lo is None or hi is None:
        raise KernelError("Ball arithmetic cannot determine the limits of a product.")
    result = arb(1)
    for index in range(int(lo), int(hi) + 1):
        consume_budget(2 + ctx.prec // 32)
        result *= enclose_term(apply_function(term.args[2], make_number(index)), balls)
    return result


def _enclose_integer_power(base: arb, n: int) -> arb:
    # Arb's own power is nan on a ball that contains 0.
    consume_budget(n.bit_length() * (2 + (ctx.prec + n.bit_length()) // 256))
    result = arb(1)
    for bit in bin(abs(n))[2:]:
        result = result * result * base if bit == "1" else result * result
    return result if n >= 0 else 1 / result
