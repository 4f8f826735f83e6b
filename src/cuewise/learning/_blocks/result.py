"""The result of a block-by-block analysis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from cuewise._analysis.figures import Figure, file_suffixes
from cuewise._analysis.measured import MeasuredResult
from cuewise._analysis.measures import Cell, Measure
from cuewise._analysis.text import Findings, Methods
from cuewise._core.typing import Floats
from cuewise.learning._blocks import effects, migrations, text
from cuewise.learning._blocks.tables import BLOCKS, COVARIATES, EXCLUSIONS, POPULATION, WEIGHTS, BlockTables
from cuewise.learning._features.text import MOST_NAMED

_CAPTIONS_BY_BLOCK = {
    "mean": "Each feature's weight in each block.",
    "sd": "The posterior SD of each feature's weight in each block.",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BlockResult(BlockTables, MeasuredResult, home="cuewise.learning"):
    """Each observer's template in each block. Measures that need `ideal` or `category` are NaN without them.

    Attributes
    ----------
    weights : DataFrame
        Each feature's posterior `mean`, `sd` and interval; a band that holds all features at once; both moments
        per SD of the feature; the SD under shuffled responses; the `classic` difference of means; and diagnostics.
        A feature that the block never varied is not `measured`, and stays out of comparisons with a template.
    covariates : DataFrame
        The intercept or the cutpoints, the covariates and any fitted lapse rate.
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

    _migrations = (
        migrations.mark_unmeasured,
        migrations.add_population,
        migrations.describe_priors,
        migrations.add_notes,
    )
    _title = "Feature weights"
    _declared = (WEIGHTS, COVARIATES, POPULATION, BLOCKS, EXCLUSIONS)
    _group_views = (POPULATION.view("The population's weights", "block feature n_observers mean observer_sd"),)
    _observer_views = (
        BLOCKS.view("Blocks", "block n dot_product perfect_dot_product percent_correct predicted_correct r_hat ess"),
        COVARIATES.view("Other terms", "block term mean"),
        WEIGHTS.view("Weights", "block feature mean ideal"),
    )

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
        return self._dot_products(template, confidence)

    def __repr__(self) -> str:
        sizes = f"{len(self._draws)} fits of {len(self.features)} features"
        return f"<BlockResult of {sizes}. See .summary() and .tables()>"

    def _measures(self) -> list[Measure]:
        return effects.measures(self)

    def _usual_measures(self) -> list[str]:
        return self.measure_names[: len(self.features) if len(self.features) <= MOST_NAMED else 0]

    def _cells(self, measure: str) -> list[Cell]:
        return effects.cells(self, measure)

    def _findings(self) -> Findings:
        return text.findings(self)

    def _methods(self) -> Methods:
        return text.methods(self)

    def _figures(self) -> Iterator[Figure]:
        from cuewise.learning._blocks import figures, template_figures

        for block, suffix in file_suffixes(self.population["block"]).items():
            yield Figure(
                f"population-template{suffix}",
                "The population's weight on each feature, with its interval.",
                partial(template_figures.population_template, self, block=block),
            )
        yield Figure(
            "accuracy",
            "Percent correct in each block, beside what the fitted weights predict.",
            partial(figures.accuracy, self),
        )
        yield Figure(
            "dot-products",
            "How closely the weights point along the ideal ones, in each block. 1 is perfect.",
            partial(figures.dot_products, self),
        )
        for observer in self._observer_labels():
            blocks = [block for whose, block in self._draws if whose == observer]
            if blocks:
                last = {"observer": observer, "block": blocks[-1], "shape": self.options["shape"]}
                yield Figure(
                    "template",
                    "The weight on each feature, with its uncertainty. Of several blocks, this is the last.",
                    partial(template_figures.template, self, **last),
                    observer,
                )
            if len(blocks) > 1:
                for quantity, caption in _CAPTIONS_BY_BLOCK.items():
                    draw = partial(figures.weights_by_block, self, observer=observer, quantity=quantity)
                    yield Figure(f"{quantity}-by-block", caption, draw, observer)
