"""Cue combination from choices."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.fitting import Unit
from cuewise._analysis.provenance import recorded
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats, RandomState
from cuewise._table import Columns
from cuewise._table.order import Ordered, is_asked_for, refuse_with_order
from cuewise._table.trial_table import IF_ORDERED, Ranks
from cuewise.cues._choices.graded import Comparison, choice_of
from cuewise.cues._choices.observer import ChoicesAnalysis
from cuewise.cues._choices.overdispersion import allow_for_overdispersion
from cuewise.cues._choices.scores import drop_stimulus_sign
from cuewise.cues._experiment.design import Combined
from cuewise.cues._experiment.moving_bias import allow_for_shifts_in_choices, allow_for_shifts_in_ranks
from cuewise.cues._experiment.shifts import MOST_PSES
from cuewise.cues._experiment.trials import CueColumns, CueTrials
from cuewise.cues._ordered.observer import OrderedAnalysis
from cuewise.cues._ordered.study import fit_everyone, prepare, rising
from cuewise.cues._result.assembly import Study, analyse
from cuewise.cues._result.result import CueResult
from cuewise.cues._verdicts.inference import Protocol
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.data import FALLING
from cuewise.psychometric._engine.scores import refuse_scores


class _Options(NamedTuple):
    """The checked options that say how the responses are fitted."""

    protocol: Protocol
    intervals: int
    lapse: str | float
    null: str
    guess: float | None
    bias_by: Columns | None
    overdispersion: bool
    seeds: list[np.random.SeedSequence]
    verbose: Verbose


class _Prepared(NamedTuple):
    study: Study
    observers: list[Unit]
    options: Row  # for the result


@recorded
def analyze_choices(
    trials: pd.DataFrame,
    *,
    response: Hashable,
    stimulus: CueColumns,
    condition: Columns,
    intervals: int,
    combined: Combined | None = None,
    observer: Columns | None = None,
    positive: Hashable | None = None,
    missed: Any = (),
    n_trials: Hashable | None = None,
    lapse: str | float = "shared",
    null: str = "auto",
    protocol: str = "calibrated",
    nonnegative: bool = True,
    n_simulations: int | None = None,
    confidence: float = 0.95,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
    max_conflict: float | None = None,
    reported: Hashable | None = None,
    bias_by: Columns | None = None,
    guess: float | str | None = None,
    overdispersion: bool | str = "auto",
    units: str | None = None,
    ordered: Ordered = None,
) -> CueResult:
    """Test whether, and how well, observers combined cues, from their choices, which may be graded by confidence.

    Each condition gets the curve ``P = lapse * b + (1 - lapse) * Phi((stimulus - pse) / s)``, or its mirror image
    if all the choices fall as the stimulus rises. The lapses' bias ``b`` is a half unless the data call for another.

    Parameters
    ----------
    trials : DataFrame
        One row per trial, or per stimulus level if `n_trials` is given. Levels may be fixed or from a staircase.
    response : str
        The column of choices, in any coding; with `n_trials`, the count of positive choices.
    stimulus : str or mapping
        The column of signed stimulus values, or one column per cue, as in ``{"A": "sound", "V": "light"}``. With two
        intervals it is the comparison, or its difference from the standard.
    condition, combined, observer
        As in `analyze_settings`.
    intervals : {1, 2}
        With 1, sigma is ``s``. With 2 equally noisy intervals, it is ``s / sqrt(2)``.
    positive : optional
        The response that grows more likely as the stimulus rises. Of two numbers, the default is the larger.
    missed : value or list, optional
        Codes of missed trials, which are left out and counted, as blank responses are.
    n_trials : str, optional
        The column with the number of trials that each row stands for.
    lapse : {"shared", "separate"} or float, default "shared"
        Whether to fit one lapse rate per observer, or one per condition; a number fixes it.
    null : {"auto", "refit"}, default "auto"
        "refit" simulates the null observers' choices and fits them. "auto" does so only for curves that the stimuli
        barely resolve, and otherwise draws the log sigmas from their joint large-sample distribution, which is faster.
    protocol, nonnegative, n_simulations, confidence, random_state, verbose
        As in `analyze_settings`. The published protocol brings its order of tests, and its choice of the best cue
        afresh in each simulation.
    max_conflict, reported, bias_by
        As in `analyze_settings`. A condition has one slope, and a PSE for each signed conflict and each value of
        `bias_by`. Its ``pse`` is their mean.
    guess : {0, 0.5, "shared"}, optional
        0.5 says that the responses to two alternatives are scored as correct or not. The PSE is then fixed at 0, the
        stimulus counts by its size, and each combination is also tested against probability summation. 0 says that
        they are signed choices, whose lapses favour neither response. "shared" says that they are yes or no, and
        fits their false alarms. So does the default, but it refuses what look like scores.
    overdispersion : "auto" or False, default "auto"
        "auto" widens intervals and tests as far as the study's counts vary more than binomial ones do, within blocks
        and between them. False insists that they are binomial.
    units : str, optional
        The units of the stimulus, for sentences and figures.
    ordered : bool or list, optional
        For graded choices, the responses from "sure it is the first" to "sure it is the second", or True to sort them.
        An ordered Categorical needs neither. Each condition gets its own cutpoints. If the grades prove noisier than
        the choice alone, everything rests on that choice. With `n_trials`, a row stands for that
        many trials with its response.

    Returns
    -------
    CueResult
        Its ``conditions`` also hold ``pse`` and ``lapse`` with intervals, ``lapse_bias``, ``deviance`` and
        ``fit_p_value``. Four or more grades add ``sigma_ratings`` and ``sigma_choice``.
    """
    rules = Protocol.checked(protocol, n_simulations, confidence, nonnegative)
    intervals = checks.whole("intervals", intervals, high=2)
    checks.one_of("null", null, ("auto", "refit"))
    checks.one_of("overdispersion", overdispersion, ("auto", False))
    if isinstance(lapse, str):
        checks.one_of(checks.unless("lapse", "a number"), lapse, ("shared", "separate"))
    else:
        lapse = checks.number("lapse", lapse, low=0, high=0.5, ends="[]")
    may_be_scores = guess is None
    if isinstance(guess, str):
        checks.one_of("guess", guess, ("shared",))
        guess = None
    elif guess is not None and checks.number("guess", guess) not in (0, 0.5):
        raise OptionError(
            named("guess"),
            ' must be 0 for signed choices, "shared" for yes or no, or 0.5 for two scored alternatives. ',
            "For other tasks, use psychometric.fit_curves.",
        )

    rows = CueTrials(
        trials, condition=condition, combined=combined, observer=observer, bias_by=bias_by, most_biases=MOST_PSES
    )
    rows.require_observer([response, condition, n_trials, bias_by])
    if not isinstance(stimulus, Mapping):
        # Unlike a target, a stimulus cannot be a number, so this refuses anything that is not a column.
        _table.column(rows.table, cast(Hashable, stimulus))
    is_ordered = is_asked_for(ordered, _table.column(rows.table, response))
    if is_ordered:
        refuse_with_order(positive=positive, guess=guess or None, protocol=protocol if rules.published else None)
        ranks = rows.read_ordered(response, ordered=ordered, missed=missed, n_trials=n_trials)
    else:
        read = rows.read_response(response, positive=positive, missed=missed, n_trials=n_trials, hint=IF_ORDERED)
    rows.read_values("stimulus", stimulus, reported=reported)
    rows.size_conflicts(max_conflict)

    seeds = rows.seeds(random_state)
    fitting = _Options(rules, intervals, lapse, null, guess, bias_by, bool(overdispersion), seeds, verbose)
    if is_ordered:
        study, observers, options = _of_grades(rows, ranks, fitting)
    else:
        if guess:
            drop_stimulus_sign(rows, read.successes)
        elif may_be_scores:
            refuse_scores(response, positive, rows, rows.place[:, 0], read.successes)
        study, observers, options = _of_two_responses(rows, read.successes, fitting)
    options |= {"analysis": "choices", "intervals": intervals, "lapse": lapse, "null": null, "guess": guess or 0}
    options |= {"reported": reported, "units": checks.units(units)}
    return analyse(
        study,
        observers,
        options | rows.conflict_options() | rows.names(),
        verbose=verbose,
        known_rows={"exclusions": rows.exclusions(rows.set_aside)},
        observer_columns=rows.observer_columns(),
    )


def _of_two_responses(rows: CueTrials, successes: Floats, options: _Options) -> _Prepared:
    rules, guess, bias_by = options.protocol, options.guess or 0, options.bias_by
    falls = not guess and _choices_fall(rows, successes)
    if falls:
        successes = rows.counts - successes
    if bias_by is None and not (guess or rules.published):
        bias_by = allow_for_shifts_in_choices(rows, successes)

    fits_bias = options.guess is None and isinstance(options.lapse, str)
    analysis = ChoicesAnalysis(
        rows,
        successes,
        options.intervals,
        options.lapse,
        options.null,
        rules,
        guess,
        lapse_bias=None if fits_bias else 0.5,
        falls=falls,
        levels=rows.place[:, 0],
        dispersion=np.ones(successes.size),
        pse_margin=np.zeros(successes.size),
    )
    observers = rows.observer_units(successes, options.seeds)
    noise = None
    if options.overdispersion and observers and not rules.published:
        analysis, noise = allow_for_overdispersion(analysis, [unit.data for unit in observers], options.bias_by)
    stated = {
        "bias_by": None if bias_by is False else bias_by,
        "lapse_bias": fits_bias,
        "overdispersion": False if noise is None else "auto",
    }
    return _Prepared(Study(rows.design, rules, analysis.measure, noise), observers, stated)


def _of_grades(rows: CueTrials, ranks: Ranks, options: _Options) -> _Prepared:
    n_grades = len(ranks.responses)
    choices = rows.counts * (choice_of(ranks).of_row > 0)
    if n_grades == 2:
        return _of_two_responses(rows, choices, options)

    stated: Row = {"ordered": ranks.responses}
    ranks, bias_by, given_biases = rising(rows, ranks), options.bias_by, rows.bias_group
    if bias_by is None:
        bias_by = allow_for_shifts_in_ranks(rows, ranks.of_row, None)
    analysis = OrderedAnalysis(
        rows, ranks, options.protocol, options.lapse, options.intervals, options.null, has_pse=True
    )
    observers = rows.observer_units(ranks.of_row, options.seeds)
    fits = fit_everyone(analysis, observers, options.verbose)
    comparison = Comparison.of(analysis, observers, fits, options.verbose) if n_grades > 3 else None

    rests_on_choice = comparison is not None and comparison.confidence_adds_noise
    if rests_on_choice and n_grades % 2 == 0:
        rows.bias_group = given_biases  # so that the choices are analysed just as they would be alone
        study, observers, of_fit = _of_two_responses(rows, choices, options)
    else:
        if rests_on_choice:
            analysis = replace(analysis, ranks=choice_of(ranks))
            fits = fit_everyone(analysis, observers, options.verbose)
        study, observers = prepare(analysis, observers, fits, None, blocks_vary=options.overdispersion)
        of_fit = {"bias_by": None if bias_by is False else bias_by, "overdispersion": options.overdispersion and "auto"}
    if comparison is not None:
        study, observers = comparison.added_to(study, observers)
        stated |= {"confidence_p_value": comparison.p_value, "rests_on_choice": rests_on_choice}
    return _Prepared(study, observers, stated | of_fit)


def _choices_fall(rows: CueTrials, successes: Floats) -> bool:
    """Say whether the positive response grows rarer as the stimulus rises, in the study as a whole."""
    cells = [cell for own in rows.cells() for cell in own.values() if cell.size]
    trends = [Counts.of(rows.place[cell, 0], rows.counts[cell], successes[cell]).trend(on_ranks=True) for cell in cells]
    return bool(sum(trends) < FALLING * np.sqrt(len(trends)))  # Stouffer's combination
