"""The tables of a set of psychometric curves, and the draws that stand behind them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise._analysis import contrasts
from cuewise._analysis.contents import Contents
from cuewise._analysis.tables import (
    CONDITION,
    FLAG,
    N_OBSERVERS,
    NOTE,
    OBSERVER,
    P_HOLM,
    PLAIN_ENDS,
    Column,
    N,
    Row,
    Table,
    estimate,
    exclusions,
)
from cuewise._core import checks
from cuewise._core.typing import Floats
from cuewise.psychometric._engine.draws import CurveDraws
from cuewise.psychometric._engine.model import CurveModel

STIMULUS = Column("stimulus", "number", "The stimulus, in its own units.")
DEVIANCE = Column("deviance", "number", "The curve's deviance from the data.")
FIT_P_VALUE = Column(
    "fit_p_value", "p_value", "How often data simulated from the curve have as large a deviance.", heading="p, fit"
)

RESPONSE = Column("response", "label", "For ordered responses, the one that the row is about.", optional=True)

PARAMETERS = Table(
    "parameters",
    "A row for each curve. Estimates are posterior medians.",
    [
        OBSERVER,
        CONDITION,
        N,
        *estimate("midpoint", "The stimulus at which the curve is halfway up."),
        *estimate("location", "The formula's location, which is a logarithm on a log axis."),
        *estimate("scale", "The formula's scale, on the same axis."),
        *estimate("slope", "The rise in probability for a unit of the stimulus, at the midpoint."),
        *estimate("jnd", "Half the distance from a quarter to three quarters of the way up.", heading="JND"),
        *estimate("guess", "The guess rate."),
        *estimate("lapse", "The share of trials on which the observer guesses."),
        *estimate("overdispersion", "How much the probability varies between blocks, from 0 to 1."),
        DEVIANCE,
        FIT_P_VALUE,
        Column("bracketed", "truth", "Whether the stimuli probably take in a third of the curve's rise."),
        NOTE,
        *estimate("weibull_alpha", "For a Weibull, its α.", optional=True),
        *estimate("weibull_beta", "For a Weibull, its β.", optional=True),
        *estimate("lapse_bias", "The share of lapses on which the response is positive.", optional=True),
        *estimate("shift_sd", "The SD between blocks of the curve's place on its axis.", optional=True),
        FLAG,
    ],
)
THRESHOLDS = Table(
    "thresholds",
    "Where each curve reaches a probability. An end that the data do not set is infinite, or zero on a log axis.",
    [
        OBSERVER,
        CONDITION,
        *estimate("threshold", "The stimulus at which the curve reaches the level.", ends=PLAIN_ENDS),
        Column("level", "number", "That probability, with guesses and lapses included."),
        NOTE,
    ],
)
CONTRASTS = Table(
    "contrasts",
    "The difference in threshold between each pair of up to six conditions.",
    [
        OBSERVER,
        CONDITION,
        Column("versus", "label", "The condition whose threshold is subtracted."),
        *(column for column in contrasts.CONTRAST.columns.values() if column not in (OBSERVER, contrasts.RATIO)),
        P_HOLM,
    ],
)
_MEASURE = Column("measure", "text", "The PSE or the JND in a signed task, and otherwise the threshold.")
GROUP = Table(
    "group",
    "The population's mean in each condition, as `effects` gives it. It is geometric for a measure of scale.",
    [_MEASURE, CONDITION, *estimate("estimate", "The mean.", ends=PLAIN_ENDS), N_OBSERVERS, NOTE],
)
VARIATION = Table(
    "variation",
    "With `pool`, how observers vary. A blank condition is for the part that an observer's conditions share.",
    [
        CONDITION,
        Column("parameter", "text", "The midpoint, in spans of a condition's stimuli, or the log scale."),
        *estimate("sd", "Its SD between observers.", ends=PLAIN_ENDS),
    ],
)
PROPORTIONS = Table(
    "proportions",
    "The data. More than 25 levels are pooled into ten bins.",
    [
        OBSERVER,
        CONDITION,
        STIMULUS,
        N,
        Column("proportion", "number", "The share of positive or correct responses."),
        RESPONSE,
    ],
)
FITTED_CURVES = Table(
    "curves",
    "Points along each fitted curve, with its pointwise band.",
    [OBSERVER, CONDITION, STIMULUS, *estimate("fitted", "The probability of the response.", ends=PLAIN_ENDS), RESPONSE],
)
EXCLUSIONS = exclusions()


class StoredCurve(NamedTuple):
    observer: Any  # None for the population
    condition: Any
    is_bracketed: bool
    note: str
    draws: CurveDraws | None  # None if it has no fit

    @property
    def labels(self) -> Row:
        return {"observer": self.observer, "condition": self.condition}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CurveTables(Contents):
    _made_by = "psychometric.fit_curves with two responses and a sigmoid"
    _everyone = "parameters"

    parameters: pd.DataFrame
    proportions: pd.DataFrame
    variation: pd.DataFrame
    exclusions: pd.DataFrame
    _ends: Floats  # [curve, lowest or highest stimulus], on the axis
    _draws: np.ndarray  # [curve, parameter, draw], as `CurveDraws.of` takes them
    _unpooled_draws: np.ndarray | None  # with `pool`, those of the observers' curves before it
    _steps: Floats  # between each curve's stimuli, in spans, which set its prior
    # Each curve's observer, condition, bracketing and note. They are kept apart from `parameters`, which its user may
    # sort or edit.
    _index: list[tuple[Any, Any, bool, str]]

    @property
    def _model(self) -> CurveModel:
        model = CurveModel(*(self.options[name] for name in CurveModel._fields))
        return model.with_lapse_bias() if model.lapse_bias else model

    @property
    def _quantile_levels(self) -> Floats:
        """Those of the median and the interval's ends."""
        return np.array([0.5, *checks.confidence(self.options["confidence"])])

    def _level(self, level: float | None) -> float:
        """Give the probability at the threshold, which is by default the analysis's own."""
        return checks.number("level", self.options["level"] if level is None else level, low=0, high=1)

    def _conditions(self) -> list[Any]:
        return list(dict.fromkeys(condition for _, condition, *_ in self._index))

    def _curve(self, place: int) -> StoredCurve:
        ends = self._ends[place]
        draws = CurveDraws.of(self._model, ends, self._draws[place]) if np.isfinite(ends[0]) else None
        return StoredCurve(*self._index[place], draws)
