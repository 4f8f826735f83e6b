"""Settings that are guesses, though they fell too near the target to be wild.

An observer who guesses spreads such settings evenly. The far ones show how densely, and so how many more lie among the
attentive settings. Left in, they would widen the SD in which trimming is measured, by up to a fifth if a tenth of the
trials are guesses. Noise that is skewed, or varies from trial to trial, also gives far settings. But those thin out,
and reach further in the noisier conditions.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, chdtrc, gammaln

from cuewise._core.typing import Bools, Floats
from cuewise.cues._settings.cloud import Cloud, distance_passed_by, lengths

_CHANCE_OF_FAR = chdtrc(1, 3.5**2)  # for an attentive setting
_CHANCE_BEYOND_CUTS = chdtrc(1, np.linspace(2.5, 6, 71) ** 2)  # that are tried
_FEWEST_FAR = 2  # one is a slip, which says nothing of the other trials
_TYPO = 4  # times the median of the far residuals, which guesses do not reach
_LEAST_GUESSED = 0.015  # less is slips too
_FEW_AND_MANY = (40, 240)  # of an observer's settings, for each of which the next two limits have a value
_MOST_GUESSED = (0.35, 0.6)  # more is the shape of the errors
_TRIALS_OF_OTHERS = 100  # what the observer's whole share counts for, in a condition's own
# The lead in log likelihood over heavy tails. Few settings seldom give much, and one guess that stays does more harm.
_CLEARLY_BETTER = (3.0, 6.0)
_LEAST_WITH_ONE_CUE = 0.1  # of that lead
# The lead over the last of the _TAILS, on one axis and on more. About one clean observer in a thousand reaches it.
_CLEARLY_NOT_GAUSSIAN = (17.0, 26.0)
# These are tried, in robust SDs. The largest are for the rivals, since half of a few settings may cluster by chance.
_SCALES = np.concatenate([np.geomspace(0.15, 3, 76), np.geomspace(3.3, 40, 22)])
_TAILS = np.array([2.0, 3, 5, 8, 15, 100])  # degrees of freedom of the t distributions that stand for varying noise
_FEWEST_FOR_SKEW = 30  # settings in a condition
_TOO_MANY = 0.01  # the p-value at which more settings lie far than guessing explains


class Attention(NamedTuple):
    """How one condition's attentive settings are told from guesses."""

    cloud: Cloud  # of the trials that measure the SD
    limit: float  # the distance from which settings are left out
    information: float  # what each that stays tells of the SD, over what it would if there were no guesses
    usual_share: float  # of the observer's settings that are guesses, when there is one cue

    def guesses(self, cloud: Cloud, allowance: Floats | float) -> Bools:
        """Mark the guesses. If there are too many, some follow one cue alone, and each may stray by its `allowance`."""
        is_far = cloud.beyond(self.limit)
        are_too_many = bdtrc(is_far.sum() - 1, is_far.size, self.usual_share) < _TOO_MANY
        return cloud.beyond(self.limit, allowance) if are_too_many else is_far


def attention_of(clouds: list[Cloud], is_single_cue: Bools) -> list[Attention]:
    """Judge an observer's conditions together. The list is empty unless the observer clearly guesses."""
    n_axes = clouds[0].residuals.shape[1]
    units = np.array([cloud.unit for cloud in clouds])
    far_from = distance_passed_by(_CHANCE_OF_FAR, n_axes)
    far = np.concatenate([lengths(cloud.residuals[cloud.distances > far_from]) for cloud in clouds])
    if far.size < _FEWEST_FAR or not units.all() or not is_single_cue.any():
        return []

    with_typos, furthest = clouds, _TYPO * np.median(far)
    clouds = [cloud.rows((cloud.distances <= far_from) | (lengths(cloud.residuals) <= furthest)) for cloud in clouds]
    extents = _extent_of_guesses(clouds) / units  # in each condition's robust SDs
    if not extents.all():  # the points lie on a line
        return []
    shares = _shares_guessed(clouds, is_single_cue, far_from, extents)
    if shares is None:
        return []

    # These log likelihoods are [condition, scale] and [condition, tail].
    if_guessing = [_log_likelihoods_of_guessing(*own) for own in zip(clouds, shares, extents, strict=True)]
    if_noise_varies = [_log_likelihoods_of_varying_noise(cloud) for cloud in clouds]
    leads = np.max(if_guessing, axis=1, keepdims=True) - if_noise_varies
    scales = _SCALES[np.argmax(if_guessing, axis=1)]  # the attentive settings' SDs, in robust SDs
    n_settings = sum(cloud.distances.size for cloud in clouds)
    if not _is_clear(leads, is_single_cue, n_settings, n_axes):
        return []

    densities = shares / (1 - shares) * scales**n_axes / extents  # of guesses, for each attentive setting
    usual_share = float(shares[is_single_cue].mean())
    return [
        Attention(cloud, scale * _balanced_cut(density, n_axes), _information(density, n_axes), usual_share)
        for cloud, scale, density in zip(with_typos, scales.tolist(), densities, strict=True)
    ]


