"""The Gaussian that stands in for a density, and so gives the sampler its metric."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from cuewise._core.typing import Floats
from cuewise._ext.metric import DenseMetric, Metric


class Gaussian(NamedTuple):
    """θ = centre + factor @ u, for standard normal u. The factor is upper triangular."""

    centre: Floats
    factor: Floats

    def whiten(self, theta: Floats) -> Floats:
        """Give u for each column of `theta`."""
        return np.ascontiguousarray(solve_triangular(self.factor, theta - self.centre[:, None], check_finite=False))

    def metric(self) -> Metric:
        return DenseMetric(self.centre, self.factor)


def inverse_root(precision: Floats) -> Floats:
    """Give the upper triangular A with A A' = precision⁻¹."""
    # Duplicate columns can leave the matrix singular to rounding, and a trace more on the diagonal mends that.
    for boost in (0, 1e-13, 1e-9, 1e-5):
        root, failed = lapack.dpotrf(precision + np.diag(boost * np.diag(precision)) if boost else precision)
        if not failed and np.isfinite(np.diag(root)).all():
            return lapack.dtrtri(root, overwrite_c=True)[0]
    raise ValueError("The posterior's curvature overflows. Use a narrower prior, or standardise the features.")
