"""Warnings about errors from which a combiner would learn the wrong thing."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, warn
from cuewise._core.typing import Bools, Floats
from cuewise._table.suspects import wild_limit

_SUSPICIOUS_CORRELATION = 0.7  # half of the variance is then shared


def warn_of_outliers(is_outlier: Bools, names: list[Hashable], *, left_out: bool) -> None:
    if len(places := np.argwhere(is_outlier)):
        row, cue = places[0]
        found = f"{len(places):,} error(s) are wild, first that of cue {names[cue]!r} on row {row}. "
        if left_out:
            advice = "They were left out as slips. If such errors will happen again, keep them with "
            warn(found, advice, Option("covariance", "empirical"), ".")
        else:
            warn(found, "They were kept, as errors that will happen again. If they are slips, correct them.")


def warn_of_disagreement(values: Floats, reliabilities: Floats, n_rows: float) -> Bools:
    """Find new rows on which two cues are further apart than their errors could put them, however those correlate."""
    reach = wild_limit(int(n_rows) - 1) * reliabilities**-0.5
    is_wild = np.fmax.reduce(values - reach, axis=1) > np.fmin.reduce(values + reach, axis=1)
    if is_wild.any():
        warn(
            f"The cues disagree wildly on {is_wild.sum():,} row(s), first row {is_wild.argmax()}, so one is probably a "
            "slip. The SD there allows for any of them being right. Correct the slip, or set it to NaN."
        )
    return is_wild


def warn_if_truth_varies(values: Floats, correlated: bool) -> None:
    """A varying truth moves every cue together, which looks like correlated error."""
    pairs = pd.DataFrame(values).corr().to_numpy()[np.triu_indices(values.shape[1], 1)]
    pairs = pairs[np.isfinite(pairs)]
    beyond_chance = np.tanh(3 / np.sqrt(max(len(values) - 3, 1)))
    if pairs.size and pairs.min() > max(beyond_chance, _SUSPICIOUS_CORRELATION if correlated else 0):
        warn(
            f"All cues move together (correlations of {pairs.min():.2f} or more), as they would if the truth "
            "varied from row to row. If it does, pass it as y: without it the reliabilities, correlations and "
            "SDs are wrong.",
        )
