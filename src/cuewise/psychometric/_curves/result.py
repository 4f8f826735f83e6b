"""Fitted psychometric curves, and the questions that they answer."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial

import pandas as pd
from numpy.typing import ArrayLike

from cuewise._analysis.figures import Figure
from cuewise._analysis.measured import MeasuredResult
from cuewise._analysis.measures import Cell, Measure
from cuewise._analysis.tables import View
from cuewise._analysis.text import Findings, Methods
from cuewise._core.text import plural
from cuewise.psychometric._curves import contrasts, measures, migrations, predictions, text
from cuewise.psychometric._curves.tables import (
    CONTRASTS,
    EXCLUSIONS,
    GROUP,
    PARAMETERS,
    PROPORTIONS,
    THRESHOLDS,
    VARIATION,
    CurveTables,
)
from cuewise.psychometric._curves.thresholds import find_thresholds, thresholds_at


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CurveResult(CurveTables, MeasuredResult, home="cuewise.psychometric"):
    """Psychometric curves with their posteriors.

    Attributes
    ----------
    parameters : DataFrame
        A row for each curve. Each estimate is a posterior median, with its interval in ``…_low`` and ``…_high``.
        ``location`` and ``scale`` are the formula's, and so are logarithms on a log axis. The others are in the
        stimulus's units: the ``midpoint``, where the curve is halfway up; the ``slope`` of the probability there; and
        the ``jnd``, half the distance from a quarter to three quarters of the way up. Then come ``guess``, ``lapse``
        and ``overdispersion``, the ``deviance`` and its ``fit_p_value``, whether the stimuli ``bracketed`` the curve,
        and a ``note``. A Weibull also has ``weibull_alpha`` and ``weibull_beta``. The default model has
        ``lapse_bias``, the share of lapses on which the response is positive. With several blocks, ``shift_sd`` says
        how far the curve moves between them. ``flag`` repeats the notes that mean that there is no fit, or an
        unreliable one.
    proportions : DataFrame
        The data: ``n`` and ``proportion`` at each ``stimulus``. More than 25 levels are pooled into ten bins.
    variation : DataFrame
        With `pool`, the ``sd`` between observers of the midpoint, in spans of a condition's stimuli, and of the log
        scale. Rows with a blank ``condition`` are for the part that an observer's conditions share.
    exclusions : DataFrame
        Every trial that no curve rests on, counted by observer, condition and reason.
    options : dict
        How the curves were fitted.
    """

    _migrations = (migrations.add_notes_and_flags, migrations.add_typical_rates)
    _title = "Psychometric curves"
    _declared = (PARAMETERS, THRESHOLDS, CONTRASTS, VARIATION, PROPORTIONS, EXCLUSIONS, GROUP)
    _group_views = (
        GROUP.view("The population's means", "measure condition estimate n_observers note")._replace(is_overview=True),
    )

    @property
    def _observer_views(self) -> tuple[View, ...]:  # type: ignore[override]
        if self.options["is_signed"]:
            return (
                PARAMETERS.view("Curves (the midpoint is the PSE)", "condition n midpoint jnd lapse fit_p_value note"),
            )
        return (
            THRESHOLDS.view("Thresholds", "condition threshold level note"),
            PARAMETERS.view("Curves", "condition n midpoint jnd lapse fit_p_value"),
        )

    def thresholds(self, level: float | None = None) -> pd.DataFrame:
        """Give the stimulus at which each curve reaches a probability.

        Parameters
        ----------
        level : float, optional
            The probability of the positive or correct response, with guesses and lapses included. By default it is the
            `level` of `fit_curves`, which is 0.75.

        Returns
        -------
        DataFrame
            ``observer``, ``condition``, and the ``threshold`` from ``low`` to ``high``, with the ``level`` and a
            ``note``. An end that the data do not set is infinite, or zero on a log axis.
        """
        return thresholds_at(self, level)

    def contrast(  # type: ignore[override]
        self, a: Hashable, b: Hashable, *, level: float | None = None, measure: str = "threshold", ratio: bool = False
    ) -> pd.DataFrame:
        """Compare two conditions, in each observer and in the group.

        Parameters
        ----------
        a, b : condition labels
            The difference is `a` less `b`.
        level : float, optional
            As in `thresholds`.
        measure : {"threshold", "midpoint", "location", "scale", "slope", "jnd", "pse"}, default "threshold"
            What to compare.
        ratio : bool, default False
            Whether to give the ``ratio`` of `a` to `b` instead, which suits thresholds on a log axis.

        Returns
        -------
        DataFrame
            Each ``observer``'s ``difference`` from ``low`` to ``high``. Its ``p_value`` is twice the posterior chance
            of the other sign. The last row, whose observer is blank, is the population's, as `effects` gives
            it. For a measure of scale, its ``difference`` is that of the geometric means.
        """
        return contrasts.contrast(self, a, b, level=level, measure=measure, ratio=ratio)

    def predict(self, stimuli: ArrayLike | None = None, *, observer: Hashable | None = None) -> pd.DataFrame:
        """Give the fitted curves with their pointwise bands.

        Parameters
        ----------
        stimuli : array_like, optional
            Where to evaluate them. By default each curve spans its own stimuli.
        observer : optional
            The observer whose curves to give; by default everyone's.

        Returns
        -------
        DataFrame
            ``observer``, ``condition``, ``stimulus``, and the ``fitted`` (mean) probability from ``low`` to ``high``.
        """
        return predictions.predict(self, stimuli, observer=observer)

    def __repr__(self) -> str:
        return f"<CurveResult of {plural(len(self._index), 'curve')}. See .summary(), .parameters and .thresholds()>"

    def _derived_tables(self) -> dict[str, pd.DataFrame]:
        thresholds = find_thresholds(self, self.options["level"]).table
        return {
            "thresholds": thresholds,
            "contrasts": contrasts.every_contrast(self),
            "group": contrasts.group_means(self),
        }

    def _measures(self) -> list[Measure]:
        return measures.measures(self)

    def _usual_measures(self) -> list[str]:
        return measures.usual_measures(self)

    def _cells(self, measure: str) -> list[Cell]:
        return measures.cells(self, measure)

    def _findings(self) -> Findings:
        return text.findings(self)

    def _methods(self) -> Methods:
        return text.methods(self)

    def _figures(self) -> Iterator[Figure]:
        from cuewise.psychometric._curves import figures

        for name, measure in zip(("thresholds", "jnds"), self._usual_measures(), strict=False):
            caption = f"Each observer's {self._measure_named(measure).words} in each condition, with its interval."
            yield Figure(name, caption, partial(figures.thresholds, self, measure=measure), is_overview=True)
        yield Figure(
            "population-curves",
            "The population's psychometric curves, with their bands.",
            partial(figures.population_curves, self),
        )
        for observer in self._observer_labels():
            yield Figure(
                "psychometric-curves",
                "The share of positive responses at each stimulus, with the fitted curves.",
                partial(figures.fitted_curves, self, observer=observer),
                observer,
            )
