"""Priors whose common scale, τ, is sampled with the weights."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise.priors._prior import Prior, Standardised, Terms, per_sd_phrase

USUAL_SLAB = 2.0  # the SD of a horseshoe's large weights
_TRIAL_SD = 2  # of what one trial says, on the logit scale


class ScalePrior(NamedTuple):
    """The prior of τ: a half-t, which by default is a half-normal. It may be cut off softly at either end."""

    scale: float
    df: float = math.inf
    ceiling: float = math.inf  # the prior is multiplied by a half-normal of this scale, which cuts off large values
    wall: float = 0.0  # and by exp(−(wall / τ)² / 2), which cuts off small ones
    slab: float = 0.0  # the SD of a horseshoe's large weights. It is 0 for a prior that has no local scales


class Shrinkage(Prior):
    """A prior with a sampled scale τ. `_standardise` gives only the weights' SDs when τ is 1."""

    autoscale: bool | None
    _suits_any_terms = False

    @property
    @abstractmethod
    def _has_scale(self) -> bool:
        """Say whether the user gave a number that has the features' units."""

    @abstractmethod
    def _scale_prior(self, n_features: int, n_trials: float) -> ScalePrior | None:
        """Give the prior of τ, or None to use the heavy-tailed one that the classifier's default prior has."""

    @property
    def _is_autoscaled(self) -> bool:
        autoscale = checks.one_of("autoscale", self.autoscale, (None, True, False))
        if autoscale is None:
            return not self._has_scale
        return bool(self.autoscale)

    @property
    def _is_automatic(self) -> bool:
        """Say whether everything about units is left to the classifier."""
        return self._is_autoscaled and not self._has_scale

    def _standardise(self, terms: Terms) -> Standardised:
        sds = 1 / terms.spread if self._is_autoscaled else np.ones(terms.n_features)
        return Standardised.normal(sds)


class Ridge(Shrinkage, home="cuewise.priors"):
    """Gaussian weights whose common SD, τ, is learned. It suits many features that each matter a little.

    Parameters
    ----------
    scale : float, optional
        The scale of a half-normal prior on τ. By default τ has a heavy-tailed prior, which suits any observer.
    autoscale : bool, optional
        Whether the weights are per SD of each feature. That is the default unless `scale` is given.
    """

    def __init__(self, scale: float | None = None, *, autoscale: bool | None = None) -> None:
        self.scale = scale
        self.autoscale = autoscale

    @property
    def _has_scale(self) -> bool:
        return self.scale is not None

    def _scale_prior(self, n_features: int, n_trials: float) -> ScalePrior | None:
        if self.scale is None:
            return None
        return ScalePrior(_checked_scale("Ridge's scale", self.scale))

    def _description(self) -> str:
        if self.scale is None:
            prior_of_tau = "half-Cauchy prior"
        else:
            prior_of_tau = f"half-normal prior of scale {self.scale:g}"
        return f"Gaussian priors whose common SD{per_sd_phrase(self._is_autoscaled)} had a {prior_of_tau}"


class Horseshoe(Shrinkage, home="cuewise.priors"):
    """The regularised horseshoe of Piironen & Vehtari (2017). It suits many features of which few matter.

    Parameters
    ----------
    n_nonzero : float, optional
        How many weights are expected to be far from zero. By default a tenth of them, and at least one of two or more.
    global_scale : float, optional
        Instead of `n_nonzero`, the scale of the half-Cauchy prior of τ, the size of a typical small weight.
    slab_scale : float, optional
        The SD of the large weights. By default it is 2, or more if the data show larger weights and no scale is given.
    autoscale : bool, optional
        Whether the weights are per SD of each feature. That is the default unless either scale is given.
    """

    def __init__(
        self,
        n_nonzero: float | None = None,
        *,
        global_scale: float | None = None,
        slab_scale: float | None = None,
        autoscale: bool | None = None,
    ) -> None:
        self.n_nonzero = n_nonzero
        self.global_scale = global_scale
        self.slab_scale = slab_scale
        self.autoscale = autoscale

    @property
    def _has_scale(self) -> bool:
        return self.global_scale is not None or self.slab_scale is not None

    @property
    def _slab(self) -> float:
        return USUAL_SLAB if self.slab_scale is None else self.slab_scale

    def _scale_prior(self, n_features: int, n_trials: float) -> ScalePrior:
        slab = _checked_scale("slab_scale", self._slab)
        if self.global_scale is None:
            scale = self._scale_from_sparsity(n_features, n_trials)
        elif self.n_nonzero is None:
            scale = _checked_scale("global_scale", self.global_scale)
        else:
            raise OptionError("Give Horseshoe either ", named("n_nonzero"), " or ", named("global_scale"), ".")
        return ScalePrior(scale, df=1, slab=slab)

    def _scale_from_sparsity(self, n_features: int, n_trials: float) -> float:
        """Give the scale of τ's prior: the odds that a weight is not zero, times a weight's standard error."""
        n_nonzero = self.n_nonzero
        if n_nonzero is None:
            n_nonzero = min(max(1, n_features / 10), n_features / 2)
        n_nonzero = checks.number("n_nonzero", n_nonzero, low=0, high=n_features)
        odds = n_nonzero / (n_features - n_nonzero)
        standard_error = _TRIAL_SD / n_trials**0.5
        return odds * standard_error

    def _description(self) -> str:
        if self.global_scale is not None:
            sparsity = f"scale {self.global_scale:g}"
        elif self.n_nonzero is not None:
            sparsity = f"{self.n_nonzero:g} expected to be non-zero"
        else:
            sparsity = "a tenth of them expected to be non-zero"
        slab = f"a slab of SD {self._slab:g}{per_sd_phrase(self._is_autoscaled)}"
        if self._is_automatic:
            slab += " or as much more as the data showed"
        return f"a regularised horseshoe prior ({sparsity}, and {slab})"


def _checked_scale(name: str, value: float) -> float:
    return checks.number(name, value, low=1e-30, high=1e30)
