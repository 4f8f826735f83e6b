"""What each stored format of `ModelResult` lacked. See `Stored`."""

from typing import Any

from cuewise._analysis.contents import migrate_to_frame
from cuewise._analysis.notes import Note


def add_notes_and_flags(values: dict[str, Any]) -> None:
    """Format 1 had its notes as text alone, no `flag` column, and called a fit's trials `n_trials`."""
    fits = values["fits"].rename(columns={"n_trials": "n"})
    values["fits"] = fits.assign(flag=fits["note"])
    notes = []
    for row in fits.itertuples():
        if row.note:
            notes.append(Note("not fitted", "no fit", row.note, "", {"observer": row.observer, "model": row.model}))
    for row in values["parameters"].itertuples():
        if "implausibly narrow" in row.note:
            notes.append(Note("narrow prior", "aside", row.note, "", {"observer": row.observer, "model": row.model}))
    migrate_to_frame(values, notes, {})
