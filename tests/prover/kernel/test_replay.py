"""A certificate replays to its summary, or raises KernelError."""

import json
import subprocess
import sys
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from random import Random

import pytest

from combband.prover.kernel import constructors as s
from combband.prover.kernel import replay as replay_module
from combband.prover.kernel import rules
from combband.prover.kernel.budget import KernelError, LimitExceededError
from combband.prover.kernel.constructors import ONE, ZERO, le, lt
from combband.prover.kernel.judgement import Judgement, Statement
from combband.prover.kernel.replay import replay
from combband.prover.kernel.terms import apply_function, make_definition, make_term
from combband.prover.syntax.certificate_writer import serialise_certificate

from .term_generators import (
    TWO,
    build_aggregate,
    build_judgement,
    f,
    i,
    make_rational,
    n,
    prove_by_normalisation,
    x,
)

SUMMARY = ["status", "statement", "hypotheses", "definitions", "assumes", "counterexample"]


def build_proved_judgement():
    """Return a judgement with a hypothesis, a definition, a binder, a citation and a ball step."""
    given, total = (
        lt(ZERO, x),
        make_definition("S", build_aggregate("sum", i, ONE, n, s.power(apply_function(f, i), TWO))),
    )
    facts = [rules.assume(given), rules.cite("Squares", le(ZERO, total))]
    facts.append(rules.ball(lt(make_rational(3), make_term("pi")), [], 64))
    goal = lt(make_rational(3), s.add(x, total, make_term("pi")))
    theorem = rules.discharge(given, rules.linear(goal, [ONE] * 3, facts))
    return Judgement(Statement((given,), goal), theorem)


def build_refuted_judgement():
    return Judgement(
        Statement((lt(ZERO, x),), le(x, s.mul(x, x))), prove_by_normalisation(s.TRUE), {x: s.HALF}
    )


PROVED, REFUTED = (
    json.loads(json.dumps(serialise_certificate(judgement_factory())))
    for judgement_factory in (build_proved_judgement, build_refuted_judgement)
)


@pytest.mark.parametrize("judgement_factory", [build_proved_judgement, build_refuted_judgement])
def test_certificate_round_trip_preserves_judgement(judgement_factory):
    judgement = judgement_factory()
    replayed = replay(json.loads(json.dumps(serialise_certificate(judgement))))
    assert (replayed.claim, replayed.witness) == (judgement.claim, judgement.witness)
    assert replayed.proof.assumes == judgement.proof.assumes


def test_replay_accepts_stored_format_1_certificates():
    """Users keep certificates, so these files must never be regenerated."""
    stored = [json.loads(p.read_bytes()) for p in Path(__file__).with_name("format1").iterdir()]
    assert {replay(c).status for c in stored} == {"proved", "refuted", "undefined", "vacuous"}
    assert {step[0] for c in stored for step in c["steps"]} == set(rules.RULES)


def test_replay_accepts_proof_deeper_than_recursion_limit():
    theorem = prove_by_normalisation(le(x, x))
    for _ in range(3000):
        theorem = rules.convert(theorem, le(x, x))
    assert replay(serialise_certificate(build_judgement(theorem))).statement == "x <= x"


def test_replay_does_not_import_sympy():
    script = (
        "import json, sys; from combband import replay; "
        "print(replay(json.load(sys.stdin)).statement, {'sympy', 'mpmath'} & set(sys.modules))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=json.dumps(PROVED), text=True
    )
    assert output.strip() == "3 < x + S + pi set()"


@pytest.mark.parametrize("key", PROVED)
def test_replay_rejects_missing_or_modified_field(key):
    for original, other in ((PROVED, REFUTED), (REFUTED, PROVED)):
        with pytest.raises(KernelError):
            replay({name: value for name, value in original.items() if name != key})
        candidates = (other[key], None, [], {}, "", "1 <= 0", True, 1.0, -1, 10**9, [[]])
        replacements = [v for v in candidates if json.dumps(v) != json.dumps(original[key])]
        assert len(replacements) >= 9
        for value in replacements:
            with pytest.raises(KernelError):
                replay({**original, key: value})


def test_replay_rejects_invalid_proof_with_consistent_summary():
    number = ["number", "3"]
    stronger = deepcopy(PROVED) | {"statement": "4 < x + S + pi"}
    stronger["terms"][stronger["terms"].index(number)][1] = "4"
    with pytest.raises(KernelError, match="does not prove"):
        replay(stronger)


def generate_json_positions(data):
    for k, part in enumerate(data):
        yield data, k
        if isinstance(part, list):
            yield from generate_json_positions(part)


