"""A function that is called by address behaves like one that is linked into its caller."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np, pytest
from combband._jit.decorators import jit_cached
from combband._jit.indirect_call import jit_indirect

@jit_indirect
def double_and_shift(values, shift):
    if shift < 0:
        raise ValueError("negative")
    return values + values + shift, len(values)

@jit_cached
def call_twice(values, shift):
    return double_and_shift(values, shift)[0], double_and_shift(values[::2], 1)

def check_results():
    whole, (half, count) = call_twice(np.arange(4.0), 0.5)
    assert (whole.tolist(), half.tolist(), count) == ([0.5, 2.5, 4.5, 6.5], [1, 5], 2)
    with pytest.raises(ValueError, match="negative"):
        call_twice(np.arange(4.0), -1.0)
    print(sum(call_twice.stats.cache_hits.values()))
"""


def test_cached_caller_resolves_the_callee_for_each_signature(tmp_path):
    (tmp_path / "routines.py").write_text(PROGRAM)
    # Only bundled code is cached on disk, so the file is imported as one of the solvers.
    code = f"import combband.solvers as package; package.__path__.append({str(tmp_path)!r})"
    command = (
        sys.executable,
        "-c",
        f"{code}; from combband.solvers.routines import check_results; check_results()",
    )
    settings = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}}
    hits = [subprocess.check_output(command, text=True, **settings).strip() for _ in range(2)]
    assert hits == ["0", "1"]
