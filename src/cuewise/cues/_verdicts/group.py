"""Tests of the group, with observers as the sampling unit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from cuewise.cues._verdicts.inference import TAILS, Outcome


class GroupOutcome(NamedTuple):
    """One test of the group, with an interval on its index."""

    outcome: Outcome
    low: float
    high: float


def group_tests(excesses: Sequence[Mapping[str, float]], alpha: float) -> dict[str, GroupOutcome]:
    """Run t tests on two or more observers' log indices, each less its own null mean."""
    n, df = len(excesses), len(excesses) - 1
    results = {}
    for test, tail in TAILS.items():
        values = np.array([excess[test] for excess in excesses])
        mean = values.mean()
        error = max(values.std(ddof=1) / np.sqrt(n), np.finfo(float).eps)
        below, above = stdtr(df, mean / error), stdtr(df, -mean / error)
        p_value = {"both": 2 * min(below, above), "upper": above, "lower": below}[tail]
        margin = error * stdtrit(df, 1 - alpha / 2)
        bound = margin if tail == "both" else error * stdtrit(df, 1 - alpha)
        with np.errstate(over="ignore"):
            statistic, low, high, lower, upper = 100 * np.exp([mean, mean - margin, mean + margin, -bound, bound])
        outcome = Outcome(
            statistic,
            -np.inf if tail == "upper" else lower,
            np.inf if tail == "lower" else upper,
            p_value,
            bool(p_value < alpha),
        )
        results[test] = GroupOutcome(outcome, low, high)
    return results
