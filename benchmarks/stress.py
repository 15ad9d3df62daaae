"""Compare `project` with `certify` on structured inputs: python benchmarks/stress.py [COUNT]."""

import argparse
import time
from collections import Counter

import mpmath
import numpy as np
from structured_inputs import FAMILIES, generate_action_set, generate_arguments

import combband as cb
from combband.potentials import POTENTIALS


def run_trial(seed: int, method: str, families: list[str]) -> tuple[str, str, bool]:
    """Return the family, the potential and whether Arb was needed, or raise on any failure."""
    rng = np.random.default_rng(seed)
    family, potential = str(rng.choice(families)), str(rng.choice(list(POTENTIALS)))
    actions = generate_action_set(rng, family)
    _, arguments = generate_arguments(rng, actions, potential)
    if rng.random() < 0.3:
        arguments["start"] = cb.project(actions, **generate_arguments(rng, actions, potential)[1])
    projection = cb.project(actions, method=method, **arguments)
    certificate, is_relative = projection.certify(20), potential != "euclidean"
    with mpmath.workdps(40):
        bounds = zip(projection.x.tolist(), certificate.lower, certificate.upper, strict=True)
        for index, (x, lower, upper) in enumerate(bounds):
            error = max(lower - x, x - upper) / (max(upper, 1e-300) if is_relative else 1)
            if not error <= projection.error_bound <= 1e-11:
                raise AssertionError(f"x[{index}] errs by {float(error):.1e}, past {projection!r}.")
            if is_relative and upper > 0:
                expected = float(mpmath.log(+upper))  # rounded first: mpmath errs just above 1/4
                if not abs(projection.log_x[index] - expected) <= 2e-11 * max(1, -expected):
                    raise AssertionError(f"log_x[{index}] is not {expected}.")
    if len(projection.decompose()[0]) > actions.d + 1:
        raise AssertionError("The decomposition has more than d + 1 actions.")
    return family, potential, projection.solution.is_refined


def main() -> None:
    """Run the trials, print the share that reached Arb, and exit with 1 if any trial fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=3000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=np.inf, help="a limit on CPU time")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--families", nargs="+", default=FAMILIES, choices=FAMILIES)
    options = parser.parse_args()
    counts, arb_counts, failure_count = Counter(), Counter(), 0
    for seed in range(options.first_seed, options.first_seed + options.count):
        if (start_time := time.process_time()) > options.seconds:
            break
        try:
            family, potential, is_refined = run_trial(seed, options.method, options.families)
        except (AssertionError, cb.ProjectionError) as failure:
            failure_count += 1
            print(f"seed {seed}: {failure!r}", flush=True)
        else:
            counts[family, potential] += 1
            arb_counts[family, potential] += is_refined
        if (seconds := time.process_time() - start_time) > 5:
            print(f"seed {seed} took {seconds:.0f} s, including any compilation", flush=True)
    print(f"| Reached Arb | {' | '.join(POTENTIALS)} |\n" + "| --- " * (len(POTENTIALS) + 1) + "|")
    for family in options.families:
        shares = (arb_counts[family, p] / max(counts[family, p], 1) for p in POTENTIALS)
        print(f"| {family} | {' | '.join(f'{share:.0%}' for share in shares)} |")
    print(f"{failure_count} failures in {counts.total() + failure_count} inputs")
    raise SystemExit(failure_count > 0)


if __name__ == "__main__":
    main()
