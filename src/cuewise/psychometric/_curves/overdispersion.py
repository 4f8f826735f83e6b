"""The default allowance for counts that vary more than binomial ones do.

The curves are first fitted as binomial. Their residuals then show three kinds of variation, each with its remedy.

1. Blocks shift along the stimulus axis, which flattens the curve through them all. The shifts are taken out.
2. Cells scatter about their block's curve. Their trials then count for less, as in a quasi-likelihood.
3. The blocks that were run are a sample of the observer's, so their mean shift and stretch are errors in the curve.
   Those are added to its draws.

Each is weighed over the whole study by `Excess`. An observer who is hardly touched by the first two is not refitted.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cuewise._analysis.block_effects import BLOCK_PRIOR, BetweenBlocks, BlockEffects, merged_nearby
from cuewise._analysis.tables import with_interval
from cuewise._core.progress import Progress, Verbose
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats
from cuewise.psychometric._curves.data import Partition
from cuewise.psychometric._curves.fit import BlockErrors, Curve, FitOptions, integrate_together
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.data import in_spans
from cuewise.psychometric._engine.posterior import N_DRAWS
from cuewise.psychometric._engine.residuals import FEWEST_LEVELS, SHIFT, STRETCH, Residuals, Scatter, dispersions

_ROUNDING = 0.03  # of a shifted stimulus, in widths of the curve. It lets cells merge, and adds 0.04% to the scale
_LOG_ODDS_OF_SAME_UNITS = np.log(10)  # in an observer's conditions, before the data
_PRIOR = BLOCK_PRIOR._replace(odds=1.5)  # a pair of curves gives few degrees of freedom, which lower these odds


class _Cells(NamedTuple):
    """A curve's cells. `x` is in its spans, on the axis along which it rises."""

    x: Floats
    trials: Floats
    successes: Floats
    block: Any
    shift: Floats  # that has been taken out of `x`, in spans


class _Observer:
    """An observer's fitted curves, and their residuals in one partition's blocks."""

    def __init__(self, curves: list[Curve], cells: list[_Cells], options: FitOptions) -> None:
        self.curves, self.cells, self.options = curves, cells, options
        self.residuals = [self._residuals(curve, own) for curve, own in zip(curves, cells, strict=True)]
        self.scatter = Scatter.total([own.scatter for own in self.residuals])
        self.blocks = np.unique(np.concatenate([own.blocks for own in self.residuals]))

    def _residuals(self, curve: Curve, cells: _Cells) -> Residuals:
        """Give the residuals about a curve. The blocks' shifts include any that were taken out."""
        model = self.options.model
        midpoint, scale, guess, lapse = curve.typical
        z = model.function.middle + (cells.x - midpoint) / scale
        p = np.clip(model.probability(z, guess, lapse), 1e-9, 1 - 1e-9)
        _, asymptotes = model.asymptotes(guess)
        p_by_z = asymptotes.scale(lapse) * model.function.density(z)
        found = Residuals.of(z, p, p_by_z, cells.trials, cells.successes, cells.block)
        _, first_cells = np.unique(cells.block, return_index=True)
        found.effects[SHIFT] += cells.shift[first_cells] / scale
        return found

    def relative_scales(self) -> Floats:
        """Give each curve's scale in the stimulus's units, over that of the observer's median curve."""
        scales = np.array([curve.typical[1] * np.ptp(curve.ends) for curve in self.curves])
        return scales / np.median(scales)

    def effects(self, kind: int, dispersion: float) -> BlockEffects:
        estimates, precisions = np.zeros((2, self.blocks.size, len(self.curves)))
        for index, (curve, own) in enumerate(zip(self.curves, self.residuals, strict=True)):
            places = self.blocks.searchsorted(own.blocks)
            estimates[places, index] = own.effects[kind] * (curve.sign if kind == SHIFT else 1)
            precisions[places, index] = own.precisions[kind]
        return BlockEffects(estimates, precisions).with_dispersion(dispersion)

    def without_shifts(self, shifts: Floats) -> "_Observer":
        """Refit the curves with `shifts`, [block, curve], taken out of their stimuli."""
        aligned = []
        for curve, cells, own in zip(self.curves, self.cells, shifts.T, strict=True):
            _, scale, _, _ = curve.typical
            shift = curve.sign * scale * own[self.blocks.searchsorted(cells.block)]
            aligned.append(cells._replace(x=cells.x - shift, shift=shift))
        _refit(self.curves, aligned, 0.0, self.options)
        return _Observer(self.curves, aligned, self.options)


