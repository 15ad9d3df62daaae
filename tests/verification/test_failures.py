"""A failure has its location, the script's names and a verdict, and is reported once."""

import json

import pytest

from combband.cli.verify_output import print_summary
from combband.prover.script import INT, cited, every, functions, integers
from combband.prover.syntax.pretty_printer import create_script_printer
from combband.verification.html_report import render_html_report
from combband.verification.runner import verify_claims

SCRIPT = """
from sympy import Integral, Sum, exp, log, oo
from combband.prover.script import *
x, z, base = reals("x z base")
arm, k = integers("arm k")
loss = functions("loss", INT)
total = Sum(loss(arm) ** 2, (arm, 1, k))
@claim("lemma", total >= -1)
def lemma(p):
    (
        p.chain(-1)
        .le(0)
        .le(total - 1)
        .le(total)
    )
@claim("first", total >= -2)
def first(p): p.show(by=lemma)
@claim("second", total >= -3)
def second(p): p.show(by=first)
square = define("square", [base], base**2, opaque=True)
@claim("opaque", square(x) >= 0)
def opaque(p): ...
@claim("dependent", square(x) >= -1)
def dependent(p): p.show(by=opaque)
@claim("undefined", log(x) <= log(x) + z**2)
def undefined(p): ...
@claim("ray", Eq(Integral(exp(-z), (z, 0, oo)), 1))
def ray(p): p.show(by=antiderivative(z, -exp(-z)))
@claim("guarded", square(x) >= 0, [x >= 1])
def guarded(p): p.show(by=unfold(square))
@claim("caller", square(z) >= 0)
def caller(p): p.show(by=guarded(x=z))
@claim("rejected", x**2 >= 0)
def rejected(p): p.have(loss(x) >= 0)
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    path = tmp_path_factory.mktemp("failures") / "steps.py"
    path.write_text(SCRIPT)
    return {result.claim.id: result for result in verify_claims([str(path)])}


@pytest.mark.parametrize(
    ("id", "owner", "source", "kind", "verdict"),
    [
        ("lemma", "lemma", ".le(total - 1)", "step", "false"),
        ("second", "lemma", ".le(total - 1)", "step", "false"),
        ("opaque", "opaque", '@claim("opaque"', "conclusion", "unproved"),
        ("dependent", "opaque", '@claim("opaque"', "conclusion", "unproved"),
        ("undefined", "undefined", '@claim("undefined"', "definedness condition", "false"),
        ("ray", "ray", "def ray", "step", "unproved"),
        ("rejected", "rejected", "def rejected", "step", "unproved"),
    ],
)
def test_failed_step_has_location_and_verdict(results, id, owner, source, kind, verdict):
    step = json.loads(json.dumps(results[id].to_json()))["failed_step"]
    [expected_line] = [n for n, text in enumerate(SCRIPT.split("\n"), 1) if source in text]
    assert (step["claim"], step["line"]) == (owner, expected_line)
    assert (step["kind"], step["verdict"]) == (kind, verdict)
    assert step["file"].endswith("steps.py")
    assert step["source"].startswith(source)


def test_formula_has_the_bound_variables_of_the_script(results):
    assert "sum(loss(arm)**2, arm=1..k)" in results["lemma"].failed_step.formula
    assert results["lemma"].failed_step.formula in results["lemma"].failed_step.violation


def test_bound_variable_of_script_is_not_used_if_it_would_capture():
    outer, inner = integers("outer inner")
    table = functions("table", INT, INT)
    nested = every(every(table(inner, inner) >= outer, inner), outer)
    statement = cited("nested", nested, source="Test").statement
    printer = create_script_printer(statement)
    assert printer.format_term(statement.conclusion) == (
        "for all integer outer, integer inner: outer <= table(inner, inner)"
    )
    shadowing = cited(
        "shadowing", every(every(table(outer, outer) >= 0, outer), outer), source="Test"
    ).statement
    assert (
        create_script_printer(shadowing).format_term(shadowing.conclusion).count("integer outer")
        == 1
    )


def test_definition_has_the_parameters_of_the_script(results):
    statement = results["opaque"].claim.statement
    assert statement.format_parts(create_script_printer(statement))[2] == [
        "square(base) := base**2"
    ]


def test_cause_is_named(results):
    assert "two finite limits" in results["ray"].failed_step.reason
    assert results["caller"].failed_step.reason == "its justification requires 1 <= z"


def test_reports_show_a_failed_step_once(results, capsys):
    print_summary(list(results.values()), show_all=False)
    summary = " ".join(capsys.readouterr().out.split())
    assert "Needed by: first, second" in summary
    for report in (summary, render_html_report(list(results.values()))):
        assert report.count(".le(total - 1)") == report.count("a step of lemma is false") == 1
        assert report.count("the conclusion of opaque is unproved") == 1
