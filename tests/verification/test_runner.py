"""`verify_claims` on users' scripts: which claim the worker falsifies, and the import path."""

import sys
from concurrent.futures import Future

import pytest

from combband.verification.runner import verify_claims

TIMEOUT_SECONDS = 120
HEADER = """
from combband.prover.script import cited, claim, reals
x = reals("x")
"""


@pytest.fixture
def write_script(tmp_path):
    def write_file(body):
        path = tmp_path / "my_proof.py"
        path.write_text(HEADER + body)
        return str(path)

    return write_file


def test_lemma_with_id_of_bundled_claim_is_falsified_by_its_own_statement(
    write_script, monkeypatch
):
    # Always wait for the worker, so that the test does not depend on which process is faster.
    def wait_until_done(future):
        future.exception(TIMEOUT_SECONDS)
        return True

    monkeypatch.setattr(Future, "done", wait_until_done)
    path = write_script("""
lemmas = [cited("prob.tower", x <= 1, source="A false fact")]
@claim("weaker", x <= 2)
def weaker(p): p.show(by=lemmas[0])
""")
    results = {result.claim.id: result for result in verify_claims([path])}
    numerics = results["prob.tower"].numerics
    assert (numerics.holds, list(numerics.worst)) == (False, ["x"])
    assert not results["prob.tower"].passed


def test_proof_imports_sibling_module_and_sys_path_is_restored(write_script, tmp_path):
    (tmp_path / "sibling_of_proof.py").write_text("EXPONENT = 2")
    path = write_script("""
@claim("square", x**2 + 1 > 0)
def square(p):
    from sibling_of_proof import EXPONENT
    p.have(x**EXPONENT >= 0)
""")
    expected_entries = sys.path.copy()
    assert [result.status for result in verify_claims([path])] == ["proved"]
    assert sys.path == expected_entries


def test_sys_path_is_restored_after_script_error(write_script):
    expected_entries = sys.path.copy()
    with pytest.raises(ValueError, match="NameError"):
        verify_claims([write_script("import sys; sys.path.append('extra'); undefined_name")])
    assert sys.path == expected_entries
