"""Time `combband project` and `combband run`: python benchmarks/commands.py [FILTER].

Each command runs twice, with a cold and then a warm numba cache. The results are the CPU time and
the peak memory of the whole process.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"
# Label -> (command line, dimension of the point to project, or 0 for `run`).
COMMANDS = {
    "40 explicit actions, d=15": ("project small.csv", 15),
    "100,000 explicit actions, d=80": ("project large.csv", 80),
    "m-sets, d=500,000": ("project msets:500000,900 --json", 500_000),
    "m-sets, d=40, hybrid, 50 digits": ("project msets:40,9 --potential hybrid --digits 50", 40),
    "matchings, 12x12": ("project matchings:12,12", 144),
    "matchings, 300x300": ("project matchings:300,300", 90_000),
    "rankings, 8 of 30, hybrid": ("project matchings:8,30 --potential hybrid", 240),
    "paths, 40x40 grid": (
        "project grid.csv --directed --source 0 --target 1599 --order items",
        3120,
    ),
    "trees, 40x40 grid": ("project grid.csv --trees --order items", 3120),
    "`subsets.toml`": (f"run {EXAMPLES / 'subsets.toml'}", 0),
    "`routing.toml`": (f"run {EXAMPLES / 'routing.toml'}", 0),
    "`ranking.toml`": (f"run {EXAMPLES / 'ranking.toml'}", 0),
}


def write_inputs(directory: Path, rng: np.random.Generator) -> None:
    """Write the action matrices and the edge list that the commands read."""
    for name, shape in ("small.csv", (40, 15)), ("large.csv", (100_000, 80)):
        np.savetxt(directory / name, rng.random(shape) < 0.25, "%d", ",")
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(40, 40))
    np.savetxt(directory / "grid.csv", list(grid.edges), "%d", ",")


def measure_command(
    arguments: list[str], directory: Path, cache_directory: str
) -> tuple[float, int]:
    """Run combband with `arguments`, and return its CPU seconds and peak megabytes."""
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory, "OPENBLAS_NUM_THREADS": "1"}
    devnull = subprocess.DEVNULL
    command = [sys.executable, "-m", "combband", *arguments]
    process = subprocess.Popen(
        command, cwd=directory, env=environment, stdout=devnull, stderr=devnull
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"combband {' '.join(arguments)} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def main() -> None:
    """Print a Markdown row for each command that matches the filter."""
    print(
        "| Command | Input | Cold cache, s | Warm cache, s | Peak MB, cold / warm |\n"
        + "| --- " * 5
        + "|"
    )
    rng = np.random.default_rng(3)
    with TemporaryDirectory() as name:
        directory = Path(name)
        write_inputs(directory, rng)
        for label, (command_line, d) in COMMANDS.items():
            if "".join(sys.argv[1:]) not in f"{label} {command_line}":
                continue
            np.savetxt(directory / "y.csv", rng.uniform(0.01, 0.99, d))
            measurements = []
            with TemporaryDirectory() as cache_directory:
                for _ in range(2):
                    with TemporaryDirectory() as output_directory:
                        extra_arguments = ["--point", "y.csv"] if d else ["--out", output_directory]
                        measurements.append(
                            measure_command(
                                [*command_line.split(maxsplit=-1 if d else 1), *extra_arguments],
                                directory,
                                cache_directory,
                            )
                        )
            (cold_seconds, cold_megabytes), (warm_seconds, warm_megabytes) = measurements
            cells = (
                f"`{command_line.split()[0]}`",
                label,
                f"{cold_seconds:.1f}",
                f"{warm_seconds:.1f}",
                f"{cold_megabytes} / {warm_megabytes}",
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
