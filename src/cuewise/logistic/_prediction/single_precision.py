"""Mean probabilities of the plain logistic model over its draws, in single precision, for large predictions.

Each draw of a row's linear predictor is its posterior mean plus a departure from that. The mean is found in double
precision. Only the departures, which are small and take nearly all the work, are found in single precision.
"""

from typing import Any

import numpy as np

from cuewise._core.chunks import ENTRIES, chunks
from cuewise._core.progress import tracked
from cuewise._core.typing import Floats
from cuewise._ext.predict import logistic_tails
from cuewise.logistic._data.unique_rows import dense_rows

# The limit on a row's Σ |feature| × the posterior SD of its weight. Rounding then moves a probability by under 1e-6.
_MOST_SUMMED_SD = 10
_LARGEST_MEAN = 30  # of a row's predictor, in absolute value
_BLOCK_ROWS = 256


def log_means_in_single_precision(X: Any, draws: Floats) -> Floats:
    """Give the log of each class's mean probability as [row, class], or NaN for a row that needs double precision.

    `draws` is [draw, parameter], with the weights and then the intercept.
    """
    n_draws, n_parameters = draws.shape
    mean = draws.mean(axis=0)
    sd = draws.std(axis=0)
    z_scores = ((draws - mean) / np.where(sd > 0, sd, 1)).T.astype(np.float32)  # [parameter, draw]

    log_means = np.empty((X.shape[0], 2))
    buffer = np.empty((_BLOCK_ROWS, n_draws), np.float32)
    for part in tracked(chunks(X.shape[0], max(n_parameters, 16)), "Predicting"):
        rows = np.column_stack([dense_rows(X, part), np.ones(part.stop - part.start)])
        with np.errstate(all="ignore"):
            eta_mean = rows @ mean
            summed_sd = np.abs(rows) @ sd
            needs_double = ~((np.abs(eta_mean) < _LARGEST_MEAN) & (summed_sd < _MOST_SUMMED_SD))
            # Rows that need double precision go through the kernel as zeros, and their results are thrown away.
            rows = np.where(needs_double[:, None], 0, rows * sd).astype(np.float32)
        eta_mean[needs_double] = 0

        p_rarer = np.empty(len(rows))
        for block in chunks(len(rows), ENTRIES, at_least=_BLOCK_ROWS):
            departures = np.matmul(rows[block], z_scores, out=buffer[: block.stop - block.start])
            logistic_tails(departures, eta_mean[block], p_rarer[block])

        rarer_first = np.column_stack([np.log(p_rarer), np.log1p(-p_rarer)])
        by_class = np.where(eta_mean[:, None] < 0, rarer_first[:, ::-1], rarer_first)
        log_means[part] = np.where(needs_double[:, None], np.nan, by_class)
    return log_means
