"""`check` returns the expected verdict, and its certificate replays to the same status."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import count
from math import inf

import pytest
import sympy
from flint import ctx

import combband as cb
from combband.prover.checker import api
from combband.prover.kernel.budget import KernelError


def check_and_replay(text, integers=""):
    """Check `hypothesis; hypothesis |- conclusion` with no timeout, and replay its certificate."""
    given, _, claim = text.rpartition("|-")
    verdict = cb.check(claim, filter(None, given.split(";")), integers.split(), timeout=inf)
    assert verdict.status != "unknown", text
    replayed = cb.replay(json.loads(json.dumps(verdict.certificate)))
    assert (replayed.status, replayed.statement) == (verdict.status, verdict.statement)
    assert (replayed.hypotheses, replayed.assumes) == (verdict.hypotheses, [])
    return verdict


# Each of these misleads sympy, mpmath, floats or z3.
@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("exp(2^-40) <= 1 + 2^-40 + 2^-81", "refuted"),
        ("exp(2^-40) > 1 + 2^-40 + 2^-81", "proved"),
        ("log(1 + 2^-40) <= 2^-40 - 2^-81", "refuted"),
        ("log(1 + 1/10^10) <= 0", "refuted"),
        ("(log(6) - log(2) - log(3))^2 > 0", "refuted"),
        ("(log(6) - log(2) - log(3))^2 = 0", "proved"),
        ("x/x = 1", "undefined"),
        ("sqrt(x)^2 = x", "undefined"),
        ("exp(log(x)) = x", "undefined"),
        ("0*log(x) = 0", "undefined"),
        ("1 + 1e-17 <= 1", "refuted"),
        ("0.1 + 0.2 <= 0.3", "proved"),
        ("0 <= N <= 1 |- N*S^2 <= S^2 + beta^2 + gamma^2", "proved"),
        ("Min(x, 1) <= 1/2 |- x <= 0", "refuted"),
        ("x^2*exp(-x^2) > 0", "refuted"),
        ("x > 1 |- x^a >= 1", "refuted"),
        ("-1 <= x <= 1 |- x^2 > 0", "refuted"),
        ("-1 <= x <= 1 |- x^2 < 0", "refuted"),
        ("x >= 0; 1/x < 0 |- x > 5", "undefined"),
        ("x > 0; 1/x < 0 |- x > 5", "vacuous"),
        ("s > 0 |- 0^s = 0", "proved"),
        ("x^0 = 1", "proved"),
        ("(-8)^(1/3) = -2", "undefined"),
        ("xlogx(0) = 0", "proved"),
    ],
)
def test_check_decides_rounding_and_domain_edge_cases(text, status):
    assert check_and_replay(text).status == status


def test_check_rejects_sympy_sum():
    k = sympy.Symbol("k", integer=True)
    with pytest.raises(TypeError, match="scalar"):
        cb.check(sympy.Eq(sympy.Sum(k, (k, 5, 2)), -7, evaluate=False))


def test_check_decides_claims_from_literature(pytestconfig):
    path = pytestconfig.rootpath / "tests" / "prover" / "claims.jsonl"
    for claim in map(json.loads, path.read_text().splitlines()):
        text = f"{';'.join(claim['given'])}|-{claim['claim']}"
        verdict = check_and_replay(text, " ".join(claim["integers"]))
        assert verdict.status == ("proved" if claim["truth"] else "refuted"), claim["id"]


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("x > 0 |- x*log(x) + 1/2 > exp(-3*x)/5", "x > 0 |- x*log(x) + 1/2 > exp(-3*x)/3"),
        ("T >= 1 |- log(T)^2 <= 4*T/E^2", "T >= 1 |- log(T)^2 < 4*T/E^2"),
        ("0<=a<=1; x>0; y>0 |- a*x + (1-a)*y > 0", "0<=a<=1; x>=0; y>0 |- a*x + (1-a)*y > 0"),
        ("x^2 + y^2 = 1 |- x + y <= sqrt(2)", "x^2 + y^2 = 1 |- x + y < sqrt(2)"),
        (
            "x>0; y>0; x != y |- (x - y)/log(x/y) <= (sqrt(x) + sqrt(y))^2/4",
            "x>0; y>0; x != y |- (x - y)/log(x/y) <= (sqrt(x) + sqrt(y))^2/4.001",
        ),
        ("x >= 1 |- x/2 <= floor(x)", "x >= 1 |- 0.501*x <= floor(x)"),
    ],
)
def test_check_proves_claim_and_refutes_mutant(true, false):
    assert (check_and_replay(true).status, check_and_replay(false).status) == ("proved", "refuted")


@pytest.mark.parametrize(
    ("text", "point", "sides"),
    [
        ("x > 0 |- x <= x^2", {"x": Fraction(1, 2)}, ("1/2", "1/4")),
        ("(7*x - 3)^2 >= 1e-30", {"x": Fraction(3, 7)}, ("1e-30", "0")),
        ("x > 0 |- log(x) < x/E", {"x": "E"}, ("1", "1")),
        ("x > 0; x^2 = 2 |- 1 < x < 1.4", {"x": "sqrt(2)"}, ("1.41421356237", "1.4")),
        ("1 + 1e-17 <= 1", {}, ("1.00000000000000001", "1")),
    ],
)
def test_refutation_reports_shrunk_counterexample_and_sides(text, point, sides):
    verdict = check_and_replay(text)
    assert (verdict.counterexample, verdict.sides) == (point, sides)
    assert all(sympy.sympify(str(a)).is_real for a in verdict.counterexample.values())


@pytest.mark.parametrize(("constant", "status"), [("12", "proved"), ("12.01", "refuted")])
def test_check_decides_separable_sum(constant, status):
    left, right = (" + ".join(term.format(i) for i in range(12)) for term in ("exp(x{})", "x{}"))
    assert check_and_replay(f"{left} >= {constant} + {right}").status == status


def test_integer_declaration_changes_status():
    assert (check_and_replay("n <= n^2", "n").status, check_and_replay("n <= n^2").status) == (
        "proved",
        "refuted",
    )
    assert check_and_replay("0 < n < 1 |- n = 5", "n").status == "vacuous"


def test_undefined_verdict_reports_subterm_at_feasible_point():
    verdict = check_and_replay("1/(3*x - 7) != 0; x > 1 |- log(x) > 0")
    assert (verdict.subterm, verdict.counterexample) == ("1/(3*x - 7)", {"x": Fraction(7, 3)})
    assert check_and_replay("log(x) > 0; x > 0 |- x > 1").status == "proved"


def test_replay_rejects_modified_status():
    texts = ["x <= x + 1", "x < 0", "1/x != 0", "x < 0; x > 1 |- x = 5"]
    certificates = [check_and_replay(text).certificate for text in texts]
    statuses = [certificate["status"] for certificate in certificates]
    assert statuses == ["proved", "refuted", "undefined", "vacuous"]
    for certificate in certificates:
        for status in set(statuses) - {certificate["status"]}:
            with pytest.raises(KernelError):
                cb.replay(certificate | {"status": status})


def test_verdict_is_truthy_only_if_proved():
    assert [bool(check_and_replay(text)) for text in ("1 < 2", "2 < 1", "2 < 1 |- 1 < 2")] == [
        1,
        0,
        0,
    ]


def test_explanation_describes_monotonicity_step():
    explanation = check_and_replay("x >= 0 |- x - x^2/2 <= log(1 + x)").explain()
    assert "From v = 0 to x" in explanation
    assert "derivative" in explanation
    assert r"\textbf{refuted:}" in check_and_replay("x_1 < 0")._repr_latex_()


def test_sympy_assumptions_become_hypotheses():
    x, n = sympy.Symbol("x", positive=True), sympy.Symbol("n", integer=True, nonnegative=True)
    verdict = cb.check(sympy.log(x) <= x - 1 + n**2 - n, ["x < n"], timeout=inf)
    assert verdict.status == "proved"
    assert verdict.hypotheses == ["n is an integer", "0 <= n", "0 < x", "x < n"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"claim": True},
        {"claim": sympy.log(1 + sympy.Rational(1, 10**10)) <= 0},
        {"claim": sympy.Symbol("x") + 1},
        {"claim": sympy.Symbol("x") < 0.1},
        {"claim": sympy.Symbol("p", prime=True) < 9},
        {"claim": None},
        {"claim": "n < 1", "integers": ["m"]},
        {"claim": "x < 1", "timeout": 0},
        {"claim": "x < 1", "timeout": "3"},
    ],
    ids=str,
)
def test_check_rejects_invalid_arguments(arguments):
    with pytest.raises((TypeError, ValueError)):
        cb.check(**arguments)


FERMAT = "a^3 + b^3 != c^3", ["a >= 1", "b >= 1", "c >= 1"], ["a", "b", "c"]


def test_timeout_stops_search_in_worker_thread(monkeypatch):
    clock = count()
    monkeypatch.setattr(api, "monotonic", lambda: next(clock))
    with ThreadPoolExecutor(1) as pool:
        verdict = pool.submit(cb.check, *FERMAT, timeout=100).result()
    assert next(clock) == 101
    assert (verdict.status, verdict.certificate) == ("unknown", None)
    assert "timeout" in str(verdict)
    slack, assignment = verdict.least_slack
    assert float(slack) == abs(
        int(assignment["a"]) ** 3 + int(assignment["b"]) ** 3 - int(assignment["c"]) ** 3
    )


def test_concurrent_checks_restore_global_state():
    before = ctx.prec, gc.isenabled()
    texts = [f"exp({k}*x) >= {c} + {k}*x" for k in range(2, 8) for c in ("1", "1.0001")]
    with ThreadPoolExecutor(4) as pool:
        assert [v.status for v in pool.map(check_and_replay, texts)] == ["proved", "refuted"] * 6
    assert (ctx.prec, gc.isenabled()) == before
