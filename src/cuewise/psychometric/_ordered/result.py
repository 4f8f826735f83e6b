"""What the results of ordered curves and of ratings have in common: a row of measures for each series."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.effects import wording
from cuewise._analysis.effects.comparisons import Conditions
from cuewise._analysis.fitting import ObserverFit, collect, notes_of
from cuewise._analysis.means import holm
from cuewise._analysis.measured import MeasuredResult
from cuewise._analysis.measures import Cell, Draws, Gaussian, Measure
from cuewise._analysis.notes import NOT_FITTED, describe, of_kind, place_name
from cuewise._analysis.tables import Column, Row, Table, exclusions
from cuewise._analysis.text import Findings, Methods, left_out, poor_fits
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.storage import version
from cuewise._core.text import capitalised, joined, label_text, plural
from cuewise._table import ONLY, TrialTable, as_list
from cuewise.psychometric._curves.text import interval_text
from cuewise.psychometric._ordered.residuals import N_SIMULATIONS

EXCLUSIONS = exclusions()
BETWEEN = [
    Column("below", "label", "The response below it."),
    Column("above", "label", "The response above it."),
]
_MOST_LISTED = 60  # series in a summary
_MOST_COMPARED = 4  # conditions, for every pair to be worded unasked


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScaleResult(MeasuredResult):
    """A subclass gives `_measures`, `_usual_measures` and `_key`, and its own methods and figures."""

    _everyone = "parameters"

    parameters: pd.DataFrame
    exclusions: pd.DataFrame
    # Each series' observer and condition, and its evidence on each measure as `estimates.fitted` keeps it. They are
    # kept apart from `parameters`, which its user may sort or edit.
    _evidence: list[tuple[Any, Any, dict[str, Row]]]

    def contrast(
        self, a: Hashable, b: Hashable, *, measure: str | None = None, ratio: bool | None = None
    ) -> pd.DataFrame:
        """Compare two conditions, in each observer and in the group.

        Parameters
        ----------
        a, b : condition labels
            The difference is `a` less `b`.
        measure : str, optional
            One of `measure_names`; by default the first.
        ratio : bool, optional
            A size, such as a width, always gives the ratio of `a` to `b`, and any other measure their difference. This
            only insists on which is expected.

        Returns
        -------
        DataFrame
            A row for each observer. The last, whose observer is blank, is the population's, as `effects` gives it.
        """
        chosen = self._measure_named(self.measure_names[0] if measure is None else measure)
        if ratio is not None and ratio != (chosen.scale == "log"):
            kind = "difference" if ratio else "ratio"
            raise OptionError(f"The {chosen.words} is compared by its {kind}. Leave out ", named("ratio"), ".")
        return super().contrast(a, b, measure=chosen.name)

    def _key(self) -> str:
        """Say what the measures mean."""
        raise NotImplementedError

    def _cells(self, measure: str) -> list[Cell]:
        """If any series only bounds the measure, all are given as draws, so that a bound counts as what it is."""
        found = [(observer, condition, own.get(measure)) for observer, condition, own in self._evidence]
        needs_draws = any(own is not None and not own["is_bounded"] for _, _, own in found)
        return [Cell(observer, condition, _restored(own, as_draws=needs_draws)) for observer, condition, own in found]

    def _findings(self) -> Findings:
        measures = [self._measure_named(name) for name in self._usual_measures()]
        by_observer = self._series_by_observer(measures)
        if len(self._observer_labels()) > 1:
            answer = [self._means(measure) for measure in measures]
        else:
            answer = [line for lines in by_observer.values() for line in lines]
            by_observer = {}
        compared = [line for measure in measures for line in self._pairs(measure)]
        key = f"{self._key()} Brackets hold {100 * self.options['confidence']:g}% intervals."
        if self.options["block"] is not None:
            key += f" They allow for differences by {joined(map(str, as_list(self.options['block'])))}."
        advice = "A poor fit can mean noise that is not Gaussian, or a code of missed trials among the responses."
        cautions = self._cautions() + poor_fits(self.parameters["fit_p_value"], advice)
        return Findings(
            answer, [*compared, key], by_observer, cautions, left_out(self.exclusions), overview=answer + compared
        )

    def _series_by_observer(self, measures: list[Measure]) -> dict[Any, list[str]]:
        by_observer = defaultdict(list)
        rows = self.parameters.to_dict("records") if len(self.parameters) <= _MOST_LISTED else []
        for row in rows:
            if np.isnan(row["deviance"]):
                continue
            parts = []
            for measure in measures:
                estimate, low, high = (row[measure.name + end] for end in ("", "_low", "_high"))
                lowest = 0 if measure.scale == "log" and not estimate < 0 else -np.inf
                parts.append(f"{measure.words} {interval_text(estimate, low, high, lowest)}")
            name = place_name({"observer": row["observer"], "condition": row["condition"]}) or "the fit"
            by_observer[row["observer"]].append(f"{capitalised(name)}: {', '.join(parts)}.")
        return dict(by_observer)

    def _means(self, measure: Measure) -> str:
        group = Conditions(self._cells(measure.name), self._names(), measure, self.options["confidence"])
        means = [("" if one == ONLY else f"in {label_text(one)}", group.mean(one)) for one in self._conditions()]
        n_observers = len({observer for observer, _, own in self._evidence if own})
        listed = wording.listed_means(means, wording.units_of(measure, self.options.get("units")), "`effects`")
        return f"Across {plural(n_observers, 'observer')}, the {wording.mean_of(measure)} was {listed}."

    def _pairs(self, measure: Measure) -> list[str]:
        """Word each pair of conditions, for the group or the only observer."""
        conditions = self._conditions()
        pairs = list(combinations(conditions, 2)) if len(conditions) <= _MOST_COMPARED else []
        if len(self._observer_labels()) > 1:
            group = Conditions(self._cells(measure.name), self._names(), measure, self.options["confidence"])
            rows = [group.contrast(a, b) for a, b in pairs]
        else:
            rows = [self.contrast(a, b, measure=measure.name).iloc[-1].to_dict() for a, b in pairs]
        units = wording.units_of(measure, self.options.get("units"))
        adjusted = holm([row.get("p_value", np.nan) for row in rows])
        return [
            f"The {measure.words} in {wording.comparison(a, b, row, units, 'that in ')}"
            f"{wording.t_test(row | {'p_holm': p_holm})}."
            for (a, b), row, p_holm in zip(pairs, rows, adjusted, strict=True)
        ]

    def _add_shared_methods(self, text: Methods) -> None:
        options = self.options
        if options["block"] is not None:
            blocks = joined(map(str, as_list(options["block"])))
            text.add(
                f"Each parameter could vary by {blocks}. Clear shifts were taken out, and the intervals include the "
                "variation."
            )
        text.add(
            "The priors were broad and Gaussian, on the logarithms of any sizes. The posterior was found by importance "
            f"sampling, and is reported as medians with central {100 * options['confidence']:g}% intervals."
        )
        text.add(f"Fit was checked against {N_SIMULATIONS} simulations from each fit.")
        if len(self._observer_labels()) > 1:
            wording.add_methods(text)
        text.add(f"Analyses used cuewise {options['version']}.")


def _restored(stored: Row | None, *, as_draws: bool) -> Gaussian | Draws:
    if stored is None:
        return Gaussian(np.nan, np.nan)
    if not as_draws:
        return Gaussian(*stored["gaussian"])
    prior_mean, prior_sd = stored["prior"]
    log_prior = -(((stored["draws"] - prior_mean) / prior_sd) ** 2) / 2
    return Draws(stored["draws"][None], log_prior, stored["is_bounded"])


def shared_fields(rows: TrialTable, fits: list[ObserverFit], parameters: Table, options: Row) -> Row:
    """Give the fields of a `ScaleResult`, and tell the user of any series that has no fit."""
    unfitted = [fit for fit in fits if of_kind(fit.notes, NOT_FITTED)]
    causes = " ".join(describe(notes_of(unfitted)))
    if len(unfitted) == len(fits):
        raise ValueError(f"Nothing could be fitted. {causes or 'Every row was left out.'}")
    if unfitted:
        warn(f"{len(unfitted):,} of {len(fits):,} fits could not be made. {causes}")
    lost = [fit.labels | {"reason": "not fitted", "n": fit.tables["parameters"][0]["n"]} for fit in unfitted]
    evidence = [(fit.labels["observer"], fit.labels["condition"], fit.kept) for fit in fits]
    return {
        "parameters": collect(parameters, fits),
        "exclusions": EXCLUSIONS.build(rows.exclusions() + [row for row in lost if row["n"]]),
        "options": options | rows.names() | {"version": version()},
        "_evidence": evidence,
        "_notes": [note.stored() for note in notes_of(fits)],
        "_observer_columns": rows.observer_columns(),
    }
