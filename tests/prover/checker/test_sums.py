"""`check` decides claims about sums, products and maxima of symbolic length."""

import json
import subprocess
import sys
from fractions import Fraction
from itertools import accumulate, count, pairwise
from math import inf

import pytest

import combband as cb
from combband.prover.checker import api

DISTRIBUTION = "K >= 1; p[i] > 0; sum(p[i], i=1..K) = 1"
TWO_DISTRIBUTIONS = f"{DISTRIBUTION}; q[i] > 0; sum(q[i], i=1..K) = 1"


def check_text(text, timeout=inf):
    given, _, claim = text.rpartition("|-")
    return cb.check(claim, filter(None, given.split(";")), timeout=timeout)


def check_and_replay(text):
    """Check `hypothesis; hypothesis |- conclusion` with no timeout, and replay its certificate."""
    verdict = check_text(text)
    replayed = cb.replay(json.loads(json.dumps(verdict.certificate)))
    assert (replayed.status, replayed.statement) == (verdict.status, verdict.statement)
    assert (replayed.hypotheses, replayed.assumes) == (verdict.hypotheses, [])
    return verdict


@pytest.mark.parametrize(
    ("text", "explanation"),
    [
        ("|- sum(a[t]^2, t=1..T) >= 0", "algebra"),
        ("T >= 0 |- sum(1/sqrt(t), t=1..T) <= 2*sqrt(T)", "By induction"),
        ("T >= 1 |- sum(1/t^2, t=1..T) < 2", "comparison with an integral"),
        ("1 <= m <= T |- sum(1/t, t=m+1..T) <= log(T/m)", "By induction"),
        ("n >= 0; x < 1 |- sum(x^t, t=0..n) = (1 - x^(n + 1))/(1 - x)", "By induction"),
        ("T >= 1; 0 < g < 1 |- sum(t*g^t, t=1..T) <= g/(1 - g)^2", "By telescoping"),
        ("T >= 1 |- sum(1/sqrt(T - t + 1), t=1..T) = sum(1/sqrt(t), t=1..T)", "Use sum"),
        ("T >= 1; 0 < g < 1; 0 <= r[t] <= 1 |- sum(g^t*r[t], t=1..T) <= 1/(1 - g)", "Sum "),
        ("T >= 1; a[t] >= 0 |- sum(a[t]/(1 + sum(a[s], s=1..t))^2, t=1..T) <= 1", "telescoping"),
        ("T >= 2 |- product(1 - 1/t^2, t=2..T) >= 1/2", "By induction"),
        ("n >= 1; x[i] > 0 |- product(x[i], i=1..n)^(1/n) <= sum(x[i], i=1..n)/n", "Use product"),
        (f"{DISTRIBUTION} |- sum(p[i]*log(1/p[i]), i=1..K) <= log(K)", "tangent-line"),
        (f"{TWO_DISTRIBUTIONS} |- sum(p[i]*log(p[i]/q[i]), i=1..K) >= 0", "tangent-line"),
        (
            "K >= 1; sum(x[i]^2, i=1..K) = 1; sum(y[i]^2, i=1..K) = 4 "
            "|- sum(x[i]*y[i], i=1..K)^2 <= 4",
            "Cauchy-Schwarz",
        ),
        ("K >= 1 |- max(x[i], i=1..K) <= log(sum(exp(x[i]), i=1..K))", "By induction"),
        (
            "K >= 1; p[i] >= 0; sum(p[i], i=1..K) = 1 "
            "|- log(sum(p[i]*exp(x[i]), i=1..K)) >= sum(p[i]*x[i], i=1..K)",
            "tangent-line",
        ),
        (
            f"{DISTRIBUTION} |- max(p[i], i=1..K) <= 1",
            "attained",
        ),
        (
            "T >= 1; 0 <= a[t] <= 1 |- sum(a[t]*product(1 - a[s], s=1..t - 1), t=1..T) <= 1",
            "telesc",
        ),
        ("T >= 1; a[t + 1] <= a[t] |- T*a[T] <= sum(a[t], t=1..T)", "Sum "),
        ("T >= 1; D[t] >= 0; r[t] <= D[t] - D[t + 1] |- sum(r[t], t=1..T) <= D[1]", "hypothesis"),
        (
            "T >= 1; 0 <= D[t] <= B; 0 < h[t + 1] <= h[t] "
            "|- sum((D[t] - D[t + 1])/h[t], t=1..T) <= B/h[T]",
            "By induction",
        ),
        (
            "T >= 1; V[1] > 0; V[t + 1] = V[t] + x[t]^2 "
            "|- sum(x[t]^2/V[t + 1], t=1..T) <= log(V[T + 1]/V[1])",
            "By induction",
        ),
        ("T >= 1; u[t] <= 1 + sum(u[s], s=1..t - 1) |- u[T] <= 2^(T - 1)", "it suffices"),
        ("T >= 1 |- sum(sum(a[s], s=1..t), t=1..T) = sum((T - s + 1)*a[s], s=1..T)", "induction"),
    ],
)
def test_check_proves_claim_for_every_length(text, explanation):
    verdict = check_and_replay(text)
    assert (verdict.status, verdict.notes) == ("proved", ())
    assert explanation in verdict.explain().partition("\nproof")[2]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("|- sum(1, t=1..T) = T", "refuted"),  # the sum is 0 at T = -1
        ("T >= 0; a[t] > 0 |- sum(a[t], t=1..T) > 0", "refuted"),
        ("T >= 100 |- sum(1/t, t=1..T) <= 5", "refuted"),
        ("T >= 1 |- product(1 + 1/t, t=1..T) <= 50", "refuted"),
        ("K >= 1 |- max(x[i], i=1..K) <= sum(x[i], i=1..K)", "refuted"),
        ("T >= 1; a[t] > 0; a[t + 1] <= a[t]/2 |- sum(a[t], t=1..T) <= 3*a[1]/2", "refuted"),
        ("T >= 1; a[t] = 1/t |- sum(a[t], t=1..T) <= 2", "refuted"),
        ("|- sum(1/t, t=1..T) <= 1 + log(T)", "undefined"),
        ("T >= 0 |- max(x[i], i=1..T) >= x[1]", "undefined"),
        ("T >= 1 |- sum(1/(t - 3), t=1..T) <= T", "undefined"),
        ("K >= 1; p[i] >= 0 |- sum(p[i]*log(p[i]), i=1..K) >= -K", "undefined"),
        ("T >= 1; a[t] > 1; a[t] < 0 |- sum(a[t], t=1..T) <= 0", "vacuous"),
        ("K >= 1; p[i] > 0; sum(p[i], i=1..K) = 0 |- K <= 3", "vacuous"),
    ],
)
def test_check_finds_fault_in_claim(text, status):
    assert check_and_replay(text).status == status


