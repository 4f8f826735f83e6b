"""Lapses and guesses. `_ext/simd/lapses.h` has the same formula for the kernels."""

from typing import Any, NamedTuple, Self

import numpy as np

from cuewise._core.typing import Floats


class Asymptotes(NamedTuple):
    """How lapses and guesses keep the probability P of a response from 0 and 1.

    With F the attentive observer's probability of that response, P = base + rate · lapse + span · (1 − lapse) · F.
    `base` and `rate` are numbers, or have one entry for each class.
    """

    base: Any
    rate: Any
    span: float

    @classmethod
    def of_classes(cls, n_classes: int, guess: float = 0.0) -> Self:
        """Give the asymptotes of all the classes of response at once.

        On a lapse the observer responds at chance, which is `guess` in a forced choice and otherwise even odds.
        """
        if guess:
            wrong, right = cls.of_scores(guess)
            base = np.array([wrong.base, right.base])
            rate = np.array([wrong.rate, right.rate])
            return cls(base, rate, right.span)
        return cls(base=np.zeros(n_classes), rate=np.full(n_classes, 1 / n_classes), span=1.0)

    @classmethod
    def of_biased_lapses(cls, lapse_bias: float) -> Self:
        """Give the asymptotes of two classes at once, where this share of the lapses go to the second."""
        return cls(base=np.zeros(2), rate=np.array([1 - lapse_bias, lapse_bias]), span=1.0)

    @classmethod
    def of_scores(cls, guess: Any) -> tuple[Self, Self]:
        """Give the asymptotes of a wrong response and of a right one, where guessing is right at the rate `guess`."""
        wrong = cls(base=0.0, rate=1 - guess, span=1 - guess)
        right = cls(base=guess, rate=0.0, span=1 - guess)
        return wrong, right

    def floor(self, lapse: Floats | float) -> Any:
        """Give the lower asymptote, which is P where F is 0."""
        return self.base + self.rate * lapse

    def scale(self, lapse: Floats | float) -> Any:
        """Give dP / dF."""
        return self.span * (1 - lapse)

    def by_lapse(self, attentive: Floats) -> Floats:
        """Give dP / d lapse."""
        return self.rate - self.span * attentive

    def probability(self, attentive: Floats, lapse: Floats | float) -> Floats:
        """Give P from F."""
        return self.floor(lapse) + self.scale(lapse) * attentive

    def log_probability(self, log_attentive: Floats, lapse: Floats | float) -> Floats:
        """Give log P from log F."""
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log(self.floor(lapse)), np.log(self.scale(lapse)) + log_attentive)


EVEN_ODDS = Asymptotes(base=0.0, rate=0.5, span=1.0)  # for either of two responses
