"""Measure the file readers' time and peak memory against NumPy, pandas and networkx.

Each reader runs in a separate process. pandas is skipped if it is not installed.
"""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

MEASUREMENT_SCRIPT = """
import resource, time, {module}
read = {module}.{name}
start = time.process_time()
read({path!r}{options})
megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
print(f"{{time.process_time() - start:.1f}} s, {{megabytes:,}} MB")
"""
LOADTXT_OPTIONS = ", delimiter=',', skiprows=1"


def generate_action_lines(rng):
    """Yield the CSV lines of 10^6 actions with 100 items."""
    yield ",".join(f"i{k}" for k in range(100))
    for _ in range(10**6):
        yield ",".join(f"{int.from_bytes(rng.bytes(13)) >> 4:0100b}")


def generate_loss_lines(rng):
    """Yield the CSV lines of 10^5 rounds of losses with 200 items."""
    yield "day," + ",".join(f"i{k}" for k in range(200))
    for t in range(10**5):
        yield f"day {t}," + ",".join(map(repr, rng.random(200).tolist()))


def generate_edge_lines(rng):
    """Yield the CSV lines of 10^6 weighted edges."""
    yield "# source,target,km"
    for u, v in rng.integers(10**5, size=(10**6, 2)).tolist():
        yield f"n{u},n{v},{rng.random()}"


# (label, line generator) -> {reader: source code of its extra arguments}
READERS = {
    ("actions", generate_action_lines): {
        "combband.read_actions": "",
        "numpy.loadtxt": LOADTXT_OPTIONS,
        "pandas.read_csv": "",
    },
    ("losses", generate_loss_lines): {
        "combband.Table": "",
        "numpy.loadtxt": LOADTXT_OPTIONS + ", usecols=range(1, 201)",
        "pandas.read_csv": "",
    },
    ("edges", generate_edge_lines): {
        "combband.read_graph": "",
        "networkx.read_weighted_edgelist": ", delimiter=',', create_using=networkx.MultiGraph",
    },
}


def main():
    """Generate each file, and print every reader's CPU time and peak memory on it."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for (label, generate_lines), readers in READERS.items():
            with path.open("w") as file:
                file.writelines(line + "\n" for line in generate_lines(np.random.default_rng(0)))
            print(f"{label}, {path.stat().st_size >> 20} MB")
            for reader, options in readers.items():
                module, name = reader.split(".")
                if find_spec(module):
                    print(f"  {reader}: ", end="", flush=True)
                    code = MEASUREMENT_SCRIPT.format(
                        module=module, name=name, path=str(path), options=options
                    )
                    subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    main()
