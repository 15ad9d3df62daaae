"""The disk cache never serves another function's code, or code from before an edit."""

import json
import math
import os
import shutil
import subprocess
import sys
from collections import namedtuple
from importlib import import_module
from inspect import isfunction
from pathlib import Path
from pkgutil import walk_packages

import numba
import numpy as np
import pytest
import sympy as sp
from numba.extending import is_jitted

import combband as cb
from combband._jit import compiled_potential, disk_cache
from combband.learners import round_loop
from combband.potentials import resolve_potential
from combband.sets.product import PairCore

# Prints f'(1/2) of hybrid(gamma), and a sum that is compiled once for each dtype.
EVALUATE = """
import json, math, sys
import numpy as np
import combband as cb
from combband.simulation.simulator import _accumulate_losses
from combband._jit.compiled_potential import _compile_formula

def evaluate(gamma, dtype):
    callback = _compile_formula(cb.hybrid(gamma).slope)
    totals, paid = np.zeros((2, 1))
    _accumulate_losses(np.ones((1, 1), np.uint8), np.full((1, 1), 3, dtype), 0, 1, totals, paid)
    return callback, totals[0]
"""
# The first writer updates the index. The second, which read the index earlier, then writes both
# its index and its data. The first writes its data last.
FIRST_WRITER = """
import subprocess
from numba.core.caching import IndexDataCacheFile
writes, save_data = [], IndexDataCacheFile._save_data
IndexDataCacheFile._save_data = lambda *arguments: writes.append(arguments)
evaluate(0.5, "float64")
subprocess.run([sys.executable, "-c", sys.argv[1]], check=True)
for arguments in writes:
    save_data(*arguments)
print(len(writes))
"""
SECOND_WRITER = """
from numba.core.caching import IndexDataCacheFile
IndexDataCacheFile._load_index = lambda self: {}
evaluate(2.0, "int64")
"""
READER = """
results = [evaluate(0.5, "float64"), evaluate(2.0, "int64")]
print(json.dumps({
    "slopes": [callback.ctypes(0.5, math.log(0.5)) for callback, _ in results],
    "totals": [total for _, total in results],
    "symbols": [callback.native_name for callback, _ in results],
    "hits": sum(c.cache_hits for c, _ in results)
    + sum(_accumulate_losses.stats.cache_hits.values()),
}))
"""
USER_MODULE = """
from dataclasses import dataclass
from typing import NamedTuple
import numpy as np
import combband as cb
from combband.learners.base import Learner
from combband._jit.compiled_potential import _compile_formula
from combband._jit.decorators import jit_cached
from helpers import get_index

class Constant(NamedTuple):
    unused: np.ndarray
    def select(self, rng, action):
        action[:] = 0
        action[get_index()] = 1
    def update(self, rng, action, losses):
        return True

class ConstantLearner(Learner):
    def _player(self, actions, tuning):
        return Constant(np.zeros(1))

@jit_cached
def find_index():
    return get_index()

class ConstantCore(NamedTuple):
    unused: np.ndarray
    def best(self, cost, action):
        action[:] = 0
        action[find_index()] = 1

class ConstantSet(cb.MSets):
    def core(self, potential=None):
        return ConstantCore(np.zeros(1))

def evaluate():
    agents = ConstantLearner().start(cb.MSets(3, 1), 5), cb.CombUCB().start(ConstantSet(3, 1), 5)
    slope = _compile_formula(lambda x, log_x: x * get_index())
    return [*(int(agent.select().argmax()) for agent in agents), slope.ctypes(1.0, 0.0)]
"""


def run_python(code, directory, *arguments, **environment):
    """Run `code` in `directory`, with a cache of its own, and parse its output as JSON."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")} | environment
    command = sys.executable, "-B", "-c", code, *arguments
    return json.loads(subprocess.check_output(command, cwd=directory, env=environment))


def test_concurrent_writers_keep_their_own_closures_and_signatures(tmp_path):
    assert run_python(EVALUATE + FIRST_WRITER, tmp_path, EVALUATE + SECOND_WRITER) == 2
    result = run_python(EVALUATE + READER, tmp_path)
    expected = [-0.5 / math.sqrt(0.5) - gamma * (math.log(0.5) + 1) for gamma in (0.5, 2)]
    assert result["slopes"] == pytest.approx(expected, rel=1e-14)
    assert result["totals"] == [3, 3]
    assert len(set(result["symbols"])) == 2
    assert result["hits"] == 4


def test_user_code_is_recompiled_after_helper_edit_or_module_rename(tmp_path):
    helper = "import numba\n@numba.njit\ndef get_index(): return {}"
    evaluate = "import {0}; print({0}.evaluate())"
    (tmp_path / "original.py").write_text(USER_MODULE)
    for index in 1, 2:
        (tmp_path / "helpers.py").write_text(helper.format(index))
        assert set(run_python(evaluate.format("original"), tmp_path)) == {index}
    (tmp_path / "original.py").rename(tmp_path / "renamed.py")
    assert set(run_python(evaluate.format("renamed"), tmp_path)) == {2}


def test_edit_changes_cache_key_of_dependent_code(tmp_path):
    package = tmp_path / "combband"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(cb.__file__).parent, package, ignore=ignore)
    code = """
