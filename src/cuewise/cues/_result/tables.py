"""The tables of a cue-combination analysis, from which its sentences are written."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.tables import TEXT_COLUMNS, table_of

COLUMNS = {
    "conditions": "observer condition n sigma reliability low high sigma_low sigma_high note",
    "tests": "observer test statistic lower upper p_value rejected",
    "observers": "observer verdict efficiency efficiency_low efficiency_high correlation correlation_low "
    "correlation_high efficiency_correlated correlation_could_explain flag efficiency_unbiased agreement_p_value",
    "combinations": "observer condition reliability low high predicted predicted_low predicted_high best worst region "
    "verdict efficiency efficiency_low efficiency_high efficiency_unbiased optimal_p_value optimal_p_holm "
    "benefit_p_value benefit_p_holm worse_p_value worse_than_best log_sigma log_efficiency "
    "log_over_best log_over_worst",
    "weights": "observer condition cue predicted predicted_low predicted_high observed low high n "
    "conflict_p_value note predicted_unbiased",
    "conflicts": "observer condition cue conflict n observed low high conflict_low conflict_high",
    "group": "test n_observers statistic low high lower upper p_value rejected verdict t df",
    "exclusions": "observer condition reason n",
    "blocks": "observer block n setting_error practice",
    "proportions": "observer condition stimulus n proportion",
    "curves": "observer condition stimulus fitted low high",
    "group_conditions": "condition n_observers sigma sigma_low sigma_high sigma_mean sigma_median",
    "group_combinations": "condition n_observers verdict efficiency efficiency_low efficiency_high df optimal_t "
    "optimal_p_value optimal_p_holm benefit benefit_low benefit_high benefit_t benefit_p_value benefit_p_holm "
    "worse_p_value worse_than_best predicted_sigma predicted_sigma_low predicted_sigma_high",
    "group_weights": "condition cue n_observers observed observed_low observed_high observed_median predicted "
    "predicted_low predicted_high difference difference_low difference_high t df p_value",
    "group_checks": "check condition n_observers slope statistic df_effect df p_value",
    "conflict_sigmas": "observer condition conflict n sigma sigma_low sigma_high conflict_low conflict_high",
    "biases": "observer condition conflict n bias",
    "targets": "observer condition target n sigma",
    "observer_groups": "observer column group",
}


def as_table(name: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    return table_of(rows, COLUMNS[name])


def widen(stored: dict[str, Any]) -> None:
    """Give a result of format 1 today's tables and columns, blank."""
    for name, columns in COLUMNS.items():
        table = stored.setdefault(name, as_table(name, []))
        for column in columns.split():
            if column not in table:
                table[column] = "" if column in TEXT_COLUMNS else False if column == "worse_than_best" else np.nan


@dataclass(frozen=True, eq=False, repr=False)
class CueTables:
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
    combined: dict[Hashable, tuple[Hashable, ...]]
    options: dict[str, Any]
    # The first release lacked these, so its callers do not pass them.
    group_conditions: pd.DataFrame = field(default_factory=partial(as_table, "group_conditions", []))
    group_combinations: pd.DataFrame = field(default_factory=partial(as_table, "group_combinations", []))
    group_weights: pd.DataFrame = field(default_factory=partial(as_table, "group_weights", []))
    group_checks: pd.DataFrame = field(default_factory=partial(as_table, "group_checks", []))
    conflict_sigmas: pd.DataFrame = field(default_factory=partial(as_table, "conflict_sigmas", []))
    biases: pd.DataFrame = field(default_factory=partial(as_table, "biases", []))
    targets: pd.DataFrame = field(default_factory=partial(as_table, "targets", []))
    observer_groups: pd.DataFrame = field(default_factory=partial(as_table, "observer_groups", []))
