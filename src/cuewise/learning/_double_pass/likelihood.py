"""The likelihood of pairs of responses to the same stimulus.

The decision variables on the two passes share their external noise, and have independent internal noise. So they are
bivariate normal, with a correlation of 1 / (1 + k²), where k is the ratio of the internal SD to the external one. Their
means are linear in some coefficients, and either response may be a guess.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import ndtr

from cuewise._core.typing import Floats

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_MOST_STEPS = 60
_LARGEST_COEFFICIENT = 6  # in SDs, which a level with only one kind of response would pass
_MOST_LAPSES = 0.5
# The outcomes are neither, only the second, only the first, and both. Their chances are the first row, plus the others
# times the chances that the first is positive, that the second is, and that both are.
_OUTCOMES = np.array([[1, 0, 0, 0], [-1, 0, 1, 0], [-1, 1, 0, 0], [1, -1, -1, 1]])


@dataclass
class Pairs:
    """`counts` is [cell, outcome], and `design` is [pass, cell, coefficient].

    `parameters` are the coefficients and then the lapse rate. They are left where the last fit ended.
    """

    counts: Floats
    design: Floats
    fits_lapse: bool
    parameters: Floats

    def best_correlation(self) -> tuple[float, float]:
        """Give the likeliest correlation, and its loss."""
        # The bounded search never tries the bounds themselves. The loss is too flat at its least to give more digits.
        inside = optimize.minimize_scalar(self.loss, bounds=(0, 1), options={"xatol": 1e-5}).x
        start = self.parameters
        losses = {}
        for correlation in (0.0, 1.0, inside):
            self.parameters = start
            losses[correlation] = self.loss(correlation)
        return min(losses.items(), key=lambda item: round(item[1], 9))

    def loss(self, correlation: float) -> float:
        """Give the negative log-likelihood at the parameters that suit this correlation best, by Fisher's scoring."""
        loss, step = self._loss_and_step(self.parameters, correlation)
        for _ in range(_MOST_STEPS):
            tried = np.clip(self.parameters + step, -_LARGEST_COEFFICIENT, _LARGEST_COEFFICIENT)
            tried[-1] = np.clip(tried[-1], 0, _MOST_LAPSES)
            new_loss, new_step = self._loss_and_step(tried, correlation)
            gain = loss - new_loss
            if gain >= 0:
                self.parameters, loss, step = tried, new_loss, new_step
            else:
                step = step / 4
            if abs(gain) < 1e-9:
                break
        return loss

    def _loss_and_step(self, parameters: Floats, correlation: float) -> tuple[float, Floats]:
        p, jacobian = self._probabilities(parameters, correlation)
        n_pairs = self.counts.sum(axis=1, keepdims=True)
        score = np.einsum("co,cop->p", self.counts / p, jacobian)
        information = np.einsum("co,cop,coq->pq", n_pairs / p, jacobian, jacobian)
        is_lapse_free = self.fits_lapse and (parameters[-1] > 0 or score[-1] > 0)
        free = slice(None) if is_lapse_free else slice(-1)
        step = np.zeros(parameters.size)
        step[free] = np.linalg.solve((information + 1e-6 * np.eye(step.size))[free, free], score[free])
        return -float(np.sum(self.counts * np.log(p))), step / max(1, np.abs(step).max())

    def _probabilities(self, parameters: Floats, correlation: float) -> tuple[Floats, Floats]:
        """Give the outcomes' chances as [cell, outcome], and their slopes as [cell, outcome, parameter]."""
        means, lapse = self.design @ parameters[:-1], parameters[-1]  # [pass, cell]
        alone = ndtr(means)
        both = _both_positive(means[0], means[1], correlation)
        density = np.exp(-(means**2) / 2) / np.sqrt(2 * np.pi)
        other_given_edge = ndtr((means[::-1] - correlation * means) / np.sqrt(1 - correlation**2 + 1e-18))
        alone_by_coefficients = density[..., None] * self.design
        both_by_coefficients = np.sum(other_given_edge[..., None] * alone_by_coefficients, axis=0)

        attentive, guess = 1 - lapse, lapse / 2
        summed = alone.sum(axis=0)
        chances = [*(guess + attentive * alone), guess**2 + guess * attentive * summed + attentive**2 * both]
        by_coefficients = [
            *(attentive * alone_by_coefficients),
            guess * attentive * alone_by_coefficients.sum(axis=0) + attentive**2 * both_by_coefficients,
        ]
        by_lapse = [*(0.5 - alone), guess + (0.5 - lapse) * summed - 2 * attentive * both]
        slopes = np.dstack([by_coefficients, by_lapse])  # [chance, cell, parameter]
        p = _OUTCOMES[0] + np.transpose(chances) @ _OUTCOMES[1:]
        return np.maximum(p, 1e-14), np.einsum("kcp,ko->cop", slopes, _OUTCOMES[1:])


def _both_positive(first: Floats, second: Floats, correlation: float) -> Floats:
    """Give the bivariate normal distribution function, as an integral over the correlation (Genz 2004, equation 3)."""
    half_range = np.arcsin(correlation) / 2
    angles = half_range * (1 + _NODES[:, None])
    exponent = (first - second) ** 2 / (2 * np.cos(angles) ** 2 + 1e-300) + first * second / (1 + np.sin(angles))
    return ndtr(first) * ndtr(second) + half_range * _WEIGHTS @ np.exp(-exponent) / (2 * np.pi)