def _shares_guessed(clouds: list[Cloud], is_single_cue: Bools, far_from: Floats, extents: Floats) -> Floats | None:
    """Estimate each condition's share from its far settings. Give None if they are too few or too many for guesses."""
    n_axes = clouds[0].residuals.shape[1]
    n_settings = np.array([cloud.distances.size for cloud in clouds])
    n_far = np.array([np.sum(cloud.distances > far_from) for cloud in clouds])
    unit_ball = np.pi ** (n_axes / 2) / math.gamma(n_axes / 2 + 1)
    n_far_if_all_guessed = n_settings * np.maximum(1 - unit_ball * far_from**n_axes / extents, 1e-9)

    whole_share = n_far.sum() / n_far_if_all_guessed.sum()
    share_with_one_cue = n_far[is_single_cue].sum() / n_far_if_all_guessed[is_single_cue].sum()
    most = np.interp(n_settings.sum(), _FEW_AND_MANY, _MOST_GUESSED)
    if min(whole_share, share_with_one_cue) < _LEAST_GUESSED or whole_share > most:
        return None
    return np.minimum((n_far + _TRIALS_OF_OTHERS * whole_share) / (n_far_if_all_guessed + _TRIALS_OF_OTHERS), most)


def _is_clear(leads: Floats, is_single_cue: Bools, n_settings: int, n_axes: int) -> bool:
    """Judge how much better guessing fits than noise that varies, from the log likelihood ratios, [condition, tail]."""
    over_gaussian = leads[:, -1].sum()
    over_best_tail = leads.sum(axis=0).min()
    # Switching to a much worse cue also gives far settings, but only with both cues. Those must stay.
    with_one_cue = leads[is_single_cue].sum(axis=0).min()
    return bool(
        over_gaussian >= _CLEARLY_NOT_GAUSSIAN[n_axes > 1]
        and over_best_tail >= np.interp(n_settings, _FEW_AND_MANY, _CLEARLY_BETTER)
        and with_one_cue >= _LEAST_WITH_ONE_CUE * over_best_tail
    )


def _extent_of_guesses(clouds: list[Cloud]) -> float:
    """Guesses are spread over the whole scale or about the target, and the narrower of the two spreads shows which."""
    of_settings = np.max([np.ptp(cloud.settings, axis=0) for cloud in clouds], axis=0)
    of_residuals = np.max([np.ptp(cloud.residuals, axis=0) for cloud in clouds], axis=0)
    return float(np.minimum(of_settings, of_residuals).prod())


def _balanced_cut(density: float, n_axes: int) -> float:
    """Give the cut, in SDs, at which the guesses that stay add as much variance as the settings that go take away."""
    cuts = distance_passed_by(_CHANCE_BEYOND_CUTS, n_axes)
    added = density * (cuts**2 / (n_axes + 2) - 1)
    taken = _gaussian(cuts, n_axes)
    return float(cuts[np.argmin(np.abs(np.log(added / taken)))])


def _information(density: float, n_axes: int) -> float:
    """Give the share of the Fisher information on an SD that is left. Most lies in the tails, which guesses blur."""
    distances = np.linspace(0, 7, 71)
    attentive = _gaussian(distances, n_axes)
    information = distances ** (n_axes - 1) * attentive * (distances**2 - n_axes) ** 2
    return float(np.average(attentive / (attentive + density), weights=information))


def _log_likelihoods_of_guessing(cloud: Cloud, share_guessed: float, extent: float) -> Floats:
    """Give one for each of the _SCALES."""
    n_axes = cloud.residuals.shape[1]
    attentive = _gaussian(cloud.distances[:, None] / _SCALES, n_axes) / _SCALES**n_axes
    return np.log((1 - share_guessed) * attentive + share_guessed / extent).sum(axis=0)


def _log_likelihoods_of_varying_noise(cloud: Cloud) -> Floats:
    """Give one for each of the _TAILS. Errors may be skewed, so if they are many each side has its own best scale."""
    n_axes, df = cloud.residuals.shape[1], _TAILS[:, None]
    log_peak = gammaln((df + n_axes) / 2) - gammaln(df / 2) - n_axes / 2 * np.log(np.pi * df * _SCALES**2)
    is_above = (cloud.residuals[:, 0] > 0) | (cloud.distances.size < _FEWEST_FOR_SKEW)
    total = np.zeros(_TAILS.size)
    for distances in (cloud.distances[is_above], cloud.distances[~is_above]):
        fall = np.array([np.log1p((distances[:, None] / _SCALES) ** 2 / one).sum(axis=0) for one in _TAILS])
        total += np.max(distances.size * log_peak - (df + n_axes) / 2 * fall, axis=1)  # over the scales
    return total


def _gaussian(distances: Floats, n_axes: int) -> Floats:
    return np.exp(-(distances**2) / 2) / (2 * np.pi) ** (n_axes / 2)