def test_long_counterexample_matches_exact_arithmetic():
    verdict = check_and_replay("T >= 1 |- sum(1/t^2, t=1..T) <= 1.63")
    length = int(verdict.counterexample["T"])
    total = sum(Fraction(1, t * t) for t in range(1, length + 1))
    assert total > Fraction("1.63")
    assert float(verdict.sides[0]) == pytest.approx(float(total), abs=1e-10)


def test_counterexample_lists_entries_that_falsify_claim():
    verdict = check_and_replay(
        "T >= 1; 0 <= x[t] <= x[t + 1] "
        "|- sum(x[t]/(1 + sum(x[s], s=1..t - 1)), t=1..T) <= sum(x[t], t=1..T)/2 + 1"
    )
    length, entries = int(verdict.counterexample["T"]), verdict.counterexample["x"]
    assert all(0 <= a <= b for a, b in pairwise(entries))
    used = entries[:length]
    left = sum(x / (1 + total - x) for x, total in zip(used, accumulate(used), strict=True))
    assert left > sum(used) / 2 + 1
    assert verdict.to_json()["counterexample"]["x"] == list(map(str, entries))
    assert f"x = [{', '.join(map(str, entries))}]" in str(verdict)


def test_counterexample_states_tail_that_is_not_constant():
    verdict = check_and_replay("T >= 1; a[1] = 1; a[t + 1] = 3*a[t] |- sum(a[t], t=1..T) <= 10")
    entries = verdict.counterexample["a"]
    assert entries == [3**k for k in range(len(entries))]
    assert verdict.to_json()["tails"] == {"a": f"{entries[-1]}*3**(i - {len(entries)})"}
    assert f"For i > {len(entries)}, a[i] = " in str(verdict)


def test_counterexample_with_two_indices_has_rows():
    verdict = check_and_replay(
        "T >= 1; K >= 1 |- sum(max(g[t, i], i=1..K), t=1..T) <= max(sum(g[t, i], t=1..T), i=1..K)"
    )
    values = verdict.counterexample
    rows = [row[: int(values["K"])] for row in values["g"][: int(values["T"])]]
    assert sum(map(max, rows)) > max(map(sum, zip(*rows, strict=True)))


def test_counterexample_names_entry_before_index_one():
    verdict = check_and_replay("T >= 1; r[t] <= 1 |- sum(r[t], t=0..T) <= T + 1")
    assert verdict.counterexample["r[0]"] > 1
    assert "from index 1 only" in str(verdict)


def test_entries_that_no_infinite_sequence_extends_do_not_refute(monkeypatch):
    # Every finite prefix can satisfy the hypotheses, but no infinite sequence can.
    clock = count()
    monkeypatch.setattr(api, "monotonic", lambda: next(clock))
    verdict = check_text("T >= 1; a[t] > 0; a[t + 1] <= a[t] - 1 |- sum(a[t], t=1..T) <= 1", 300)
    assert verdict.status in ("unknown", "vacuous")


def test_best_constant_brackets_claim_about_sums():
    result = cb.find_best_constant("sum(t, t=1..T) <= C*T^2", "C", ["T >= 1"], timeout=600)
    assert result.value == 1
    assert result.refutation.status == "refuted"


def test_sums_are_checked_without_sympy():
    code = (
        "import sys, combband as cb;"
        "assert cb.check('sum(1/t, t=1..T) <= T', 'T >= 0', timeout=600).explain();"
        "assert 'sympy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
