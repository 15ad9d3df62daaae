"""Time `project` on large m-sets: python benchmarks/msets.py [D] [--at-most] [--inputs N].

Each cell is the maximum CPU time in milliseconds over m = 10, 1,000, d/10, d/2 and d - 10, with the
point passed both as y and as log y. An asterisk marks a cell in which a solution was refined.
"""

import argparse
import itertools
import time

import numpy as np

import combband as cb
from combband.potentials import POTENTIALS

# The distributions of log y.
REGIMES = {
    "sigma=1": lambda rng, d: rng.normal(size=d),
    "sigma=10": lambda rng, d: 10 * rng.normal(size=d),
    "uniform": lambda rng, d: rng.uniform(-700, 0, d),
}


def measure_slowest_projection(
    family: type[cb.MSets], d: int, potential: str, regime: str, input_count: int
) -> str:
    """Return the table cell for one potential and input distribution."""
    max_seconds, refined = 0.0, False
    for m, seed in itertools.product((10, 1000, d // 10, d // 2, d - 10), range(input_count)):
        actions, log_y = family(d, m), REGIMES[regime](np.random.default_rng([m, seed]), d)
        if potential == "hybrid":  # its domain is (0, 1)
            log_y = np.minimum(-np.logaddexp(0, -log_y), -(2.0**-52))
        for point in {"y": np.exp(log_y)}, {"log_y": log_y}:
            start_time = time.process_time()
            refined |= cb.project(actions, potential=potential, **point).solution.is_refined
            max_seconds = max(max_seconds, time.process_time() - start_time)
    return f"{1e3 * max_seconds:,.0f}{'*' * refined}"


def main() -> None:
    """Print a Markdown row for each potential."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("d", type=int, nargs="?", default=10**6)
    parser.add_argument("--at-most", action="store_true")
    parser.add_argument("--inputs", type=int, default=1, help="number of inputs for each m")
    options = parser.parse_args()
    family = cb.AtMost if options.at_most else cb.MSets
    print(f"| d = {options.d:,}, ms | {' | '.join(REGIMES)} |\n{'| --- ' * 4}|")
    for potential in POTENTIALS:
        measure_slowest_projection(family, 2000, potential, "sigma=1", 1)  # warm-up
        cells = (
            measure_slowest_projection(family, options.d, potential, name, options.inputs)
            for name in REGIMES
        )
        print(f"| {potential} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
