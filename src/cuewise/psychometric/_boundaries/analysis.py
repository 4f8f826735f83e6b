"""The part of `fit_curves` for ordered responses, and for a window."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit, collect
from cuewise._analysis.tables import Row, with_interval
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, UnusableError, named
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats, Ints, RandomState
from cuewise._table import Columns, TrialTable
from cuewise._table.trial_table import Ranks
from cuewise.psychometric._boundaries.axis import Axis, estimates_of
from cuewise.psychometric._boundaries.result import BOUNDARIES, LINKS, PARAMETERS, OrderedCurveResult
from cuewise.psychometric._curves import data
from cuewise.psychometric._curves.direction import Directions, find_directions
from cuewise.psychometric._curves.tables import PROPORTIONS
from cuewise.psychometric._engine.counts import MIN_TRIALS
from cuewise.psychometric._ordered import estimates
from cuewise.psychometric._ordered.counts import CLEAR_TREND, proportion_rows, trend
from cuewise.psychometric._ordered.result import shared_fields
from cuewise.psychometric._ordered.scales import Boundaries
from cuewise.psychometric._ordered.series import MOST_RESPONSES, Series
from cuewise.psychometric._ordered.study import Fitting, fit_study

_N_STORED_DRAWS = 512
_FEWEST_LEVELS_OF_A_WINDOW = 4


class BoundaryOptions(NamedTuple):
    """These are `fit_curves`'s own."""

    shape: str
    log: bool
    lapse: str | float
    overdispersion: bool | str
    block: Columns | None
    confidence: float
    units: str | None

    @property
    def is_window(self) -> bool:
        return self.shape == "window"


class _Trials(NamedTuple):
    """Entries that each hold trials with one response. A row of counts gives two, and any other row one."""

    row: Ints
    rank: Ints
    n: Floats
    responses: list[Any]

    def within(self, rows: Ints) -> Ints:
        """Give the entries of these rows, in the rows' order."""
        n_rows = self.row[-1] + 1
        entries = np.concatenate([rows + first for first in range(0, self.row.size, n_rows)])
        return entries[self.n[entries] > 0]


def fit_boundaries(
    rows: TrialTable,
    ranks: Ranks,
    stimulus: Hashable,
    options: BoundaryOptions,
    random_state: RandomState,
    verbose: Verbose,
) -> OrderedCurveResult:
    checks.whole("The number of ordered responses", len(ranks.responses), high=MOST_RESPONSES)
    if options.is_window:
        if len(ranks.responses) != 3:
            raise OptionError(
                Option("shape", "window"), f" takes two responses, or three ordered ones; got {len(ranks.responses)}."
            )
        options = options._replace(shape="normal")  # whose middle response is the window
    x = _read_stimuli(rows, stimulus, options)
    trials = _Trials(np.arange(x.size), ranks.of_row, rows.counts, ranks.responses)
    heights = rows.counts * ranks.of_row / (len(ranks.responses) - 1)
    directions = find_directions(data.counts_by_observer(rows, x, heights, np.zeros(x.size, np.intp)), chance=0)
    return _fit(rows, x, trials, directions, options, random_state, verbose)


def fit_windows(
    rows: TrialTable,
    successes: Floats,
    answers: list[Any],
    stimulus: Hashable,
    options: BoundaryOptions,
    random_state: RandomState,
    verbose: Verbose,
) -> OrderedCurveResult:
    """The first of the `answers` is that of the `successes`."""
    if len(answers) < 2:
        raise ValueError(f"A window needs two responses, and there is only {_table.listing(answers)}.")
    x = _read_stimuli(rows, stimulus, options)
    by_answer = np.nan_to_num([rows.counts - successes, successes])
    responses = answers[::-1]
    if _is_a_trough(rows, x, successes):
        by_answer, responses = by_answer[::-1], answers
    trials = _Trials(np.tile(np.arange(x.size), 2), np.arange(2).repeat(x.size), by_answer.ravel(), responses)
    return _fit(rows, x, trials, Directions(set(), set()), options, random_state, verbose)


def _read_stimuli(rows: TrialTable, stimulus: Hashable, options: BoundaryOptions) -> Floats:
    x = data.read_stimuli(rows, stimulus, log=options.log)
    if np.isinf(x[rows.kept]).any():
        raise OptionError("With ", named("log"), ", ordered responses and windows need stimuli above zero.")
    if options.block is not None:
        data.read_blocks(rows, options.block)
    return x


