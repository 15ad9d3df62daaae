"""Compare `check` with z3: python benchmarks/inequalities.py [CLAIMS.jsonl ...] [--timeout S].

Each line of a file has an id, a claim, its hypotheses, its integer variables and its truth value.
Formulas may be in LaTeX, and --kind selects the lines with that `kind`. A claim that a solver
cannot read is undecided.
Every certificate is replayed, outside the timed region. z3 has no exp or log, so they are encoded
as uninterpreted functions with tangent bounds and monotonicity axioms; a z3 model therefore counts
as a refutation only for an algebraic claim.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import json
import multiprocessing
import operator
import statistics
import time
from collections.abc import Callable
from functools import reduce
from itertools import permutations
from pathlib import Path
from typing import Any

import z3

import combband as cb
from combband.prover.checker.claim_input import build_statement
from combband.prover.kernel.terms import INT, REAL, Term, get_head_definition, unfold_definition

ROOT = Path(__file__).parents[1]
DEFAULT_CLAIM_FILES = [ROOT / "tests/prover/claims.jsonl", ROOT / "benchmarks/fresh_claims.jsonl"]
type ClaimRecord = dict[str, Any]
Z3_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": z3.Sum,
    "mul": z3.Product,
    "le": operator.le,
    "lt": operator.lt,
    "eq": operator.eq,
    "and": z3.And,
    "implies": z3.Implies,
    "if": z3.If,
    "floor": lambda a: z3.ToReal(z3.ToInt(a)),
}


class Z3Translator:
    """Translates kernel terms to z3, and collects axioms for the functions that z3 lacks."""

    def __init__(self) -> None:
        self.axioms: list[Any] = []
        self.is_exact = True
        self.exp_points: dict[str, tuple[Any, Any]] = {}  # points (u, exp(u))

    def declare_uninterpreted(self, name: str, argument: Any) -> Any:
        """Return a variable for `name`(`argument`), where `name` is "exp" or "log"."""
        self.is_exact = False
        value = z3.Real(f"{name}({argument.sexpr()})")
        u, v = self.exp_points[str(value)] = (
            (argument, value) if name == "exp" else (value, argument)
        )
        self.axioms += [v > 0, v >= 1 + u, v * (1 - u) <= 1, (u == 0) == (v == 1)]
        return value

    def list_monotonicity_axioms(self) -> list[Any]:
        """Return the strict monotonicity of exp, instantiated at each pair of its points."""
        points = self.exp_points.values()
        return [(u < w) == (v < z) for (u, v), (w, z) in permutations(points, 2)]

    def translate_power(self, base: Any, exponent: Term) -> Any:
        """Return the z3 expression for `base` raised to `exponent`."""
        if exponent.op != "number":
            self.is_exact, y = False, self.translate_term(exponent)
            # log is undefined at 0, so the axioms use 1 in place of a nonpositive base.
            positive = self.declare_uninterpreted(
                "exp", y * self.declare_uninterpreted("log", z3.If(base > 0, base, 1))
            )
            return z3.If(base > 0, positive, z3.If(z3.And(base == 0, y > 0), 0, z3.FreshReal()))
        p, q = exponent.data
        if q > 1:
            root = z3.Real(f"root{q}({base.sexpr()})")
            self.axioms += [root >= 0, z3.Product([root] * q) == base]
            base = root
        product = reduce(operator.mul, [base] * abs(p), z3.RealVal(1))
        return product if p >= 0 else 1 / product

    def translate_term(self, term: Term) -> Any:
        """Return the z3 expression for `term`."""
        if get_head_definition(term):
            return self.translate_term(unfold_definition(term))
        if term.op == "number":
            return z3.Q(*term.data)
        if term.op == "var":
            return z3.ToReal(z3.Int(term.data)) if term.sort == INT else z3.Real(term.data)
        if term.op == "pi":
            self.is_exact, pi = False, z3.Real("pi")
            self.axioms += [pi > z3.Q(314159, 10**5), pi < z3.Q(314160, 10**5)]
            return pi
        if term.op == "pow":
            return self.translate_power(self.translate_term(term.args[0]), term.args[1])
        args = [self.translate_term(a) for a in term.args]
        return (
            Z3_OPERATORS[term.op](*args)
            if term.op in Z3_OPERATORS
            else self.declare_uninterpreted(term.op, *args)
        )


def has_binder(term: Term) -> bool:
    """Return whether `term`, with its definitions unfolded, has a sum or a quantifier."""
    if get_head_definition(term):
        return has_binder(unfold_definition(term))
    return term.op == "lambda" or any(map(has_binder, term.args))


def solve_with_z3(claim: ClaimRecord) -> str:
    """Return z3's status for `claim`: "proved", "refuted" or "unknown"."""
    translator, solver = Z3Translator(), z3.Solver()
    try:
        formula = build_statement(claim["claim"], claim["given"], claim["integers"]).formula
    except ValueError:
        return "unknown"
    if any(v.sort not in (INT, REAL) for v in formula.free) or has_binder(formula):
        return "unknown"
    formula = translator.translate_term(formula)
    solver.add(z3.Not(formula), *translator.axioms, *translator.list_monotonicity_axioms())
    result = solver.check()
    if result == z3.unsat:
        return "proved"
    return "refuted" if result == z3.sat and translator.is_exact else "unknown"


