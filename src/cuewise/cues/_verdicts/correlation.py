"""The correlation between cues that best explains an observer's reliabilities.

Correlated cues gain less from being combined, so the correlation is read from how far each combination's reliability
lies from its optimum. It is searched for on a grid.
"""

import numpy as np
from scipy.special import chdtri

from cuewise._core.typing import Floats
from cuewise.cues._experiment.design import Design, Measurement
from cuewise.cues._optimum import equicorrelated_optimum

_GRID = np.arange(100) / 100  # the correlations that are tried
_TIE = 0.05  # fits this close in deviance are equally good
_LOG_STEP = 1e-6  # of a reliability, for finite differences
_VALUES_AT_ONCE = 50_000


class CorrelationFit:
    """The profile likelihood of one correlation, shared by every pair of cues.

    Log reliabilities are taken as Gaussian, with their simulated covariance. The true single-cue reliabilities are
    profiled out to first order. That leaves a weighted sum of squared residuals, which is cheap enough to minimise
    again in every simulation.

    Methods take reliabilities as [condition, data set], where a data set is the real one or a simulation.
    """

    def __init__(self, design: Design, measurement: Measurement, nonnegative: bool) -> None:
        self._design = design
        self._nonnegative = nonnegative
        self._observed = measurement.reliability[:, None]

        # The delta method carries the covariance of the log reliabilities over to the residuals.
        directions = np.eye(len(design.conditions))[:, design.tested]
        stepped = self._residuals(self._observed * np.exp(_LOG_STEP * directions))
        jacobian = (stepped - self._residuals(self._observed)) / _LOG_STEP  # [correlation, combination, condition]
        log_covariance = np.cov(np.log(measurement.simulated_ratios[design.tested]))
        residual_covariance = jacobian @ log_covariance @ jacobian.swapaxes(1, 2)
        self._whitening = np.linalg.inv(np.linalg.cholesky(residual_covariance))

    def optimum(self, reliability: Floats, correlation: Floats) -> Floats:
        """Give the best reliability that each combination could have, along axis 0."""
        return np.array(
            [equicorrelated_optimum(reliability[cues], correlation, self._nonnegative) for cues in self._design.cues]
        )

    def estimate(self, reliability: Floats) -> Floats:
        """Give the correlation that best fits each data set."""
        values_per_data_set = _GRID.size * self._design.combined.size
        chunk_size = max(1, _VALUES_AT_ONCE // values_per_data_set)
        chunks = np.split(reliability, range(chunk_size, reliability.shape[1], chunk_size), axis=1)
        return np.concatenate([_smallest_of_best(self._deviance(chunk)) for chunk in chunks])

    def interval(self, confidence: float) -> tuple[float, float]:
        """Give the range of correlations that a likelihood-ratio test of the real data accepts."""
        deviance = self._deviance(self._observed)[:, 0]
        limit = deviance.min() + max(_TIE, chdtri(1, 1 - confidence))
        accepted = _GRID[deviance <= limit]
        low, high = accepted[0], accepted[-1]
        if high == _GRID[-1]:
            high = 1.0
        return low, high

    def _residuals(self, reliability: Floats) -> Floats:
        """Give log(measured / optimal), as [correlation, combination, data set]."""
        measured = reliability[self._design.combined, None]
        return np.log(measured / self.optimum(reliability, _GRID[:, None])).swapaxes(0, 1)

    def _deviance(self, reliability: Floats) -> Floats:
        """Give the sum of the squared whitened residuals, as [correlation, data set]."""
        whitened = self._whitening @ self._residuals(reliability)
        return np.asarray(np.einsum("gcs,gcs->gs", whitened, whitened))


def _smallest_of_best(deviance: Floats) -> Floats:
    """Pick the smallest of the best correlations for each data set, from `deviance`, [correlation, data set].

    There can be several. The likelihood is flat once only the best cue has weight, and with free weights two
    correlations can fit equally well.
    """
    is_best = deviance <= deviance.min(axis=0) + _TIE
    has_stopped_falling = deviance[:-1] <= deviance[1:] + 1e-9
    is_best[:-1] &= has_stopped_falling
    return np.asarray(_GRID[is_best.argmax(axis=0)])
