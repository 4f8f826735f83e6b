"""The Gaussian that stands in for a density, and so gives the sampler its metric."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from cuewise._core.typing import Floats
from cuewise._ext.metric import DenseMetric, Metric


class Gaussian(NamedTuple):
    """θ = centre + factor @ u, for standard normal u. The factor is upper triangular.

    It may cover only the head of θ. The entries of the tail are then independent, with these `scales`.
    """

    centre: Floats
    factor: Floats
    scales: Floats = np.empty(0)

    def stretch(self, u: Floats) -> Floats:
        """Give θ less the centre, for each column of `u`."""
        n = len(self.factor)
        return np.concatenate([self.factor @ u[:n], self.scales[:, None] * u[n:]])

    def locate(self, draws: Floats) -> None:
        """Turn rows of u into θ, in place."""
        n = len(self.factor)
        draws[:, :n] = draws[:, :n] @ self.factor.T
        draws[:, n:] *= self.scales
        draws += self.centre

    def whiten(self, theta: Floats) -> Floats:
        """Give u for each column of `theta`."""
        n, u = len(self.factor), np.subtract(theta, self.centre[:, None], order="C")
        u[:n] = solve_triangular(self.factor, u[:n], check_finite=False)
        u[n:] /= self.scales[:, None]
        return u

    def pull_back(self, gradients: Floats) -> Floats:
        """Turn rows of gradients by θ into gradients by u."""
        n = len(self.factor)
        return np.hstack([gradients[:, :n] @ self.factor, gradients[:, n:] * self.scales])

    def refined(self, within: "Gaussian") -> "Gaussian":
        """Give in θ a Gaussian that is given in u."""
        n = len(self.factor)
        shift = np.concatenate([self.factor @ within.centre[:n], self.scales * within.centre[n:]])
        return Gaussian(self.centre + shift, self.factor @ within.factor, self.scales * within.scales)

    def padded(self, size: int) -> "Gaussian":
        """Add a tail of standard normals."""
        n = size - len(self.centre)
        return Gaussian(np.append(self.centre, np.zeros(n)), self.factor, np.ones(n))

    def metric(self) -> Metric:
        return DenseMetric(self.centre, self.factor, self.scales)


def inverse_root(precision: Floats) -> Floats:
    """Give the upper triangular A with A A' = precision⁻¹."""
    # Duplicate columns can leave the matrix singular to rounding, and a trace more on the diagonal mends that.
    for boost in (0, 1e-13, 1e-9, 1e-5):
        root, failed = lapack.dpotrf(precision + np.diag(boost * np.diag(precision)) if boost else precision)
        if not failed and np.isfinite(np.diag(root)).all():
            return lapack.dtrtri(root, overwrite_c=True)[0]
    raise ValueError("The posterior's curvature overflows. Use a narrower prior, or standardise the features.")
