"""Simpler values near a counterexample: short rationals and closed forms."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count, islice
from math import log10

from flint import arb, fmpq

from combband.prover.checker.evaluator import UndefinedValueError, to_rational
from combband.prover.checker.point_sampler import Choice, SamplePoint
from combband.prover.kernel import constructors as s
from combband.prover.kernel.terms import Term, make_number, make_term


def estimate_text_length(point: SamplePoint) -> float:
    """Return the approximate number of characters in the values of `point`."""
    return sum(
        _estimate_digit_count(a) if isinstance(a, fmpq) else 16 for a in point.numbers.values()
    )


def _estimate_digit_count(a: fmpq) -> float:
    """Return the length of `a`, discounting trailing zeros and breaking ties by magnitude."""
    parts = [str(a.p), str(a.q)] if a.q > 1 else [str(a.p)]
    return sum(len(n) + len(n.rstrip("0")) / 2 for n in parts) + log10(int(abs(a.p) + a.q)) / 8


def _generate_convergents(a: fmpq) -> Iterator[fmpq]:
    p, q, last_p, last_q = 1, 0, 0, 1
    while True:
        integer_part = a.floor()
        p, q, last_p, last_q = integer_part * p + last_p, integer_part * q + last_q, p, q
        yield fmpq(p, q)
        if a == integer_part:
            return
        a = 1 / (a - integer_part)


def _generate_decimal_roundings(a: fmpq) -> Iterator[fmpq]:
    """Yield `a` rounded down and up to 0, 1, 2, ... significant digits."""
    size = int(0.30103 * (a.p.bit_length() - a.q.bit_length())) + 1
    for digits in count():
        unit = fmpq(10) ** (size - digits)
        yield from ((a / unit).floor() * unit, (a / unit).ceil() * unit)


def list_simpler_rationals(a: fmpq) -> list[fmpq]:
    """Return shorter rationals near `a`, and powers of ten of a less extreme magnitude."""
    size = int(0.30103 * (a.p.bit_length() - a.q.bit_length()))
    scales = [fmpq(10) ** (size * k // 8) * (1 if a > 0 else -1) for k in range(1, 9)]
    return [
        *scales,
        *islice(_generate_convergents(a), 24),
        *islice(_generate_decimal_roundings(a), 60),
    ]


def generate_closed_forms(point: SamplePoint) -> Iterator[dict[Term, Choice]]:
    """Yield closed forms for the values that approximate a root, exp or log of a fraction."""
    guesses = {x: _recognise_closed_form(arb(a)) for x, a in point.numbers.items()}
    if found := {x: guess for x, guess in guesses.items() if guess}:
        yield dict(found)


def _recognise_closed_form(a: arb) -> Term | None:
    if not 1e-6 < abs(a) < 1e6:
        return None
    sign_term, size = make_number(1 if a > 0 else -1), abs(a)
    forms: list[tuple[arb, Callable[[Term], Term]]] = [
        (size, s.add),
        (size**2, lambda r: s.power(r, s.HALF)),
        (size**3, lambda r: s.power(r, make_number(fmpq(1, 3)))),
        (size.log(), s.exp),
        (size.exp(), s.log),
        (size / arb(1).exp(), partial(s.mul, s.exp(s.ONE))),
        (size * arb(1).exp(), partial(s.mul, s.exp(s.MINUS_ONE))),
        (size / arb.pi(), partial(s.mul, make_term("pi"))),
    ]
    for image, inverse_map in forms:
        for r in islice(_generate_convergents(to_rational(image)), 10) if abs(image) < 1e6 else ():
            if r and r.height_bits() <= 12 and abs(image - r) < 1e-11:
                return s.mul(sign_term, inverse_map(make_number(r)))
    return None


def generate_roundings(point: SamplePoint) -> Iterator[dict[Term, fmpq]]:
    """Yield the values of `point`, all rounded with the same bound on the denominator."""
    with suppress(UndefinedValueError):
        exact = {x: to_rational(a) for x, a in point.numbers.items()}
        fractions = {x: list(islice(_generate_convergents(a), 24)) for x, a in exact.items()}
        for max_denominator in (1, 4, 12, 100, 10**4, 10**6):
            yield {
                x: [b for b in approximations if b.q <= max_denominator][-1]
                for x, approximations in fractions.items()
            }
