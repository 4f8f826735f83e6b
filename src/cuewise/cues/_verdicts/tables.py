"""The tables of a cue-combination analysis, from which its sentences are written."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pandas as pd

COLUMNS = {
    "conditions": "observer condition n sigma reliability low high sigma_low sigma_high note",
    "tests": "observer test statistic lower upper p_value rejected",
    "observers": "observer verdict efficiency efficiency_low efficiency_high correlation correlation_low "
    "correlation_high efficiency_correlated correlation_could_explain flag",
    "combinations": "observer condition reliability low high predicted predicted_low predicted_high best worst region",
    "weights": "observer condition cue predicted predicted_low predicted_high observed low high n "
    "conflict_p_value note",
    "conflicts": "observer condition cue conflict n observed low high",
    "group": "test n_observers statistic low high lower upper p_value rejected verdict",
    "exclusions": "observer condition reason n",
    "blocks": "observer block n setting_error practice",
    "proportions": "observer condition stimulus n proportion",
    "curves": "observer condition stimulus fitted low high",
}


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
