"""Internal noise, from how often an observer gives the same response to the same stimulus.

It is fitted by maximum likelihood, with a free mean for each level of the signal.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit, Unit, collect, fit_each
from cuewise._analysis.tables import FLAG, OBSERVER, PLAIN_ENDS, Column, Row, Table, estimate
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError
from cuewise._table import Columns, TrialTable
from cuewise._table.answers import EITHER
from cuewise.learning._double_pass.habits import likeliest_model
from cuewise.learning._double_pass.likelihood import UNEVEN_GUESSES, Pairs
from cuewise.learning._double_pass.unused_signal import refuse_unused_signal
from cuewise.learning._features.guessing import checked_lapse

MIN_PAIRS_PER_LEVEL = 15  # with fewer, each level's own mean absorbs the agreement
_FEWEST_TRIALS = 40  # in a typical session, likewise
_ROOM_FOR_GUESSES = 0.08  # of an interval's width. Room for any guessing would often double a clean observer's

NOISE = Table(
    "internal_noise",
    "Each observer's internal noise.",
    [
        OBSERVER,
        Column("n_pairs", "count", "The stimuli that got a response on both passes."),
        Column("n_excluded", "count", "The trials that were missed, blank or left without a partner."),
        Column("agreement", "number", "The share of pairs with the same response twice."),
        *estimate("internal_noise", "Its SD, in units of the external noise's.", ends=PLAIN_ENDS),
        FLAG,
        Column("lapse", "number", "The share of trials on which the observer is taken to guess."),
    ],
)


class _Passes(NamedTuple):
    """One observer's data."""

    pairs: pd.DataFrame  # as `_pairs` gives them
    n_trials: int  # including those that were left out


class _Options(NamedTuple):
    z: float  # of the interval's ends
    lapse: str | float


def double_pass(
    trials: pd.DataFrame,
    *,
    response: Hashable,
    stimulus: Columns,
    signal: Columns | None = None,
    observer: Columns | None = None,
    missed: Any = (),
    confidence: float = 0.95,
    lapse: str | float = "auto",
    bias_by: Columns | None = None,
) -> pd.DataFrame:
    """Estimate each observer's internal noise, in units of the external noise's SD.

    The decision variable is a mean, plus external noise that repeats with the stimulus, plus internal noise that
    does not. Each level of `signal` has its own mean, so a response bias does no harm.

    Parameters
    ----------
    trials : DataFrame
        One row per trial. With two rows per trial, pass those of one interval.
    response : str
        The column of binary responses, in any coding.
    stimulus : str or list of str
        Columns whose values are the same on both passes of a stimulus and on no other trial.
    signal : str or list of str, optional
        The column of the true class or signal level. Leave it out only if the stimuli are pure noise. If the responses
        then follow some other column, the call is refused, unless this is False.
    observer : str or list of str, optional
        The column of observers.
    missed : value or list, optional
        Codes of missed trials.
    confidence : float, default 0.95
        The level of the profile-likelihood interval.
    lapse : "auto" or float, default "auto"
        The share of trials on which an observer guesses. "auto" fits it if the signal has three or more levels, and
        one is easy or the guessing is clear. With an easy level at each end, the guesses may favour one response.
        Guesses that the data cannot show count as internal noise, and the interval reaches further down for them.
    bias_by : str or list of str, optional
        The sessions, each of which gets a bias or a sensitivity of its own if that is seen to move. By default they are
        any column named like "block" or "session". False keeps one of each.

    Returns
    -------
    DataFrame
        For each `observer`: `n_pairs`, `n_excluded` (trials that were missed, blank or left without a partner),
        `agreement`, and `internal_noise` with `low` and `high`. Infinity means no more agreement than chance.
        A `flag` says why an observer has no estimate, and `lapse` is the rate that was allowed for.
    """
    _, upper_level = checks.confidence(confidence)
    lapse = checked_lapse(lapse, ["auto"])

    is_noise_alone = signal is False
    signal = None if is_noise_alone else signal
    rows = TrialTable(trials, observer=observer, condition=signal, kind="signal")
    responses = rows.read_choices(response, positive=EITHER, missed=missed).successes
    n_without_observer = (rows.observer < 0).sum()
    if n_without_observer:
        raise ValueError(f"Column {observer!r} is blank on {n_without_observer} rows. Fill or remove them.")
    rows.require_observer([response, stimulus, signal])
    shown, _ = _table.labels(rows.table, stimulus)
    rows.exclude(shown < 0, "blank stimulus")
    if not is_noise_alone:
        refuse_unused_signal(rows, responses, shown, signal, used=[response, stimulus, signal, observer, bias_by])

    session = np.zeros(shown.size, np.intp)
    if bias_by is not False:
        fewest_trials = _FEWEST_TRIALS / len(rows.conditions)
        (_, session), *_ = rows.stretches(bias_by, fewest_trials) or rows.partitions(bias_by, fewest_trials)  # finest
    level = np.argsort(_table.fixed_order(rows.conditions))[rows.condition]  # so that the rows' order changes nothing
    passes = pd.DataFrame({"level": level, "shown": shown, "session": session, "response": responses})
    kept_rows = rows.rows_by_observer(rows.kept)
    trial_counts = np.bincount(rows.observer)
    units = []
    for label, own_rows, n_trials in zip(rows.observers, kept_rows, trial_counts, strict=True):
        pairs = _pairs(passes.iloc[own_rows], label)
        units.append(Unit({"observer": label}, _Passes(pairs, n_trials)))
    return collect(NOISE, fit_each(_fit_observer, units, _Options(special.ndtri(upper_level), lapse), verbose="auto"))


