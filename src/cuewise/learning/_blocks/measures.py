"""What a block's posterior draws, [draw, feature], say about the observer."""

import numpy as np

from cuewise._core.typing import Bools, Floats
from cuewise._sampling.ranks import classic_r_hat


def corrected_efficiency(draws: Floats, template: Floats, levels: tuple[float, ...]) -> Floats:
    """Estimate the squared cosine of the observer's own weights, free of the noise that pulls an estimate's down.

    Under a weak prior, draws scatter about their mean as that mean scatters about the truth. So each candidate angle
    can be tested by simulation, and the result is the angles at which that test's p-value reaches each level. As in
    Fieller's method, the statistic is the mean's distance from the candidate cone, which hardly depends on length.
    """
    if draws.shape[1] == 1:
        return np.ones(len(levels))
    mean = draws.mean(axis=0)
    along = np.copysign(1, mean @ template) * template / np.linalg.norm(template)
    noise = (draws - mean)[:: max(len(draws) // 2000, 1)]
    across = mean - (mean @ along) * along
    noise_along, noise_across = noise @ along, noise @ across / np.linalg.norm(across)
    noise_off_axis = np.square(noise).sum(axis=1) - noise_along**2

    angles = np.linspace(np.pi / 2, 0, 91)[:, None]

    def distance(on_axis: Floats, off_axis_squared: Floats) -> Floats:
        excess = off_axis_squared - noise_off_axis.mean()
        return np.sin(angles) * on_axis - np.cos(angles) * np.sign(excess) * np.sqrt(np.abs(excess))

    length = np.sqrt(max(mean @ mean - np.square(noise).sum(axis=1).mean(), 0))
    on_axis, off_axis = length * np.cos(angles), length * np.sin(angles)
    simulated = distance(on_axis + noise_along, off_axis**2 + 2 * off_axis * noise_across + noise_off_axis)
    p_values = np.maximum.accumulate((simulated > distance(mean @ along, across @ across)).mean(axis=1))
    return np.interp(levels, p_values, np.cos(angles[:, 0]) ** 2)


def simultaneous_band(draws: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Give the band, in multiples of each SD, that holds every weight at once with this probability."""
    mean, sd = draws.mean(axis=0), draws.std(axis=0)
    reach = np.quantile((np.abs(draws - mean) / np.where(sd > 0, sd, 1)).max(axis=1), confidence)
    return mean - reach * sd, mean + reach * sd


def gelman_rubin(chains: Floats) -> Floats:
    """Give the classic potential scale reduction of [chain, draw, feature]: unsplit and unranked."""
    if len(chains) < 2 or chains.shape[1] < 4:
        return np.full(chains.shape[2], np.nan)
    centred = chains - chains.mean(axis=(0, 1))  # or a large mean would swamp the variance in rounding
    return classic_r_hat(centred.transpose(2, 0, 1))


def classic_image(features: Floats, response: Bools, two_intervals: bool) -> Floats:
    """Give the difference of mean features between the responses, or between chosen and unchosen intervals."""
    if two_intervals:
        return shown_mean(features * np.where(response, 1, -1)[:, None])
    return shown_mean(features[response]) - shown_mean(features[~response])


def shown_mean(features: Floats) -> Floats:
    """Average each feature over the trials that showed it, or give NaN if none did."""
    return np.ma.masked_invalid(features).mean(axis=0).filled(np.nan)


def percent_correct(p_positive: Floats, category: Bools) -> Floats:
    """Average over trials, the last axis."""
    return 100 * np.where(category, p_positive, 1 - p_positive).mean(axis=-1)


def ideal_accuracy(evidence: Floats, category: Bools) -> float:
    """Give the percent correct of a criterion half way between the classes."""
    if category.all() or not category.any():
        return np.nan
    criterion = (evidence[category].mean() + evidence[~category].mean()) / 2
    return float(percent_correct(np.heaviside(evidence - criterion, 0.5), category))
