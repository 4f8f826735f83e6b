"""The figure of a power analysis."""

from matplotlib.ticker import MaxNLocator

from cuewise._analysis.figures import checked
from cuewise._drawing.parts import intervals, legend, styles
from cuewise._drawing.style import BLACK, GREY, Axes, new_axes
from cuewise.cues._power.tables import PowerTables

_LABELS = {"n_trials": "Trials per condition", "n_observers": "Observers"}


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
    table = checked(result, PowerTables).power
    # Whichever of the two sizes has more values runs along the axis, and the other has a curve for each.
    if table["n_trials"].nunique() >= table["n_observers"].nunique():
        x_column, curve_column = "n_trials", "n_observers"
    else:
        x_column, curve_column = "n_observers", "n_trials"

    ax = new_axes(ax, size=(6.2, 3.7))
    handles: dict[str, object] = {}
    for (size, rows), (color, marker) in zip(table.groupby(curve_column), styles(), strict=False):
        margin = 2 * rows["power_error"]
        low = (rows["power"] - margin).clip(lower=0)
        high = (rows["power"] + margin).clip(upper=1)
        intervals(ax, rows[x_column], low, high, color)
        (curve,) = ax.plot(rows[x_column], rows["power"], color=color, marker=marker)
        handles[f"{_LABELS[curve_column]}: {size}"] = curve
    if table["false_positive"].notna().any():
        most_false_positives = table.groupby(x_column)["false_positive"].max()
        (curve,) = ax.plot(most_false_positives, "x:", color=BLACK)
        handles["Most false positives"] = curve
    handles["Wanted power"] = ax.axhline(result.options["wanted_power"], color=GREY, linewidth=0.9, linestyle="--")

    legend(ax, list(handles.values()), list(handles))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set(xlabel=_LABELS[x_column], ylabel="Chance of finding a benefit", xlim=(0, None), ylim=(-0.02, 1.03))
    return ax
