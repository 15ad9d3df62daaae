"""Compressed files, workbooks and Parquet files give the same tables and errors as CSV."""

import bz2
import gzip
import json
import lzma
from compression import zstd
from datetime import date
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

import combband as cb
from combband.cli import app
from combband.experiments.config import build_experiment, read_config
from combband.io import encoding

FRAME = pd.DataFrame({"day": ["Mon", "Tue"], "b": [0.125, 1e-9], "a, é": [1, 0], "c": [0.3, 0.5]})


def compress_zip(data, names=("data/table.csv", "__MACOSX/._table.csv")):
    output = BytesIO()
    with ZipFile(output, "w", ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return output.getvalue()


COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress, compress_zip]


@pytest.fixture(params=["csv.gz", "xlsx", "parquet"])
def write_frame(request, tmp_path):
    def write_frame(frame, index=False):
        path = tmp_path / f"table.{request.param}"
        method = {"csv.gz": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
        method[request.param](path, index=index)
        return path

    return write_frame


def write_workbook(path, **rows_by_sheet):
    workbook = openpyxl.Workbook()  # its default sheet stays empty
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compression_is_detected_from_content(tmp_path, compress):
    path = tmp_path / "data"
    path.write_bytes(compress(b"source;target;km\r\n1;2;0,5\r\n"))
    assert cb.read_table(path).values.tolist() == [[1, 2, 0.5]]
    assert list(cb.read_graph(path).edges(data="km")) == [("1", "2", 0.5)]
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match="cannot be decompressed"):
        cb.read_table(path)


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_size_limit_applies_after_decompression(tmp_path, monkeypatch, compress):
    monkeypatch.setitem(encoding.MAX_BYTES, "a table", 10**4)
    data = compress(b"0,1,1\n" * 10**5)
    # The corrupt checksum is reached only by decompressing past the limit.
    (tmp_path / "data").write_bytes(data[:-8] + bytes(8) if compress is gzip.compress else data)
    with pytest.raises(ValueError, match="exceeds the limit"):
        cb.read_table(tmp_path / "data")


def test_size_limit_applies_to_decoded_cells(write_frame, monkeypatch):
    path = write_frame(pd.DataFrame({"a": [0.123456789] * 2000}))
    monkeypatch.setitem(encoding.MAX_BYTES, "a table", path.stat().st_size + 1)
    with pytest.raises(ValueError, match="exceeds the limit"):
        cb.read_table(path)


def test_archive_with_several_files_is_rejected(tmp_path):
    (tmp_path / "data.zip").write_bytes(compress_zip(b"1,0\n", ["a.csv", "b.csv"]))
    with pytest.raises(ValueError, match=r"one file, got 2: \['a.csv', 'b.csv'\]"):
        cb.read_table(tmp_path / "data.zip")


@pytest.mark.parametrize("index", [False, True])
def test_table_has_the_same_values_and_labels(write_frame, index):
    table = cb.read_table(write_frame(FRAME.set_index("day") if index else FRAME, index))
    assert table.values.tolist() == [[0.125, 1, 0.3], [1e-9, 0, 0.5]]
    assert (table.labels, table.row_labels) == (["b", "a, é", "c"], ["Mon", "Tue"])


@pytest.mark.parametrize("value", [None, np.inf])
def test_invalid_cell_is_reported_with_its_location(write_frame, value):
    with pytest.raises(ValueError, match="row 3, column 2"):
        cb.read_table(write_frame(FRAME.assign(b=[0.5, value])))


def test_actions_points_and_edge_lists_are_read(write_frame):
    actions = cb.read_actions(write_frame(pd.DataFrame({"a": [True, False], "b": [False, True]})))
    assert list(actions.items) == ["a", "b"]
    path = write_frame(pd.DataFrame({"y": [0.75, 0.25]}, index=["b", "a"]), index=True)
    assert cb.read_point(path, actions).tolist() == [0.25, 0.75]
    edges = pd.DataFrame({"from": [1, 2], "to": [2, 3], "km": [0.5, None]})
    graph = cb.read_graph(write_frame(edges))
    assert list(graph.edges(data=True)) == [("1", "2", {"km": 0.5}), ("2", "3", {})]


