"""A cumulative probit regression under Jeffreys' penalty, which keeps a sharp observer's slope finite.

θ is the coefficients, and then the cutpoints. The design includes a constant, so one cutpoint is held at zero. A
response that was never given has no cutpoint, since nothing would place it.
"""

from functools import cached_property
from typing import Self

import numpy as np

from cuewise._core.typing import Bools, Floats
from cuewise.psychometric._ordered.counts import rough_fit
from cuewise.psychometric._ordered.model import OrderedModel, Parts

# Jeffreys' penalty would close the gap of a response that lapses could explain, so a barrier holds each gap open. This
# is its reach, in SDs of the noise.
_NARROW_GAP = 0.05
_RIDGE = 1e-9
# The whole penalty flattens the slope where cutpoints are many, by a tenth for 20 in 100 trials. Without it, the slope
# is too steep. So its weight falls from 1, with this few cutpoints, toward this least one.
_FEW_CUTPOINTS, _LEAST_PENALTY = 6, 0.4


class CumulativeProbit(OrderedModel):
    def __init__(self, design: Floats, counts: Floats, n_responses: int, is_given: Bools) -> None:
        """`design` is [cell, term]. `counts` has a column for each response that `is_given`."""
        self.design, self.counts, self.n_responses, self.is_given = design, counts, n_responses, is_given
        self.trials = counts.sum(axis=1)
        self.n_terms = design.shape[1]
        n_cutpoints = counts.shape[1] - 1
        self._penalty = min(1.0, _LEAST_PENALTY + (1 - _LEAST_PENALTY) * _FEW_CUTPOINTS / max(n_cutpoints, 1))
        self._anchor = (n_cutpoints - 1) // 2
        self._cutpoints_by_parameter = np.vstack(
            [np.zeros((self.n_terms, n_cutpoints)), np.delete(np.eye(n_cutpoints), self._anchor, axis=0)]
        )
        self._gaps_by_parameter = np.diff(self._cutpoints_by_parameter)

    @classmethod
    def of(cls, design: Floats, counts: Floats) -> Self:
        is_given = counts.sum(axis=0) > 0
        return cls(design, counts[:, is_given], is_given.size, is_given)

    def at(self, design: Floats) -> Self:
        """Give the same model at other cells, for its predictions."""
        return type(self)(design, np.ones((len(design), self.counts.shape[1])), self.n_responses, self.is_given)

    def first_guess(self) -> Floats:
        coefficients, cutpoints = rough_fit(self.design, self.counts)
        origin = cutpoints[self._anchor]
        constant = np.linalg.lstsq(self.design, np.ones(len(self.design)))[0]
        return np.append(coefficients - origin * constant, np.delete(cutpoints - origin, self._anchor))

    def cutpoint_below(self, response: int) -> Floats | None:
        """Give the vector whose product with θ is a cutpoint, or None if every response lay to one side of it."""
        n_below = self.is_given[:response].sum()
        return self._cutpoints_by_parameter[:, n_below - 1] if 0 < n_below < self.is_given.sum() else None

    def parts(self, theta: Floats) -> Parts:
        return Parts(theta @ self._cutpoints_by_parameter, theta[..., : self.n_terms] @ self.design.T, np.ones(1))

    def z_by_parameter(self, theta: Floats) -> Floats:
        return self._z_by_parameter

    @cached_property
    def _z_by_parameter(self) -> Floats:
        return self.parts(np.eye(len(self._cutpoints_by_parameter))).z  # since z is linear in θ

    def log_prior(self, theta: Floats) -> Floats:
        """The penalty is that of an observer who never lapses. Cutpoints that are out of order give NaN."""
        information = self.expansion(theta, 0).information(self.trials) + _RIDGE * np.eye(theta.shape[-1])
        barrier = np.log(-np.expm1(-(theta @ self._gaps_by_parameter) / _NARROW_GAP))
        return self._penalty * np.linalg.slogdet(information).logabsdet / 2 + barrier.sum(axis=-1)

    def prior_slopes(self, theta: Floats) -> tuple[Floats, Floats]:
        # A cutpoint's z enters the information only through the two responses beside it. With s their scores, d the
        # gradient of z, and Δ the upper response's value less the lower's, half the log determinant has the slope
        #     trials · φ(z) · (z · d'I⁻¹Δs + Δ(s'I⁻¹s) / 2).
        ridge = _RIDGE * np.eye(theta.shape[-1])
        expansion, z = self.expansion(theta, 0), self.parts(theta).z
        scores = expansion.slopes / expansion.p[..., None, :, :]
        inverse = np.linalg.inv(expansion.information(self.trials) + ridge)
        solved = (inverse @ scores.reshape(*theta.shape, -1)).reshape(scores.shape)
        along_z = np.sum(self._z_by_parameter * np.diff(solved), axis=-3)
        leverage = np.sum(scores * solved, axis=-3)
        by_z = self.trials[:, None] * self.density(z) * (z * along_z + np.diff(leverage) / 2)
        gradient = self._penalty * np.tensordot(by_z, self._z_by_parameter, ((-2, -1), (1, 2)))

        odds = 1 / np.expm1(np.minimum(theta @ self._gaps_by_parameter / _NARROW_GAP, 100))
        by_gap = self._gaps_by_parameter / _NARROW_GAP
        curvature = (by_gap * (odds * (1 + odds))[..., None, :]) @ by_gap.T
        return gradient + odds @ by_gap.T, curvature + ridge
