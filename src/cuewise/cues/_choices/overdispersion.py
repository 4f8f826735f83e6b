"""The allowance for choices that vary more than binomial counts do, from the residuals about a first fit.

The kinds of variation, and their remedies, are those of `psychometric/_curves/overdispersion.py`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cuewise._analysis.block_effects import BLOCK_PRIOR, NOISE_PRIOR, BetweenBlocks, BlockEffects, merged_nearby
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns
from cuewise.cues._choices.curves import Curves
from cuewise.cues._choices.observer import ChoicesAnalysis
from cuewise.cues._experiment.varying_noise import VaryingNoise
from cuewise.psychometric._engine.residuals import FEWEST_LEVELS, SHIFT, STRETCH, Residuals, Scatter, dispersions

_N_DRAWS = 2000
_ROUNDING = 0.1  # of a shifted stimulus, in SDs of the curve. It lets cells merge, and adds 0.04% to the SD


class _Curve(NamedTuple):
    condition: int
    fit: Curves
    place: int  # in that fit
    rows: Ints
    cell: Ints  # of each row, among the curve's counts

    @property
    def sd(self) -> float:
        return float(self.fit.scale[self.place] / self.fit.slope[self.place])

    def fitted_shifts(self, stimuli: Floats) -> Floats:
        """Give each row's own PSE in the fit, from its stimulus as it was shown."""
        z = self.fit.model.probit(self.fit.parameters)[self.fit.model.starts[self.place] + self.cell]
        return stimuli - z * self.sd


class _Study:
    """The evidence of all observers on each kind of variation, in one partition's blocks."""

    def __init__(self, analysis: ChoicesAnalysis, curves: list[list[_Curve]], columns: Columns | None, block: Ints):
        self.analysis, self.columns, self.block = analysis, columns, block
        every_curve = [curve for own in curves for curve in own]
        n_levels = sum(np.unique(block[curve.rows] + 1j * curve.cell).size for curve in every_curve)
        n_blocks = sum(np.unique(block[curve.rows]).size for curve in every_curve)
        self._blocks_have_curves = bool(analysis.guess) or n_levels >= FEWEST_LEVELS * n_blocks

        residuals = [[self._residuals(curve) for curve in own] for own in curves]
        scatters = [Scatter.total([one.scatter for one in own]) for own in residuals]
        self.within, self.dispersions = dispersions(scatters, analysis.protocol.confidence)

        self.blocks = [np.unique(block[np.concatenate([c.rows for c in own])]) if own else block[:1] for own in curves]
        self._everyone = list(zip(curves, residuals, self.blocks, self.dispersions, strict=True))
        self.shifts = BetweenBlocks.of([self._effects(SHIFT, *one) for one in self._everyone], BLOCK_PRIOR)
        has_own_biases = analysis.trials.bias_group[analysis.trials.kept].any()
        unsteadiness = np.inf if has_own_biases else self.within.log_bayes_factor + self.shifts.excess.log_bayes_factor
        stretches = [self._effects(STRETCH, *one) for one in self._everyone]
        self.stretches = BetweenBlocks.of(stretches, NOISE_PRIOR, unsteadiness)

    @property
    def log_bayes_factor(self) -> float:
        return sum(excess.log_bayes_factor for excess in [self.within, self.shifts.excess, self.stretches.excess])

    def pse_margins(self) -> Floats:
        """Give how far each row's PSE may lie from the observer's in the long run, since the blocks are a sample."""
        trials, protocol = self.analysis.trials, self.analysis.protocol
        effects = []
        for (curves, _, blocks, _), left_over in zip(self._everyone, self.shifts.effects, strict=True):
            estimates = left_over.estimates.copy()
            for curve in curves:
                place = blocks.searchsorted(self.block[curve.rows])
                n = trials.counts[curve.rows]
                totals = np.bincount(place, n * curve.fitted_shifts(trials.place[curve.rows, 0]), blocks.size)
                fitted = totals / np.maximum(np.bincount(place, n, blocks.size), 1)
                estimates[:, curve.condition] += fitted / _mean_sd(curves)
            effects.append(left_over._replace(estimates=estimates))

        whole_shifts, margins = BetweenBlocks.of(effects, BLOCK_PRIOR), np.zeros(len(trials.table))
        for observer, (curves, *_) in enumerate(self._everyone):
            rng = np.random.default_rng(0)  # so that the intervals involve no chance
            errors = whole_shifts.errors_of_means(observer, protocol.confidence, _N_DRAWS, rng, trials.design.order)
            for curve in curves:
                margin = np.quantile(np.abs(errors[curve.condition]), protocol.confidence)
                margins[curve.rows] = margin * _mean_sd(curves)
        return margins

    def _residuals(self, curve: _Curve) -> Residuals:
        """Divide a curve's counts by block, or keep its rows apart if they are counts already."""
        trials, successes = self.analysis.trials.counts[curve.rows], self.analysis.successes[curve.rows]
        block = self.block[curve.rows]
        key = np.arange(trials.size) if trials.max() > 1 else block * (curve.cell.max() + 1) + curve.cell
        _, first, part = np.unique(key, return_index=True, return_inverse=True)
        own_block = block[first] if self._blocks_have_curves else np.full(first.size, block.min())
        totals = [np.bincount(part, values).astype(float) for values in (trials, successes)]
        return curve.fit.residuals(curve.place, curve.cell[first], totals[0], totals[1], own_block)

    def _effects(
        self, kind: int, curves: list[_Curve], residuals: list[Residuals], blocks: Ints, dispersion: float
    ) -> BlockEffects:
        """A constant error is alike in the stimulus's units, so shifts are all in SDs of the observer's mean curve."""
        estimates, precisions = np.zeros((2, blocks.size, len(self.analysis.trials.conditions)))
        for curve, own in zip(curves, residuals, strict=True):
            unit = curve.sd / _mean_sd(curves) if kind == SHIFT else 1
            places = blocks.searchsorted(own.blocks)
            estimates[places, curve.condition] = own.effects[kind] * unit
            precisions[places, curve.condition] = own.precisions[kind] / unit**2
        return BlockEffects(estimates, precisions).with_dispersion(dispersion)


