import json
import sys

import pytest

from combband.cli import main


@pytest.fixture
def combband(monkeypatch, capsys):
    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["combband", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_cli


@pytest.mark.parametrize(
    ("arguments", "code", "status", "counterexample"),
    [
        (["-n <= n^2", "--integer", "n"], 0, "proved", None),
        (["x <= x^2", "--given", "x > 0"], 1, "refuted", {"x": "1/2"}),
        (["x/x = 1"], 1, "undefined", {"x": "0"}),
        (["x = 5", "--given", "x < 0", "--given", "x > 1"], 1, "vacuous", None),
        (["exp(x) > x", "--timeout", "1e-12"], 3, "unknown", None),
    ],
)
def test_check_exit_code_matches_status(combband, arguments, code, status, counterexample):
    actual_code, out, _ = combband("check", "--timeout", "inf", *arguments, "--json")
    result = json.loads(out)
    assert (actual_code, result["status"], result["counterexample"]) == (
        code,
        status,
        counterexample,
    )


def test_syntax_error_exits_with_code_2(combband):
    code, out, err = combband("check", "x + <= 1", "--json")
    assert (code, out) == (2, "")
    assert "Column 5" in err


def test_replay_accepts_certificate_and_rejects_modified_statement(combband, tmp_path):
    path = tmp_path / "proof.json"
    assert combband("check", "1 + x <= exp(x)", "--timeout", "inf", "--certificate", path)[0] == 0
    assert combband("replay", path)[1].startswith("proved: 1 + x <= exp(x)")
    path.write_text(path.read_text().replace("1 + x <= exp(x)", "2 + x <= exp(x)"))
    assert combband("replay", path)[0] == 1
