"""Whether an observer sometimes guesses, which makes every weight look smaller.

Guesses show as errors on trials that the weights make easy. So a fit's log odds are taken as they are but for one gain,
and the likelihood is found on a grid of gains and lapse rates. That needs no refit.

Other things mimic guessing, so a rate has to pass two more checks. Without a plateau, a missing feature will do: the
public data's rat seems to guess on 42% of trials, and on none once it is given the previous trial's terms. And a few
stray errors may come from noise that varies between trials, as that of the public data's pulses does with their number.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax

from cuewise._analysis.study_prior import posterior_in_study
from cuewise._core import checks
from cuewise._core.lapses import EVEN_ODDS
from cuewise._core.typing import Bools, Floats

LAPSES = np.linspace(0, 0.65, 27) ** 2
_LOG_GAINS = np.linspace(-0.9, 1.5, 97)
_BIN = 0.1  # of the log odds. Trials are counted in bins, so that the grid's cost does not grow with them
_MOST_LOG_ODDS = 25

_CHANCE_OF_NONE = 0.5  # before any data
_LOG_SPREAD = 0.4  # of the rates of a study's typical observers
_NEXT_TO_NONE, _DOUBT = 0.01, 0.7  # a rate is clear if the posterior chance of less than the first is under the second
_EASY, _FEWEST_EASY = 2.5, 0.04  # log odds, and the share of trials that must pass them
_PLATEAU, _LITTLE_DOUBT = 4.0, 0.3  # in place of _EASY and _DOUBT, for log odds that allow for the guesses
_FEW, _UNLIKELY = 0.05, 0.2  # a rate is low if the chance that it is over the first is under the second
_CLEARLY_BETTER, _ABOUT_AS_GOOD = 3.0, 2.0  # in log likelihood
_NOISE_SPREADS = (0.3, 0.5, 0.7, 1.0)  # the SDs between trials of the log gain that are tried


class Guessing(NamedTuple):
    """The evidence of one fit."""

    margins: Floats  # the bins of the log odds of the response that was given
    counts: Floats
    log_likelihood: Floats  # at each of the LAPSES, with the gain that suits it best
    log_gain: Floats  # that gain

    @classmethod
    def of(cls, margins: Floats) -> Self:
        bins, counts = np.unique(np.round(np.clip(margins, -_MOST_LOG_ODDS, _MOST_LOG_ODDS) / _BIN), return_counts=True)
        attentive = expit(np.outer(np.exp(_LOG_GAINS), _BIN * bins))
        log_likelihood = np.log(EVEN_ODDS.probability(attentive, LAPSES[:, None, None]) + 1e-300) @ counts
        return cls(
            _BIN * bins, counts.astype(float), log_likelihood.max(axis=1), _LOG_GAINS[log_likelihood.argmax(axis=1)]
        )

    def given_some(self) -> Floats:
        """Give the posterior of the rate, for an observer who is known to guess."""
        return softmax(self.log_likelihood + np.log(_prior_given_some() + 1e-300))

    def lead_over_varying_noise(self) -> float:
        """Give how much better guessing fits than a gain that is lognormal between trials."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        gains = np.exp(_LOG_GAINS[:, None, None] + np.outer(_NOISE_SPREADS, nodes))  # [typical gain, spread, node]
        p = weights / weights.sum() @ expit(gains[..., None] * self.margins)
        return float(self.log_likelihood.max() - np.max(np.log(p + 1e-300) @ self.counts))


def checked_lapse(lapse: str | float, words: list[str]) -> str | float:
    if isinstance(lapse, str):
        return checks.one_of(checks.unless("lapse", "a number"), lapse, words)
    return checks.number("lapse", lapse, low=0, high=0.5, ends="[]")


def seem_to_guess(observers: list[list[Guessing]]) -> Bools:
    """Say which observers need a lapse rate, from the evidence of each one's fits."""
    prior = (1 - _CHANCE_OF_NONE) * _prior_given_some()
    prior[0] = _CHANCE_OF_NONE
    mass = rates_in_study(observers, prior)

    chance_of_none = mass[:, LAPSES < _NEXT_TO_NONE].sum(axis=1)
    has_easy_trials = np.array([_share_of_easy_trials(own) >= _FEWEST_EASY for own in observers])
    # Frequent guesses shrink the plain fit until no trial looks easy. Then they need more evidence, and a plateau.
    reaches_plateau = np.array([_share_on_plateau(own) >= _FEWEST_EASY for own in observers])
    is_clear = (has_easy_trials & (chance_of_none < _DOUBT)) | (reaches_plateau & (chance_of_none < _LITTLE_DOUBT))

    # A low rate has to beat varying noise, both in the observer and, if such rates are the study's rule, in the study.
    leads = np.zeros(len(observers))
    is_low = mass[:, LAPSES > _FEW].sum(axis=1) < _UNLIKELY * (1 - mass[:, 0])
    if np.any(is_clear & is_low):
        for place in np.flatnonzero(is_clear):
            leads[place] = sum(fit.lead_over_varying_noise() for fit in observers[place])
        is_clear &= is_low[is_clear].mean() <= 0.5 or leads.sum() > _CLEARLY_BETTER
        is_clear &= ~is_low | (leads > _CLEARLY_BETTER)
    return is_clear


def rates_in_study(observers: list[list[Guessing]], prior: Floats) -> Floats:
    """Give the posterior over LAPSES of each observer, who is likely to be near the study's typical one."""
    log_likelihood = np.array([_joint_log_likelihood(own) for own in observers])
    return posterior_in_study(log_likelihood, prior, _near_typical())[0]


def _joint_log_likelihood(fits: list[Guessing]) -> Floats:
    return np.sum([fit.log_likelihood for fit in fits], axis=0)


def _share_of_easy_trials(fits: list[Guessing]) -> float:
    n_easy = sum(fit.counts[np.abs(fit.margins) > _EASY].sum() for fit in fits)
    return float(n_easy / sum(fit.counts.sum() for fit in fits))


def _share_on_plateau(fits: list[Guessing]) -> float:
    """Give the share of trials on which nearly every error is a guess, at the highest rate that fits well."""
    log_likelihood = _joint_log_likelihood(fits)
    highest = np.flatnonzero(log_likelihood > log_likelihood.max() - _ABOUT_AS_GOOD)[-1]
    n_on_plateau = sum(fit.counts[np.abs(fit.margins) * np.exp(fit.log_gain[highest]) > _PLATEAU].sum() for fit in fits)
    return float(n_on_plateau / sum(fit.counts.sum() for fit in fits))


def _prior_given_some() -> Floats:
    """Give the mass of a Beta(1, 10) prior at each rate but zero."""
    mass = (1 - LAPSES) ** 9 * np.gradient(LAPSES)
    mass[0] = 0
    return mass / mass.sum()


def _near_typical() -> Floats:
    """Give the chance of each rate in a typical observer, as [the study's rate, the observer's]."""
    log_rates = np.log(LAPSES[1:])
    closeness = -(((log_rates - log_rates[:, None]) / _LOG_SPREAD) ** 2) / 2
    near = np.eye(LAPSES.size)
    near[1:, 1:] = softmax(closeness + np.log(np.gradient(log_rates)), axis=1)
    return near
