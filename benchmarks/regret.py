"""Search small games for their worst-case regret: python benchmarks/regret.py [EFFORT].

Each cell is the largest regret found / the bound. An asterisk marks a regret that is not confirmed
to be a local maximum.
"""

import argparse

from combband.numerics import compare_bounds
from combband.numerics.exact_regret_search import THEOREMS
from combband.numerics.falsification.fixture_registry import enumerate_subsets, parse_actions

GAMES = [
    ("1 of 2", enumerate_subsets(2, 1), 6),
    ("100 011", parse_actions("100 011"), 6),
    ("2 of 3", enumerate_subsets(3, 2), 6),
    ("110 011 100", parse_actions("110 011 100"), 4),
    ("2 of 4", enumerate_subsets(4, 2), 4),
]


def main() -> None:
    """Print a Markdown row for each theorem, with a column for each game."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("effort", type=int, nargs="?", default=1)
    effort = parser.parse_args().effort
    columns = [
        {
            case.theorem: f"{float(case.regret):.3f} / {float(case.bound):.2f}"
            + "*" * (not case.is_local_maximum)
            for case in compare_bounds(actions, n, effort=effort)
        }
        for _, actions, n in GAMES
    ]
    lines = [
        ["Regret / bound", *(f"{name}, n = {n}" for name, _, n in GAMES)],
        ["---"] * (1 + len(GAMES)),
        *([f"`{id}`", *(column.get(id, "") for column in columns)] for id in THEOREMS),
    ]
    for line in lines:
        print("|", " | ".join(line), "|")


if __name__ == "__main__":
    main()
