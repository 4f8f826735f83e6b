"""Put rounded settings back where they may have been.

Rounding adds the same variance to every condition, which hurts the combination most. Its ties also upset trimming,
which takes or leaves them together, and the search for guesses. So each setting is moved to a quantile of its
condition's Gaussian, cut to the interval that it was rounded from. That Gaussian is fitted to the moved settings, in
turns. For fine steps this is Sheppard's correction, but it also holds for steps of two SDs and more.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from cuewise._core.errors import UnusableError, warn
from cuewise._core.typing import Floats, Ints
from cuewise._table.suspects import DOUBTFUL_IN_MEDIANS
from cuewise._table.trimming import Trimming
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._settings.bias import FULL_LEVERAGE, Bias, Layout
from cuewise.cues._settings.grids import rounding_widths
from cuewise.cues._settings.mixtures import evenly_spread, robust_sd
from cuewise.cues._settings.scatter import MIN_TRIALS, Method

_NOTICEABLE_WIDTH = 0.25  # in SDs: a finer step adds under half a percent to a variance
_LIGHT_TRIMMING = Trimming(3.0)  # of guesses. The steps beside the mean's own must stay, since they show the SD
_MOST_ROUNDS = 60
_SETTLED = 0.01  # the relative change of the SD in one round, at a step of one SD. Finer steps depend less on it
_FURTHEST = 5  # SDs, beyond which an interval is taken to be no further, or its probability would round to zero
_LEAST_INFORMATION = 0.5  # which a step of 3.5 SDs leaves
_LEAST_SD = 0.1  # in widths, at which the settings have shown that they bound no SD


class Unrounded(NamedTuple):
    """Each array is [row, axis]."""

    settings: Floats
    widths: Floats  # of the intervals, where they were wide enough to matter
    coarseness: Floats  # the same, in SDs

    @classmethod
    def as_recorded(cls, settings: Floats) -> Self:
        return cls(settings.copy(), np.zeros(settings.shape), np.zeros(settings.shape))

    def information(self, rows: Ints) -> float:
        """Give what these settings tell of their SD, over what they would have told before they were rounded.

        If that is too little to bound it, they are unusable.
        """
        information = np.mean(1 / (1 + self.coarseness[rows] ** 2 / 12), axis=0)
        if information.min() < _LEAST_INFORMATION:
            step = self.widths[rows].max()
            raise UnusableError(f"nearly all settings fall on one step of {step:.3g}, too coarse to show their SD")
        return float(information.mean())


def unround(rows: CueTrials, settings: Floats, observers: list[list[Ints]], method: Method) -> Unrounded:
    """`settings` is [row, axis], and `observers` has each one's rows in each condition."""
    found = Unrounded.as_recorded(settings)
    order = np.concatenate([cell for cells in observers for cell in cells])
    parts = [part for cells in observers for part in _parts(rows, cells)]
    for axis in range(settings.shape[1] if parts else 0):
        widths = rounding_widths(rows, settings[:, axis], rows.place[:, axis], order)
        for condition, own in parts:
            if not widths[own].any():
                continue
            fit = _Fit(rows, condition, own, settings, axis, widths[own], method)
            if fit.is_noticeable:
                moves, sd = fit.settle()
                found.settings[own, axis] += moves
                found.widths[own, axis], found.coarseness[own, axis] = widths[own], widths[own] / sd
    return found


def warn_of_coarse_steps(unrounded: Unrounded) -> None:
    """The published protocol takes settings as they were recorded."""
    widths = unrounded.widths[unrounded.coarseness > 1]
    if widths.size:
        warn(
            f"Some settings come in steps of {widths.max():.3g}, which is more than their SD. That inflates it, and "
            "the published protocol does not correct for it."
        )


