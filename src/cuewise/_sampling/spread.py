"""A population's mean is known to about the SD between its groups over the root of their number.

With few groups that SD is uncertain, which makes a second funnel. So the free entries are stretched in step with it,
along the directions that do what a shift of every group would. The stretch has its Jacobian, and is exact if wrong.
"""

from typing import Any, NamedTuple

import numpy as np

from cuewise._core.typing import Floats
from cuewise._sampling.families import Family

MOST_LEVELS = 60  # with more, an SD is known well enough


class Spread(NamedTuple):
    first_sd: int
    read: Floats  # [term, free entry], as is `write`
    write: Floats
    usual: Floats
    centre: Floats
    noise: Floats  # the variance of each term's estimate in one group

    def undone(self, free: Floats, roots: Floats) -> Floats:
        """Give the entries of θ that these draws come from."""
        factors = _factors(roots, self.noise)
        y = np.linalg.solve(factors, ((free - self.centre) @ (self.usual @ self.read).T)[..., None])
        return free - ((factors - self.usual) @ y)[..., 0] @ self.write


def _factors(roots: Floats, noise: Floats) -> Floats:
    return np.where(np.eye(noise.size, dtype=bool), np.sqrt(roots**2 + noise), roots)


def find(
    family: Family, first_sd: int, hessian: Any, columns: Any, free: Floats, roots: Floats, precision: Floats
) -> Spread | None:
    """`free` holds draws of the entries in `columns`, and `precision` is the stand-in's, as [level, term]."""
    entries = family.entries[:, 0]
    rows = hessian[entries.ravel()]
    by_free, shifted = (
        rows[:, columns].toarray(),
        rows[:, entries.ravel()] @ np.tile(np.eye(family.n_terms), (len(entries), 1)),
    )
    write = np.linalg.lstsq(by_free, shifted, rcond=1e-8)[0]
    misses = np.linalg.norm(by_free @ write - shifted, axis=0) >= 0.1 * np.linalg.norm(shifted, axis=0)
    if misses.any() or np.linalg.matrix_rank(write) < family.n_terms:
        return None  # some term has no counterpart in the population
    covariance = np.atleast_2d(np.cov(free.T))
    covariance += np.diag(covariance.diagonal() * len(columns) / len(free) + 1e-12)
    read = np.linalg.solve(covariance, write).T
    noise = 1 / np.maximum(precision.mean(axis=0), 1e-6 * family.prior**-2)
    usual = _factors(roots, noise).mean(axis=0)
    read = np.linalg.solve(read @ write @ usual, read)
    return Spread(first_sd, np.ascontiguousarray(read), write.T.copy(), usual, free.mean(axis=0), noise)
