"""A power analysis in sentences."""

from typing import Any

import numpy as np

from cuewise._analysis import references
from cuewise._analysis.text import Findings, Methods
from cuewise._core.text import joined, label_text, plural
from cuewise.cues._power.tables import PowerTables

_MEANING = (
    "Power is how often optimal observers are shown to beat their best cue; observers who combine less well need more "
    "trials. Each ± is a Monte Carlo standard error."
)
_HABITS = {
    "n_sessions": "{} sessions",
    "shift_sd": "a constant error that moved between them with an SD of {:g}",
    "stretch_sd": "an SD of {:g} between them in each log SD",
    "lapse": "a lapse rate of {:g}",
    "lapse_bias": "lapses that gave the positive response with probability {:g}",
    "overdispersion": "an overdispersion of {:g}",
}


def findings(result: PowerTables) -> Findings:
    wanted = f"{100 * result.options['wanted_power']:g}% power"
    if result.smallest is None:
        advice = f"No design tried reaches {wanted}. Try more trials or observers, or cues of closer reliability."
    else:
        design = _design(result.smallest["n_trials"], result.smallest["n_observers"])
        advice = f"The smallest design tried that reaches {wanted} is {design} per condition."
    details = [*map(_row, result.power.itertuples()), _MEANING, _habits(result.options["habits"])]
    if result.options["n_pilot_observers"] is not None:
        details.append(_pilot(result.options))
    return Findings([advice], details)


def _design(n_trials: int, n_observers: int) -> str:
    return f"{plural(n_observers, 'observer')} with {n_trials:,} trials"


def _row(row: Any) -> str:
    parts = [f"power {row.power:.1%} ± {100 * row.power_error:.1f}"]
    if not np.isnan(row.false_positive):
        parts.append(f"false positives {row.false_positive:.1%} ± {100 * row.false_positive_error:.1f}")
    if row.failed_fits:
        parts.append(plural(row.failed_fits, "failed fit"))
    return f"{_design(row.n_trials, row.n_observers)}: {', '.join(parts)}."


def _habits(habits: dict[str, float]) -> str:
    if not habits:
        return "The simulated observers were steady, and had one session."
    described = [_HABITS[name].format(value) for name, value in habits.items()]
    return f"The simulated observers had {joined(described)}."


def _pilot(options: dict[str, Any]) -> str:
    n_observers, spread = options["n_pilot_observers"], options["spread"]
    if options["spread_given"]:
        found = f"was set to {spread:.2g}, not estimated"
    elif n_observers < 2:
        found = "could not be estimated from fewer than two, so none was simulated, which may overstate the power"
    elif spread:
        found = f"was estimated at {spread:.2g}, from {n_observers} observers"
    else:
        found = f"was estimated at 0: the {n_observers} observers differed no more than their errors of measurement"
    return f"The SDs are the pilot's, and are taken as exact. Their spread between observers {found}."


def methods(options: dict[str, Any]) -> Methods:
    text = Methods()
    text.add(
        "Power was the share of simulated experiments in which optimal observers were found to do better than with "
        f"their best cue alone, at the {1 - options['confidence']:.3g} level."
    )
    sigmas = ", ".join(f"{label_text(cue)} {sigma:.3g}" for cue, sigma in options["sigmas"].items())
    text.add(
        f"For each design and strategy, {plural(options['n_experiments'], 'experiment')} of {options['task']} were "
        f"simulated and analysed with cuewise {options['version']}, with cue SDs of {sigmas}, and an SD between "
        f"observers of {options['spread']:.2g} in each log SD."
    )
    if options["dimensions"] > 1:
        text.add(f"Responses were points in {options['dimensions']} dimensions.")
    if any(options["conflicts"]):
        text.add(f"Combined trials had conflicts of {', '.join(f'{x:g}' for x in options['conflicts'])}.")
        if options["max_conflict"] < max(map(abs, options["conflicts"])):
            text.add(f"Only those up to {options['max_conflict']:g} in size measured the combined SD.")
    if options["habits"]:
        text.add(_habits(options["habits"]))
    text.add("The tests follow Oruç, Maloney and Landy (2003).", citing=[references.ORUC_2003])
    return text
