"""A change of coordinates that lets the weights grow with their prior scale τ.

Separable data fix the weights' direction and not their length, which then follows τ. A Gaussian approximation to the
likelihood would hold the length where it is, and τ could only creep. So the weights and the intercept are multiplied by
√(1 + (τ / knee)²), which makes them grow in step with τ above the knee. The density includes the Jacobian of that, so
it is exact wherever the knee is.
"""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Floats


class Growth(NamedTuple):
    """The class of the same name in `_ext/sampling/hierarchy.pyx` takes these fields in this order."""

    knee: float
    n_entries: int  # the leading entries of x, which grow
    n_free: int  # among those, the ones that have no sampled scale

    def factors(self, tau: Floats, size: int) -> Floats:
        """Give what multiplies each of the `size` entries of x, as [draw, entry], for draws of τ."""
        factors = np.ones((len(tau), size))
        factors[:, : self.n_entries] = np.hypot(1, tau / self.knee)[:, None]
        return factors
