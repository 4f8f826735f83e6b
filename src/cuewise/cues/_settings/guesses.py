"""Settings that are guesses, though they fell too near the target to be wild.

An observer who guesses spreads such settings evenly, and alike in all conditions. The far ones show how densely, and so
how many more lie among the attentive settings. Left in, they would widen the SD in which trimming is measured, by up to
a fifth if a tenth of the trials are guesses. Noise that varies from trial to trial also gives far settings, but those
thin out, and reach further in the noisier conditions.
"""

import numpy as np
from scipy.special import betaln

from cuewise._core.typing import Bools, Floats

_FAR = 3.5  # in robust SDs
_SD_OVER_MEDIAN = 1.4826  # of the sizes of Gaussian values
_FEWEST_FAR = 3  # fewer are slips, which say nothing of the other trials
_TYPO = 4  # times the median of the far residuals, which guesses do not reach
_SHARES_GUESSED = (0.015, 0.35)  # less is slips too, and more is the shape of the errors
_CLEARLY_BETTER = 8.0  # in log likelihood: heavy tails reach this for about one observer in thirty
_SCALES = np.linspace(0.5, 1.3, 33)  # that are tried, in robust SDs
_TAILS = np.array([2.0, 3, 5, 8, 15, 100])  # degrees of freedom of the t distributions that stand for varying noise
_CUTS = np.linspace(2.5, 6, 71)  # in SDs


def limits_of_attention(residuals: list[Floats], is_single_cue: Bools, step: float) -> list[float]:
    """Give each of an observer's conditions the size of residual from which its settings are left out as guesses.

    It is a multiple of their median size. The list is empty unless the observer clearly guesses, which settings cannot
    show if their `step` reaches their SD.
    """
    robust_sds = np.array([_SD_OVER_MEDIAN * np.median(np.abs(own)) for own in residuals])
    far = np.concatenate([np.abs(own[np.abs(own) > _FAR * sd]) for own, sd in zip(residuals, robust_sds, strict=True)])
    if far.size < _FEWEST_FAR or robust_sds.min() <= step:
        return []

    furthest = max(_TYPO * np.median(far), _FAR * robust_sds.max())
    residuals = [own[np.abs(own) <= furthest] for own in residuals]
    n_far = np.sum(far <= furthest)
    width = max(np.ptp(own) for own in residuals)
    chances_of_far = np.maximum(1 - 2 * _FAR * robust_sds / width, 1e-9)  # for a guess
    share_guessed = n_far / (chances_of_far @ [own.size for own in residuals])
    least, most = _SHARES_GUESSED
    if not least <= share_guessed <= most:
        return []

    if_guessing, if_noise_varies = [], []  # log likelihoods, as [condition, scale] and [condition, tail]
    for own, sd in zip(residuals, robust_sds, strict=True):
        if_guessing.append(_log_likelihoods_of_guessing(own / sd, share_guessed, width / sd))
        if_noise_varies.append(_log_likelihoods_of_varying_noise(own / sd))
    at_best_scale, by_tail = np.max(if_guessing, axis=1), np.array(if_noise_varies)
    lead = at_best_scale.sum() - by_tail.sum(axis=0).max()
    # Switching to a much worse cue also gives far settings, but only with both cues. Those must stay.
    lead_with_one_cue = at_best_scale[is_single_cue].sum() - by_tail[is_single_cue].sum(axis=0).max()
    if lead < _CLEARLY_BETTER or lead_with_one_cue <= 0:
        return []
    scales = _SCALES[np.argmax(if_guessing, axis=1)]  # the attentive settings' SDs, in robust SDs
    cuts = [_balanced_cut(share_guessed, width / sd) for sd in scales * robust_sds]
    return (_SD_OVER_MEDIAN * scales * cuts).tolist()


def _balanced_cut(share_guessed: float, width: float) -> float:
    """Give the cut at which the guesses that stay add as much variance as the attentive settings that go take away.

    It and the `width` over which guesses are spread are in SDs.
    """
    added = share_guessed / width * (_CUTS**2 / 3 - 1)
    taken = (1 - share_guessed) * _gaussian(_CUTS)
    return float(_CUTS[np.argmin(np.abs(np.log(added / taken)))])


def _log_likelihoods_of_guessing(z: Floats, share_guessed: float, width: float) -> Floats:
    """Give one for each of the _SCALES."""
    attentive = _gaussian(z[:, None] / _SCALES) / _SCALES
    return np.log((1 - share_guessed) * attentive + share_guessed / width).sum(axis=0)


def _log_likelihoods_of_varying_noise(z: Floats) -> Floats:
    """Give one for each of the _TAILS, at its best scale."""
    df = _TAILS[:, None]
    log_peak = -betaln(df / 2, 0.5) - np.log(np.sqrt(df) * _SCALES)  # [tail, scale]
    fall = np.array([np.log1p((z[:, None] / _SCALES) ** 2 / one).sum(axis=0) for one in _TAILS])
    return np.max(z.size * log_peak - (df + 1) / 2 * fall, axis=1)


def _gaussian(z: Floats) -> Floats:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
