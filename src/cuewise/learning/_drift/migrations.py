"""What each stored format of `DriftResult` lacked. See `Stored`."""

from typing import Any

import numpy as np

from cuewise._analysis.contents import migrate_to_frame
from cuewise._analysis.notes import Note


def add_notes(values: dict[str, Any]) -> None:
    """Format 1 had its notes as text alone, and no lapses."""
    values["observers"]["lapse"] = 0.0
    notes = []
    for row in values["observers"].itertuples():
        labels = {"observer": row.observer}
        if row.flag:
            notes.append(Note("stored", "flag" if row.n else "no fit", row.flag, "", labels))
        if row.note:
            notes.append(Note("stored", "note", row.note, "", labels))
    migrate_to_frame(values, notes, {"lapse": 0.0})


def add_efficiency(values: dict[str, Any]) -> None:
    """Format 2 had no efficiency. It needs the weights' covariances, which were not stored."""
    values["measures"][["efficiency", "efficiency_low", "efficiency_high"]] = np.nan
