"""What each stored format of `CueResult` lacked. See `Stored`."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.contents import migrate_to_frame
from cuewise._analysis.notes import Note

# What format 2 added: whole tables, and columns at the end of older ones.
_ADDED_IN_FORMAT_2 = {
    "observers": "efficiency_unbiased agreement_p_value",
    "combinations": "verdict efficiency efficiency_low efficiency_high efficiency_unbiased optimal_p_value "
    "optimal_p_holm benefit_p_value benefit_p_holm worse_p_value worse_than_best log_sigma "
    "log_efficiency log_over_best log_over_worst",
    "weights": "predicted_unbiased",
    "conflicts": "conflict_low conflict_high",
    "group": "t df",
    "group_conditions": "condition n_observers sigma sigma_low sigma_high sigma_mean sigma_median",
    "group_combinations": "condition n_observers verdict efficiency efficiency_low efficiency_high df optimal_t "
    "optimal_p_value optimal_p_holm benefit benefit_low benefit_high benefit_t benefit_p_value "
    "benefit_p_holm worse_p_value worse_than_best predicted_sigma predicted_sigma_low "
    "predicted_sigma_high",
    "group_weights": "condition cue n_observers observed observed_low observed_high observed_median predicted "
    "predicted_low predicted_high difference difference_low difference_high t df p_value",
    "group_checks": "check condition n_observers slope statistic df_effect df p_value",
    "conflict_sigmas": "observer condition conflict n sigma sigma_low sigma_high conflict_low conflict_high",
    "biases": "observer condition conflict n bias",
    "targets": "observer condition target n sigma",
    "observer_groups": "observer column group",
}
_TEXT_IN_FORMAT_2 = {"observer", "condition", "cue", "column", "group", "verdict", "check", "note"}


def widen(values: dict[str, Any]) -> None:
    """Format 1 had fewer tables and columns. They are added blank."""
    for name, columns in _ADDED_IN_FORMAT_2.items():
        table = values.setdefault(name, pd.DataFrame())
        for column in columns.split():
            if column in table:
                continue
            if column in _TEXT_IN_FORMAT_2:
                table[column] = pd.Series("", table.index, object)
            else:
                table[column] = False if column == "worse_than_best" else np.nan


def add_notes(values: dict[str, Any]) -> None:
    """Format 2 had its notes as text alone, and an option only in the analyses that had it."""
    notes = []
    for row in values["observers"].itertuples():
        if row.verdict == "flagged" and values["combined"]:
            notes.append(
                Note("not tested", "flag", f"flagged and not tested ({row.flag})", "", {"observer": row.observer})
            )
    noted = [row for row in values["conditions"].dropna(subset="sigma").itertuples() if row.note]
    noted += [row for row in values["weights"].itertuples() if row.note]
    for row in noted:
        code = "coarse steps" if "coarse steps" in row.note else "stored"
        notes.append(Note(code, "note", row.note, "", {"observer": row.observer, "condition": row.condition}))

    defaults: dict[str, Any] = {
        "conflict_limits": {},
        "next_conflict": None,
        "bias_by": None,
        "reported": None,
        "guess": 0,
    }
    defaults |= {"dimensions": 1, "anisotropic": False, "targets_differ": False, "lapse_bias": False}
    defaults |= {"overdispersion": False, "noise_by": None, "shifts_taken_out": False}
    migrate_to_frame(values, notes, defaults)
    for row in values["observer_groups"].itertuples():
        values["_observer_columns"].setdefault(row.column, {})[row.observer] = row.group
    if "log_sigma" not in values["conditions"]:
        values["conditions"]["log_sigma"] = np.nan
    values["combinations"]["log_over_picked"] = np.nan
