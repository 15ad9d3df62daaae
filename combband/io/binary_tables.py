"""Excel workbooks and Parquet files, converted to tab-separated text so that cells mean the same.

pandas and pyarrow are slow to import, so each function imports them.
"""

import csv
import warnings
from dataclasses import replace
from datetime import datetime
from io import BytesIO, StringIO
from typing import Any
from zipfile import BadZipFile, ZipFile

from combband.io.cell_parsing import parse_cell
from combband.io.compression import ZIP_SIGNATURE
from combband.io.encoding import check_file_size
from combband.io.text_format import TextFormat


def convert_binary_table(
    data: bytes, source: str, kind: str, text_format: TextFormat
) -> tuple[str, TextFormat] | None:
    """Return a workbook or a Parquet file as text, with its format; None for other data."""
    if data.startswith(b"PAR1") and b"\0" in data:
        has_header = text_format.header is not False
        text = _convert_parquet(data, source, kind, has_header)
        return text, replace(text_format, delimiter="\t", decimal=".", header=has_header)
    if data.startswith(ZIP_SIGNATURE) and b"xl/workbook.xml" in data:
        text = _convert_workbook(data, source, kind, text_format.decimal or ".")
        return text, replace(text_format, delimiter="\t")
    return None


def _convert_workbook(data: bytes, source: str, kind: str, decimal: str) -> str:
    """Return the one visible sheet that has data, with a line for each of its rows."""
    import pandas as pd

    try:
        with ZipFile(BytesIO(data)) as archive:  # the workbook may itself have been compressed
            size = sum(member.file_size for member in archive.infolist())
    except BadZipFile as error:
        raise ValueError(f"{source} is not a readable workbook: {error}") from None
    check_file_size(source, kind, size)
    try:
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # about styles
            pd.ExcelFile(BytesIO(data), engine="openpyxl") as workbook,
        ):
            names = [s.title for s in workbook.book.worksheets if s.sheet_state == "visible"]
            sheets = pd.read_excel(workbook, names, header=None, dtype=object, na_filter=False)
    except (ValueError, LookupError, TypeError, SyntaxError, OSError, BadZipFile) as error:
        raise ValueError(f"{source} is not a readable workbook: {error}") from None
    sheets = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    sheets = {name: sheet for name, sheet in sheets.items() if _has_data(sheet, kind)} or sheets
    if len(sheets) > 1:
        raise ValueError(
            f"{source} must have one sheet with data, got {list(sheets)}. Hide the other sheets, "
            "or save the sheet to read as a separate file."
        )
    output = StringIO()
    csv.writer(output, delimiter="\t", lineterminator="\n").writerows(
        [_format_cell(value, decimal) for value in row]
        for sheet in sheets.values()
        for row in sheet.to_numpy()
    )
    return output.getvalue()


def _has_data(sheet: Any, kind: str) -> bool:
    """Return whether `sheet` may be more than notes: a table has a number, a graph two columns."""
    if kind == "a graph":
        return len(sheet.columns) > 1
    return any(parse_cell(str(value)) is not None for value in sheet.to_numpy().flat)


def _format_cell(value: object, decimal: str) -> str:
    if isinstance(value, float):  # pandas reads an error, such as #DIV/0!, as NaN
        return str(value).replace(".", decimal)
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def _convert_parquet(data: bytes, source: str, kind: str, has_header: bool) -> str:
    """Return the columns, after any stored index, as `DataFrame.to_csv` would order them."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(BytesIO(data))
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        # A run of equal values has a constant encoded size, so the cells are counted too.
        decoded_size = 8 * metadata.num_rows * metadata.num_columns
        check_file_size(source, kind, max(decoded_size, sum(g.total_byte_size for g in groups)))
        frame = pd.read_parquet(BytesIO(data), engine="pyarrow")
        if frame.index.names != [None] or not isinstance(frame.index, pd.RangeIndex):
            names = [name or "" for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True)
        # A row of nulls is an error in a table; in an edge list, a null is an absent attribute.
        null = "NaN" if kind == "a table" else ""
        columns = [
            pa.array(column if column.dtype.kind in "biuf" else column.astype("str"))
            for _, column in frame.items()
        ]
        output = BytesIO()
        pyarrow.csv.write_csv(  # DataFrame.to_csv formats each float in Python
            pa.table(columns, names=list(map(str, frame.columns))),
            output,
            pyarrow.csv.WriteOptions(include_header=has_header, delimiter="\t", null_string=null),
        )
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{source} is not a readable Parquet file: {error}") from None
    return str(output.getbuffer(), "utf-8")