import importlib, json, pathlib, sys
import combband as cb
from combband.learners.round_loop import _run_half_rounds
from combband._jit import disk_cache
from combband.solvers.primitives.sorting import select_kth_smallest

def compute_keys():
    importlib.reload(disk_cache)
    functions = cb.hybrid(2).slope, select_kth_smallest.py_func, _run_half_rounds.py_func
    return [disk_cache.compute_cache_key(function, ()) for function in functions]

changes = {}
for name in sys.argv[1:]:
    before, path = compute_keys(), pathlib.Path("combband", name)
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write("# edited")
    changes[name] = [old != new for old, new in zip(before, compute_keys())]
print(json.dumps(changes))
"""
    expected = {  # whether the keys of a potential, a solver and the learners' loop change
        "_jit/simd.py": [True, True, True],
        "potentials/base.py": [True, True, True],
        "solvers/primitives/sorting.py": [False, True, True],
        "solvers/subpackage/new.py": [False, True, True],
        "sets/msets.py": [False, False, True],
        "learners/osmd.py": [False, False, True],
        "cli/run.py": [False, False, False],
    }
    assert run_python(code, tmp_path, *expected) == expected


@pytest.mark.parametrize(("is_edited", "file_count"), [(False, 1), (True, 0)])
def test_nothing_is_cached_after_source_changes_at_runtime(
    tmp_path, monkeypatch, is_edited, file_count
):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    if is_edited:
        monkeypatch.setattr(disk_cache, "compute_source_digest", lambda _: "edited")
    compiled_potential._compile_formula.__wrapped__(cb.hybrid(3).slope)
    assert len(list(tmp_path.rglob("*.nbc"))) == file_count


def test_potential_compiles_without_writable_directory(tmp_path, monkeypatch):
    def deny_access(*arguments, **keywords):
        raise PermissionError

    monkeypatch.setattr(os, "makedirs", deny_access)
    callback = compiled_potential._compile_formula.__wrapped__(
        resolve_potential("log_barrier").slope
    )
    assert callback.ctypes(0.5, 0.0) == -2


def test_user_type_inside_bundled_type_is_not_cached():
    bundled = cb.MSets(3, 1).core()
    user_core = namedtuple(type(bundled).__name__, bundled._fields)(*bundled)

    def compute_key(value):
        argument_type = numba.typeof(PairCore(bundled, value, 1))
        return disk_cache.compute_cache_key(round_loop._run_half_rounds.py_func, [argument_type])

    assert compute_key(bundled) is not None
    assert compute_key(user_core) is None
    assert compute_key(numba.njit(lambda: 0)) is None


def test_symbolic_potentials_with_different_constants_compile_separately():
    x = sp.Symbol("x")
    slopes = [
        compiled_potential._compile_formula(resolve_potential(k * x**2).slope) for k in (3, 5)
    ]
    assert [slope.ctypes(0.5, np.log(0.5)) for slope in slopes] == [3, 5]
    assert disk_cache.compute_cache_key(resolve_potential(3 * x**2).slope, ()) is None


def test_every_bundled_entry_point_is_in_a_cached_layer():
    excluded = ("combband.__main__", "combband.numerics", "combband.paper", "combband.proofs")
    names = [module.name for module in walk_packages(cb.__path__, "combband.")]
    modules = [import_module(name) for name in names if not name.startswith(excluded)]
    values = [value for module in modules for value in vars(module).values()]
    values += [
        value.__wrapped__
        for value in values
        if isfunction(value) and vars(value).get("__wrapped__")
    ]
    functions = {v.py_func for v in values if is_jitted(v) and v.targetoptions.get("nogil")}
    assert len(functions) > 30
    assert [f for f in functions if disk_cache.compute_cache_key(f, ()) is None] == []
