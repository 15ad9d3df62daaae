"""Compare regret with published values and proved bounds: python benchmarks/published.py [PART].

The exit status is 1 if a result differs from that of Kveton et al. by over 10%, differs from that
of Zimmert et al. by over three standard errors of the difference, or exceeds a proved bound.
"""

import argparse
import math
import sys

from combband.experiments import published


def compare_with_kveton(run_count: int, jobs: int) -> bool:
    """Print the grid experiments, and return whether each is within 10% of its published value."""
    print("| Grid | Published | combband | Difference |\n" + "| --- " * 4 + "|")
    ratios = []
    for trial in published.kveton():
        mean, error = published.final_regret(trial.run(run_count, jobs=jobs))
        ratios.append(mean / trial.published - 1)
        regret_cell = f"{mean:,.0f} ± {error:.0f}"
        print(
            f"| {trial.setting} | {trial.published:,} | {regret_cell} | {ratios[-1]:+.1%} |",
            flush=True,
        )
    return max(map(abs, ratios)) <= 0.1


def compare_with_zimmert(run_count: int, jobs: int) -> bool:
    """Print the m-set experiments, and return whether each z-score is at most 3 in magnitude."""
    print("| Learner | Losses | Reference code | combband | z-score |\n" + "| --- " * 5 + "|")
    z_scores = []
    for trial in published.zimmert():
        mean, error = published.final_regret(trial.run(run_count, jobs=jobs))
        z_scores.append((mean - trial.published) / math.hypot(error, trial.error))
        regret_cells = f"{trial.published:,} ± {trial.error} | {mean:,.0f} ± {error:.0f}"
        print(
            f"| {trial.name} | {trial.setting} | {regret_cells} | {z_scores[-1]:+.1f} |", flush=True
        )
    return max(map(abs, z_scores)) <= 3


def compare_with_bounds(run_count: int, jobs: int) -> bool:
    """Print the regret in the `Hard` environment, and return whether each is within its bound."""
    print("| Actions | Learner | Theorem | Regret | Bound | Ratio |\n" + "| --- " * 6 + "|")
    ratios = []
    for trial in published.hard():
        result = trial.run(run_count, jobs=jobs)
        mean, error = published.final_regret(result)
        ratios.append(mean / result.bound)
        row = f"`{result.theorem}` | {mean:,.0f} ± {error:.0f} | {result.bound:,.0f}"
        print(f"| {trial.setting} | {trial.name} | {row} | {ratios[-1]:.2f} |", flush=True)
    return max(ratios) <= 1


def main() -> None:
    """Run the selected comparisons, and exit with status 1 if any fails."""
    comparisons = {
        "kveton": compare_with_kveton,
        "zimmert": compare_with_zimmert,
        "hard": compare_with_bounds,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=comparisons)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    selected = [comparisons[options.part]] if options.part else comparisons.values()
    passed = [compare(options.runs, options.jobs) for compare in selected]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
