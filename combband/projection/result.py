"""The result of a projection."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from combband._utils.typing import BitArray, FloatArray
from combband.certification.enclosure import Enclosure
from combband.certification.error_bound import TOLERANCE
from combband.exceptions import ProjectionError
from combband.potentials import Potential
from combband.projection.problem import ProjectionProblem
from combband.sets.base import IS_CERTIFYING, ActionSet, Solution

# Public signatures quote these names, so that `inspect.signature` need not import them.
if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from combband.projection.certificate import Certificate

MAX_DIGITS = 10_000
MAX_DENSE_ENTRIES = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """A Bregman projection, as returned by `project`.

    Parameters
    ----------
    problem, solution
        The validated input and the solver's output, on the free items. Both are internal.
    x, error_bound
        The checker's result; see the attributes.

    Attributes
    ----------
    x, log_x
        The projection and its logarithm, as vectors of length d.
    error_bound
        A proved bound, at most 1e-11, on the error of every coordinate of x. It is relative to
        max(true coordinate, 1e-300), or absolute if f'(0) is finite (Euclidean potential).
    gap
        The solver's estimate of the optimality gap.
    actions, potential
        The action set and the potential of the projection.
    """

    problem: ProjectionProblem
    solution: Solution
    x: FloatArray
    error_bound: float

    def __repr__(self) -> str:
        return f"Projection(x={self.x!r}, error_bound={self.error_bound:.1e})"

    @property
    def actions(self) -> ActionSet:
        """The action set onto whose hull the point was projected."""
        return self.problem.actions

    @property
    def potential(self) -> Potential:
        """The potential that defines the Bregman divergence."""
        return self.problem.potential

    @cached_property
    def log_x(self) -> FloatArray:
        """The logarithm of x, accurate even where x underflows; -inf where x is exactly 0."""
        log_x = np.where(self.actions.fixed == 1, 0.0, -np.inf)
        log_x[self.actions.free] = self.solution.log_x
        return log_x

    @property
    def gap(self) -> float:
        """The solver's estimate, not a proved bound, of the objective minus its minimum."""
        return self.solution.gap

    def decompose(self) -> "tuple[FloatArray, FloatArray | csr_array]":  # noqa: UP037
        """Return x as a convex combination of at most d + 1 actions.

        Returns
        -------
        weights : numpy.ndarray
            Positive weights. It is proved that their sum is 1, and ``weights @ actions`` is x, to
            1e-11, measured as for `error_bound`.
        actions : numpy.ndarray or scipy.sparse.csr_array
            One action in each row. It is sparse if it has more than 2^24 entries.

        Raises
        ------
        ProjectionError
            If the decomposition cannot be proved to meet that tolerance.
        ValueError
            If the decomposition would exceed the action set's size limit.
        """
        vertices, log_weights = self.actions.get_mixture(self.solution)
        with np.errstate(under="ignore"):
            weights = np.exp(log_weights)
        if not weights.all():
            weights, vertices = weights[weights > 0], vertices[np.flatnonzero(weights)]
        self._check_decomposition(weights, vertices)
        if len(weights) * self.actions.d > MAX_DENSE_ENTRIES:
            return weights, _embed_sparse_vertices(self.actions, vertices)
        dense = vertices if isinstance(vertices, np.ndarray) else vertices.toarray()
        return weights, self.actions.insert_fixed_items(dense)

    def _check_decomposition(self, weights: FloatArray, vertices: BitArray | csr_array) -> None:
        from scipy.sparse import csr_array

        from combband.certification.decomposition import bound_decomposition_error

        rows, x = csr_array(vertices), self.x[self.actions.free]
        error = bound_decomposition_error(weights, rows, x, self.potential.is_legendre_at_zero)
        if not error <= TOLERANCE:
            raise ProjectionError(
                f"The decomposition's error bound is {error:.1e}, and the tolerance is "
                f"{TOLERANCE:.0e}."
            )
        if len(x) and not self.actions.contains_vertices(rows):
            raise ProjectionError(f"The decomposition has a row that is not in {self.actions!r}.")

    def sample(self, rng: np.random.Generator | int | None = None) -> FloatArray:
        """Draw a random action whose expectation is x.

        Parameters
        ----------
        rng
            A NumPy generator or a seed. With None, the operating system supplies the seed.

        Returns
        -------
        numpy.ndarray
            A 0/1 vector of length d.

        Raises
        ------
        ProjectionError
            If sampling needs a decomposition, and that cannot meet the error bound of x.
        """
        generator = np.random.default_rng(rng)
        if not len(self.actions.free):
            return self.actions.fixed.copy()
        return self.actions.insert_fixed_items(self.actions.sample(self.solution, generator))

    def certify(self, digits: int = 50) -> "Certificate":  # noqa: UP037
        """Prove bounds on each coordinate of the exact projection, in ball arithmetic.

        The float64 solution is only a starting point; the bounds do not depend on its accuracy.

        Parameters
        ----------
        digits
            From 1 to 10,000. The bounds differ by at most ``10**-digits``: relative, or absolute
            where the error of x is.

        Returns
        -------
        Certificate
            The bounds `lower` and `upper`, for the exact float64 value of y or log y.

        Raises
        ------
        ValueError
            If `digits` is not an integer in that range.
        ProjectionError
            If no bounds are proved within the limits on precision and operations.

        Examples
        --------
        >>> import combband as cb
        >>> certificate = cb.project(cb.Explicit([[1, 0], [0, 1]]), [1, 3]).certify(20)
        >>> certificate.lower[0] <= 0.25 <= certificate.upper[0]
        True
        """
        # Imported here, so that a float64 projection loads neither python-flint nor mpmath.
        from combband.projection.certificate import build_certificate
        from combband.projection.refinement import certify_solution

        if not isinstance(digits, Integral) or not 1 <= digits <= MAX_DIGITS:
            raise ValueError(f"digits must be an integer from 1 to {MAX_DIGITS}, got {digits!r}.")
        enclosure = Enclosure([], [], 0)
        if len(self.actions.free):
            with IS_CERTIFYING.set(True):
                enclosure = certify_solution(self.problem, self.solution, int(digits))[1]
        return build_certificate(self.actions, enclosure, int(digits))


def _embed_sparse_vertices(actions: ActionSet, vertices: BitArray | csr_array) -> csr_array:
    from scipy.sparse import csr_array, kron

    rows = csr_array(vertices, dtype=float)
    if len(actions.free) == actions.d:
        return rows
    shape = rows.shape[0], actions.d
    embedded_rows = csr_array((rows.data, actions.free[rows.indices], rows.indptr), shape=shape)
    return embedded_rows + kron(
        csr_array(np.ones((shape[0], 1))), csr_array([actions.fixed]), "csr"
    )
