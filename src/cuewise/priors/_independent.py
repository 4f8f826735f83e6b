"""Priors on the coefficients of `BayesianLogisticClassifier`.

Each has scikit-learn's `get_params` and `set_params`, so a grid search can vary `prior__scale` and the rest.
"""

import math
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg
from sklearn.base import BaseEstimator

from cuewise import _checks
from cuewise._tables import as_list
from cuewise._typing import Floats, Ints

__all__ = ["Normal", "Smooth", "StudentT"]


class _Standardised(NamedTuple):
    """Coefficients are `mean + factor @ v`, where each entry of v is a standard normal or t."""

    mean: Floats
    factor: Floats  # one-dimensional when it is diagonal
    inverse_df: Floats  # 0 for a normal


class Normal(BaseEstimator):
    """A Gaussian prior.

    Parameters
    ----------
    scale : float or array_like of shape (n_features,), default 2.5
        The standard deviation, not the variance.
    mean : float or array_like of shape (n_features,), default 0
        The mean.
    autoscale : bool, default False
        If true, the prior is on the coefficient per standard deviation of its feature, so units do not matter.
        If false, it is in the features' own units.
    covariance : array_like of shape (n_features, n_features), optional
        A full covariance matrix, used instead of `scale`.
    """

    def __init__(
        self,
        scale: ArrayLike = 2.5,
        *,
        mean: ArrayLike = 0,
        autoscale: bool = False,
        covariance: ArrayLike | None = None,
    ) -> None:
        self.scale = scale
        self.mean = mean
        self.autoscale = autoscale
        self.covariance = covariance

    def _standardise(self, spread: Floats) -> _Standardised:
        prior = _independent(self, spread, inverse_df=0)
        if self.covariance is None:
            return prior
        if not np.array_equal(self.scale, 2.5):
            raise ValueError("Give the prior either a scale or a covariance, not both.")
        covariance = _checks.finite("The prior's covariance", self.covariance)
        if covariance.shape != (len(spread),) * 2:
            raise ValueError(
                f"The prior's covariance has shape {covariance.shape}, but there are {len(spread)} features."
            )
        try:
            factor = linalg.cholesky(covariance, lower=True)
        except np.linalg.LinAlgError:
            raise ValueError(
                "The prior's covariance is not positive definite. If it is only singular, add a little to its diagonal."
            ) from None
        sd = np.sqrt(np.diag(covariance))
        if (np.abs(covariance - covariance.T) > 1e-8 * np.outer(sd, sd)).any():
            raise ValueError("The prior's covariance must be symmetric.")
        return prior._replace(factor=factor / spread[:, None] if self.autoscale else factor)


class StudentT(BaseEstimator):
    """Independent Student t priors, whose heavy tails shrink a few large coefficients less than `Normal` does.

    Parameters
    ----------
    scale : float or array_like of shape (n_features,), default 2.5
        The scale.
    df : float, default 4
        The degrees of freedom. At 1 or below, the posterior for separable classes may have no mean.
    mean : float or array_like of shape (n_features,), default 0
        The centre.
    autoscale : bool, default False
        As for `Normal`.
    """

    def __init__(self, scale: ArrayLike = 2.5, *, df: float = 4, mean: ArrayLike = 0, autoscale: bool = False) -> None:
        self.scale = scale
        self.df = df
        self.mean = mean
        self.autoscale = autoscale

    def _standardise(self, spread: Floats) -> _Standardised:
        return _independent(self, spread, 1 / _checks.number("The prior's df", self.df, low=0.1, ends="[]"))


