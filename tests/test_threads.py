"""Arb and mpmath each have one precision for the whole process, which threads must not mix."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

import combband as cb
from combband import numerics
from combband.proofs.entropy import exp_below_quadratic


@pytest.fixture(autouse=True)
def _switch_threads_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def compute_certificate():
    certificate = cb.project(cb.MSets(200, 20), np.random.default_rng(0).random(200)).certify(200)
    return certificate.decimals()


def compute_verdict(offset=1):
    verdict = cb.check(f"exp(x) + log({offset} + x) <= x", given=["0 <= x <= 5"])
    return verdict.status, verdict.sides


def compute_slack(digits=30):
    return str(numerics.attack(exp_below_quadratic.statement, digits=digits).least_slack)


@pytest.mark.parametrize(
    ("compute", "interfere"),
    [
        (compute_certificate, lambda index: compute_verdict(index + 2)),
        (compute_verdict, lambda index: compute_certificate()),
        (compute_slack, lambda index: compute_slack(100)),
    ],
)
def test_result_is_independent_of_another_thread(compute, interfere):
    expected = compute()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: [compute() for _ in range(5)])
        for index in count():
            interfere(index)
            if future.done():
                break
    assert future.result() == [expected] * 5
