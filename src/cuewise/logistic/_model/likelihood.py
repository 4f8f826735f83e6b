"""How linear predictors become class probabilities: the link, then lapses and guesses.

The kernels have their own vector forms. These serve the curvature, and predictions that need logarithms.
"""

from dataclasses import dataclass

import numpy as np

from cuewise._core.lapses import Asymptotes
from cuewise._core.typing import Floats, Ints
from cuewise._ext.regression import is_compiled
from cuewise.logistic._model.links import LINKS, Link, information


@dataclass(frozen=True)
class Likelihood:
    """A fitted classifier stores these fields, so they are plain values."""

    n_classes: int
    link: str = "logit"
    lapse: float = 0.0  # when it is fixed
    lapse_prior: tuple[float, float] | None = None  # Beta parameters, when it is fitted
    guess: float = 0.0
    guessed: int = 1  # the class that a guess hits at that rate, which is the one that means "correct"

    @property
    def n_outputs(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def fits_lapse(self) -> bool:
        return self.lapse_prior is not None

    @property
    def is_mixed(self) -> bool:
        return self.fits_lapse or self.lapse > 0 or self.guess > 0

    @property
    def function(self) -> Link:
        link = LINKS[self.link]
        return link.for_many_classes if self.n_classes > 2 and link.for_many_classes else link

    @property
    def is_compiled(self) -> bool:
        return is_compiled(self.function.name)

    @property
    def chance(self) -> Asymptotes:
        base, rate, span = Asymptotes.of_classes(self.n_classes, self.guess)
        return Asymptotes(base, rate, span) if self.guessed else Asymptotes(base[::-1], rate[::-1], span)

    def log_probabilities(self, eta: Floats, lapse: Floats | float) -> Floats:
        """Give log P for each class. `lapse` broadcasts against all but the last axis of `eta`."""
        log_linked = self.function.log_probabilities(eta)
        return self.chance.log_probability(log_linked, np.asarray(lapse)[..., None]) if self.is_mixed else log_linked

    def jacobian(self, eta: Floats, lapse: float) -> Floats:
        """Give dP as [row, class, parameter], by the outputs and then by a fitted lapse's logit."""
        by_outputs = self.chance.scale(lapse) * self.function.slopes(eta)
        if not self.fits_lapse:
            return by_outputs
        by_lapse = self.chance.by_lapse(np.exp(self.function.log_probabilities(eta)))
        return np.dstack([by_outputs, by_lapse * lapse * (1 - lapse)])

    def curvature(self, eta: Floats, labels: Ints, lapse: float) -> Floats:
        """Give each row's second derivatives of −log P, by the same parameters.

        With lapses or guesses those can be negative, so their expectation over the classes stands in.
        """
        if self.is_mixed:
            return information(self.jacobian(eta, lapse), self.log_probabilities(eta, lapse))
        return self.function.curvature(eta, labels)
