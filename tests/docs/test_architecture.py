"""The examples of docs/architecture.md, each imported as a separate module."""

import re
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import combband as cb

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
EXAMPLES = dict(
    re.findall(r"## Adding a (?:compiled )?(\w+).*?```python\n(.*?)```", PAGE, re.DOTALL)
)


@pytest.fixture
def import_example(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])

    def write_and_import(kind):
        (tmp_path / f"my_{kind}.py").write_text(EXAMPLES[kind], "utf-8")
        return import_module(f"my_{kind}")

    return write_and_import


def test_custom_action_set_matches_explicit_set(import_example):
    example = import_example("family")
    explicit = cb.Explicit([[1, 1, 0, 0, 0], [0, 1, 1, 0, 0], [0, 0, 1, 1, 0], [0, 0, 0, 1, 1]])
    expected = pytest.approx(cb.project(explicit, [0.9, 0.1, 0.5, 0.7, 0.2]).x, rel=2e-11)
    assert example.p.x == expected
    assert [float(bound) for bound in example.certificate.lower] == expected


def test_custom_potential_satisfies_optimality_conditions(import_example):
    x, y = import_example("potential").p.x, np.array([0.2, 0.5, 0.9])
    assert x.sum() == pytest.approx(1)
    assert np.ptp(np.log(x / y) + x - y) < 1e-10


def test_greedy_learner_explores_each_item_once(import_example):
    assert import_example("learner").r.regret[0, -1] == pytest.approx(0.75 + 0.25)


def test_custom_theorem_is_proved(import_example):
    assert import_example("theorem").doubling.judgement.status == "proved"
