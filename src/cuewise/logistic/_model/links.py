"""Links: each turns linear predictors into class probabilities, and owns its derivatives.

Linear predictors `eta` have their outputs on the last axis: one for two classes, and otherwise one per class.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from cuewise._core.typing import Floats, Ints

_SIDES = np.array([-1.0, 1.0])


class Link(ABC):
    name: str  # the user's, and the kernel's in `_ext/simd/regression/links.h`. A link that has no kernel runs in NumPy
    adjective: str  # as in "a logistic regression"
    for_many_classes: "Link | None" = None

    @abstractmethod
    def log_probabilities(self, eta: Floats) -> Floats:
        """Give log F for each class."""

    @abstractmethod
    def slopes(self, eta: Floats) -> Floats:
        """Give dF / dη, as [row, class, output]."""

    def curvature(self, eta: Floats, labels: Ints) -> Floats:
        """Give each row's second derivatives of −log F, or by default their expectation."""
        return information(self.slopes(eta), self.log_probabilities(eta))


def information(jacobian: Floats, log_p: Floats) -> Floats:
    """Give each row's Fisher information, from dP as [row, class, parameter]."""
    scaled = jacobian / np.sqrt(np.maximum(np.exp(log_p), 1e-300))[:, :, None]
    return np.einsum("rci,rcj->rij", scaled, scaled)


class Softmax(Link):
    name, adjective = "softmax", "softmax"

    def log_probabilities(self, eta: Floats) -> Floats:
        return special.log_softmax(eta, axis=-1)

    def slopes(self, eta: Floats) -> Floats:
        return _multinomial_covariance(np.exp(self.log_probabilities(eta)))

    def curvature(self, eta: Floats, labels: Ints) -> Floats:
        return _multinomial_covariance(special.softmax(eta, axis=-1))


def _multinomial_covariance(p: Floats) -> Floats:
    return p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])


class Logit(Link):
    name, adjective, for_many_classes = "logit", "logistic", Softmax()

    def log_probabilities(self, eta: Floats) -> Floats:
        return special.log_expit(eta * _SIDES)

    def slopes(self, eta: Floats) -> Floats:
        return (np.exp(self.log_probabilities(eta)).prod(axis=1, keepdims=True) * _SIDES)[:, :, None]

    def curvature(self, eta: Floats, labels: Ints) -> Floats:
        tail = np.exp(-np.abs(eta))
        return (tail / (1 + tail) ** 2)[:, :, None]


class Probit(Link):
    name, adjective = "probit", "probit"

    def log_probabilities(self, eta: Floats) -> Floats:
        return special.log_ndtr(eta * _SIDES)

    def slopes(self, eta: Floats) -> Floats:
        return (np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi) * _SIDES)[:, :, None]

    def curvature(self, eta: Floats, labels: Ints) -> Floats:
        margin = eta * (2 * labels[:, None] - 1)
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))
        return np.clip(hazard * (hazard + margin), 0, 1)[:, :, None]


LINKS: dict[str, Link] = {link.name: link for link in (Logit(), Probit())}
