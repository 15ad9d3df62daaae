import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from latex2mathml.converter import convert
from sympy import Sum

from combband.proofs import CLAIMS
from combband.prover.library.probability import E, given, outcomes, prob, w
from combband.prover.script import INT, cited, claim, define, functions, reals
from combband.prover.syntax.latex_printer import format_statement_latex
from combband.verification.html_report import render_html_report
from combband.verification.runner import verify_claims

MARKUP_TEXT = "<script>document.title='run'</script> $\\input{x}$"
SCRIPT = f"""
from combband.prover.script import cited, claim, define, reals, refuted
x, odd = reals("x a_<b>")
less = define("less", [x], x - 1, opaque=True)
fact = cited("fact", less(x) <= x, source={MARKUP_TEXT!r})
@claim("repaired", less(x) <= x + odd**2)
def repaired(p):
    {MARKUP_TEXT!r}
    p.show(by=fact)
@refuted("shortcut", x**2 <= x, witness={{x: 2}}, repair=repaired)
def shortcut(p): ...
"""


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def get_attribute_values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    script = tmp_path_factory.mktemp("report") / "hostile.py"
    script.write_text(SCRIPT)
    return render_html_report(verify_claims([str(script)]))


def test_report_escapes_user_text(html):
    page = ParsedPage(html)
    assert MARKUP_TEXT in page.text
    assert not {"script", "b"} & {tag for tag, _ in page.tags}


def test_report_has_no_external_references(html):
    page = ParsedPage(html)
    assert not page.get_attribute_values("src")
    assert {link.removeprefix("#") for link in page.get_attribute_values("href")} <= set(
        page.get_attribute_values("id")
    )


def test_report_shows_dependency_graph_and_refutation_with_repair(html):
    assert "Dependencies of repaired" in ParsedPage(html).get_attribute_values("aria-label")
    pair = html[html.index('<div class="pair">') : html.index("<h2>Assumed")]
    assert "x = 2" in pair
    assert "<h3>repaired" in pair


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chromium_renders_mathml(html, tmp_path):
    # Disable the Content-Security-Policy, so that the test's probe script can run.
    probe = """<script>
        const [base, power] = document.querySelector("msup").children;
        const rise = base.getBoundingClientRect().top - power.getBoundingClientRect().top;
        document.body.dataset.raised = rise > 0;
    </script>"""
    file = tmp_path / "report.html"
    file.write_text(html.replace("Content-Security-Policy", "none") + probe, encoding="utf-8")
    flags = ["disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    flags += ["disable-component-update", "disable-sync", f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        "--headless",
        *(f"--{flag}" for flag in flags),
        "--dump-dom",
        file.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert ParsedPage(dom).get_attribute_values("data-raised") == ["true"]
    assert "<title>Verification report</title>" in dom


def test_claim_latex_repr_shows_checked_status():
    beta, x = reals("beta x")
    true = claim("true", x / beta <= x**2 / beta + 1 / beta, [beta > 0])(lambda p: None)
    false = claim("false", x <= beta)(lambda p: None)
    assert r"\frac{x}{\beta} \le" in true._repr_latex_()
    assert r"\textbf{proved:}" in true._repr_latex_()
    assert r"\textbf{unknown:}" in false._repr_latex_()


@pytest.mark.parametrize("id", ["exp3", "osmd.inexact", "ftpl.3", "ftpl.5.naive", "fact.tail"])
def test_mathml_conversion_leaves_no_latex_command(id):
    assert "\\" not in convert(format_statement_latex(CLAIMS[id].statement))


def test_only_library_definitions_print_as_expectations():
    X, label = functions("X label", INT)
    impostor = define("Expect", [X], Sum(prob(w) * X(w) ** 2, outcomes))
    comparison = E(X(w)) <= given(X(w), label(w)) + impostor(X)
    latex = format_statement_latex(cited("test", comparison, source="Test").statement)
    assert r"\mathbb{E}\left[X_{w}\right]" in latex
    assert r"\mathbb{E}\left[X_{w} \mid \mathrm{label}_{w}\right]" in latex
    assert latex.count(r"\mathbb{E}") == 2
