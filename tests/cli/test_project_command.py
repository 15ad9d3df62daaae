"""`combband project`, through the same entry point as the shell."""

import csv
import json
import sys
from fractions import Fraction

import pytest

from combband.cli import main
from combband.potentials.parsing import parse_potential


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    def run_command(*options, table="a,b\n1,0\n0,1\n", family=None):
        path = tmp_path / "actions.csv"
        if table is not None:
            path.write_text(table)
        monkeypatch.setattr(sys, "argv", ["combband", "project", family or str(path), *options])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def test_json_contains_the_projection_and_its_bounds(run_command):
    status, stdout, _ = run_command("--point", "1,2", "--digits", "30", "--json")
    report = json.loads(stdout)
    assert (status, report["items"]) == (0, ["a", "b"])
    assert report["x"] == pytest.approx([1 / 3, 2 / 3], rel=1e-11)
    assert Fraction(report["lower"][0]) < Fraction(1, 3) < Fraction(report["upper"][0])


def test_underflowing_coordinate_is_not_printed_as_zero(run_command):
    status, stdout, _ = run_command("--point", "0,-1000", "--log")
    assert status == 0
    assert "5.0759588975e-435" in stdout


@pytest.mark.parametrize(
    ("point", "table", "message"),
    [
        ("nan,1", "1,0\n0,1", "finite"),
        ("-1,1", "1,0\n0,1", "positive"),
        ("1,1,1", "1,0\n0,1", "2 items, got 3"),
        ("1,,1", "1,0\n0,1", "numbers like"),
        ("1,x", "1,0\n0,1", "numbers like"),
        ("1,1", "a,b\n1,0\n0,2", "row 3, column 2"),
        ("1,1", "", "empty"),
        ("1,1", None, "No such file"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_status_2(run_command, point, table, message):
    status, stdout, stderr = run_command("--point", point, "--json", table=table)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr


@pytest.mark.parametrize(
    ("family", "point", "x"),
    [
        ("msets:3,2", "9,3,1", [1, 0.75, 0.25]),
        ("AtMost(2, 1) * m-sets:2,1", "0.1,0.2,1,3", [0.1, 0.2, 0.25, 0.75]),
    ],
)
def test_family_specification_is_parsed(run_command, family, point, x):
    _, stdout, _ = run_command("--point", point, "--json", family=family)
    assert json.loads(stdout)["x"] == pytest.approx(x, rel=1e-11)


def test_graph_file_requires_source_and_target_for_paths(run_command):
    triangle, point = "1,2\n1,3\n2,3\n", ("--point", "0.25,0.75,0.25", "--json")
    _, stdout, _ = run_command(*point, "--source", "1", "--target", "3", table=triangle)
    assert json.loads(stdout)["x"] == pytest.approx([0.25, 0.75, 0.25], rel=1e-11)
    status, _, stderr = run_command(*point, "--source", "1", table=triangle)
    assert (status, "--target" in stderr) == (2, True)
    status, _, stderr = run_command(*point, family="subsets:3,2")
    assert (status, "msets:D,M" in stderr) == (2, True)


def test_csv_output_escapes_labels(run_command, tmp_path):
    output_path = tmp_path / "x.csv"
    run_command(
        "--point", "1,1,2", "--csv", str(output_path), table="=1+1,007,1-2\n1,0,0\n0,1,0\n0,0,1\n"
    )
    rows = list(csv.DictReader(output_path.read_text().splitlines()))
    assert [row["item"] for row in rows] == ["'=1+1", "'007", "'1-2"]
    assert [float(row["x"]) for row in rows] == pytest.approx([0.25, 0.25, 0.5], rel=1e-11)
    status, _, stderr = run_command("--point", "1,1", "--csv", str(tmp_path / "actions.csv"))
    assert (status, "is an input" in stderr) == (2, True)


def test_point_labels_become_item_names(run_command, tmp_path):
    (tmp_path / "y.csv").write_text("tea,1\nmilk,3\n")
    _, stdout, _ = run_command("--point", str(tmp_path / "y.csv"), "--json", family="msets:2,1")
    assert json.loads(stdout)["items"] == ["tea", "milk"]


def test_point_and_lengths_are_read_from_edge_attributes(run_command):
    table = "from,to,km,y\nb,c,1,0.25\na,c,5,0.75\na,b,1,0.25\n"
    options = "--source", "a", "--target", "c", "--length", "km", "--point", "edge:y", "--json"
    report = json.loads(run_command(*options, table=table)[1])
    x = {"".join(sorted(e[:2])): x for e, x in zip(report["items"], report["x"], strict=True)}
    assert x == pytest.approx({"ab": 0.25, "bc": 0.25, "ac": 0.75}, rel=1e-11)


def test_potential_parser_accepts_formulas_and_rejects_code():
    import sympy

    x = sympy.Symbol("x")
    assert parse_potential("x*ln(x) + 0.5*x^2") == x * sympy.log(x) + x**2 / 2
    for text in "x + exit", "x + __import__('os')", "x <= 1":
        with pytest.raises(ValueError, match="formula in x"):
            parse_potential(text)


def test_solver_failure_exits_with_status_1(run_command):
    status, _, stderr = run_command("--point", "0,-1e9", "--log", "--potential", "tsallis")
    assert status == 1
    assert "limit" in stderr


def test_keyboard_interrupt_exits_with_status_130(run_command, monkeypatch):
    def raise_interrupt(path, text_format):
        raise KeyboardInterrupt

    monkeypatch.setattr("combband.sets.explicit_reader.load_table", raise_interrupt)
    assert run_command("--point", "1,1")[:2] == (130, "")
