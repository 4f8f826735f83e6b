"""Warnings about errors from which a combiner would learn the wrong thing."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cuewise._core.errors import Option, warn
from cuewise._core.typing import Floats
from cuewise.cues._combiner.covariance import wild_errors

_FEW_ROWS = 10  # with fewer, a correlation's standard error passes a third
_SUSPICIOUS_CORRELATION = 0.7  # half of the variance is then shared


def warn_of_wild_errors(errors: Floats, names: list[Hashable], *, left_out: bool) -> None:
    if len(places := np.argwhere(wild_errors(errors))):
        row, cue = places[0]
        found = f"{len(places):,} error(s) are wild, first that of cue {names[cue]!r} on row {row}. "
        if left_out:
            warn(found, "They were left out.")
        else:
            warn(found, "They can decide the weights. Correct them, or pass ", Option("covariance", "trimmed"), ".")


def warn_of_unseen_pairs(errors: Floats, names: list[Hashable]) -> None:
    together = rows_together(errors)
    rare = np.argwhere(np.triu((together < _FEW_ROWS) & (together < len(errors)), 1))
    if rare.size:
        first, second = rare[0]
        warn(
            f"Cues {[names[first], names[second]]} are present together on only {together[first, second]:.0f} "
            "rows, too few to show their correlation, so the weights and SDs may be far off. Add rows with "
            "both, or pass correlated=False if they are independent.",
        )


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


def rows_together(errors: Floats) -> Floats:
    present = (~np.isnan(errors)).astype(float)
    return present.T @ present
