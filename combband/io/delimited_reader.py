"""The reader shared by all tables: delimited text as rows of cells, and .npy arrays."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from combband._utils.validation import to_numeric_array
from combband.io.binary_tables import convert_binary_table
from combband.io.cell_parsing import MISSING_VALUE
from combband.io.delimiter_detection import detect_delimiter
from combband.io.encoding import SUPPORTED_FORMATS, FilePath, decode_text, read_file
from combband.io.text_format import TextFormat

_BLOCK_SIZE = 2**22  # characters
_FIRST_LINES = re.compile(r"(?:\s*+[^\n]*\n){0,200}")
_COMMENT = re.compile(r"[ \t]*(#+|%+)( |$)")
_COMMENT_PREFIX = re.compile(r"[ \t]*(#|%|//)")
# Formats whose lines could be misread as the rows of a table.
_FORMAT_SIGNATURES = {
    "Matrix Market": r"\A\s*%+ ?MatrixMarket",
    "DIMACS": r"^p[ \t]+(sp|edges?|col|max|min|asn)[ \t]+\d+[ \t]+\d+\s*$",
    "TNTP": r"^<NUMBER OF (NODES|LINKS|ZONES)>",
    "Pajek": r"^\*(?i:vertices|edges|arcs)\b",
    "DOT": r"^\s*(strict +)?(di)?graph\b[^\n,;]*\{\s*(?!['}])\S",
    "JSON": r'\A\s*(\[\s*)?\{\s*"[^"\n]*"\s*:',
    "PDF": r"\A%PDF-",
    "XML or HTML": r"\A\s*<(\?xml|!DOCTYPE|html|table|gexf)\b",
}


class TextRow(NamedTuple):
    """The cells of one record, with the number of its first line, from 1."""

    line: int
    cells: list[str]  # stripped, without trailing empty cells
    is_comment: bool = False
    has_comment_prefix: bool = False  # as in `#A,B`, which may be a comment or data


class TextBlock(NamedTuple):
    """Consecutive complete records, as unparsed text."""

    line: int  # the number of its first line, from 1
    text: str
    line_count: int


@dataclass(frozen=True)
class DelimitedText:
    """A file's decoded text with normalized line endings, its name and its format options."""

    source: str
    text: str
    text_format: TextFormat

    @property
    def head(self) -> str:
        """The first lines, from which the layout is detected."""
        return self.text[: _get_head_length(self.text)]

    @cached_property
    def delimiter(self) -> str:
        """The delimiter of `text_format`, or else the detected one."""
        lines = [line.strip() for line in self.head.split("\n") if not _COMMENT.match(line)]
        return self.text_format.delimiter or detect_delimiter(
            list(filter(None, lines)), self.source, self.text_format
        )

    @cached_property
    def format_name(self) -> str | None:
        """The format whose signature the text has, or None for delimited text."""
        head, signatures = self.head, _FORMAT_SIGNATURES.items()
        return next((name for name, regex in signatures if re.search(regex, head, re.M)), None)

    def require_supported_format(self, kind: str) -> None:
        """Raise ValueError, listing the formats of `kind`, unless this is delimited text."""
        if self.format_name:
            raise ValueError(
                f"{self.source} is in {self.format_name} format, which is not supported for "
                f"{kind}. {SUPPORTED_FORMATS[kind]}"
            )

    def iter_blocks(self) -> Iterator[TextBlock]:
        """Yield the text in blocks of complete records. The first block contains `head`."""
        text, line, start, stop = self.text, 1, 0, _get_head_length(self.text)
        while start < len(text):
            stop = text.find("\n", stop) + 1 or len(text)
            block = text[start:stop]
            if stop < len(text) and '"' in block and block.count('"') % 2:  # within a quoted cell
                stop += stop - start
                continue
            line_count = block.count("\n")
            yield TextBlock(line, block, line_count)
            line, start, stop = line + line_count, stop, stop + _BLOCK_SIZE

    def parse_rows(self, block: TextBlock) -> list[TextRow]:
        """Return the non-blank rows of `block`."""
        lines, comment_lines = block.text.split("\n"), set()
        for line_index, line in enumerate(lines):
            if marker := _COMMENT.match(line):
                comment_lines.add(line_index + 1)
                lines[line_index] = line[marker.end() :].replace(
                    '"', '"' * (1 - line.count('"') % 2)
                )
        if self.delimiter == " ":
            lines = [line.strip().replace("\t", " ") for line in lines]
        terminated_lines = (line + "\n" for line in lines)
        reader = csv.reader(terminated_lines, delimiter=self.delimiter, skipinitialspace=True)
        rows, start_line = [], 1
        try:
            for record in reader:
                cells = list(map(str.strip, record))
                while cells and not cells[-1]:
                    cells.pop()
                if reader.line_num == len(lines) > start_line:
                    raise csv.Error("a quotation mark is never closed")
                if cells:
                    has_prefix = bool(_COMMENT_PREFIX.match(lines[start_line - 1]))
                    rows.append(
                        TextRow(
                            block.line + start_line - 1,
                            cells,
                            start_line in comment_lines,
                            has_prefix,
                        )
                    )
                start_line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"{self.source}, row {block.line + start_line - 1}: {error}."
            ) from None
        return rows


def reject_comment_prefixes(rows: list[TextRow], source: str) -> None:
    """Raise ValueError if one of these data rows may have been commented out."""
    for row in rows:
        if row.has_comment_prefix and not MISSING_VALUE.fullmatch(row.cells[0]):
            raise ValueError(
                f"{source}, row {row.line}, column 1: {row.cells[0]!r} may be a name or start a "
                "comment. Start a comment with '# ', or put the name in double quotes."
            )


def read_text_or_array(
    path: FilePath, kind: str, text_format: TextFormat
) -> DelimitedText | NDArray[Any]:
    """Return the text of a file, or the matrix in it if it is a .npy file."""
    data = read_file(path, kind)
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return _load_npy_matrix(data, str(path))
    converted = convert_binary_table(data, str(path), kind, text_format)
    text, text_format = converted or (decode_text(data, path, kind), text_format)
    del data, converted  # so that at most two copies are held
    for line_ending in ("\r\n", "\r", "\x1a"):
        text = text.replace(line_ending, "\n") if line_ending[0] in text else text
    if not text.endswith("\n"):
        text += "\n"
    return DelimitedText(str(path), text, text_format)


def _get_head_length(text: str) -> int:
    head = _FIRST_LINES.match(text)
    return head.end() if head else 0


def _load_npy_matrix(data: bytes, source: str) -> NDArray[Any]:
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise ValueError(f"{source} is not a readable array of numbers: {error}") from None
    if array.ndim > 2 or array.size == 0:
        raise ValueError(f"{source} must hold a non-empty table, got shape {array.shape}.")
    return np.atleast_2d(to_numeric_array(array, source))
