"""Intervals on efficiency that agree with its test, because they are the truths that the test would accept."""

import numpy as np

from cuewise._core.typing import Floats
from cuewise.cues._verdicts.inference import ObserverTests, tail_rank

_FAR = 1e3  # in log efficiency


def efficiency_estimates(tests: ObserverTests) -> list[dict[str, float]]:
    """Give the interval and the median-unbiased estimate: pooled, and then for each combination.

    The estimate's distribution is known at four truths: the three null observers', and the estimate itself. Its
    quantiles are interpolated between those.
    """
    observed, optimum = tests.nulls["optimal"].observed_ratios, tests.nulls["optimal"].truth
    repeated = tests.measurement.reliability[:, None] * tests.measurement.simulated_ratios
    truths = np.log([*(null.truth / optimum for null in tests.nulls.values()), observed])
    draws = np.log([tests.efficiencies(x) for x in (*(null.simulated for null in tests.nulls.values()), repeated)])
    truths, draws, statistics = (
        np.concatenate([x.mean(axis=1, keepdims=True), x][: 1 + (observed.size > 1)], axis=1)
        for x in (truths, draws, np.log(observed)[None])
    )
    draws.sort(axis=-1)
    rank, size = tail_rank(tests.protocol.alpha / 2, draws.shape[-1]), draws.shape[-1]
    places = {"efficiency_low": size - rank, "efficiency_high": rank - 1, "efficiency_unbiased": size // 2}
    found = [
        {name: 100 * np.exp(_solve(truths[:, i], draws[:, i, place], statistic)) for name, place in places.items()}
        for i, statistic in enumerate(statistics[0])
    ]
    return found if observed.size > 1 else found * 2


def _solve(truths: Floats, quantiles: Floats, statistic: float) -> float:
    """Find the truth whose quantile is the statistic. The first truth is 0, and settles on which side that lies."""
    side = 1 if statistic > quantiles[0] else -1
    order = np.argsort(side * truths, kind="stable")
    order = np.append(0, order[side * truths[order] > 0])
    x, y = side * truths[order], np.maximum.accumulate(side * quantiles[order])
    return side * float(np.interp(side * statistic, np.append(y, y[-1] + _FAR), np.append(x, x[-1] + _FAR)))
