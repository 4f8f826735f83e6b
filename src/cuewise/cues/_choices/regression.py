"""The probit regression from which the weights of choices are read."""

from collections.abc import Callable

import numpy as np

from cuewise._core.typing import Bools, Floats
from cuewise.cues._experiment.regression import LARGE_SAMPLE_DF, Coefficients
from cuewise.psychometric._engine.counts import MIN_TRIALS, Counts
from cuewise.psychometric._engine.peak import Probits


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
    return Coefficients(parameters[:-1], model.covariance(parameters)[:-1, :-1], LARGE_SAMPLE_DF)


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
