import csv
import json
import math
import shutil
from fractions import Fraction
from functools import partial

import pytest
from typer.testing import CliRunner

from combband import bounds
from combband.cli import app
from combband.paper import build, claim_checks, tables, templating
from combband.paper.errors import ClaimCheckError, LatexBuildError
from combband.paper.figures import FIGURES, counterexamples, inequalities, scaling
from combband.paper.measurements import filter_rows, get_column
from combband.proofs import CLAIMS


def run_paper_command(*arguments):
    """Run `combband paper` in this process, and return the result."""
    return CliRunner().invoke(app, ["paper", "--jobs", "1", *map(str, arguments)])


def get_modification_times(directory):
    """Return the modification time of each file in the subdirectories of `directory`."""
    return {path: path.stat().st_mtime_ns for path in directory.glob("*/*")}


@pytest.fixture
def checked_claims():
    """The claims with their expected statuses, which the tests of proofs/ confirm."""
    rows = [
        {"id": id, "status": claim.expected_status, "assumes": []} for id, claim in CLAIMS.items()
    ]
    return templating.CheckedClaims(rows)


def test_figure_option_builds_one_figure_and_rerun_modifies_no_file(tmp_path):
    assert run_paper_command("--out", tmp_path, "--figure", "bounds").exit_code == 0
    contents = {path.name: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    assert set(contents) == {"bounds.pdf", "bounds.png", "bounds.csv"}
    assert contents["bounds.pdf"].startswith(b"%PDF")
    assert contents["bounds.png"].startswith(b"\x89PNG")
    rows = list(csv.DictReader(contents["bounds.csv"].decode().splitlines()))
    (row,) = filter_rows(rows, learner="OSMD", bound="Original", d="64", m="8")
    assert float(row["value"]) == pytest.approx(math.sqrt(2 * 8 * 64 * (1 + math.log(8))))

    modification_times = get_modification_times(tmp_path)
    second_result = run_paper_command("--out", tmp_path, "--figure", "bounds")
    assert "1 of 1 measurements done (stored)" in second_result.output
    assert get_modification_times(tmp_path) == modification_times


def test_make_accepts_version_1_directory_and_ignores_its_stale_measurements(tmp_path):
    record = {
        "format": "combband experiment",
        "format_version": 1,
        "settings": {"experiment": "the paper"},
        "versions": {"source": "0" * 16},
    }
    (tmp_path / "experiment.json").write_text(json.dumps(record))
    stale_path = tmp_path / "measurements" / f"bounds-{'0' * 16}.json"
    stale_path.parent.mkdir()
    stale_path.write_text("[]")
    build.make(tmp_path, figures=["bounds"])
    assert "OSMD,Original" in (tmp_path / "figures" / "bounds.csv").read_text()
    assert stale_path.read_text() == "[]"


def test_make_resumes_with_only_missing_measurements(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "_write_figure", lambda *_: None)
    make = partial(build.make, tmp_path, figures=["bounds", "inequalities"])

    def raise_interrupt(dataset, completed_count, total_count):
        if completed_count == 1:
            raise KeyboardInterrupt

    def list_measured_datasets():
        datasets = []
        make(progress=lambda dataset, completed_count, total_count: datasets.append(dataset))
        return datasets[1:]

    with pytest.raises(KeyboardInterrupt):
        make(progress=raise_interrupt)
    assert list_measured_datasets() == ["inequalities"]
    assert list_measured_datasets() == []
    monkeypatch.setattr(build, "compute_code_version", lambda: "another version")
    assert list_measured_datasets() == ["bounds", "inequalities"]


def test_paper_command_without_latexmk_writes_figures_and_deletes_stale_pdf(tmp_path, monkeypatch):
    # The whole paper takes minutes, so this build has one figure and no claims or text.
    monkeypatch.setattr(build, "FIGURES", {"shortcuts": FIGURES["shortcuts"]})
    monkeypatch.setattr(claim_checks, "list_kernel_jobs", list)
    monkeypatch.setattr(claim_checks, "list_falsification_jobs", list)
    monkeypatch.setattr(build, "write_tex_and_tables", lambda *_: (tmp_path / "paper.pdf").touch())
    monkeypatch.setenv("PATH", "")
    result = run_paper_command("--out", tmp_path, "--quick")
    assert result.exit_code == 0
    assert "no PDF: latexmk was not found" in result.stdout
    assert (tmp_path / "figures" / "shortcuts.pdf").exists()
    assert not (tmp_path / "paper.pdf").exists()


@pytest.mark.skipif(not shutil.which("latexmk"), reason="needs TeX")
def test_build_pdf_reports_latex_error_message(tmp_path):
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{absent}\begin{document}"
    )
    with pytest.raises(LatexBuildError, match=r"absent\.sty"):
        build.build_pdf(tmp_path)