def test_command_and_experiment_read_the_format(write_frame, write_file):
    path = write_frame(pd.DataFrame({"a": [0.25], "b": [0.75]}))
    result = CliRunner().invoke(app, ["project", "msets:2,1", "--point", str(path), "--json"])
    assert json.loads(result.stdout)["x"] == pytest.approx([0.25, 0.75])
    text = (
        'horizon = 1\nruns = 2\n[[actions]]\nkind = "MSets"\nd = 2\nm = 1\n'
        '[[learners]]\nkind = "FTPL"\n'
        f'[[environments]]\nkind = "Table"\nlosses = "{path.name}"'
    )
    (cell,) = build_experiment(read_config(write_file(text, "experiment.toml"))).cells
    assert cell.environment.labels == ("a", "b")


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_workbook_with_title_dates_and_other_sheets(tmp_path, decimal):
    rows = [["Losses"], [], [None, "when", "a", "b"], [None, date(2024, 1, 2), 1.234, "50%"]]
    path = write_workbook(tmp_path / "data.xlsx", hidden=[[1]], notes=[["Read me"]], losses=rows)
    table = cb.read_table(path, decimal=decimal)
    assert (table.values.tolist(), table.lines.tolist()) == ([[1.234, 0.5]], [4])
    assert (table.labels, table.row_labels) == (["a", "b"], ["2024-01-02"])


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"first": [[1]], "second": [[2]]}, r"one sheet with data, got \['first', 'second'\]"),
        ({"data": [[0.5, 1], ["#DIV/0!", "#REF!"], [1, 0.5]]}, "row 2, column 1"),
        ({}, "empty"),
    ],
)
def test_invalid_workbook_is_rejected(tmp_path, sheets, message):
    with pytest.raises(ValueError, match=message):
        cb.read_table(write_workbook(tmp_path / "data.xlsx", **sheets))


def test_parquet_preserves_floats_and_rejects_a_row_of_nulls(tmp_path):
    path, values = tmp_path / "data.parquet", np.random.default_rng(0).random((500, 2)) ** 40
    pd.DataFrame(values).to_parquet(path)
    assert np.array_equal(cb.read_table(path).values, values)
    values[400] = np.nan
    pd.DataFrame(values).to_parquet(path)
    with pytest.raises(ValueError, match="row 402, column 1"):
        cb.read_table(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match="not a readable Parquet file"):
        cb.read_table(path)


@pytest.mark.parametrize(
    "data", [b"\x89HDF\r\n\x1a\n\0\0\0", b"<html>\n<table>\n", compress_zip(b"", ["mimetype"])]
)
def test_unknown_format_error_lists_the_supported_formats(tmp_path, data):
    (tmp_path / "data").write_bytes(data)
    with pytest.raises(ValueError, match=r"supported formats for a table are CSV.*xlsx, Parquet"):
        cb.read_table(tmp_path / "data")
    with pytest.raises(ValueError, match=r"supported formats for a graph are GraphML.*TNTP"):
        cb.read_graph(tmp_path / "data")


@pytest.mark.parametrize("delimiter", [",", " ", "  "])
@pytest.mark.parametrize(("valid", "invalid"), [("1", "0x1"), ("0.5", "1e999"), ("0.5", "1_0")])
def test_invalid_cell_after_the_first_block_is_located(write_file, delimiter, valid, invalid):
    row = f"{valid}{delimiter}{valid}\n"
    path = write_file(row * 300 + "\n" + row + f"{valid}{delimiter}{invalid}\n" + row)
    with pytest.raises(ValueError, match="row 303, column 2"):
        cb.read_table(path)
