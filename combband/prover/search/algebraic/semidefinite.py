"""Exact rational solutions of semidefinite feasibility problems, rounded from Clarabel's.

Clarabel maximises the least eigenvalue. If that is positive, the solution is rounded and corrected
to satisfy the equations exactly. If it is 0, lattice reduction guesses a rational basis for the
range of the solution, on which the caller solves again (facial reduction).
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mat

from combband.prover.kernel.budget import consume_budget
from combband.prover.search.algebraic.sampling import Values

type SparseVector = dict[int, fmpq]
type WeightedSquare = tuple[fmpq, list[fmpq]]  # w and v, for the matrix w v v^T
MAX_ITERATIONS = 50
EIGENVALUE_TOLERANCE = 1e-7
ROUNDING_BITS = (1, 3, 6, 10, 16, 24, 32)


class SemidefiniteProgram(NamedTuple):
    """Find positive semidefinite blocks with sum of entry * column = right_side.

    There is a column for each entry of the upper triangles, in the order of `list_entries`.
    """

    sizes: Sequence[int]
    columns: Sequence[SparseVector]
    right_side: Sequence[fmpq]
    row_scales: Values  # the expected magnitude of each equation's terms


class NumericalSolution(NamedTuple):
    """Blocks D Q D that nearly solve a program, where D is diagonal and Q is well scaled."""

    least_eigenvalue: float
    blocks: list[Values]  # each Q
    scales: list[Values]  # the diagonal of each D, in powers of 2
    matrix: Values  # the equations on the entries of the Q


def list_entries(size: int) -> list[tuple[int, int]]:
    """Return the (row, column) pairs of an upper triangle in Clarabel's order, by columns."""
    return [(i, j) for j in range(size) for i in range(j + 1)]


def _list_block_entries(program: SemidefiniteProgram) -> list[tuple[int, int, int]]:
    return [(b, i, j) for b, size in enumerate(program.sizes) for i, j in list_entries(size)]


def solve_numerically(program: SemidefiniteProgram) -> NumericalSolution | None:
    """Return the solution with the greatest least eigenvalue, or None if that is negative."""
    import clarabel  # imported late, since most claims need no solver
    from scipy.sparse import csc_array

    entries = _list_block_entries(program)
    matrix = np.zeros((len(program.right_side), len(entries)))
    for index, column in enumerate(program.columns):
        matrix[list(column), index] = list(map(float, column.values()))
    matrix /= program.row_scales[:, None]
    is_diagonal = np.array([i == j for _, i, j in entries])
    magnitudes = np.abs(matrix[:, is_diagonal]).max(axis=0)
    diagonal_scales = 2 ** -np.round(np.log2(np.where(magnitudes > 0, magnitudes, 1)) / 2)
    scales = np.split(diagonal_scales, np.cumsum(program.sizes)[:-1])
    matrix *= [scales[b][i] * scales[b][j] for b, i, j in entries]
    right_side = np.array(list(map(float, program.right_side))) / program.row_scales

    # The dual program has one variable for each equation, and so the smaller linear systems:
    # minimise <right_side, y> where the blocks of matrix^T y are semidefinite, with total trace 1.
    weights = np.where(is_diagonal, 1, 2**-0.5)
    row_count = len(right_side)
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_iter, settings.max_threads = False, MAX_ITERATIONS, 1
    settings.chordal_decomposition_enable = False
    solver = clarabel.DefaultSolver(
        csc_array((row_count, row_count)),
        right_side,
        csc_array(np.vstack([matrix @ is_diagonal, -(matrix * weights).T])),
        np.eye(1, 1 + len(entries))[0],
        [clarabel.ZeroConeT(1), *map(clarabel.PSDTriangleConeT, program.sizes)],
        settings,
    )
    interruptions: list[BaseException] = []

    def should_terminate(info: Any) -> bool:
        """Stop at the deadline, or as soon as the sign of the least eigenvalue is clear."""
        try:
            consume_budget(estimate_iteration_work(program.sizes))
        except BaseException as error:  # Clarabel would discard it
            interruptions.append(error)
            return True
        error_estimate = max(info.gap_abs, 1e3 * info.res_primal, 1e3 * info.res_dual)
        return bool(error_estimate < abs(info.cost_dual) / 4 and info.res_dual < 1e-7)

    solver.set_termination_callback(should_terminate)
    dual = np.array(solver.solve().z)
    for error in interruptions:
        raise error
    values = dual[1:] * weights - dual[0] * is_diagonal
    if not (
        dual[0] < 100 * EIGENVALUE_TOLERANCE and np.abs(matrix @ values - right_side).max() < 1e-5
    ):
        return None
    blocks = [np.zeros((size, size)) for size in program.sizes]
    for (b, i, j), value in zip(entries, values, strict=True):
        blocks[b][i, j] = blocks[b][j, i] = value
    return NumericalSolution(-float(dual[0]), blocks, scales, matrix)


