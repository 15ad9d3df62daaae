"""CSV output, with text escaped so that a spreadsheet neither executes nor converts it."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from pathlib import Path

import numpy as np

from combband.io.cell_parsing import BOOLEAN_VALUES
from combband.io.encoding import FilePath

_DATE_WORD = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).{0,6}|[ap]m?|[etz]")


def escape_text(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would execute or convert."""
    normalized = text.strip().lower()
    is_number_or_date = (
        re.search(r"\d", normalized)
        and not re.fullmatch(r"\(.*, .*\)", normalized)  # a tuple, such as an edge
        and all(map(_DATE_WORD.fullmatch, re.findall(r"[^\W\d]+", normalized)))
        and not re.match(r"[aeptz]\d", normalized)
    )
    is_boolean = normalized in BOOLEAN_VALUES and normalized not in ("yes", "no")
    return (
        "'" + text
        if is_number_or_date or is_boolean or normalized.startswith(tuple("=+-@#'"))
        else text
    )


def unescape_text(cell: str) -> str:
    """Return the text that `escape_text` maps to `cell`, or `cell` if there is none."""
    return cell[1:] if cell.startswith("'") and escape_text(cell[1:]) == cell else cell


_escape_text_cached = lru_cache(1024)(escape_text)  # long-format tables repeat their labels


def write_table(path: FilePath, columns: Mapping[str, Collection[object]]) -> None:
    """Write named columns to a CSV file in UTF-8.

    Parameters
    ----------
    path
        The output file. An existing file is overwritten.
    columns
        The values of each column, by column name. None and NaN are written as empty cells, and
        other non-numeric values as text. Text that a spreadsheet would execute or convert, such
        as ``=1+1`` or ``007``, gets a leading apostrophe, which the readers remove from labels.

    Raises
    ------
    ValueError
        If `columns` is empty or its columns differ in length.
    OSError
        If the file cannot be written.
    """
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) != 1:
        raise ValueError(f"columns must all have the same length, got {lengths}.")
    Path(path).write_bytes(encode_csv(list(columns), zip(*columns.values(), strict=True)))


def encode_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return the header and the rows as escaped CSV in UTF-8."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_format_cell, header))
    writer.writerows(map(_format_cell, row) for row in rows)
    text = file.getvalue()
    # Excel decodes a file as UTF-8 only if it starts with a byte-order mark.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _format_cell(value: object) -> object:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float | int | np.bool_ | Real):
        return value
    return _escape_text_cached(str(value).replace("\r\n", "\n").replace("\r", "\n"))
