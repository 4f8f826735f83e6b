"""Internal noise, from how often an observer gives the same response to the same stimulus.

The decision variables on the two passes of a stimulus share its external noise, and have independent internal noise.
So they are bivariate normal, with a correlation of 1 / (1 + k²), where k is the ratio of the internal SD to the
external one. That correlation is fitted by maximum likelihood, with a free mean for each level of the signal.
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
from cuewise._core.typing import Floats, Ints
from cuewise._table import Columns, TrialTable
from cuewise._table.answers import EITHER

MIN_PAIRS_PER_LEVEL = 15  # with fewer, each level's own mean absorbs the agreement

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
    ],
)


class _Passes(NamedTuple):
    """One observer's data."""

    pair_counts: Ints  # [level of the signal, 3]: the stimuli that got no, one and two positive responses
    n_trials: int  # including those that were left out


def double_pass(
    trials: pd.DataFrame,
    *,
    response: Hashable,
    stimulus: Columns,
    signal: Columns | None = None,
    observer: Columns | None = None,
    missed: Any = (),
    confidence: float = 0.95,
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
        The column of the true class or signal level. Leave it out only if the stimuli are pure noise.
    observer : str or list of str, optional
        The column of observers.
    missed : value or list, optional
        Codes of missed trials.
    confidence : float, default 0.95
        The level of the profile-likelihood interval.

    Returns
    -------
    DataFrame
        For each `observer`: `n_pairs`, `n_excluded` (trials that were missed, blank or left without a partner),
        `agreement`, and `internal_noise` with `low` and `high`. Infinity means no more agreement than chance.
        A `flag` says why an observer has no estimate.
    """
    # The interval holds the values whose log-likelihood is within this much of the maximum.
    _, upper_level = checks.confidence(confidence)
    likelihood_drop = special.ndtri(upper_level) ** 2 / 2

    rows = TrialTable(trials, observer=observer, condition=signal, kind="signal")
    responses = rows.read_choices(response, positive=EITHER, missed=missed).successes
    n_without_observer = (rows.observer < 0).sum()
    if n_without_observer:
        raise ValueError(f"Column {observer!r} is blank on {n_without_observer} rows. Fill or remove them.")
    rows.require_observer([response, stimulus, signal])
    shown, _ = _table.labels(rows.table, stimulus)
    rows.exclude(shown < 0, "blank stimulus")

    passes = pd.DataFrame({"level": rows.condition, "shown": shown, "response": responses})
    kept_rows = rows.rows_by_observer(rows.kept)
    trial_counts = np.bincount(rows.observer)
    units = []
    for label, own_rows, n_trials in zip(rows.observers, kept_rows, trial_counts, strict=True):
        pair_counts = _count_pairs(passes.iloc[own_rows], label)
        units.append(Unit({"observer": label}, _Passes(pair_counts, n_trials)))
    return collect(NOISE, fit_each(_fit_observer, units, likelihood_drop, verbose="auto"))


def _count_pairs(passes: pd.DataFrame, observer: Any) -> Ints:
    """Count the stimuli that got no, one and two positive responses, as [level of the signal, 3]."""
    by_stimulus = passes.groupby(["level", "shown"])["response"].agg(["size", "sum"])
    if (by_stimulus["size"] > 2).any():
        raise OptionError(
            f"Observer {observer!r} saw one stimulus {by_stimulus['size'].max()} times. ",
            Option("stimulus"),
            " must name columns that only the two passes of a stimulus share.",
        )
    is_pair = by_stimulus["size"] == 2
    n_positive = by_stimulus.loc[is_pair, "sum"].astype(int)
    by_level = [np.bincount(at_level, minlength=3) for _, at_level in n_positive.groupby("level")]
    counts = np.array(by_level, np.intp).reshape(-1, 3)
    return counts[np.lexsort(counts.T)]  # so that the levels' order changes no rounding


def _fit_observer(data: _Passes, likelihood_drop: float, seed: None) -> ObserverFit:
    counts = data.pair_counts
    both_negative, _, both_positive = counts.T
    pairs_by_level = counts.sum(axis=1)
    n_levels = len(counts)
    n_pairs = pairs_by_level.sum()
    n_agreeing = both_negative.sum() + both_positive.sum()
    row: Row = {
        "n_pairs": n_pairs,
        "n_excluded": data.n_trials - 2 * n_pairs,
        "agreement": n_agreeing / n_pairs if n_pairs else np.nan,
    }

    # At a level where every response was the same, agreement is certain whatever the noise.
    is_informative = (both_negative < pairs_by_level) & (both_positive < pairs_by_level)
    if not n_pairs:
        row["flag"] = "no stimulus shown twice"
    elif n_levels > 1 and n_pairs < MIN_PAIRS_PER_LEVEL * n_levels:
        row["flag"] = f"under {MIN_PAIRS_PER_LEVEL} pairs for each level of the signal: group the levels"
    elif not is_informative.any():
        row["flag"] = "only one kind of response"
    else:
        row |= _estimate(counts[is_informative].astype(float), likelihood_drop)
    return ObserverFit({NOISE.name: [row]})


def _estimate(counts: Floats, likelihood_drop: float) -> Row:
    """Give the internal noise and its profile-likelihood interval. The search is over the passes' correlation."""

    def loss(correlation: float) -> float:
        return sum(_profiled_loss(correlation, level_counts) for level_counts in counts)

    # The bounded search never tries the bounds themselves.
    best_inside = optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-9}).x
    best = min((0.0, 1.0, best_inside), key=loss)
    most_loss = loss(best) + likelihood_drop

    def end_toward(bound: float) -> float:
        if loss(bound) <= most_loss:
            return bound
        return optimize.brentq(lambda correlation: loss(correlation) - most_loss, bound, best)

    # A higher correlation means less noise.
    return {"internal_noise": _noise(best), "low": _noise(end_toward(1)), "high": _noise(end_toward(0))}


def _noise(correlation: float) -> float:
    """Solve correlation = 1 / (1 + k²) for k."""
    return np.sqrt(1 / correlation - 1) if correlation else np.inf


def _profiled_loss(correlation: float, counts: Floats) -> float:
    """Give one level's negative log-likelihood, at the mean that suits it best."""
    return optimize.minimize_scalar(lambda mean: -_log_likelihood(mean, correlation, counts), bounds=(-6, 6)).fun


def _log_likelihood(mean: float, correlation: float, counts: Floats) -> float:
    """Give the log-likelihood of one level's counts of pairs with no, one and two positive responses."""
    # Owen's T gives the probability that the first pass is positive and the second negative. The reverse is the same.
    p_first_only = 2 * special.owens_t(mean, np.sqrt((1 - correlation) / (1 + correlation)))
    p_neither = special.ndtr(-mean) - p_first_only
    p_both = special.ndtr(mean) - p_first_only
    probabilities = np.maximum([p_neither, 2 * p_first_only, p_both], 1e-300)
    return float(counts @ np.log(probabilities))
