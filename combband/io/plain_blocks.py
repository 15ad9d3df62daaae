"""The fast path of the table reader: blocks of plain numbers and labels, parsed by pyarrow."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from combband.io.delimited_reader import TextBlock
from combband.io.header_detection import TableLayout

_SPACES = re.compile(r"[ \t]{2,}|\t")


def parse_plain_block(
    block: TextBlock, delimiter: str, decimal: str, layout: TableLayout
) -> tuple[NDArray[Any], NDArray[np.int64], dict[int, list[str]]] | None:
    """Return the numbers, line numbers and text columns, or None if the block is not plain.

    Until `decimal` is known, only small integers are plain.
    """
    import pyarrow as pa  # slow to import, and small files do not need it
    from pyarrow import csv

    text = block.text
    # pyarrow also accepts hexadecimal integers.
    markers = ["#", "%", "//"] if decimal else ["#", "%", "//", "0x", "0X"]
    if any(marker[-1] in text and marker in text for marker in markers) or not delimiter.isascii():
        return None
    if delimiter == " ":
        if '"' in text and _SPACES.search(text):
            return None
        text = "\n".join(map(str.strip, _SPACES.sub(" ", text).split("\n")))
    types = dict.fromkeys(range(layout.width), pa.string())
    types |= dict.fromkeys(layout.numeric_columns, pa.float64() if decimal else pa.uint8())
    names, data = list(map(str, types)), text.encode()
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(
                column_types=dict(zip(names, types.values(), strict=True)),
                null_values=[],
                decimal_point=decimal or ".",
            ),
        )
    except pa.ArrowInvalid:
        return None
    lines = block.line + np.arange(block.line_count)
    if len(lines) != len(table):  # blank lines are skipped
        lines = block.line + np.flatnonzero(list(map(len, text.split("\n"))))
    cells = {
        column: [cell.strip().strip('"') for cell in table[column].to_pylist()]
        for column in types.keys() - layout.numeric_columns
    }
    blank_columns = cells.keys() - layout.text_columns
    if not 0 < len(lines) == len(table) or any(any(cells[column]) for column in blank_columns):
        return None
    (batch,) = table.select(layout.numeric_columns).combine_chunks().to_batches()
    return np.asarray(batch.to_tensor()), lines, cells
