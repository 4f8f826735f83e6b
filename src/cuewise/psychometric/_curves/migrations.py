"""What each stored format of `CurveResult` lacked. See `Stored`."""

from typing import Any

from cuewise._analysis.contents import migrate_to_frame
from cuewise._analysis.notes import Note

_FLAGS = ("the stimuli do not bracket the curve", "the posterior was too narrow")


def add_notes_and_flags(values: dict[str, Any]) -> None:
    """Format 1 had its notes as text alone, no `flag` column, no bias in lapses, and no record of its blocks."""
    parameters = values["parameters"]
    is_flagged = parameters["midpoint"].isna() | parameters["note"].str.contains("|".join(_FLAGS))
    parameters["flag"] = parameters["note"].where(is_flagged, "")
    notes = [
        Note("stored", "note", text, "", {"observer": observer, "condition": condition})
        for observer, condition, _, text in values["_index"]
        if text
    ]
    migrate_to_frame(values, notes, {"analysis": "curves", "lapse_bias": False, "block": None})
