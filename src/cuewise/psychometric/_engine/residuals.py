"""What a fitted curve leaves unexplained: how each block's curve differs from it, and the scatter that remains.

A cell is the trials at one stimulus in one block. A block's shift and stretch are one scoring step from the fitted
curve. That needs no fit of its own, and has a known variance however few the block's trials.
"""

from typing import NamedTuple, Self

import numpy as np

from cuewise._analysis.excess import NEGLIGIBLE, Excess
from cuewise._core.typing import Floats, Ints

SHIFT, STRETCH = 0, 1
FEWEST_LEVELS = 3  # in a typical block, for it to have a curve of its own. Or its differences are just scatter
_RARE = 0.02  # a binomial variance, below which a cell counts in proportion to it


class Scatter(NamedTuple):
    """Sums over cells, for a χ² test of overdispersion. Those of several curves can be added."""

    squares: float  # of the residuals, each times its weight
    weights: float  # which is what `squares` is expected to be for binomial counts
    squared_weights: float
    weighted_trials: float

    @classmethod
    def of(cls, trials: Floats, p: Floats, residuals: Floats, leverage: Floats) -> Self:
        """Take each cell's Pearson residual, and the share of its variance that the fit used up.

        A squared residual holds each trial's own square, which says nothing of overdispersion and has a long tail where
        p is extreme. Only the products of pairs of trials are kept (Tarone 1979), so single trials count for nothing.
        """
        variance = p * (1 - p)
        is_free = np.clip(1 - leverage, 0, 1)
        own_squares = (1 - 2 * p) * residuals / np.sqrt(trials * variance) + is_free / trials
        df = is_free * (trials - 1) / trials
        # Cells on the curve's slope are what its estimates rest on.
        weight = np.where(trials > 1, variance / np.sqrt(variance + _RARE), 0)
        terms = [residuals**2 - own_squares, df, weight * df, trials * df]
        return cls(*np.array(terms) @ weight)

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        return cls(*np.sum(parts, axis=0)) if parts else cls(0, 0, 0, 0)

    @property
    def df(self) -> float:
        """Satterthwaite's degrees of freedom."""
        return self.weights**2 / self.squared_weights if self.squared_weights > 1e-12 else 0.0

    @property
    def chi_square(self) -> float:
        return self.df * max(self.squares, 0) / self.weights if self.df else 0.0

    def correlation(self, dispersion: Floats | float) -> Floats | float:
        """Give the correlation η² between a cell's trials at which the residuals would have this dispersion."""
        if not self.df:
            return 0 * dispersion
        return np.minimum((dispersion - 1) * self.weights / self.weighted_trials, 1)


class Residuals(NamedTuple):
    """`effects` and their `precisions` are [SHIFT or STRETCH, block]. A shift is in scales, and a stretch is a log."""

    blocks: Ints  # those that the curve has
    effects: Floats
    precisions: Floats
    pivot: float  # the z about which a stretch turns the curve, which is where the data fix it best
    scatter: Scatter

    @classmethod
    def of(
        cls,
        z: Floats,
        p: Floats,
        p_by_z: Floats,
        trials: Floats,
        successes: Floats,
        block: Ints,
        can_shift: bool = True,
    ) -> Self:
        """Take the curve's z, its probability and that probability's slope at each cell, with the cell's data.

        A curve that cannot shift, as one of scores from chance, stretches about a z of zero.
        """
        blocks, block = np.unique(block, return_inverse=True)
        sd = np.sqrt(trials * p * (1 - p))
        residuals = (successes - trials * p) / sd

        # These are how a shift and a stretch would move the residuals. Within a block the two are orthogonal.
        by_shift = -trials * p_by_z / sd
        information = by_shift**2 + 1e-100
        own_pivot = np.bincount(block, information * z) / np.bincount(block, information)
        by_stretch = by_shift * (z - own_pivot[block]) if can_shift else by_shift * z
        if not can_shift:
            by_shift = np.zeros(z.size)

        effects, precisions = np.empty((2, 2, blocks.size))
        leverage = np.zeros(z.size)
        for kind, direction in enumerate([by_shift, by_stretch]):
            precisions[kind] = np.bincount(block, direction**2) + 1e-12
            effects[kind] = np.bincount(block, direction * residuals) / precisions[kind]
            residuals = residuals - direction * effects[kind, block]
            leverage += direction**2 / precisions[kind, block]
        pivot = float(information @ z / information.sum())
        return cls(blocks, effects, precisions, pivot, Scatter.of(trials, p, residuals, leverage))


def dispersions(scatters: list[Scatter], confidence: float) -> tuple[Excess, Floats]:
    """Give the posterior of each observer's dispersion within blocks, and the one value that stands for it."""
    chi_square, df = np.array([(scatter.chi_square, scatter.df) for scatter in scatters]).T
    excess = Excess.of_chi_squares(chi_square, df)
    effective = excess.effective(confidence)
    return excess, np.where((df > 0) & (effective > NEGLIGIBLE), effective, 1)
