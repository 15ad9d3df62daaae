"""What `verify` reports beside a status: unsatisfied hypotheses, and the context of a claim."""

import re

import pytest

from combband.cli.verify_output import print_summary
from combband.verification.html_report import render_html_report
from combband.verification.runner import verify_claims

SCRIPT = """
from combband.prover.script import *
x, c, s = reals("x c s")
i, n = integers("i n")
f, a = functions("f", REAL), functions("a", INT)
def declare(id, conclusion, given):
    return claim(id, conclusion, given)(lambda p: None)
reals_bounded = declare("reals_bounded", c <= c + x**2, [every(s <= c, s)])
integers_bounded = declare("integers_bounded", n <= n + x**2, [every(i <= n, i)])
contradiction = declare("contradiction", x <= 5, [x > 1, x < 1])
function = declare("function", f(x) >= 0, [every(f(s) >= 0, s)])
sequence = declare("sequence", a(n) >= 0, [every(a(i) >= 0, i)])
true = declare("true", x**2 <= x, [x >= 0, x <= 1])
false = declare("false", x**2 <= x, [x >= 0])
@refuted("dropped", f(1 / x) <= 0, witness={x: 0, f: at(s, 1)})
def dropped(p): ...
@refuted("kept", f(1 / x) <= 0, witness={x: 1, f: at(s, 1)})
def kept(p): ...
"""
UNSATISFIED = ["reals_bounded", "integers_bounded", "contradiction"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    path = tmp_path_factory.mktemp("summary") / "claims.py"
    path.write_text(SCRIPT)
    return verify_claims([str(path)])


@pytest.fixture
def summary(results, capsys):
    print_summary(results, show_all=False)
    return " ".join(capsys.readouterr().out.split())


def test_satisfiable_is_true_only_if_values_satisfy_hypotheses(results):
    actual = {result.claim.id: result.to_json()["satisfiable"] for result in results}
    assert actual == {id: None if id in UNSATISFIED else True for id in actual}


def test_reports_flag_unsatisfied_hypotheses(results, summary):
    assert summary.count("(no values met the hypotheses)") == len(UNSATISFIED)
    assert f"No values met the hypotheses of {', '.join(UNSATISFIED)}." in summary
    assert render_html_report(results).count("No values met the hypotheses") == len(UNSATISFIED) + 1


def test_equal_conclusions_show_the_hypotheses_that_differ(summary):
    assert re.search(r"true x\^2 ≤ x proved [\d. ]+given x <= 1 false \* x\^2 ≤ x unknown", summary)


def test_witness_does_not_discard_undefined_argument(results):
    statuses = {result.claim.id: result.status for result in results}
    assert (statuses["dropped"], statuses["kept"]) == ("unknown", "refuted")


def test_case_count_omits_hidden_claims(capsys):
    results = verify_claims(["prob.tower"])
    print_summary(results, show_all=False)
    [shown] = [result.numerics.cases for result in results if not result.is_supporting]
    assert shown < sum(result.numerics.cases for result in results)
    assert f" {shown:,} numerical cases" in capsys.readouterr().out


def test_table_marks_main_theorem_and_describes_steps(tmp_path, capsys):
    (tmp_path / "marked.py").write_text('''
from combband.prover.script import claim, reals
n = reals("n")
@claim("bound", n**2 >= -1)
def bound(p): "The main result."
@claim("bound.step", n**2 >= 0)
def step(p):
    """A square is nonnegative.

    A second paragraph."""
''')
    print_summary(verify_claims([str(tmp_path / "marked.py")]), show_all=False)
    summary = " ".join(capsys.readouterr().out.split())
    for text in ("bound * -1", "The main result. bound.step 0", "A square is nonnegative."):
        assert text in summary
    assert "least slack the minimum of" in summary
    assert "A second paragraph" not in summary
    assert "number of rounds" not in summary  # a script's n has its own meaning


def test_key_defines_only_the_symbols_shown(capsys):
    print_summary(verify_claims(["exp3.2"]), show_all=False)
    summary = " ".join(capsys.readouterr().out.split())
    assert "k the number of actions" in summary
    assert "learning rate" not in summary
