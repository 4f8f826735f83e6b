"""The minimum-variance weighted average of correlated cues.

The optimum is given as *shares*: each cue's weight times the combined reliability. So the shares add up to that
reliability, and for independent cues they are the cues' own reliabilities.
"""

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
    """Give one positive, finite reliability for each cue, from a sequence or a mapping."""
    if isinstance(reliabilities, Mapping):
        reliabilities = list(reliabilities.values())
    values = _table.finite("reliabilities", reliabilities)
    if values.ndim != 1 or not 1 <= values.size <= MAX_CUES:
        raise OptionError(
            named("reliabilities"),
            f" must list one number for each of 1 to {MAX_CUES} cues, but has shape {values.shape}.",
        )
    if not np.all(values > 0):
        raise ValueError(f"reliabilities (1 / variance) must be positive; got {values}.")
    return values


def cue_names(reliabilities: Any) -> Sequence[Hashable]:
    """Give the reliabilities' labels, or their positions if they have none."""
    return _table.labels_of(reliabilities) or range(len(reliabilities))


def checked_correlation(correlation: ArrayLike, reliabilities: Any) -> Floats:
    """Give a correlation matrix, in the order of the reliabilities, from a matrix or one value for all pairs."""
    names = cue_names(reliabilities)
    size = len(reliabilities)
    ordered = _table.by_label("correlation", correlation, _table.labels_of(reliabilities), square=True)
    matrix = _table.finite("correlation", ordered).copy()
    if not np.all(np.abs(matrix) <= 1 + 1e-12):
        raise OptionError(named("correlation"), f" must lie between -1 and 1, got {correlation!r}.")
    if matrix.ndim == 0:
        matrix = np.where(np.eye(size, dtype=bool), 1.0, matrix)
    is_symmetric = matrix.shape == (size, size) and np.allclose(matrix, matrix.T)
    if not (is_symmetric and np.allclose(np.diag(matrix), 1)):
        raise OptionError(
            named("correlation"),
            f" must be one number, or a symmetric {size} x {size} matrix with ones on its diagonal.",
        )

    variances, mixtures = np.linalg.eigh(matrix)  # from the least variance up
    if variances[0] < -RIDGE / 2:
        raise ValueError(
            f"The correlations among cues {involved(mixtures[:, 0], names)} are impossible: some mixture of them would "
            "have a negative variance. Move them toward zero."
        )
    return matrix


def involved(loadings: Floats, names: Sequence[Hashable]) -> list[Hashable]:
    """Name the cues that play a real part in a mixture, with over a hundredth of the largest loading."""
    sizes = np.abs(loadings)
    cues = np.flatnonzero(sizes > 0.01 * sizes.max())
    return [names[cue] for cue in cues.tolist()]


def precision_shares(reliabilities: Floats, correlation: Floats, nonnegative: bool) -> Floats:
    """Split the best combined reliability among the cues, in proportion to their weights.

    The shares v minimise v' C v / 2 − sum(v) for the covariance C. Under v ≥ 0 that is a non-negative least-squares
    problem. It is solved on the scale of correlations, where cues of very different reliability do no harm.
    """
    n_cues = reliabilities.size
    inverse_sds = np.sqrt(reliabilities)
    root = np.linalg.cholesky(correlation + RIDGE * np.eye(n_cues))
    standardised = cho_solve((root, True), inverse_sds, check_finite=False)  # each share times its cue's SD
    if nonnegative and standardised.min() < 0:
        scale = inverse_sds.max()
        target = solve_triangular(root, inverse_sds / scale, lower=True)
        solution, _ = nnls(root.T, target, maxiter=30 * n_cues)
        standardised = scale * solution
    return np.asarray(inverse_sds * standardised)


def cancels_all_noise(shares: Floats, reliabilities: Floats) -> bool:
    """Tell whether only the ridge keeps the combined reliability finite."""
    # The combined variance, and the ridge's part of it, are both taken times the squared combined reliability.
    from_ridge = RIDGE * np.sum(shares**2 / reliabilities)
    in_all = shares.sum()
    return bool(from_ridge > 0.01 * in_all)


def known_shares(reliabilities: Floats, correlation: Floats, nonnegative: bool, names: Sequence[Hashable]) -> Floats:
    """Give `precision_shares` for values that the user has stated, and refuse those that leave no noise."""
    shares = precision_shares(reliabilities, correlation, nonnegative)
    if cancels_all_noise(shares, reliabilities):
        cues = involved(shares / np.sqrt(reliabilities), names)
        raise ValueError(
            f"Cues {cues} are perfectly correlated in a way that cancels all noise, so their combined reliability is "
            "infinite. Move the correlation toward zero."
        )
    return shares


def equicorrelated_optimum(reliabilities: Floats, correlation: ArrayLike, nonnegative: bool) -> Floats:
    """Give the best combined reliability of cues, [cue, ...], of which every pair has the same correlation ρ.

    This closed form broadcasts over simulations and over correlations in [0, 1). With pᵢ = 1 / SDᵢ for n cues, and the
    discount d = ρ Σp / (1 + (n − 1) ρ), the optimum is (Σp² − d Σp) / (1 − ρ). A cue's weight is in proportion to
    pᵢ (pᵢ − d). Those that keep a positive weight are always the most reliable ones, so the cues join in that order.
    """
    rho = np.asarray(correlation)
    inverse_sds = np.sqrt(np.sort(reliabilities, axis=0)[::-1])
    total = inverse_sds[0]
    total_of_squares = inverse_sds[0] ** 2
    best = total_of_squares + 0 * rho  # the best cue alone, in the shape of the result
    for n_others, inverse_sd in enumerate(inverse_sds[1:], start=1):
        total = total + inverse_sd
        total_of_squares = total_of_squares + inverse_sd**2
        discount = total * (rho / (1 + n_others * rho))
        with_this_cue = (total_of_squares - discount * total) / (1 - rho)
        if nonnegative:
            best = np.where(inverse_sd >= discount, with_this_cue, best)
        else:
            best = with_this_cue
    return np.asarray(best)
