"""Intervals on efficiency that agree with its test, because they hold the true values that the test would accept.

The estimate's distribution is known from simulation at four true efficiencies: those of the three null observers, and
the estimate itself. Its quantiles are interpolated between those, in logarithms. An end of the interval is the truth at
which the estimate would lie just at a critical quantile.
"""

import numpy as np

from cuewise._core.typing import Floats
from cuewise.cues._verdicts.inference import ObserverTests, tail_rank

_FAR = 1e3  # in log efficiency: how far a quantile is extrapolated beyond the last truth


def efficiency_estimates(tests: ObserverTests) -> list[dict[str, float]]:
    """Give the interval and the median-unbiased estimate, in percent: first pooled, and then for each combination."""
    observed = tests.nulls["optimal"].observed_ratios
    optimum = tests.nulls["optimal"].truth
    true_efficiencies = [null.truth / optimum for null in tests.nulls.values()]
    simulated = [null.simulated for null in tests.nulls.values()]
    true_efficiencies.append(observed)
    simulated.append(tests.measurement.reliability[:, None] * tests.measurement.simulated_ratios)

    truths = _with_pooled(np.log(true_efficiencies))  # [truth, estimate]
    draws = _with_pooled(np.log([tests.efficiencies(one) for one in simulated]))  # [truth, estimate, simulation]
    (estimates,) = _with_pooled(np.log(observed)[None])
    draws.sort(axis=-1)

    # The lowest plausible truth is the one that puts the estimate in its upper tail, and conversely.
    n_simulations = draws.shape[-1]
    rank = tail_rank(tests.protocol.alpha / 2, n_simulations)
    quantile_places = {
        "efficiency_low": n_simulations - rank,
        "efficiency_high": rank - 1,
        "efficiency_unbiased": n_simulations // 2,
    }
    rows = []
    for which, estimate in enumerate(estimates):
        row = {}
        for name, place in quantile_places.items():
            log_truth = _truth_with_quantile_at(estimate, truths[:, which], draws[:, which, place])
            row[name] = 100 * np.exp(log_truth)
        rows.append(row)
    if observed.size == 1:  # the pooled estimates are also the only combination's
        rows.append(rows[0])
    return rows


def _with_pooled(logs: Floats) -> Floats:
    """Put the mean over combinations, which lie along axis 1, before them. A lone combination is not repeated."""
    pooled = logs.mean(axis=1, keepdims=True)
    if logs.shape[1] == 1:
        return pooled
    return np.concatenate([pooled, logs], axis=1)


def _truth_with_quantile_at(estimate: float, truths: Floats, quantiles: Floats) -> float:
    """Find the truth whose quantile equals the `estimate`, from the `quantiles` at a few `truths`.

    The first truth is 0, the optimal observer's. Its quantile alone settles on which side of 0 the answer lies, which
    keeps the interval in agreement with the test.
    """
    # Multiplying by `side` mirrors the problem, so that the answer is always sought upward from 0.
    side = 1 if estimate > quantiles[0] else -1
    ascending = np.argsort(side * truths, kind="stable")
    on_that_side = ascending[side * truths[ascending] > 0]
    used = np.append(0, on_that_side)
    used_truths = side * truths[used]
    rising_quantiles = np.maximum.accumulate(side * quantiles[used])

    # Beyond the last truth, the quantile is taken to rise one for one with the truth.
    used_truths = np.append(used_truths, used_truths[-1] + _FAR)
    rising_quantiles = np.append(rising_quantiles, rising_quantiles[-1] + _FAR)
    return side * float(np.interp(side * estimate, rising_quantiles, used_truths))
