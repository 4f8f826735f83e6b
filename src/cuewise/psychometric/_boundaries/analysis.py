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
from cuewise.psychometric._ordered.counts import CLEAR_TREND, proportion_rows, refuse_codes_that_do_not_follow, trend
from cuewise.psychometric._ordered.result import shared_fields
from cuewise.psychometric._ordered.scales import Boundaries
from cuewise.psychometric._ordered.series import Series, require_few_responses
from cuewise.psychometric._ordered.study import Fitting, fit_study

_N_STORED_DRAWS = 512
_FEWEST_LEVELS_OF_A_WINDOW = 4
_N_BINS = 7
_FAINT_BULGE, _CLEAR_BULGE = 0.05, 0.5  # in probability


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
    require_few_responses(len(ranks.responses))
    if options.is_window:
        if len(ranks.responses) != 3:
            raise OptionError(
                Option("shape", "window"), f" takes two responses, or three ordered ones; got {len(ranks.responses)}."
            )
        options = options._replace(shape="normal")  # whose middle response is the window
    x = _read_stimuli(rows, stimulus, options)
    refuse_codes_that_do_not_follow(rows, ranks, x)
    trials = _Trials(np.arange(x.size), ranks.of_row, rows.counts, ranks.responses)
    heights = rows.counts * ranks.of_row / (len(ranks.responses) - 1)
    directions = find_directions(data.counts_by_observer(rows, x, heights, np.zeros(x.size, np.intp)), chance=0)
    return _fit(rows, x, trials, directions, options, random_state, verbose)


def fit_windows(
    rows: TrialTable,
    successes: Floats,
    answers: list[Any],
    positive: Any,
    stimulus: Hashable,
    options: BoundaryOptions,
    random_state: RandomState,
    verbose: Verbose,
) -> OrderedCurveResult:
    """The first of the `answers` is that of the `successes`, and `positive` is any that the user named."""
    if len(answers) < 2:
        raise ValueError(f"A window needs two responses, and there is only {_table.listing(answers)}.")
    x = _read_stimuli(rows, stimulus, options)
    by_answer = np.nan_to_num([rows.counts - successes, successes])
    responses = answers[::-1]
    cells = [cell for own in rows.cells() for cell in own.values() if cell.size]
    bulge = _bulge([(x[cell], rows.counts[cell], successes[cell]) for cell in cells])
    if abs(bulge) < _FAINT_BULGE and positive is None:
        raise OptionError(
            f"The responses do not both rise and fall, so they do not show which of {_table.listing(answers)} is given "
            "within the window. Name it with ",
            Option("positive"),
            ".",
        )
    if bulge < -_FAINT_BULGE:
        by_answer, responses = by_answer[::-1], answers
    trials = _Trials(np.tile(np.arange(x.size), 2), np.arange(2).repeat(x.size), by_answer.ravel(), responses)
    return _fit(rows, x, trials, Directions(set(), set()), options, random_state, verbose)


def _read_stimuli(rows: TrialTable, stimulus: Hashable, options: BoundaryOptions) -> Floats:
    x = data.read_stimuli(rows, stimulus, log=options.log)
    if not np.isfinite(x[rows.kept]).all():
        raise OptionError("With ", named("log"), ", ordered responses and windows need stimuli above zero.")
    if options.block is not None:
        data.read_blocks(rows, options.block)
    return x


def _bulge(curves: list[tuple[Floats, Floats, Floats]]) -> float:
    """Give how far the successes peak between the ends of the stimuli, less how far they dip there.

    Each of the `curves` is its stimuli, trials and successes. They are pooled by the ranks of their stimuli.
    """
    trials, totals = np.zeros((2, _N_BINS))
    for x, n, successes in curves:
        levels, level = np.unique(x, return_inverse=True)
        bins = ((level + 0.5) * _N_BINS / levels.size).astype(int)
        trials += np.bincount(bins, n, _N_BINS)
        totals += np.bincount(bins, successes, _N_BINS)
    shares = totals[trials > 0] / trials[trials > 0]
    if not shares.size:
        return 0.0
    peak = shares.max() - shares[[0, -1]].max()
    dip = shares[[0, -1]].min() - shares.min()
    return float(peak - dip)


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
        fits_lapse = isinstance(options.lapse, str)
        model = partial(Boundaries, link=LINKS[options.shape], is_window=options.is_window, fits_lapse=fits_lapse)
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
    if is_window:
        is_reversed = _bulge([(x, n, n * ranks)]) < -_CLEAR_BULGE
    else:
        is_reversed = directions.sign(condition) * trend(x, ranks, n) < -CLEAR_TREND
    if is_reversed:
        raise UnusableError("reversed: the responses run against the other observers'")


def _findings(
    series: Series, axis: Axis, responses: list[Any], levels: Floats, rng: np.random.Generator
) -> ObserverFit:
    measures, boundaries = estimates_of(series, axis)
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
