"""Regressions of ordered responses that share a lapse rate: their mode, its uncertainty, and simulated repeats."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from cuewise._core.chunks import chunks
from cuewise._core.typing import Floats, Ints
from cuewise.cues._ordered.regression import CumulativeProbit
from cuewise.psychometric._engine.rate_priors import RATE_PRIORS
from cuewise.psychometric._ordered.lapses import RATES, likeliest_rate, log_beta
from cuewise.psychometric._ordered.model import ROUGHLY_SETTLED, Expansion

INTERCEPT, SLOPE = 0, 1  # places among the coefficients of a condition's curves
_LAPSE_PRIOR = RATE_PRIORS["lapse"]
_FLATTEST = 1e-6  # the relative slope given to a simulated fit that comes out flat or reversed


class Fits:
    """The lapse rate is fitted if it is None. A method's `index` says which regression is meant."""

    def __init__(self, models: Sequence[CumulativeProbit], lapse: float | None) -> None:
        self.models, self.fits_lapse = models, lapse is None
        starts = [model.first_guess() for model in models]
        if lapse is None:
            profiles = [
                model.maximise(model.counts, RATES, start, ROUGHLY_SETTLED)
                for model, start in zip(models, starts, strict=True)
            ]
            log_likelihood = np.sum([profile.log_posterior for profile in profiles], axis=0)
            lapse = likeliest_rate(log_likelihood + log_beta(RATES, _LAPSE_PRIOR))
            starts = [profile.theta[np.abs(RATES - lapse).argmin()] for profile in profiles]
        self.lapse = lapse
        pairs = zip(models, starts, strict=True)
        self.thetas = [model.maximise(model.counts, lapse, start).theta[0] for model, start in pairs]
        self._firsts = np.cumsum([0, *map(len, self.thetas)])

    @cached_property
    def covariance(self) -> Floats:
        return self._covariance_at(self.thetas)

    def places(self, index: int) -> Ints:
        """Say where a regression's θ, and then the logit of the lapse rate, stand in the `covariance`."""
        return np.append(np.arange(self._firsts[index], self._firsts[index + 1]), self._firsts[-1])

    def own_covariance(self, index: int) -> Floats:
        return self.covariance[np.ix_(self.places(index), self.places(index))]

    def expansion(self, model: CumulativeProbit, theta: Floats) -> Expansion:
        """Expand a model's probabilities in θ, and then in the logit of the lapse rate."""
        p, slopes = model.expansion(theta, self.lapse)
        by_lapse_logit = (1 / model.n_responses - p) * self.lapse
        return Expansion(p, np.concatenate([slopes, by_lapse_logit[None]]))

    def log_slope_covariance(self, steepening: Floats) -> Floats:
        """Give that of observers whose curves are steeper by these factors, about the same cutpoints."""
        thetas = [theta * factor for theta, factor in zip(self.thetas, steepening, strict=True)]
        slopes, places = np.array([theta[SLOPE] for theta in thetas]), self._firsts[:-1] + SLOPE
        return self._covariance_at(thetas)[np.ix_(places, places)] / np.outer(slopes, slopes)

    def refitted_log_slopes(self, index: int, steepening: float, n: int, rng: np.random.Generator) -> Floats:
        """Simulate and refit one regression, with the lapse rate held. Give the logs of its slopes over the truth."""
        model, truth = self.models[index], self.thetas[index] * steepening
        p = model.probabilities(truth, self.lapse)
        p /= p.sum(axis=1, keepdims=True)
        slopes = np.empty(n)
        for part in chunks(n, p.size * truth.size, at_least=1):
            counts = rng.multinomial(np.round(model.trials).astype(int), p, (part.stop - part.start, len(p)))
            slopes[part] = model.maximise(counts.astype(float), self.lapse, truth, ROUGHLY_SETTLED).theta[:, SLOPE]
        return np.log(np.maximum(slopes / truth[SLOPE], _FLATTEST))

    def _covariance_at(self, thetas: list[Floats]) -> Floats:
        """Invert Fisher's information for every θ, and the logit of the lapse rate. A fixed rate has no variance."""
        information = np.zeros((self._firsts[-1] + 1,) * 2)
        for index, (model, theta) in enumerate(zip(self.models, thetas, strict=True)):
            own = self.expansion(model, theta).information(model.trials)
            _, of_prior = model.prior_slopes(theta)
            information[np.ix_(self.places(index), self.places(index))] += own + block_diag(of_prior, 0)
        information[-1, -1] += (sum(_LAPSE_PRIOR) - 2) * self.lapse * (1 - self.lapse)
        if self.fits_lapse:
            return np.linalg.inv(information)
        return block_diag(np.linalg.inv(information[:-1, :-1]), 0)