class _Study:
    """The evidence of all observers on each kind of variation."""

    def __init__(self, observers: list[_Observer], confidence: float) -> None:
        self.observers = observers
        self.within, self.dispersions = dispersions([one.scatter for one in observers], confidence)

        pairs = list(zip(observers, self.dispersions, strict=True))
        shifts = [one.effects(SHIFT, dispersion) for one, dispersion in pairs]
        stretches = [one.effects(STRETCH, dispersion) for one, dispersion in pairs]
        unsteadiness = self.within.log_bayes_factor
        self.units, self.shifts = _shifts(shifts, observers, unsteadiness)
        self.stretches = BetweenBlocks.of(stretches, _PRIOR, unsteadiness + self.shifts.excess.log_bayes_factor)

    @property
    def log_bayes_factor(self) -> float:
        return sum(excess.log_bayes_factor for excess in [self.within, self.shifts.excess, self.stretches.excess])


def _shifts(
    in_scales: list[BlockEffects], observers: list[_Observer], unsteadiness: float
) -> tuple[list[Floats], BetweenBlocks]:
    """Give the factor from each curve's scales to the unit in which its shifts are like the others', and the shifts.

    A constant error is alike in the stimulus's units. But conditions can have different units, and the data then show
    that their shifts are alike in their own scales.
    """
    units = [one.relative_scales() for one in observers]
    in_stimulus_units = [own.times(unit) for own, unit in zip(in_scales, units, strict=True)]
    in_stimulus = BetweenBlocks.of(in_stimulus_units, _PRIOR, unsteadiness)
    if any(own.df and own.estimates.shape[1] > 1 for own in in_scales):
        in_own = BetweenBlocks.of(in_scales, _PRIOR, unsteadiness)
        if in_own.excess.log_bayes_factor > in_stimulus.excess.log_bayes_factor + _LOG_ODDS_OF_SAME_UNITS:
            return [np.ones(unit.size) for unit in units], in_own
    return units, in_stimulus


def allow_for_overdispersion(
    curves: list[list[Curve]],
    partitions: list[Partition],
    stretches: list[Partition],
    options: FitOptions,
    verbose: Verbose,
) -> Any:
    """Refit and widen each observer's fitted `curves` in place. Give the columns of the blocks, if any were used.

    Of several partitions, the one with the most evidence of variation is used. The `stretches` of time are no
    sample of the observer's sessions, so they are used only if the curves clearly shift between them.
    """
    _, low, high = options.quantile_levels
    confidence = high - low
    with single_threaded_blas():
        studies = [_Study(_observers(curves, partition, options), confidence) for partition in partitions]
        for partition in stretches:
            in_time = _Study(_observers(curves, partition, options), confidence)
            if in_time.shifts.who_clearly_varies():
                partitions, studies = [*partitions, partition], [*studies, in_time]
        best = int(np.argmax([study.log_bayes_factor for study in studies]))
        study = _align(studies[best], confidence, verbose)
        _temper(study, options, verbose)
        _add_errors_of_blocks(study, confidence, options)
    has_blocks = any(own.df for own in study.shifts.effects)
    return partitions[best].columns if has_blocks else None


