"""Families of effects that share sampled scales, and where their parameters stand.

A model's own parameters are x, and the sampler's are θ. An entry of x is either an *effect*, whose prior SD is itself
sampled, or *free*. The sampled scales are kept in a table of *slots*: each SD owns a row of its family's Cholesky
factor, with a slot for each entry of that row, and a horseshoe has one more slot for each of its effects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from cuewise._core.typing import Floats, Ints
from cuewise._ext.hierarchy import KNEE


def _log_sd_at(position: Floats) -> Floats:
    """Map an SD's parameter to the log of the SD in its own unit, as `Scales` in `_ext/sampling/hierarchy.pyx` does."""
    normal_density = np.exp(-(position**2) / 2) / np.sqrt(2 * np.pi)
    ramp = normal_density + position * special.ndtr(position)
    return np.log(KNEE * np.sinh(ramp / KNEE))


_POSITIONS = np.linspace(-12, 150, 1621)
_LOG_SDS = _log_sd_at(_POSITIONS)


def position_of_sd(sds: Floats) -> Floats:
    """Give the parameters in θ that stand for these SDs, which are in their own units."""
    return np.interp(np.log(sds), _LOG_SDS, _POSITIONS)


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
    def n_levels(self) -> int:
        return self.entries.shape[0]

    @property
    def n_copies(self) -> int:
        return self.entries.shape[1]

    @property
    def n_terms(self) -> int:
        return self.entries.shape[2]

    @property
    def n_before(self) -> Ints:
        """For each term, the number of earlier terms that it correlates with."""
        if self.correlated:
            return np.arange(self.n_terms)
        return np.zeros(self.n_terms, np.intp)

    def largest_first(self, root: Floats) -> Ints:
        """Order correlated terms as a pivoted Cholesky factor would: each has the most variance that is left.

        `root` is a root of their covariance, [term, term]. Variances are taken relative to the priors' scales.
        """
        if not self.correlated:
            return np.arange(self.n_terms)
        relative_root = root / self.prior[:, None]
        _, pivots = linalg.qr(relative_root.T, mode="r", pivoting=True)
        return pivots

    def reordered(self, order: Ints) -> "Family":
        """Give the same family with its terms in another order."""
        return self._replace(entries=self.entries[..., order], prior=self.prior[order])

    def roots(self, slots: Floats) -> Floats:
        """Give the covariance's Cholesky factors, [draw, term, term], from the family's own scales, [draw, slot]."""
        if self.correlated:
            rows, columns = np.tril_indices(self.n_terms)
        else:
            rows = columns = np.arange(self.n_terms)
        roots = np.zeros((len(slots), self.n_terms, self.n_terms))
        roots[:, rows, columns] = slots
        return roots


class Places:
    """Where each parameter stands in x, in θ and in the table of scales. A name that ends in `_at` is a place in θ.

    θ has a head, which gets a dense metric, and a tail, which gets a diagonal one. In order, they hold:

        head    `n_dense` free entries; then each SD's parameter, followed by those of its correlations
        tail    the last `n_loose` free entries; a standardised value u for each effect; a horseshoe's local scales

    `_ext/sampling/hierarchy.pyx` reads the attributes by name, and takes three tables of integers:

        free       [2, free entry]    its entry of x, and its place in θ
        sds        [4, SD]            its place in θ, its last slot, its `n_before`, and its family's number of terms
        effects    [3, effect]        its entry of x, the slot of its scale, and its `n_before`
    """

    def __init__(self, n_entries: int, families: Sequence[Family], n_loose: int = 0) -> None:
        effect_entries = np.concatenate([family.entries.ravel() for family in families])
        is_free = np.ones(n_entries, bool)
        is_free[effect_entries] = False
        free_entries = np.flatnonzero(is_free)
        self.n_dense = free_entries.size - n_loose

        self._place_sds(families)
        self._copy_priors(families)
        self.n_head = self.n_dense + self.n_head_slots
        self.u_at = self.n_head + n_loose
        self.local_at = self.u_at + effect_entries.size

        free_at = np.r_[: self.n_dense, self.n_head : self.u_at]
        self.free = np.array([free_entries, free_at], np.int32)
        self.free_entries, self.free_at = self.free

        self._place_effects(families, effect_entries)
        self.size = self.local_at + self.n_local

    def _place_sds(self, families: Sequence[Family]) -> None:
        n_before = np.concatenate([family.n_before for family in families])
        last_slots = np.cumsum(n_before + 1) - 1
        sd_at = self.n_dense + last_slots - n_before
        n_terms = _for_each_sd(families, [family.n_terms for family in families])
        self.sds = np.array([sd_at, last_slots, n_before, n_terms], np.int32)
        self.sd_at, self.sd_slots = self.sds[:2]
        self.n_head_slots = int(last_slots[-1] + 1)

    def _copy_priors(self, families: Sequence[Family]) -> None:
        """Give each SD the constants of its family's prior."""
        self.prior = np.concatenate([family.prior for family in families]).astype(float)
        self.inverse_df = _for_each_sd(families, [1 / family.df for family in families])
        self.ceiling = _for_each_sd(families, [float(family.ceiling) for family in families])
        self.wall = _for_each_sd(families, [float(family.wall) for family in families])

    def _place_effects(self, families: Sequence[Family], effect_entries: Ints) -> None:
        self.heavy = -1  # the index of the SD that is a horseshoe's global scale, if any is
        self.n_local = 0
        self.slab = 1.0
        self.slots: list[slice] = []  # each family's own

        effect_slots, effect_n_before = [], []
        first_sd = 0
        for family in families:
            own_slots = self.sd_slots[first_sd : first_sd + family.n_terms]
            self.slots.append(slice(own_slots[0], own_slots[-1] + 1))
            n_each_term = family.n_levels * family.n_copies
            if family.slab:
                self.heavy = first_sd
                self.n_local = n_each_term
                self.slab = family.slab
                effect_slots.append(self.n_head_slots + np.arange(n_each_term))
            else:
                effect_slots.append(np.tile(own_slots, n_each_term))
            effect_n_before.append(np.tile(family.n_before, n_each_term))
            first_sd += family.n_terms

        columns = [effect_entries, np.concatenate(effect_slots), np.concatenate(effect_n_before)]
        self.effects = np.array(columns, np.int32)
        self.effect_entries = self.effects[0]


def _for_each_sd(families: Sequence[Family], values: Sequence[float]) -> np.ndarray:
    """Repeat each family's value for each of its terms."""
    return np.repeat(values, [family.n_terms for family in families])
