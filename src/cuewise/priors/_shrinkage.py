"""Priors whose scale is sampled with the weights."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise.priors._prior import Prior, Standardised, Terms

USUAL_SLAB = 2.0


class ScalePrior(NamedTuple):
    """The prior of τ: a half-t, which by default is a half-normal, cut off above a `ceiling` and below a `wall`."""

    scale: float
    df: float = math.inf
    ceiling: float = math.inf
    wall: float = 0.0
    slab: float = 0.0  # of a horseshoe. It is 0 for a prior that has no local scales


class Shrinkage(Prior):
    """`_standardise` gives the weights' units alone."""

    autoscale: bool | None
    _suits_any_terms = False

    @property
    @abstractmethod
    def _has_scale(self) -> bool:
        """Say whether the user gave a number that has the features' units."""

    @abstractmethod
    def _scale_prior(self, n_features: int, n_trials: float) -> ScalePrior | None:
        """Give None to leave τ to the heavy-tailed prior that the classifier's default has."""

    @property
    def _is_autoscaled(self) -> bool:
        if checks.one_of("autoscale", self.autoscale, (None, True, False)) is None:
            return not self._has_scale
        return bool(self.autoscale)

    @property
    def _is_automatic(self) -> bool:
        """Say whether everything about units is left to the classifier."""
        return self._is_autoscaled and not self._has_scale

    def _standardise(self, terms: Terms) -> Standardised:
        return Standardised.normal(1 / terms.spread if self._is_autoscaled else np.ones(len(terms.spread)))

    @property
    def _units(self) -> str:
        return " per SD of the feature" if self._is_autoscaled else ""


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
        return ScalePrior(checks.number("Ridge's scale", self.scale, low=1e-30, high=1e30))

    def _description(self) -> str:
        law = "half-Cauchy prior" if self.scale is None else f"half-normal prior of scale {self.scale:g}"
        return f"Gaussian priors whose common SD{self._units} had a {law}"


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

    def _scale_prior(self, n_features: int, n_trials: float) -> ScalePrior:
        slab = USUAL_SLAB if self.slab_scale is None else self.slab_scale
        slab = checks.number("slab_scale", slab, low=1e-30, high=1e30)
        if self.global_scale is not None:
            if self.n_nonzero is not None:
                raise OptionError("Give Horseshoe either ", named("n_nonzero"), " or ", named("global_scale"), ".")
            return ScalePrior(checks.number("global_scale", self.global_scale, low=1e-30, high=1e30), df=1, slab=slab)
        usual = min(max(1, n_features / 10), n_features / 2)
        count = checks.number("n_nonzero", usual if self.n_nonzero is None else self.n_nonzero, low=0, high=n_features)
        noise = 2 / n_trials**0.5  # 2 is one trial's SD on the logit scale
        return ScalePrior(count / (n_features - count) * noise, df=1, slab=slab)

    def _description(self) -> str:
        size = "a tenth of them" if self.n_nonzero is None else f"{self.n_nonzero:g}"
        setting = f"{size} expected to be non-zero" if self.global_scale is None else f"scale {self.global_scale:g}"
        slab = USUAL_SLAB if self.slab_scale is None else self.slab_scale
        more = " or as much more as the data showed" if self._is_automatic else ""
        return f"a regularised horseshoe prior ({setting}, and a slab of SD {slab:g}{self._units}{more})"
