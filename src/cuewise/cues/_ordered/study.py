"""The steps that need every observer's ordered responses: their direction, their limits, and their blocks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cuewise._analysis.block_effects import BLOCK_PRIOR, NOISE_PRIOR, BetweenBlocks, BlockEffects
from cuewise._analysis.fitting import Unit
from cuewise._core.progress import Progress, Verbose
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns
from cuewise._table.trial_table import Ranks
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._experiment.varying_noise import VaryingNoise
from cuewise.cues._ordered.limits import set_aside_unmeasured_curves
from cuewise.cues._ordered.observer import Fitted, OrderedAnalysis
from cuewise.cues._result.assembly import Study
from cuewise.psychometric._ordered.counts import CLEAR_TREND, refuse_codes_that_do_not_follow, trend
from cuewise.psychometric._ordered.residuals import effects_on

_SHIFT, _LOG_SD = 0, 1
_FEWEST_IN_A_BLOCK = 15
_N_DRAWS = 2000


class Prepared(NamedTuple):
    study: Study
    observers: list[Unit]  # whose data are `Fitted`


def rising(rows: CueTrials, ranks: Ranks) -> Ranks:
    """Reverse the scale if the responses fall as the stimulus rises, in the study as a whole."""
    refuse_codes_that_do_not_follow(rows, ranks, rows.place[:, 0])
    cells = [cell for own in rows.cells() for cell in own.values()]
    trends = [trend(rows.place[cell, 0], ranks.of_row[cell], rows.counts[cell]) for cell in cells]
    falls = sum(trends) < -CLEAR_TREND * np.sqrt(len(trends))  # Stouffer's combination
    return ranks.mirrored() if falls else ranks


def fit_everyone(analysis: OrderedAnalysis, observers: list[Unit], verbose: Verbose) -> list[Fitted]:
    fits = []
    with single_threaded_blas(), Progress(len(observers), "Curves", verbose) as progress:
        for unit in observers:
            fits.append(analysis.fit(unit.data))
            progress.update(1)
    return fits


def prepare(
    analysis: OrderedAnalysis, observers: list[Unit], fits: list[Fitted], block: Columns | None, *, blocks_vary: bool
) -> Prepared:
    """Complete the fits, and give what `analyse` takes."""
    set_aside_unmeasured_curves(fits)
    noise = _variation_between_blocks(analysis, fits, block) if blocks_vary else None
    study = Study(analysis.trials.design, analysis.protocol, analysis.measure, noise)
    return Prepared(study, [unit._replace(data=fitted) for unit, fitted in zip(observers, fits, strict=True)])


def _variation_between_blocks(
    analysis: OrderedAnalysis, fits: list[Fitted], block: Columns | None
) -> VaryingNoise | None:
    """Give how the SDs vary between blocks, and widen the PSEs' intervals by how those do."""
    trials = analysis.trials
    partitions = [one for one in trials.partitions(block, _FEWEST_IN_A_BLOCK) if one[0] is not None]
    if not partitions:
        return None
    unsteadiness = np.inf if trials.bias_group[trials.kept].any() else -np.inf
    candidates = []
    for columns, codes in partitions:
        effects = list(_block_effects(analysis, fits, codes, _LOG_SD))
        candidates.append((VaryingNoise(columns, BetweenBlocks.of(effects, NOISE_PRIOR, unsteadiness)), codes))
    noise, codes = max(candidates, key=lambda one: one[0].log_sigmas.excess.log_bayes_factor)

    if analysis.has_pse:
        shifts = BetweenBlocks.of(list(_block_effects(analysis, fits, codes, _SHIFT)), BLOCK_PRIOR)
        confidence = analysis.protocol.confidence
        for place, fitted in enumerate(fits):
            rng = np.random.default_rng(0)  # so that the intervals involve no chance
            errors = shifts.errors_of_means(place, confidence, _N_DRAWS, rng, trials.design.order)
            fitted.pse_margins = dict(enumerate(_unit(fitted) * np.quantile(np.abs(errors), confidence, axis=1)))
    return noise


def _block_effects(analysis: OrderedAnalysis, fits: list[Fitted], codes: Ints, kind: int) -> Iterator[BlockEffects]:
    """Yield each observer's log SDs by block, or their whole shifts in SDs of their mean curve."""
    for fitted in fits:
        blocks = np.unique(codes[np.concatenate(fitted.cells)])
        steps: list[Floats | None] = [None] * len(fitted.cells)
        for condition, curve in fitted.curves.items():
            rows = curve.tally.rows
            ranks, trials = analysis.ranks.of_row[rows], analysis.trials.counts[rows]
            block = blocks.searchsorted(codes[rows])
            steps[condition] = curve.block_steps(
                block, blocks.size, ranks, trials, _unit(fitted), with_shifts=kind == _LOG_SD
            )
        yield effects_on(kind, steps, max(blocks.size, 1))


def _unit(fitted: Fitted) -> float:
    return float(np.mean([curve.sd for curve in fitted.curves.values()] or 1))
