"""What each stored format of `ModelResult` lacked. See `Stored`."""

from typing import Any

import numpy as np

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


def add_shapes(values: dict[str, Any]) -> None:
    """Format 2 had only the built-in models, with one list of parameters, no biases, and no check of their fit."""
    space, options = values.pop("_space"), values["options"]
    biases = ["bias[settings]", "bias[choices]", "bias[unity]", "offset"]
    zeros = np.zeros(len(biases))
    names = [*space["names"], *biases]
    places = np.arange(len(names))
    space |= {"names": names, "low": np.append(space["low"], zeros), "high": np.append(space["high"], zeros)}
    space |= {"is_users": np.append(space["is_users"], zeros.astype(bool)), "is_nuisance": np.zeros(len(names), bool)}
    space |= {"roles": names, "role": places, "levels": [{} for _ in names], "source": places[None], "leader": places}
    values["_spaces"] = dict.fromkeys(options["models"], space)
    for observer in values["_observers"]:
        observer["points"] = {model: np.append(point, zeros) for model, point in observer["points"].items()}
        observer["cells"]["kinds"] = np.pad(observer["cells"]["kinds"], [(0, 0), (0, 1)])
        observer["predictions"] = {}

    values["fits"] = values["fits"].assign(above_guessing=np.nan, explained=np.nan)
    options |= {"strategies": {model: model for model in options["models"]}, "shapes": {}, "by": {}, "tied": []}
    options |= {"buttons": [], "biases": False}
    if options["assumed_report"]:
        text = f"combined trials were taken to ask about {options['reported'][0]}, the first cue"
        values["_notes"].append(Note("assumed report", "note", text, "", {}).stored())
