"""Links: each turns linear predictors η into class probabilities F, and gives their derivatives.

Linear predictors `eta` have their outputs on the last axis: one for two classes, and otherwise one per class.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from cuewise._core.typing import Floats, Ints

# For a symmetric link, the first class has probability F(−η) and the second F(η).
_CLASS_SIGNS = np.array([-1.0, 1.0])


class Link(ABC):
    # The name is the user's, and the kernel's in `_ext/simd/regression/links.h`. A link with no kernel runs in NumPy.
    name: str
    adjective: str  # as in "a logistic regression"
    for_many_classes: "Link | None" = None  # the link that takes its place when there are more than two classes

    @abstractmethod
    def log_probabilities(self, eta: Floats) -> Floats:
        """Give log F, as [..., class]."""

    @abstractmethod
    def slopes(self, eta: Floats) -> Floats:
        """Give dF / dη, as [row, class, output]."""

    def cumulative(self, z: Floats) -> Floats:
        """Give a two-class link's F at values of any shape."""
        return np.exp(self.log_probabilities(z[..., None])[..., 1])

    def density(self, z: Floats) -> Floats:
        """Give the slope of `cumulative`."""
        return self.slopes(z.reshape(-1, 1))[:, 1, 0].reshape(z.shape)

    def curvature(self, eta: Floats, labels: Ints) -> Floats:
        """Give the second derivatives of −log F for each row's label, as [row, output, output].

        By default their expectation over the labels is given instead.
        """
        return fisher_information(self.slopes(eta), self.log_probabilities(eta))


def fisher_information(jacobian: Floats, log_p: Floats) -> Floats:
    """Give the sum over the classes of dP dP' / P, as [row, parameter, parameter].

    `jacobian` is dP, as [row, class, parameter], and `log_p` is [row, class].
    """
    p = np.maximum(np.exp(log_p), 1e-300)
    scaled = jacobian / np.sqrt(p)[:, :, None]
    return np.einsum("rci,rcj->rij", scaled, scaled)


class Softmax(Link):
    name = "softmax"
    adjective = "softmax"

    def log_probabilities(self, eta: Floats) -> Floats:
        return special.log_softmax(eta, axis=-1)

    def slopes(self, eta: Floats) -> Floats:
        return _multinomial_covariance(np.exp(self.log_probabilities(eta)))

    def curvature(self, eta: Floats, labels: Ints) -> Floats:
        return _multinomial_covariance(special.softmax(eta, axis=-1))


def _multinomial_covariance(p: Floats) -> Floats:
    """Give diag(p) − pp' for each row of `p`, as [row, class, class]."""
    return p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])


class Logit(Link):
    name = "logit"
    adjective = "logistic"
    for_many_classes = Softmax()

    def log_probabilities(self, eta: Floats) -> Floats:
        return special.log_expit(eta * _CLASS_SIGNS)

    def slopes(self, eta: Floats) -> Floats:
        density = np.exp(self.log_probabilities(eta)).prod(axis=1, keepdims=True)  # F (1 − F)
        return (density * _CLASS_SIGNS)[:, :, None]

    def cumulative(self, z: Floats) -> Floats:
        return 1 / (1 + np.exp(np.minimum(-z, 700)))

    def density(self, z: Floats) -> Floats:
        # This is F (1 − F), in a form that cannot overflow.
        smaller_odds = np.exp(-np.abs(z))
        return smaller_odds / (1 + smaller_odds) ** 2

    def curvature(self, eta: Floats, labels: Ints) -> Floats:
        return self.density(eta)[:, :, None]


class Probit(Link):
    name = "probit"
    adjective = "probit"

    def log_probabilities(self, eta: Floats) -> Floats:
        return special.log_ndtr(eta * _CLASS_SIGNS)

    def slopes(self, eta: Floats) -> Floats:
        return (self.density(eta) * _CLASS_SIGNS)[:, :, None]

    def cumulative(self, z: Floats) -> Floats:
        return special.ndtr(z)

    def density(self, z: Floats) -> Floats:
        return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)

    def curvature(self, eta: Floats, labels: Ints) -> Floats:
        margin = eta * (2 * labels[:, None] - 1)  # positive where the predictor favours the row's own label
        # This is the normal density over the normal CDF, in a form that holds far into the left tail.
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))
        return np.clip(hazard * (hazard + margin), 0, 1)[:, :, None]


LINKS: dict[str, Link] = {link.name: link for link in (Logit(), Probit())}
