"""What is wrong with a classifier's fit, and what its user can do about it."""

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
_ADVICE = {
    "hmc": Message("Raise ", named("n_draws"), " or ", named("thin"), _SEPARABLE),
    "gibbs": Message(_USE_HMC, ", or raise ", named("n_draws"), " and ", named("thin"), _SEPARABLE),
    "laplace": Message(_USE_HMC, "."),
}
_WITH_SCALES = Message("Raise ", named("n_warmup"), " and ", named("thin"), ", or narrow the priors of the SDs.")


def needs_only_time(run: Run, sampler: str, stats: dict[str, float]) -> bool:
    """Say whether a fit that has not converged is worth making again, for longer."""
    if sampler == "laplace" or run.n_warmup is not None or run.n_chains * run.n_draws < _FEWEST_DRAWS:
        return False
    if sampler == "gibbs":
        return True
    is_hopeless = stats["n_divergent"] or stats["n_steps"] * stats.get("thin", 1) >= tuning.MAX_STEPS
    return not is_hopeless and stats["other_mode_share"] <= MAX_OTHER_MODE


def warning_about_draws(
    groups: Iterable[Floats], sampler: str, stats: dict[str, float], scales: Sequence[tuple[str, Floats]] = ()
) -> Message | None:
    """`scales` are the sampled SDs and correlations, by name. Each is judged in full, however well the rest mix."""
    fault = (
        laplace.convergence_warning(stats) if sampler == "laplace" else diagnostics.convergence_warning(groups, stats)
    )
    found: list[str] = [Message(fault, " ", _WITH_SCALES if scales else _ADVICE[sampler])] if fault else []
    if scales and (worst := diagnostics.worst_mixing(np.dstack([draws for _, draws in scales]))):
        lead = "" if found else "The chains have not converged. "
        advice = Message(" Raise ", named("n_draws"), " or ", named("thin"), ", or narrow its prior.")
        found.append(Message(f"{lead}{scales[worst[0]][0]} mixes poorly: {worst[1]}.", advice))
    if stats.get("other_mode_share", 0) > MAX_OTHER_MODE:
        found.append(
            f"The posterior has a second mode, with about {stats['other_mode_share']:.0%} of the mass, which the draws "
            "may miss. The data conflict with the StudentT prior: widen its scale."
        )
    return Message(found[0], *(part for text in found[1:] for part in (" ", text))) if found else None
