"""From a table of trials to each observer's blocks."""

from typing import Any, NamedTuple

import numpy as np

from cuewise._analysis.tables import Row
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.learning._features.trials import FeatureTrials


class Block(NamedTuple):
    """The choices of one observer in one block. NaN in `features` is a feature that was not shown."""

    observer: Any
    block: Any
    features: Floats  # [trial, feature]
    covariates: Floats  # [trial, covariate]
    response: Any  # whether it is the positive one or, of ordered responses, its rank
    category: Bools | None  # the correct responses
    two_intervals: bool
    rows: Ints  # of the user's table
    session_terms: tuple[str, ...] = ()  # the names of any covariates that follow the user's
    lapse_prior: tuple[float, float] | None = None  # Beta parameters, if the observer seems to guess
    lapse_bias: float = 0.5  # the share of those guesses that are positive
    n_responses: int = 2

    @property
    def choices(self) -> Bools:
        """Whether each response lies in the upper half of the scale."""
        return self.response >= self.n_responses / 2

    @property
    def credit(self) -> Floats:
        """How far each response of the scale counts as choosing the positive category. A middle one counts a half."""
        return np.heaviside(np.arange(self.n_responses) - (self.n_responses - 1) / 2, 0.5)

    @property
    def labels(self) -> Row:
        return {"observer": self.observer, "block": self.block}

    @property
    def predictors(self) -> Floats:
        """The features and then the covariates. A feature that was not shown adds no evidence."""
        return np.column_stack([np.nan_to_num(self.features), self.covariates])

    def counts(self) -> Row:
        """Give the columns that need no fit."""
        row: Row = {"n": len(self.response)}
        if self.category is not None and len(self.response):
            credit = self.credit[self.response.astype(int)]
            row["percent_correct"] = 100 * np.mean(np.where(self.category, credit, 1 - credit))
        if self.lapse_prior and self.n_responses == 2:
            row["lapse_bias"] = self.lapse_bias
        return row


def split_into_blocks(trials: FeatureTrials) -> list[Block]:
    """Give each observer's blocks, in numerical order if they are numbers that have no order of their own."""
    labels = trials.conditions
    are_numbers = not trials.has_ordered_conditions and all(isinstance(label, int | float) for label in labels)
    sort_by = [*trials.features.T[::-1], *trials.covariates.T[::-1], trials.response]
    if trials.category is not None:
        sort_by.append(trials.category)

    selected = set(
        zip(trials.observer[trials.is_selected].tolist(), trials.condition[trials.is_selected].tolist(), strict=True)
    )
    n_responses = 2 if trials.scale is None else len(trials.scale)
    responses = (
        trials.response == 1 if trials.scale is None else np.round(trials.response * (n_responses - 1)).astype(int)
    )
    blocks = []
    for number, (observer, cells) in enumerate(zip(trials.observers, trials.cells(sort_by), strict=True)):
        for place in sorted(cells, key=labels.__getitem__) if are_numbers else cells:
            if (number, place) not in selected:
                continue
            rows = cells[place]
            category = None if trials.category is None else trials.category[rows] == 1
            features, covariates = trials.features[rows], trials.covariates[rows]
            block = Block(
                observer, labels[place], features, covariates, responses[rows], category, trials.two_intervals, rows
            )
            blocks.append(block._replace(n_responses=n_responses))
    return blocks
