"""Internal noise, from how often an observer gives the same response to the same stimulus."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Floats
from cuewise._table import Columns
from cuewise._table.trial_table import EITHER
from cuewise.learning._features.trials import Choices

MIN_PAIRS_PER_LEVEL = 15  # with fewer, each level's own mean absorbs the agreement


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
    drop = special.ndtri(checks.confidence(confidence)[1]) ** 2 / 2
    choices = Choices(trials, response=response, observer=observer, block=signal, positive=EITHER, missed=missed)
    if (choices.observer < 0).any():
        raise ValueError(f"Column {observer!r} is blank on {(choices.observer < 0).sum()} rows. Fill or remove them.")
    if observer is None:
        _table.warn_if_pooled(choices.table, [response, stimulus, signal])
    shown, _ = _table.labels(choices.table, stimulus)
    frame = pd.DataFrame({"level": choices.block, "shown": shown, "response": choices.response})

    rows = []
    for index, label in enumerate(choices.observers):
        own = choices.observer == index
        passes = frame[own & choices.kept & (shown >= 0)].groupby(["level", "shown"])["response"].agg(["size", "sum"])
        if (passes["size"] > 2).any():
            raise OptionError(
                f"Observer {label!r} saw one stimulus {passes['size'].max()} times. ",
                Option("stimulus"),
                " must name columns that only the two passes of a stimulus share.",
            )
        pairs = passes.loc[passes["size"] == 2, "sum"].astype(int)
        counts = np.array([np.bincount(level, minlength=3) for _, level in pairs.groupby("level")]).reshape(-1, 3)
        row = {"observer": label, "n_pairs": len(pairs), "n_excluded": own.sum() - 2 * len(pairs)}
        # Where every response was the same, agreement is certain whatever the noise.
        counts = counts[np.lexsort(counts.T)]
        informative = counts[counts[:, [0, 2]].max(axis=1) < counts.sum(axis=1)]
        flag = "" if len(informative) else "only one kind of response" if len(pairs) else "no stimulus shown twice"
        if len(counts) > 1 and len(pairs) < MIN_PAIRS_PER_LEVEL * len(counts):
            flag = f"under {MIN_PAIRS_PER_LEVEL} pairs for each level of the signal: group the levels"
        noise = [np.nan] * 3 if flag else _estimate(informative, drop)
        estimates = dict(zip(("internal_noise", "low", "high"), noise, strict=True))
        rows.append(row | {"agreement": (pairs != 1).mean()} | estimates | {"flag": flag})
    return pd.DataFrame(rows)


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
