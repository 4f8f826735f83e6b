"""Each cell's likelihood, and the Gaussian that stands in for it.

That Gaussian is called a site, and is kept as its precision and its information, which is the precision times the mean.
A missing cell has neither. Arrays are [observer, cell, ...], and a cell has one value, or two if it is known by draws.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from cuewise._analysis.measures import Draws, Gaussian
from cuewise._core.chunks import chunks
from cuewise._core.typing import Bools, Floats

_ALIKE = np.log(1.5**2)  # variances that are this close to their cell's median are taken to equal it
_FLATTEST = 1e-3  # a site's precision, as a share of that of the rest of what is known
_REACH = 2  # how far a site's peak may lie from its cell's mean, in SDs of that rest


class Sites(NamedTuple):
    precision: Floats  # [observer, cell, value, value]
    information: Floats  # [observer, cell, value]

    def moved_toward(self, other: "Sites", share: float) -> "Sites":
        return Sites(*(own + share * (new - own) for own, new in zip(self, other, strict=True)))


class Likelihoods:
    """Values are standardised, as (value − `origin`) / `unit`, so that nothing depends on the user's units."""

    def __init__(self, evidence: list[list[Gaussian | Draws | None]]) -> None:
        self.is_present: Bools = np.array([[one is not None for one in own] for own in evidence])
        present = [one for own in evidence for one in own if one is not None]
        draws = [one for one in present if isinstance(one, Draws)]
        self.has_draws, self.n_alternatives = bool(draws), 1
        if draws:
            values = np.array([one.values for one in draws])  # [present cell, value, draw]
            exists = np.isfinite(values).all(axis=1, keepdims=True)
            centres, spreads = _centres_and_spreads(values, exists)
        else:
            centres, spreads = np.array([one[:2] for one in present], float).T[..., None]

        shared = self._laid_out(np.array([one.shared_se for one in present]), 0)
        self.shared_se = shared.sum(axis=0) / np.maximum(self.is_present.sum(axis=0), 1)  # [cell], in the user's units
        self.origin = np.median(centres, axis=0)
        scatter = 1.48 * np.median(np.abs(centres - self.origin), axis=0)
        self.unit = np.maximum(np.hypot(scatter, np.median(spreads, axis=0)), 1e-6 * np.ptp(centres, axis=0) + 1e-150)
        self.centre = self._laid_out((centres - self.origin) / self.unit, 0)
        self.variance = self._laid_out(np.maximum(spreads / self.unit, 1e-5) ** 2, 1)
        if draws:
            self._departures = np.where(exists, values - centres[..., None], 0) / self.unit[:, None]
            log_priors = np.array([np.atleast_2d(one.log_prior) for one in draws])
            self._log_weights = np.where(exists, -log_priors, -np.inf)  # [present cell, alternative, draw]
            self.n_alternatives = log_priors.shape[1]
        else:
            self.variance = self._evened_variances()

    def _laid_out(self, values: Floats, missing: float) -> Floats:
        table = np.full((*self.is_present.shape, *values.shape[1:]), missing, float)
        table[self.is_present] = values
        return table

    def _evened_variances(self) -> Floats:
        """Shrink each variance toward its cell's median.

        A standard error is itself an estimate, and often grows with the estimate. Weighting by its small differences
        would bias the mean, and gain next to nothing. Like cells then give exactly the classical tests.
        """
        log_variance = np.where(self.is_present[..., None], np.log(self.variance), np.nan)
        with warnings.catch_warnings(action="ignore"):  # of a cell that nobody has
            typical = np.nanmedian(log_variance, axis=0)
        return np.exp(np.nan_to_num(log_variance - np.clip(log_variance - typical, -_ALIKE, _ALIKE)))

    def first_sites(self) -> Sites:
        precision = self.is_present[..., None] / self.variance
        return Sites(precision[..., None] * np.eye(self.unit.size), precision * self.centre)

    def matched_sites(self, rest: Sites, alternative: int) -> Sites:
        """Give the sites that, times the `rest` of what is known of each cell, have its true mean and covariance.

        This is expectation propagation. The true moments are those of the draws, with the rest in their prior's place.
        """
        precision, information = (one[self.is_present] for one in rest)
        centre = self.centre[self.is_present]
        slope = information - np.vecdot(precision, centre[:, None])
        parts = chunks(len(centre), self._departures[0].size, at_least=16)  # so that the draws stay in the cache
        moments = [self._moments(part, alternative, precision[part], slope[part]) for part in parts]
        mean, covariance, concentration = map(np.concatenate, zip(*moments, strict=True))
        # If one draw takes all the weight there is no spread to see, and the first site's stands in.
        fallback = np.linalg.inv(precision + self.first_sites().precision[self.is_present])
        covariance += fallback * concentration[:, None, None] ** 2

        # Along axes on which the rest has unit variance, a site adds 1 / variance − 1. That must not be negative.
        root = np.linalg.cholesky(precision)
        variances, axes = np.linalg.eigh(root.mT @ covariance @ root)
        axes = root @ axes
        added = np.maximum(1 / np.maximum(variances, 1e-10) - 1, _FLATTEST)
        # A site that pulls hard but is flat would peak far away, and the population's means would swing ever wider.
        pull = np.vecdot(precision, (centre + mean)[:, None]) - information
        added = np.maximum(added, np.abs(np.linalg.solve(axes, pull[..., None])[..., 0]) / _REACH)

        site_precision = axes * added[:, None] @ axes.mT
        site_information = np.vecdot(site_precision, (centre + mean)[:, None]) + pull
        return Sites(self._laid_out(site_precision, 0), self._laid_out(site_information, 0))

    def _moments(
        self, cells: slice, alternative: int, precision: Floats, slope: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Reweigh some cells' draws by a Gaussian. Give their mean, covariance, and 1 / their effective number."""
        departures = self._departures[cells]
        log_gaussian = np.sum(departures * (slope[..., None] - precision @ departures / 2), axis=1)
        weights = softmax(log_gaussian + self._log_weights[cells, alternative], axis=1)
        weighted = departures * weights[:, None]
        mean = weighted.sum(axis=2)
        covariance = weighted @ departures.mT - mean[:, :, None] * mean[:, None]
        return mean, covariance, np.vecdot(weights, weights)


def _centres_and_spreads(values: Floats, exists: Bools) -> tuple[Floats, Floats]:
    """Give the median of the draws that exist, and half the range of their middle 68%, each as [cell, value]."""
    ranks = (exists.sum(axis=2, keepdims=True) * [0.16, 0.5, 0.84]).astype(int)
    quantiles = np.take_along_axis(np.sort(np.where(exists, values, np.inf)), ranks, axis=2)
    low, median, high = np.moveaxis(quantiles, 2, 0)
    return median, (high - low) / 2
