"""Count the claims that `check` decides, by group: python benchmarks/claim_groups.py CLAIMS.jsonl.

Each line of the file has an id, a claim, its hypotheses (`given`), its integer variables, its truth
value and, optionally, a group. The timeout is in CPU seconds, so that the counts do not depend on
the machine's load. Every certificate is replayed, outside the timed region.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import json
import statistics
from collections import Counter, defaultdict
from pathlib import Path
from time import process_time
from typing import Any
from unittest.mock import patch

import combband as cb

# "undefined" is for a claim with a term that has no value, such as asin(2), whatever its label.
OUTCOMES = ("decided", "unknown", "undefined", "rejected", "incorrect")


def measure_claim(claim: dict[str, Any], timeout: float) -> tuple[str, float]:
    """Return one of `OUTCOMES`, and the CPU seconds."""
    start = process_time()
    try:
        with patch("combband.prover.checker.api.monotonic", process_time):
            verdict = cb.check(claim["claim"], claim["given"], claim["integers"], timeout)
    except ValueError:
        return "rejected", process_time() - start
    seconds = process_time() - start
    if verdict.status == "unknown":
        return "unknown", seconds
    replayed = cb.replay(json.loads(json.dumps(verdict.certificate)))
    if verdict.status == replayed.status == "undefined":
        return "undefined", seconds
    expected_status = "proved" if claim["truth"] else "refuted"
    is_correct = verdict.status == replayed.status == expected_status
    return "decided" if is_correct else "incorrect", seconds


def main() -> None:
    """Print a Markdown row for each group."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--timeout", type=float, default=3, help="CPU seconds per claim")
    parser.add_argument("--group", action="append", help="run only this group; may be repeated")
    parser.add_argument("--verbose", action="store_true", help="print a line for each claim")
    options = parser.parse_args()
    results = defaultdict(list)
    for claim in map(json.loads, options.file.read_text(encoding="utf-8").splitlines()):
        group = claim.get("group", options.file.name)
        if options.group is None or group in options.group:
            outcome, seconds = measure_claim(claim, options.timeout)
            results[group].append((outcome, seconds))
            if options.verbose:
                print(f"{outcome:9} {seconds:5.2f} s  {claim['id']}", flush=True)
    print(f"| Group | Claims | {' | '.join(map(str.capitalize, OUTCOMES))} | Median |")
    print("| --- " * (len(OUTCOMES) + 3) + "|")
    for group, rows in results.items():
        counts = Counter(outcome for outcome, _ in rows)
        cells = " | ".join(str(counts[outcome]) for outcome in OUTCOMES)
        median = statistics.median(seconds for _, seconds in rows)
        print(f"| {group} | {len(rows)} | {cells} | {median:.3f} s |")


if __name__ == "__main__":
    main()