def _parts(rows: CueTrials, cells: list[Ints]) -> list[tuple[int, Ints]]:
    """Give each condition with the rows that measure its SD, and again with those at each larger conflict."""
    parts = []
    for condition, cell in enumerate(cells):
        sizes = np.where(rows.measures_sigma[cell], 0, rows.conflict[cell])
        parts += [(condition, cell[sizes == size]) for size in np.unique(sizes)]
    return [(condition, own) for condition, own in parts if own.size >= MIN_TRIALS]


class _Fit:
    """The Gaussian of some settings on one axis."""

    def __init__(
        self, trials: CueTrials, condition: int, rows: Ints, settings: Floats, axis: int, widths: Floats, method: Method
    ) -> None:
        other_axes = np.delete(trials.place[rows], axis, axis=1)  # on which the bias may also depend
        offsets = np.column_stack([trials.offsets(condition, rows).reshape(rows.size, -1), other_axes])
        layout = Layout(offsets, trials.bias_group[rows])
        self._bias = Bias(settings[rows, axis], trials.place[rows, axis], layout, method.period, method.bias)
        self._widths = widths
        self._residuals, leverage = self._bias.fit(np.ones(rows.size, bool))
        self._has_residual = leverage < FULL_LEVERAGE
        self._to_equal_variances = 1 / np.sqrt(1 - leverage[self._has_residual])
        has_enough = self._has_residual.sum() >= MIN_TRIALS
        self._rough_sd = robust_sd(self._equalised(self._residuals)) if has_enough else np.inf

    @property
    def is_noticeable(self) -> bool:
        return bool(np.mean(self._widths**2) > (_NOTICEABLE_WIDTH * self._rough_sd) ** 2)

    def settle(self) -> tuple[Floats, float]:
        """Give how far each setting moves, and the SD."""
        quantiles = self._quantiles()
        moves = self._widths * (quantiles - 0.5)
        used, sd = np.ones(moves.size, bool), self._rough_sd
        for _ in range(_MOST_ROUNDS):
            residuals, _ = self._bias.fit(used, moves)
            n_fitted = used.sum()
            used = np.abs(residuals) <= DOUBTFUL_IN_MEDIANS * np.median(np.abs(self._equalised(residuals)))
            used |= self._bias.in_cells_without(used)
            variance, _ = _LIGHT_TRIMMING.variance(self._equalised(residuals)[used[self._has_residual]])
            sd, former_sd = max(np.sqrt(variance), _LEAST_SD * self._widths.min()), sd
            moves = _moves_within(residuals - moves, self._widths, sd, quantiles)
            change = abs(former_sd / sd - 1) * (self._widths.max() / sd) ** 2
            if change < _SETTLED and used.sum() == n_fitted:
                break
        return moves, sd

    def _equalised(self, residuals: Floats) -> Floats:
        return residuals[self._has_residual] * self._to_equal_variances

    def _quantiles(self) -> Floats:
        """Deal them out evenly over the residuals, so that they add little noise.

        The lowest and the highest residual get the same one, and so on inward, so that as many move in as out.
        """
        shuffled = np.random.default_rng(0).permutation(self._widths.size)  # parts the ties that share a mean
        alike = np.round(self._residuals / self._widths + np.pi, 4)  # π keeps simple fractions off the boundaries
        quantiles = np.empty(self._widths.size)
        ascending = np.lexsort([shuffled, alike])
        for width in np.unique(self._widths):
            own = ascending[self._widths[ascending] == width]
            rank = np.arange(own.size)
            quantiles[own] = evenly_spread(np.minimum(rank, rank[::-1]))
        return quantiles


def _moves_within(residuals: Floats, widths: Floats, sd: float, quantiles: Floats) -> Floats:
    """Give the moves from the intervals' middles, which lie at `residuals`, to the quantiles of a Gaussian in them."""
    reach = _FURTHEST * sd + widths / 2
    middles = np.clip(residuals, -reach, reach)
    below, above = ndtr((middles - widths / 2) / sd), ndtr((middles + widths / 2) / sd)
    return sd * ndtri(below + quantiles * (above - below)) - middles
