"""What each stored format of `BlockResult` lacked. See `Stored`."""

from typing import Any

import pandas as pd

from cuewise._analysis.contents import migrate_to_frame
from cuewise._analysis.notes import Note
from cuewise.priors import Normal


def mark_unmeasured(values: dict[str, Any]) -> None:
    """Format 1 counted every feature in a block's measures, and had no notes."""
    values["weights"]["measured"] = True
    values["blocks"]["note"] = ""


def add_population(values: dict[str, Any]) -> None:
    """Format 2 could not pool."""
    columns = (
        "block feature n_observers mean sd low high band_low band_high observer_sd observer_sd_low observer_sd_high "
        "r_hat ess_bulk ess_tail"
    )
    values["population"] = pd.DataFrame(columns=columns.split())


def describe_priors(values: dict[str, Any]) -> None:
    """Format 3 had fixed default priors, and held a smooth prior's scale and length at their most probable values."""
    prior = values["model"].prior or Normal(autoscale=True)
    described = prior._description().replace("averaged over by the evidence", "chosen by the evidence")
    values["options"] = values["options"] | {"prior": described, "observer_sd_prior": "half-normal(1)"}


def add_notes(values: dict[str, Any]) -> None:
    """Format 4 had its notes as text alone."""
    notes = []
    for row in values["blocks"].itertuples():
        labels = {"observer": row.observer, "block": row.block}
        if row.flag:
            is_fitted = (row.observer, row.block) in values["_draws"]
            notes.append(Note("stored", "flag" if is_fitted else "no fit", row.flag, "", labels))
        if row.note:
            notes.append(Note("stored", "note", row.note, "", labels))
    covariates = [term for term in dict.fromkeys(values["covariates"]["term"]) if term not in ("intercept", "lapse")]
    defaults = {"analysis": "blocks", "pool": False, "shape": None, "n_guessing": 0, "history": []}
    migrate_to_frame(values, notes, defaults | {"n_template": len(values["features"]), "covariates": covariates})
    values["_unpooled"] = pd.DataFrame(columns=["observer", "block", "term", "mean", "sd"])
