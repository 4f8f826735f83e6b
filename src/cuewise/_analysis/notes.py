"""Cautions about a fit. Code asks for a note's kind, and never reads its words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from cuewise._analysis.tables import Row
from cuewise._core.errors import Message, warn
from cuewise._core.text import capitalised, label_text, plural
from cuewise._table import ONLY

# From least to most. An aside stays out of the summary's cautions, and the last two go in the `flag` column.
Severity: TypeAlias = Literal["aside", "note", "flag", "no fit"]

_MOST_NAMED = 8  # places in one sentence


class Note(NamedTuple):
    code: str
    severity: Severity
    text: str  # as it stands in a table
    advice: str  # what a summary adds
    labels: Row  # where it applies, such as {"observer": 3, "block": 1}

    def at(self, **labels: Any) -> Self:
        """Say where it applies. These labels come before any that it has."""
        return self._replace(labels=labels | self.labels)

    @property
    def is_flag(self) -> bool:
        return self.severity in ("flag", "no fit")

    def stored(self) -> Row:
        """Give plain values, which any later release can open."""
        return self._asdict() | {"text": str(self.text)}


class NoteKind(NamedTuple):
    code: str  # which results store, so it never changes
    template: str
    severity: Severity = "note"
    advice: str = ""

    def note(self, **values: Any) -> Note:
        return self.worded(self.template.format(**values))

    def worded(self, text: str) -> Note:
        """Take words from elsewhere as they are. A `Message` then keeps its options, for the command line to spell."""
        return Note(self.code, self.severity, text, self.advice, {})


NOT_FITTED = NoteKind("not fitted", "{reason}", "no fit")


def of_kind(notes: Iterable[Note], *kinds: NoteKind) -> list[Note]:
    codes = {kind.code for kind in kinds}
    return [note for note in notes if note.code in codes]


def as_text(notes: Iterable[Note]) -> str:
    """Join notes for one cell of a table."""
    text = ""
    for note in notes:
        if text:
            text += " " if text.endswith(".") else "; "
        text += note.text
    return str(text)


def as_columns(notes: Sequence[Note]) -> Row:
    """Give a row's `flag` and `note`."""
    return {
        "flag": as_text(note for note in notes if note.is_flag),
        "note": as_text(note for note in notes if not note.is_flag),
    }


def describe(notes: Iterable[Note]) -> list[str]:
    """Give a sentence for each different note, which names the places where it applies."""
    alike = defaultdict(list)
    for note in notes:
        alike[note.text].append(note)
    return [_sentence(same) for same in alike.values()]


def warn_of_first(notes: Sequence[Note], opening: str) -> None:
    """Give one warning for many notes of a kind. `opening` comes before the first's text, and takes its labels."""
    if not notes:
        return
    first, *others = notes
    labels = {kind: label_text(label) for kind, label in first.labels.items()}
    more = f" The same holds in {plural(len(others), 'more place')}." if others else ""
    warn(opening.format(**labels), first.text, more)


def _sentence(notes: list[Note]) -> str:
    first = notes[0]
    ending = "" if first.text.endswith(".") else "."
    if first.advice:
        ending += f" {first.advice}"

    places = [place for place in dict.fromkeys(place_name(note.labels) for note in notes) if place]
    if not places:
        return Message(capitalised(first.text), ending)
    where = "; ".join(places[:_MOST_NAMED])
    if len(places) > _MOST_NAMED:
        where += f"; and {len(places) - _MOST_NAMED:,} more"
    if first.severity == "no fit":
        where += " is not fitted" if len(places) == 1 else " are not fitted"
    return Message(capitalised(where), ": ", first.text, ending)


def place_name(labels: Row) -> str:
    """Name a place, as in "observer 3, block 1". The only observer, or the only block, needs no name."""
    names = []
    for kind, label in labels.items():
        if kind == "observer" and label is None:
            names.append("the population")
        elif label != ONLY:
            names.append(f"{kind} {label_text(label)}")
    return ", ".join(names)
