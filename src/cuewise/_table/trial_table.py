"""The rows of a trial table: whose they are, and a reason for every one left out."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import Message, Option, OptionError, named, warn
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._table.columns import Columns, as_list, column, has_code, numeric
from cuewise._table.labelling import groups, labels, lookalikes
from cuewise._table.wording import listing

EITHER = object()  # as `positive`: it does not matter which response counts as 1
MAX_COUNT = 10**9


class Rows:
    """`observer` numbers each row's entry in `observers`, and `counts` says how many trials the row stands for."""

    def __init__(self, table: pd.DataFrame, observer: Columns | None) -> None:
        self.table = table
        self.counts = np.ones(len(table))
        self.observer, self.observers = groups(table, observer)
        self._reasons: dict[str, int] = {}
        self._reason = np.full(len(table), -1)
        self.exclude(self.observer < 0, "blank observer")

    @property
    def kept(self) -> Bools:
        return self._reason < 0

    def exclude(self, rows: Bools, reason: str) -> None:
        """Leave rows out. A row keeps the first reason that it is given."""
        self._reason[rows & self.kept] = self._reasons.setdefault(reason, len(self._reasons))

    def adopt(self, part: "Rows", rows: Bools) -> None:
        """Take over the counts and exclusions of some rows that were read as a table of their own."""
        self.counts[rows] = part.counts
        for reason, code in part._reasons.items():
            has_it = np.zeros(rows.size, bool)
            has_it[rows] = part._reason == code
            self.exclude(has_it, reason)

    def merge(self, rows: Ints, into: Ints) -> None:
        """Count each pair of rows as one trial, which is left out if either row is."""
        self._reason[into] = np.where(self.kept[into], self._reason[rows], self._reason[into])
        self.counts[rows] = 0

    def count_excluded(
        self, kind: str, codes: Ints, names: Sequence[Any], set_aside: dict[str, Bools] | None = None
    ) -> list[dict[str, Any]]:
        """Count the trials left out by observer, by a second label such as the condition, and by reason.

        Rows that are kept for another use, but `set_aside` from the main one, are counted too.
        """
        reason, reasons = self._reason.copy(), list(self._reasons)
        for text, rows in (set_aside or {}).items():
            reason[rows & (reason < 0)] = len(reasons)
            reasons.append(text)
        if not (out := reason >= 0).any():
            return []
        totals = pd.Series(self.counts[out]).groupby([self.observer[out], codes[out], reason[out]]).sum()
        observers, names = [*self.observers, None], [*names, None]
        return [
            {"observer": observers[who], kind: names[which], "reason": reasons[why], "n": int(n)}
            for (who, which, why), n in totals.items()
            if n
        ]

    def require_safe_scale(self, what: str, values: Floats) -> None:
        """Refuse values whose squares and reciprocals would overflow."""
        size = np.abs(values[self.kept]).max(initial=0)
        if size and not 1e-50 < size < 1e50:
            raise ValueError(f"{what} has values of size {size:.1g}, outside 1e-50 to 1e50. Change its units.")

    def read_numbers(self, name: Hashable, missed: Any) -> Floats:
        """Exclude missed and blank responses, and give the rest as numbers."""
        is_missed = has_code(column(self.table, name), missed)
        numbers = numeric(self.table, name, skip=is_missed)
        self.exclude(np.isnan(numbers) & ~is_missed, "blank response")
        self.exclude(is_missed, "missed")
        return numbers

    def read_choices(self, name: Hashable, positive: Any, missed: Any, hint: str = "") -> tuple[Floats, list[Any]]:
        """Exclude missed trials, and code the positive response as 1. Give the responses too, that one first."""
        is_missed = has_code(column(self.table, name), missed)
        codes, values = labels(self.table, name, quiet=True)
        self.exclude(codes < 0, "blank response")
        self.exclude(is_missed, "missed")
        answers = sorted((values[code] for code in np.unique(codes[self.kept])), key=str)
        if slip := lookalikes(f"Column {name!r}", answers):
            if len(answers) > 2:
                raise ValueError(slip)
            warn(slip)
        found = f"Column {name!r} holds {listing(answers, 8)}"
        if len(answers) > 2:
            advice = Message("List the codes of missed trials in ", Option("missed"), ".", hint)
            raise OptionError(f"{found}, but a choice has two responses. ", advice)
        if positive is EITHER:
            positive = next(iter(answers), None)
        elif positive is None:
            if not all(isinstance(answer, int | float) for answer in answers):
                raise OptionError(
                    f"{found}. Say with ", Option("positive"), " which one grows more likely as the stimulus rises."
                )
            positive = max(answers, default=None)
        elif positive not in answers:
            raise OptionError(f"{found}, and not ", named("positive"), f"={positive!r}.")
        coded = np.array([*(value == positive for value in values), False], dtype=float)[codes]
        return coded, sorted(answers, key=lambda answer: answer != positive) or [None]

    def read_successes(self, name: Hashable, n_trials: Hashable | None, positive: Any, missed: Any) -> Floats:
        """Give each row's positive responses, from single choices or, with `n_trials`, from counts."""
        if n_trials is None:
            hint = Message(" If these are counts, name their totals in ", Option("n_trials"), ".")
            return self.read_choices(name, positive, missed, hint)[0]
        if positive is not None or as_list(missed):
            raise OptionError(
                *("With ", named("n_trials"), ", the response is a count, so "),
                *(named("positive"), " and ", named("missed"), " do not apply."),
            )
        counts, successes = numeric(self.table, n_trials), numeric(self.table, name)
        known = np.nan_to_num(successes)
        valid = (counts % 1 == 0) & (known % 1 == 0) & (known >= 0) & (known <= counts) & (counts <= MAX_COUNT)
        if not valid.all():
            row = np.argmin(valid)
            raise ValueError(
                f"Row {self.table.index[row]} has {successes[row]:g} of {counts[row]:g} trials. Columns {name!r} and "
                f"{n_trials!r} must hold whole counts up to {MAX_COUNT:,}, the first no larger than the second."
            )
        self.counts = counts.copy()
        self.exclude(np.isnan(successes) | (counts == 0), "blank response")
        return successes