def _pairs(passes: pd.DataFrame, observer: Any) -> pd.DataFrame:
    """Give a row for each stimulus that was answered twice, with its level, its passes' sessions and its outcome."""
    n_passes = passes.groupby(["level", "shown"])["response"].transform("size")
    if (n_passes > 2).any():
        raise OptionError(
            f"Observer {observer!r} saw one stimulus {n_passes.max()} times. ",
            Option("stimulus"),
            " must name columns that only the two passes of a stimulus share.",
        )
    in_order = passes[n_passes == 2].sort_values(["level", "shown", "session", "response"])
    first, second = (in_order.iloc[start::2].reset_index(drop=True) for start in (0, 1))
    outcome = (2 * first["response"] + second["response"]).astype(int)
    return pd.DataFrame(
        {"level": first["level"], "first": first["session"], "second": second["session"], "outcome": outcome}
    )


def _fit_observer(data: _Passes, options: _Options, seed: None) -> ObserverFit:
    pairs = data.pairs
    n_pairs, n_levels = len(pairs), pairs["level"].nunique()
    row: Row = {
        "n_pairs": n_pairs,
        "n_excluded": data.n_trials - 2 * n_pairs,
        "agreement": pairs["outcome"].isin([0, 3]).mean(),
    }

    # At a level where every response was the same, agreement is certain whatever the noise.
    outcomes = pairs.groupby("level")["outcome"]
    is_informative = (outcomes.max() > 0) & (outcomes.min() < 3)
    if not n_pairs:
        row["flag"] = "no stimulus shown twice"
    elif n_levels > 1 and n_pairs < MIN_PAIRS_PER_LEVEL * n_levels:
        row["flag"] = f"under {MIN_PAIRS_PER_LEVEL} pairs for each level of the signal: group the levels"
    elif not is_informative.any():
        row["flag"] = "only one kind of response"
    else:
        row |= _estimate(pairs, options)
    return ObserverFit({NOISE.name: [row]})


def _estimate(pairs: pd.DataFrame, options: _Options) -> Row:
    """Give the internal noise and its profile-likelihood interval."""
    model = likeliest_model(pairs, options.lapse)
    low = _end_of_interval(model, options.z, furthest=0)
    high = _end_of_interval(model, options.z, furthest=np.inf)
    if options.lapse == "auto" and not model.fits_both_guesses:
        # Guesses that the data neither show nor rule out would have passed for noise.
        guessing = model.with_guesses(UNEVEN_GUESSES)
        furthest = max(low - _ROOM_FOR_GUESSES * (high - low), 0) if np.isfinite(high) else 0
        if furthest < _noise(guessing.correlation):
            furthest = _end_of_interval(guessing, options.z, furthest)
        low = min(low, furthest)
    return {"internal_noise": _noise(model.correlation), "low": low, "high": high, "lapse": model.lapse}


def _end_of_interval(model: Pairs, z: float, furthest: float) -> float:
    """Give the noise at which the likelihood has fallen by `z` standard errors, or `furthest` if it comes first."""

    def excess(correlation: float) -> float:
        """The likelihood ratio as a z score is nearly linear in the correlation, so its root takes few steps."""
        extra_loss = max(model.at_correlation(correlation).loss - model.loss, 0)
        return np.sqrt(2 * extra_loss) - z

    bound = 1 / (1 + furthest**2)
    if excess(bound) <= 0:
        return furthest
    return _noise(optimize.brentq(excess, bound, model.correlation, xtol=1e-7))


def _noise(correlation: float) -> float:
    """Solve correlation = 1 / (1 + k²) for k."""
    return np.sqrt(1 / correlation - 1) if correlation else np.inf
