"""One function that draws psychometric curves, for either of the two analyses that fit them."""

from collections.abc import Hashable

from cuewise._drawing.style import Axes
from cuewise.cues import CueResult
from cuewise.cues._result.figures.curves import fitted_curves as draw_cue_result
from cuewise.psychometric import CurveResult
from cuewise.psychometric._curves.figures import fitted_curves as draw_curve_result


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
        return draw_curve_result(result, observer=observer, ax=ax)
    return draw_cue_result(result, observer=observer, ax=ax)
