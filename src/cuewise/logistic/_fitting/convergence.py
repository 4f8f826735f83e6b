"""Warnings that a classifier's fit has not converged, and what its user can do about it."""

from collections.abc import Iterable, Sequence

import numpy as np

from cuewise._core.errors import Message, Option, named
from cuewise._core.typing import Floats
from cuewise._sampling import diagnostics, laplace, tuning
from cuewise._sampling.run import Run

MAX_OTHER_MODE = 0.01  # of the mass: less hardly moves the ends of a 95% interval
LONGER = 4  # how many times as long a run is, when it is made again
_FEWEST_DRAWS = 2000  # with fewer, the user wants a quick fit

_USE_HMC = Message("Use ", Option("sampler", "hmc"))
_SEPARABLE = ". If the classes are separable or nearly so, a narrower prior helps most."
_ADVICE_BY_SAMPLER = {
    "hmc": Message("Raise ", named("n_draws"), " or ", named("thin"), _SEPARABLE),
    "gibbs": Message(_USE_HMC, ", or raise ", named("n_draws"), " and ", named("thin"), _SEPARABLE),
    "laplace": Message(_USE_HMC, "."),
}
_ADVICE_WITH_SCALES = Message("Raise ", named("n_warmup"), " and ", named("thin"), ", or narrow the priors of the SDs.")
_ADVICE_FOR_ONE_SCALE = Message("Raise ", named("n_draws"), " or ", named("thin"), ", or narrow its prior.")


def needs_only_time(run: Run, sampler: str, stats: dict[str, float]) -> bool:
    """Say whether a fit that has not converged is worth making again, for longer."""
    has_own_warmup = run.n_warmup is not None
    is_quick_fit = run.n_chains * run.n_draws < _FEWEST_DRAWS
    if sampler == "laplace" or has_own_warmup or is_quick_fit:
        return False
    if sampler == "gibbs":
        return True
    if stats["n_divergent"]:
        return False
    steps_per_draw = stats["n_steps"] * stats.get("thin", 1)
    if steps_per_draw >= tuning.MAX_STEPS:
        return False
    return stats["other_mode_share"] <= MAX_OTHER_MODE


def warning_about_draws(
    groups: Iterable[Floats], sampler: str, stats: dict[str, float], scales: Sequence[tuple[str, Floats]] = ()
) -> Message | None:
    """Word what is wrong with the draws, or give None if nothing is.

    Each of `groups` is [chain, draw, parameter]. `scales` are the sampled SDs and correlations, each with its name.
    Those are judged in full, however well the rest mix.
    """
    if sampler == "laplace":
        general_warning = laplace.convergence_warning(stats)
    else:
        general_warning = diagnostics.convergence_warning(groups, stats)

    warnings: list[str] = []
    if general_warning:
        advice = _ADVICE_WITH_SCALES if scales else _ADVICE_BY_SAMPLER[sampler]
        warnings.append(Message(general_warning, " ", advice))

    worst_scale = _worst_mixing_scale(scales)
    if worst_scale:
        opening = "" if general_warning else "The chains have not converged. "
        warnings.append(Message(opening + worst_scale, " ", _ADVICE_FOR_ONE_SCALE))

    other_mode_share = stats.get("other_mode_share", 0)
    if other_mode_share > MAX_OTHER_MODE:
        warnings.append(
            f"The posterior has a second mode, with about {other_mode_share:.0%} of the mass, which the draws "
            "may miss. The data conflict with the StudentT prior: widen its scale."
        )

    if not warnings:
        return None
    # `str.join` would lose track of the options that the warnings name.
    message = Message(warnings[0])
    for warning in warnings[1:]:
        message = Message(message, " ", warning)
    return message


def _worst_mixing_scale(scales: Sequence[tuple[str, Floats]]) -> str | None:
    """Give a sentence on the scale that mixes worst, if any mixes poorly."""
    if not scales:
        return None
    worst = diagnostics.worst_mixing(np.dstack([draws for _, draws in scales]))
    if worst is None:
        return None
    position, symptom = worst
    name, _ = scales[position]
    return f"{name} mixes poorly: {symptom}."
