"""How linear predictors become class probabilities: the link, then lapses and guesses.

The kernels have their own vector forms. These serve the curvature, and predictions that need logarithms.
Linear predictors `eta` have their outputs on the last axis: one for two classes, and otherwise one per class.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from cuewise._typing import Floats, Ints


@dataclass(frozen=True)
class Likelihood:
    n_classes: int
    link: str = "logit"
    lapse: float = 0.0  # when it is fixed
    lapse_prior: tuple[float, float] | None = None  # Beta parameters, when it is fitted
    guess: float = 0.0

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
    def mixture(self) -> tuple[Floats, Floats, float]:
        """Give (base, rate, span), with P(class) = base + rate · lapse + span · (1 − lapse) · F(class).

        On a lapse the observer responds at chance, which is `guess` in a forced choice and otherwise even odds.
        """
        if self.guess:
            return np.array([0, self.guess]), np.array([1 - self.guess, 0]), 1 - self.guess
        return np.zeros(self.n_classes), np.full(self.n_classes, 1 / self.n_classes), 1.0

    def log_linked(self, eta: Floats) -> Floats:
        """Give log F for each class."""
        if self.n_classes > 2:
            return special.log_softmax(eta, axis=-1)
        both = eta * [-1.0, 1.0]
        return special.log_expit(both) if self.link == "logit" else special.log_ndtr(both)

    def log_probabilities(self, eta: Floats, lapse: Floats | float) -> Floats:
        """Give log P for each class. `lapse` broadcasts against all but the last axis of `eta`."""
        if not self.is_mixed:
            return self.log_linked(eta)
        base, rate, span = self.mixture
        lapses = np.asarray(lapse)[..., None]
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log(base + rate * lapses), np.log(span * (1 - lapses)) + self.log_linked(eta))

    def curvature(self, eta: Floats, labels: Ints, lapse: float) -> Floats:
        """Give each row's second derivatives of −log P, by the outputs and then by a fitted lapse's logit.

        With lapses or guesses those can be negative, so their expectation over the classes stands in.
        """
        if self.is_mixed:
            return self._expected_curvature(eta, lapse)
        if self.n_classes > 2:
            return _softmax_slopes(special.softmax(eta, axis=-1))
        if self.link == "logit":
            tail = np.exp(-np.abs(eta))
            return (tail / (1 + tail) ** 2)[:, :, None]
        margin = eta * (2 * labels[:, None] - 1)
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))
        return np.clip(hazard * (hazard + margin), 0, 1)[:, :, None]

    def _expected_curvature(self, eta: Floats, lapse: float) -> Floats:
        _, rate, span = self.mixture
        linked = np.exp(self.log_linked(eta))
        if self.n_classes > 2:
            slopes = _softmax_slopes(linked)
        else:
            density = (
                linked[:, :1] * linked[:, 1:] if self.link == "logit" else np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)
            )
            slopes = (density * [-1.0, 1.0])[:, :, None]
        jacobian = span * (1 - lapse) * slopes  # [row, class, parameter]
        if self.fits_lapse:
            jacobian = np.dstack([jacobian, (rate - span * linked) * lapse * (1 - lapse)])
        jacobian /= np.sqrt(np.maximum(np.exp(self.log_probabilities(eta, lapse)), 1e-300))[:, :, None]
        return np.einsum("rci,rcj->rij", jacobian, jacobian)


def _softmax_slopes(p: Floats) -> Floats:
    return p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])
