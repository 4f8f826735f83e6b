"""A design for power analysis, read from a pilot experiment."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cuewise._core.errors import Option, OptionError
from cuewise.cues._experiment.design import Combined
from cuewise.cues._result.result import CueResult


def pilot_plan(pilot: CueResult, combined: Combined | None) -> dict[str, Any]:
    """Read a design from a pilot: typical SDs, and their spread between observers beyond the error of measurement."""
    combined = pilot.combined if combined is None else combined
    cues = dict.fromkeys(cue for members in combined.values() for cue in members)
    if not cues:
        raise OptionError(
            "The pilot has no combined condition. Say with ", Option("combined"), " which cues to combine."
        )
    measured = pilot.conditions.dropna(subset="sigma")
    z = ndtri((1 + pilot.options["confidence"]) / 2)
    log_sigmas, errors = {}, {}
    for cue in cues:
        rows = measured[measured["condition"].isin([cue])].set_index("observer")
        if rows.empty:
            raise ValueError(f"The pilot has no sigma for {cue!r}. Pass the SDs as a mapping instead.")
        log_sigmas[cue], errors[cue] = np.log(rows["sigma"]), np.log(rows["sigma_high"] / rows["sigma_low"]) / (2 * z)
    table = pd.DataFrame(log_sigmas)
    # Being worse with every cue costs no power, so only the spread of cues about an observer's own mean counts.
    complete = table.dropna()
    variance = complete.sub(complete.mean(axis=1), axis=0).var().mean() * len(cues) / (len(cues) - 1)
    excess = variance - np.mean([np.median(error**2) for error in errors.values()])
    plan: dict[str, Any] = {
        "sigmas": {cue: float(np.exp(values.mean())) for cue, values in log_sigmas.items()},
        "combined": combined,
        "spread": float(np.sqrt(excess)) if excess > 0 else 0.0,
        "n_pilot_observers": len(complete),
    }
    if pilot.options["analysis"] != "choices":
        return plan | {"cutoff": pilot.options["cutoff"], "dimensions": pilot.options["dimensions"]}
    plan |= {"task": "choices", "intervals": pilot.options["intervals"], "lapse": float(measured["lapse"].median())}
    shown = pilot.proportions["stimulus"].round(9).unique()
    if pilot.options["guess"]:  # the same differences, shown either way round
        shown = np.union1d(-shown, shown)
    return plan | ({"levels": shown - measured["pse"].median()} if shown.size <= 25 else {})
