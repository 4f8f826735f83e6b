"""A change of coordinates that stretches the population's parameters with the SD between its groups.

A population's mean is known to about the SD between its groups over the root of their number. With few groups that SD
is uncertain, which makes a second funnel. So the free entries are stretched in step with it, along the directions that
do what a shift of every group would. The density includes the Jacobian of the stretch, so it is exact however poorly
the stretch is chosen.
"""

from typing import Any, NamedTuple

import numpy as np

from cuewise._core.typing import Floats
from cuewise._sampling.families import Family

_MOST_LEVELS = 60  # with more, an SD is known well enough
_MOST_MISMATCH = 0.1  # the share of a shift of every group that the free entries may fail to imitate


class Spread(NamedTuple):
    """The free entries move by `write`' · (T − `usual`) · y, where y = `read` · (entries − `centre`).

    T is the family's Cholesky factor, with `noise` added to its squared diagonal. `Spreader` in
    `_ext/sampling/hierarchy.pyx` takes these fields in this order.
    """

    first_sd: int  # the index of the family's first SD among all the SDs
    read: Floats  # [term, free entry]: gives each term's standardised population mean
    write: Floats  # [term, free entry]: the change that does what raising that term in every group would
    usual: Floats  # [term, term]: the posterior mean of T
    centre: Floats  # [free entry]: their posterior mean
    noise: Floats  # [term]: the variance of its estimate in one group

    def undone(self, free: Floats, roots: Floats) -> Floats:
        """Give the entries of θ that lead to these free entries, [draw, entry], under these Cholesky factors."""
        stretches = _with_noise(roots, self.noise)
        stretched_y = (free - self.centre) @ (self.usual @ self.read).T
        y = np.linalg.solve(stretches, stretched_y[..., None])
        moves = ((stretches - self.usual) @ y)[..., 0]
        return free - moves @ self.write


def suits(family: Family) -> bool:
    """Say whether a family may form this funnel with the free entries."""
    is_plain_grouping = family.n_copies == 1 and not family.may_be_scale_free
    return is_plain_grouping and family.shifts_intercept and family.n_levels <= _MOST_LEVELS


def find(
    family: Family, first_sd: int, hessian: Any, free_entries: Any, free: Floats, roots: Floats, precision: Floats
) -> Spread | None:
    """Fit the stretch to some draws. Give None if some term has no counterpart in the population.

    `free` is [draw, entry], for the `free_entries` of x. `roots` holds the family's Cholesky factors, as
    [draw, term, term]. `precision` is that of the approximate likelihood, as [level, term].
    """
    write = _equivalent_shifts(family, hessian, free_entries)
    if write is None:
        return None

    # The diagonal is raised the more, the fewer draws there are for each entry.
    covariance = np.atleast_2d(np.cov(free.T))
    covariance += np.diag(covariance.diagonal() * len(free_entries) / len(free) + 1e-12)
    noise = 1 / np.maximum(precision.mean(axis=0), 1e-6 * family.prior**-2)
    usual = _with_noise(roots, noise).mean(axis=0)

    # This is generalised least squares, scaled so that read · write · usual is the identity.
    unscaled_read = np.linalg.solve(covariance, write).T
    read = np.linalg.solve(unscaled_read @ write @ usual, unscaled_read)
    return Spread(first_sd, np.ascontiguousarray(read), write.T.copy(), usual, free.mean(axis=0), noise)


def _equivalent_shifts(family: Family, hessian: Any, free_entries: Any) -> Floats | None:
    """Give the change of the free entries, [entry, term], that does what raising a term in every group would.

    Two changes do the same if they alter the effects' gradients alike. Give None if some term has no such change.
    """
    effects = family.entries[:, 0].ravel()
    rows = hessian[effects]
    response_to_free = rows[:, free_entries].toarray()
    unit_shifts = np.tile(np.eye(family.n_terms), (family.n_levels, 1))  # [effect, term]
    response_to_shifts = rows[:, effects] @ unit_shifts

    shifts = np.linalg.lstsq(response_to_free, response_to_shifts, rcond=1e-8)[0]
    mismatch = np.linalg.norm(response_to_free @ shifts - response_to_shifts, axis=0)
    is_unmatched = mismatch >= _MOST_MISMATCH * np.linalg.norm(response_to_shifts, axis=0)
    if is_unmatched.any() or np.linalg.matrix_rank(shifts) < family.n_terms:
        return None
    return shifts


def _with_noise(roots: Floats, noise: Floats) -> Floats:
    """Add each term's noise to the squared diagonal of Cholesky factors, [draw, term, term]."""
    is_diagonal = np.eye(noise.size, dtype=bool)
    return np.where(is_diagonal, np.sqrt(roots**2 + noise), roots)
