"""Whether an observer sometimes guesses, which makes every weight look smaller.

Other things mimic guessing, so a rate has to pass two more checks. Without a plateau, a missing feature will do: the
public data's rat seems to guess on 42% of trials, and on none once it is given the previous trial's terms. And a few
stray errors may come from noise that varies between trials, as that of the public data's pulses does with their number.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from cuewise._analysis.study_prior import posterior_in_study
from cuewise._core import checks
from cuewise._core.typing import Bools, Floats
from cuewise.learning._features.lapse_grid import (
    BIAS_PRIOR,
    BIASES,
    LAPSES,
    Guessing,
    joint_log_likelihoods,
    log_likelihood_of_rates,
    prior_given_some,
)

_CHANCE_OF_NONE = 0.5  # before any data
_LOG_SPREAD = 0.4  # of the rates of a study's typical observers
_NEXT_TO_NONE, _DOUBT = 0.01, 0.4  # a rate is clear if the posterior chance of less than the first is under the second
_EASY, _FEWEST_EASY = 2.05, 0.05  # log odds, and the share of trials that must surely pass them
_SURE = 2  # in standard errors. A short block's log odds are often far too large
_PRECISE = 0.125  # a study's standard error of the log gain, past which plain intervals have room for unseen guesses
_ROUGH, _DOUBT_IF_ROUGH = 0.2, 0.05  # an observer's own such error, past which the second replaces _DOUBT
_PLATEAU, _FEWEST_ON_IT, _LITTLE_DOUBT = 4.0, 0.04, 0.3  # as the above, for log odds that allow for the guesses
_FEW, _UNLIKELY = 0.05, 0.2  # a rate is low if the chance that it is over the first is under the second
_HARMFUL, _WORTH_ALLOWING = 0.08, 0.03  # a rate that would shrink the weights too much, and a chance of it
_NO_DOUBT = 0.001  # the chance of next to no guessing, under which it is certain
_CLEARLY_BETTER, _ABOUT_AS_GOOD = 3.0, 2.0  # in log likelihood
_SHARE_ALIKE = 0.6  # of a study's typical observers, whose guesses have the same bias


def checked_lapse(lapse: str | float, words: list[str]) -> str | float:
    if isinstance(lapse, str):
        return checks.one_of(checks.unless("lapse", "a number"), lapse, words)
    return checks.number("lapse", lapse, low=0, high=0.5, ends="[]")


def seem_to_guess(observers: list[list[Guessing]], *, are_pooled: bool = False) -> Bools:
    """Say which observers need a lapse rate, from the evidence of each one's fits."""
    prior = (1 - _CHANCE_OF_NONE) * prior_given_some()
    prior[0] = _CHANCE_OF_NONE
    mass = rates_in_study(observers, prior)

    chance_of_none = mass[:, LAPSES < _NEXT_TO_NONE].sum(axis=1)
    chance_of_many = mass[:, LAPSES > _FEW].sum(axis=1)
    chance_of_harm = mass[:, LAPSES > _HARMFUL].sum(axis=1)
    precisions = np.array([sum(fit.precision_of_gain() for fit in own) for own in observers])
    calls_for_caution = (chance_of_harm > _WORTH_ALLOWING) & (precisions.sum() > _PRECISE**-2)
    may_matter = (chance_of_none < _DOUBT) | calls_for_caution
    has_easy_trials = np.array([_share_of_easy_trials(own) >= _FEWEST_EASY for own in observers])
    # Frequent guesses shrink the plain fit until no trial looks easy. Then they need more evidence, and a plateau.
    reaches_plateau = np.array([_share_on_plateau(own) >= _FEWEST_ON_IT for own in observers])
    is_clear = (has_easy_trials & may_matter) | (reaches_plateau & (chance_of_none < _LITTLE_DOUBT))

    # With few trials, a lapse rate can excuse every error, and make the weights several times too large.
    is_rough = (precisions.sum() if are_pooled else precisions) < _ROUGH**-2
    is_clear &= ~is_rough | (chance_of_none < _DOUBT_IF_ROUGH)

    # A low rate has to beat varying noise, both in the observer and, if such rates are the study's rule, in the study.
    leads = np.zeros(len(observers))
    is_low = chance_of_many < _UNLIKELY * (1 - mass[:, 0])
    is_low |= (chance_of_none < _NO_DOUBT) & (chance_of_many < 0.5)  # since so many trials can tell the two apart
    if np.any(is_clear & is_low):
        for place in np.flatnonzero(is_clear):
            leads[place] = sum(fit.lead_over_varying_noise() for fit in observers[place])
        is_clear &= is_low[is_clear].mean() <= 0.5 or leads.sum() > _CLEARLY_BETTER
        is_clear &= ~is_low | (leads > _CLEARLY_BETTER)
    return is_clear


def rates_in_study(observers: list[list[Guessing]], prior: Floats) -> Floats:
    """Give the posterior over LAPSES of each observer, who is likely to be near the study's typical one."""
    log_likelihood = np.array([log_likelihood_of_rates(own) for own in observers])
    return posterior_in_study(log_likelihood, prior, _near_typical())[0]


def biases_in_study(guessers: list[list[Guessing]]) -> Floats:
    """Give the posterior mean share of positive guesses, for each of some observers who are known to guess."""
    log_prior = np.log(prior_given_some() + 1e-300)
    log_likelihood = np.array([logsumexp(joint_log_likelihoods(own) + log_prior, axis=1) for own in guessers])
    near_typical = _SHARE_ALIKE * np.eye(BIASES.size) + (1 - _SHARE_ALIKE) * BIAS_PRIOR
    return posterior_in_study(log_likelihood, BIAS_PRIOR, near_typical)[0] @ BIASES


def _share_of_easy_trials(fits: list[Guessing]) -> float:
    return _mean_over_trials([fit.share_beyond(_EASY, -_SURE / fit.precision_of_gain() ** 0.5) for fit in fits], fits)


def _share_on_plateau(fits: list[Guessing]) -> float:
    """Give the share of trials on which nearly every error is a guess, at the highest rate that fits well."""
    log_likelihood = log_likelihood_of_rates(fits)
    rate = np.flatnonzero(log_likelihood > log_likelihood.max() - _ABOUT_AS_GOOD)[-1]
    bias = np.argmax(joint_log_likelihoods(fits)[:, rate] + np.log(fits[0].bias_prior))
    return _mean_over_trials([fit.share_beyond(_PLATEAU, fit.log_gains[bias, rate]) for fit in fits], fits)


def _mean_over_trials(shares: list[float], fits: list[Guessing]) -> float:
    return float(np.average(shares, weights=[fit.counts.sum() for fit in fits]))


def _near_typical() -> Floats:
    """Give the chance of each rate in a typical observer, as [the study's rate, the observer's]."""
    log_rates = np.log(LAPSES[1:])
    closeness = -(((log_rates - log_rates[:, None]) / _LOG_SPREAD) ** 2) / 2
    near = np.eye(LAPSES.size)
    near[1:, 1:] = softmax(closeness + np.log(np.gradient(log_rates)), axis=1)
    return near
