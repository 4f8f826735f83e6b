"""Priors whose scale is sampled with the weights."""

from abc import abstractmethod

import numpy as np

from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise.priors._prior import Prior, Standardised, Terms


class Shrinkage(Prior):
    """`_standardise` gives the weights' units alone."""

    autoscale: bool
    _suits_any_terms = False

    def _standardise(self, terms: Terms) -> Standardised:
        zeros = np.zeros(len(terms.spread))
        return Standardised(
            zeros, 1 / terms.spread if checks.one_of("autoscale", self.autoscale, (True, False)) else zeros + 1, zeros
        )

    @abstractmethod
    def _scale_and_slab(self, n_features: int, n_trials: float) -> tuple[float, float]:
        """Give the scale of τ's prior, and the horseshoe's slab, which is 0 for a prior that has no local scales."""

    @property
    def _units(self) -> str:
        return " per SD of the feature" * bool(self.autoscale)


class Ridge(Shrinkage, home="cuewise.priors"):
    """Gaussian weights whose common SD, τ, is learned. It suits many features that each matter a little.

    Parameters
    ----------
    scale : float, default 1
        The scale of τ's half-normal prior.
    autoscale : bool, default False
        As for `Normal`. Use it unless the features share their units.
    """

    def __init__(self, scale: float = 1.0, *, autoscale: bool = False) -> None:
        self.scale = scale
        self.autoscale = autoscale

    def _scale_and_slab(self, n_features: int, n_trials: float) -> tuple[float, float]:
        return checks.number("Ridge's scale", self.scale, low=1e-30, high=1e30), 0.0

    def _description(self) -> str:
        return f"Gaussian priors whose common SD{self._units} had a half-normal prior of scale {self.scale:g}"


class Horseshoe(Shrinkage, home="cuewise.priors"):
    """The regularised horseshoe of Piironen & Vehtari (2017). It suits many features of which few matter.

    Parameters
    ----------
    n_nonzero : float, optional
        How many weights are expected to be far from zero. By default a tenth of them, and at least one of two or more.
    global_scale : float, optional
        Instead of `n_nonzero`, the scale of the half-Cauchy prior of τ, the size of a typical small weight.
    slab_scale : float, default 2
        The SD of the large weights.
    autoscale : bool, default False
        As for `Normal`. Use it unless the features have SDs near 1, which `n_nonzero` assumes.
    """

    def __init__(
        self,
        n_nonzero: float | None = None,
        *,
        global_scale: float | None = None,
        slab_scale: float = 2.0,
        autoscale: bool = False,
    ) -> None:
        self.n_nonzero = n_nonzero
        self.global_scale = global_scale
        self.slab_scale = slab_scale
        self.autoscale = autoscale

    def _scale_and_slab(self, n_features: int, n_trials: float) -> tuple[float, float]:
        slab = checks.number("slab_scale", self.slab_scale, low=1e-30, high=1e30)
        if self.global_scale is not None:
            if self.n_nonzero is not None:
                raise OptionError("Give Horseshoe either ", named("n_nonzero"), " or ", named("global_scale"), ".")
            return checks.number("global_scale", self.global_scale, low=1e-30, high=1e30), slab
        usual = min(max(1, n_features / 10), n_features / 2)
        count = checks.number("n_nonzero", usual if self.n_nonzero is None else self.n_nonzero, low=0, high=n_features)
        return count / (n_features - count) * 2 / n_trials**0.5, slab  # 2 is one trial's SD on the logit scale

    def _description(self) -> str:
        size = "a tenth of them" if self.n_nonzero is None else f"{self.n_nonzero:g}"
        setting = f"{size} expected to be non-zero" if self.global_scale is None else f"scale {self.global_scale:g}"
        return f"a regularised horseshoe prior ({setting}, and a slab of SD {self.slab_scale:g}{self._units})"
