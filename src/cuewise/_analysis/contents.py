"""The values that every result holds. Sentences and figures take these, and the public result adds the methods."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from cuewise import _table
from cuewise._analysis.measures import Names, ObserverColumns
from cuewise._analysis.notes import Note, NoteKind, describe, of_kind
from cuewise._analysis.tables import Row


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Contents:
    """An analysis extends this with a field for each of its tables."""

    _made_by: ClassVar[str]  # the analysis, as a message names it
    _everyone: ClassVar[str | None]  # the table that lists every observer, fitted or not
    _condition_word: ClassVar[str] = "condition"  # the column of its tables that holds a condition

    options: dict[str, Any]
    _notes: list[Row]  # each as `Note.stored` gives it
    _observer_columns: ObserverColumns  # as `TrialTable.observer_columns` gives them

    def _names(self) -> Names:
        """Give the user's own names. A result that was stored without them has only ours."""
        factors = self.options.get("factors") or [self._condition_word]
        observer = self.options.get("observer_names") or ["observer"]
        return Names(factors, self._condition_word, observer, self._observer_columns)

    def _notes_of(self, *kinds: NoteKind) -> list[Note]:
        """Give the notes of these kinds, or all of them."""
        notes = [Note(**stored) for stored in self._notes]
        return of_kind(notes, *kinds) if kinds else notes

    def _has(self, kind: NoteKind) -> bool:
        return any(note["code"] == kind.code for note in self._notes)

    def _cautions(self) -> list[str]:
        return describe(note for note in self._notes_of() if note.severity != "aside")

    def _observer_labels(self) -> list[Any]:
        if self._everyone is None:
            return []
        labels = dict.fromkeys(getattr(self, self._everyone)["observer"])
        return [label for label in labels if isinstance(label, tuple) or not pd.isna(label)]

    def _require_observer(self, observer: Hashable | None) -> None:
        if observer is not None and observer not in (known := self._observer_labels()):
            raise _table.unknown("observer", observer, known)


def migrate_to_frame(values: dict[str, Any], notes: list[Note], defaults: dict[str, Any]) -> None:
    """Give a result that was stored before these fields existed its notes, and any options that it lacks."""
    values["_notes"] = [note.stored() for note in notes]
    values["_observer_columns"] = {}
    values["options"] = {"call": {}} | defaults | values["options"]
