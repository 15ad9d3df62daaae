"""Formatting variants give the same table, and errors name the invalid cell."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest

import combband as cb
from combband.io import delimited_reader, encoding, points

ROWS = [[1, 0, 1], [0, 1, 1], [1, 1, 0]]
BODY = "1,0,1\n0,1,1\n1,1,0\n"
NAMES = ["Zürich", "Genève", "1_2"]
TABLE_WITH_HEADER = ",".join(NAMES) + "\n" + BODY
ABC = SimpleNamespace(items=list("abc"))


@pytest.fixture
def write_content(tmp_path):
    def write_content(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (BODY, None),
        ("Routes, 2026\n\n" + TABLE_WITH_HEADER, NAMES),
        ("Routes\n" + BODY, None),
        (TABLE_WITH_HEADER.encode("utf-8-sig"), NAMES),
        (TABLE_WITH_HEADER.encode("utf-16"), NAMES),
        (TABLE_WITH_HEADER.encode("cp1252"), NAMES),
        (TABLE_WITH_HEADER.replace("\n", "\r\n\r\n"), NAMES),
        (TABLE_WITH_HEADER.replace(",", "\t"), NAMES),
        (TABLE_WITH_HEADER.replace(",", " , "), NAMES),
        (TABLE_WITH_HEADER.replace("\n", ",\n") + ",,,\n", NAMES),
        (BODY.replace(",", ";").replace("1", "1,0"), None),
        (BODY.replace("1", "TRUE").replace("0", "False"), None),
        ("0,1,2\n" + BODY, list("012")),
        (",0,1,2\n0,1,0,1\n1,0,1,1\n2,1,1,0\n", list("012")),
        (",a,b,c\n7,1,0,1\n1,0,1,1\n4,1,1,0\n", list("abc")),
        ("id,a,b,c\n1,1,0,1\n2,0,1,1\n3,1,1,0\n", list("abc")),
        ("route,a,b,c\nx,1,0,1\ny,0,1,1\nz,1,1,0\n", list("abc")),
        ('a,note,b,c\n1,"wet,\nwindy",0,1\n0,,1,1\n1,dry,1,0\n', list("abc")),
        ("a,b,c,date\n1,0,1,20260101\n0,1,1,20260102\n1,1,0,20260105\n", list("abc")),
        (",a,,b,c\n,1,,0,1\n,0,,1,1\n,1,,1,0\n", list("abc")),
        ('"a" "b" "c"\n"1" 1 0 1\n"2" 0 1 1\n"3" 1 1 0\n', list("abc")),
        ("=1+1,007,2026\n" + BODY, ["=1+1", "007", "2026"]),
        ("101,205,317\n" + BODY, ["101", "205", "317"]),
        ("All of our best routes\n" + BODY.replace(",", " "), None),
        ("# by us, for you, today\n" + TABLE_WITH_HEADER + "# the end\n", NAMES),
        (BODY.replace("1", "100%").replace(",0", ",0%"), None),
    ],
)
def test_table_variants_give_the_same_values_and_labels(write_content, content, labels):
    table = cb.read_table(write_content(content))
    assert (table.values.tolist(), table.labels) == (ROWS, labels)


def test_numpy_text_and_binary_files_round_trip(tmp_path):
    np.savetxt(tmp_path / "a.txt", ROWS, header="a b c", footer="the end")
    np.save(tmp_path / "a.npy", np.array(ROWS, dtype=bool))
    assert cb.read_table(tmp_path / "a.txt").labels == list("abc")
    for name in "a.txt", "a.npy":
        assert cb.read_table(tmp_path / name).values.tolist() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b,c\n", "empty"),
        ("1,O,1\n" + BODY, "row 1, column 2: 'O'"),
        ("l,0,1\n" + BODY, "row 1, column 1: 'l'"),
        ("#DIV/0!,0,1\n" + BODY, "row 1, column 1"),
        (BODY + "\n1,,1\n", "row 5, column 2"),
        (BODY + "1,nan,1\n", "row 4, column 2: expected a finite"),
        (BODY + "1,1\n", "row 4, column 3: the row has 2 cells"),
        ("a,b\n" + BODY, "header names 2 of 3"),
        ("a,b,c\n1,0,x\n0,1,\n", "column 3"),
        ("a,b\n1,0.5 ms\n0,0.7 ms\n", "row 2, column 2"),
        ("a,b\n1,#N/A\n0,#N/A\n", "row 2, column 2"),
        ("day,a,b\nMon,,\nTue,1,0\n", "row 2: expected numbers"),
        ("item,y\na,about 1\nb,2\nc,3\n", "row 2: expected numbers"),
        ("day,a,b\nMon,1,0\nTue,0,0\nMean,0.5,0\n", "row 4, column 1: 'Mean'"),
        ("0,1\n0.3,0.5\n0.1,0.2\n", "header that pandas"),
        ('a,b\n1,0\n"1,0\n0,1\n', "row 3: a quotation mark"),
        ("1,234\t2\n", "ambiguous"),
        ("1.234;0,5\n", "ambiguous"),
        (b"PK\3\4\0\0\0\x81\xff\x10\0", "not text"),
        (b"\x93NUMPY\1", "not a readable array"),
    ],
)
def test_invalid_table_error_reports_the_cause(write_content, content, message):
    with pytest.raises(ValueError, match=message):
        cb.read_table(write_content(content))


@pytest.mark.parametrize(
    ("read", "kind"),
    [
        (cb.read_table, "a table"),
        (cb.read_graph, "a graph"),
        (lambda path: cb.run_experiment(path, path.parent / "out"), "an experiment"),
    ],
)
def test_oversized_file_is_rejected_before_reading(write_content, monkeypatch, read, kind):
    path = write_content(BODY)
    monkeypatch.setitem(encoding.MAX_BYTES, kind, 10)
    original_open = type(path).open

    def open_other_file(opened_path, *args, **kwargs):
        assert opened_path != path
        return original_open(opened_path, *args, **kwargs)

    monkeypatch.setattr(type(path), "open", open_other_file)
    with pytest.raises(ValueError, match=f"limit of .* for {kind}"):
        read(path)


def test_empty_named_column_emits_a_warning(write_content):
    with pytest.warns(UserWarning, match="'b' is empty"):
        table = cb.read_table(write_content("a,b,c\n1,,0\n0,,1\n"))
    assert (table.labels, table.set_aside) == (["a", "c"], ["b"])


def make_labelled_rows(values):
    rows = [[f"day {t}, late", *map(repr, row)] for t, row in enumerate(values.tolist())]
    return [["day", "a", "b", "c"], *rows]


def write_csv_rows(path, rows, delimiter=","):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


@pytest.mark.parametrize(("delimiter", "decimal"), [",.", ";,", "\t.", "\t,", " .", ",,"])
def test_multi_block_table_round_trips_exactly(tmp_path, monkeypatch, delimiter, decimal):
    monkeypatch.setattr(delimited_reader, "_BLOCK_SIZE", 500)
    values = np.random.default_rng(0).random((900, 3))
    rows = [
        [row[0], *(cell.replace(".", decimal) for cell in row[1:])]
        for row in make_labelled_rows(values)
    ]
    # The first decimal separator follows 400 rows of integers.
    values[:400], rows[1:401] = 1, ([row[0], "1", "1", "1"] for row in rows[1:401])
    rows[700][0] = "two\nlines"
    table = cb.read_table(
        write_csv_rows(tmp_path / "t.csv", [*rows[:600], [], *rows[600:]], delimiter)
    )
    assert table.values.tolist() == values.tolist()
    assert table.row_labels == [row[0] for row in rows[1:]]
    assert table.lines[-1] == 903


@pytest.mark.parametrize("cell", ["", "x", "nan", "1,234", "1_0"])
def test_error_in_later_block_reports_row_and_column(tmp_path, cell):
    rows = make_labelled_rows(np.random.default_rng(0).random((900, 3)))
    rows[800][2] = cell
    with pytest.raises(ValueError, match="row 801, column 3"):
        cb.read_table(write_csv_rows(tmp_path / "t.csv", rows))


def test_value_in_initially_blank_column_is_rejected(write_content):
    with pytest.raises(ValueError, match="row 301, column 2"):
        cb.read_table(write_content("1,,0\n" * 300 + "1,1,0\n"))


@pytest.mark.parametrize(
    "content",
    [
        "0.5,2,3",
        "0.5\n2\n3",
        "y\n0.5\n2\n3",
        ",0\n0,0.5\n1,2\n2,3",
        "c,a,b\n3,0.5,2",
        "b;2\na;0,5\nc;3",
        "y\n0,5\n2\n3",
        "0\n0.5\n2.0\n3.0",
        ",item,y\n0,c,3\n1,a,0.5\n2,b,2\n",
    ],
)
def test_point_variants_give_the_same_values(write_content, content):
    assert cb.read_point(write_content(content), ABC).tolist() == [0.5, 2, 3]


@pytest.mark.parametrize("argument", ["0.5,2,3", "[0.5, 2, 3]", "0,5;2;3", "0.5 2 3"])
def test_inline_point_is_parsed(argument):
    assert points.parse_point_argument(argument, ABC.items).values.tolist() == [0.5, 2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,x\n1,2,3", "'x' is not one of them, and 'c' is missing"),
        ("a,b,a\n1,2,3", "'a' is repeated"),
        ("0,5\n1,25\n2,75", "decimal comma, or an index"),
        ("1,x,3", "row 1, column 2: 'x'"),
        ("a,b,c\n1,two,3", "3 items, got 2. Columns without numbers: b"),
    ],
)
def test_invalid_or_ambiguous_point_is_rejected(write_content, content, message):
    with pytest.raises(ValueError, match=message):
        cb.read_point(write_content(content), ABC)


@pytest.mark.parametrize(
    "content", ["source,target,y\n3,2,7\n1,2,5\n1,3,6", "2-3,1 -> 3,(1 2)\n7,6,5"]
)
def test_point_labels_are_matched_to_edges(write_content, content):
    edges = SimpleNamespace(items=[("1", "2", 0), ("1", "3", 0), ("2", "3", 0)])
    assert cb.read_point(write_content(content), edges).tolist() == [5, 6, 7]
    with pytest.raises(ValueError, match="do not match"):
        cb.read_point(write_content(content.replace("1", "9")), edges)


def test_loss_table_columns_are_matched_to_item_names(write_content):
    actions = cb.read_actions(write_content("a,b\n1,0\n0,1\n"))
    path = write_content("date,b,a\n2026-01-01,0.5,0.25\n")
    for losses in path, cb.read_table(path):
        assert cb.Table(losses).stream(actions, 1, None)(0, 1)[0].tolist() == [[0.25, 0.5]]
        phases = cb.Phased(losses).stream(actions, 1, np.random.default_rng(0))
        assert phases(0, 1)[1].tolist() == [[0.25, 0.5]]
    with pytest.raises(ValueError, match=r"row 2, column 3: losses must lie in \[0, 1\]"):
        cb.Table(write_content("date,b,a\n2026-01-01,0.5,25\n"))


def test_escaped_labels_round_trip(tmp_path):
    escaped = ["=1+1", "007", "1-2", "1e5", "SEPT2", "TRUE", "12:30", "@x", "-a", "'a", "#N/A"]
    unescaped = ["Zürich", "x1", "e2", "3 of 8", 'a,"b"']
    path, y = tmp_path / "y.csv", np.linspace(-1, 1, 16)
    cb.write_table(path, {"item": escaped + unescaped, "y": y})
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig") as file:
        assert [row["item"] for row in csv.DictReader(file)] == [
            "'" + r for r in escaped
        ] + unescaped
    reversed_actions = SimpleNamespace(items=(escaped + unescaped)[::-1])
    assert cb.read_point(path, reversed_actions).tolist() == y[::-1].tolist()


def test_valid_utf8_is_decoded_as_utf8(write_content):
    names = ["北京", "上海", "广州"]
    assert list(cb.read_table(write_content(",".join(names) + "\n" + BODY)).labels) == names
