"""Cue combination from binary choices."""

from collections.abc import Hashable, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.provenance import recorded
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats, RandomState
from cuewise._table import Columns
from cuewise.cues._choices.observer import ChoicesAnalysis
from cuewise.cues._choices.overdispersion import allow_for_overdispersion
from cuewise.cues._choices.scores import drop_stimulus_sign
from cuewise.cues._choices.shifts import MOST_PSES
from cuewise.cues._experiment.design import Combined
from cuewise.cues._experiment.moving_bias import allow_for_shifts_in_choices
from cuewise.cues._experiment.trials import CueColumns, CueTrials
from cuewise.cues._result.assembly import Study, analyse
from cuewise.cues._result.result import CueResult
from cuewise.cues._verdicts.inference import Protocol
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.data import FALLING
from cuewise.psychometric._engine.scores import refuse_scores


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
    guess: float | None = None,
    overdispersion: bool | str = "auto",
    units: str | None = None,
) -> CueResult:
    """Test whether, and how well, observers combined cues, from their binary choices.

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
    guess : {0, 0.5}, optional
        0.5 says that the responses to two alternatives are scored as correct or not. The PSE is then fixed at 0, the
        stimulus counts by its size, and each combination is also tested against probability summation. 0 says that
        they are signed choices, whose lapses favour neither response. The default refuses what look like scores.
    overdispersion : "auto" or False, default "auto"
        "auto" widens intervals and tests as far as the study's counts vary more than binomial ones do, within blocks
        and between them. False insists that they are binomial.
    units : str, optional
        The units of the stimulus, for sentences and figures.

    Returns
    -------
    CueResult
        Its ``conditions`` also hold ``pse`` and ``lapse`` with intervals, ``lapse_bias``, ``deviance`` and
        ``fit_p_value``.
    """
    rules = Protocol.checked(protocol, n_simulations, confidence, nonnegative)
    intervals = checks.whole("intervals", intervals, high=2)
    checks.one_of("null", null, ("auto", "refit"))
    checks.one_of("overdispersion", overdispersion, ("auto", False))
    if isinstance(lapse, str):
        checks.one_of(checks.unless("lapse", "a number"), lapse, ("shared", "separate"))
    else:
        lapse = checks.number("lapse", lapse, low=0, high=0.5, ends="[]")
    is_guess_omitted = guess is None
    guess = 0 if guess is None else guess
    if checks.number("guess", guess) not in (0, 0.5):
        raise OptionError(
            named("guess"),
            " must be 0 for signed choices, or 0.5 for two scored alternatives. ",
            "For other tasks, use psychometric.fit_curves.",
        )

    rows = CueTrials(
        trials, condition=condition, combined=combined, observer=observer, bias_by=bias_by, most_biases=MOST_PSES
    )
    rows.require_observer([response, condition, n_trials, bias_by])
    if not isinstance(stimulus, Mapping):
        # Unlike a target, a stimulus cannot be a number, so this refuses anything that is not a column.
        _table.column(rows.table, cast(Hashable, stimulus))
    successes = rows.read_response(response, positive=positive, missed=missed, n_trials=n_trials).successes
    rows.read_values("stimulus", stimulus, reported=reported)
    rows.size_conflicts(max_conflict)
    if guess:
        drop_stimulus_sign(rows, successes)
    elif is_guess_omitted:
        refuse_scores([response, positive], rows, rows.place[:, 0], successes)
    falls = not guess and _choices_fall(rows, successes)
    if falls:
        successes = rows.counts - successes
    stated_bias_by = bias_by
    if bias_by is None and not (guess or rules.published):
        bias_by = allow_for_shifts_in_choices(rows, successes)

    fits_bias = is_guess_omitted and isinstance(lapse, str)
    analysis = ChoicesAnalysis(
        rows,
        successes,
        intervals,
        lapse,
        null,
        rules,
        guess,
        lapse_bias=None if fits_bias else 0.5,
        falls=falls,
        levels=rows.place[:, 0],
        dispersion=np.ones(successes.size),
        pse_margin=np.zeros(successes.size),
    )
    observers = rows.observer_units(successes, rows.seeds(random_state))
    noise = None
    if overdispersion and observers and not rules.published:
        analysis, noise = allow_for_overdispersion(analysis, [unit.data for unit in observers], stated_bias_by)
    options = {
        "analysis": "choices",
        "intervals": intervals,
        "lapse": lapse,
        "null": null,
        "guess": guess,
        "bias_by": None if bias_by is False else bias_by,
        "reported": reported,
        "units": checks.units(units),
        "lapse_bias": fits_bias,
        "overdispersion": False if noise is None else "auto",
    }
    return analyse(
        Study(rows.design, rules, analysis.measure, noise),
        observers,
        options | rows.conflict_options() | rows.names(),
        verbose=verbose,
        known_rows={"exclusions": rows.exclusions(rows.set_aside)},
        observer_columns=rows.observer_columns(),
    )


def _choices_fall(rows: CueTrials, successes: Floats) -> bool:
    """Say whether the positive response grows rarer as the stimulus rises, in the study as a whole."""
    cells = [cell for own in rows.cells() for cell in own.values() if cell.size]
    trends = [Counts.of(rows.place[cell, 0], rows.counts[cell], successes[cell]).trend(on_ranks=True) for cell in cells]
    return bool(sum(trends) < FALLING * np.sqrt(len(trends)))  # Stouffer's combination