def estimate_iteration_work(sizes: Sequence[int]) -> int:
    """Return the approximate microseconds of one iteration, which factors a matrix per block."""
    entry_counts = [size * (size + 1) // 2 for size in sizes]
    return 200 + sum(n**3 // 20_000 + n * n // 25 for n in entry_counts)


def round_solution(
    program: SemidefiniteProgram, solution: NumericalSolution
) -> list[list[WeightedSquare]] | None:
    """Return an exact solution near `solution`, with each block as a sum of rank-one matrices."""
    from scipy.linalg import qr

    entries = _list_block_entries(program)
    values = np.array([solution.blocks[b][i, j] for b, i, j in entries])
    scales = [_to_rational(solution.scales[b][i] * solution.scales[b][j]) for b, i, j in entries]
    # Correcting only a well-conditioned basis of the columns keeps the denominators small.
    consume_budget(solution.matrix.size * len(solution.matrix) // 2000)
    orthogonal, triangular, order = qr(solution.matrix, mode="economic", pivoting=True)
    rank = int((np.abs(triangular.diagonal()) > 1e-10 * abs(triangular[0, 0])).sum())
    pivots = order[:rank].tolist()
    inverse = np.linalg.solve(triangular[:rank, :rank], orthogonal[:, :rank].T)
    for bits in ROUNDING_BITS:
        rounded = np.round(values * 2.0**bits) / 2.0**bits
        corrected = rounded.copy()
        corrected[pivots] += inverse @ (solution.matrix @ (values - rounded))
        if all(np.linalg.eigvalsh(q)[0] > 0 for q in _unpack_blocks(program.sizes, corrected)):
            exact = [_to_rational(x) * scale for x, scale in zip(rounded, scales, strict=True)]
            if not _correct_pivots(program, exact, pivots):
                return None
            blocks = _unpack_blocks(program.sizes, np.array(exact, dtype=object))
            squares = [_decompose_into_squares(block.tolist()) for block in blocks]
            if all(block is not None for block in squares):
                return [block for block in squares if block is not None]
    return None


def _to_rational(x: float) -> fmpq:
    return fmpq(*float(x).as_integer_ratio())


def _unpack_blocks(sizes: Sequence[int], values: Values) -> Iterator[Values]:
    offset = 0
    for size in sizes:
        block, (rows, columns) = np.zeros((size, size), values.dtype), np.tril_indices(size)
        block[rows, columns] = block[columns, rows] = values[offset : offset + len(rows)]
        offset += len(rows)
        yield block


def _correct_pivots(program: SemidefiniteProgram, values: list[fmpq], pivots: list[int]) -> bool:
    """Change `values` at `pivots` so that the equations hold; return whether that is possible."""
    residual = list(program.right_side)
    for value, column in zip(values, program.columns, strict=True):
        for row, c in column.items():
            residual[row] -= value * c
    consume_budget(len(residual) ** 3 // 100)
    augmented = fmpq_mat(len(residual), len(pivots) + 1)
    for index, column in enumerate(
        [*(program.columns[k] for k in pivots), dict(enumerate(residual))]
    ):
        for row, c in column.items():
            augmented[row, index] = c
    echelon_form, rank = augmented.rref()
    if rank != len(pivots) or echelon_form[rank - 1, rank - 1] != 1:
        return False
    for row, index in enumerate(pivots):
        values[index] += echelon_form[row, rank]
    return True


def _decompose_into_squares(matrix: list[list[fmpq]]) -> list[WeightedSquare] | None:
    """Return the LDL^T decomposition of `matrix`, or None if it is not positive semidefinite."""
    squares = []
    for k, row in enumerate(matrix):
        if row[k] < 0 or (row[k] == 0 and any(row)):
            return None
        if row[k]:
            consume_budget(len(row) ** 2)
            vector = [c / row[k] for c in row]
            squares.append((row[k], vector))
            for i in range(k + 1, len(matrix)):
                matrix[i] = [c - vector[i] * pivot for c, pivot in zip(matrix[i], row, strict=True)]
    return squares


def guess_ranges(solution: NumericalSolution) -> list[list[list[int]]] | None:
    """Return integer bases for the ranges of the blocks, or None if no block seems singular."""
    spectra = [np.linalg.eigh(block) for block in solution.blocks]
    noise = max(abs(solution.least_eigenvalue), 1e-10)
    eigenvalues = np.sort(np.concatenate([[noise, 1], *(w for w, _ in spectra)]).clip(noise))
    gaps = np.where(eigenvalues[:-1] < 1e-4, eigenvalues[1:] / eigenvalues[:-1], 0)
    threshold = eigenvalues[gaps.argmax()]
    # The angle between the computed kernel and the true one is about this.
    error = gaps.max() ** -0.5
    ranges = []
    for (values, vectors), scales in zip(spectra, solution.scales, strict=True):
        # Q v = 0 gives D Q D (v / D) = 0.
        kernel = vectors[:, values <= threshold]
        ranges.append(_find_orthogonal_vectors(kernel, scales, error))
    is_reduced = sum(map(len, ranges)) < sum(map(len, solution.blocks))
    return ranges if is_reduced else None


def _find_orthogonal_vectors(kernel: Values, scales: Values, error: float) -> list[list[int]]:
    """Return short integer vectors u such that u / scales is nearly orthogonal to `kernel`."""
    size, nullity = kernel.shape
    if nullity in (0, size):
        return np.eye(size - nullity, dtype=int).tolist()
    consume_budget(size**3)
    lattice = np.hstack([np.eye(size), kernel / error]) * (1024 * scales.max() / scales[:, None])
    reduced, transform = fmpz_mat([list(map(round, row)) for row in lattice]).lll(transform=True)
    vectors = np.array(reduced.tolist(), dtype=float)
    deviations = np.linalg.norm(vectors[:, size:], axis=1) / np.linalg.norm(vectors, axis=1)
    rows = transform.tolist()
    return [list(map(int, rows[k])) for k in sorted(np.argsort(deviations)[: size - nullity])]


def compute_integer_kernel(rows: Sequence[Sequence[int]]) -> list[list[int]]:
    """Return a basis of short integer vectors for the kernel of the matrix `rows`."""
    size, weight = len(rows[0]), 1 << 64
    consume_budget(size**3)
    lattice = [
        [int(i == j) for j in range(size)] + [weight * row[i] for row in rows] for i in range(size)
    ]
    reduced = fmpz_mat(lattice).lll().tolist()
    return [list(map(int, vector[:size])) for vector in reduced if not any(vector[size:])]
