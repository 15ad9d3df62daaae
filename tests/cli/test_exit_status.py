"""A bug does not exit with the status of invalid input or of a refutation."""

import numpy as np
import pytest

import combband as cb
from combband.cli.exit_status import classify_error
from combband.prover.checker.evaluator import UndefinedValueError


@pytest.mark.parametrize(
    ("module", "statement", "expected_status"),
    [
        ("combband.sets.msets", "np.ones(2) + np.ones(3)", 70),
        ("combband.sets.msets", "first, second = [1]", 70),
        ("combband.sets.msets", "np.linalg.inv(np.zeros((2, 2)))", 70),
        ("combband.prover.search.goals", "max([])", 70),
        ("combband.prover.checker.api", "raise UndefinedValueError", 70),
        ("combband.sets.msets", "raise ValueError('m must be positive')", 2),
        ("combband.sets.msets", "open('null\\0byte')", 2),
        ("combband.cli.project", "cb.MSets(2, 3)", 2),
        ("user_module", "first, second = [1]", 2),
    ],
)
def test_origin_of_error_determines_exit_status(module, statement, expected_status):
    scope = {"__name__": module, "np": np, "cb": cb, "UndefinedValueError": UndefinedValueError}
    with pytest.raises((ValueError, ArithmeticError)) as raised:
        exec(statement, scope)
    assert classify_error(raised.value) == expected_status
