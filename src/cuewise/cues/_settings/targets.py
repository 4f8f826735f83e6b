"""Whether noise grows with the target, and which targets the conditions share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from cuewise._core.typing import Bools, Floats
from cuewise.cues._experiment.trials import CueTrials, wrap
from cuewise.cues._settings.scatter import MIN_TRIALS, Scatter

_MOST_LISTED = 24  # more targets than this are a continuum, which is reported in quarters


def noise_growth(scatters: Sequence[Scatter | None], period: float | None) -> dict[str, float]:
    """Regress the residuals' sizes, relative to their condition's mean, on the target's distance from zero."""
    pairs = [(np.abs(wrap(s.targets, period)), np.abs(s.residuals)) for s in scatters if s and s.targets is not None]
    pairs = [(x - x.mean(), size / size.mean() - 1) for x, size in pairs if np.ptp(x) > 0.1 * size.mean()]
    if not pairs:
        return {}
    x, size = map(np.concatenate, zip(*pairs, strict=True))
    slope = x @ size / (x @ x)
    return {"noise_growth": slope, "noise_growth_p_value": ndtr(-slope * np.sqrt(x @ x) / (size.std() or np.inf))}


def noise_grows(observers: pd.DataFrame, alpha: float) -> bool:
    """Combine the observers' p-values by Stouffer's method, since growth in any of them spoils a comparison."""
    p_values = observers.get("noise_growth_p_value", pd.Series()).dropna().to_numpy(float)
    return bool(p_values.size and ndtr(ndtri(p_values.clip(1e-300, 1 - 1e-16)).sum() / np.sqrt(p_values.size)) < alpha)


def by_target(scatter: Scatter) -> list[dict[str, Any]]:
    """Give the untrimmed SD at each target that has enough trials, on the scale of the condition's own."""
    if scatter.targets is None:
        return []
    targets, group = np.unique(scatter.targets, return_inverse=True)
    if targets.size == 1:
        return []
    if targets.size > min(_MOST_LISTED, group.size / 2):
        group = np.unique(
            np.searchsorted(np.quantile(scatter.targets, [0.25, 0.5, 0.75]), scatter.targets), return_inverse=True
        )[1]
    n = np.bincount(group)
    sigmas = np.sqrt(np.bincount(group, scatter.residuals**2) / n) / np.nan_to_num(scatter.slope, nan=1)
    places = targets if n.size == targets.size else np.bincount(group, scatter.targets) / n
    return [
        {"target": x, "n": count, "sigma": sigma}
        for x, count, sigma in zip(places, n, sigmas, strict=True)
        if count >= MIN_TRIALS
    ]


def unshared(trials: CueTrials) -> Bools | None:
    """Mark the trials whose target lies nearer to zero, or further, than some condition that theirs is compared with
    ever goes. Give None if that would leave a condition with less than a tenth of its trials.
    """
    used, design = trials.kept & trials.measures_sigma, trials.design
    distance: Floats = np.abs(wrap(trials.place[:, 0], trials.period))
    low, high = np.full((2, len(design.conditions) + 1), [[-np.inf], [np.inf]])
    for index in design.tested:
        if (own := distance[used & (trials.condition == index)]).size:
            # Random targets fall short of their range's ends by about one gap, which is no difference of design.
            margin = np.ptp(own) * max(0.02, 3 / own.size)
            low[index], high[index] = own.min() - margin, own.max() + margin
    for _ in design.cues:  # a limit passes from one combination to the next through the cues that they share
        for combined, cues in zip(design.combined, design.cues, strict=True):
            together = [combined, *cues]
            low[together], high[together] = low[together].max(), high[together].min()
    outside = used & ((distance < low[trials.condition]) | (distance > high[trials.condition]))
    totals, lost = (np.bincount(trials.condition[rows], minlength=len(design.conditions)) for rows in (used, outside))
    return None if (lost > 0.9 * totals).any() else outside
