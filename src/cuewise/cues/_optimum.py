"""The minimum-variance weighted average of correlated cues."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cho_solve, solve_triangular
from scipy.optimize import nnls

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats

# Added to the correlation matrix's diagonal, so that duplicate cues share a weight.
RIDGE = 1e-12
MAX_CUES = 2000


def checked_reliabilities(reliabilities: Any) -> Floats:
    """Return one positive, finite reliability per cue."""
    values = _table.finite(
        "reliabilities", list(reliabilities.values()) if isinstance(reliabilities, Mapping) else reliabilities
    )
    if values.ndim != 1 or not 1 <= values.size <= MAX_CUES:
        raise OptionError(
            named("reliabilities"),
            f" must list one number for each of 1 to {MAX_CUES} cues, but has shape {values.shape}.",
        )
    if not np.all(values > 0):
        raise ValueError(f"reliabilities (1 / variance) must be positive; got {values}.")
    return values


def cue_names(reliabilities: Any) -> Sequence[Hashable]:
    return _table.labels_of(reliabilities) or range(len(reliabilities))


def checked_correlation(correlation: ArrayLike, reliabilities: Any) -> Floats:
    """Return a correlation matrix, in the order of the reliabilities, from a matrix or one value for all pairs."""
    names, size = cue_names(reliabilities), len(reliabilities)
    ordered = _table.by_label("correlation", correlation, _table.labels_of(reliabilities), square=True)
    matrix = _table.finite("correlation", ordered).copy()
    if not np.all(np.abs(matrix) <= 1 + 1e-12):
        raise OptionError(named("correlation"), f" must lie between -1 and 1, got {correlation!r}.")
    if matrix.ndim == 0:
        matrix = np.where(np.eye(size, dtype=bool), 1.0, matrix)
    if not (matrix.shape == (size, size) and np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)):
        raise OptionError(
            named("correlation"),
            f" must be one number, or a symmetric {size} x {size} matrix with ones on its diagonal.",
        )
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    if eigenvalues[0] < -RIDGE / 2:
        raise ValueError(
            f"The correlations among cues {involved(eigenvectors[:, 0], names)} are "
            "impossible: some mixture of them would have a negative variance. "
            "Move them toward zero."
        )
    return matrix


def involved(loadings: Floats, names: Sequence[Hashable]) -> list[Hashable]:
    """Name the cues that play a real part in a mixture."""
    size = np.abs(loadings)
    return [names[cue] for cue in np.flatnonzero(size > 0.01 * size.max()).tolist()]


def precision_shares(
    reliabilities: Floats,
    correlation: Floats,
    nonnegative: bool,
) -> Floats:
    """Split the best combined reliability among the cues, in proportion to weight.

    The shares ``v`` minimise ``v' C v / 2 - sum(v)`` for the covariance ``C``. Under
    ``v >= 0`` that is a non-negative least-squares problem. It is solved on the scale
    of correlations, where cues of very different precision do no harm.
    """
    precision = np.sqrt(reliabilities)
    factor = np.linalg.cholesky(correlation + RIDGE * np.eye(precision.size))
    solution = cho_solve((factor, True), precision, check_finite=False)
    if nonnegative and solution.min() < 0:
        scale = precision.max()
        target = solve_triangular(factor, precision / scale, lower=True)
        solution = scale * nnls(factor.T, target, maxiter=30 * precision.size)[0]
    return np.asarray(precision * solution)


def cancels_all_noise(shares: Floats, reliabilities: Floats) -> bool:
    """Tell whether only the ridge keeps the combined reliability finite."""
    return bool(RIDGE * np.sum(shares**2 / reliabilities) > 0.01 * shares.sum())


def known_shares(
    reliabilities: Floats,
    correlation: Floats,
    nonnegative: bool,
    names: Sequence[Hashable],
) -> Floats:
    """Return `precision_shares`, refusing stated values that leave no noise."""
    shares = precision_shares(reliabilities, correlation, nonnegative)
    if cancels_all_noise(shares, reliabilities):
        raise ValueError(
            f"Cues {involved(shares / np.sqrt(reliabilities), names)} are perfectly "
            "correlated in a way that cancels all noise, so their combined "
            "reliability is infinite. Move the correlation toward zero."
        )
    return shares


def equicorrelated_optimum(reliabilities: Floats, correlation: ArrayLike, nonnegative: bool) -> Floats:
    """Return the best reliability of the cues along axis 0, for a shared correlation.

    This closed form broadcasts over simulations and correlations in [0, 1). Cues that
    keep a positive weight are always the most reliable ones, so they join in order.
    """
    rho = np.asarray(correlation)
    precisions = np.sqrt(np.sort(reliabilities, axis=0)[::-1])
    total, squares = precisions[0], precisions[0] ** 2
    best = squares + 0 * rho
    for n_others, precision in enumerate(precisions[1:], start=1):
        total, squares = total + precision, squares + precision**2
        discount = total * (rho / (1 + n_others * rho))
        joined = (squares - discount * total) / (1 - rho)
        best = np.where(precision >= discount, joined, best) if nonnegative else joined
    return np.asarray(best)
