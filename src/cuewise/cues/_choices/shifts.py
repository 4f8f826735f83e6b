"""How conflicts and constant errors shift a curve along the stimulus axis."""

from collections.abc import Callable

import numpy as np

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment.regression import Coefficients
from cuewise.cues._experiment.trials import indicators
from cuewise.psychometric._engine.counts import MIN_TRIALS, Counts
from cuewise.psychometric._engine.peak import Probits

MOST_PSES = 12  # more different conflicts than this are a jitter, or a continuum
_LARGE_SAMPLE_DF = 1e8  # so many that t is Gaussian


def pse_shifts(offsets: Floats, group: Ints) -> Floats:
    """Give a column for each way in which the PSE may differ between trials, as [row, shift].

    Each `group` has a PSE of its own, and so does each signed conflict in the cues' `offsets`, [row, offset]. The first
    of each needs no column, since the curve has an intercept. Where conflicts do not repeat, the PSE is linear in them.
    """
    columns = [indicators(group)[:, 1:]]
    if offsets.any():
        distinct, signed_conflict = np.unique(offsets, axis=0, return_inverse=True)
        if len(distinct) <= MOST_PSES:
            columns.append(indicators(signed_conflict.ravel())[:, 1:])
        else:
            varies = np.ptp(offsets, axis=0) > 0
            columns.append(offsets[:, varies])
    return np.column_stack(columns)


def probit_regression(
    trials: Floats,
    successes: Floats,
    stimulus: Floats,
    make_model: Callable[[Floats, Floats], Probits],
    design: Floats,
    rows: Bools | slice,
) -> Coefficients | None:
    """Regress the choices in `rows` on `design`, [row, term], or give None if they are too few or the fit fails.

    `stimulus` is the mean of each row's cues, which serves only to start the fit. `make_model` takes a design and
    its trials. Any lapse rate that it fits is not among the coefficients that are given.
    """
    trials, successes, stimulus = trials[rows], successes[rows], stimulus[rows]
    model = make_model(design, trials)
    start = _first_guess(design, trials, successes, stimulus, model.first_lapse)
    fitted, converged = model.fit(successes[None], start)
    if trials.sum() < MIN_TRIALS or not converged:
        return None
    parameters = fitted[0]
    return Coefficients(parameters[:-1], model.covariance(parameters)[:-1, :-1], _LARGE_SAMPLE_DF)


def _first_guess(design: Floats, trials: Floats, successes: Floats, stimulus: Floats, lapse: float) -> Floats:
    """Give the coefficients that come closest to a rough curve of the choices against `stimulus`."""
    levels, level = np.unique(stimulus, return_inverse=True)
    if levels.size < 2:
        return np.zeros(design.shape[1])
    trials_by_level = np.bincount(level, trials).astype(float)
    successes_by_level = np.bincount(level, successes).astype(float)
    pse, sd = Counts(levels, trials_by_level, successes_by_level).first_guess(lapse)
    probits = (stimulus - pse) / sd
    return np.asarray(np.linalg.lstsq(design, probits)[0])
