"""Measures of an observer's template, from a block's trials and its posterior draws.

A template is a weight for each feature. Draws are [draw, feature], and features are [trial, feature], with NaN for a
feature that was not shown.
"""

import numpy as np

from cuewise._core.typing import Bools, Floats
from cuewise._sampling.ranks import classic_r_hat


def corrected_efficiency(draws: Floats, template: Floats, levels: tuple[float, ...]) -> Floats:
    """Estimate the squared cosine between the observer's true weights and `template`, at each of the quantile `levels`.

    Noise in estimated weights pulls their cosine down, and this estimate is free of that. Under a weak prior, draws
    scatter about their mean as that mean scatters about the truth. So each candidate angle to the template can be
    tested by simulation, and the result is from the angles at which that test's p-value reaches each level.

    The weights that make one angle with the template form a cone about it. As in Fieller's method, the test's statistic
    is the mean's distance from that cone, which hardly depends on the length of the weights.
    """
    if draws.shape[1] == 1:
        return np.ones(len(levels))

    # Split the mean into a part along the cones' axis and a part across it. The axis points to the mean's side.
    mean = draws.mean(axis=0)
    axis = np.copysign(1, mean @ template) * template / np.linalg.norm(template)
    mean_along = mean @ axis
    mean_across = mean - mean_along * axis

    thinning = max(len(draws) // 2000, 1)
    noise = (draws - mean)[::thinning]
    noise_squared = np.square(noise).sum(axis=1)
    noise_along = noise @ axis
    noise_across = noise @ mean_across / np.linalg.norm(mean_across)  # in the direction in which the mean is off axis
    noise_off_axis_squared = noise_squared - noise_along**2  # in all such directions

    angles = np.linspace(np.pi / 2, 0, 91)[:, None]

    def distance_from_cones(along: Floats, off_axis_squared: Floats) -> Floats:
        """Give [angle, point], which is positive inside a cone. What noise adds off the axis is first taken out."""
        excess = off_axis_squared - noise_off_axis_squared.mean()
        return np.sin(angles) * along - np.cos(angles) * np.sign(excess) * np.sqrt(np.abs(excess))

    # Put true weights on each cone, and add each draw's noise to them.
    true_length = np.sqrt(max(mean @ mean - noise_squared.mean(), 0))
    true_along = true_length * np.cos(angles)
    true_across = true_length * np.sin(angles)
    simulated = distance_from_cones(
        along=true_along + noise_along,
        off_axis_squared=true_across**2 + 2 * true_across * noise_across + noise_off_axis_squared,
    )
    observed = distance_from_cones(mean_along, mean_across @ mean_across)

    p_values = (simulated > observed).mean(axis=1)
    rising_p_values = np.maximum.accumulate(p_values)  # as the interpolation needs
    return np.interp(levels, rising_p_values, np.cos(angles[:, 0]) ** 2)


def simultaneous_band(draws: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Give the lower and upper edges of a band that holds every weight at once with this probability.

    The band reaches the same number of SDs from each weight's mean.
    """
    mean = draws.mean(axis=0)
    sd = draws.std(axis=0)
    largest_z = (np.abs(draws - mean) / np.where(sd > 0, sd, 1)).max(axis=1)
    n_sds = np.quantile(largest_z, confidence)
    return mean - n_sds * sd, mean + n_sds * sd


def gelman_rubin(chains: Floats) -> Floats:
    """Give each feature's classic R-hat from [chain, draw, feature], without splitting or ranking the chains."""
    n_chains, n_draws, n_features = chains.shape
    if n_chains < 2 or n_draws < 4:
        return np.full(n_features, np.nan)
    centred = chains - chains.mean(axis=(0, 1))  # or a large mean would swamp the variance in rounding
    return classic_r_hat(centred.transpose(2, 0, 1))


def classic_image(features: Floats, response: Floats, two_intervals: bool) -> Floats:
    """Give the difference of mean features between the responses, or between chosen and unchosen intervals.

    `response` runs from 0 to 1. A rating counts by its distance from the mean rating, or from the middle one.
    """
    if two_intervals:
        # The features are the second interval's less the first's, and a positive response chose the second.
        sign = 2 * response - 1
        return shown_mean(features * np.sign(sign)[:, None], np.abs(sign))
    distance = response - response.mean()
    return shown_mean(features, np.maximum(distance, 0)) - shown_mean(features, np.maximum(-distance, 0))


def shown_mean(features: Floats, weights: Floats | None = None) -> Floats:
    """Average each feature over the trials that showed it, or give NaN if none did."""
    weights = np.ones(len(features)) if weights is None else weights
    totals = weights @ np.isfinite(features)
    return np.divide(weights @ np.nan_to_num(features), totals, out=np.full(totals.size, np.nan), where=totals > 0)


def percent_correct(p_positive: Floats, category: Bools) -> Floats:
    """Give the expected percent correct, from the probability of the positive response as [..., trial]."""
    return 100 * np.where(category, p_positive, 1 - p_positive).mean(axis=-1)


def ideal_accuracy(evidence: Floats, category: Bools) -> float:
    """Give the percent correct from comparing each trial's evidence with a criterion half way between the classes."""
    if category.all() or not category.any():
        return np.nan
    criterion = (evidence[category].mean() + evidence[~category].mean()) / 2
    p_positive = np.heaviside(evidence - criterion, 0.5)
    return float(percent_correct(p_positive, category))
