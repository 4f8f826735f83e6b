"""The tables of a block-by-block analysis, and the draws that stand behind them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._analysis.contents import Contents
from cuewise._analysis.tables import (
    FLAG,
    N_OBSERVERS,
    NOTE,
    OBSERVER,
    PLAIN_ENDS,
    Column,
    N,
    Table,
    estimate,
    exclusions,
    numbers,
)
from cuewise._core import checks
from cuewise._core.typing import Floats
from cuewise.learning._features.templates import checked_template, dot_products
from cuewise.logistic import BayesianLogisticClassifier

BLOCK = Column("block", "label", "The block.")
FEATURE = Column("feature", "label", "The feature.")
POSTERIOR = [
    Column("mean", "number", "The weight's posterior mean.", ends=PLAIN_ENDS),
    Column("sd", "number", "Its posterior SD.", heading="SD"),
    *numbers(*PLAIN_ENDS),
]
_BAND = [
    Column("band_low", "number", "The lower edge of a band that holds all the block's weights at once."),
    Column("band_high", "number", "Its upper edge."),
]
_R_HAT = Column("r_hat", "number", "The rank R-hat, which should be near 1.", heading="R-hat", decimals=3)
_ESS = [
    Column("ess_bulk", "number", "The effective draws behind the posterior's centre."),
    Column("ess_tail", "number", "Those behind its 5% and 95% quantiles."),
]

WEIGHTS = Table(
    "weights",
    "Each feature's weight in each observer's block.",
    [
        OBSERVER,
        BLOCK,
        FEATURE,
        *POSTERIOR,
        *_BAND,
        Column("mean_per_sd", "number", "The mean, per SD of the feature."),
        Column("sd_per_sd", "number", "The SD, per SD of the feature."),
        Column("shuffled_sd", "number", "The posterior SD when the responses are shuffled."),
        Column("classic", "number", "The classic classification image: a difference of the feature's means."),
        Column("ideal", "number", "The ideal weight."),
        _R_HAT,
        Column("gelman_rubin", "number", "The classic potential scale reduction: unsplit and unranked."),
        *_ESS,
        Column("measured", "truth", "Whether the block varied the feature. If not, it is in no comparison."),
    ],
)
COVARIATES = Table(
    "covariates",
    "The intercept or the cutpoints, the covariates and any fitted lapse rate.",
    [OBSERVER, BLOCK, Column("term", "label", "The term."), *POSTERIOR, _R_HAT, *_ESS],
)
UNPOOLED = Table(
    "unpooled",
    "With `pool`, each term's weight in the observer's own fit.",
    [OBSERVER, BLOCK, COVARIATES.columns["term"], *POSTERIOR[:2]],
)
POPULATION = Table(
    "population",
    "With `pool`, a typical observer's weights in each block.",
    [
        BLOCK,
        FEATURE,
        N_OBSERVERS,
        *POSTERIOR,
        *_BAND,
        *estimate("observer_sd", "The weight's SD between observers.", heading="SD between observers"),
        _R_HAT,
        *_ESS,
    ],
)
BLOCKS = Table(
    "blocks",
    "A row for each observer's block. Columns that need `ideal` or `category` are blank without them.",
    [
        OBSERVER,
        BLOCK,
        N,
        *estimate("dot_product", "The normalised dot product, or cosine, with the ideal weights."),
        Column(
            "perfect_dot_product", "number", "What an observer with the ideal template would score on these trials."
        ),
        *estimate("efficiency", "The squared cosine, from 0 to 1, freed of the noise that pulls an estimate's down."),
        *estimate("corrected_efficiency", "The same, except in results from 0.1.0, whose efficiency is uncorrected."),
        Column("percent_correct", "number", "The observer's own score."),
        *estimate("predicted_correct", "The score that the fitted weights predict."),
        Column("lost_to_size", "number", "The percentage points lost because the weights are too small."),
        Column("lost_to_direction", "number", "Those lost because they point the wrong way."),
        Column("r_hat", "number", "The largest of the block's R-hats.", heading="R-hat", decimals=3),
        Column("gelman_rubin", "number", "The largest classic potential scale reduction."),
        Column("ess", "number", "The smallest effective sample size.", heading="Effective draws", decimals=0),
        FLAG,
        NOTE,
        Column(
            "lapse_bias", "number", "The share of guesses that are positive, if there seem to be any.", optional=True
        ),
    ],
)
EXCLUSIONS = exclusions(BLOCK)
DOT_PRODUCTS = Table(
    "dot_products",
    "Each block against one template.",
    [OBSERVER, BLOCK, *estimate("dot_product", "The normalised dot product's posterior median.", ends=PLAIN_ENDS)],
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BlockTables(Contents):
    _made_by = "learning.analyze_blocks"
    _everyone = "blocks"
    _condition_word = "block"

    weights: pd.DataFrame
    covariates: pd.DataFrame
    blocks: pd.DataFrame
    population: pd.DataFrame
    exclusions: pd.DataFrame
    features: list[str]
    model: BayesianLogisticClassifier
    _unpooled: pd.DataFrame
    _draws: dict[tuple[Any, Any], Floats]  # by observer and block, in the order of `weights`

    def _key(self, observer: Any, block: Any) -> tuple[Any, Any]:
        """Find one fit. None stands for any observer, or any block."""
        found = [key for key in self._draws if observer in (None, key[0]) and block in (None, key[1])]
        if len(found) != 1:
            raise ValueError(
                f"observer={observer!r}, block={block!r} matches {len(found)} fits, and must match one. "
                f"The fitted (observer, block) pairs are {_table.listing(self._draws) or 'none'}."
            )
        return found[0]

    def _weights_of(self, observer: Any, block: Any) -> pd.DataFrame:
        start = list(self._draws).index(self._key(observer, block)) * len(self.features)
        return self.weights.iloc[start : start + len(self.features)]

    def _dot_products(self, template: ArrayLike | Mapping[Any, float], confidence: float) -> pd.DataFrame:
        weights = checked_template("template", template, self.features[: self.options["n_template"]])
        quantile_levels = (0.5, *checks.confidence(confidence))
        measured_by_fit = self.weights["measured"].to_numpy(bool).reshape(-1, len(self.features))[:, : len(weights)]
        rows = []
        for ((observer, block), draws), measured in zip(self._draws.items(), measured_by_fit, strict=True):
            row = {"observer": observer, "block": block}
            if weights[measured].any():
                median, low, high = np.quantile(
                    dot_products(draws[..., np.flatnonzero(measured)], weights[measured]), quantile_levels
                )
                row |= {"dot_product": median, "low": low, "high": high}
            rows.append(row)
        return DOT_PRODUCTS.build(rows)
