"""Detection of a text table's delimiter."""

import re
from collections import Counter

from combband.io.cell_parsing import parse_cell
from combband.io.text_format import TextFormat

DELIMITERS = ";\t|,"  # in order of priority: a comma may also be a decimal separator
_QUOTED_TEXT = re.compile(r'"[^"]*"|\{.*\}')  # networkx writes an edge's attributes in braces
_PADDED_COMMA = re.compile(r"\s+,\s*|,\s+")


def detect_delimiter(lines: list[str], source: str, text_format: TextFormat) -> str:
    """Return the delimiter that is in most `lines`. Raise ValueError if two are plausible."""
    lines = [
        _QUOTED_TEXT.sub(lambda match: re.sub(r'[^\w"]', "_", match[0]), line) for line in lines
    ]
    body = lines[len(lines) // 2 :]  # below any title
    counts = {candidate: sum(candidate in line for line in body) for candidate in DELIMITERS}
    if text_format.decimal == "," and not any('",' in line or ',"' in line for line in body):
        del counts[","]
    best = max(counts, key=counts.__getitem__)
    if 2 * counts[best] < len(body):
        return " "
    alternative = None
    if best == "," and _may_be_space_delimited(lines):
        alternative = " "
    elif best == "|":
        alternative = _find_alternative_to_pipe(lines)
    if alternative:
        alternative_option, best_option = (
            text_format.format_option("delimiter", candidate) for candidate in (alternative, best)
        )
        raise ValueError(
            f"{source}: the delimiter is ambiguous in lines such as {body[-1]!r}. Use "
            f"{alternative_option} if {best!r} is part of names or numbers, or {best_option} if it "
            "separates cells."
        )
    return best


def _find_alternative_to_pipe(lines: list[str]) -> str | None:
    """Return a comma or a space if it may be the delimiter, with the pipes part of names."""
    start = len(lines) // 2
    if any("|" in line and not re.search(r"[\d,]", line) for line in lines[:start]):
        return None  # a header
    if all("," in line for line in lines[start:]):
        return ","
    return (
        " "
        if _has_shared_names([re.sub(r"\s+\|\s+", "|", line).split() for line in lines])
        else None
    )


def _may_be_space_delimited(lines: list[str]) -> bool:
    """Return whether spaces may delimit, with the commas part of numbers or names."""
    by_space = [_PADDED_COMMA.sub(",_", line).split() for line in lines]
    by_comma = [[cell.strip() for cell in line.split(",")] for line in lines]
    start = len(lines) // 2
    if not lines or min(map(len, by_space[start:])) < 2:
        return False
    widths = {len(row) for row in by_space[start:]}
    if len(widths) == 1 and _has_shared_names([row for row in by_space if len(row) in widths]):
        return True
    has_comma_header = any(
        len(cells) == len(by_comma[-1]) > 1 and not any(map(_is_number, [*cells, tokens[-1]]))
        for cells, tokens in zip(by_comma[:start], by_space, strict=False)
    )
    if has_comma_header:
        return False
    if all(_is_number(token) for row in by_space[start:] for token in row if "," in token):
        return True
    if _has_shared_names(by_comma):
        return False
    if all("," in row[-1] and _is_number(row[-1]) for row in by_space[start:]):
        return True
    return _has_number_column(by_space[start:]) and not _has_number_column(by_comma[start:])


def _is_number(cell: str) -> bool:
    return parse_cell(cell) is not None


def _has_number_column(rows: list[list[str]]) -> bool:
    columns = [*zip(*rows, strict=False), [row[-1] for row in rows]]
    return any(all(map(_is_number, column)) for column in columns)


def _has_shared_names(rows: list[list[str]]) -> bool:
    """Return whether a name occurs in two columns, as the nodes of an edge list do."""
    counts = Counter(cell for column in zip(*rows, strict=False) for cell in set(column))
    return any(count > 1 and cell and not _is_number(cell) for cell, count in counts.items())
