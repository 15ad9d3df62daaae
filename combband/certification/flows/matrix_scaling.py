"""A fast error bound for a negentropy projection onto matchings that mixes well. Trusted.

Let z be y with its rows and columns scaled by any node potentials p, and x*_ij = a_i z_ij b_j. Let
R and C be z with its rows, and its columns, normalised; P = C'R is a Markov chain on the columns.
If z's row sums r and column sums c are within e_r and e_c of 1, put e = e_r + e_c. Since 1 / a_i =
r_i (R b)_i and 1 / b_j = c_j (C'a)_j, Jensen's inequality gives (1 - e) b <= P b and (1 - e) / b <=
P (1 / b). At the columns j and k with the largest and the smallest b, these say that

    sum_l P_jl (1 - b_l / b_j) <= e    and    sum_l P_kl (1 - b_k / b_l) <= e.

The two brackets sum to at least 1 - b_k / b_j. So that is at most 2 e / m, where m is the sum over
l of min_j P_jl (Doeblin's condition), which is at least the sum of min_i R_il. Finally x* / z is
within a factor b_j / b_k of 1 / r_i.

In a ranking p <= 0 on the columns, and a column is full unless its potential is 0. The inequality
for j holds if b_j > 1, as then p_j < 0, and that for k if b_k < 1, as then x* fills column k. Let F
be the columns with p = 0 and c <= 1 - _MIN_SLACK, and m the least mass of a row of R on F. On F, b
is at most 1, and either 1 or at least b_k (1 - e_r) / (1 - _MIN_SLACK), if x* fills the column. So
1 - 1 / b_j <= e / m, and 1 - b_k <= e / m if that is below _MIN_SLACK / 2: the same bound.

The arithmetic is in plain floats, with u = 2^-53, and each x is checked to be far from underflow.
_SAFETY covers all terms of second order, and the rounding of m and of the bound itself.
"""

import math

import numpy as np

from combband._jit.decorators import jit_cached
from combband._utils.typing import FloatArray
from combband.certification.arithmetic.elementary import LIBM_ERROR
from combband.certification.arithmetic.operations import UNIT_ROUNDOFF
from combband.certification.error_bound import TOLERANCE

_SAFETY, _MIN_SLACK = 1.001, 1e-6
_MIN_ENTRY, _SUM_OFFSET = 1e-150, 4.0
_MAX_CHAIN_COLUMNS = 256  # of P; any number is sound
_MIN_CHAIN_ROWS = 64  # below this, the general checker is as fast as forming P


@jit_cached
def _scale_matrix(
    point: FloatArray, is_log: bool, p: FloatArray, rows: int, x: FloatArray, log_x: FloatArray
) -> tuple[float, float]:
    """Write z, rounded, to x, and its log to `log_x` if `is_log`. Return (e, a lower bound on m).

    The relative error of x is at most e. On failure, e is inf.
    """
    columns = len(p) - rows
    is_ranking, max_exponent, is_in_range = rows < columns, 0.0, True
    shifts, scales = np.empty(columns), np.empty(columns)
    for j in range(columns):
        shifts[j] = 0.0 if is_ranking and p[rows + j] > -1e-15 else p[rows + j]
        scales[j] = math.exp(shifts[j])
        # The scales define the potentials, so they must be exactly 1 at 0, and else at most 1.
        scales[j] = 1.0 if shifts[j] == 0 or (is_ranking and scales[j] > 1) else scales[j]
    sums, carries = np.full(columns, _SUM_OFFSET), np.zeros(columns)
    minima, row_error = np.ones(columns), 0.0
    for i in range(rows):
        start, row_sum, row_carry = i * columns, _SUM_OFFSET, 0.0
        row, row_point, row_scale = x[start : start + columns], point[start:], math.exp(-p[i])
        if is_log:  # two roundings in the exponent, and the error of exp
            row_logs = log_x[start:]
            for j in range(columns):
                row_logs[j] = row_point[j] + (shifts[j] - p[i])
            for j in range(columns):
                row[j] = math.exp(row_logs[j])
                max_exponent = max(max_exponent, abs(shifts[j] - p[i]) + abs(row_logs[j]))
        else:  # two roundings
            for j in range(columns):
                is_in_range &= row_point[j] * row_scale >= _MIN_ENTRY
                row[j] = row_point[j] * row_scale * scales[j]
        # Each sum is above each term, so its rounding error is found exactly (Dekker's Fast2Sum).
        for j in range(columns):
            value, total = row[j], sums[j] + row[j]
            is_in_range &= (value >= _MIN_ENTRY) & (value <= 2)
            carries[j] += value - (total - sums[j])
            sums[j], minima[j] = total, min(minima[j], value)
        for j in range(columns):
            total = row_sum + row[j]
            row_sum, row_carry = total, row_carry + (row[j] - (total - row_sum))
        if not is_in_range:
            return math.inf, 0.0
        row_error = max(row_error, abs(row_sum - (_SUM_OFFSET + 1) + row_carry))
    column_error, mass, has_slack = 0.0, 0.0, np.zeros(columns)
    for j in range(columns):
        surplus = sums[j] - (_SUM_OFFSET + 1) + carries[j]
        is_root = is_ranking and shifts[j] == 0
        column_error = max(column_error, surplus if is_root else abs(surplus))
        has_slack[j] = is_root and surplus < -2 * _MIN_SLACK
        mass += minima[j]
    for i in range(rows if is_ranking else 0):
        total = 0.0
        for j in range(columns):
            total += x[i * columns + j] * has_slack[j]
        mass = min(mass, total) if i else total
    # A sum near 5 has carries of at most 4u. Adding n of them errs by 4 (n u)^2, which is under u
    # for the at most 2.5e7 terms that `Matchings` allows.
    entry_error = LIBM_ERROR + UNIT_ROUNDOFF * max_exponent
    return row_error + column_error + 2 * (entry_error + UNIT_ROUNDOFF), mass


def bound_scaling_error(
    point: FloatArray, is_log: bool, p: FloatArray, rows: int
) -> tuple[float, FloatArray, FloatArray] | None:
    """Return (error bound, x, log x) for the node potentials `p`; or None above the tolerance."""
    columns = len(point) // rows
    if p.shape != (rows + columns,):
        return None
    x, log_x = np.empty(len(point)), np.empty(len(point))
    residual, mass = _scale_matrix(point, is_log, p, rows, x, log_x)
    if not residual < TOLERANCE / 4:
        return None
    if rows == columns >= _MIN_CHAIN_ROWS and 3 * residual > mass * TOLERANCE:
        # The terms are positive, so the product is accurate in any order of summation.
        matrix = x.reshape(rows, columns)
        mass = float((matrix.T @ matrix[:, :_MAX_CHAIN_COLUMNS]).min(axis=0).sum())
    bound = _SAFETY * (2 * residual / mass + 2 * residual) if mass > 0 else math.inf
    if not bound <= TOLERANCE:
        return None
    return bound, x, log_x if is_log else np.log(x)
