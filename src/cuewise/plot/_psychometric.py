"""Psychometric curves, which two analyses fit."""

from collections.abc import Hashable

from cuewise._drawing.style import Axes
from cuewise.cues import CueResult
from cuewise.cues._result.figures import curves as cue_figures
from cuewise.psychometric import CurveResult
from cuewise.psychometric._curves import figures as curve_figures


def psychometric_curves(
    result: CueResult | CurveResult, *, observer: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one observer's responses, sized by their trials, with the fitted curves and their pointwise bands.

    Parameters
    ----------
    result : CueResult or CurveResult
        From `cues.analyze_choices` or `psychometric.fit_curves`.
    observer : optional
        The observer to draw; by default the first.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    if isinstance(result, CurveResult):
        return curve_figures.fitted_curves(result, observer=observer, ax=ax)
    return cue_figures.fitted_curves(result, observer=observer, ax=ax)
