"""A table of trials as every analysis reads it: whose each row is, its condition, and why any is left out."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise._core import seeding
from cuewise._core.errors import Message, Option, OptionError, named
from cuewise._core.typing import Bools, Floats, Ints, RandomState
from cuewise._table.answers import positive_among, read_answers
from cuewise._table.blocks import candidate_blocks, stretches_of_time
from cuewise._table.columns import Columns, as_list, as_table, column, has_code, numeric
from cuewise._table.labelling import groups, is_ordered, numbers_in_order, seeds_for
from cuewise._table.observers import constant_columns
from cuewise._table.order import Ordered, declared_order, order_among, place_among
from cuewise._table.spellings import lookalikes
from cuewise._table.suspects import refuse_pooling
from cuewise._table.wording import listing

MAX_COUNT = 10**9
IF_ORDERED = Message(" If they lie on a scale, such as ratings, pass ", Option("ordered", True), ".")


class Response(NamedTuple):
    successes: Floats  # each row's positive responses: 0 or 1, unless the rows are counts
    answers: list[Any]  # the user's own codes, with the positive one first


class Ranks(NamedTuple):
    of_row: Ints  # each row's place among the responses, or −1 if it has none
    responses: list[Any]  # the user's own codes, from low to high
    is_declared: bool = False  # whether the user gave that order

    def mirrored(self) -> "Ranks":
        return Ranks(np.where(self.of_row < 0, -1, len(self.responses) - 1 - self.of_row), self.responses[::-1])


class TrialTable:
    """Arrays have an entry for each row of `table`.

    `observer` and `condition` hold places in the lists `observers` and `conditions`, or −1 for a blank. `counts` says
    how many trials each row stands for. `kind` is what the user calls a condition here, such as "block", and
    `factors` are the columns that make one.
    """

    def __init__(
        self, trials: Any, *, observer: Columns | None = None, condition: Columns | None = None, kind: str = "condition"
    ) -> None:
        self.table, self.kind = as_table(trials), kind
        self.counts, self.has_counts = np.ones(len(self.table)), False
        self.observer, self.observers = groups(self.table, observer)
        self.condition, self.conditions = groups(self.table, condition)
        self.has_ordered_conditions = is_ordered(self.table, condition)
        if kind == "condition" and not self.has_ordered_conditions:
            self.condition, self.conditions = numbers_in_order(self.condition, self.conditions)
        self._observer_option = observer
        self.factors = self._names(condition)
        self._reasons: dict[str, int] = {}  # each reason's code
        self._reason = np.full(len(self.table), -1)
        self.exclude(self.observer < 0, "blank observer")
        self.exclude(self.condition < 0, f"blank {kind}")

    # Leaving rows out

    @property
    def kept(self) -> Bools:
        return self._reason < 0

    def exclude(self, rows: Bools, reason: str) -> None:
        """Leave rows out. A row keeps the first reason that it is given."""
        code = self._reasons.setdefault(reason, len(self._reasons))
        self._reason[rows & self.kept] = code

    def adopt(self, part: "TrialTable", rows: Bools) -> None:
        """Take over the counts and exclusions of some rows that were read as a table of their own."""
        self.counts[rows] = part.counts
        for reason, code in part._reasons.items():
            has_reason = np.zeros(rows.size, bool)
            has_reason[rows] = part._reason == code
            self.exclude(has_reason, reason)

    def merge(self, rows: Ints, into: Ints) -> None:
        """Count each pair of rows as one trial, which is left out if either row is."""
        self._reason[into] = np.where(self.kept[into], self._reason[rows], self._reason[into])
        self.counts[rows] = 0

    def exclusions(self, set_aside: dict[str, Bools] | None = None) -> list[dict[str, Any]]:
        """Count the trials left out, by observer, condition and reason.

        Rows that are kept for another use, but `set_aside` from the main one, are counted too.
        """
        reason, reasons = self._reason.copy(), list(self._reasons)
        for text, rows in (set_aside or {}).items():
            reason[rows & (reason < 0)] = len(reasons)
            reasons.append(text)
        is_out = reason >= 0
        if not is_out.any():
            return []
        keys = [self.observer[is_out], self.condition[is_out], reason[is_out]]
        totals = pd.Series(self.counts[is_out]).groupby(keys).sum()
        observers, conditions = [*self.observers, None], [*self.conditions, None]  # so that −1 gives None
        return [
            {"observer": observers[who], self.kind: conditions[which], "reason": reasons[why], "n": int(n)}
            for (who, which, why), n in totals.items()
            if n
        ]

    # Reading columns

    def read_numbers(self, name: Hashable, missed: Any) -> Floats:
        """Read responses that are numbers, such as settings. Missed and blank ones are left out."""
        is_missed = has_code(column(self.table, name), missed)
        numbers = numeric(self.table, name, skip=is_missed)
        self.exclude(np.isnan(numbers) & ~is_missed, "blank response")
        self.exclude(is_missed, "missed")
        return numbers

    def read_response(
        self,
        name: Hashable,
        *,
        positive: Any = None,
        missed: Any = (),
        n_trials: Hashable | None = None,
        hint: str = "",
    ) -> Response:
        """Read binary choices or, with `n_trials`, counts of positive ones."""
        if n_trials is None:
            hint = Message(" If these are counts, name their totals in ", Option("n_trials"), ".", hint)
            return self.read_choices(name, positive=positive, missed=missed, hint=hint)
        if positive is not None or as_list(missed):
            raise OptionError(
                Message("With ", named("n_trials"), ", the response is a count, so "),
                Message(named("positive"), " and ", named("missed"), " do not apply."),
            )
        return Response(self._read_counts(name, n_trials), [1, 0])

    def read_choices(self, name: Hashable, *, positive: Any, missed: Any, hint: str = "") -> Response:
        """Read single choices, in any coding. Missed and blank ones are left out."""
        is_missed = has_code(column(self.table, name), missed)
        codes, values = read_answers(self.table, name, self.kept & ~is_missed)
        has_blanks = np.any((codes < 0) & self.kept & ~is_missed)
        self.exclude(codes < 0, "blank response")
        self.exclude(is_missed, "missed")

        answers = sorted((values[code] for code in np.unique(codes[self.kept])), key=str)
        found = f"Column {name!r} holds {listing(answers, 8)}"
        if len(answers) > 2:
            if slip := lookalikes(f"Column {name!r}", answers):
                raise ValueError(slip)
            advice = Message("List the codes of missed trials in ", Option("missed"), ".", hint)
            raise OptionError(f"{found}, but a choice has two responses. ", advice)
        if len(answers) == 1 and has_blanks:
            raise ValueError(
                f"{found} and blanks, and blanks are left out as missed trials. If a blank is the other answer, as in "
                "a go/no-go task or for a space bar that the file did not quote, give the blanks a code."
            )

        positive = positive_among(answers, positive, found)
        is_positive = [value == positive for value in values]
        successes = np.array([*is_positive, False], dtype=float)[codes]  # the last entry serves the blanks
        positive_first = sorted(answers, key=lambda answer: answer != positive)
        return Response(successes, positive_first or [None])

    def read_ordered(
        self, name: Hashable, *, ordered: Ordered, missed: Any = (), n_trials: Hashable | None = None
    ) -> Ranks:
        """Read responses on a scale. With `n_trials`, each row stands for that many trials with its response."""
        is_missed = has_code(column(self.table, name), missed)
        codes, values = read_answers(self.table, name, self.kept & ~is_missed)
        self.exclude(codes < 0, "blank response")
        self.exclude(is_missed, "missed")
        if n_trials is not None:
            self._read_counts(n_trials, n_trials)

        declared = declared_order(ordered, column(self.table, name))
        if declared is not None:
            declared = [response for response in declared if response not in as_list(missed)]
        given = [values[code] for code in np.unique(codes[self.kept])]
        responses = order_among(given, declared, f"Column {name!r}")
        places = np.array([*(place_among(responses, value) for value in values), -1])
        return Ranks(np.where(is_missed, -1, places[codes]), responses, declared is not None)

    def _read_counts(self, name: Hashable, n_trials: Hashable) -> Floats:
        counts, successes = numeric(self.table, n_trials), numeric(self.table, name)
        known = np.nan_to_num(successes)
        are_whole = (counts % 1 == 0) & (known % 1 == 0)
        is_valid = are_whole & (known >= 0) & (known <= counts) & (counts <= MAX_COUNT)
        if not is_valid.all():
            row = np.argmin(is_valid)
            raise ValueError(
                f"Row {self.table.index[row]} has {successes[row]:g} of {counts[row]:g} trials. Columns {name!r} and "
                f"{n_trials!r} must hold whole counts up to {MAX_COUNT:,}, the first no larger than the second."
            )
        self.counts, self.has_counts = counts.copy(), True
        self.exclude(np.isnan(successes) | (counts == 0), "blank response")
        return successes

    def require_safe_scale(self, what: str, values: Floats) -> None:
        """Refuse values whose squares and reciprocals would overflow."""
        size = np.abs(values[self.kept]).max(initial=0)
        if size and not 1e-50 < size < 1e50:
            raise ValueError(f"{what} has values of size {size:.1g}, outside 1e-50 to 1e50. Change its units.")

    def partitions(self, block: Columns | None = None, fewest_trials: float = 5) -> list[tuple[Columns | None, Ints]]:
        """Give those of the `candidate_blocks` that divide cells into blocks of `fewest_trials` or more, on average.

        If none does, all the rows are one block, which has no columns.
        """
        cell = (self.observer * len(self.conditions) + self.condition)[self.kept]
        n_cells, n_trials = np.unique(cell).size, self.counts[self.kept].sum()
        found = []
        for columns, codes in candidate_blocks(self.table, block):
            n_blocks = np.unique(cell * (codes.max() + 1) + codes[self.kept]).size
            if n_cells < n_blocks <= n_trials / fewest_trials:
                found.append((columns, codes))
        return found or [(None, np.zeros(len(self.table), np.intp))]

    def stretches(self, block: Columns | None = None, fewest_trials: float = 5) -> list[tuple[str, Ints]]:
        """Give four to eight stretches of the trials, in which to look for a change if no blocks could show one."""
        cell = self.observer * len(self.conditions) + self.condition
        per_cell = self.counts[self.kept].sum() / max(np.unique(cell[self.kept]).size, 1)
        n_stretches = int(np.clip(per_cell / (2 * fewest_trials), 4, 8))
        found = stretches_of_time(self.table, cell, n_stretches) if per_cell >= 4 * fewest_trials else []
        return found if found and self.partitions(block, fewest_trials)[0][0] is None else []

    # Observers

    def require_observer(self, used: Iterable[Any]) -> None:
        """If no observer was named, refuse a table that has a column of them which the analysis has not `used`."""
        if self._observer_option is None:
            refuse_pooling(self.table, used)

    def seeds(self, random_state: RandomState) -> list[np.random.SeedSequence]:
        """Give each observer a seed, which does not depend on the order of the rows."""
        return seeds_for(self.observers, seeding.seed_sequence(random_state))

    def names(self) -> dict[str, list[str]]:
        """Give the names of the columns that made the conditions and the observers, for a result's options."""
        return {"factors": self.factors, "observer_names": self._names(self._observer_option)}

    def _names(self, columns: Columns | None) -> list[str]:
        if columns is None or columns is False:
            return []
        is_one_name = isinstance(columns, tuple) and columns in self.table.columns
        return [str(columns)] if is_one_name else [str(name) for name in as_list(columns)]

    def observer_columns(self) -> dict[str, dict[Any, Any]]:
        """Give the columns that describe observers, such as a group or an age, with each observer's value."""
        return constant_columns(self.table, self.observer, self.observers, skip=as_list(self._observer_option))

    def rows_by_observer(self, wanted: Bools) -> list[Ints]:
        """Give each observer's wanted rows, in the order of the table."""
        rows = np.flatnonzero(wanted & (self.observer >= 0))
        rows = rows[np.argsort(self.observer[rows], kind="stable")]
        ends = np.cumsum(np.bincount(self.observer[rows], minlength=len(self.observers)))
        return np.split(rows, ends[:-1])

    def cells(self, sort_by: Sequence[Any] = ()) -> list[dict[int, Ints]]:
        """Give each observer's kept rows in each condition that they were shown, keyed by the condition's place.

        A cell's rows are sorted by the arrays in `sort_by`, of which the first counts most. Simulations deal random
        numbers to rows in turn, so this keeps the order of the user's table from changing a result.
        """
        cell = self.observer * len(self.conditions) + self.condition
        shown = np.unique(cell[(self.observer >= 0) & (self.condition >= 0)])
        rows = np.flatnonzero(self.kept & (self.counts > 0))
        rows = rows[np.lexsort([key[rows] for key in reversed([cell, *sort_by])])]
        starts = np.searchsorted(cell[rows], shown, side="left")
        ends = np.searchsorted(cell[rows], shown, side="right")

        found: list[dict[int, Ints]] = [{} for _ in self.observers]
        for code, start, end in zip(shown.tolist(), starts, ends, strict=True):
            observer, condition = divmod(code, len(self.conditions))
            found[observer][condition] = rows[start:end]
        return found
