"""`combband verify FILE.tex` finds, reads and reports the lemmas of a document."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import combband as cb
from combband.cli import app
from combband.verification.appendix.source import load_source

DOCUMENTS = Path(__file__).parent / "documents"


def run_verify(path, *options):
    result = CliRunner().invoke(app, ["verify", str(path), "--timeout", "200", *map(str, options)])
    assert result.exception is None or isinstance(result.exception, SystemExit), result.exception
    return result


def write_document(directory, *statements):
    path = directory / "paper.tex"
    path.write_text("\n".join(rf"\begin{{lemma}}{text}\end{{lemma}}" for text in statements))
    return path


@pytest.mark.parametrize(("name", "lemma_count"), [("optimisation", 8), ("bandits", 10)])
def test_lemma_status_matches_label(name, lemma_count):
    result = run_verify(DOCUMENTS / f"{name}.tex", "--json")
    claims = json.loads(result.stdout)["claims"]
    assert [
        (a["id"], a["status"], a["reason"]) for a in claims if not a["id"].startswith(a["status"])
    ] == []
    assert (len(claims), result.exit_code) == (lemma_count, 1)
    assert all(bool(a["reason"]) == (a["status"] == "skipped") for a in claims)
    lines = (DOCUMENTS / f"{name}.tex").read_text().splitlines()
    assert all(a["id"] in lines[a["line"] - 1] for a in claims)


def test_false_link_is_information_only(tmp_path):
    path = write_document(tmp_path, r"For $x > 0$, $x < 3x$.")
    proof = "\n".join(
        [
            "",
            r"\begin{proof}\begin{align}",
            r"x &< 4x && \text{(a = b)} \\",
            r"&\le 2x \\",
            r"&\quad + x",
        ]
    )
    path.write_text(path.read_text() + proof + r"\end{align}\end{proof}")
    result = run_verify(path, "--json")
    [claim] = json.loads(result.stdout)["claims"]
    links = [(a["latex"], a["line"], a["status"]) for a in claim["links"]]
    assert links == [("x < 4x", 3, "proved"), (r"4x \le 2x + x", 4, "refuted")]
    assert result.exit_code == 0


@pytest.mark.parametrize(
    ("statements", "exit_status", "summary"),
    [
        ([], 3, "No lemma was found."),
        (["It is obvious."], 3, "1 skipped."),
        (["It is obvious.", "$1 < 2$."], 0, "1 proved, 1 skipped."),
        (["$2 < 1$.", "$1 < 2$."], 1, "1 proved, 0 skipped, 1 refuted."),
    ],
)
def test_exit_status_and_summary(tmp_path, statements, exit_status, summary):
    result = run_verify(write_document(tmp_path, *statements))
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (exit_status, summary)


def test_expired_timeout_gives_unknown_status(tmp_path):
    path = write_document(tmp_path, r"For all $x > 0$, $\log(1+x) \ge \frac{2x}{2+x}$.")
    result = run_verify(path, "--timeout", 1e-9)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (3, "1 unknown, 0 skipped.")


def test_label_stays_text_in_report_and_certificate_name(tmp_path):
    path = write_document(tmp_path, r"\label{../<b>} For all $x$, $x^2 \ge 0$.", "<script> $1$")
    run_verify(path, "--html", tmp_path / "report.html", "--certificates", tmp_path / "proofs")
    page = (tmp_path / "report.html").read_text()
    assert ("<math" in page, "&lt;b&gt;" in page, "<b>" in page, "<script" in page) == (
        True,
        True,
        False,
        False,
    )
    [certificate] = (tmp_path / "proofs").iterdir()
    assert cb.replay(json.loads(certificate.read_text())).statement == "0 <= x**2"


def test_input_is_followed_only_within_directory(tmp_path):
    (tmp_path / "paper").mkdir()
    (tmp_path / "outside.tex").write_text("OUTSIDE")
    (tmp_path / "paper/link.tex").symlink_to(tmp_path / "outside.tex")
    (tmp_path / "paper/part.tex").write_bytes(b"\xef\xbb\xbf% caf\xe9\r\nINSIDE 50\\% % no\r\n")
    main = tmp_path / "paper/main.tex"
    main.write_text(r"\input{../outside}\input{link}\input{missing}\input part ")
    source = load_source(main)
    assert source.text.split() == ["INSIDE", r"50\%"]
    assert source.get_location(source.text.index("INSIDE")) == (str(main.parent / "part.tex"), 2)
    assert ["outside the" in warning for warning in source.warnings] == [True, True, False]


@pytest.mark.parametrize(
    "text", [r"\def\a{\a}\a", r"\def\a#1{\a{#1#1}}\a x", r"\def\a{x\a\a}\a", r"\input{paper}"]
)
def test_unbounded_expansion_error_states_limit(tmp_path, text):
    (path := tmp_path / "paper.tex").write_text(text)
    with pytest.raises(ValueError, match=r"(limit of|at most) \d+"):
        load_source(path)