def _observers(curves: list[list[Curve]], partition: Partition, options: FitOptions) -> list[_Observer]:
    pairs = [(own, counts) for own, counts in zip(curves, partition.counts, strict=True) if own]
    cells = [[_cells(curve, counts[curve.condition]) for curve in own] for own, counts in pairs]

    every_curve = [one for own in cells for one in own]
    n_levels = sum(np.unique(one.block + 1j * one.x).size for one in every_curve)
    n_blocks = sum(np.unique(one.block).size for one in every_curve)
    if n_levels < FEWEST_LEVELS * n_blocks:
        cells = [[one._replace(block=0 * one.block) for one in own] for own in cells]
    return [_Observer(own, own_cells, options) for (own, _), own_cells in zip(pairs, cells, strict=True)]


def _cells(curve: Curve, counts: Floats) -> _Cells:
    levels, trials, successes, block = counts
    x = in_spans(curve.sign * levels, curve.ends)
    return _Cells(x, trials, successes, block.astype(np.intp), np.zeros(x.size))


def _align(study: _Study, confidence: float, verbose: Verbose) -> _Study:
    """Take out the shifts of the observers who clearly have them, and weigh the evidence again."""
    shifted = study.shifts.who_clearly_varies()
    if not shifted:
        return study
    observers = list(study.observers)
    with Progress(len(shifted), "Shifts", verbose) as progress:
        for place in shifted:
            observers[place] = observers[place].without_shifts(study.shifts.shrunk(place) / study.units[place])
            progress.update(1)
    return _Study(observers, confidence)


def _temper(study: _Study, options: FitOptions, verbose: Verbose) -> None:
    """Refit the observers whose cells scatter, and give everyone's overdispersion."""
    scattered = np.flatnonzero(study.dispersions > 1).tolist()
    if scattered:
        with Progress(len(scattered), "Overdispersion", verbose) as progress:
            for place in scattered:
                one = study.observers[place]
                _refit(one.curves, one.cells, float(one.scatter.correlation(study.dispersions[place])), options)
                progress.update(1)
    for place, one in enumerate(study.observers):
        eta = np.sqrt(one.scatter.correlation(study.within.quantiles(place, options.quantile_levels)))
        for curve in one.curves:
            curve.variation |= with_interval("overdispersion", eta)
            curve.estimates |= curve.variation


def _refit(curves: list[Curve], cells: list[_Cells], correlation: float, options: FitOptions) -> None:
    """Fit the curves to these cells, whose trials have this `correlation`. The priors stay as they were."""
    for curve, own in zip(curves, cells, strict=True):
        assert curve.data is not None
        x = own.x
        if own.shift.any():
            _, scale, _, _ = curve.typical
            step = _ROUNDING * scale * options.model.function.width
            x = merged_nearby(x, own.trials, step)
        worth = 1 / (1 + (own.trials - 1) * correlation)  # of each of a cell's trials
        merged = Counts.of(x, worth * own.trials, worth * own.successes)
        if merged.levels.size > 1:
            curve.data = replace(curve.data, cells=np.array([merged.levels, merged.trials, merged.successes]))
    integrate_together(curves, options)


def _add_errors_of_blocks(study: _Study, confidence: float, options: FitOptions) -> None:
    for place, one in enumerate(study.observers):
        if not study.shifts.effects[place].df:
            continue
        rng = np.random.default_rng(0)  # so that estimates involve no chance
        units = study.units[place][:, None]
        shifts = study.shifts.errors_of_means(place, confidence, N_DRAWS, rng) / units
        stretches = study.stretches.errors_of_means(place, confidence, N_DRAWS, rng)
        shift_sds = study.shifts.sd_quantiles(place, options.quantile_levels) / units
        by_curve = zip(one.curves, one.residuals, shifts, stretches, shift_sds, strict=True)
        for curve, residuals, shift, stretch, shift_sd in by_curve:
            _, scale, _, _ = curve.typical
            curve.variation |= with_interval("shift_sd", shift_sd * scale * np.ptp(curve.ends))
            curve.estimates |= curve.variation
            if shift.any() or stretch.any():
                pivot = residuals.pivot - options.model.function.middle
                curve.widen(BlockErrors(curve.sign * scale * shift, stretch, pivot), options)
