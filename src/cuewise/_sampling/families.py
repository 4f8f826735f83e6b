"""Families of effects that share sampled scales, and where their parameters stand."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from cuewise._core.typing import Floats, Ints
from cuewise._ext.hierarchy import KNEE

# The map from an SD's parameter to the SD, in its own unit, as `Scales` in `_ext/sampling/hierarchy.pyx` has it.
_T = np.linspace(-12, 150, 1621)
_LOG_SD = np.log(KNEE * np.sinh((np.exp(-(_T**2) / 2) / np.sqrt(2 * np.pi) + _T * special.ndtr(_T)) / KNEE))


def position_of_sd(sds: Floats) -> Floats:
    return np.interp(np.log(sds), _LOG_SD, _T)


class Family(NamedTuple):
    """Entries of x whose prior is N(0, diag(SD) R diag(SD)) along their last axis, with R ~ LKJ(2) or the identity."""

    entries: Ints  # [level, copy, term]. The likelihood may tie a level's entries, but is taken not to tie levels
    prior: Floats  # the scale of the prior on each term's SD
    correlated: bool = False
    slab: float = 0.0  # if above 0, the one term has a regularised horseshoe, whose global scale is the SD
    may_be_scale_free: bool = False  # whether the likelihood may be more like a set of walls than like a Gaussian
    df: float = np.inf  # of the SDs' half-t prior, which by default is a half-normal
    ceiling: float = np.inf  # the scale of a half-normal that multiplies that prior, and so cuts off its tail
    wall: float = 0.0  # the prior is also multiplied by exp(−(wall / SD)² / 2), which keeps the SD from zero
    shifts_intercept: bool = True  # whether raising every level's effect can be offset by the free entries

    @property
    def n_terms(self) -> int:
        return self.entries.shape[2]

    @property
    def n_before(self) -> Ints:
        return np.arange(self.n_terms) * self.correlated

    def largest_first(self, root: Floats) -> Ints:
        """Order correlated terms as a pivoted Cholesky factor would: each has the most variance that is left."""
        if not self.correlated:
            return np.arange(self.n_terms)
        return linalg.qr((root / self.prior[:, None]).T, mode="r", pivoting=True)[1]

    def reordered(self, order: Ints) -> "Family":
        return self._replace(entries=self.entries[..., order], prior=self.prior[order])

    def roots(self, slots: Floats) -> Floats:
        """Give the covariance's Cholesky factors from the family's own scales, [draw, slot]."""
        roots, terms = np.zeros((len(slots), self.n_terms, self.n_terms)), np.arange(self.n_terms)
        rows, columns = np.tril_indices(self.n_terms) if self.correlated else (terms, terms)
        roots[:, rows, columns] = slots
        return roots


class Places:
    """θ is the head (dense free entries, then the SDs with their correlations) and the tail (the other free entries,
    the effects' u, and the horseshoe's local scales). The arrays are as `_ext/sampling/hierarchy.pyx` reads them."""

    def __init__(self, n_entries: int, families: Sequence[Family], n_loose: int = 0) -> None:
        """The last `n_loose` free entries go in the tail."""
        entries = np.concatenate([family.entries.ravel() for family in families])
        is_free = np.ones(n_entries, bool)
        is_free[entries] = False
        free, n_before = np.flatnonzero(is_free), np.concatenate([family.n_before for family in families])
        slot, n_dense = np.cumsum(n_before + 1) - 1, free.size - n_loose
        n_terms = np.concatenate([[family.n_terms] * family.n_terms for family in families])
        self.sds = np.array([n_dense + slot - n_before, slot, n_before, n_terms], np.int32)
        self.prior = np.concatenate([family.prior for family in families]).astype(float)
        terms_each = [family.n_terms for family in families]
        self.inverse_df = np.repeat([1 / family.df for family in families], terms_each)
        self.ceiling = np.repeat([float(family.ceiling) for family in families], terms_each)
        self.wall = np.repeat([float(family.wall) for family in families], terms_each)
        self.n_head_slots = int(slot[-1] + 1)
        self.n_head = n_dense + self.n_head_slots
        self.u_at = self.n_head + n_loose
        self.local_at = self.u_at + entries.size
        self.free = np.array([free, np.r_[:n_dense, self.n_head : self.u_at]], np.int32)

        self.heavy, self.n_local, self.slab = -1, 0, 1.0
        self.slots: list[slice] = []
        effect_slots, effect_before, first = [], [], 0
        for family in families:
            own, repeats = slot[first : first + family.n_terms], family.entries.size // family.n_terms
            self.slots.append(slice(own[0], own[-1] + 1))
            if family.slab:
                self.heavy, self.n_local, self.slab = first, repeats, family.slab
            effect_slots.append(self.n_head_slots + np.arange(repeats) if family.slab else np.tile(own, repeats))
            effect_before.append(np.tile(family.n_before, repeats))
            first += family.n_terms
        self.effects = np.array([entries, np.concatenate(effect_slots), np.concatenate(effect_before)], np.int32)
        self.size = self.local_at + self.n_local
