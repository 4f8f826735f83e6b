"""The result of a block-by-block analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._analysis.result import Findings, Reportable
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.storage import Stored, version
from cuewise._core.typing import Floats
from cuewise.learning._blocks import measures, text
from cuewise.learning._blocks.fit import BlockFit, Plan
from cuewise.learning._blocks.tables import COLUMNS, BlockTables, no_population
from cuewise.priors import Normal


def _mark_unmeasured(values: dict[str, Any]) -> None:
    """Format 1 counted every feature in a block's measures, and had no notes."""
    values["weights"]["measured"], values["blocks"]["note"] = True, ""


def _add_population(values: dict[str, Any]) -> None:
    """Format 2 could not pool."""
    values["population"] = no_population()


def _describe_priors(values: dict[str, Any]) -> None:
    """Format 3 had fixed default priors, and held a smooth prior's scale and length at their most probable values."""
    prior = values["model"].prior or Normal(autoscale=True)
    described = prior._description().replace("averaged over by the evidence", "chosen by the evidence")
    values["options"] = values["options"] | {"prior": described, "observer_sd_prior": "half-normal(1)"}


@dataclass(frozen=True, eq=False, repr=False)
class BlockResult(Stored, Reportable, BlockTables, home="cuewise.learning"):
    """Each observer's template in each block. Measures that need `ideal` or `category` are NaN without them.

    Attributes
    ----------
    weights : DataFrame
        Each feature's posterior `mean`, `sd` and interval; a band that holds all features at once; both moments
        per SD of the feature; the SD under shuffled responses; the `classic` difference of means; and diagnostics.
        A feature that the block never varied is not `measured`, and stays out of comparisons with a template.
    covariates : DataFrame
        The intercept, the covariates and any fitted lapse rate.
    blocks : DataFrame
        One row per observer and block: closeness to the ideal, accuracy, diagnostics, and a `flag` that is empty
        unless the block has no fit or an unreliable one. A `note` names doubtful features.
    population : DataFrame
        With `pool`, a typical observer's weights in each block, and each weight's `observer_sd` between observers.
    exclusions : DataFrame
        Every trial left out, counted by observer, block and reason.
    features : list of str
        The template's features, in order.
    model : BayesianLogisticClassifier
        The unfitted classifier that holds the model's options.
    options : dict
        The analysis's other options, and which response is `positive`.
    """

    _draws: dict[tuple[Any, Any], Floats]
    _migrations = (_mark_unmeasured, _add_population, _describe_priors)

    def draws(self, *, observer: Any = None, block: Any = None) -> Floats:
        """Give one block's draws, (n_chains, n_draws, n_features). A label can be left out if there is only one."""
        return self._draws[self._key(observer, block)]

    def dot_products(self, template: ArrayLike | Mapping[Any, float], *, confidence: float = 0.95) -> pd.DataFrame:
        """Compare every block with one template, such as the ideal weights of another task.

        Parameters
        ----------
        template : array_like or mapping
            A weight for each feature.
        confidence : float, default 0.95
            The interval's level.

        Returns
        -------
        DataFrame
            `observer`, `block`, and the normalised `dot_product`'s posterior median, `low` and `high`.
        """
        weights, levels = checked_template("template", template, self.features), (0.5, *checks.confidence(confidence))
        rows = []
        for (key, draws), measured in zip(
            self._draws.items(), self.weights["measured"].to_numpy(bool).reshape(-1, len(weights)), strict=True
        ):
            cosines = (
                measures.dot_products(draws[..., measured], weights[measured]) if weights[measured].any() else np.nan
            )
            rows.append((*key, *np.quantile(cosines, levels)))
        return pd.DataFrame(rows, columns=["observer", "block", "dot_product", "low", "high"])

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables that have rows, by attribute name."""
        return {name: getattr(self, name) for name in [*COLUMNS, "exclusions"] if len(getattr(self, name))}

    def _findings(self) -> Findings:
        return text.findings(self)

    def methods(self) -> str:
        """Describe the analysis in a paragraph for a paper."""
        return text.methods(self)

    def _weights_of(self, observer: Any, block: Any) -> pd.DataFrame:
        start = list(self._draws).index(self._key(observer, block)) * len(self.features)
        return self.weights.iloc[start : start + len(self.features)]

    def _key(self, observer: Any, block: Any) -> tuple[Any, Any]:
        found = [key for key in self._draws if observer in (None, key[0]) and block in (None, key[1])]
        if len(found) != 1:
            raise ValueError(
                f"observer={observer!r}, block={block!r} matches {len(found)} fits, and must match one. "
                f"The fitted (observer, block) pairs are {_table.listing(self._draws) or 'none'}."
            )
        return found[0]

    def __repr__(self) -> str:
        return (
            f"<BlockResult of {len(self._draws)} fits of {len(self.features)} features. See .summary() and .tables()>"
        )


def checked_template(name: str, template: Any, features: list[str]) -> Floats:
    """Order weights as the features are. A mapping, or a series with labels, is matched by name."""
    weights = _table.finite(name, _table.by_label(name, template, features))
    if weights.shape != (len(features),) or not 1e-100 < np.abs(weights).max() < 1e100:
        raise ValueError(f"{name} needs one weight for each of {len(features)} features, and not all of them zero.")
    return weights


def ideal_of(block: Any, ideal: Any, features: list[str]) -> Floats | None:
    if isinstance(ideal, Mapping) and any(pd.api.types.is_list_like(value) for value in ideal.values()):
        if block not in ideal:
            raise OptionError(named("ideal"), f" has no weights for block {block!r}; it has {_table.listing(ideal)}.")
        ideal = ideal[block]
    return None if ideal is None else checked_template("ideal", ideal, features)


def collect(
    fits: list[BlockFit],
    population: list[dict[str, Any]],
    exclusions: pd.DataFrame,
    plan: Plan,
    options: dict[str, Any],
) -> BlockResult:
    rows: dict[str, list[dict[str, Any]]] = {"weights": [], "covariates": [], "blocks": [], "population": population}
    draws = {}
    for row, weights, others, chains in fits:
        rows["blocks"].append(row | {name: str(row.get(name, "")) for name in ("flag", "note")})
        if chains is not None:
            draws[row["observer"], row["block"]] = chains
            for name, table in (("weights", weights), ("covariates", others)):
                labels = {"observer": row["observer"], "block": row["block"]}
                rows[name] += [labels | entry for entry in ([] if table is None else table.to_dict("records"))]
    return BlockResult(
        **{name: pd.DataFrame(rows[name], columns=columns.split()) for name, columns in COLUMNS.items()},
        exclusions=exclusions,
        features=plan.features,
        model=plan.model,
        options=options
        | {"n_references": plan.n_references, "confidence": float(plan.confidence), "version": version()},
        _draws=draws,
    )
