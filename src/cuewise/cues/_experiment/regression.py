"""From the coefficients of a regression to the cues' weights, with their intervals and tests.

Each cue's weight is the response's slope on that cue, as a share of the sum of all the cues' slopes. That sum is called
the gain. Settings are regressed by least squares, and choices by a probit regression.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import fdtrc, stdtrit

from cuewise._core.typing import Bools, Floats

LARGE_SAMPLE_DF = 1e8  # so many that t is Gaussian
_FEWEST_DF = 3


class Coefficients(NamedTuple):
    """A regression's estimates, their covariance, and the degrees of freedom for tests of them."""

    values: Floats
    covariance: Floats
    df: float


# Takes a design matrix, [row, term], and which of the trials its rows are. Gives None if they cannot be fitted.
Regress: TypeAlias = Callable[[Floats, Bools | slice], Coefficients | None]


def least_squares(responses: Floats, design: Floats, rows: Bools | slice) -> Coefficients | None:
    """Regress `responses[rows]` on `design`, [row, term], or give None if the errors could not be estimated.

    The covariance is the heteroscedasticity-robust HC3, since an observer who switches between cues is noisier at
    large conflicts.
    """
    response = responses[rows]
    q, r = np.linalg.qr(design)
    leverage = np.sum(q**2, axis=1)
    df = len(design) - design.shape[1]
    if df < _FEWEST_DF or leverage.max() > 1 - 1e-9:
        return None

    pseudoinverse = np.linalg.solve(r, q.T)  # [term, row]
    values = pseudoinverse @ response
    left_out_residuals = (response - design @ values) / (1 - leverage)
    influence = pseudoinverse * left_out_residuals
    return Coefficients(values, influence @ influence.T, df)


@dataclass(frozen=True)
class CueSlopes:
    """The response's slope on each cue, in each group of trials."""

    slopes: Floats  # [group, cue]
    jacobian: Floats  # the slopes' derivatives by the coefficients, [group, cue, coefficient]
    coefficients: Coefficients

    def weight(self, group: int, cue: int, alpha: float) -> dict[str, float]:
        """Give a slope's share of the gain, with Fieller's interval, which is unbounded if the gain could be zero."""
        slope = self.slopes[group, cue]
        gain = self.slopes[group].sum()
        jacobian = np.array([self.jacobian[group, cue], self.jacobian[group].sum(axis=0)])  # of the slope and the gain
        t = stdtrit(self.coefficients.df, 1 - alpha / 2)
        scaled_covariance = t**2 * jacobian @ self.coefficients.covariance @ jacobian.T

        # The interval holds each w for which (slope − w gain)² ≤ t² var(slope − w gain), or a w² − 2 b w + c ≤ 0.
        a = gain**2 - scaled_covariance[1, 1]
        b = slope * gain - scaled_covariance[0, 1]
        c = slope**2 - scaled_covariance[0, 0]
        if a > 0:
            root = np.sqrt(max(b**2 - a * c, 0))
            low, high = (b - root) / a, (b + root) / a
        else:
            low, high = -np.inf, np.inf
        observed = slope / gain if gain else np.nan
        return {"observed": observed, "low": low, "high": high}

    def p_value_of_change(self) -> float:
        """Test that every group has the same weights, by Wald's method."""
        gains = self.slopes.sum(axis=1, keepdims=True)
        if not gains.all():
            return np.nan
        weights = self.slopes / gains
        gain_jacobian = self.jacobian.sum(axis=1, keepdims=True)
        weight_jacobian = (self.jacobian - weights[:, :, None] * gain_jacobian) / gains[:, :, None]

        # Each group is compared with the first. The last cue is left out, since the weights sum to one.
        change = (weights[1:, :-1] - weights[0, :-1]).ravel()
        change_jacobian = (weight_jacobian[1:, :-1] - weight_jacobian[0, :-1]).reshape(change.size, -1)
        change_covariance = change_jacobian @ self.coefficients.covariance @ change_jacobian.T
        statistic = change @ np.linalg.pinv(change_covariance, hermitian=True) @ change
        return float(fdtrc(change.size, self.coefficients.df, max(statistic, 0) / change.size))
