"""The analysis's tables, notes, sentences and figure."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from cuewise._analysis.figures import Figure
from cuewise._analysis.measured import MeasuredResult
from cuewise._analysis.measures import Cell, Gaussian, Measure
from cuewise._analysis.notes import NoteKind
from cuewise._analysis.tables import CONDITION, NOTE, OBSERVER, PLAIN_ENDS, Column, N, Table, estimate, exclusions
from cuewise._analysis.text import Findings, Methods, left_out
from cuewise._core.text import label_text

SENSITIVITY = Table(
    "sensitivity",
    "Each observer's d′ in each condition.",
    [
        OBSERVER,
        CONDITION,
        N,
        *estimate("d_prime", "The hit rate less the false-alarm rate, as z scores.", ends=PLAIN_ENDS, heading="d′"),
        Column("se", "number", "Its standard error."),
        NOTE,
    ],
)
EXCLUSIONS = exclusions()

AT_CEILING = NoteKind(
    "at ceiling", "every signal was detected, so d′ is only a lower bound", advice="Use a fainter one."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SensitivityResult(MeasuredResult):
    sensitivity: pd.DataFrame
    exclusions: pd.DataFrame

    _made_by = "analyze_sensitivity"
    _everyone = "sensitivity"
    _title = "Sensitivity"
    _declared = (SENSITIVITY, EXCLUSIONS)
    _observer_views = (SENSITIVITY.view("Sensitivity", "condition n d_prime note"),)

    def _measures(self):
        return [Measure("d_prime")]

    def _cells(self, measure):
        return [
            Cell(row.observer, row.condition, Gaussian(row.d_prime, row.se)) for row in self.sensitivity.itertuples()
        ]

    def _findings(self):
        means = self.sensitivity.groupby("condition", sort=False)["d_prime"].mean()
        answer = [f"In {label_text(condition)}, the mean d′ was {mean:.2f}." for condition, mean in means.items()]
        return Findings(answer, cautions=self._cautions(), left_out=left_out(self.exclusions))

    def _methods(self):
        text = Methods()
        text.add("Half a trial was added to each count before the rates were turned into z scores.")
        return text

    def _figures(self):
        yield Figure("sensitivity", "Each observer's d′ in each condition.", partial(draw_sensitivity, self))


def draw_sensitivity(result, ax=None):
    from cuewise._drawing.parts import name_ticks
    from cuewise._drawing.style import BLUE, new_axes

    ax = new_axes(ax)
    place, conditions = result.sensitivity["condition"].factorize()
    ax.plot(place, result.sensitivity["d_prime"], "o", color=BLUE)
    name_ticks(ax, range(len(conditions)), conditions)
    ax.set_ylabel("d′")
    return ax
