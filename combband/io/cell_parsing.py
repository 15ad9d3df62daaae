"""Parsing of table cells: numbers, booleans, missing values and decimal separators."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from unicodedata import normalize

# Missing-value markers of spreadsheets, pandas, R and manually edited files.
MISSING_VALUE = re.compile(
    r"NaN|nan|#?[Nn]/[Aa]|n\.[ad]\.|N\.A\.|<NA>|NULL|null|[-–—?]|#NV|#[A-Z/0]+[!?]|###+"
)
_COMMA_GROUPED_INTEGER = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

_TRUE_WORDS = ("true", "yes", "wahr", "vrai", "verdadero")
_FALSE_WORDS = ("false", "no", "falsch", "faux", "falso")
BOOLEAN_VALUES = dict.fromkeys(_TRUE_WORDS, 1.0) | dict.fromkeys(_FALSE_WORDS, 0.0)
_GROUPED_DECIMAL = re.compile(
    r"-?[1-9]\d{0,2}([,. '])\d{3}(\1\d{3})*(?!\1)[.,]\d+"
)  # as in 1,250.5
_ENDPOINT_HEADERS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("tail", "head"),
    ("origin", "destination"),
    ("start", "end"),
    ("node1", "node2"),
    ("u", "v"),
]


def parse_cell(cell: str) -> float | None:
    """Return the numeric value of `cell`, or None. A comma is read as a decimal separator."""
    if "_" in cell:
        return None
    normalized = cell if cell.isascii() else normalize("NFKC", cell).replace("−", "-")
    if grouped := _GROUPED_DECIMAL.fullmatch(normalized):
        normalized = normalized.replace(grouped[1], "")
    normalized = normalized.replace(",", ".")
    try:
        return (
            float(Decimal(normalized[:-1]).scaleb(-2))
            if normalized.endswith("%")
            else float(normalized)
        )
    except ValueError, ArithmeticError:
        return BOOLEAN_VALUES.get(cell.lower())


def parse_number(cell: str, decimal: str | None) -> float | None:
    """Parse as `parse_cell`, but with `decimal` set, the other separator only groups digits."""
    if decimal is None or not has_other_separator(cell, decimal):
        return parse_cell(cell)
    grouped = re.fullmatch(r"[+-]?[1-9]\d{0,2}([,.])\d{3}(\1\d{3})*", cell)
    return float(cell.replace(grouped[1], "")) if grouped else None


def detect_decimal_separator(numbers: Collection[str], delimiter: str) -> str:
    """Return the decimal separator of `numbers`, or "" if they do not determine it."""
    comma_cells = [cell for cell in numbers if _find_last_separator(cell) == ","]
    if comma_cells and (
        delimiter == ";" or not all(map(_COMMA_GROUPED_INTEGER.fullmatch, comma_cells))
    ):
        return ","
    return "." if any(_find_last_separator(cell) == "." for cell in numbers) else ""


def has_other_separator(cell: str, separator: str) -> bool:
    """Return whether the last point or comma in `cell` differs from `separator`."""
    return _find_last_separator(cell) not in ("", separator)


def _find_last_separator(cell: str) -> str:
    point_index, comma_index = cell.rfind("."), cell.rfind(",")
    return "." if point_index > comma_index else "," if comma_index > point_index else ""


def is_index_sequence(cells: Sequence[str], min_length: int = 3) -> bool:
    """Return whether `cells` are at least `min_length` consecutive integers from 0 or 1.

    The default length excludes sequences that could be binary data.
    """
    return len(cells) >= min_length and any(
        all(cell == str(i) for i, cell in enumerate(cells, start)) for start in (0, 1)
    )


def find_endpoint_columns(header: Sequence[str]) -> tuple[int, int] | None:
    """Return the indices of the source and target columns, if `header` names them."""
    names = [re.sub(r"[\s_-]", "", cell.lower()) for cell in header]
    return next(
        ((names.index(u), names.index(v)) for u, v in _ENDPOINT_HEADERS if {u, v} <= {*names}), None
    )