def time_z3(claim: ClaimRecord, timeout: float) -> tuple[str, float]:
    """Return z3's status and seconds. It runs in a subprocess, as it can exceed its own timeout."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        start = time.perf_counter()
        try:
            status = pool.apply_async(solve_with_z3, [claim]).get(timeout)
        except multiprocessing.TimeoutError:
            status = "unknown"
        return status, time.perf_counter() - start


def time_combband(claim: ClaimRecord, timeout: float) -> tuple[str, float]:
    """Return the status and seconds of `check`, after replaying its certificate."""
    start = time.perf_counter()
    try:
        verdict = cb.check(claim["claim"], claim["given"], claim["integers"], timeout)
    except ValueError:
        return "unknown", time.perf_counter() - start
    seconds = time.perf_counter() - start
    if verdict.certificate:
        replayed = cb.replay(json.loads(json.dumps(verdict.certificate)))
        if (replayed.status, replayed.statement) != (verdict.status, verdict.statement):
            raise RuntimeError(f"The certificate of {claim['id']} replays to a different verdict.")
    return verdict.status, seconds


def format_result_row(
    name: str, claims: list[ClaimRecord], results: list[tuple[str, float]]
) -> str:
    """Return a Markdown row of one solver's status counts and times."""
    expected_statuses = ["proved" if claim["truth"] else "refuted" for claim in claims]
    pairs = [
        (expected, status) for expected, (status, _) in zip(expected_statuses, results, strict=True)
    ]
    counts = [f"{pairs.count((k, k))}/{expected_statuses.count(k)}" for k in ("proved", "refuted")]
    incorrect_count = sum(status not in (expected, "unknown") for expected, status in pairs)
    times = [seconds for _, seconds in results]
    return (
        f"| {name} | {counts[0]} | {counts[1]} | {incorrect_count} "
        f"| {statistics.median(times):.2f} s | {max(times):.2f} s |"
    )


def main() -> None:
    """Print a row for each claim file and solver."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=DEFAULT_CLAIM_FILES)
    parser.add_argument("--timeout", type=float, default=3, help="seconds per claim")
    parser.add_argument("--kind", help="such as scalar or sum")
    parser.add_argument("--no-z3", action="store_true", help="skip z3, which has no sums")
    options = parser.parse_args()
    print("| Claims | Proved | Refuted | Incorrect | Median | Maximum |\n" + "| --- " * 6 + "|")
    for path in options.files:
        claims = [json.loads(line) for line in path.read_text().splitlines()]
        claims = [claim for claim in claims if options.kind in (None, claim.get("kind"))]
        solvers = [("combband", time_combband), *[("z3", time_z3)] * (not options.no_z3)]
        for name, solve in solvers:
            results = [solve(claim, options.timeout) for claim in claims]
            print(format_result_row(f"{path.name}, {name}", claims, results), flush=True)


if __name__ == "__main__":
    main()
