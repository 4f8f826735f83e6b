"""Gaussian and Student t priors whose scales are given, either one for all the features or one for each."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from cuewise._core import checks
from cuewise._core.typing import Floats
from cuewise.priors._prior import Prior, Standardised, Terms, per_sd_phrase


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
        independent = _independent(self, terms, inverse_df=0)
        if self.covariance is None:
            return independent
        is_scale_given = not np.array_equal(self.scale, 2.5)
        if is_scale_given:
            raise ValueError("Give the prior either a scale or a covariance, not both.")
        factor = _cholesky_factor(self.covariance, terms)
        if self.autoscale:
            factor = factor / terms.spread[:, None]
        return independent._replace(factor=factor)

    def _description(self) -> str:
        if self.covariance is not None:
            return "a Gaussian prior with a given covariance"
        return _describe(self, "Gaussian priors")

    def _mean_and_sd(self) -> tuple[Any, Any] | None:
        if self.autoscale or self.covariance is not None:
            return None
        return self.mean, self.scale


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
        df = checks.number("The prior's df", self.df, low=0.1, ends="[]")
        return _independent(self, terms, inverse_df=1 / df)

    def _description(self) -> str:
        return _describe(self, f"Student t priors ({self.df:g} degrees of freedom)")


def _independent(prior: Normal | StudentT, terms: Terms, inverse_df: float) -> Standardised:
    """Check a prior's scale and mean, and put them in the features' own units."""
    scale = _per_feature("scale", prior.scale, terms)
    mean = _per_feature("mean", prior.mean, terms)
    if (scale <= 0).any():
        raise ValueError(f"The prior's scale must be positive; got {prior.scale!r}.")
    is_autoscaled = checks.one_of("autoscale", prior.autoscale, (True, False))
    units = terms.spread if is_autoscaled else 1.0
    return Standardised(mean / units, scale / units, np.full(terms.n_features, inverse_df, dtype=float))


def _per_feature(name: str, value: ArrayLike, terms: Terms) -> Floats:
    """Give an option's value for each feature, whether the user gave one number or one for each."""
    values = terms.matched(f"The prior's {name}", value)
    n_features = terms.n_features
    if values.shape not in ((), (n_features,)):
        raise ValueError(
            f"The prior's {name} has shape {values.shape}. Give one number, or one for each of {n_features} features."
        )
    return np.full(n_features, values)


def _cholesky_factor(given: ArrayLike, terms: Terms) -> Floats:
    """Check the user's covariance matrix, and give its lower triangular root, in the features' order."""
    covariance = terms.matched("The prior's covariance", given, square=True)
    n_features = terms.n_features
    if covariance.shape != (n_features, n_features):
        raise ValueError(f"The prior's covariance has shape {covariance.shape}, but there are {n_features} features.")
    try:
        factor = linalg.cholesky(covariance, lower=True)
    except np.linalg.LinAlgError:
        raise ValueError(
            "The prior's covariance is not positive definite. If it is only singular, add a little to its diagonal."
        ) from None

    # The factorisation reads only the lower triangle, so symmetry needs a check of its own.
    sd = np.sqrt(np.diag(covariance))
    is_asymmetric = np.abs(covariance - covariance.T) > 1e-8 * np.outer(sd, sd)
    if is_asymmetric.any():
        raise ValueError("The prior's covariance must be symmetric.")
    return factor


def _describe(prior: Normal | StudentT, family: str) -> str:
    mean = _value_in_words(prior.mean)
    scale = _value_in_words(prior.scale)
    return f"independent {family} with mean {mean} and scale {scale}{per_sd_phrase(prior.autoscale)}"


def _value_in_words(value: ArrayLike) -> str:
    return format(value, "g") if np.isscalar(value) else "set by feature"
