"""Bootstrap intervals on a combiner's weights, reliabilities and correlations."""

from collections.abc import Callable, Hashable
from itertools import combinations

import numpy as np
import pandas as pd

from cuewise._core import checks, seeding
from cuewise._core.typing import Floats, RandomState
from cuewise.cues._combiner import resampling
from cuewise.cues._combiner.sample import Sample


class Quantities:
    """The rows of the table: each weight, each reliability, any correlations, and the combined reliability."""

    def __init__(self, names: list[Hashable], correlated: bool) -> None:
        self.labels: list[tuple[str, Hashable]] = [("weight", name) for name in names]
        self.labels += [("reliability", name) for name in names]
        self.first_correlation = len(self.labels)
        if correlated:
            self.labels += [("correlation", pair) for pair in combinations(names, 2)]
        self.labels.append(("combined_reliability", None))

        # These index the listed correlations in a [cue, cue] matrix.
        self.pairs = np.triu_indices(len(names) if correlated else 0, 1)

    def in_order(self, weights: Floats, reliabilities: Floats, correlation: Floats, combined: float) -> Floats:
        """Give one fit's value for each row."""
        return np.hstack([weights, reliabilities, correlation[self.pairs], combined])


def refitted_values(
    quantities: Quantities,
    refit: Callable[[Sample], Floats],
    sample: Sample,
    n_resamples: int,
    random_state: RandomState,
) -> Floats:
    """Give what `refit` finds in each resample, as [resample, quantity]."""
    n_quantities = len(quantities.labels)
    checks.fits_in_memory("The resampled values", n_resamples * n_quantities, "Lower n_resamples.")
    draws = np.empty((n_resamples, n_quantities))
    resamples = resampling.resamples(sample, n_resamples, seeding.generator(random_state))
    for draw, resample in zip(draws, resamples, strict=True):
        try:
            draw[:] = refit(resample)
        except ValueError as error:
            raise ValueError(f"There are too few rows to bootstrap. In one resample: {error}") from None
    return draws


def as_table(
    quantities: Quantities, estimates: Floats, draws: Floats, sample: Sample, levels: tuple[float, float]
) -> pd.DataFrame:
    """Give each quantity's estimate, with an interval from its resampled `draws`, [resample, quantity]."""
    wider_levels = resampling.expanded_levels(levels, resampling.n_units(sample))
    low, high = np.quantile(draws, wider_levels, axis=0)

    # A fitted reliability flatters, and a resample's flatters again. Reflecting its interval about the estimate, on the
    # log scale, cancels the two.
    is_reliability = np.array([quantity.endswith("reliability") for quantity, _ in quantities.labels])
    fitted = estimates[is_reliability]
    reflected_low = fitted * (fitted / high[is_reliability])
    reflected_high = fitted * (fitted / low[is_reliability])
    low[is_reliability] = reflected_low
    high[is_reliability] = reflected_high

    # Nothing is known of the correlation of two cues that are never present together.
    is_never_together = sample.rows_together()[quantities.pairs] == 0
    unknown = quantities.first_correlation + np.flatnonzero(is_never_together)
    estimates = estimates.copy()
    estimates[unknown] = np.nan
    low[unknown] = -1
    high[unknown] = 1

    table = pd.DataFrame(quantities.labels, columns=["quantity", "cue"], dtype=object)
    return table.assign(estimate=estimates, low=low, high=high)
