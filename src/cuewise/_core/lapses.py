"""Lapses and guesses. `_ext/simd/lapses.h` has the same formula for the kernels."""

from typing import Any, NamedTuple, Self

import numpy as np

from cuewise._core.typing import Floats


class Asymptotes(NamedTuple):
    """With F the attentive observer's probability of a response, P = base + rate · lapse + span · (1 − lapse) · F.

    `base` and `rate` are numbers, or have one entry for each class.
    """

    base: Any
    rate: Any
    span: float

    @classmethod
    def of_classes(cls, n_classes: int, guess: float = 0.0) -> Self:
        """On a lapse the observer responds at chance, which is `guess` in a forced choice and otherwise even odds."""
        if guess:
            wrong, right = cls.of_scores(guess)
            return cls(np.array([wrong.base, right.base]), np.array([wrong.rate, right.rate]), right.span)
        return cls(np.zeros(n_classes), np.full(n_classes, 1 / n_classes), 1.0)

    @classmethod
    def of_scores(cls, guess: Any) -> tuple[Self, Self]:
        """Give the chances of the response that guessing misses, and of the one that it hits at the rate `guess`."""
        return cls(0.0, 1 - guess, 1 - guess), cls(guess, 0.0, 1 - guess)

    def floor(self, lapse: Floats | float) -> Any:
        return self.base + self.rate * lapse

    def scale(self, lapse: Floats | float) -> Any:
        """Give dP / dF."""
        return self.span * (1 - lapse)

    def by_lapse(self, attentive: Floats) -> Floats:
        """Give dP / d lapse."""
        return self.rate - self.span * attentive

    def probability(self, attentive: Floats, lapse: Floats | float) -> Floats:
        return self.floor(lapse) + self.scale(lapse) * attentive

    def log_probability(self, log_attentive: Floats, lapse: Floats | float) -> Floats:
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log(self.floor(lapse)), np.log(self.scale(lapse)) + log_attentive)


EVEN_ODDS = Asymptotes(0.0, 0.5, 1.0)  # for either of two responses
