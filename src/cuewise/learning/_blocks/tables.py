"""The tables of a block-by-block analysis, from which its sentences are written."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cuewise.logistic import BayesianLogisticClassifier

COLUMNS = {
    "weights": "observer block feature mean sd low high band_low band_high mean_per_sd sd_per_sd shuffled_sd classic "
    "ideal r_hat gelman_rubin ess_bulk ess_tail measured",
    "covariates": "observer block term mean sd low high r_hat ess_bulk ess_tail",
    "population": "block feature n_observers mean sd low high band_low band_high observer_sd observer_sd_low "
    "observer_sd_high r_hat ess_bulk ess_tail",
    "blocks": "observer block n dot_product dot_product_low dot_product_high perfect_dot_product efficiency "
    "efficiency_low efficiency_high corrected_efficiency corrected_efficiency_low corrected_efficiency_high "
    "percent_correct predicted_correct predicted_correct_low predicted_correct_high lost_to_size lost_to_direction "
    "r_hat gelman_rubin ess flag note",
}


def no_population() -> pd.DataFrame:
    return pd.DataFrame(columns=COLUMNS["population"].split())


@dataclass(frozen=True, eq=False, repr=False)
class BlockTables:
    weights: pd.DataFrame
    covariates: pd.DataFrame
    blocks: pd.DataFrame
    exclusions: pd.DataFrame
    features: list[str]
    model: BayesianLogisticClassifier
    options: dict[str, Any]
    population: pd.DataFrame = field(default_factory=no_population, kw_only=True)
