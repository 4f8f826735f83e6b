"""The tables of a cue-combination analysis, from which its sentences and figures are made."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cuewise._analysis.contents import Contents
from cuewise._analysis.tables import (
    CONDITION,
    DF,
    N_OBSERVERS,
    NOTE,
    OBSERVER,
    P_VALUE,
    PLAIN_ENDS,
    Column,
    N,
    Table,
    ends_of,
    estimate,
    exclusions,
    numbers,
)
from cuewise.psychometric._curves.tables import DEVIANCE, FIT_P_VALUE, FITTED_CURVES, PROPORTIONS

_CUE = Column("cue", "label", "The cue, by the name of its single-cue condition.")
_CONFLICT = Column("conflict", "number", "The size of the conflict, or the mean of a bin of sizes.")
_CONFLICT_BIN = [
    Column("conflict_low", "number", "The bin's smallest conflict."),
    Column("conflict_high", "number", "Its largest."),
]
_VERDICT = Column("verdict", "text", 'What the tests conclude, such as "optimal" or "no-benefit".')
_EFFICIENCY = estimate("efficiency", "The combined reliability, as a percentage of the optimal one.")
_EFFICIENCY_UNBIASED = Column(
    "efficiency_unbiased", "number", "The efficiency that puts the measured one at its median."
)
_LOG_SIGMA = Column("log_sigma", "number", "The SD's logarithm, corrected for bias and so ready to average.")
_T = Column("t", "number", "Student's t.")
_TEST = Column("test", "text", "The test.")
_ACCEPTANCE = [
    Column("lower", "number", "The least statistic at which the null is accepted."),
    Column("upper", "number", "The greatest."),
    P_VALUE,
    Column("rejected", "truth", "Whether the null is rejected."),
]
_OPTIMAL_P = [
    Column("optimal_p_value", "p_value", "Against the optimal observer, two-sided.", heading="p, optimal"),
    Column("optimal_p_holm", "p_value", "The same, adjusted for the combinations.", heading="p, optimal (Holm)"),
]
_BENEFIT_P = [
    Column("benefit_p_value", "p_value", "For beating the best cue, one-sided.", heading="p, benefit"),
    Column("benefit_p_holm", "p_value", "The same, adjusted for the combinations.", heading="p, benefit (Holm)"),
]
_WORSE = [
    Column("worse_p_value", "p_value", "For doing worse than the best cue, one-sided."),
    Column("worse_than_best", "truth", "Whether that is shown."),
]
_SUMMATION = "For scores, the combined reliability as a percentage of what probability summation would give."
_SUMMATION_P = Column("summation_p_value", "p_value", "Its test against 100.", optional=True)

# Each observer

CONDITIONS = Table(
    "conditions",
    "Each observer's SD in each condition. Trials are counted before trimming.",
    [
        OBSERVER,
        CONDITION,
        N,
        Column("sigma", "number", "The SD.", ends=ends_of("sigma"), heading="SD"),
        *estimate("reliability", "One over the variance.", ends=PLAIN_ENDS),
        *numbers(*ends_of("sigma")),
        NOTE,
        Column("n_trimmed", "count", "For settings, those trimmed as outliers.", optional=True),
        Column("slope", "number", "For settings, the slope on the target that the SD was divided by.", optional=True),
        *estimate("pse", "For choices, the point of subjective equality.", optional=True),
        *estimate("lapse", "For choices and buttons, the lapse rate.", optional=True),
        DEVIANCE.if_given(),
        FIT_P_VALUE.if_given(),
        _LOG_SIGMA.if_given(),
        Column("growth", "number", "The slope of the log SD on the size of the conflict.", optional=True),
        Column("growth_p_value", "p_value", "Its one-sided test.", optional=True),
        Column("lapse_bias", "number", "For choices, the share of lapses with the positive response.", optional=True),
        Column("sigma_ratings", "number", "For graded choices, the SD from all the grades.", optional=True),
        Column("sigma_choice", "number", "The same from the choice alone.", optional=True),
    ],
)
TESTS = Table(
    "tests",
    "The five tests of each observer.",
    [OBSERVER, _TEST, Column("statistic", "number", "What was measured."), *_ACCEPTANCE],
)
OBSERVERS = Table(
    "observers",
    'Each observer over all combinations. One who could not be tested has the verdict "flagged".',
    [
        OBSERVER,
        _VERDICT,
        *_EFFICIENCY,
        *estimate("correlation", "The correlation between the cues that would best explain the data."),
        Column("efficiency_correlated", "number", "The efficiency, were the cues so correlated."),
        Column("correlation_could_explain", "truth", "Whether that would account for a shortfall."),
        Column("flag", "text", "Any condition that could not be used, and why."),
        _EFFICIENCY_UNBIASED,
        Column("agreement_p_value", "p_value", "The test that the combinations have one efficiency."),
        Column("noise_growth", "number", "For settings, the relative growth of errors with the target.", optional=True),
        Column("noise_growth_p_value", "p_value", "Its one-sided test.", optional=True),
    ],
)
COMBINATIONS = Table(
    "combinations",
    "Each observer in each combined condition. Logarithms are corrected for bias, and so ready to average.",
    [
        OBSERVER,
        CONDITION,
        *estimate("reliability", "The measured reliability.", ends=PLAIN_ENDS),
        *estimate("predicted", "The optimal observer's."),
        Column("best", "number", "The best cue's."),
        Column("worst", "number", "The worst cue's."),
        Column("region", "text", "A is below the worst cue, B between the cues, C above the best and D above optimal."),
        _VERDICT,
        *_EFFICIENCY,
        _EFFICIENCY_UNBIASED,
        *_OPTIMAL_P,
        *_BENEFIT_P,
        *_WORSE,
        _LOG_SIGMA,
        Column("log_efficiency", "number", "The log of the reliability over the optimal one."),
        Column("log_over_best", "number", "The same, over the best cue's."),
        Column("log_over_worst", "number", "The same, over the worst cue's."),
        Column("log_over_picked", "number", "The same, over a cue that is picked as the best without flattering it."),
        Column("summation_sigma", "number", "For scores, the SD that probability summation would give.", optional=True),
        Column("summation_ratio", "number", _SUMMATION, optional=True),
        _SUMMATION_P,
        Column("log_over_summation", "number", "The log of that ratio.", optional=True),
    ],
)
WEIGHTS = Table(
    "weights",
    "Each cue's weight in each observer's combinations.",
    [
        OBSERVER,
        CONDITION,
        _CUE,
        *estimate("predicted", "The optimal weight, from the single cues."),
        *estimate("observed", "The weight seen on conflict trials.", ends=PLAIN_ENDS),
        N,
        Column("conflict_p_value", "p_value", "The test that it changes with the size of the conflict."),
        NOTE,
        Column(
            "predicted_unbiased", "number", "The optimal weight, freed of the pull that noise gives toward equality."
        ),
    ],
)
CONFLICTS = Table(
    "conflicts",
    "The observed weights at each size of conflict.",
    [OBSERVER, CONDITION, _CUE, _CONFLICT, N, *estimate("observed", "The weight.", ends=PLAIN_ENDS), *_CONFLICT_BIN],
)
CONFLICT_SIGMAS = Table(
    "conflict_sigmas",
    "The combined SD at each size of conflict.",
    [OBSERVER, CONDITION, _CONFLICT, N, *estimate("sigma", "The SD."), *_CONFLICT_BIN],
)
BIASES = Table(
    "biases",
    "The shift of the responses at each signed conflict.",
    [
        OBSERVER,
        CONDITION,
        Column("conflict", "number", "The first cue less the others."),
        N,
        Column("bias", "number", "The shift toward the first cue."),
    ],
)
TARGETS = Table(
    "targets",
    "For settings, the scatter at each target.",
    [
        OBSERVER,
        CONDITION,
        Column("target", "number", "The target, or the mean of a quarter of them."),
        N,
        Column("sigma", "number", "The untrimmed SD."),
    ],
)
BLOCKS = Table(
    "blocks",
    "For settings, the learning curve.",
    [
        OBSERVER,
        Column("block", "label", "The block."),
        N,
        Column("setting_error", "number", "The summed squared error."),
        Column("practice", "truth", "Whether the block was left out as practice."),
    ],
)
OBSERVER_GROUPS = Table(
    "observer_groups",
    "The columns of the trials that sort observers into groups.",
    [OBSERVER, Column("column", "text", "The column."), Column("group", "label", "The observer's value in it.")],
)
EXCLUSIONS = exclusions()

# The group

GROUP = Table(
    "group",
    "Tests across two or more observers, pooled over combinations.",
    [
        _TEST,
        N_OBSERVERS,
        *estimate("statistic", "A geometric mean, which is 100 under the null.", ends=PLAIN_ENDS),
        *_ACCEPTANCE,
        _VERDICT,
        _T,
        DF,
    ],
)
GROUP_CONDITIONS = Table(
    "group_conditions",
    "The group's SD in each condition.",
    [
        CONDITION,
        N_OBSERVERS,
        *estimate("sigma", "The geometric mean.", heading="SD"),
        Column("sigma_mean", "number", "The plain mean."),
        Column("sigma_median", "number", "The median.", heading="Median SD"),
    ],
)
GROUP_COMBINATIONS = Table(
    "group_combinations",
    "The group in each combined condition.",
    [
        CONDITION,
        N_OBSERVERS,
        _VERDICT,
        *_EFFICIENCY,
        DF,
        Column("optimal_t", "number", "Student's t against the optimal observer."),
        *_OPTIMAL_P,
        *estimate("benefit", "The combined reliability, as a percentage of each observer's best cue's."),
        Column("benefit_t", "number", "Student's t against the best cue."),
        *_BENEFIT_P,
        *_WORSE,
        *estimate("predicted_sigma", "The optimal observer's SD."),
        *estimate("summation_ratio", _SUMMATION, optional=True),
        _SUMMATION_P,
    ],
)
GROUP_WEIGHTS = Table(
    "group_weights",
    "Each cue's mean weight.",
    [
        CONDITION,
        _CUE,
        N_OBSERVERS,
        *estimate("observed", "The mean weight on conflict trials."),
        Column("observed_median", "number", "Its median."),
        *estimate("predicted", "The mean optimal weight."),
        *estimate("difference", "The first less the second, which a paired t test weighs."),
        _T,
        DF,
        P_VALUE,
    ],
)
GROUP_CHECKS = Table(
    "group_checks",
    "Whether efficiency and weights differ between combinations, and whether they or the SDs change with the conflict "
    "or the target.",
    [
        Column("check", "text", "What is tested."),
        CONDITION,
        N_OBSERVERS,
        Column("slope", "number", "The observers' mean slope, if the check is of one."),
        Column("statistic", "number", "F where there is a `df_effect`, and otherwise t."),
        Column("df_effect", "count", "F's first degrees of freedom."),
        DF,
        P_VALUE,
    ],
)
CONTRAST = Table(
    "contrast",
    "Two conditions, or two groups of observers, compared.",
    [
        Column("measure", "text", "A ratio of SDs or of efficiencies, or a difference of weights."),
        Column("group", "label", "With `between`, the group.", optional=True),
        Column("versus", "label", "The group that it is set against, if any.", optional=True),
        N_OBSERVERS,
        *estimate("estimate", "The ratio or the difference.", ends=PLAIN_ENDS),
        _T,
        DF,
        P_VALUE,
    ],
)

ALL = (
    *(CONDITIONS, TESTS, OBSERVERS, COMBINATIONS, WEIGHTS, CONFLICTS, GROUP, EXCLUSIONS, BLOCKS, PROPORTIONS),
    *(FITTED_CURVES, GROUP_CONDITIONS, GROUP_COMBINATIONS, GROUP_WEIGHTS, GROUP_CHECKS, CONFLICT_SIGMAS, BIASES),
    *(TARGETS, OBSERVER_GROUPS),
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CueTables(Contents):
    _made_by = "an analysis in cuewise.cues"
    _everyone = "observers"

    conditions: pd.DataFrame
    tests: pd.DataFrame
    observers: pd.DataFrame
    combinations: pd.DataFrame
    weights: pd.DataFrame
    conflicts: pd.DataFrame
    group: pd.DataFrame
    exclusions: pd.DataFrame
    blocks: pd.DataFrame
    proportions: pd.DataFrame
    curves: pd.DataFrame
    group_conditions: pd.DataFrame
    group_combinations: pd.DataFrame
    group_weights: pd.DataFrame
    group_checks: pd.DataFrame
    conflict_sigmas: pd.DataFrame
    biases: pd.DataFrame
    targets: pd.DataFrame
    observer_groups: pd.DataFrame
    combined: dict[Hashable, tuple[Hashable, ...]]


def in_condition(table: pd.DataFrame, condition: Hashable) -> pd.DataFrame:
    """`isin` takes a tuple as one label, where `==` would take it as several."""
    return table[table["condition"].isin([condition])]


def fits_cutpoints(options: dict[str, Any]) -> bool:
    """Say whether a result's estimates come from the model of ordered responses."""
    if "ordered" not in options:
        return False
    return len(options["ordered"]) % 2 == 1 or not options.get("rests_on_choice")
