"""From a series' draws to its rows of tables. A draw that lies where only the prior could put it is made infinite."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cuewise._analysis.fitting import ObserverFit
from cuewise._analysis.measures import Gaussian, Measure
from cuewise._analysis.notes import NOT_FITTED, Note, NoteKind, as_columns
from cuewise._analysis.tables import Row, with_interval
from cuewise._core.text import joined
from cuewise._core.typing import Floats
from cuewise.psychometric._ordered.series import Series

UNBOUNDED = NoteKind(
    "unbounded", "the data do not bound its {measures}", "flag", "Such a measure needs other stimuli, or more trials."
)
ROUGH = NoteKind("rough", "the posterior was hard to follow, so the intervals are rough", "flag")
_MOSTLY_SET = 0.1  # the share of open draws, beyond which the median depends on the prior too
_FEWEST_EFFECTIVE = 100
_STORED_QUANTILES = (np.arange(256) + 0.5) / 256


class Estimate(NamedTuple):
    """A measure's draws, and the same with the open ones made infinite, or NaN if they could go either way."""

    draws: Floats
    opened: Floats
    prior: tuple[float, float] = (0.0, np.inf)  # its mean and SD, which the group's model divides out

    def interval(self, levels: Floats) -> Floats:
        """Give the median and the two ends. A median that the data do not set is NaN."""
        least, most = (np.where(np.isnan(self.opened), end, self.opened) for end in (-np.inf, np.inf))
        low, high = np.quantile(least, levels[1], method="nearest"), np.quantile(most, levels[2], method="nearest")
        is_set = np.mean(~np.isfinite(self.opened)) < _MOSTLY_SET
        return np.array([np.median(self.draws) if is_set else np.nan, low, high])


def fitted(
    series: Series,
    estimates: dict[Measure, Estimate],
    levels: Floats,
    rng: np.random.Generator,
    tables: dict[str, Any],
    further_columns: Row,
) -> ObserverFit:
    """Give a series' rows and notes. The fit keeps its evidence on each measure, by name.

    The estimate of a measure on a log scale is of its logarithm.
    """
    row: Row = {"n": int(series.trials.sum())} | series.check_of_fit(rng) | further_columns
    evidence, unbounded = {}, []
    for measure, estimate in estimates.items():
        interval = estimate.interval(levels)
        row |= with_interval(measure.name, np.exp(interval) if measure.scale == "log" else interval)
        low, high = np.quantile(estimate.draws, levels[1:])
        is_bounded = bool(np.isfinite(interval).all())
        prior_mean, prior_sd = estimate.prior
        evidence[measure.name] = {
            "gaussian": Gaussian.from_interval(interval[0], low, high, levels[2] - levels[1])[:2],
            "draws": np.quantile(estimate.draws, _STORED_QUANTILES),
            "prior": (float(prior_mean), float(prior_sd)),
            "is_bounded": is_bounded,
        }
        if not is_bounded:
            unbounded.append(measure.words)

    notes: list[Note] = [UNBOUNDED.note(measures=joined(unbounded, "or"))] if unbounded else []
    if series.draws.effective_size < _FEWEST_EFFECTIVE:
        notes.append(ROUGH.note())
    return ObserverFit(tables | {"parameters": [row | as_columns(notes)]}, notes, kept=evidence)


def not_fitted(n_trials: float, reason: str) -> ObserverFit:
    notes = [NOT_FITTED.note(reason=reason)]
    return ObserverFit({"parameters": [{"n": int(n_trials)} | as_columns(notes)]}, notes, kept={})


def boundary_rows(name: str, responses: Sequence[Any], intervals: Sequence[Floats]) -> list[Row]:
    return [
        {"below": below, "above": above, name: estimate, "low": low, "high": high}
        for (below, above), (estimate, low, high) in zip(pairwise(responses), intervals, strict=True)
    ]
