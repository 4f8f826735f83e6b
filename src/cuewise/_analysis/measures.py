"""What an analysis measures in each observer and condition, in the form that effects and contrasts take."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import ndtri

from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats

ObserverColumns: TypeAlias = dict[str, dict[Any, Any]]  # by column, each observer's value


class Measure(NamedTuple):
    name: str
    scale: Literal["linear", "log"] = "linear"  # on which it is averaged. A log scale is reported as ratios
    title: str = ""  # as it stands within a sentence, if its name will not do
    has_units: bool = False  # whether it is in those of the stimulus or the setting
    factor: float = 1.0  # by which its means are multiplied, as for a percentage
    is_probability: bool = False  # whose intervals stop at 0 and 1

    @property
    def words(self) -> str:
        return self.title or self.name


class Gaussian(NamedTuple):
    """What a cell's trials say of a measure, on the measure's scale."""

    estimate: float
    se: float
    shared_se: float = 0.0  # of a further error that is the same in all observers, and so does not average out
    is_bracketed: bool = True

    @classmethod
    def from_interval(cls, estimate: float, low: float, high: float, confidence: float) -> Self:
        return cls(estimate, (high - low) / (2 * ndtri((1 + confidence) / 2)))

    @property
    def is_known(self) -> bool:
        return bool(np.isfinite(self.estimate) and np.isfinite(self.se))


class Draws(NamedTuple):
    """The same as posterior draws, for a likelihood that may be lopsided.

    `values` is [2, draw]: the measure, and then the curve's other parameter, on which a measure beyond the stimuli
    depends. The second may be left out. A draw in which the measure does not exist is not finite.

    Where the study leaves a nuisance's prior in doubt, `log_prior` has a row for each of some equally likely choices.
    """

    values: Floats
    log_prior: Floats  # [draw] or [alternative, draw], which is to be divided out
    is_bracketed: bool
    shared_se: float = 0.0  # as in `Gaussian`

    @property
    def is_known(self) -> bool:
        return bool(np.isfinite(self.values).all(axis=0).mean() > 0.05)


class Cell(NamedTuple):
    """One observer in one condition. A condition that was made from several columns is a tuple."""

    observer: Any
    condition: Any
    evidence: Gaussian | Draws


class Names(NamedTuple):
    """What a result calls the things that a question may name."""

    factors: Sequence[str] = ("condition",)  # the columns from which its conditions were made
    word: str = "condition"  # its own word for a condition
    observer: Sequence[str] = ("observer",)  # the columns from which its observers were
    observer_columns: ObserverColumns | None = None

    @property
    def whole(self) -> str:
        """The name of the factor whose levels are the conditions themselves."""
        return f"whole {self.word}" if len(self.factors) > 1 and self.word in self.factors else self.word

    def levels_of(self, condition: Any) -> Row:
        """A label that has too few parts lacks the last factors, as a single cue lacks a kind of report."""
        parts = condition if len(self.factors) > 1 and isinstance(condition, tuple) else [condition]
        return {self.whole: condition} | dict(zip_longest(self.factors, parts))
