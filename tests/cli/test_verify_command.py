import json
import subprocess
import sys

import pytest

HEADER = """
from sympy import exp
from combband.prover.script import cited, claim, reals
x = reals("x")
print("script output")
"""


def run_cli(*arguments):
    command = [sys.executable, "-c", "from combband.cli import main; main()", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def write_script(directory, body):
    path = directory / "my_proof.py"
    path.write_text(HEADER + body)
    return path


def test_verify_reports_and_certifies_dependencies(tmp_path):
    process = run_cli("verify", "ftpl.2", "--json", "--certificates", tmp_path)
    assert process.returncode == 0, process.stderr
    claims = {claim["id"]: claim for claim in json.loads(process.stdout)["claims"]}
    assert claims["ftpl.2"]["status"] == claims["laplace.tails"]["status"] == "proved"
    assert claims["fact.tail"]["status"] == "cited"
    assert any("The tail formula" in fact for fact in claims["ftpl.2"]["assumes"])
    assert all(c["numerics"]["holds"] and c["numerics"]["digits"] >= 50 for c in claims.values())
    proved = {id for id, claim in claims.items() if claim["status"] == "proved"}
    assert {path.stem for path in tmp_path.iterdir()} == proved

    replayed = run_cli("replay", tmp_path / "ftpl.2.json")
    assert replayed.returncode == 0
    assert claims["ftpl.2"]["statement"] in replayed.stdout

    forged = json.loads((tmp_path / "ftpl.2.json").read_text()) | {"assumes": []}
    (tmp_path / "forged.json").write_text(json.dumps(forged))
    assert run_cli("replay", tmp_path / "forged.json").returncode == 1


def test_table_shows_refuted_claim_with_repair():
    process = run_cli("verify", "osmd.2.naive")
    assert process.returncode == 0, process.stderr
    for text in ("refuted", "d = 2", "0.73575888", "0.69314718", "Repair, osmd.2"):
        assert text in process.stdout


def test_true_user_claim_is_proved(tmp_path):
    path = write_script(tmp_path, "@claim('tangent', 1 + x <= exp(x))\ndef tangent(p): ...")
    process = run_cli("verify", path, "--json")
    assert process.returncode == 0, process.stderr
    assert [claim["status"] for claim in json.loads(process.stdout)["claims"]] == ["proved"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("@claim('wrong', exp(-x) <= 1 - x + x**2/2)\ndef wrong(p): ...", "False at: x = -"),
        ("@claim('line', x <= exp(x))\ndef line(p): p.have(x**2 <= x)", "a step of line is false"),
        ("@claim('void', x <= 0, [x > 1, x < 1])\ndef void(p): ...", "contradict each other"),
        ("fact = cited('fact', x <= 1, source='[bold]Hearsay')", "[bold]Hearsay"),
    ],
)
def test_failed_check_reports_cause(tmp_path, body, message):
    process = run_cli("verify", write_script(tmp_path, body))
    assert process.returncode in (1, 3)
    assert message in " ".join(process.stdout.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["verify", "osdm"], "did you mean osmd?"),
        (["verify", "missing.py"], "missing.py"),
        (["replay", __file__], "not JSON"),
    ],
)
def test_invalid_input_exits_without_traceback(arguments, message):
    process = run_cli(*arguments)
    assert (process.returncode, process.stdout) == (2, "")
    assert message in process.stderr
    assert "Traceback" not in process.stderr


def test_fact_cited_through_kernel_rule_is_listed(tmp_path):
    body = """
from combband.prover.kernel.rules import cite
@claim("quiet", 1 + x <= exp(x))
def quiet(p): p.record_step(p.context, cite("Unsaid", p.goal))
"""
    assert "Unsaid, by quiet" in run_cli("verify", write_script(tmp_path, body)).stdout


def test_script_error_reports_line_number(tmp_path):
    process = run_cli("verify", write_script(tmp_path, "y = undefined_name"))
    assert process.returncode == 2
    assert "line 6: NameError" in process.stderr


def test_hedge_example_is_proved_without_assumptions(pytestconfig):
    process = run_cli("verify", pytestconfig.rootpath / "examples" / "hedge.py", "--json")
    assert process.returncode == 0, process.stderr
    [hedge] = [claim for claim in json.loads(process.stdout)["claims"] if claim["id"] == "hedge"]
    assert (hedge["status"], hedge["assumes"]) == ("proved", [])
    assert hedge["numerics"]["holds"]


def test_system_exit_in_script_is_an_error(tmp_path):
    process = run_cli("verify", write_script(tmp_path, "raise SystemExit(0)"))
    assert process.returncode == 2
    assert "line 6: SystemExit" in process.stderr


def test_unbundled_fact_is_flagged_and_replays_only_if_allowed(tmp_path):
    body = """
fact = cited("fact", x <= 10**400 + x**2, source="The tail formula for a mean")
@claim("user", x <= 10**400 + x**2)
def user(p): p.show(by=fact)
"""
    process = run_cli("verify", write_script(tmp_path, body), "--certificates", tmp_path)
    assert "Facts that no release has bundled are assumed by user." in process.stdout
    rejected = run_cli("replay", tmp_path / "user.json")
    assert (rejected.returncode, rejected.stdout.partition(":")[0]) == (3, "conditional")
    assert "--allow-assumptions" in rejected.stderr
    allowed = run_cli("replay", tmp_path / "user.json", "--allow-assumptions")
    assert (allowed.returncode, allowed.stdout.partition(":")[0]) == (0, "proved")
