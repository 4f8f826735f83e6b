"""Tests of the group, with observers as the sampling unit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtrit

from cuewise._analysis.means import Mean, Tail
from cuewise._core.typing import Floats
from cuewise.cues._verdicts.inference import TAILS, Outcome


class GroupOutcome(NamedTuple):
    """One test of the group, with an interval on its index, in percent, and its t statistic."""

    outcome: Outcome
    low: float
    high: float
    t: float


def equal_means(values: Floats) -> dict[str, float]:
    """Test that the columns of `values`, [observer, level], have one mean. Observers who lack a level are left out.

    The test is Hotelling's T², which needs no sphericity. With too few observers, only their number is given.
    """
    values = values[np.isfinite(values).all(axis=1)]
    n_observers = len(values)
    df_effect = values.shape[1] - 1
    df_error = n_observers - df_effect
    if df_error <= 0:
        return {"n_observers": n_observers}

    differences = values[:, 1:] - values[:, :1]
    mean = differences.mean(axis=0)
    covariance = np.atleast_2d(np.cov(differences.T))
    t_squared = n_observers * mean @ np.linalg.pinv(covariance, hermitian=True) @ mean
    f_statistic = t_squared * df_error / (df_effect * (n_observers - 1))
    return {
        "n_observers": n_observers,
        "statistic": f_statistic,
        "df_effect": df_effect,
        "df": df_error,
        "p_value": fdtrc(df_effect, df_error, f_statistic),
    }


def group_tests(excesses: Sequence[Mapping[str, float]], alpha: float) -> dict[str, GroupOutcome]:
    """Run the three tests that decide a verdict, as t tests across two or more observers.

    `excesses` holds, for each observer and test, the log of the index less its mean under that observer's own null.
    """
    return tests_of_means({test: Mean.of([excess[test] for excess in excesses]) for test in TAILS}, alpha)


def tests_of_means(means: Mapping[str, Mean], alpha: float) -> dict[str, GroupOutcome]:
    """Run those tests on the population's mean excesses."""
    return {test: _t_test(means[test], tail, alpha) for test, tail in TAILS.items()}


def _t_test(mean: Mean, tail: Tail, alpha: float) -> GroupOutcome:
    """Test a mean log ratio against zero, and express the findings as percentages."""
    n_tails = 2 if tail == "both" else 1
    critical_mean = mean.error * stdtrit(mean.df, 1 - alpha / n_tails)
    with np.errstate(over="ignore"):
        index, low, high = 100 * mean.as_ratio(alpha)
        lowest_accepted, highest_accepted = 100 * np.exp([-critical_mean, critical_mean])
    if tail == "upper":
        lowest_accepted = -np.inf
    if tail == "lower":
        highest_accepted = np.inf

    p_value = mean.p_value(tail)
    outcome = Outcome(index, lowest_accepted, highest_accepted, p_value, rejected=p_value < alpha)
    return GroupOutcome(outcome, low, high, mean.t)
