"""Fast implementations of a few terms. Each is keyed on the exact term that it computes."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from math import inf

from mpmath import mp

from combband.numerics.evaluation.arithmetic import (
    BUDGET,
    EvaluationLimitError,
    UndefinedTermError,
    Value,
    divide_values,
    multiply_values,
    sum_values,
)
from combband.numerics.evaluation.evaluator import MAX_TERMS, FastPath
from combband.numerics.evaluation.integration import integrate_by_quadrature, memoise_function
from combband.proofs import setting
from combband.proofs.exp3 import action_count
from combband.proofs.ftpl import laplace_noise
from combband.prover.library import probability
from combband.prover.syntax.from_sympy import to_term

type Function = Callable[..., Value]


def build_conditional_mean(outcome_count: int, prob: Function) -> Function:
    """Return the conditional expectation `Given`, computed in one pass for all labels."""
    if outcome_count > MAX_TERMS:
        raise EvaluationLimitError

    @memoise_function
    def compute_means(variable: Function, label: Function) -> dict[Value, Value]:
        """Return the conditional mean of `variable` for each label of nonzero probability."""
        BUDGET.consume_steps(3 * outcome_count)
        groups = defaultdict(list)
        for w in range(1, outcome_count + 1):
            groups[label(w)].append((prob(w), variable(w)))
        masses = {key: sum_values(p for p, _ in group) for key, group in groups.items()}
        return {
            key: divide_values(sum_values(map(multiply_values, groups[key])), mass)
            for key, mass in masses.items()
            if mass
        }

    def get_conditional_mean(variable: Function, label: Function, w: int) -> Value:
        """Return the mean of `variable` given the label of outcome `w`."""
        if (mean := compute_means(variable, label).get(label(w))) is None:
            raise UndefinedTermError("a mean given an event that cannot happen")
        return mean

    return get_conditional_mean


def count_subsets_up_to(m: int, d: int) -> Value:
    """Return Phi_m(d), summed from its largest term until the remainder is negligible."""
    if m < 0:
        return 0
    if d < 0:
        raise EvaluationLimitError
    if 2 * m > d:
        return mp.ldexp(1, d) - count_subsets_up_to(d - m - 1, d)
    result = term = mp.binomial(d, m)
    for j in range(m, max(m - 20 * MAX_TERMS, 0), -1):
        BUDGET.consume_steps(1)
        term = term * j / (d - j + 1)
        result += term
        if j == 1 or mp.mag(term * j) < mp.mag(result) - mp.prec:  # j - 1 smaller terms remain
            return result
    if m:
        raise EvaluationLimitError
    return result


def compute_harmonic_number(d: int) -> Value:
    """Return the harmonic number H_d, which is 0 for d <= 0."""
    BUDGET.consume_steps(100)
    return mp.harmonic(max(d, 0))


def compute_mean_sup_norm(d: int) -> Value:
    """Return E max_i |Z_i| by integrating its quantile function: P(max <= s) = (1 - e^-s)^d."""
    if d < 1:
        raise UndefinedTermError("a maximum of nothing")
    BUDGET.consume_steps(4000)
    with BUDGET.limit_steps(inf):  # the budget consumed must not depend on the cache
        return _integrate_sup_norm_quantile(d, mp.prec)


@lru_cache(maxsize=256)
def _integrate_sup_norm_quantile(d: int, precision: int) -> Value:
    return integrate_by_quadrature(lambda u: -mp.log(-mp.expm1(mp.log(u) / d)), [0, 1])


_DIMENSION_INPUTS = [to_term(setting.d)]
FAST_PATHS: dict[Value, FastPath] = {
    to_term(probability.conditional): (
        [to_term(probability.N), to_term(probability.prob)],
        build_conditional_mean,
    ),
    to_term(action_count.Phi): ([], lambda: count_subsets_up_to),
    to_term(laplace_noise.harmonic): (_DIMENSION_INPUTS, compute_harmonic_number),
    to_term(laplace_noise.E_Z(laplace_noise.sup_norm(laplace_noise.z))): (
        _DIMENSION_INPUTS,
        compute_mean_sup_norm,
    ),
}
