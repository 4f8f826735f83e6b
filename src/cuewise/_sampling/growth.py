"""Separable data fix the weights' direction and not their length, which then follows their prior scale τ.

A Gaussian stand-in would hold the length where it is, and τ could only creep. So above a knee, the weights and the
intercept are made to grow in step with τ. That has its Jacobian, and is exact wherever the knee is.
"""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Floats


class Growth(NamedTuple):
    knee: float
    n_entries: int  # the first of x, which grow
    n_free: int  # among those, the ones that have no sampled scale

    def factors(self, tau: Floats, size: int) -> Floats:
        """Give what multiplies each entry of x, [draw, entry]."""
        factors = np.ones((len(tau), size))
        factors[:, : self.n_entries] = np.hypot(1, tau / self.knee)[:, None]
        return factors
