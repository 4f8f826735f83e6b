"""How conflicts and constant errors shift a curve along the stimulus axis."""

import numpy as np

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment.conflicts import Coefficients
from cuewise.cues._experiment.trials import indicators
from cuewise.psychometric._engine.counts import MIN_TRIALS, Counts
from cuewise.psychometric._engine.peak import Probits

MOST_PSES = 12  # more different conflicts than this are a jitter, or a continuum
_LARGE_SAMPLE_DF = 1e8


def pse_shifts(offsets: Floats, group: Ints) -> Floats:
    """Give a column for each way in which the PSE may differ between trials: by their cues' offsets, and by group.

    Each signed conflict has its own PSE. Where conflicts do not repeat, the PSE is linear in them.
    """
    columns = [indicators(group)[:, 1:]]
    if offsets.any():
        kinds = np.unique(offsets, axis=0, return_inverse=True)[1].ravel()
        columns.append(indicators(kinds)[:, 1:] if kinds.max() < MOST_PSES else offsets[:, np.ptp(offsets, axis=0) > 0])
    return np.column_stack(columns)


def probit_regression(
    trials: Floats, successes: Floats, stimulus: Floats, lapse: float | None, design: Floats, rows: Bools | slice
) -> Coefficients | None:
    """Start from the curve that the cues' mean, `stimulus`, suggests."""
    trials, successes, stimulus = trials[rows], successes[rows], stimulus[rows]
    model, (levels, level) = Probits.single(design, trials, lapse), np.unique(stimulus, return_inverse=True)
    start: np.ndarray = np.zeros(design.shape[1])
    if levels.size > 1:
        totals = (np.bincount(level, counts).astype(float) for counts in (trials, successes))
        pse, width = Counts(levels, *totals).first_guess(model.first_lapse)
        start = np.linalg.lstsq(design, (stimulus - pse) / width)[0]
    (parameters,), converged = model.fit(successes[None], start)
    if trials.sum() < MIN_TRIALS or not converged:
        return None
    return Coefficients(parameters[:-1], model.covariance(parameters)[:-1, :-1], _LARGE_SAMPLE_DF)
