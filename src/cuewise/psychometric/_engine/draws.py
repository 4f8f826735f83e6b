"""Measures of a curve, such as its threshold and slope, from its posterior draws.

A curve's axis is the stimulus itself, or the stimulus's logarithm if the model says so.
"""

from typing import Any, NamedTuple

import numpy as np

from cuewise._core.typing import Floats
from cuewise.psychometric._engine.model import CurveModel

MEASURES = ("threshold", "midpoint", "location", "scale", "slope", "jnd")


def quantiles(draws: Floats, levels: Floats) -> Floats:
    """Give quantiles along the last axis. They are not interpolated, since some draws may be infinite."""
    ranks = (levels * draws.shape[-1]).astype(int)
    return np.sort(draws)[..., ranks]


class CurveDraws(NamedTuple):
    """One curve's posterior draws.

    `low` and `high` are the outermost stimuli. They, the midpoint and the scale are on the curve's axis. The
    scale of a curve that falls is negative.
    """

    model: CurveModel
    low: float
    high: float
    midpoint: Floats
    scale: Floats
    guess: Floats
    lapse: Floats

    @classmethod
    def of(cls, model: CurveModel, ends: Floats, standardised: Floats) -> "CurveDraws":
        """Convert draws, [parameter, draw], whose midpoint and scale are in spans from the middle of the stimuli."""
        low, high = ends.tolist()
        centre, span = (low + high) / 2, high - low
        midpoint, scale, guess, lapse = standardised.astype(float)
        return cls(model, low, high, centre + span * midpoint, span * scale, guess, lapse)

    def stimulus(self, x: Any) -> Any:
        """Convert from the curve's axis to the stimulus's own units."""
        with np.errstate(over="ignore"):
            return np.exp(x) if self.model.log else x

    def probability(self, x: Floats) -> Floats:
        """Give the probability of the positive response at points on the curve's axis, as [point, draw]."""
        return self.model.probability(self._z(x), self.guess, self.lapse)

    def measure(self, name: str, level: float = 0.75) -> Floats:
        """Give the draws of one of the MEASURES. `level` is the probability at the threshold."""
        with np.errstate(all="ignore"):
            match name:
                case "threshold":
                    return self._threshold(level)
                case "midpoint" | "pse":
                    return self.stimulus(self.midpoint)
                case "location":
                    return self.midpoint - self.scale * self.model.function.middle
                case "slope":
                    return self._slope()
                case "jnd":
                    return self._jnd()
        return self.scale

    def is_bracketed(self) -> bool:
        """Say whether, more likely than not, the stimuli take in a third of the curve's rise."""
        z = self._z(np.array([self.low, self.high]))
        at_lowest, at_highest = self.model.function.cdf(z[:, ::7])
        takes_in_a_third = np.abs(at_highest - at_lowest) > 1 / 3
        return bool(np.mean(takes_in_a_third) > 0.5)

    def opened(self, name: str, interval: Floats) -> Floats:
        """Remove the ends of a measure's interval that only the prior sets, when the stimuli do not bracket the curve.

        `interval` holds the estimate and the two ends. An end is removed by moving it as far as the measure can go.
        """
        estimate, low, high = interval
        if name in ("scale", "slope") and estimate < 0:
            _, least, most = self.opened(name, -np.array([estimate, high, low]))
            return np.array([estimate, -most, -least])
        if name in ("scale", "jnd"):
            return np.array([estimate, low, np.inf])
        if name == "slope":
            return np.array([estimate, 0, high])

        bounds = np.array([-np.inf, self.low, self.high])
        if name != "location":  # which is reported on the curve's axis
            bounds = self.stimulus(bounds)
        least_possible, lowest_shown, highest_shown = bounds
        if low < lowest_shown:
            low = least_possible
        if high > highest_shown:
            high = np.inf
        return np.array([estimate, low, high])

    def _z(self, x: Floats) -> Floats:
        return self.model.function.middle + (x[:, None] - self.midpoint) / self.scale

    def _stimulus_at(self, share: Any) -> Floats:
        """Give the stimulus at which F is `share`."""
        shape = self.model.function
        return self.stimulus(self.midpoint + self.scale * (shape.quantile(share) - shape.middle))

    def _threshold(self, level: float) -> Floats:
        """Give the stimulus at which P is `level`. It is infinite in a draw whose curve never reaches the level."""
        _, asymptotes = self.model.asymptotes(self.guess)
        share_of_rise = (level - asymptotes.floor(self.lapse)) / asymptotes.scale(self.lapse)
        return self._stimulus_at(np.clip(share_of_rise, 0, 1))

    def _slope(self) -> Floats:
        """Give the slope of P at the midpoint, per unit of the stimulus."""
        shape = self.model.function
        _, asymptotes = self.model.asymptotes(self.guess)
        slope_on_axis = asymptotes.scale(self.lapse) * shape.density(shape.middle) / self.scale
        if self.model.log:
            return slope_on_axis / np.exp(self.midpoint)  # d log x / dx = 1 / x
        return slope_on_axis

    def _jnd(self) -> Floats:
        """Give the just-noticeable difference, which is half the distance from F = ¼ to F = ¾."""
        jnd = np.abs(self._stimulus_at(0.75) - self._stimulus_at(0.25)) / 2
        return np.nan_to_num(jnd, nan=np.inf, posinf=np.inf)  # on a log axis, both stimuli may have overflowed
