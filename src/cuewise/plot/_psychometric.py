"""Figures of choices and ratings, for whichever analysis fitted them."""

from collections.abc import Hashable
from typing import Any

from cuewise._analysis.figures import checked
from cuewise._drawing.style import Axes
from cuewise.cues import CueResult
from cuewise.cues._result.figures.curves import fitted_curves as draw_cue_result
from cuewise.psychometric import CurveResult, OrderedCurveResult, RatingResult
from cuewise.psychometric._curves.figures import fitted_curves as draw_curve_result


def psychometric_curves(
    result: CueResult | CurveResult | OrderedCurveResult, *, observer: Hashable | None = None, ax: Any = None
) -> Any:
    """Draw one observer's responses, sized by their trials, with the fitted curves and their pointwise bands.

    Parameters
    ----------
    result : CueResult, CurveResult or OrderedCurveResult
        From `cues.analyze_choices` or `psychometric.fit_curves`, or from `cues.analyze_settings` with buttons.
    observer : optional
        The observer to draw; by default the first.
    ax : Axes or list of Axes, optional
        Where to draw. Ordered responses have a curve each, so they take one for each condition.

    Returns
    -------
    Axes, or for ordered responses an ndarray of them
    """
    if isinstance(result, RatingResult):
        raise ValueError("Ratings of two categories have no psychometric curve. Use plot.roc_curves.")
    if isinstance(result, OrderedCurveResult):
        return result._draw(observer=observer, axes=ax)
    if isinstance(result, CurveResult):
        return draw_curve_result(result, observer=observer, ax=ax)
    return draw_cue_result(result, observer=observer, ax=ax)


def roc_curves(result: RatingResult, *, observer: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw one observer's hit rate against their false-alarm rate at each criterion, with the fitted ROC curves.

    Parameters
    ----------
    result : RatingResult
        From `psychometric.fit_ratings`.
    observer : optional
        The observer to draw; by default the first.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes
    """
    return checked(result, RatingResult)._draw(observer=observer, ax=ax)
