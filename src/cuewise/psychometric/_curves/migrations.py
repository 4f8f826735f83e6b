"""What each stored format of `CurveResult` lacked. See `Stored`."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.contents import migrate_to_frame
from cuewise._analysis.contrasts import CONTRAST
from cuewise._analysis.means import Mean
from cuewise._analysis.notes import Note
from cuewise._core.text import plural
from cuewise.psychometric._curves.notes import RESTS_ON_PRIOR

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
    options = values["options"]
    is_signed = options["guess"] == 0 and not options["log"]
    migrate_to_frame(values, notes, {"analysis": "curves", "lapse_bias": False, "block": None, "is_signed": is_signed})
    values["options"]["keeps_t_tests"] = True
    values["_unpooled_draws"] = None
    values["_steps"] = np.array([_step(values, place) for place in range(len(values["_index"]))])


def add_typical_rates(values: dict[str, Any]) -> None:
    """Format 2 learned no prior from the study."""
    values["options"]["typical_rates"] = None


def with_t_test(observers: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
    """Add the group's row that format 1's table of contrasts had: a t test of the observers with bracketed curves."""
    if options["pool"] or len(observers) < 2:
        return observers
    usable = observers.loc[observers["note"] != RESTS_ON_PRIOR.note().text, "difference"].dropna()
    mean = Mean.of(usable)
    row = dict(zip(("difference", "low", "high"), mean.with_interval(1 - options["confidence"]), strict=True))
    row |= {"observer": None, "p_value": mean.p_value(), "n_observers": len(usable)}
    if n_lost := len(observers) - len(usable):
        row["note"] = f"leaves out {plural(n_lost, 'observer')} whose difference the data do not give"
    return CONTRAST.build([*observers.to_dict("records"), row])


def _step(values: dict[str, Any], place: int) -> float:
    """Recover the median step between a curve's stimuli. It is too large where they were pooled into bins."""
    observer, condition, *_ = values["_index"][place]
    rows = values["proportions"]
    stimuli = rows.loc[rows["observer"].isin([observer]) & rows["condition"].isin([condition]), "stimulus"].to_numpy()
    if stimuli.size < 2:
        return np.nan
    gaps = np.diff(np.log(stimuli) if values["options"]["log"] else stimuli)
    return float(np.median(gaps) / np.ptp(values["_ends"][place]))
