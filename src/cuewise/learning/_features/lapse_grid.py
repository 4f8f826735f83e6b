"""The evidence that one fit gives about guessing, on a grid of lapse rates and biases.

Guesses show as errors on trials that the weights make easy. So the fit's log odds are taken as they are, but for a gain
and a shift that are fitted at each point of the grid. That needs no refit of the weights.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logsumexp, softmax

from cuewise._core.typing import Bools, Floats

LAPSES = np.linspace(0, 0.65, 27) ** 2
BIASES = np.array([0.03, 0.12, 0.27, 0.5, 0.73, 0.88, 0.97])  # the share of guesses that are positive
BIAS_PRIOR = np.array([2, 2, 2, 5, 2, 2, 2]) / 17

_GAINS = (0.4, 4.5)  # the least and the most
_MOST_SHIFT = 6
_BIN = 0.2  # of the log odds. Trials are counted in bins, so that the grid's cost does not grow with them
_MOST_LOG_ODDS = 25
_MOST_STEPS = 12
_SETTLED = 0.01  # the log likelihood that a further step would gain
_NOISE_SPREADS = (0.3, 0.5, 0.7, 1.0)  # the SDs between trials of the log gain that are tried
_NOISE_SHIFTS = np.linspace(-0.15, 0.15, 7)  # since guessing has a shift too


class Guessing(NamedTuple):
    log_odds: Floats  # of each bin
    counts: Floats  # [negative or positive response, bin]
    log_likelihoods: Floats  # [bias, rate]
    log_gains: Floats  # [bias, rate]
    log_errors: Floats  # [bias, rate]: the standard error of a weight whose feature has an SD of 1
    bias_prior: Floats

    @classmethod
    def of(cls, log_odds: Floats, is_positive: Bools) -> Self:
        places = np.round(np.clip(log_odds, -_MOST_LOG_ODDS, _MOST_LOG_ODDS) / _BIN)
        bins, bin_of_trial = np.unique(places, return_inverse=True)
        counts = np.array([np.bincount(bin_of_trial, given) for given in (~is_positive, is_positive)], float)
        return cls(_BIN * bins, counts, *_fit_on_grid(_BIN * bins, counts, BIASES), BIAS_PRIOR)

    def with_bias(self, bias: float) -> Self:
        """Give the evidence if the bias is known."""
        on_grid = _fit_on_grid(self.log_odds, self.counts, np.array([bias]))
        return type(self)(self.log_odds, self.counts, *on_grid, np.ones(1))

    def given_some(self) -> Floats:
        """Give the posterior, as [bias, rate], for an observer who is known to guess."""
        return softmax(self.log_likelihoods + np.log(np.outer(self.bias_prior, prior_given_some()) + 1e-300))

    def share_beyond(self, log_odds: float, log_gain: float = 0.0) -> float:
        """Give the share of trials that are so easy, in either direction."""
        is_easy = np.abs(self.log_odds) * np.exp(log_gain) > log_odds
        return float(self.counts[:, is_easy].sum() / self.counts.sum())

    def precision_of_gain(self) -> float:
        """Give one over the variance of the log gain, if there are no guesses."""
        p = expit(self.log_odds)
        return float(self.counts.sum(axis=0) @ (p * (1 - p) * self.log_odds**2) + 1e-9)

    def lead_over_varying_noise(self) -> float:
        """Give how much better guessing fits than a gain that is lognormal between trials."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        typical = np.geomspace(*_GAINS, 49)
        gains = typical[:, None, None] * np.exp(np.outer(_NOISE_SPREADS, nodes))  # [typical gain, spread, node]
        shifted = self.log_odds + _NOISE_SHIFTS[:, None, None, None, None]
        p = weights / weights.sum() @ expit(gains[..., None] * shifted)
        return float(log_likelihood_of_rates([self]).max() - _log_likelihood(p, self.counts).max())


def prior_given_some() -> Floats:
    """Give the mass of a Beta(1, 10) prior at each rate but zero."""
    mass = (1 - LAPSES) ** 9 * np.gradient(LAPSES)
    mass[0] = 0
    return mass / mass.sum()


def joint_log_likelihoods(fits: list[Guessing]) -> Floats:
    """Give those of an observer's fits, as [bias, rate], if they share both."""
    return np.sum([fit.log_likelihoods for fit in fits], axis=0)


def log_likelihood_of_rates(fits: list[Guessing]) -> Floats:
    """Give that of each of the LAPSES in an observer's fits, with the bias integrated out."""
    return logsumexp(joint_log_likelihoods(fits) + np.log(fits[0].bias_prior)[:, None], axis=0)


def _log_likelihood(p_positive: Floats, counts: Floats) -> Floats:
    p = np.clip(p_positive, 1e-12, 1 - 1e-12)
    return np.log1p(-p) @ counts[0] + np.log(p) @ counts[1]


def _fit_on_grid(log_odds: Floats, counts: Floats, biases: Floats) -> tuple[Floats, Floats, Floats]:
    """Give the highest log likelihood, its log gain and log error, each as [bias, rate], by Fisher scoring."""
    floor = np.outer(biases, LAPSES)[..., None]  # [bias, rate, bin], as are the arrays in the loop
    scale = (1 - LAPSES)[:, None]
    n_trials = counts.sum(axis=0)
    gain, shift = np.ones_like(floor), np.zeros_like(floor)
    highest, best_gain = np.full(floor.shape[:2], -np.inf), gain[..., 0]
    for _ in range(_MOST_STEPS):
        attentive = expit(gain * log_odds + shift)
        p = np.clip(floor + scale * attentive, 1e-12, 1 - 1e-12)
        log_likelihood = _log_likelihood(p, counts)
        best_gain = np.where(log_likelihood > highest, gain[..., 0], best_gain)
        improvement = np.max(log_likelihood - highest)
        highest = np.maximum(highest, log_likelihood)
        if improvement < _SETTLED:
            break

        slope = scale * attentive * (1 - attentive)  # of p, by the log odds
        over_variance = slope / (p * (1 - p))
        scores, information = over_variance * (counts[1] - n_trials * p), over_variance * slope * n_trials
        gain_step, shift_step = _scoring_step(log_odds, scores, information)
        gain = np.clip(gain + gain_step, *_GAINS)
        shift = np.clip(shift + shift_step, -_MOST_SHIFT, _MOST_SHIFT)
    return highest, np.log(best_gain), -np.log(information.sum(axis=-1)) / 2


def _scoring_step(x: Floats, scores: Floats, information: Floats) -> tuple[Floats, Floats]:
    """Regress each bin's score over its information on `x`, and give the slope and the intercept, both within ±1."""
    total = information.sum(axis=-1, keepdims=True) + 1e-9
    mean = (information @ x)[..., None] / total
    centred = x - mean
    spread = np.sum(information * centred**2, axis=-1, keepdims=True) + 1e-9
    slope = np.clip(np.sum(scores * centred, axis=-1, keepdims=True) / spread, -1, 1)
    return slope, np.clip(scores.sum(axis=-1, keepdims=True) / total - slope * mean, -1, 1)
