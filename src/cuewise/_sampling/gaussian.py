"""A Gaussian approximation to a density, which gives the sampler its metric.

The sampler moves in whitened coordinates u, in which that Gaussian is a standard normal.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from cuewise._core.typing import Floats
from cuewise._ext.metric import DenseMetric, Metric

# Duplicate columns can leave a precision matrix singular to rounding, and a trace more on the diagonal mends that.
_DIAGONAL_BOOSTS = (0, 1e-13, 1e-9, 1e-5)


class Gaussian(NamedTuple):
    """θ = centre + factor @ u, for standard normal u. The factor is upper triangular.

    The factor may cover only the leading entries of θ, its *head*. The other entries, its *tail*, are then independent,
    and their SDs are the `scales`.
    """

    centre: Floats
    factor: Floats
    scales: Floats = np.empty(0)

    @property
    def n_head(self) -> int:
        return len(self.factor)

    def stretch(self, u: Floats) -> Floats:
        """Give θ less the centre, for `u` as [parameter, point]."""
        head = self.factor @ u[: self.n_head]
        tail = self.scales[:, None] * u[self.n_head :]
        return np.concatenate([head, tail])

    def locate(self, draws: Floats) -> None:
        """Turn draws of u, [draw, parameter], into draws of θ, in place."""
        n_head = self.n_head
        draws[:, :n_head] = draws[:, :n_head] @ self.factor.T
        draws[:, n_head:] *= self.scales
        draws += self.centre

    def whiten(self, theta: Floats) -> Floats:
        """Give u for `theta` as [parameter, point]."""
        n_head = self.n_head
        u = np.subtract(theta, self.centre[:, None], order="C")
        u[:n_head] = solve_triangular(self.factor, u[:n_head], check_finite=False)
        u[n_head:] /= self.scales[:, None]
        return u

    def pull_back(self, gradients: Floats) -> Floats:
        """Turn gradients with respect to θ, [draw, parameter], into gradients with respect to u."""
        head = gradients[:, : self.n_head] @ self.factor
        tail = gradients[:, self.n_head :] * self.scales
        return np.hstack([head, tail])

    def refined(self, within: "Gaussian") -> "Gaussian":
        """Express in θ a Gaussian that is given in this one's u."""
        head_shift = self.factor @ within.centre[: self.n_head]
        tail_shift = self.scales * within.centre[self.n_head :]
        centre = self.centre + np.concatenate([head_shift, tail_shift])
        return Gaussian(centre, self.factor @ within.factor, self.scales * within.scales)

    def padded(self, size: int) -> "Gaussian":
        """Add a tail of standard normals, to make `size` entries in all."""
        n_tail = size - len(self.centre)
        return Gaussian(np.append(self.centre, np.zeros(n_tail)), self.factor, np.ones(n_tail))

    def metric(self) -> Metric:
        return DenseMetric(self.centre, self.factor, self.scales)


def inverse_root(precision: Floats) -> Floats:
    """Give the upper triangular A with A A' = precision⁻¹."""
    for boost in _DIAGONAL_BOOSTS:
        if boost:
            root, failed = lapack.dpotrf(precision + np.diag(boost * np.diag(precision)))
        else:
            root, failed = lapack.dpotrf(precision)
        if not failed and np.isfinite(np.diag(root)).all():
            inverse, _ = lapack.dtrtri(root, overwrite_c=True)
            return inverse
    raise ValueError("The posterior's curvature overflows. Use a narrower prior, or standardise the features.")