def _is_a_trough(rows: TrialTable, x: Floats, successes: Floats) -> bool:
    """Say whether the successes are the response that is given outside the window, such as "different".

    Such a response is common at both ends of the stimuli, and rare somewhere between. Where only one flank was shown
    the data cannot tell, and the user's own positive response stands.
    """
    trials, totals = np.zeros((2, 7))
    for cell in (cell for own in rows.cells() for cell in own.values() if cell.size):
        levels, level = np.unique(x[cell], return_inverse=True)
        bins = ((level + 0.5) * trials.size / levels.size).astype(int)
        trials += np.bincount(bins, rows.counts[cell], trials.size)
        totals += np.bincount(bins, successes[cell], trials.size)
    shares = totals[trials > 0] / trials[trials > 0]
    if not shares.size:
        return False
    dip = shares[[0, -1]].min() - shares.min()
    peak = shares.max() - shares[[0, -1]].max()
    return bool(dip > peak + 0.05)


def _fit(
    rows: TrialTable,
    x: Floats,
    trials: _Trials,
    directions: Directions,
    options: BoundaryOptions,
    random_state: RandomState,
    verbose: Verbose,
) -> OrderedCurveResult:
    levels = np.array([0.5, *checks.confidence(options.confidence)])
    stored_curves: list[Any] = []

    def axis_of(labels: Row, own_rows: Ints) -> Axis:
        return Axis.of(x[own_rows], directions.sign(labels["condition"]), is_log=options.log)

    def series_of(labels: Row, cell: Ints) -> Series:
        entries = trials.within(cell)
        own_rows, ranks, n = trials.row[entries], trials.rank[entries], trials.n[entries]
        _require_a_curve(x[own_rows], ranks, n, labels["condition"], directions, is_window=options.is_window)
        model = partial(Boundaries, link=LINKS[options.shape], is_window=options.is_window)
        places = axis_of(labels, own_rows).place_of(x[own_rows])
        return Series(labels, own_rows, places, ranks, n, model, len(trials.responses))

    def findings_of(series: Series, rng: np.random.Generator) -> ObserverFit:
        axis = axis_of(series.labels, series.rows)
        stored_curves.append((*series.labels.values(), axis.middle, axis.span, _stored_draws(series)))
        return _findings(series, axis, trials.responses, levels, rng)

    fitting = Fitting(options.lapse, options.overdispersion, options.block, options.confidence, random_state, verbose)
    fits, block = fit_study(rows, series_of, findings_of, fitting)
    stated = options._asdict() | {"analysis": "curves", "block": block, "responses": trials.responses}
    return OrderedCurveResult(
        **shared_fields(rows, fits, PARAMETERS, stated),
        boundaries=collect(BOUNDARIES, fits),
        proportions=collect(PROPORTIONS, fits),
        _curves=stored_curves,
    )


def _require_a_curve(
    x: Floats, ranks: Ints, n: Floats, condition: Any, directions: Directions, *, is_window: bool
) -> None:
    fewest_levels = _FEWEST_LEVELS_OF_A_WINDOW if is_window else 2
    if n.sum() < MIN_TRIALS:
        raise UnusableError(f"too few trials ({n.sum():.0f}, and {MIN_TRIALS} are needed)")
    if np.unique(x).size < fewest_levels:
        raise UnusableError(f"fewer than {fewest_levels} stimulus levels")
    if not np.ptp(ranks):
        raise UnusableError("flat: the same response on every trial")
    if condition in directions.turning:
        raise UnusableError("the responses both rise and fall as the stimulus grows, so they are not ordered along it")
    if not is_window and directions.sign(condition) * trend(x, ranks, n) < -CLEAR_TREND:
        raise UnusableError("reversed: the responses run against the other observers'")


def _findings(
    series: Series, axis: Axis, responses: list[Any], levels: Floats, rng: np.random.Generator
) -> ObserverFit:
    assert isinstance(series.model, Boundaries)
    of_choice = None if series.of_choice is None else series.of_choice.draws
    measures, boundaries = estimates_of(series.model, series.draws, of_choice, axis)
    along_axis = [*responses, responses[0]] if series.model.is_window else responses
    intervals = [axis.stimuli(boundary.interval(levels)) for boundary in boundaries]
    tables = {
        "boundaries": estimates.boundary_rows("boundary", along_axis, intervals),
        "proportions": proportion_rows(axis.level_at(series.model.x), series.counts, responses, log=axis.is_log),
    }
    lapse = with_interval("lapse", series.profile.lapse_quantiles(levels))
    return estimates.fitted(series, measures, levels, rng, tables, lapse)


def _stored_draws(series: Series) -> Any:
    """Give some of the draws of θ, each followed by its lapse rate."""
    return np.column_stack([series.draws.theta, series.draws.lapse])[:_N_STORED_DRAWS].astype(np.float32)
