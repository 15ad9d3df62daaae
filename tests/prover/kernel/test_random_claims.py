"""Every judgement from `check` or from a mutated certificate holds at sample points."""

import json
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from itertools import count, product
from random import Random

import pytest

import combband as cb
from combband.prover.checker import api
from combband.prover.kernel import replay
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.terms import INT

from .reference_evaluator import InconclusiveSampleError, evaluate_reference

REALS = [Fraction(text) for text in ("-3", "-1/2", "0", "1/1000", "1/2", "1", "7/3")]
EXPRESSION_TEMPLATES = [
    *("({a} + {b})", "({a} - {b})", "{a}*{b}", "{a}/({b})", "({a})^2", "sqrt({a})", "log({a})"),
    *("exp({a}/3)", "log(1 + ({a})^2)", "|{a}|", "Max({a}, {b})", "floor({a})", "tanh({a})"),
]
HYPOTHESES = ["x > 0", "x >= 0", "y > 0", "x <= 1", "x < y", "n >= 1", "x*y = 1", "y != 0", "x < n"]


def generate_expression(rng, depth):
    if depth == 0:
        return rng.choice(["x", "x", "y", "n", "1", "2"])
    a, b = generate_expression(rng, depth - 1), generate_expression(rng, rng.randrange(depth))
    return rng.choice(EXPRESSION_TEMPLATES).format(a=a, b=b)


def generate_claim(rng):
    """Return arguments for `check`. The sides often share a subterm, so many claims are true."""
    a, b = generate_expression(rng, 2), generate_expression(rng, 1)
    other = rng.choice([b, f"{a} + {b}", f"{a} + {b}", f"Max({a}, {b})"])
    claim = f"{a} {rng.choice(['<=', '<=', '<', '=='])} {other}"
    given = rng.sample(HYPOTHESES, rng.randint(0, 4))
    return claim, given, ["n"] * ("n" in f"{claim}{given}".replace("tanh", ""))


def assert_judgement_at_samples(judgement):
    """Check `judgement` with the reference evaluator, and return the number of points checked."""
    formula, witness = judgement.claim.formula, judgement.witness
    variables = sorted(formula.free, key=lambda v: v.data)
    if witness is None:
        grid = product(*(range(-1, 3) if v.sort == INT else REALS for v in variables))
        points = [dict(zip(variables, values, strict=True)) for values in grid]
    else:
        points = [{v: evaluate_reference(witness[v], {}) for v in variables}]
    point_count = 0
    for assignment in points:
        with suppress(InconclusiveSampleError):
            if judgement.status == "vacuous":
                assert not all(
                    evaluate_reference(p, assignment) for p in judgement.claim.hypotheses
                ), assignment
            elif judgement.status == "undefined":
                assert not evaluate_reference(build_definedness_condition(formula), assignment), (
                    assignment
                )
            else:
                assert evaluate_reference(build_definedness_condition(formula), assignment), (
                    assignment
                )
                assert evaluate_reference(formula, assignment) == (judgement.status == "proved"), (
                    assignment
                )
            point_count += 1
    return point_count


def mutate_certificate(certificate, rng):
    """Return a copy with one number, operator or reference replaced by another of its type."""
    copy = json.loads(json.dumps(certificate))
    if rng.random() < 0.2:
        copy["status"] = rng.choice(["proved", "refuted", "undefined", "vacuous"])
        copy["given"] = [row for row in copy["given"] if rng.random() < 0.7]
        return copy
    table = copy[rng.choice(["terms", "terms", "steps"])]
    position = rng.randrange(len(table))
    row = table[position]
    if row[0] == "number":
        row[1] = str(Fraction(row[1]) + rng.choice([-1, 1, Fraction(1, 1000)]))
    elif reference_indices := [k for k, item in enumerate(row) if type(item) is int]:
        operator_swaps = {
            "le": "lt",
            "lt": "le",
            "eq": "le",
            "add": "mul",
            "exp": "log",
            "log": "exp",
        }
        if row[0] in operator_swaps and rng.random() < 0.5:
            row[0] = operator_swaps[row[0]]
        else:
            row[rng.choice(reference_indices)] = rng.randrange(max(position, 1))
    return copy


@pytest.mark.parametrize("seed", range(3))
def test_judgements_match_reference_evaluator(seed, monkeypatch):
    clock = count()  # a deadline in counted work is the same on every machine
    monkeypatch.setattr(api, "monotonic", lambda: next(clock))
    # A forger would rewrite the summary to match, so the proof alone must be rejected.
    monkeypatch.setattr(replay, "SUMMARY_KEYS", ("status",))
    rng, checked_counts, accepted_mutant_count = Random(seed), Counter(), 0
    for _ in range(30):
        verdict = cb.check(*generate_claim(rng), timeout=150)
        assert "rejected" not in str(verdict)
        if verdict.certificate:
            checked_counts[verdict.status] += (
                assert_judgement_at_samples(cb.replay(verdict.certificate)) > 0
            )
            for _ in range(15):
                with suppress(KernelError):
                    mutant = cb.replay(mutate_certificate(verdict.certificate, rng))
                    if (mutant.claim, mutant.status) != (verdict.claim, verdict.status):
                        accepted_mutant_count += assert_judgement_at_samples(mutant) > 0
    assert all(checked_counts[status] for status in ("proved", "refuted", "undefined"))
    assert checked_counts.total() >= 20
    assert accepted_mutant_count  # some mutations give a different claim with a valid proof
