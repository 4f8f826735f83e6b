"""What a curve's posterior draws say, in the stimulus's own units."""

from typing import Any, NamedTuple

import numpy as np

from cuewise._core.typing import Floats
from cuewise.psychometric._engine.model import CurveModel

MEASURES = ("threshold", "midpoint", "location", "scale", "slope", "jnd")


def quantiles(draws: Floats, levels: Floats) -> Floats:
    """Take the nearest draws along the last axis, since some may be infinite."""
    return np.sort(draws)[..., (levels * draws.shape[-1]).astype(int)]


class CurveDraws(NamedTuple):
    """`low` and `high` are the outermost stimuli. They, the midpoint and the scale are on the curve's axis."""

    model: CurveModel
    low: float
    high: float
    middle: Floats
    scale: Floats
    guess: Floats
    lapse: Floats

    @classmethod
    def of(cls, model: CurveModel, ends: Floats, standardised: Floats) -> "CurveDraws":
        (low, high), (middle, scale, guess, lapse) = ends.tolist(), standardised.astype(float)
        return cls(model, low, high, (low + high) / 2 + (high - low) * middle, (high - low) * scale, guess, lapse)

    def stimulus(self, x: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(x) if self.model.log else x

    def z(self, x: Floats) -> Floats:
        return self.model.function.middle + (x[:, None] - self.middle) / self.scale

    def probability(self, x: Floats) -> Floats:
        return self.model.probability(self.z(x), self.guess, self.lapse)

    def at(self, share: Any) -> Floats:
        """Give the stimulus at which F is `share`."""
        shape = self.model.function
        return self.stimulus(self.middle + self.scale * (shape.quantile(share) - shape.middle))

    def measure(self, name: str, level: float = 0.75) -> Floats:
        """A threshold is infinite in a draw whose curve never reaches the level."""
        chance, shape = self.model.chances(self.guess)[1], self.model.function
        with np.errstate(all="ignore"):
            match name:
                case "threshold":
                    return self.at(np.clip((level - chance.floor(self.lapse)) / chance.scale(self.lapse), 0, 1))
                case "midpoint":
                    return self.stimulus(self.middle)
                case "location":
                    return self.middle - self.scale * shape.middle
                case "slope":
                    slope = chance.scale(self.lapse) * shape.density(shape.middle) / self.scale
                    return slope / np.exp(self.middle) if self.model.log else slope
                case "jnd":
                    return np.nan_to_num((self.at(0.75) - self.at(0.25)) / 2, nan=np.inf, posinf=np.inf)
        return self.scale

    def is_bracketed(self) -> bool:
        """Say whether, more likely than not, the stimuli take in a third of the rise."""
        below, above = self.model.function.cdf(self.z(np.array([self.low, self.high]))[:, ::7])
        return bool(np.mean(above - below > 1 / 3) > 0.5)

    def opened(self, name: str, interval: Floats) -> Floats:
        """Remove the ends of an interval that only the prior sets, when the stimuli do not bracket the curve."""
        estimate, low, high = interval
        if name in ("scale", "jnd"):
            return np.array([estimate, low, np.inf])
        if name == "slope":
            return np.array([estimate, 0, high])
        least, first, last = (np.array if name == "location" else self.stimulus)([-np.inf, self.low, self.high])
        return np.array([estimate, least if low < first else low, np.inf if high > last else high])
