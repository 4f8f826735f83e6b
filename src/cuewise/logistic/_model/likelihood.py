"""How linear predictors become class probabilities: the link, then lapses and guesses.

The link gives F, the probability of a class for an attentive observer. Lapses and guesses then turn F into P, whose
asymptotes lie inside 0 and 1.

The compiled kernels have their own versions of these formulas. The ones here serve for the curvature, and for
predictions that need logarithms.
"""

from dataclasses import dataclass

import numpy as np

from cuewise._core.lapses import Asymptotes
from cuewise._core.typing import Floats, Ints
from cuewise._ext.predict import between_cutpoints
from cuewise._ext.regression import is_compiled
from cuewise.logistic._model.links import LINKS, Link, fisher_information


@dataclass(frozen=True)
class Likelihood:
    """A link with its lapse and guess rates. A fitted classifier stores these fields, so they are plain values."""

    n_classes: int
    link: str = "logit"
    lapse: float = 0.0  # when it is fixed
    lapse_prior: tuple[float, float] | None = None  # Beta parameters, when it is fitted
    guess: float = 0.0
    guessed: int = 1  # the class that a guess hits at that rate, which is the one that means "correct"
    is_ordered: bool = False  # for three classes or more, which then have cutpoints
    lapse_bias: float = 0.5  # the share of lapses that go to the second of two classes

    @property
    def n_outputs(self) -> int:
        """The number of linear predictors that each row has."""
        return 1 if self.n_classes == 2 or self.is_ordered else self.n_classes

    @property
    def n_contrasts(self) -> int:
        """The number of weights that the data can measure for each feature."""
        return max(self.n_outputs - 1, 1)

    @property
    def n_gaps(self) -> int:
        """The number of gaps between neighbouring cutpoints."""
        return self.n_classes - 2 if self.is_ordered else 0

    @property
    def fits_lapse(self) -> bool:
        return self.lapse_prior is not None

    @property
    def is_mixed(self) -> bool:
        """Whether lapses or guesses are mixed in with the link's probabilities."""
        return self.fits_lapse or self.lapse > 0 or self.guess > 0

    @property
    def function(self) -> Link:
        link = LINKS[self.link]
        if self.n_outputs > 1 and link.for_many_classes:
            return link.for_many_classes
        return link

    @property
    def is_compiled(self) -> bool:
        return is_compiled(self.function.name)

    @property
    def chance(self) -> Asymptotes:
        """The asymptotes of each class's probability."""
        if self.lapse_bias != 0.5:
            return Asymptotes.of_biased_lapses(self.lapse_bias)
        asymptotes = Asymptotes.of_classes(self.n_classes, self.guess)
        if self.guessed:
            return asymptotes
        # Those take the second class to be the correct one.
        return Asymptotes(asymptotes.base[::-1], asymptotes.rate[::-1], asymptotes.span)

    def log_probabilities(self, eta: Floats, lapse: Floats | float, edges: Floats | None = None) -> Floats:
        """Give log P as [..., class], from linear predictors as [..., output].

        `lapse` broadcasts against all but the last axis of `eta`. So do the `edges` that ordered classes need, which
        are [..., edge]: −∞, the cutpoints and +∞.
        """
        if edges is None:
            log_attentive = self.function.log_probabilities(eta)
        else:
            log_attentive, _, _ = between_cutpoints(self.link, edges[..., :-1] - eta, edges[..., 1:] - eta)
        if not self.is_mixed:
            return log_attentive
        return self.chance.log_probability(log_attentive, np.asarray(lapse)[..., None])

    def jacobian(self, eta: Floats, lapse: float) -> Floats:
        """Give the derivatives of P as [row, class, parameter], from linear predictors as [row, output].

        The parameters are the outputs, and then the logit of the lapse rate if that is fitted. This and `curvature` are
        not for ordered classes, whose derivatives are in `cutpoints.py`.
        """
        by_outputs = self.chance.scale(lapse) * self.function.slopes(eta)
        if not self.fits_lapse:
            return by_outputs
        attentive = np.exp(self.function.log_probabilities(eta))
        by_lapse_logit = self.chance.by_lapse(attentive) * lapse * (1 - lapse)
        return np.dstack([by_outputs, by_lapse_logit])

    def curvature(self, eta: Floats, labels: Ints, lapse: float) -> Floats:
        """Give the second derivatives of −log P as [row, parameter, parameter], by the parameters of `jacobian`.

        With lapses or guesses those can be negative, so their expectation, the Fisher information, is given instead.
        """
        if self.is_mixed:
            return fisher_information(self.jacobian(eta, lapse), self.log_probabilities(eta, lapse))
        return self.function.curvature(eta, labels)
