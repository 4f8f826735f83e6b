"""The figure of a power analysis."""

from matplotlib.ticker import MaxNLocator

from cuewise._analysis.figures import checked
from cuewise._drawing.parts import intervals, legend, styles
from cuewise._drawing.style import BLACK, GREY, Axes, new_axes
from cuewise.cues._power.tables import PowerTables


def power_curves(result: PowerTables, *, ax: Axes | None = None) -> Axes:
    """Draw power and the false-positive rate, with bars of two Monte Carlo standard errors.

    Parameters
    ----------
    result : PowerResult
        From `cues.power`.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    table, across, apart = checked(result, PowerTables).power, "n_trials", "n_observers"
    if table[across].nunique() < table[apart].nunique():
        across, apart = apart, across
    names = {"n_trials": "Trials per condition", "n_observers": "Observers"}
    ax = new_axes(ax, size=(6.2, 3.7))
    handles: dict[str, object] = {}
    for (count, rows), (color, marker) in zip(table.groupby(apart), styles(), strict=False):
        margin = 2 * rows["power_error"]
        intervals(ax, rows[across], (rows["power"] - margin).clip(0), (rows["power"] + margin).clip(upper=1), color)
        (handles[f"{names[apart]}: {count}"],) = ax.plot(rows[across], rows["power"], color=color, marker=marker)
    if table["false_positive"].notna().any():
        worst = table.groupby(across)["false_positive"].max()
        (handles["Most false positives"],) = ax.plot(worst, "x:", color=BLACK)
    handles["Wanted power"] = ax.axhline(result.options["wanted_power"], color=GREY, linewidth=0.9, linestyle="--")
    legend(ax, list(handles.values()), list(handles))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set(xlabel=names[across], ylabel="Chance of finding a benefit", xlim=(0, None), ylim=(-0.02, 1.03))
    return ax
