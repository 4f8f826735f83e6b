"""One observer's tests in each combination alone, and whether the combinations agree."""

from typing import Any

import numpy as np

from cuewise._core.typing import Floats
from cuewise.cues._verdicts.inference import (
    TAILS,
    ObserverTests,
    calibrated_verdict,
    monte_carlo_test,
    published_verdict,
)

# Gaps between the cues are narrowed by this many standard errors in the null of "worse than the best cue". Chosen by
# simulation: with 0 that test is liberal for matched cues, and with no limit it is conservative for unequal ones.
_DOUBT = 1.5


def holm(p_values: Any) -> Floats:
    """Adjust p-values so that the chance of any false rejection among them is the level of one test."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(order.size, 0, -1))
    return np.asarray(np.minimum(adjusted, 1)[np.argsort(order)])


def with_holm(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for test in ("optimal", "benefit"):
        for row, p_value in zip(rows, holm([row[f"{test}_p_value"] for row in rows]), strict=True):
            row[f"{test}_p_holm"] = p_value
    return rows


def separate_tests(tests: ObserverTests) -> list[dict[str, Any]]:
    """Give each combination's columns for its table."""
    rows, alpha = [], tests.protocol.alpha
    for i in range(tests.design.combined.size):
        outcomes = {
            test: monte_carlo_test(100 * null.observed_ratios[i], 100 * null.ratios[i], TAILS[test], alpha)
            for test, null in tests.nulls.items()
        }
        if (
            tests.protocol.published
        ):  # the correlation is the observer's, and speaks for a combination only if it is alone
            stand_in = tests.outcomes["correlated_optimal"] if tests.design.combined.size == 1 else outcomes["optimal"]
            verdict = published_verdict(outcomes | {"correlated_optimal": stand_in})
        else:
            verdict = calibrated_verdict(outcomes)
        worse = monte_carlo_test(tests.nulls["benefit"].observed_ratios[i], _against_best(tests, i), "lower", alpha)
        rows.append(
            {
                "verdict": verdict,
                "efficiency": outcomes["optimal"].statistic,
                "optimal_p_value": outcomes["optimal"].p_value,
                "benefit_p_value": outcomes["benefit"].p_value,
                "worse_p_value": worse.p_value,
                "worse_than_best": worse.rejected and outcomes["optimal"].rejected,
            }
            | {f"log_{name}": tests.excesses[test][i] for test, name in LOG_NAMES.items()}
        )
    return with_holm(rows)


LOG_NAMES = {"optimal": "efficiency", "benefit": "over_best", "linear": "over_worst"}


def _against_best(tests: ObserverTests, combination: int) -> Floats:
    """Simulate a best-cue observer's ratio to the cue that looks best, which chance flatters most when cues match."""
    cues, simulated = tests.design.cues[combination], tests.nulls["benefit"].simulated
    singles = np.log(tests.measurement.reliability[cues])
    errors = np.log(simulated[cues]) - singles[:, None]
    narrowed = np.minimum(singles + _DOUBT * (errors - errors[singles.argmax()]).std(axis=1), singles.max())
    return simulated[tests.design.combined[combination]] / np.exp((narrowed[:, None] + errors).max(axis=0))


def agreement_p_value(tests: ObserverTests) -> float:
    """Test that the combinations have one efficiency, against observers who have the pooled one in all."""
    null = tests.nulls["optimal"]
    if null.truth.size < 2:
        return np.nan
    simulated = tests.simulate(null.truth * np.exp(tests.excess["optimal"]))
    logs = np.log(np.column_stack([null.observed_ratios, tests.efficiencies(simulated)]))
    gaps = logs[1:] - logs[0]
    gaps -= gaps.mean(axis=1, keepdims=True)
    distances = np.sum(gaps * (np.linalg.pinv(gaps @ gaps.T, hermitian=True) @ gaps), axis=0)
    return monte_carlo_test(distances[0], distances[1:], "upper", tests.protocol.alpha).p_value
