"""Fitted psychometric curves, and the questions that they answer."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._analysis.result import Findings, Reportable, left_out
from cuewise._analysis.tables import Row, table_of
from cuewise._core import checks
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.storage import Stored
from cuewise._core.text import plural
from cuewise._core.typing import Floats
from cuewise.psychometric._curves import comparisons
from cuewise.psychometric._curves import text as _words
from cuewise.psychometric._engine.draws import MEASURES, CurveDraws, quantiles
from cuewise.psychometric._engine.model import CurveModel

_CURVE_POINTS, _POINT = 101, ("stimulus", "fitted", "low", "high")
_MOST_COMPARED = 6  # conditions, for every pair to be listed unasked


@dataclass(frozen=True, eq=False, repr=False)
class CurveResult(Stored, Reportable, home="cuewise.psychometric"):
    """Psychometric curves with their posteriors.

    Attributes
    ----------
    parameters : DataFrame
        A row for each curve. Each estimate is a posterior median, with its interval in ``…_low`` and ``…_high``.
        ``location`` and ``scale`` are the formula's, and so are logarithms on a log axis. The others are in the
        stimulus's units: the ``midpoint``, where the curve is halfway up; the ``slope`` of the probability there; and
        the ``jnd``, half the distance from a quarter to three quarters of the way up. Then come ``guess``, ``lapse``
        and ``overdispersion``, the ``deviance`` and its ``fit_p_value``, whether the stimuli ``bracketed`` the curve,
        and a ``note``. A Weibull also has ``weibull_alpha`` and ``weibull_beta``.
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

    parameters: pd.DataFrame
    proportions: pd.DataFrame
    variation: pd.DataFrame
    exclusions: pd.DataFrame
    options: dict[str, Any]
    _ends: Floats  # [curve, lowest or highest stimulus], on the axis
    _draws: np.ndarray  # [curve, parameter, draw], as CurveDraws.of takes them
    _index: list[tuple[Any, Any, bool, str]]  # kept apart from `parameters`, which its user may sort or edit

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
        rows = self._thresholds(level := self._level(level))
        if unreached := [row for row in rows if comparisons.NEVER_REACHED in row["note"]]:
            note = f"it never reaches {level:g}, which is not between its floor and its ceiling"
            message = _words.by_cause(row | {"note": note} for row in unreached)
            if not self._model.can_reach(level):
                raise OptionError(message, " Choose another ", named("level"), ".")
            warn(message)
        return _threshold_table(rows)

    def contrast(
        self, a: Hashable, b: Hashable, *, level: float | None = None, measure: str = "threshold", ratio: bool = False
    ) -> pd.DataFrame:
        """Compare two conditions, in each observer and in the group.

        Parameters
        ----------
        a, b : condition labels
            The difference is `a` less `b`.
        level : float, optional
            As in `thresholds`.
        measure : {"threshold", "midpoint", "location", "scale", "slope", "jnd"}, default "threshold"
            What to compare.
        ratio : bool, default False
            Whether to give the ``ratio`` of `a` to `b` instead, which suits thresholds on a log axis.

        Returns
        -------
        DataFrame
            Each ``observer``'s ``difference`` from ``low`` to ``high``. Its ``p_value`` is twice the posterior chance
            of the other sign. The last row, whose observer is blank, is the group's mean with its t test.
            With `pool`, it is the population's difference, from the posterior.
        """
        checks.one_of("measure", measure, MEASURES)
        checks.one_of("ratio", ratio, (True, False))
        level, (conditions, observers) = self._level(level), self._labels()
        for label in (a, b):
            if label not in conditions:
                raise _table.unknown("condition", label, conditions)
        if a == b:
            raise ValueError(f"A contrast needs two different conditions; got {a!r} twice.")
        if ratio and measure in MEASURES[:3] and (measure == "location" or not self.options["log"]):
            raise OptionError(named("ratio"), f" needs positive values, and this {measure} can have either sign.")
        place = {(observer, condition): index for index, (observer, condition, *_) in enumerate(self._index)}
        rows = []
        for observer in observers:
            pair = [place.get((observer, label), -1) for label in (a, b)]
            row: Row = {"observer": observer, "n_observers": 1, "note": "one of the two curves is missing"}
            if min(pair) >= 0 and np.isfinite(self._ends[pair]).all():
                first, second = ((self._curve(index), self._index[index][2]) for index in pair)
                row |= comparisons.difference(first, second, measure, level, self._levels, ratio=ratio)
            rows.append(row)
        if self.options["pool"]:
            rows[-1]["n_observers"] = sum("difference" in row for row in rows[:-1])
        elif len(rows) > 1:
            rows.append({"observer": None} | comparisons.group_difference(rows, 1 - self.options["confidence"]))
        table = table_of(rows, "observer difference low high p_value n_observers note")
        if ratio:
            with np.errstate(over="ignore"):
                table[["difference", "low", "high"]] = np.exp(table[["difference", "low", "high"]])
        return table.rename(columns={"difference": "ratio"}) if ratio else table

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
        if observer is not None and observer not in (known := self._labels()[1]):
            raise _table.unknown("observer", observer, known)
        given = None if stimuli is None else _table.finite("stimuli", stimuli).ravel()
        if given is not None and self.options["log"] and (given <= 0).any():
            raise ValueError("On a log axis, stimuli must be above zero.")
        size = _CURVE_POINTS if given is None else given.size
        n_floats = size * (60 * len(self._index) + 4 * self._draws.shape[2])
        checks.fits_in_memory("The table", n_floats, "Ask for fewer stimuli, or for one observer.")
        rows = []
        for names, curve in self._curves():
            if curve is not None and observer in (None, names["observer"]):
                x = np.linspace(curve.low, curve.high, size) if given is None else given
                shown, x = (curve.stimulus(x), x) if given is None else (x, np.log(x) if curve.model.log else x)
                p = curve.probability(x)
                points = zip(shown, p.mean(axis=1), *quantiles(p, self._levels[1:]).T, strict=True)
                rows += [names | dict(zip(_POINT, point, strict=True)) for point in points]
        return table_of(rows, "observer condition stimulus fitted low high")

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables that have rows, with thresholds and, for up to six conditions, every contrast.

        Returns
        -------
        dict of DataFrame
        """
        level = self.options["level"]
        found = {"parameters": self.parameters, "thresholds": _threshold_table(self._thresholds(level))}
        if pairs := self._pairs():
            contrasts = [
                row | {"condition": a, "versus": b}
                for a, b in pairs
                for row in self.contrast(a, b, level=level).to_dict("records")
            ]
            found["contrasts"] = table_of(contrasts, "observer condition versus")
        found |= {"variation": self.variation, "proportions": self.proportions, "exclusions": self.exclusions}
        return {name: table for name, table in found.items() if len(table)}

    def _findings(self) -> Findings:
        level = self.options["level"]
        thresholds = _threshold_table(self._thresholds(level))
        contrasts = [_words.contrast(a, b, self.contrast(a, b, level=level)) for a, b in self._pairs()]
        contrasts += ["These p-values are not corrected for the number of pairs."] * (len(contrasts) > 1)
        key, curves = _words.curves(self.parameters, thresholds, self.options)
        cautions = _words.cautions(self.parameters, thresholds)
        alone = curves.pop(None, []) or (curves.popitem()[1] if len(curves) == 1 else _words.medians(thresholds))
        return Findings(alone + contrasts, key, curves, cautions, left_out(self.exclusions))

    def methods(self) -> str:
        """Describe the analysis in a paragraph for a paper.

        Returns
        -------
        str
        """
        return _words.methods(self.options)

    def __repr__(self) -> str:
        return f"<CurveResult of {plural(len(self._index), 'curve')}. See .summary(), .parameters and .thresholds()>"

    @property
    def _model(self) -> CurveModel:
        return CurveModel(*(self.options[name] for name in CurveModel._fields))

    @property
    def _levels(self) -> Floats:
        return np.array([0.5, *checks.confidence(self.options["confidence"])])

    def _level(self, level: float | None) -> float:
        return checks.number("level", self.options["level"] if level is None else level, low=0, high=1)

    def _labels(self) -> tuple[list[Any], list[Any]]:
        """Give the conditions and the observers."""
        return list(dict.fromkeys(row[1] for row in self._index)), list(dict.fromkeys(row[0] for row in self._index))

    def _pairs(self) -> list[tuple[Any, Any]]:
        conditions = self._labels()[0]
        return list(combinations(conditions, 2)) if len(conditions) <= _MOST_COMPARED else []

    def _curve(self, index: int) -> CurveDraws:
        return CurveDraws.of(self._model, self._ends[index], self._draws[index])

    def _curves(self) -> Iterator[tuple[Row, CurveDraws | None]]:
        for index, (observer, condition, *_) in enumerate(self._index):
            is_fitted = np.isfinite(self._ends[index, 0])
            yield {"observer": observer, "condition": condition}, self._curve(index) if is_fitted else None

    def _thresholds(self, level: float) -> list[Row]:
        levels, rows = self._levels, []
        for (row, curve), (*_, is_bracketed, note) in zip(self._curves(), self._index, strict=True):
            found = {} if curve is None else comparisons.threshold(curve, level, levels, is_bracketed=is_bracketed)
            rows.append(row | found | {"level": level, "note": "; ".join(filter(None, [note, found.get("note")]))})
        return rows


def _threshold_table(rows: list[Row]) -> pd.DataFrame:
    return table_of(rows, "observer condition threshold low high level note")
