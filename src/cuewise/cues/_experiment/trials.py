"""A user's trial table, sorted into observers and conditions, with what each cue signalled on each trial.

A cell is one observer's rows in one condition. A cue's offset is its distance from its condition's last cue.
"""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.fitting import Unit
from cuewise._core import checks
from cuewise._core.circles import wrap
from cuewise._core.errors import OptionError, UnusableError, named
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table import Columns, TrialTable
from cuewise.cues._experiment.design import Combined, Design, cue_name
from cuewise.cues._experiment.sizes import designed_sizes

CueColumns: TypeAlias = Hashable | list[Any] | Mapping[Any, Any]

MAX_OBSERVERS = 10_000

# Reasons for leaving trials out.
WILD = "wild values"
CONFLICT = "in conflict (used for weights only)"
UNSHARED = "at targets that other conditions lack"


def indicators(group: Ints) -> Floats:
    """Give a column for each group that occurs, which is 1 on its rows, as [row, group]."""
    return (group[:, None] == np.unique(group)).astype(float)


class CueTrials(TrialTable):
    """A table of trials in which cues were shown alone and together. It is filled in three steps.

    The constructor sets `bias_group`, which numbers the rows that share a constant error.

    `read_values` sets the `design`, and `place`, which is the mean of each row's cues, as [row, axis].

    `size_conflicts` sets `conflict`, which is the designed size of the cues' difference, and `measures_sigma`, which
    says whether that is small enough for the row to count toward its condition's SD. `set_aside` marks, by reason, the
    rows that do not count toward an SD but are still used for the weights.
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
        self.most_biases = most_biases
        self.bias_group = self._read_bias_groups(bias_by, most_biases)

    def _read_bias_groups(self, bias_by: Columns | None, most_biases: int) -> Ints:
        """Number the groups by their labels, so that the order of the rows changes nothing. A blank is −1."""
        codes, labels = _table.groups(self.table, bias_by)
        self.exclude(codes < 0, "blank bias_by")
        if len(labels) > most_biases:
            count = pd.Series(codes).groupby(self.observer).nunique().max()
            if count > most_biases:
                raise OptionError(
                    named("bias_by"),
                    f" gives an observer {count:,} constant errors, and the limit is {most_biases}. "
                    "Name a coarser column.",
                )
        ranks = np.argsort(_table.fixed_order(labels))
        return np.append(ranks, -1)[codes]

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

        `columns` is what the user gave for the option named `option`: either one column or number for all the cues, or
        a mapping with one for each. Values that differ by a tiny part of their own span, or of the `span` of the
        responses, are taken as equal.
        """
        columns_by_cue = columns if isinstance(columns, Mapping) else {}
        self.period = period
        self.design = Design.from_labels(self.conditions, self._combined, columns_by_cue)
        if reported is not None:
            self._split_by_report(reported)
        self.conditions = list(self.design.conditions)

        # A source is one of the user's entries, from which some cues take their values.
        sources = list(columns_by_cue.values()) if columns_by_cue else [columns]
        raw_values = np.array([self._read_axes(option, source, n_axes) for source in sources])
        self._span = max(span, _table.span_of(raw_values))
        self._values = _table.merge_near_equal(raw_values, self._span)  # [source, row, axis]
        self._sources = self._sources_of_cues(option, columns)

        self.place, spread = self._mean_and_spread_of_cues()
        self.exclude(np.isnan(self.place.sum(axis=1) + spread), f"blank {option}")
        self.require_safe_scale(f"The {option}", np.abs(self.place).max(axis=1) + spread)
        if spread[self.kept].any():
            self.place = _table.merge_near_equal(self.place, self._span)

        # The added zero takes in any spread that is only a rounding error.
        with_zero = _table.merge_near_equal(np.append(spread, 0), max(self._span, period or 0))
        self._spread = with_zero[:-1]
        if period is not None:
            is_opposite = _table.equal(self._spread, period / 2, period)
            self.exclude(is_opposite, "cues opposite, so the conflict has no sign")

    def _read_axes(self, option: str, source: Any, n_axes: int) -> Floats:
        """Read a column or a number for each axis, as [row, axis]. One number serves them all, and None is zero."""
        if n_axes > 1 and isinstance(source, list | tuple):
            by_axis = list(source)
            is_valid = len(source) == n_axes
        else:
            by_axis = [source] * n_axes
            is_valid = n_axes == 1 or source is None or isinstance(source, Real)
        if not is_valid:
            raise OptionError(named(option), f" needs {n_axes} columns or numbers, one for each axis; got {source!r}.")

        values = np.zeros((len(self.table), n_axes))
        for axis, entry in enumerate(by_axis):
            if isinstance(entry, Real) and entry not in self.table.columns:
                values[:, axis] = checks.number(option, entry)
            elif entry is not None:
                values[:, axis] = _table.numeric(self.table, entry)
        return values

    def _sources_of_cues(self, option: str, columns: Any) -> list[list[int]]:
        """For each condition, say which source each of its cues takes its values from."""
        members = self.design.members()
        sources = []
        for condition in self.design.conditions:
            cues = members.get(condition, [condition])
            if isinstance(columns, Mapping):
                keys = list(columns)
                sources.append([keys.index(_column_key(option, cue, columns)) for cue in cues])
            else:
                sources.append([0] * len(cues))
        return sources

    def _mean_and_spread_of_cues(self) -> tuple[Floats, Floats]:
        """Give the mean of each row's cues, [row, axis], and the diagonal of the box that just holds them, [row]."""
        mean = np.zeros(self._values.shape[1:])
        spread = np.zeros(len(self.table))
        for condition, sources in enumerate(self._sources):
            rows = np.flatnonzero(self.condition == condition)
            offsets = np.pad(self.offsets(condition, rows), [(0, 0), (0, 1), (0, 0)])  # the last cue's offset is zero
            last_cue = self._values[sources[-1], rows]
            mean[rows] = last_cue + offsets.mean(axis=1)
            spread[rows] = np.hypot.reduce(np.ptp(offsets, axis=1), axis=1)
        return mean, spread

    def _split_by_report(self, reported: Hashable) -> None:
        """Make each kind of report in a combined condition a combination of its own."""
        is_no_column = isinstance(reported, Hashable) and reported not in self.table.columns
        if is_no_column and any(cue_name(condition, [reported]) for condition in self.design.conditions):
            return  # one cue was asked about throughout

        report_codes, reports = _table.labels(self.table, reported)
        members = self.design.members()
        new_labels: list[Hashable] = []
        new_members = {}
        new_condition = np.full(report_codes.size, -1)
        for index, label in enumerate(self.design.conditions):
            rows = self.condition == index
            if label not in members:
                new_condition[rows] = len(new_labels)
                new_labels.append(label)
                continue
            self.exclude(rows & (report_codes < 0), "blank reported")
            parts = label if isinstance(label, tuple) else (label,)
            for code in np.unique(report_codes[rows & (report_codes >= 0)]):
                new_label = (*parts, reports[code])
                new_condition[rows & (report_codes == code)] = len(new_labels)
                new_labels.append(new_label)
                new_members[new_label] = members[label]
        self.design = Design.from_labels(new_labels, new_members)
        self.condition = new_condition
        self.factors = [*self.factors, str(reported)]

    def size_conflicts(self, max_conflict: float | None) -> None:
        """Decide which trials measure each combination's SD. Call this once no more rows are to be excluded.

        Without a `max_conflict`, they are each observer's trials at their smallest conflict in that combination.
        """
        rows = self.kept & np.isin(self.condition, self.design.combined)
        self.sizes = designed_sizes(self._spread[rows], self._span, len(self.observers))
        self.conflict = np.zeros(rows.size)
        self.conflict[rows] = self.sizes.of_trial

        if max_conflict is None:
            smallest = np.full((len(self.observers), len(self.design.conditions)), np.inf)
            np.minimum.at(smallest, (self.observer[rows], self.condition[rows]), self.conflict[rows])
            self.measures_sigma = self.conflict <= smallest[self.observer, self.condition]
        else:
            max_conflict = checks.number("max_conflict", max_conflict, low=0, ends="[]")
            # In a continuum the limit applies to each trial's own conflict, and not to the mean of its bin.
            is_binned = np.isin(self.conflict, list(self.sizes.ranges))
            size = np.where(is_binned, self._spread, self.conflict)
            self.measures_sigma = (size <= max_conflict) | _table.equal(size, max_conflict, self._span)
        self.max_conflict = max_conflict
        self.set_aside = {CONFLICT: ~self.measures_sigma}

    def cue_values(self, condition: int, rows: Ints) -> Floats:
        """Give what a condition's cues signalled, as [row, cue, axis]."""
        sources = np.array(self._sources[condition])
        return self._values[np.ix_(sources, rows)].swapaxes(0, 1)

    def offsets(self, condition: int, rows: Ints) -> Floats:
        """Give how far each other cue lay from the last, as [row, cue, axis].

        Offsets that differ only by rounding errors come out exactly equal, and so do those that are all but zero.
        """
        cues = self.cue_values(condition, rows)
        offsets = wrap(cues[:, :-1] - cues[:, -1:], self.period)
        if not np.any(offsets):
            return offsets
        span = self.period or _table.span_of(cues)
        merged = _table.merge_near_equal(np.append(offsets, 0), span)
        merged_zero = merged[-1]
        return np.where(merged == merged_zero, 0, merged)[:-1].reshape(offsets.shape)

    def for_sigma(self, cell: Ints) -> Ints:
        """Give those of a cell's rows that measure its SD."""
        is_set_aside = np.any([marked[cell] for marked in self.set_aside.values()], axis=0)
        return cell[~is_set_aside]

    def for_weights(self, cell: Ints) -> Bools:
        """Mark those of a cell's rows that give its overall weights.

        They all do, unless the user set a limit that lets some conflict through. Then only those within the limit do.
        """
        within_limit = self.measures_sigma[cell]
        if self.max_conflict and self.conflict[cell[within_limit]].any():
            return within_limit
        return np.ones(cell.size, bool)

    def require_trials(self, rows: Ints, cell: Ints) -> None:
        """Refuse a `cell` that has no `rows` to measure its SD."""
        if not rows.size:
            raise UnusableError("only trials in larger conflict than max_conflict" if cell.size else "no trials")

    def observer_units(self, responses: Floats | Ints, seeds: list[np.random.SeedSequence]) -> list[Unit]:
        """Give each observer's kept rows in each of the design's conditions. `responses` is [row] or [row, axis]."""
        # Rows are sorted by everything that the analysis reads, so that the order of the user's table changes nothing.
        places = self.place.T
        response_axes = np.atleast_2d(responses.T)
        cue_values = np.nan_to_num(self._values).swapaxes(1, 2).reshape(-1, len(self.table))  # [source × axis, row]
        sort_by = [*places[::-1], *response_axes[::-1], *cue_values[::-1], self.bias_group]

        no_rows = np.empty(0, np.intp)
        units = []
        for label, cells, seed in zip(self.observers, self.cells(sort_by), seeds, strict=True):
            in_each_condition = [cells.get(condition, no_rows) for condition in range(len(self.conditions))]
            units.append(Unit({"observer": label}, in_each_condition, seed))
        return units

    def conflict_options(self) -> dict[str, Any]:
        """Give the result's options that say which conflicts the SDs were measured at."""
        return {
            "max_conflict": self.max_conflict,
            "conflict_limits": self._conflict_limits(),
            "next_conflict": self._next_conflict(),
        }

    def _conflict_limits(self) -> dict[Hashable, float]:
        """Give the conflict up to which each combination's SD was measured."""
        used = self.kept & self.measures_sigma
        limits = {}
        for condition in self.design.combined.tolist():
            rows = used & (self.condition == condition)
            if not rows.any():
                continue
            _, limit = self.sizes.ends(float(self.conflict[rows].max()))
            if self.max_conflict:
                limit = min(limit, self.max_conflict)
            limits[self.design.conditions[condition]] = limit
        return limits

    def _next_conflict(self) -> tuple[float, int] | None:
        """Give the `max_conflict` that would let in the next larger size, and the trials that it would add."""
        used = self.kept & self.measures_sigma
        unused = self.kept & ~self.measures_sigma
        if not unused.any():
            return None
        size = float(max(self.conflict[unused].min(), self.conflict[used].max(initial=0)))
        _, limit = self.sizes.ends(size)
        n_added = int(self.counts[unused & (self.conflict <= size)].sum())
        return limit, n_added


def _column_key(option: str, cue: Hashable, columns: Mapping[Any, Hashable]) -> Hashable:
    """Find the key under which the user's `columns` give a single-cue condition's values."""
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
