"""An observer's noise may differ between blocks or sessions.

The blocks that were run are then a sample, and each condition's SD has an error beyond that of its trials. The part
that the conditions share cancels from the tests. The rest would be taken for a departure from the optimum.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cuewise._analysis.block_effects import NOISE_PRIOR, BetweenBlocks, BlockEffects
from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns
from cuewise.cues._experiment import like_trials
from cuewise.cues._experiment.design import Measurement
from cuewise.cues._experiment.trials import CueTrials

_FEWEST_SETTINGS = 8  # in a typical block, for its variance to be compared with the others'
_WILD = 6  # median absolute residuals, so that a slip cannot pass for a noisy block


class VaryingNoise(NamedTuple):
    columns: Columns | None  # of the blocks
    log_sigmas: BetweenBlocks
    has_shifts: bool = False  # whether the blocks' shifts were taken out of the stimuli

    def options(self) -> Row:
        return {"noise_by": self.columns, "shifts_taken_out": self.has_shifts}


def with_errors(measurement: Measurement, details: list[Row], errors: Floats, confidence: float) -> Measurement:
    """Add `errors` of the log SDs, [condition, simulation], to the simulations, and to any intervals in `details`."""
    factors = np.exp(-2 * np.clip(errors, -5, 5))  # of the reliabilities
    extra_margins = np.quantile(np.abs(np.log(factors)), confidence, axis=1)
    for row, reliability, extra in zip(details, measurement.reliability, extra_margins, strict=True):
        if "low" in row:
            below, above = np.hypot(np.log([row["low"] / reliability, row["high"] / reliability]), extra)
            row |= {"low": reliability * np.exp(-below), "high": reliability * np.exp(above)}
    return replace(measurement, simulate=lambda truth: measurement.simulate(truth) * factors)


def varying_noise_in_settings(rows: CueTrials, settings: Floats, block: Columns | None) -> VaryingNoise | None:
    """Compare the blocks' scatter of `settings`, [row, axis]. Give None if there are no blocks to compare."""
    partitions = [one for one in rows.partitions(block, _FEWEST_SETTINGS) if one[0] is not None]
    if not partitions:
        return None
    alike = like_trials.LikeTrials.of(rows)
    sizes, df = _relative_sizes(like_trials.errors(rows, settings), alike, rows.bias_group[rows.kept])
    df[~rows.measures_sigma[rows.kept]] = 0
    unsteadiness = np.inf if rows.bias_group[rows.kept].any() else -np.inf
    found = []
    for columns, codes in partitions:
        block_of_row = codes[rows.kept]
        if not alike.is_confounded_with(block_of_row):  # or noise that grows with the target would seem to vary
            effects = _block_effects(rows, sizes, df, alike.cell, block_of_row)
            found.append(VaryingNoise(columns, BetweenBlocks.of(effects, NOISE_PRIOR, unsteadiness)))
    return max(found, key=lambda one: one.log_sigmas.excess.log_bayes_factor, default=None)


def _relative_sizes(errors: Floats, alike: like_trials.LikeTrials, bias_group: Ints) -> tuple[Floats, Floats]:
    """Give the size of each row's residual over the mean in its cell, and its weight, which is 0 for a wild one."""
    group = like_trials.numbered(alike.group, bias_group)
    from_median = np.linalg.norm(errors - pd.DataFrame(errors).groupby(group).transform("median").to_numpy(), axis=1)
    typical = pd.Series(from_median).where(from_median > 0).groupby(alike.cell).transform("median").to_numpy()
    is_sound = from_median < _WILD * typical

    n_alike = np.maximum(np.bincount(group, is_sound), 1)[group]
    residuals = [axis - np.bincount(group, axis * is_sound)[group] / n_alike for axis in errors.T]
    df = is_sound * (1 - 1 / n_alike)
    sizes = np.linalg.norm(residuals, axis=0) / np.sqrt(np.maximum(df, 1e-9))
    mean_size = np.bincount(alike.cell, df * sizes) / np.maximum(np.bincount(alike.cell, df), 1e-9)
    return np.divide(sizes, mean_size[alike.cell], out=np.ones(df.size), where=df * mean_size[alike.cell] > 0), df


def _block_effects(rows: CueTrials, sizes: Floats, df: Floats, cell: Ints, block: Ints) -> list[BlockEffects]:
    """Give each observer's log SDs by block and condition, with errors from the sizes' own spread."""
    part = like_trials.numbered(cell, block)
    part_df = np.bincount(part, df)
    part_mean = np.maximum(np.bincount(part, df * sizes) / np.maximum(part_df, 1e-9), 0.05)
    # The spread within blocks allows for long tails. It starts as a few Gaussian errors' would be.
    deviations = df * (sizes / part_mean[part] - 1) ** 2
    df_within = np.bincount(cell, df * (1 - 1 / np.bincount(part)[part]))
    spread = (np.bincount(cell, deviations) + 4 * (np.pi / 2 - 1)) / (df_within + 4)

    _, first = np.unique(part, return_index=True)
    observer, condition = rows.observer[rows.kept][first], rows.condition[rows.kept][first]
    precision = part_df / spread[cell[first]]
    effects = []
    for own in np.split(np.argsort(observer), np.cumsum(np.bincount(observer, minlength=len(rows.observers)))[:-1]):
        blocks, place = np.unique(block[first[own]], return_inverse=True)
        estimates, precisions = np.zeros((2, blocks.size, len(rows.conditions)))
        estimates[place, condition[own]] = np.log(part_mean[own])
        precisions[place, condition[own]] = precision[own]
        effects.append(BlockEffects(estimates, precisions))
    return effects