def test_make_rejects_invalid_input_without_modifying_files(tmp_path):
    (tmp_path / "paper.tex").write_text("mine")
    with pytest.raises(ValueError, match="choose from inequalities, shortcuts"):
        build.make(tmp_path / "new", figures=["bound"])
    with pytest.raises(ValueError, match="Nothing was changed"):
        build.make(tmp_path, figures=["bounds"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_inequality_values_match_closed_forms():
    rows = inequalities.evaluate_inequalities()
    assert all(row["left"] <= row["right"] for row in rows)
    for row in filter_rows(rows, series="d = 16"):
        assert row["left"] == sum(math.comb(16, j) for j in range(round(16 * row["x"]) + 1))
    for row in filter_rows(rows, inequality="sup-norm")[:10]:
        assert row["left"] == pytest.approx(sum(1 / i for i in range(1, row["x"] + 1)))
    for row in filter_rows(rows, series="s = 8"):
        expected = row["x"] * (1 - row["x"]) ** 8, 1 / (8 * math.e)
        assert (row["left"], row["right"]) == pytest.approx(expected)
    assert len(inequalities.draw_figure(rows).axes) == 6


def test_counterexample_values_violate_naive_bounds_and_satisfy_corrected_bounds():
    rows = counterexamples.evaluate_counterexamples()
    for row in filter_rows(rows, claim="osmd.2.naive", series=""):
        assert (row["left"] > row["right"] + 1e-12) == (row["x"] > 1 / math.e)
    corrected_rows = filter_rows(rows, claim="osmd.2")
    assert get_column(corrected_rows, "left") == pytest.approx(get_column(corrected_rows, "right"))
    assert 1 < get_column(filter_rows(rows, claim="ftpl.5.naive"), "left").max() < 2
    midpoint_row = filter_rows(rows, series=r"\beta = 4")[49]
    (witness_row,) = filter_rows(rows, claim="ftpl.5.naive", series="witness")
    assert midpoint_row["left"] == pytest.approx(witness_row["left"])
    assert witness_row["left"] == Fraction(37, 32)


def test_fit_exponents_recovers_power_law():
    rows = [
        {"learner": name, "varies": size, size: x, "mean": 3 * x**0.7, "bound": 9 * x**0.5}
        for name in scaling.LEADING_EXPONENTS
        for size in "ndm"
        for x in (2, 4, 16)
    ]
    fits = scaling.fit_exponents(rows)
    assert get_column(fits, "fitted") == pytest.approx([0.7] * 9)
    assert get_column(fits, "difference") == pytest.approx([0.2] * 9)


def test_claim_check_reports_dependencies_and_assumptions():
    rows = {row["id"]: row for row in claim_checks.check_claim_with_dependencies("ftpl.2.sup_norm")}
    assert rows["ftpl.2.sup_norm"]["status"] == "proved"
    assert set(rows["ftpl.2.sup_norm"]["assumes"]) == {"fact.fubini", "fact.tail"}
    assert rows["fact.tail"]["status"] == "cited"


def test_templates_reject_refuted_and_unchecked_claims(checked_claims):
    with pytest.raises(ClaimCheckError, match="but it is refuted"):
        checked_claims.format_formula("osmd.2.naive")
    del checked_claims.rows["osmd.4"]
    with pytest.raises(ClaimCheckError, match=r"osmd\.4 is proved, but it is not checked"):
        templating.create_template_environment(checked_claims).get_template("osmd.tex").render()


def test_proof_sections_render_and_reference_all_tabulated_claims(checked_claims):
    jinja_environment = templating.create_template_environment(checked_claims)
    context = {
        "exp3_estimate_bound": 0,
        "exp3_constant": 0,
        "tables": {"gains": tables.build_gain_table()},
    }
    names = "setting", "exp3", "osmd", "ftpl", "counterexamples", "sharper", "tables/gains"
    text = "".join(jinja_environment.get_template(f"{name}.tex").render(context) for name in names)
    assert all(
        rf"\claim{{{id}}}" in text for ids in claim_checks.TABULATED_CLAIM_GROUPS[:-1] for id in ids
    )
    assert "37/16" in text
    assert f"{bounds.gains(100, 10)['ftpl.sharp']:.2f}" in text


@pytest.mark.parametrize(
    ("claim_id", "expected"),
    [
        ("exp3.sharp", r"2m\sqrt{1.5442gn\logk}"),
        ("osmd", r"\sqrt{2mdn\left(1+\log(d/m)\right)}"),
        ("ftpl", r"m\sqrt{2dn\left(1+\logd\right)\left(1+e^{2}\right)}"),
        ("ftpl.sharp", r"2\sqrt{Gmdn}"),
        ("ftpl.sharp.independent", r"2\sqrt{\frac{Gdn\left(m+1\right)}{2}}"),
    ],
)
def test_format_bound_uses_conventional_notation(checked_claims, claim_id, expected):
    assert checked_claims.format_bound(claim_id).replace(r"\,", "").replace(" ", "") == expected
