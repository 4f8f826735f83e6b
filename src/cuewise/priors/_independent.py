"""Priors that treat every feature alike, or each by its own entry."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from cuewise._core import checks
from cuewise._core.typing import Floats
from cuewise.priors._prior import Prior, Standardised, Terms


class Normal(Prior, home="cuewise.priors"):
    """A Gaussian prior.

    Parameters
    ----------
    scale : float or array_like of shape (n_features,), default 2.5
        The standard deviation, not the variance. A series or mapping is matched to the features by name, here and in
        `mean` and `covariance`.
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

    def _standardise(self, terms: Terms) -> Standardised:
        prior, spread = _independent(self, terms, inverse_df=0), terms.spread
        if self.covariance is None:
            return prior
        if not np.array_equal(self.scale, 2.5):
            raise ValueError("Give the prior either a scale or a covariance, not both.")
        covariance = terms.matched("The prior's covariance", self.covariance, square=True)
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

    def _description(self) -> str:
        return (
            _describe(self, "Gaussian priors")
            if self.covariance is None
            else "a Gaussian prior with a given covariance"
        )

    def _mean_and_sd(self) -> tuple[Any, Any] | None:
        return (self.mean, self.scale) if not self.autoscale and self.covariance is None else None


class StudentT(Prior, home="cuewise.priors"):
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

    def _standardise(self, terms: Terms) -> Standardised:
        return _independent(self, terms, 1 / checks.number("The prior's df", self.df, low=0.1, ends="[]"))

    def _description(self) -> str:
        return _describe(self, f"Student t priors ({self.df:g} degrees of freedom)")


def _independent(prior: Normal | StudentT, terms: Terms, inverse_df: float) -> Standardised:
    spread = terms.spread
    scale, mean = (_per_feature(name, getattr(prior, name), terms) for name in ("scale", "mean"))
    if (scale <= 0).any():
        raise ValueError(f"The prior's scale must be positive; got {prior.scale!r}.")
    units = spread if checks.one_of("autoscale", prior.autoscale, (True, False)) else 1.0
    return Standardised(mean / units, scale / units, np.full(len(spread), inverse_df, dtype=float))


def _per_feature(name: str, value: ArrayLike, terms: Terms) -> Floats:
    values, n_features = terms.matched(f"The prior's {name}", value), len(terms.spread)
    if values.shape not in ((), (n_features,)):
        raise ValueError(
            f"The prior's {name} has shape {values.shape}. Give one number, or one for each of {n_features} features."
        )
    return np.full(n_features, values)


def _describe(prior: Normal | StudentT, family: str) -> str:
    mean, scale = (
        format(value, "g") if np.isscalar(value) else "set by feature" for value in (prior.mean, prior.scale)
    )
    return f"independent {family} with mean {mean} and scale {scale}{' per SD of the feature' * bool(prior.autoscale)}"
