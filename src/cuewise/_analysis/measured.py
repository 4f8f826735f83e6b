"""A result whose observers and conditions can be compared."""

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import pandas as pd

from cuewise._analysis import contrasts
from cuewise._analysis.effects import tables, wording
from cuewise._analysis.effects.comparisons import Conditions
from cuewise._analysis.effects.model import GroupModel
from cuewise._analysis.effects.question import Question
from cuewise._analysis.effects.result import Effects
from cuewise._analysis.measures import Cell, Measure
from cuewise._analysis.provenance import with_effects
from cuewise._analysis.result import Result
from cuewise._analysis.tables import Table
from cuewise._core.errors import OptionError, UnusableError, named
from cuewise._table import Columns, as_list, built_in, unknown


class MeasuredResult(Result):
    """A subclass also gives `_measures` and `_cells`."""

    _contrast_table: ClassVar[Table] = contrasts.CONTRAST  # the columns that `contrast` gives

    def _measures(self) -> list[Measure]:
        raise NotImplementedError

    def _cells(self, measure: str) -> list[Cell]:
        raise NotImplementedError

    def _usual_measures(self) -> list[str]:
        """Give those that a question is about if it names none."""
        return self.measure_names[:1]

    def _conditions(self) -> list[Any]:
        return list(dict.fromkeys(cell.condition for cell in self._cells(self.measure_names[0])))

    def _question(self, measure: str, question: Question) -> Question:
        """Complete a question where the analysis has a default of its own."""
        return question

    def _measure_named(self, name: Any) -> Measure:
        measures = {one.name: one for one in self._measures()}
        if not isinstance(name, str) or name not in measures:
            raise unknown("measure", name, measures)
        return measures[name]

    @property
    def measure_names(self) -> list[str]:
        """What was measured in each observer and condition."""
        return [measure.name for measure in self._measures()]

    def effects(
        self,
        measure: str,
        *,
        by: Columns = (),
        covariates: Columns = (),
        observers: pd.DataFrame | None = None,
        where: Mapping[str, Any] | None = None,
        units: str | Mapping[str, str] | None = None,
    ) -> Effects:
        """Find how a measure depends on conditions, groups and covariates, across observers.

        Each observer's estimates count for what their trials say. Missing conditions and unequal groups need no care.

        Parameters
        ----------
        measure : str
            One of `measure_names`.
        by : str or list of str, optional
            The factors, whose interactions are tested too. Each is a column of conditions, a column of the trials that
            is constant within each observer, or a column of `observers`.
        covariates : str or list of str, optional
            Numbers that describe observers, from the same places. ``"log(age)"`` takes a natural logarithm.
        observers : DataFrame, optional
            A row for each observer. It has the trials' column of observers, or is indexed by it.
        where : mapping, optional
            The level, or the list of levels, to keep of each of some columns.
        units : str or mapping, optional
            For the sentences and the figure: the stimulus's units, or those of the measure and of any columns by
            name. By default they are the analysis's own.

        Returns
        -------
        Effects
        """
        chosen = self._measure_named(measure)
        question = self._question(measure, Question(by, covariates, observers, where))
        cells, everyone = self._cells(measure), self._observer_labels()
        try:
            model = GroupModel.fitted(cells, self._names(), question)
        except UnusableError as problem:
            cause = f"Effects on the {chosen.words} are across observers, and {problem}."
            if len(everyone) > 1:
                raise OptionError(cause) from None
            advice = " Name their column in ", named("observer"), ", or compare one's conditions by contrast()."
            raise OptionError(cause, *advice) from None
        measured = {cell.observer for cell in cells if cell.evidence.is_known}
        factors = [str(name) for name in as_list(question.by)]
        model.design.require_crossed(factors)

        given = {"by": by, "covariates": covariates, "observers": observers, "where": where, "units": units}
        own_units = self.options.get("units")
        options = {
            "analysis": "effects",
            "measure": chosen._asdict(),
            "by": factors,
            "covariates": list(model.design.covariates),
            "where": {str(name): list(map(built_in, as_list(kept))) for name, kept in (question.where or {}).items()},
            "units": {None: own_units or ""} | dict(units) if isinstance(units, Mapping) else units or own_units,
            "confidence": self.options["confidence"],
            "unmeasured": [observer for observer in everyone if observer not in measured],
            "call": with_effects(self.options["call"], measure, given),
        }
        alpha = 1 - self.options["confidence"]
        return Effects(
            means=tables.means(model, chosen, factors, alpha),
            observed=tables.observed(model, chosen, factors),
            _terms=tables.terms(model, factors),
            _slopes=tables.slopes(model, chosen, factors, alpha),
            _fit=model.stored(),
            _source=self,
            options=options,
            _notes=[],
            _observer_columns={},
        )

    def contrast(self, a: Hashable, b: Hashable, *, measure: str | None = None) -> pd.DataFrame:
        """Compare two conditions, in each observer and in the group.

        Parameters
        ----------
        a, b : condition labels
            The difference is `a` less `b`. A measure of scale gives their ratio.
        measure : str, optional
            One of `measure_names`; by default the first.

        Returns
        -------
        DataFrame
            A row for each observer. The last, whose observer is blank, is the population's, as `effects` gives it.
        """
        chosen = self._measure_named(self.measure_names[0] if measure is None else measure)
        contrasts.require_pair(a, b, self._conditions())
        cells, observers, confidence = self._cells(chosen.name), self._observer_labels(), self.options["confidence"]
        is_ratio = chosen.scale == "log"

        found = contrasts.differences(contrasts.evidence_in(cells, a), contrasts.evidence_in(cells, b))
        rows = [contrasts.observer_row(observer, found.get(observer), 1 - confidence) for observer in observers]
        group = Conditions(cells, self._names(), chosen, confidence).contrast(a, b) if len(observers) > 1 else None
        return contrasts.as_table(rows, group, as_ratio=is_ratio)

    def _contrast_sentences(
        self, a: Hashable, b: Hashable | None, rows: pd.DataFrame, measure: str | None
    ) -> list[str]:
        """Word what `contrast` gave. Its last row is the group's, or the only observer's."""
        chosen = self._measure_named(measure or self.measure_names[0])
        row = rows.iloc[-1].to_dict()
        whose = f"Across {row['n_observers']:.0f} observers, the" if len(rows) > 1 else "The"
        words = wording.comparison(a, b, row, wording.units_of(chosen, self.options.get("units")), "that in ")
        return [f"{whose} {chosen.words} in {words}{wording.t_test(row)}."]
