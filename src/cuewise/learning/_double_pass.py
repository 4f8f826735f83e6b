"""Internal noise, from how often an observer gives the same response to the same stimulus."""

from collections.abc import Hashable
from typing import Any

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
from cuewise._table.trial_table import EITHER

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
    # The interval holds the values whose log-likelihood is within this much of the peak.
    drop = special.ndtri(checks.confidence(confidence)[1]) ** 2 / 2
    rows = TrialTable(trials, observer=observer, condition=signal, kind="signal")
    responses = rows.read_choices(response, positive=EITHER, missed=missed).successes
    if (rows.observer < 0).any():
        raise ValueError(f"Column {observer!r} is blank on {(rows.observer < 0).sum()} rows. Fill or remove them.")
    rows.warn_if_pooled([response, stimulus, signal])
    shown, _ = _table.labels(rows.table, stimulus)
    rows.exclude(shown < 0, "blank stimulus")

    passes = pd.DataFrame({"level": rows.condition, "shown": shown, "response": responses})
    everyone = zip(rows.observers, rows.rows_by_observer(rows.kept), np.bincount(rows.observer), strict=True)
    units = [
        Unit({"observer": label}, (_count_pairs(passes.iloc[own], label), n_trials))
        for label, own, n_trials in everyone
    ]
    return collect(NOISE, fit_each(_fit_observer, units, drop, verbose="auto"))


def _count_pairs(passes: pd.DataFrame, observer: Any) -> Ints:
    """Count the stimuli that got no, one and two positive responses, as [level of the signal, 3]."""
    by_stimulus = passes.groupby(["level", "shown"])["response"].agg(["size", "sum"])
    if (by_stimulus["size"] > 2).any():
        raise OptionError(
            f"Observer {observer!r} saw one stimulus {by_stimulus['size'].max()} times. ",
            Option("stimulus"),
            " must name columns that only the two passes of a stimulus share.",
        )
    n_positive = by_stimulus.loc[by_stimulus["size"] == 2, "sum"].astype(int)
    by_level = [np.bincount(own, minlength=3) for _, own in n_positive.groupby("level")]
    counts = np.array(by_level, np.intp).reshape(-1, 3)
    return counts[np.lexsort(counts.T)]  # so that the levels' order changes no rounding


def _fit_observer(data: tuple[Ints, int], drop: float, seed: None) -> ObserverFit:
    counts, n_trials = data
    n_pairs, n_agreeing = counts.sum(), counts[:, [0, 2]].sum()
    row: Row = {"n_pairs": n_pairs, "n_excluded": n_trials - 2 * n_pairs}
    row["agreement"] = n_agreeing / n_pairs if n_pairs else np.nan
    # Where every response was the same, agreement is certain whatever the noise.
    informative = counts[counts[:, [0, 2]].max(axis=1) < counts.sum(axis=1)]
    if not n_pairs:
        row["flag"] = "no stimulus shown twice"
    elif len(counts) > 1 and n_pairs < MIN_PAIRS_PER_LEVEL * len(counts):
        row["flag"] = f"under {MIN_PAIRS_PER_LEVEL} pairs for each level of the signal: group the levels"
    elif not len(informative):
        row["flag"] = "only one kind of response"
    else:
        row["internal_noise"], row["low"], row["high"] = _estimate(informative.astype(float), drop)
    return ObserverFit({NOISE.name: [row]})


def _log_likelihood(mean: float, correlation: float, counts: Floats) -> float:
    """Take counts of pairs with no, one and two positive responses. The two passes are bivariate normal."""
    one_way = 2 * special.owens_t(mean, np.sqrt((1 - correlation) / (1 + correlation)))
    chances = [special.ndtr(-mean) - one_way, 2 * one_way, special.ndtr(mean) - one_way]
    return float(counts @ np.log(np.maximum(chances, 1e-300)))


def _estimate(counts: Floats, drop: float) -> list[float]:
    """Give the noise k and its interval. The search is over the passes' correlation, 1 / (1 + k²)."""

    def profile(correlation: float) -> float:
        return sum(
            optimize.minimize_scalar(lambda m, c=level: -_log_likelihood(m, correlation, c), bounds=(-6, 6)).fun
            for level in counts
        )

    inside = optimize.minimize_scalar(profile, bounds=(0, 1), options={"xatol": 1e-9}).x
    best = min((0.0, 1.0, inside), key=profile)
    limit = profile(best) + drop
    ends = [
        end if profile(end) <= limit else optimize.brentq(lambda r: profile(r) - limit, end, best) for end in (1, 0)
    ]
    return [np.sqrt(1 / correlation - 1) if correlation else np.inf for correlation in (best, *ends)]
