"""One observer's ordered responses in each condition, as curves along the stimulus.

Each condition has its own cutpoints. To shrink an estimate toward the middle is the same as to spread the cutpoints,
so only the ratio of the noise to the slope is measured. That is the SD, in the stimulus's units.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from cuewise._analysis.tables import Row, with_interval
from cuewise._core.errors import UnusableError
from cuewise._core.typing import Floats, Ints
from cuewise.cues._ordered.fits import INTERCEPT, SLOPE, Fits
from cuewise.cues._ordered.regression import CumulativeProbit
from cuewise.psychometric._engine.counts import MIN_TRIALS, Counts
from cuewise.psychometric._ordered import residuals
from cuewise.psychometric._ordered.counts import CLEAR_TREND, bins_of, proportion_rows, tally, trend
from cuewise.psychometric._ordered.model import Expansion

FLAT = "flat: the responses do not clearly follow the stimulus"
_CURVE_POINTS = 61


class Tally(NamedTuple):
    """A condition's responses, with the regression on its standardised stimuli and on any shifts."""

    model: CumulativeProbit
    levels: Floats  # each cell's stimulus
    centre: float
    unit: float
    rows: Ints  # of the user's table
    cell: Ints  # of each of those rows
    trend: float  # the z score with which the responses follow the stimulus

    @classmethod
    def of(cls, rows: Ints, stimuli: Floats, shifts: Floats, ranks: Ints, trials: Floats, n_responses: int) -> Self:
        """Every array has an entry for each of the `rows`."""
        if trials.sum() < MIN_TRIALS:
            raise UnusableError(f"fewer than {MIN_TRIALS} trials")
        if not np.ptp(stimuli):
            raise UnusableError("only one stimulus, and ordered responses need two or more")
        z = trend(stimuli, ranks, trials)
        if z < -CLEAR_TREND:
            raise UnusableError("reversed: the responses run against the other observers'")
        if z < CLEAR_TREND:
            raise UnusableError(FLAT)

        cells = Counts.of(stimuli, trials, trials, shifts)
        cell = cells.cell_of(stimuli, shifts)
        centre = float(np.average(stimuli, weights=trials))
        unit = float(np.average((stimuli - centre) ** 2, weights=trials) ** 0.5)
        terms = [np.ones(cells.levels.size), (cells.levels - centre) / unit]
        design = np.column_stack(terms if cells.shifts is None else [*terms, cells.shifts])
        if np.linalg.matrix_rank(design, rtol=1e-8) < design.shape[1]:
            raise UnusableError("the stimulus varies only along with the conflict or the constant error")
        counts = tally([cell, ranks], trials, (cells.levels.size, n_responses))
        return cls(CumulativeProbit.of(design, counts), cells.levels, centre, unit, rows, cell, z)

    @property
    def spacing(self) -> float:
        """The usual distance between neighbouring stimuli."""
        return float(np.median(np.diff(np.unique(self.levels))))


