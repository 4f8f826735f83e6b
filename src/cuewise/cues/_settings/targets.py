"""Whether noise grows with the target, and which targets the conditions share.

If it does grow, then conditions with different targets differ in SD for that reason alone. They can be compared fairly
only on the targets that they share.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from cuewise._analysis.tables import Row
from cuewise._core.circles import wrap
from cuewise._core.typing import Bools, Floats
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._settings.scatter import MIN_TRIALS, Scatter

_MOST_LISTED = 24  # more targets than this are a continuum, which is reported in quarters
_MOST_LEFT_OUT = 0.9  # the share of a condition's trials that may go, for the conditions to have the same targets


def noise_growth(scatters: Sequence[Scatter | None], period: float | None) -> dict[str, float]:
    """Regress the residuals' sizes, relative to their condition's mean, on the target's distance from zero.

    Give the slope and its one-sided p-value for the table of observers, or nothing if the targets hardly vary.
    """
    centred_distances = []
    relative_sizes = []
    for scatter in scatters:
        if scatter is None or scatter.targets is None:
            continue
        sizes = np.abs(scatter.residuals)
        distances = np.abs(wrap(scatter.targets, period))
        mean_size = sizes.mean()
        if np.ptp(distances) > 0.1 * mean_size:
            centred_distances.append(distances - distances.mean())
            relative_sizes.append(sizes / mean_size - 1)
    if not centred_distances:
        return {}

    distance = np.concatenate(centred_distances)
    size = np.concatenate(relative_sizes)
    sum_of_squares = distance @ distance
    slope = distance @ size / sum_of_squares
    z = slope * np.sqrt(sum_of_squares) / (size.std() or np.inf)
    return {"noise_growth": slope, "noise_growth_p_value": ndtr(-z)}


def noise_grows(observers: pd.DataFrame, alpha: float) -> bool:
    """Combine the observers' p-values by Stouffer's method, since growth in any of them spoils a comparison."""
    p_values = observers.get("noise_growth_p_value", pd.Series()).dropna().to_numpy(float)
    if not p_values.size:
        return False
    z_scores = ndtri(p_values.clip(1e-300, 1 - 1e-16))
    combined_p_value = ndtr(z_scores.sum() / np.sqrt(p_values.size))
    return bool(combined_p_value < alpha)


def by_target(scatter: Scatter) -> list[Row]:
    """Give the untrimmed SD at each target that has enough trials, with the condition's own correction for slope."""
    if scatter.targets is None:
        return []
    distinct, group = np.unique(scatter.targets, return_inverse=True)
    if distinct.size == 1:
        return []
    is_continuum = distinct.size > min(_MOST_LISTED, group.size / 2)
    if is_continuum:
        quartiles = np.quantile(scatter.targets, [0.25, 0.5, 0.75])
        _, group = np.unique(np.searchsorted(quartiles, scatter.targets), return_inverse=True)

    counts = np.bincount(group)
    mean_squares = np.bincount(group, scatter.residuals**2) / counts
    sigmas = np.sqrt(mean_squares) / np.nan_to_num(scatter.slope, nan=1)
    if counts.size == distinct.size:
        group_targets = distinct
    else:
        group_targets = np.bincount(group, scatter.targets) / counts
    return [
        {"target": target, "n": n, "sigma": sigma}
        for target, n, sigma in zip(group_targets, counts, sigmas, strict=True)
        if n >= MIN_TRIALS
    ]


def unshared(trials: CueTrials) -> Bools | None:
    """Mark the trials at targets that are not shared by the conditions with which theirs is compared.

    Only a target's distance from zero counts. Give None if leaving those trials out would leave a condition with less
    than a tenth of its own.
    """
    used = trials.kept & trials.measures_sigma
    distance: Floats = np.abs(wrap(trials.place[:, 0], trials.period))
    low, high = _shared_ranges(trials, distance, used)
    is_outside = used & ((distance < low[trials.condition]) | (distance > high[trials.condition]))

    n_conditions = len(trials.design.conditions)
    n_used = np.bincount(trials.condition[used], minlength=n_conditions)
    n_outside = np.bincount(trials.condition[is_outside], minlength=n_conditions)
    if (n_outside > _MOST_LEFT_OUT * n_used).any():
        return None
    return is_outside


def _shared_ranges(trials: CueTrials, distance: Floats, used: Bools) -> tuple[Floats, Floats]:
    """Give each condition the least and the greatest `distance` that all of those compared with it reach."""
    design = trials.design
    n_entries = len(design.conditions) + 1  # the last is for rows with a blank condition, whose code is −1
    low = np.full(n_entries, -np.inf)
    high = np.full(n_entries, np.inf)
    for condition in design.tested:
        own = distance[used & (trials.condition == condition)]
        if own.size:
            # Random targets fall short of their range's ends by about one gap, which is no difference of design.
            margin = np.ptp(own) * max(0.02, 3 / own.size)
            low[condition] = own.min() - margin
            high[condition] = own.max() + margin

    # A limit passes from one combination to the next through the cues that they share, which may take a pass for each.
    for _ in range(design.combined.size):
        for combined, cues in zip(design.combined, design.cues, strict=True):
            compared = [combined, *cues]
            low[compared] = low[compared].max()
            high[compared] = high[compared].min()
    return low, high
