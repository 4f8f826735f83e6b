"""What an analysis measures in each observer and condition, in the form that contrasts take."""

from typing import Any, Literal, NamedTuple, Self

from scipy.special import ndtri

from cuewise._analysis.tables import Row


class Measure(NamedTuple):
    name: str
    scale: Literal["linear", "log"] = "linear"  # on which it is averaged. A log scale is reported as ratios


class Gaussian(NamedTuple):
    """What a cell's trials say of a measure, on the measure's scale."""

    estimate: float
    se: float

    @classmethod
    def from_interval(cls, estimate: float, low: float, high: float, confidence: float) -> Self:
        return cls(estimate, (high - low) / (2 * ndtri((1 + confidence) / 2)))


class Cell(NamedTuple):
    """One observer in one condition."""

    observer: Any
    levels: Row  # such as {"condition": "A"}
    evidence: Gaussian