class Curve(NamedTuple):
    """A condition's fit."""

    tally: Tally
    fits: Fits
    place: int  # among the fits

    @property
    def theta(self) -> Floats:
        return self.fits.thetas[self.place]

    @property
    def sd(self) -> float:
        return float(self.tally.unit / self.theta[SLOPE])

    @property
    def log_sd_variance(self) -> float:
        return float(self.fits.own_covariance(self.place)[SLOPE, SLOPE] / self.theta[SLOPE] ** 2)

    @property
    def overlap(self) -> float:
        """The number of trials that bound the SD from below. Lapses do not count.

        A cutpoint may lie on any one stimulus, where the responses can then go either way however small the SD. So only
        responses on the wrong side of it at the other stimuli show an SD.
        """
        model, lapse = self.tally.model, self.fits.lapse
        attentive = model.counts * (1 - lapse / model.n_responses / model.probabilities(self.theta, lapse))
        _, level = np.unique(self._aligned_levels(), return_inverse=True)
        by_level = np.zeros((level.max() + 1, attentive.shape[1]))
        np.add.at(by_level, level, attentive)
        below = by_level.cumsum(axis=1)[:, :-1]  # [level, cutpoint]
        above = by_level.sum(axis=1, keepdims=True) - below
        too_high = above.cumsum(axis=0) - above  # at lower levels, were the cutpoint at this one
        too_low = below.sum(axis=0) - below.cumsum(axis=0)
        return float(np.min(too_high + too_low, axis=0).sum())

    def estimates(self, z: float, rng: np.random.Generator) -> Row:
        """Give the lapse rate, with a Wald interval of `z` standard errors in its logit, and the check of fit."""
        model, lapse = self.tally.model, self.fits.lapse
        margin = z * np.sqrt(self.fits.own_covariance(self.place)[-1, -1])
        row = with_interval("lapse", [lapse, *expit(logit(lapse) + np.array([-margin, margin]))])
        bins = bins_of(self._aligned_levels(), model.counts)
        deviance, p_value = residuals.goodness_of_fit(model.expansion(self.theta, lapse), model.counts, bins, rng)
        return row | {"deviance": deviance, "fit_p_value": p_value}

    def pse(self, z: float, further_margin: float) -> Row:
        """Give the stimulus at the middle of the scale: its middle boundary, or the centre of its middle response."""
        model, n_responses = self.tally.model, self.tally.model.n_responses
        below, above = model.cutpoint_below(n_responses // 2), model.cutpoint_below((n_responses + 1) // 2)
        if below is None or above is None:
            return with_interval("pse", [np.nan] * 3)
        gradient = (below + above) / 2
        gradient[INTERCEPT] = -1
        standardised = gradient @ self.theta / self.theta[SLOPE]
        gradient[SLOPE] = -standardised
        variance = gradient @ self.fits.own_covariance(self.place)[:-1, :-1] @ gradient
        margin = np.hypot(z * self.sd * np.sqrt(variance), further_margin)
        pse = self.tally.centre + self.tally.unit * standardised
        return with_interval("pse", [pse, pse - margin, pse + margin])

    def block_steps(
        self, block: Ints, n_blocks: int, ranks: Ints, trials: Floats, unit: float, *, with_shifts: bool
    ) -> Floats:
        """Give each block's shift in this `unit` of the stimulus, and its log SD, as `residuals.block_steps` does.

        The arrays have an entry for each of the tally's rows. Unless `with_shifts`, fitted shifts are residuals too.
        """
        model, theta = self.tally.model, self.theta.copy()
        if not with_shifts:
            theta[SLOPE + 1 : model.n_terms] = 0
        p, slopes = model.expansion(theta, self.fits.lapse)
        by_shift_and_log_sd = np.array([-slopes[INTERCEPT] * unit / self.sd, -np.tensordot(theta, slopes, 1)])
        counts = tally([block, self.tally.cell, ranks], trials, (n_blocks, len(p), model.n_responses))
        return residuals.block_steps(Expansion(p, by_shift_and_log_sd), counts[..., model.is_given])

    def proportion_rows(self, responses: Sequence[Any]) -> list[Row]:
        return proportion_rows(self._aligned_levels(), self.tally.model.counts, self._given(responses))

    def curve_rows(self, responses: Sequence[Any], z: float) -> list[Row]:
        """Give points along each response's curve, with a band of `z` standard errors in log odds."""
        levels = self._aligned_levels()
        stimuli = np.linspace(levels.min(), levels.max(), _CURVE_POINTS)
        design = np.zeros((stimuli.size, self.tally.model.n_terms))
        design[:, INTERCEPT], design[:, SLOPE] = 1, (stimuli - self.tally.centre) / self.tally.unit
        p, slopes = self.fits.expansion(self.tally.model.at(design), self.theta)
        p = np.clip(p, 1e-12, 1 - 1e-12)
        variance = np.sum(np.tensordot(self.fits.own_covariance(self.place), slopes, 1) * slopes, axis=0)
        margin = z * np.sqrt(np.maximum(variance, 0)) / (p * (1 - p))
        bands = np.dstack([p, expit(logit(p) - margin), expit(logit(p) + margin)]).swapaxes(0, 1)
        return [
            {"response": response, "stimulus": stimulus, "fitted": fitted, "low": low, "high": high}
            for response, band in zip(self._given(responses), bands.tolist(), strict=True)
            for stimulus, (fitted, low, high) in zip(stimuli, band, strict=True)
        ]

    def _given(self, responses: Sequence[Any]) -> list[Any]:
        return list(compress(responses, self.tally.model.is_given))

    def _aligned_levels(self) -> Floats:
        """Give each cell's stimulus, moved by its own shift so that all lie along one curve."""
        shifts = slice(SLOPE + 1, self.tally.model.n_terms)
        return self.tally.levels + self.tally.model.design[:, shifts] @ self.theta[shifts] * self.sd


def fit_together(tallies: dict[int, Tally], lapse: float | None) -> dict[int, Curve]:
    """Fit conditions that share a lapse rate. Any whose curve does not rise is left out."""
    if not tallies:
        return {}
    fits = Fits([own.model for own in tallies.values()], lapse)
    curves = {key: Curve(own, fits, place) for place, (key, own) in enumerate(tallies.items())}
    rising = {key: curve.tally for key, curve in curves.items() if curve.theta[SLOPE] > 0}
    return curves if len(rising) == len(curves) else fit_together(rising, lapse)
