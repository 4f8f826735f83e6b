"""One observer's tests in each combination alone, and whether the combinations agree.

Each combination is tested on the simulations that the pooled tests have already made.
"""

import numpy as np

from cuewise._analysis.means import holm
from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats
from cuewise.cues._verdicts.inference import (
    TAILS,
    ObserverTests,
    Outcome,
    calibrated_verdict,
    monte_carlo_test,
    published_verdict,
)

# Each test's log ratio goes in the column with this name, after "log_".
LOG_NAMES = {"optimal": "efficiency", "benefit": "over_best", "linear": "over_worst"}

# Gaps between the cues are narrowed by this many standard errors in the null of "worse than the best cue". Chosen by
# simulation: with 0 that test is liberal for matched cues, and with no limit it is conservative for unequal ones.
_NARROWING = 1.5


def with_holm(rows: list[Row]) -> list[Row]:
    """Add the adjusted p-values to the combinations' rows, in place."""
    for test in ("optimal", "benefit"):
        adjusted = holm([row[f"{test}_p_value"] for row in rows])
        for row, p_value in zip(rows, adjusted, strict=True):
            row[f"{test}_p_holm"] = p_value
    return rows


def separate_tests(tests: ObserverTests) -> list[Row]:
    """Test each combination alone, and give its columns of the table of combinations."""
    rows = [_test_alone(tests, combination) for combination in range(tests.design.combined.size)]
    return with_holm(rows)


def _test_alone(tests: ObserverTests, combination: int) -> Row:
    alpha = tests.protocol.alpha
    outcomes = {}
    for test, null in tests.nulls.items():
        observed = 100 * null.observed_ratios[combination]
        simulated = 100 * null.simulated_ratios[combination]
        outcomes[test] = monte_carlo_test(observed, simulated, TAILS[test], alpha)

    ratio_to_best = tests.nulls["benefit"].observed_ratios[combination]
    worse = monte_carlo_test(ratio_to_best, _simulated_ratios_to_best(tests, combination), "lower", alpha)

    row = {
        "verdict": _verdict_alone(tests, outcomes),
        "efficiency": outcomes["optimal"].statistic,
        "optimal_p_value": outcomes["optimal"].p_value,
        "benefit_p_value": outcomes["benefit"].p_value,
        "worse_p_value": worse.p_value,
        "worse_than_best": worse.rejected and outcomes["optimal"].rejected,
    }
    for test, name in LOG_NAMES.items():
        row[f"log_{name}"] = tests.excesses[test][combination]
    row["log_over_picked"] = _log_over_picked_cue(tests, combination)
    return row


def _verdict_alone(tests: ObserverTests, outcomes: dict[str, Outcome]) -> str:
    """Give a combination's verdict from its own `outcomes`."""
    if not tests.protocol.published:
        return calibrated_verdict(outcomes)
    # The correlation is fitted to the whole observer, so it speaks for a combination only if there is no other.
    if tests.design.combined.size == 1:
        correlated_optimal = tests.outcomes["correlated_optimal"]
    else:
        correlated_optimal = outcomes["optimal"]
    return published_verdict(outcomes | {"correlated_optimal": correlated_optimal})


def _simulated_ratios_to_best(tests: ObserverTests, combination: int) -> Floats:
    """For an observer who uses only the best cue, simulate the ratio of combined reliability to the best-looking cue's.

    Chance flatters the cue that looks best, and does so most when the cues match. The measured gaps between the cues
    are therefore narrowed before the best one is picked afresh in each simulation.
    """
    cues = tests.design.cues[combination]
    simulated = tests.nulls["benefit"].simulated
    log_reliabilities = np.log(tests.measurement.reliability[cues])
    log_errors = np.log(simulated[cues]) - log_reliabilities[:, None]  # [cue, simulation]

    best = log_reliabilities.argmax()
    gap_standard_errors = (log_errors - log_errors[best]).std(axis=1)
    narrowed = np.minimum(log_reliabilities + _NARROWING * gap_standard_errors, log_reliabilities.max())
    best_looking = np.exp((narrowed[:, None] + log_errors).max(axis=0))
    return simulated[tests.design.combined[combination]] / best_looking


def _log_over_picked_cue(tests: ObserverTests, combination: int) -> float:
    """Give the log of the combined reliability over a cue's, which is picked and measured as if on separate trials.

    No correction wholly removes the flattery of the best-looking cue, and what is left adds up over a group until it
    seems worse than its best cue. But the estimates with simulated errors added are independent of those with the
    same errors taken off. So the first pick the cue and the second measure it.
    """
    design, null, observed = tests.design, tests.nulls["benefit"], tests.measurement.reliability
    conditions = [*design.cues[combination], design.combined[combination]]
    truth = design.with_combined(observed, null.truth)[conditions]
    errors = np.log(null.simulated[conditions] / truth[:, None])  # [condition, simulation]
    biases = errors.mean(axis=1, keepdims=True)
    estimates = np.log(observed[conditions])[:, None] - biases

    of_cues, noise = estimates[:-1], (errors - biases)[:-1]
    picked = np.argmax(of_cues + noise, axis=0)
    measured = np.take_along_axis(of_cues - noise, picked[None], axis=0)
    return float(estimates[-1, 0] - measured.mean())


def agreement_p_value(tests: ObserverTests) -> float:
    """Test that the combinations have one efficiency. The p-value is NaN if there is only one combination.

    The statistic is the Mahalanobis distance of the log efficiencies from equality. It is ranked among those of
    simulated observers who have the pooled efficiency in every combination.
    """
    null = tests.nulls["optimal"]
    if null.truth.size < 2:
        return np.nan
    pooled_efficiency = np.exp(tests.excess["optimal"])
    simulated = tests.simulate(null.truth * pooled_efficiency)

    # The data go in column 0, and so are treated exactly as the simulations are.
    log_efficiencies = np.log(np.column_stack([null.observed_ratios, tests.efficiencies(simulated)]))
    differences = log_efficiencies[1:] - log_efficiencies[0]  # from the first combination
    differences -= differences.mean(axis=1, keepdims=True)
    precision = np.linalg.pinv(differences @ differences.T, hermitian=True)  # up to a factor, which changes no rank
    distances = np.sum(differences * (precision @ differences), axis=0)
    return monte_carlo_test(distances[0], distances[1:], "upper", tests.protocol.alpha).p_value
