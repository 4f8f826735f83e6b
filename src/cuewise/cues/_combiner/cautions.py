"""Warnings about errors from which a combiner would learn the wrong thing.

A *slip* is a wild error that is not expected to happen again, such as a typo.
"""

import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, warn
from cuewise._core.typing import Bools, Floats
from cuewise._table.suspects import wild_limit
from cuewise.cues._optimum import involved

_SUSPICIOUS_CORRELATION = 0.7  # half of the variance is then shared


def warn_of_outliers(is_outlier: Bools, names: list[Hashable], *, left_out: bool) -> None:
    """Warn of any errors that are marked in `is_outlier`, [row, cue], and say what was done with them."""
    places = np.argwhere(is_outlier)
    if not len(places):
        return
    row, cue = places[0]
    finding = f"{len(places):,} error(s) are wild, first that of cue {names[cue]!r} on row {row}. "
    if left_out:
        advice = "They were left out as slips. If such errors will happen again, keep them with "
        warn(finding, advice, Option("covariance", "empirical"), ".")
    else:
        warn(finding, "They were kept, as errors that will happen again. If they are slips, correct them.")


def warn_of_no_error(weights: Floats, reliabilities: Floats, names: list[Hashable]) -> None:
    """Name the cues whose weighted average had no error at all."""
    cues = involved(weights / np.sqrt(reliabilities), names)
    warnings.warn(
        f"Cues {cues} leave no error at all on these rows, so the combined reliability means nothing. "
        "Add rows, remove cues that are computed from the truth or from each other, or pass covariance='shrunk'.",
        stacklevel=3,  # the caller of `CueCombiner.fit`
    )


def warn_of_disagreement(values: Floats, reliabilities: Floats, n_rows: float) -> Bools:
    """Mark new rows on which two cues are further apart than their errors could put them, however those correlate.

    `values` is [row, cue], and `n_rows` is the number of rows from which the reliabilities were estimated.
    """
    largest_errors = wild_limit(int(n_rows) - 1) * reliabilities**-0.5
    truth_at_least = np.fmax.reduce(values - largest_errors, axis=1)
    truth_at_most = np.fmin.reduce(values + largest_errors, axis=1)
    is_wild = truth_at_least > truth_at_most
    if is_wild.any():
        warn(
            f"The cues disagree wildly on {is_wild.sum():,} row(s), first row {is_wild.argmax()}, so one is probably a "
            "slip. The SD there allows for any of them being right. Correct the slip, or set it to NaN."
        )
    return is_wild


def warn_if_truth_varies(values: Floats, correlated: bool) -> None:
    """Warn if all the cues, [row, cue], move together. A varying truth does that, and looks like correlated error."""
    n_rows, n_cues = values.shape
    matrix = pd.DataFrame(values).corr().to_numpy()
    correlations = matrix[np.triu_indices(n_cues, 1)]
    correlations = correlations[np.isfinite(correlations)]

    # Chance seldom gives a correlation whose Fisher z is over three standard errors.
    limit = np.tanh(3 / np.sqrt(max(n_rows - 3, 1)))
    if correlated:
        limit = max(limit, _SUSPICIOUS_CORRELATION)
    if correlations.size and correlations.min() > limit:
        warn(
            f"All cues move together (correlations of {correlations.min():.2f} or more), as they would if the truth "
            "varied from row to row. If it does, pass it as y: without it the reliabilities, correlations and "
            "SDs are wrong.",
        )
