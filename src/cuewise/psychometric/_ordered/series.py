"""Fit a scale to each observer's responses in each condition, allowing for how their blocks differ.

As for two responses, clear shifts between blocks are taken out, since they would flatten the fit. The blocks that were
run are a sample, so the error of each parameter's mean over them is added to its draws.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from cuewise._analysis.block_effects import BLOCK_PRIOR, BetweenBlocks, BlockEffects
from cuewise._analysis.tables import Row
from cuewise._core.progress import Progress, Verbose
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns
from cuewise.psychometric._ordered import residuals
from cuewise.psychometric._ordered.counts import bins_of, tally
from cuewise.psychometric._ordered.posterior import N_DRAWS, Draws, Profile
from cuewise.psychometric._ordered.scales import CENTRE, Scale

_MOST_RESPONSES = 24  # beyond which importance sampling could not follow the posterior
_SHIFT_PRIOR = BLOCK_PRIOR._replace(odds=5.0)  # one series gives few degrees of freedom, which lower these odds


def require_few_responses(n_responses: int) -> None:
    if n_responses > _MOST_RESPONSES:
        raise ValueError(
            f"The scale has {n_responses} responses, and the limit is {_MOST_RESPONSES}. Put them into fewer bins, "
            "such as six or eight, which loses little."
        )


class Series:
    """One observer's trials in one condition. `rows` are their places in the table, and the other arrays go with them.

    `make_model` takes each cell's stimulus and shift, and the number of responses.
    """

    profile: Profile
    place: int  # in the profile
    draws: Draws
    of_choice: "Series | None" = None  # the same trials, divided at the middle of an even number of responses

    def __init__(
        self,
        labels: Row,
        rows: Ints,
        x: Floats,
        ranks: Ints,
        trials: Floats,
        make_model: Callable[[Floats, Floats, int], Scale],
        n_responses: int,
    ) -> None:
        self.labels, self.rows, self.x, self.ranks, self.trials = labels, rows, x, ranks, trials
        self._make_model, self.n_responses = make_model, n_responses
        self.shift_by(np.zeros(x.size))

    def shift_by(self, shift: Floats) -> None:
        """Count the responses, with each row's cutpoints moved by its `shift`."""
        self.shift = shift
        cells, self.cell = np.unique(self.x + 1j * shift, return_inverse=True)
        self.model = self._make_model(cells.real, cells.imag, self.n_responses)
        self.counts = tally([self.cell, self.ranks], self.trials, (cells.size, self.n_responses))

    def divided_at_middle(self) -> "Series":
        choices = (self.ranks >= self.n_responses // 2).astype(np.intp)
        return Series(self.labels, self.rows, self.x, choices, self.trials, self._make_model, 2)

    def block_steps(self, block: Ints, n_blocks: int) -> Floats:
        """Give `residuals.block_steps`, with any shifts that were taken out put back."""
        counts = tally([block, self.cell, self.ranks], self.trials, (n_blocks, *self.counts.shape))
        steps = residuals.block_steps(self.model.expansion(*self.profile.likeliest(self.place)), counts)
        steps[0, CENTRE] += np.bincount(block, self.shift, n_blocks) / np.maximum(np.bincount(block, None, n_blocks), 1)
        return steps

    def check_of_fit(self, rng: np.random.Generator) -> Row:
        expansion = self.model.expansion(*self.profile.likeliest(self.place))
        deviance, p_value = residuals.goodness_of_fit(expansion, self.counts, bins_of(self.model.x, self.counts), rng)
        return {"deviance": deviance, "fit_p_value": p_value}


class _Blocks(NamedTuple):
    """How each parameter varies between one partition's blocks."""

    columns: Columns
    codes: Ints
    by_parameter: list[BetweenBlocks]

    @classmethod
    def of(cls, observers: list[list[Series]], columns: Columns, codes: Ints) -> "_Blocks":
        by_observer = []
        for own in observers:
            n_blocks, blocks = _numbered_blocks(own, codes)
            steps: list[Any] = [series.block_steps(block, n_blocks) for series, block in zip(own, blocks, strict=True)]
            n_parameters = steps[0].shape[1]
            by_observer.append([residuals.effects_on(place, steps, n_blocks) for place in range(n_parameters)])
        effects: list[list[BlockEffects]] = [list(own) for own in zip(*by_observer, strict=True)]
        shifts = BetweenBlocks.of(effects[CENTRE], _SHIFT_PRIOR)
        others = [BetweenBlocks.of(own, BLOCK_PRIOR, shifts.excess.log_bayes_factor) for own in effects[CENTRE + 1 :]]
        return cls(columns, codes, [shifts, *others])

    @property
    def log_bayes_factor(self) -> float:
        return sum(own.excess.log_bayes_factor for own in self.by_parameter)


def fit_series(
    observers: list[list[Series]],
    lapse: str | float,
    partitions: list[tuple[Columns | None, Ints]],
    confidence: float,
    verbose: Verbose,
) -> Columns | None:
    """Give each observer's series their draws, in place. Give the columns of the blocks, if any were used.

    Of several partitions, the one with the most evidence of variation is used. Four or more responses that have a
    middle boundary are also fitted as the choice there, which noise in confidence does not touch.
    """
    observers = [own for own in observers if own]
    if not observers:
        return None
    n_responses = observers[0][0].n_responses
    if n_responses > 2 and n_responses % 2 == 0:
        choices = [[series.divided_at_middle() for series in own] for own in observers]
        fit_series(choices, lapse, partitions, confidence, verbose)
        for series, of_choice in zip(chain(*observers), chain(*choices), strict=True):
            series.of_choice = of_choice

    with single_threaded_blas(), Progress(2 * len(observers), "Observers", verbose) as progress:
        for own in observers:
            _find_modes(own, lapse)
            progress.update(1)
        candidates = [_Blocks.of(observers, columns, codes) for columns, codes in partitions if columns is not None]
        blocks = max(candidates, key=lambda one: one.log_bayes_factor, default=None)
        if blocks is not None:
            blocks = _without_shifts(observers, blocks, lapse)
        for place, own in enumerate(observers):
            for series in own:
                series.draws = series.profile.draws(series.place, series.model, series.counts)
            if blocks is not None:
                _add_errors_of_blocks(own, place, blocks, confidence)
            progress.update(1)
    return None if blocks is None else blocks.columns


def _find_modes(own: list[Series], lapse: str | float) -> None:
    for sharing in [[series] for series in own] if lapse == "separate" else [own]:
        models, counts = [series.model for series in sharing], [series.counts for series in sharing]
        profile = Profile.of(models, counts, None if isinstance(lapse, str) else lapse)
        for place, series in enumerate(sharing):
            series.profile, series.place = profile, place


def _numbered_blocks(own: list[Series], codes: Ints) -> tuple[int, list[Ints]]:
    """Count one observer's blocks, and number each series' rows by them."""
    blocks = np.unique(codes[np.concatenate([series.rows for series in own])])
    return blocks.size, [blocks.searchsorted(codes[series.rows]) for series in own]


def _without_shifts(observers: list[list[Series]], blocks: _Blocks, lapse: str | float) -> _Blocks:
    """Refit the observers whose centres clearly move, and weigh the evidence again."""
    shifts = blocks.by_parameter[CENTRE]
    shifted = shifts.who_clearly_varies()
    for place in shifted:
        own = observers[place]
        _, numbered = _numbered_blocks(own, blocks.codes)
        for series, block, shift in zip(own, numbered, shifts.shrunk(place).T, strict=True):
            series.shift_by(shift[block])
        _find_modes(own, lapse)
    return _Blocks.of(observers, blocks.columns, blocks.codes) if shifted else blocks


def _add_errors_of_blocks(own: list[Series], observer: int, blocks: _Blocks, confidence: float) -> None:
    rng = np.random.default_rng(0)  # so that estimates involve no chance
    for parameter, between in enumerate(blocks.by_parameter):
        errors = between.errors_of_means(observer, confidence, N_DRAWS, rng)
        for series, own_errors in zip(own, errors, strict=True):
            series.draws.theta[:, parameter] += own_errors
