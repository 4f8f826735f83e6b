"""The likelihood of pairs of responses to the same stimulus.

The decision variables on the two passes share their external noise, and have independent internal noise. So they are
bivariate normal, with a correlation of 1 / (1 + k²), where k is the ratio of the internal SD to the external one. Their
means are linear in some coefficients, and either response may be a guess.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from cuewise._core.typing import Floats

# The ways in which the shares of positive and of negative guesses may change together.
FIXED_GUESSES, EVEN_GUESSES, UNEVEN_GUESSES = np.empty((0, 2)), np.full((1, 2), 0.5), np.eye(2)

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_MOST_STEPS = 100
_LARGEST_COEFFICIENT = 6  # in SDs, which a level with only one kind of response would pass
_MOST_LAPSES = 0.5
_LONGEST_TURN = 0.3  # of the angle in one step, since the likelihood may be flat near a correlation of 1
# The outcomes are neither, only the second, only the first, and both. Their chances are the first row, plus the others
# times the chances that the first is positive, that the second is, and that both are.
_OUTCOMES = np.array([[1, 0, 0, 0], [-1, 0, 1, 0], [-1, 1, 0, 0], [1, -1, -1, 1]])
_COEFFICIENTS, _SHARES, _ANGLE = slice(-3), slice(-3, -1), -1  # places among the parameters


class Pairs(NamedTuple):
    """A model of an observer's pairs of responses, at some values of its parameters.

    Those are the coefficients, the shares of trials with a positive guess and with a negative one, and the angle whose
    sine is the correlation.
    """

    counts: Floats  # [cell, outcome]
    design: Floats  # [pass, cell, coefficient]
    guesses: Floats
    parameters: Floats
    loss: float = np.nan  # the negative log-likelihood, once it is fitted

    @classmethod
    def plain(cls, counts: Floats, design: Floats, lapse: float) -> Self:
        start = np.concatenate([np.zeros(design.shape[-1]), [lapse / 2, lapse / 2, 0.5]])
        return cls(counts, design, FIXED_GUESSES, start).fitted()

    @property
    def correlation(self) -> float:
        return float(np.sin(self.parameters[_ANGLE]))

    @property
    def lapse(self) -> float:
        return float(self.parameters[_SHARES].sum())

    @property
    def fits_both_guesses(self) -> bool:
        return len(self.guesses) == len(UNEVEN_GUESSES)

    def with_terms(self, terms: Floats) -> Self:
        start = np.insert(self.parameters, self.design.shape[-1], np.zeros(terms.shape[-1]))
        return self._replace(design=np.dstack([self.design, terms]), parameters=start).fitted()

    def with_guesses(self, guesses: Floats) -> Self:
        return self._replace(guesses=guesses).fitted()

    def at_correlation(self, correlation: float) -> Self:
        start = np.append(self.parameters[:_ANGLE], np.arcsin(correlation))
        return self._replace(parameters=start).fitted(holds_correlation=True)

    def fitted(self, *, holds_correlation: bool = False) -> Self:
        """Find the likeliest parameters, by Fisher's scoring."""
        parameters = self.parameters
        loss, step = self._loss_and_step(parameters, holds_correlation)
        for _ in range(_MOST_STEPS):
            tried = _within_bounds(parameters + step)
            new_loss, new_step = self._loss_and_step(tried, holds_correlation)
            gain = loss - new_loss
            if gain >= 0:
                parameters, loss, step = tried, new_loss, new_step
            else:
                step = step / 4
            if abs(gain) < 1e-9:
                break
        return self._replace(parameters=parameters, loss=loss)

    def _loss_and_step(self, parameters: Floats, holds_correlation: bool) -> tuple[float, Floats]:
        p, jacobian = self._probabilities(parameters)
        n_pairs = self.counts.sum(axis=1, keepdims=True)
        score = np.einsum("co,cop->p", self.counts / p, jacobian)
        information = np.einsum("co,cop,coq->pq", n_pairs / p, jacobian, jacobian)

        directions = self._free_directions(parameters, score, holds_correlation)
        information = directions @ information @ directions.T
        damping = np.diag(1e-6 + 1e-10 * information.diagonal())  # for terms that the data cannot tell apart
        step = np.linalg.solve(information + damping, directions @ score) @ directions
        length = max(1, np.abs(step).max(), abs(step[_ANGLE]) / _LONGEST_TURN)
        return -float(np.sum(self.counts * np.log(p))), step / length

    def _free_directions(self, parameters: Floats, score: Floats, holds_correlation: bool) -> Floats:
        """Give a row for each way in which the parameters may move. One that is pressed against its bound may not."""
        each_alone = np.eye(parameters.size)
        is_share_free = (self.guesses @ parameters[_SHARES] > 0) | (self.guesses @ score[_SHARES] > 0)
        directions = [each_alone[_COEFFICIENTS], self.guesses[is_share_free] @ each_alone[_SHARES]]
        bound_ahead = np.pi / 2 if score[_ANGLE] > 0 else 0
        if not holds_correlation and parameters[_ANGLE] != bound_ahead:
            directions.append(each_alone[_ANGLE])
        return np.vstack(directions)

    def _probabilities(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Give the outcomes' chances as [cell, outcome], and their slopes as [cell, outcome, parameter]."""
        means = self.design @ parameters[_COEFFICIENTS]  # [pass, cell]
        angle = parameters[_ANGLE]
        alone = ndtr(means)
        both = _both_positive(means, angle)
        density = np.exp(-(means**2) / 2) / np.sqrt(2 * np.pi)
        other_given_edge = ndtr((means[::-1] - np.sin(angle) * means) / (np.cos(angle) + 1e-9))
        alone_by_coefficients = density[..., None] * self.design
        both_by_coefficients = np.sum(other_given_edge[..., None] * alone_by_coefficients, axis=0)

        guess, negative_guess = parameters[_SHARES]
        attentive = 1 - guess - negative_guess
        summed = alone.sum(axis=0)
        chances = [*(guess + attentive * alone), guess**2 + guess * attentive * summed + attentive**2 * both]
        by_coefficients = [
            *(attentive * alone_by_coefficients),
            guess * attentive * alone_by_coefficients.sum(axis=0) + attentive**2 * both_by_coefficients,
        ]
        both_by_attentive = guess * summed + 2 * attentive * both
        by_guess = [*(1 - alone), 2 * guess + attentive * summed - both_by_attentive]
        by_negative_guess = [*-alone, -both_by_attentive]
        by_angle = [*np.zeros_like(alone), attentive**2 * _both_by_angle(means, angle)]
        slopes = np.dstack([by_coefficients, by_guess, by_negative_guess, by_angle])  # [chance, cell, parameter]
        p = _OUTCOMES[0] + np.transpose(chances) @ _OUTCOMES[1:]
        return np.maximum(p, 1e-14), np.einsum("kcp,ko->cop", slopes, _OUTCOMES[1:])


def _within_bounds(parameters: Floats) -> Floats:
    coefficients = np.clip(parameters[_COEFFICIENTS], -_LARGEST_COEFFICIENT, _LARGEST_COEFFICIENT)
    shares = np.maximum(parameters[_SHARES], 0)
    shares /= max(1, shares.sum() / _MOST_LAPSES)
    return np.concatenate([coefficients, shares, [np.clip(parameters[_ANGLE], 0, np.pi / 2)]])


def _both_positive(means: Floats, angle: float) -> Floats:
    """Give the bivariate normal distribution function, as an integral over the angle (Genz 2004, equation 3)."""
    angles = angle / 2 * (1 + _NODES[:, None])
    return ndtr(means).prod(axis=0) + angle / 2 * _WEIGHTS @ _both_by_angle(means, angles)


def _both_by_angle(means: Floats, angle: Floats | float) -> Floats:
    first, second = means
    exponent = (first - second) ** 2 / (2 * np.cos(angle) ** 2 + 1e-300) + first * second / (1 + np.sin(angle))
    return np.exp(-exponent) / (2 * np.pi)