class Smooth(BaseEstimator):
    """A Gaussian prior for a template whose neighbouring weights are alike, such as a classification image.

    Weights a distance d apart have covariance ``scale**2 * exp(-d**2 / (2 * length**2))``. Whichever of `scale`
    and `length` is not given is chosen by the Laplace approximation of the evidence, and is then held fixed, so
    intervals leave out its uncertainty. The fitted classifier's `prior_` has both.

    Parameters
    ----------
    shape : int or tuple of int
        The template's shape. Its columns are in row-major order, as `numpy.ravel` gives them.
    scale : float, optional
        The standard deviation of each weight, in the features' own units.
    length : float, optional
        The correlation length, in samples or pixels.
    columns : sequence of int or str, or slice, optional
        The template's columns, by position or by name. Needed when there are other columns too.
    others : Normal or StudentT, optional
        The prior of the other columns. The default is ``Normal(autoscale=True)``.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        scale: float | None = None,
        length: float | None = None,
        columns: Sequence[int] | Sequence[str] | slice | None = None,
        others: Normal | StudentT | None = None,
    ) -> None:
        self.shape = shape
        self.scale = scale
        self.length = length
        self.columns = columns
        self.others = others

    def _sides(self) -> list[int]:
        sides = [_checks.whole("Each side of shape", side) for side in np.atleast_1d(self.shape).tolist()]
        if len(sides) not in (1, 2):
            raise ValueError(f"Smooth takes the shape of a 1-D or 2-D template; got {self.shape!r}.")
        return sides

    def _locate(self, n_features: int, names: NDArray | None) -> Ints:
        """Give the positions of the template's columns."""
        everything, size = np.arange(n_features), math.prod(self._sides())
        if self.columns is None or isinstance(self.columns, slice):
            positions = everything[self.columns or slice(None)]
        else:
            known: dict[int | str, np.intp] = dict(zip(everything.tolist(), everything, strict=True))
            known.update(zip([] if names is None else names, everything, strict=False))
            if unknown := [c for c in as_list(self.columns) if not isinstance(c, Hashable) or c not in known]:
                raise ValueError(
                    f"Smooth's column {unknown[0]!r} is not in X. Give positions from 0 to {n_features - 1}, "
                    "or names in a data frame."
                )
            positions = np.array([known[column] for column in as_list(self.columns)], dtype=np.intp)
        if len(positions) != size or len(set(positions)) != size:
            raise ValueError(
                f"A template of shape {self.shape} has {size} weights, but got {len(set(positions))} different columns "
                f"in {len(positions)}. Say which columns form the template with Smooth(shape, columns=...)."
            )
        return positions

    def _standardise(self, spread: Floats, names: NDArray | None = None) -> _Standardised:
        scale = _checks.number("Smooth's scale", self.scale, low=0)
        length = _checks.number("Smooth's length", self.length, low=1e-100)
        if not isinstance(self.others, Normal | StudentT | None):
            raise ValueError(f"Smooth's others must be a Normal or StudentT prior; got {self.others!r}.")
        template = self._locate(len(spread), names)
        rest = np.setdiff1d(np.arange(len(spread)), template)
        _checks.fits_in_memory("The smooth prior", 2 * len(spread) ** 2, "Use a coarser template.")
        others = (self.others or Normal(autoscale=True))._standardise(spread[rest])
        basis = _smooth_basis(self._sides(), length)

        mean, factor = np.zeros(len(spread)), np.zeros((len(spread), basis.shape[1] + len(rest)))
        mean[rest] = others.mean
        factor[template, : basis.shape[1]] = scale * basis
        factor[rest, basis.shape[1] :] = np.diag(others.factor) if others.factor.ndim == 1 else others.factor
        return _Standardised(mean, factor, np.r_[np.zeros(basis.shape[1]), others.inverse_df])


def _independent(prior: Normal | StudentT, spread: Floats, inverse_df: float) -> _Standardised:
    scale, mean = (_per_feature(name, getattr(prior, name), len(spread)) for name in ("scale", "mean"))
    if (scale <= 0).any():
        raise ValueError(f"The prior's scale must be positive; got {prior.scale!r}.")
    units = spread if _checks.one_of("autoscale", prior.autoscale, (True, False)) else 1.0
    return _Standardised(mean / units, scale / units, np.full(len(spread), inverse_df, dtype=float))


def _per_feature(name: str, value: ArrayLike, n_features: int) -> Floats:
    values = _checks.finite(f"The prior's {name}", value)
    if values.shape not in ((), (n_features,)):
        raise ValueError(
            f"The prior's {name} has shape {values.shape}. Give one number, or one for each of {n_features} features."
        )
    return np.full(n_features, values)


def _smooth_basis(sides: list[int], length: float) -> Floats:
    """Give B with B B' the correlation matrix, less directions whose SD is under 1e-4 of the largest."""
    roots = []
    for side in sides:
        place = np.arange(side) / length
        variance, directions = np.linalg.eigh(np.exp(-0.5 * np.subtract.outer(place, place) ** 2))
        roots.append(directions * np.sqrt(np.maximum(variance, 0)))
    basis = reduce(np.kron, roots)
    sd = np.linalg.norm(basis, axis=0)
    return basis[:, sd > 1e-4 * sd.max()]
