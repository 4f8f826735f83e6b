"""What a power analysis simulates: by default, or as a pilot experiment suggests."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Floats
from cuewise.cues._experiment.design import Combined
from cuewise.cues._result.result import CueResult
from cuewise.cues._result.tables import fits_cutpoints

_MOST_LEVELS = 25  # distinct stimuli, past which a pilot's are not reused


class Plan(NamedTuple):
    """The options of `power` that a pilot can supply, with their defaults. They have not yet been checked."""

    sigmas: Any
    task: str = "settings"
    combined: Combined | None = None
    spread: float = 0.0
    cutoff: Any = 2.0
    dimensions: int = 1
    intervals: int | None = None
    levels: ArrayLike | None = None
    lapse: float = 0.02
    n_pilot_observers: int | None = None  # those who were measured with every cue


def plan_from_pilot(pilot: CueResult, combined: Combined | None) -> Plan:
    """Read a design from a pilot: each cue's geometric mean SD, their spread between observers, and the task."""
    if fits_cutpoints(pilot.options):
        raise ValueError(
            "The pilot has ordered responses, and power simulates only continuous settings and binary choices. Pass "
            "its SDs as a mapping: the power of ordered responses lies between those two."
        )
    if combined is None:
        combined = pilot.combined
    cues = dict.fromkeys(cue for members in combined.values() for cue in members)
    if not cues:
        raise OptionError(
            "The pilot has no combined condition. Say with ", Option("combined"), " which cues to combine."
        )
    measured = pilot.conditions.dropna(subset="sigma")
    log_sigmas, standard_errors = {}, {}
    for cue in cues:
        log_sigmas[cue], standard_errors[cue] = _log_sigmas(measured, cue, pilot.options["confidence"])
    with_every_cue = pd.DataFrame(log_sigmas).dropna()

    plan = Plan(
        sigmas={cue: float(np.exp(values.mean())) for cue, values in log_sigmas.items()},
        combined=combined,
        spread=_spread(with_every_cue, list(standard_errors.values())),
        n_pilot_observers=len(with_every_cue),
    )
    if pilot.options["analysis"] != "choices":
        return plan._replace(cutoff=pilot.options["cutoff"], dimensions=pilot.options["dimensions"])
    return plan._replace(
        task="choices",
        intervals=pilot.options["intervals"],
        lapse=float(measured["lapse"].median()),
        levels=_levels(pilot, measured),
    )


def _log_sigmas(measured: pd.DataFrame, cue: Hashable, confidence: float) -> tuple[pd.Series, pd.Series]:
    """Give each observer's log SD with one cue, and the standard error that its interval implies."""
    rows = measured[measured["condition"].isin([cue])].set_index("observer")
    if rows.empty:
        raise ValueError(f"The pilot has no sigma for {cue!r}. Pass the SDs as a mapping instead.")
    z = ndtri((1 + confidence) / 2)
    width = np.log(rows["sigma_high"] / rows["sigma_low"])
    return np.log(rows["sigma"]), width / (2 * z)


def _spread(log_sigmas: pd.DataFrame, standard_errors: list[pd.Series]) -> float:
    """Give the SD between observers of the log SDs, [observer, cue], beyond their errors of measurement."""
    # Being worse with every cue costs no power, so only the spread of cues about an observer's own mean counts.
    # Taking out that mean costs one of each observer's degrees of freedom.
    n_cues = len(standard_errors)
    about_own_mean = log_sigmas.sub(log_sigmas.mean(axis=1), axis=0)
    variance = about_own_mean.var().mean() * n_cues / (n_cues - 1)
    error_variance = np.mean([np.median(errors**2) for errors in standard_errors])
    excess = variance - error_variance
    return float(np.sqrt(excess)) if excess > 0 else 0.0


def _levels(pilot: CueResult, measured: pd.DataFrame) -> Floats | None:
    """Give the stimuli of a pilot's choices, measured from its typical PSE, or None if there are too many."""
    shown = pilot.proportions["stimulus"].round(9).unique()
    if pilot.options["guess"]:  # the same differences, shown either way round
        shown = np.union1d(-shown, shown)
    if shown.size > _MOST_LEVELS:
        return None
    return shown - measured["pse"].median()
