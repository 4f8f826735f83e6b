"""Draw receiver operating characteristics over their data."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from cuewise._drawing.parts import legend, styles, text, title
from cuewise._drawing.style import GREY, Axes, new_axes
from cuewise._table import ONLY


def draw_roc(ax: Axes | None, points: pd.DataFrame, parameters: pd.DataFrame) -> Axes:
    """Take one observer's rates of hits and false alarms, `signal_mean` and any `sd_ratio`, by `condition`."""
    ax = new_axes(ax, size=(5.0, 4.0))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle=":")
    criteria = np.sinh(np.linspace(-3.5, 3.5, 201))
    handles, labels = [], []
    for (condition, own), (color, marker) in zip(points.groupby("condition", sort=False), styles(), strict=False):
        fit = parameters[parameters["condition"].isin([condition])].iloc[0]
        hit_rates = ndtr((fit["signal_mean"] - criteria) / fit.get("sd_ratio", 1))
        (line,) = ax.plot(ndtr(-criteria), hit_rates, color=color, linewidth=1.3)
        dots = ax.scatter(
            own["false_alarm_rate"], own["hit_rate"], 18, color=color, marker=marker, zorder=3, clip_on=False
        )
        handles.append((line, dots))
        labels.append(text(condition))
    if labels != [ONLY]:
        legend(ax, handles, labels)
    ax.set(xlabel="False-alarm rate", ylabel="Hit rate", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    title(ax, points)
    return ax