def allow_for_overdispersion(
    analysis: ChoicesAnalysis, observers: list[list[Ints]], bias_by: Columns | None
) -> tuple[ChoicesAnalysis, VaryingNoise]:
    """Give the analysis with everyone's dispersion in place, and how their SDs vary between blocks.

    `observers` has each one's rows in each condition. If the user gave `bias_by`, no further shifts are taken out.
    """
    trials = analysis.trials
    curves = [_fitted_curves(analysis, cells) for cells in observers]
    if (usual_bias := _bias_of_frequent_lapses(curves)) is not None:
        analysis = replace(analysis, usual_bias=usual_bias)
        curves = [_fitted_curves(analysis, cells) for cells in observers]
    study = max((_Study(analysis, curves, *one) for one in trials.partitions()), key=lambda one: one.log_bayes_factor)

    shifted = study.shifts.who_clearly_varies() if bias_by is None else []
    if shifted:
        levels = analysis.levels.copy()
        for observer in shifted:
            shifts = study.shifts.shrunk(observer) * _mean_sd(curves[observer])
            for curve in curves[observer]:
                shift = shifts[study.blocks[observer].searchsorted(study.block[curve.rows]), curve.condition]
                aligned = levels[curve.rows] - shift
                levels[curve.rows] = merged_nearby(aligned, trials.counts[curve.rows], _ROUNDING * curve.sd)
        analysis = replace(analysis, levels=levels)
        curves = [_fitted_curves(analysis, cells) for cells in observers]
        study = _Study(analysis, curves, study.columns, study.block)

    analysis = replace(analysis, dispersion=study.dispersions[trials.observer])
    if bias_by is not False and study.columns is not None:
        analysis = replace(analysis, pse_margin=study.pse_margins())
    return analysis, VaryingNoise(study.columns, study.stretches, has_shifts=bool(shifted))


def _fitted_curves(analysis: ChoicesAnalysis, cells: list[Ints]) -> list[_Curve]:
    counts, fits, _ = analysis.fit(cells)
    curves = []
    for conditions, fit in fits:
        for place, condition in enumerate(conditions):
            rows = analysis.trials.for_sigma(cells[condition])
            cell = counts[condition].cell_of(analysis.levels[rows], analysis.shifts(condition, rows))
            curves.append(_Curve(condition, fit, place, rows, cell))
    return curves


def _bias_of_frequent_lapses(curves: list[list[_Curve]]) -> float | None:
    """Give the lapses' typical bias if most observers lapse often.

    One observer's frequent lapses can pass for a flatter curve. If the others have them too, they are likelier.
    """
    models = [own[0].fit.model for own in curves if own]
    biases = [model.lapse_bias for model in models if model.is_freed]
    return float(np.median(biases)) if len(biases) > max(1, len(models) / 2) else None


def _mean_sd(curves: list[_Curve]) -> float:
    return float(np.mean([curve.sd for curve in curves]))
