"""A user's trial table, sorted into observers and conditions."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.fitting import Unit
from cuewise._core import checks
from cuewise._core.errors import OptionError, UnusableError, named
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table import Columns, TrialTable
from cuewise.cues._experiment.design import Combined, Design, cue_name
from cuewise.cues._experiment.sizes import designed_sizes

CueColumns: TypeAlias = Hashable | list[Any] | Mapping[Any, Any]

# Reasons for leaving trials out.
WILD = "wild values"
CONFLICT = "in conflict (used for weights only)"
UNSHARED = "at targets that other conditions lack"
MAX_OBSERVERS = 10_000


def wrap(difference: Floats, period: float | None) -> Floats:
    """Take a difference the short way round the circle, if there is one."""
    return difference if period is None else (difference + period / 2) % period - period / 2


class CueTrials(TrialTable):
    """A table of trials in which cues were shown alone and together.

    `place` is the mean of a row's cues, by axis. `conflict` is the designed size of their difference, and
    `measures_sigma` says whether that is small enough for the row to count toward its condition's SD.
    """

    def __init__(
        self,
        trials: pd.DataFrame,
        *,
        condition: Columns,
        combined: Combined | None,
        observer: Columns | None,
        bias_by: Columns | None = None,
        most_biases: int = 100,
    ) -> None:
        super().__init__(trials, observer=observer, condition=condition)
        self._combined = combined
        if condition is None:
            raise _table.unknown("column", condition, self.table.columns)
        if not (self.observers and self.conditions):
            blank = condition if self.observers else observer
            raise ValueError(f"Column {blank!r} is blank on every row, so there is nothing to analyse.")
        checks.whole("The number of observers", len(self.observers), high=MAX_OBSERVERS)
        codes, names = _table.groups(self.table, bias_by)
        self.exclude(codes < 0, "blank bias_by")
        if (
            len(names) > most_biases
            and (count := pd.Series(codes).groupby(self.observer).nunique().max()) > most_biases
        ):
            raise OptionError(
                named("bias_by"),
                f" gives an observer {count:,} constant errors, and the limit is {most_biases}. Name a coarser column.",
            )
        self.bias_group = np.append(np.argsort(_table.fixed_order(names)), -1)[codes]

    def read_values(
        self,
        option: str,
        columns: Any,
        *,
        period: float | None = None,
        span: float = 0,
        n_axes: int = 1,
        reported: Hashable | None = None,
    ) -> None:
        """Lay out the design, and find what each cue signalled on each row.

        Values that differ by a tiny part of their own span, or of the `span` of the responses, are equal.
        """
        per_cue = columns if isinstance(columns, Mapping) else {}
        self.design, self.period = Design.from_labels(self.conditions, self._combined, per_cue), period
        if reported is not None:
            self._split_by_report(reported)
        self.conditions = list(self.design.conditions)
        stacked = np.array(
            [self._axes(option, value, n_axes) for value in (per_cue.values() if per_cue else [columns])]
        )
        span = max(span, _table.span_of(stacked))
        values = _table.merge_near_equal(stacked, span)
        members, self._values, self._sources = self.design.members(), values, []
        self.place, spread = np.zeros(values.shape[1:]), np.zeros(len(self.table))
        for index, condition in enumerate(self.design.conditions):
            cues = members.get(condition, [condition])
            keyed = isinstance(columns, Mapping)
            self._sources.append(
                [list(per_cue).index(_column_key(option, cue, per_cue)) if keyed else 0 for cue in cues]
            )
            rows = np.flatnonzero(self.condition == index)
            offsets = np.pad(self.offsets(index, rows), [(0, 0), (0, 1), (0, 0)])
            self.place[rows] = values[self._sources[index][-1], rows] + offsets.mean(axis=1)
            spread[rows] = np.hypot.reduce(np.ptp(offsets, axis=1), axis=1)
        self.exclude(np.isnan(self.place.sum(axis=1) + spread), f"blank {option}")
        self.require_safe_scale(f"The {option}", np.abs(self.place).max(axis=1) + spread)
        if spread[self.kept].any():
            self.place = _table.merge_near_equal(self.place, span)
        self._spread = _table.merge_near_equal(np.append(spread, 0), max(span, period or 0))[:-1]
        self._span = span
        if period is not None:
            self.exclude(_table.equal(self._spread, period / 2, period), "cues opposite, so the conflict has no sign")

    def size_conflicts(self, max_conflict: float | None) -> None:
        """Decide which trials measure each combination's SD, once no more rows are to be excluded."""
        rows = self.kept & np.isin(self.condition, self.design.combined)
        self.sizes, self.conflict = (
            designed_sizes(self._spread[rows], self._span, len(self.observers)),
            np.zeros(rows.size),
        )
        self.conflict[rows] = self.sizes.of_trial
        self.max_conflict = (
            None if max_conflict is None else checks.number("max_conflict", max_conflict, low=0, ends="[]")
        )
        if self.max_conflict is None:
            smallest = np.full((len(self.observers), len(self.design.conditions)), np.inf)
            np.minimum.at(smallest, (self.observer[rows], self.condition[rows]), self.conflict[rows])
            self.measures_sigma = self.conflict <= smallest[self.observer, self.condition]
        else:
            size = np.where(np.isin(self.conflict, list(self.sizes.ranges)), self._spread, self.conflict)
            self.measures_sigma = (size <= self.max_conflict) | _table.equal(size, self.max_conflict, self._span)
        self.set_aside = {CONFLICT: ~self.measures_sigma}

    def _axes(self, option: str, value: Any, n_axes: int) -> Floats:
        """Read a column or a number for each axis. One number serves them all."""
        is_list = n_axes > 1 and isinstance(value, list | tuple)
        if n_axes > 1 and not (len(value) == n_axes if is_list else value is None or isinstance(value, Real)):
            raise OptionError(named(option), f" needs {n_axes} columns or numbers, one for each axis; got {value!r}.")
        found = np.zeros((len(self.table), n_axes))
        for axis, one in enumerate(value if is_list else [value] * n_axes):
            if isinstance(one, Real) and one not in self.table.columns:
                found[:, axis] = checks.number(option, one)
            elif one is not None:
                found[:, axis] = _table.numeric(self.table, one)
        return found

    def _split_by_report(self, reported: Hashable) -> None:
        """Make each kind of report in a combined condition a combination of its own."""
        design = self.design
        if (
            isinstance(reported, Hashable)
            and reported not in self.table.columns
            and any(cue_name(cue, [reported]) for cue in design.conditions)
        ):
            return  # one cue was asked about throughout
        codes, kinds = _table.labels(self.table, reported)
        members, present, combined, condition = design.members(), list[Hashable](), {}, np.full(codes.size, -1)
        for index, label in enumerate(design.conditions):
            rows = self.condition == index
            if label not in members:
                condition[rows] = len(present)
                present.append(label)
                continue
            self.exclude(rows & (codes < 0), "blank reported")
            for code in np.unique(codes[rows & (codes >= 0)]):
                condition[rows & (codes == code)] = len(present)
                present.append((*(label if isinstance(label, tuple) else (label,)), kinds[code]))
                combined[present[-1]] = members[label]
        self.design, self.condition = Design.from_labels(present, combined), condition

    def cue_values(self, condition: int, rows: Ints) -> Floats:
        """Give what a condition's cues signalled, as [row, cue, axis]."""
        return self._values[np.ix_(np.array(self._sources[condition]), rows)].swapaxes(0, 1)

    def offsets(self, condition: int, rows: Ints) -> Floats:
        """Give how far each other cue lay from the last, as [row, cue, axis]. Equal offsets are exactly equal."""
        cues = self.cue_values(condition, rows)
        offsets = wrap(cues[:, :-1] - cues[:, -1:], self.period)
        if not np.any(offsets):
            return offsets
        merge_near_equal = _table.merge_near_equal(np.append(offsets, 0), self.period or _table.span_of(cues))
        return np.where(merge_near_equal == merge_near_equal[-1], 0, merge_near_equal)[:-1].reshape(offsets.shape)

    def for_sigma(self, cell: Ints) -> Ints:
        """Give those of a cell's rows that measure its SD."""
        return cell[~np.any([rows[cell] for rows in self.set_aside.values()], axis=0)]

    def for_weights(self, cell: Ints) -> Bools:
        """Mark those that give its overall weights: all, unless the user's limit lets some conflict through."""
        within = self.measures_sigma[cell]
        return within if self.max_conflict and self.conflict[cell[within]].any() else np.ones(cell.size, bool)

    def require_trials(self, rows: Ints, cell: Ints) -> None:
        if not rows.size:
            raise UnusableError("only trials in larger conflict than max_conflict" if cell.size else "no trials")

    def observer_units(self, responses: Floats, seeds: list[np.random.SeedSequence]) -> list[Unit]:
        """Give each observer's kept rows in each of the design's conditions. `responses` is [row] or [row, axis]."""
        cue_values = np.nan_to_num(self._values).swapaxes(1, 2).reshape(-1, len(self.table))
        sort_by = [*self.place.T[::-1], *np.atleast_2d(responses.T)[::-1], *cue_values[::-1], self.bias_group]
        no_rows, units = np.empty(0, np.intp), []
        for label, cells, seed in zip(self.observers, self.cells(sort_by), seeds, strict=True):
            in_each_condition = [cells.get(place, no_rows) for place in range(len(self.conditions))]
            units.append(Unit({"observer": label}, in_each_condition, seed))
        return units

    def conflict_options(self) -> dict[str, Any]:
        """Say up to what conflict each SD was measured, and what the next larger size would add."""
        used, limits = self.kept & self.measures_sigma, {}
        for index in self.design.combined.tolist():
            if (own := used & (self.condition == index)).any():
                top = self.sizes.ends(float(self.conflict[own].max()))[1]
                limits[self.design.conditions[index]] = min(top, self.max_conflict) if self.max_conflict else top
        unused, following = self.kept & ~self.measures_sigma, None
        if unused.any():
            size = float(max(self.conflict[unused].min(), self.conflict[used].max(initial=0)))
            following = self.sizes.ends(size)[1], int(self.counts[unused & (self.conflict <= size)].sum())
        return {"max_conflict": self.max_conflict, "conflict_limits": limits, "next_conflict": following}


def _column_key(option: str, cue: Hashable, columns: Mapping[Any, Hashable]) -> Hashable:
    name = cue_name(cue, columns)
    if name is None:
        raise OptionError(
            named(option),
            f" gives no column for condition {cue!r}; its keys are {_table.listing(columns)}. Add it if it "
            "is a single cue, list it in ",
            named("combined"),
            " if it is not, or remove its rows.",
        )
    return name


def indicators(group: Ints) -> Floats:
    """Give a column for each group that occurs, which is 1 on its rows."""
    return (group[:, None] == np.unique(group)).astype(float)