@pytest.mark.parametrize("original", [PROVED, REFUTED], ids=["proved", "refuted"])
def test_mutated_certificate_is_rejected_or_has_same_summary(original):
    rng, accepted_count = Random(0), 0
    invalid_values = [
        None,
        True,
        0.5,
        -1,
        2**70,
        "",
        "#0",
        "1/0",
        "\0",
        "\ud800",
        [],
        [[]],
        {},
        "int",
        "prop",
    ]
    operator_names = [
        *rules.RULES,
        "lambda",
        "apply",
        "forall",
        "named",
        "var",
        "sum",
        "if",
        "and",
        "pow",
    ]
    for _ in range(1500):
        mutant = json.loads(json.dumps(original))
        for _ in range(rng.randint(1, 2)):
            row, k = rng.choice(
                [
                    *generate_json_positions(mutant["terms"]),
                    *generate_json_positions(mutant["steps"]),
                ]
            )
            new = deepcopy(
                rng.choice(rng.choice([invalid_values, operator_names, range(25), range(25)]))
            )
            row[k : k + 1] = rng.choice([[new], [new], [new], [], [row[k], new]])
        with suppress(KernelError):
            judgement = replay(mutant)
            assert all(getattr(judgement, key) == original[key] for key in SUMMARY)
            accepted_count += 1
    assert 0 < accepted_count < 200


def build_doubling_rows(op, count, first):
    return [[op, k, k] for k in range(first, first + count)]


def build_certificate(terms, steps=(("conjoin", []),)):
    last = len(terms) - 1
    steps = json.loads(json.dumps(steps))
    return PROVED | {"terms": terms, "steps": steps, "given": [], "conclusion": last, "proof": 0}


X, LE = ["var", "x", "real"], ["le", 0, 0]
# Six sums of 31 terms each, one inside another, over a term that needs all of their indices.
UNROLLED_SUMS = [
    *(["var", f"i{k}", "int"] for k in range(6)),
    *(["number", "0"], ["number", "30"], ["add", *range(6)], ["log", 8]),
    *(row for k in range(6) for row in (["lambda", k, 9 + 2 * k], ["sum", 6, 7, 10 + 2 * k])),
]
OVERSIZED = {
    "depth": build_certificate([X, *(["exp", k] for k in range(1000))]),
    "digits": build_certificate([["number", "9" * 10**6]]),
    "name": build_certificate([["var", "x" * 10**6, "real"]]),
    "degree": build_certificate([X, ["number", "1000000000"], ["pow", 0, 1], ["le", 0, 2]]),
    "squares": build_certificate(
        [["number", "3"], *build_doubling_rows("mul", 100, 0), ["le", 0, 100]]
    ),
    "text": build_certificate([X, *build_doubling_rows("add", 100, 0), ["le", 100, 100]]),
    "conjunctions": build_certificate(
        [["pi"], ["number", "4"], ["le", 0, 1], *build_doubling_rows("and", 100, 2)],
        [("ball", 102, [], 64)],
    ),
    "sums": build_certificate([*UNROLLED_SUMS, ["le", 0, 21]]),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_certificate_error_states_limit(name, monkeypatch):
    monkeypatch.setattr(replay_module, "BASE_BUDGET", 200_000)
    with pytest.raises(KernelError, match=r"at most|only up to"):
        replay(OVERSIZED[name])


def test_replay_restores_budget_after_limit_error(monkeypatch):
    monkeypatch.setattr(replay_module, "BASE_BUDGET", 0)
    monkeypatch.setattr(replay_module, "BUDGET_PER_ROW", 1)
    with pytest.raises(LimitExceededError, match="units of work"):
        replay(PROVED)
    assert build_proved_judgement().status == "proved"


def test_error_message_does_not_expand_shared_subterms():
    terms = [X, *build_doubling_rows("add", 100, 0), LE]
    with pytest.raises(KernelError, match="Only a variable"):
        replay(build_certificate(terms, [("assume", 101), ("instantiate", 0, [100], [0])]))


def test_replay_rejects_power_tower_and_cyclic_sort():
    tower = [["number", "9"], *(["pow", 0, k] for k in range(20)), ["floor", 20], ["le", 21, 0]]
    with pytest.raises(KernelError):
        replay(build_certificate(tower, [("ball", 22, [], 20_000)]))
    sort = ["int"]
    sort.append(sort)
    with pytest.raises(KernelError, match="malformed"):
        replay(build_certificate([["var", "f", sort]]))
