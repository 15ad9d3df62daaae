"""The values in a counterexample, as Python objects, as text and as JSON."""

from fractions import Fraction
from itertools import groupby
from typing import Any

from combband.prover.kernel.printing import format_term
from combband.prover.kernel.terms import Term, get_literal_value

type ExactValue = Fraction | str | list[ExactValue]
MAX_RUN_LENGTH = 5


def to_exact_value(term: Term) -> Fraction | str:
    """Return a closed term as a fraction if it is a literal, and otherwise as text."""
    return format_term(term) if get_literal_value(term) is None else Fraction(*term.data)


def format_value(value: ExactValue) -> str:
    """Return a number, or a list in which a long run of equal entries is abbreviated."""
    if not isinstance(value, list):
        return str(value)
    parts = []
    for text, run in groupby(map(format_value, value)):
        length = len(list(run))
        parts += [text] * length if length <= MAX_RUN_LENGTH else [f"{text} ({length} times)"]
    return f"[{', '.join(parts)}]"


def to_json_value(value: ExactValue) -> str | list[Any]:
    """Return a number as text, or a list of such values."""
    return list(map(to_json_value, value)) if isinstance(value, list) else str(value)
