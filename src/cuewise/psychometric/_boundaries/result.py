"""Fitted curves of ordered responses, or windows."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._analysis.figures import Figure, rows_to_draw
from cuewise._analysis.measures import Cell, Draws, Gaussian, Measure
from cuewise._analysis.tables import CONDITION, FLAG, NOTE, OBSERVER, PLAIN_ENDS, N, Table, View, estimate
from cuewise._analysis.text import Methods
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text, plural
from cuewise.psychometric._boundaries.axis import Axis, measures_of
from cuewise.psychometric._curves.tables import DEVIANCE, FIT_P_VALUE, FITTED_CURVES, PROPORTIONS
from cuewise.psychometric._curves.text import rate_text
from cuewise.psychometric._ordered.lapses import lapse_prior
from cuewise.psychometric._ordered.result import BETWEEN, EXCLUSIONS, ScaleResult
from cuewise.psychometric._ordered.scales import Boundaries

LINKS = {"normal": "probit", "window": "probit", "logistic": "logit"}  # of each shape
_CURVE_POINTS = 81

PARAMETERS = Table(
    "parameters",
    "A row for each curve. Estimates are posterior medians. An end that the data do not set is infinite, or zero.",
    [
        OBSERVER,
        CONDITION,
        N,
        *estimate("centre", "The middle of the window or of the middle response, or else the middle boundary."),
        *estimate("width", "The distance between the boundaries of that window or response.", optional=True),
        *estimate("scale", "The noise's scale, which for a Gaussian is its SD."),
        *estimate(
            "scale_choice", "For an even number of responses, the scale at the middle boundary alone.", optional=True
        ),
        *estimate("slope", "The steepest rise in the probability of passing a boundary, for a unit of the axis."),
        *estimate("lapse", "The share of trials on which the observer guesses."),
        DEVIANCE,
        FIT_P_VALUE,
        NOTE,
        FLAG,
    ],
)
BOUNDARIES = Table(
    "boundaries",
    "Where each curve passes from one response to the next.",
    [OBSERVER, CONDITION, *BETWEEN, *estimate("boundary", "The stimulus at the boundary.", ends=PLAIN_ENDS)],
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OrderedCurveResult(ScaleResult, home="cuewise.psychometric"):
    """Curves of ordered responses, or windows, with their posteriors.

    Attributes
    ----------
    parameters : DataFrame
        A row for each curve, with its ``centre``, ``scale``, ``slope`` and ``lapse``. A window, or an odd number of
        responses, has a ``width`` too. An even number has ``scale_choice``, from the middle boundary alone, which
        noise in confidence does not enlarge. Each is a posterior median, with its interval in ``…_low`` and ``…_high``.
        On a log axis, only the centre is in the stimulus's units. An estimate that the data do not set is blank.
    boundaries : DataFrame
        The stimulus at which each response gives way to the next.
    proportions : DataFrame
        The data: each ``response``'s ``proportion`` of the ``n`` trials at each ``stimulus``.
    exclusions : DataFrame
        Every trial that no curve rests on, counted by observer, condition and reason.
    options : dict
        How the curves were fitted. A window's own response is the last of its ``responses``.
    """

    boundaries: pd.DataFrame
    proportions: pd.DataFrame
    _curves: list[tuple[Any, Any, float, float, Any]]  # each one's observer, condition, axis and draws

    _made_by = "psychometric.fit_curves"
    _title = "Psychometric curves"
    _declared = (PARAMETERS, BOUNDARIES, PROPORTIONS, EXCLUSIONS)

    @property
    def _observer_views(self) -> tuple[View, ...]:  # type: ignore[override]
        return (
            PARAMETERS.view("Curves", f"condition n {' '.join(self._usual_measures())} lapse fit_p_value flag"),
            BOUNDARIES.view("Boundaries", "condition below above boundary"),
        )

    def predict(self, stimuli: ArrayLike | None = None, *, observer: Hashable | None = None) -> pd.DataFrame:
        """Give each response's fitted probability, with its pointwise band.

        Parameters
        ----------
        stimuli : array_like, optional
            Where to evaluate the curves. By default each spans its own stimuli.
        observer : optional
            The observer whose curves to give; by default everyone's.

        Returns
        -------
        DataFrame
            ``observer``, ``condition``, ``stimulus``, ``response``, and the ``fitted`` (mean) probability from ``low``
            to ``high``. A window has rows only for its own response.
        """
        self._require_observer(observer)
        options, parts = self.options, []
        levels = None if stimuli is None else self._levels_of(stimuli)
        for own_observer, condition, middle, span, draws in self._curves:
            if observer is not None and own_observer != observer:
                continue
            axis = Axis(middle, span, options["log"])
            shown = middle + abs(span) * np.linspace(-0.5, 0.5, _CURVE_POINTS) if levels is None else levels
            x, link = axis.place_of(shown), LINKS[options["shape"]]
            model = Boundaries(
                x,
                0 * x,
                len(options["responses"]),
                link,
                is_window=self._is_window,
                fits_lapse=isinstance(options["lapse"], str),
            )
            p = model.probabilities(draws[:, :-1].astype(float), draws[:, -1].astype(float))
            bands = np.array([p.mean(axis=0), *np.quantile(p, checks.confidence(options["confidence"]), axis=0)])
            for response, band in list(zip(options["responses"], bands.T, strict=True))[self._is_window :]:
                labels = {"observer": own_observer, "condition": condition, "response": response}
                parts += [
                    labels | {"stimulus": stimulus, "fitted": fitted, "low": low, "high": high}
                    for stimulus, (fitted, low, high) in zip(axis.stimuli(shown), band.tolist(), strict=True)
                ]
        return FITTED_CURVES.build(parts)

    def __repr__(self) -> str:
        return f"<OrderedCurveResult of {plural(len(self.parameters), 'curve')}. See .summary() and .parameters>"

    def _cells(self, measure: str) -> list[Cell]:
        cells = super()._cells(measure)
        if not (self._is_window and measure in ("scale", "slope") and isinstance(self.options["lapse"], str)):
            return cells
        return [cell._replace(evidence=_with_pull_of_lapses(cell.evidence)) for cell in cells]

    @property
    def _is_window(self) -> bool:
        return self.options["shape"] == "window"

    @property
    def _has_width(self) -> bool:
        return self._is_window or len(self.options["responses"]) % 2 == 1

    def _levels_of(self, stimuli: ArrayLike) -> Any:
        values = np.ravel(_table.finite("stimuli", stimuli))
        if self.options["log"] and np.any(values <= 0):
            raise OptionError("On a log axis, ", named("stimuli"), " must be above zero.")
        return np.log(values) if self.options["log"] else values

    def _measures(self) -> list[Measure]:
        return measures_of(is_log=self.options["log"], has_width=self._has_width)

    def _usual_measures(self) -> list[str]:
        return self.measure_names[:-1]  # the slope says much the same as the scale

    def _key(self) -> str:
        responses = [label_text(response) for response in self.options["responses"]]
        middle = len(responses) // 2
        if self._has_width:
            meaning = (
                "The centre and the width are those of the window between two boundaries, within which the "
                f"stimulus plus the observer's noise is judged {responses[middle]}"
            )
        else:
            meaning = f"The centre is the boundary between {responses[middle - 1]} and {responses[middle]}"
        axis = " Sizes are on a log axis." if self.options["log"] else ""
        units = f" Stimuli are in {self.options['units']}." if self.options["units"] else ""
        of_choice = (
            ""
            if self._has_width
            else " That of the choice rests on that boundary alone, and so leaves out any noise in confidence."
        )
        return f"{meaning}, and the scale is that of the noise.{of_choice}{axis}{units}"

    def _methods(self) -> Methods:
        text, options = Methods(), self.options
        noise = "logistic" if options["shape"] == "logistic" else "Gaussian"
        axis = "the logarithm of the stimulus" if options["log"] else "the stimulus"
        if self._is_window:
            rule = f"The response {label_text(options['responses'][1])} was given between two boundaries"
        else:
            rule = f"The {len(options['responses'])} ordered responses were divided by boundaries"
        text.add(f"For each observer and condition, {noise} noise was added to {axis}. {rule} on that noisy value.")
        if not self._has_width:
            text.add("The scale was fitted again to the choice at the middle boundary alone.")
        if self._is_window and isinstance(options["lapse"], str):
            text.add("Lapses could favour either response.")
        else:
            text.add("On a lapse, every response was equally likely.")
        text.add(rate_text("lapse", options["lapse"], lapse_prior(self._is_window)))
        self._add_shared_methods(text)
        return text

    def _figures(self) -> Iterator[Figure]:
        caption = "The share of each response at each stimulus, with the fitted curves."
        for observer in self._observer_labels():
            yield Figure("psychometric-curves", caption, partial(self._draw, observer=observer), observer)

    def _draw(self, *, observer: Hashable | None = None, axes: Any = None) -> Any:
        """Draw one observer's curves over their data: windows together, and otherwise a panel for each condition."""
        from cuewise._drawing.curves import draw_curves, draw_response_curves, log_axis
        from cuewise._drawing.parts import text, with_units

        proportions = rows_to_draw(self, "proportions", "fitted curves", observer=observer)
        first = proportions["observer"].iloc[0]
        proportions, curves = proportions[proportions["observer"].isin([first])], self.predict(observer=first)
        drawn: Any
        if self._is_window:
            inside = self.options["responses"][1]
            drawn = draw_curves(axes, proportions[proportions["response"].isin([inside])], curves, guess=0)
            drawn.set(
                xlabel=with_units("Stimulus", self.options["units"]),
                ylabel=f"Proportion of the response {text(inside)}",
            )
        else:
            x_label = with_units("Stimulus", self.options["units"])
            drawn = draw_response_curves(axes, proportions, curves, self.options["responses"], x_label)
        for ax in np.ravel(drawn) if self.options["log"] else []:
            log_axis(ax, "x")
        return drawn


def _with_pull_of_lapses(evidence: Gaussian | Draws) -> Gaussian | Draws:
    """The lapse rate's prior pulls all observers' log scales alike, by up to about twice the variance of one."""
    if isinstance(evidence, Draws):
        return evidence._replace(shared_se=min(2 * float(evidence.values[0].var()), 0.15))
    return evidence._replace(shared_se=min(2 * evidence.se**2, 0.15))
