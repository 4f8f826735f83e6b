"""The correlation between cues that best explains an observer's reliabilities."""

import numpy as np
from scipy.special import chdtri

from cuewise._core.typing import Floats
from cuewise.cues._experiment.design import Design, Measurement
from cuewise.cues._optimum import equicorrelated_optimum

_GRID = np.arange(100) / 100
_TIE = 0.05  # fits this close in deviance are equally good
_VALUES_AT_ONCE = 50_000


class CorrelationFit:
    """The profile likelihood of one correlation, shared by every pair of cues.

    Log reliabilities are taken as Gaussian, with their simulated covariance. The true
    single-cue reliabilities are profiled out to first order, which leaves a weighted
    sum of squares that is cheap enough to minimise again in every simulation.
    """

    def __init__(self, design: Design, measurement: Measurement, nonnegative: bool) -> None:
        self._design, self._nonnegative = design, nonnegative
        self._observed = measurement.reliability[:, None]
        nudge = 1e-6
        directions = np.eye(len(design.conditions))[:, design.tested]
        nudged = self._misfit(self._observed * np.exp(nudge * directions))
        jacobian = (nudged - self._misfit(self._observed)) / nudge
        errors = np.cov(np.log(measurement.simulated_ratios[design.tested]))
        covariance = jacobian @ errors @ jacobian.swapaxes(1, 2)
        self._whiten = np.linalg.inv(np.linalg.cholesky(covariance))

    def optimum(self, reliability: Floats, correlation: Floats) -> Floats:
        """Return the best reliability that each combination could have."""
        return np.array(
            [equicorrelated_optimum(reliability[cues], correlation, self._nonnegative) for cues in self._design.cues]
        )

    def estimate(self, reliability: Floats) -> Floats:
        """Fit each column of ``reliability``."""
        size = max(1, _VALUES_AT_ONCE // (_GRID.size * self._design.combined.size))
        chunks = np.split(reliability, range(size, reliability.shape[1], size), axis=1)
        return np.concatenate([_first_best(self._deviance(chunk)) for chunk in chunks])

    def interval(self, confidence: float) -> tuple[float, float]:
        """Return the range of correlations that the likelihood ratio accepts."""
        deviance = self._deviance(self._observed)[:, 0]
        limit = deviance.min() + max(_TIE, chdtri(1, 1 - confidence))
        accepted = _GRID[deviance <= limit]
        return accepted[0], 1.0 if accepted[-1] == _GRID[-1] else accepted[-1]

    def _misfit(self, reliability: Floats) -> Floats:
        """Return log(measured / optimal), by correlation, combination and column."""
        measured = reliability[self._design.combined, None]
        return np.log(measured / self.optimum(reliability, _GRID[:, None])).swapaxes(0, 1)

    def _deviance(self, reliability: Floats) -> Floats:
        whitened = self._whiten @ self._misfit(reliability)
        return np.asarray(np.einsum("gcs,gcs->gs", whitened, whitened))


def _first_best(deviance: Floats) -> Floats:
    """Pick the smallest of the best correlations.

    The likelihood is flat once only the best cue has weight, and with free weights
    two correlations can fit equally well.
    """
    best = deviance <= deviance.min(axis=0) + _TIE
    best[:-1] &= deviance[:-1] <= deviance[1:] + 1e-9
    return np.asarray(_GRID[best.argmax(axis=0)])
