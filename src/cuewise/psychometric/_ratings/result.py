"""Sensitivity, criteria and the ROC, from ratings."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from cuewise._analysis.figures import Figure, rows_to_draw
from cuewise._analysis.measures import Measure
from cuewise._analysis.tables import CONDITION, FLAG, NOTE, OBSERVER, PLAIN_ENDS, Column, N, Table, View, estimate
from cuewise._analysis.text import Methods
from cuewise._core.text import label_text, plural
from cuewise.psychometric._curves.tables import DEVIANCE, FIT_P_VALUE
from cuewise.psychometric._ordered.result import BETWEEN, EXCLUSIONS, ScaleResult

D_A = Measure("d_a", title="sensitivity dₐ")
SD_RATIO = Measure("sd_ratio", "log", "ratio of SDs")
MEAN = Measure("signal_mean", title="signal's mean")
AREA = Measure("area", title="area under the ROC")
D_PRIME = Measure("d_prime", title="d′ of the choice")
BIAS = Measure("bias", title="bias c of the choice")

PARAMETERS = Table(
    "parameters",
    "A row for each observer in each condition. Estimates are posterior medians.",
    [
        OBSERVER,
        CONDITION,
        N,
        *estimate(
            "d_a", "The distance between the categories' means, over the root mean square of their SDs.", heading="dₐ"
        ),
        *estimate("sd_ratio", "The signal's SD over the noise's.", optional=True, heading="Ratio of SDs"),
        *estimate("signal_mean", "The signal's mean, in SDs of the noise."),
        *estimate("area", "The area under the fitted ROC."),
        *estimate("d_prime", "z(hits) − z(false alarms), from the choice alone.", optional=True, heading="d′"),
        *estimate("bias", "−(z(hits) + z(false alarms)) / 2, from the choice alone.", optional=True),
        DEVIANCE,
        FIT_P_VALUE,
        NOTE,
        FLAG,
    ],
)
CRITERIA = Table(
    "criteria",
    "Where each response gives way to the next. An end that the data do not set is infinite.",
    [OBSERVER, CONDITION, *BETWEEN, *estimate("criterion", "In SDs of the noise, from its mean.", ends=PLAIN_ENDS)],
)
ROC = Table(
    "roc",
    "The data: how often each criterion was passed.",
    [
        OBSERVER,
        CONDITION,
        *BETWEEN,
        Column("false_alarm_rate", "number", "The share of the noise's trials above it."),
        Column("hit_rate", "number", "That of the signal's."),
    ],
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RatingResult(ScaleResult, home="cuewise.psychometric"):
    """Signal detection with unequal variances, fitted to ratings.

    Attributes
    ----------
    parameters : DataFrame
        A row for each observer in each condition: ``d_a``, ``signal_mean``, ``sd_ratio``, and the ``area``
        under the ROC. An even number of responses adds ``d_prime`` and ``bias``, from the choice at the middle
        criterion alone. Each is a posterior median, with its interval in ``…_low`` and ``…_high``.
    criteria : DataFrame
        Each ``criterion``, in SDs of the noise from its mean.
    roc : DataFrame
        The ``hit_rate`` and the ``false_alarm_rate`` that were seen at each criterion.
    exclusions : DataFrame
        Every trial that no estimate rests on, counted by observer, condition and reason.
    options : dict
        How the ratings were fitted.
    """

    criteria: pd.DataFrame
    roc: pd.DataFrame

    _made_by = "psychometric.fit_ratings"
    _title = "Ratings"
    _declared = (PARAMETERS, CRITERIA, ROC, EXCLUSIONS)

    @property
    def _observer_views(self) -> tuple[View, ...]:  # type: ignore[override]
        return (
            PARAMETERS.view("Sensitivity", f"condition n {' '.join(self._usual_measures())} area fit_p_value flag"),
            CRITERIA.view("Criteria", "condition below above criterion"),
        )

    def __repr__(self) -> str:
        return f"<RatingResult of {plural(len(self.parameters), 'fit')}. See .summary() and .parameters>"

    def _measures(self) -> list[Measure]:
        n_responses = len(self.options["responses"])
        return [D_A, *[SD_RATIO] * (n_responses > 2), MEAN, AREA, *[D_PRIME, BIAS] * (n_responses % 2 == 0)]

    def _usual_measures(self) -> list[str]:
        if len(self.options["responses"]) == 2:
            return [D_PRIME.name, BIAS.name]
        return [measure.name for measure in (D_A, SD_RATIO, D_PRIME) if measure in self._measures()]

    def _key(self) -> str:
        responses, signal = [label_text(one) for one in self.options["responses"]], label_text(self.options["signal"])
        key = (
            f"The signal is category {signal}, and the responses run toward it from {responses[0]} to {responses[-1]}."
        )
        if len(responses) > 2 and len(responses) % 2 == 0:
            key += (
                f" The choice is whether the response passed {responses[len(responses) // 2 - 1]}. Noise in confidence "
                "lowers dₐ, but not d′, which takes the SDs to be equal."
            )
        return key

    def _methods(self) -> Methods:
        text, n_responses = Methods(), len(self.options["responses"])
        variances = "unequal" if n_responses > 2 else "equal"
        text.add(
            f"A Gaussian model of signal detection with {variances} variances was fitted to the {n_responses} ordered "
            "responses of each observer in each condition."
        )
        if n_responses > 2 and n_responses % 2 == 0:
            text.add("The d′ and the bias came from a fit with equal variances to the choice at the middle criterion.")
        self._add_shared_methods(text)
        return text

    def _figures(self) -> Iterator[Figure]:
        caption = "The hit rate against the false-alarm rate at each criterion, with the fitted curves."
        for observer in self._observer_labels():
            yield Figure("roc", caption, partial(self._draw, observer=observer), observer)

    def _draw(self, *, observer: Hashable | None = None, ax: Any = None) -> Any:
        from cuewise._drawing.roc import draw_roc

        points = rows_to_draw(self, "roc", "fitted ratings", observer=observer)
        first = [points["observer"].iloc[0]]
        return draw_roc(
            ax, points[points["observer"].isin(first)], self.parameters[self.parameters["observer"].isin(first)]
        )
