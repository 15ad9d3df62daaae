"""Time `project` on matchings against POT's Sinkhorn: python benchmarks/sinkhorn.py [SIZE ...].

POT uses the largest stopping threshold at which every entry has relative error at most 1e-11
against combband's certified enclosure, and its log-domain method only if the standard one
overflows. Each result is CPU time on one thread: the minimum of a few repeats for each point, then
the median over points. Both solvers map log y to the matrix x. For a rectangular size, such as
40x50, POT solves a partial transport problem by Dykstra's method.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import math
import statistics
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import ot
from ot.partial import entropic_partial_wasserstein

import combband as cb

SIZES, POINT_COUNT, MAX_ITERATIONS = ("10x10", "50x50", "200x200"), 3, 5_000
STANDARD_DEVIATIONS = {"sigma=1": 1, "sigma=3": 3, "sigma=10": 10}


def measure_milliseconds(call: Callable[[], object]) -> float:
    """Return the minimum CPU time of seven calls."""
    return 1e3 * min(timeit.repeat(call, timer=time.process_time, repeat=7, number=1))


def compute_relative_error(x: np.ndarray, reference: np.ndarray) -> float:
    """Return the maximum entrywise relative error of `x`."""
    return float(np.max(np.abs(x.ravel() / reference - 1)))


def time_pot(log_y: np.ndarray, reference: np.ndarray) -> float:
    """Return POT's time to reach error 1e-11, or inf if it does not within MAX_ITERATIONS."""
    n, k = log_y.shape
    problem = np.ones(n), np.ones(k), -log_y, 1.0
    solvers = [partial(ot.sinkhorn, *problem, method) for method in ("sinkhorn", "sinkhorn_log")]
    for solver in solvers if n == k else [partial(entropic_partial_wasserstein, *problem, n)]:
        solve = partial(solver, numItermax=MAX_ITERATIONS)
        if np.isfinite(attained_error := compute_relative_error(solve(stopThr=1e-14), reference)):
            break  # the log domain is slower, and helps only if the standard method overflows
    if not attained_error <= 1e-11:
        return math.inf
    calls = (partial(solve, stopThr=10.0**-digits) for digits in range(6, 15))
    return measure_milliseconds(
        next(call for call in calls if compute_relative_error(call(), reference) <= 1e-11)
    )


def main() -> None:
    """Print a Markdown row for each size and input regime."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES, metavar="ROWSxCOLUMNS")
    parser.add_argument(
        "--regimes", nargs="+", default=STANDARD_DEVIATIONS, choices=STANDARD_DEVIATIONS
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # POT warns when it does not converge
    print("| Size | Regime | combband, ms | Error | POT reached 1e-11 | POT, ms | Speed-up |")
    print("| --- " * 7 + "|")
    for n, k in (map(int, size.split("x")) for size in options.sizes):
        actions = cb.Matchings(n, k)
        for regime in options.regimes:
            combband_times, pot_times, max_error = [], [], 0.0
            for log_y in STANDARD_DEVIATIONS[regime] * np.random.default_rng(n).normal(
                size=(POINT_COUNT, n, k)
            ):
                call = partial(cb.project, actions, log_y=log_y.ravel())
                reference = np.array(call().certify(17).lower, float)
                max_error = max(max_error, compute_relative_error(call().x, reference))
                combband_times.append(measure_milliseconds(lambda call=call: call().x))
                pot_times.append(time_pot(log_y, reference))
            time_pairs = [
                (a, b) for a, b in zip(combband_times, pot_times, strict=True) if b < math.inf
            ]
            comparison = " | "
            if time_pairs:
                ratio = statistics.median(b / a for a, b in time_pairs)
                comparison = f"{statistics.median(b for _, b in time_pairs):.3g} | {ratio:.1f}x"
            print(
                f"| {n}x{k} | {regime} | {statistics.median(combband_times):.3g} | "
                f"{max_error:.0e} | {len(time_pairs)} of {POINT_COUNT} | {comparison} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
