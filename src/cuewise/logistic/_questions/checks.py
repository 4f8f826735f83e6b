"""Observed proportions, beside those of responses that are simulated from each draw."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data.design import Inputs
from cuewise.logistic._data.responses import Responses
from cuewise.logistic._inference.reading import ReadingMixin
from cuewise.logistic._prediction.averages import Averages, merged_by_cell
from cuewise.logistic._questions.answers import Answers
from cuewise.logistic._questions.rows import PREDICTED, Cells, Rows, equal_bins

USUAL_BINS = 10


class Observed(NamedTuple):
    rows: Rows  # whose trials are those of the responses
    responses: Responses

    @classmethod
    def of(cls, model: ReadingMixin, X: Any, y: Any, sample_weight: Any, n_trials: Any) -> "Observed":
        rows = Rows(model, X, None)
        responses = model._responses(X, y, sample_weight, n_trials)
        rows.trials = responses.trials
        return cls(rows, responses)

    def proportions(self, cells: Cells) -> Floats:
        """Give each class's share of each cell's trials, as [cell, class]."""
        labels, weights, n_trials = self.responses
        if n_trials is None:
            counts = [weights * (labels == place) for place in range(len(self.rows.model.classes_))]
        else:
            counts = [weights * (n_trials - labels), weights * labels]
        return np.transpose([np.bincount(cells.of_row, own) / cells.trials for own in counts])

    def table(self, cells: Cells) -> pd.DataFrame:
        answers = Answers(self.rows.model)
        for labels, n, shares in zip(cells.labels, cells.trials, self.proportions(cells), strict=True):
            for place in answers.shown_classes:
                answers.add(labels, place, n=n, observed=shares[place])
        return answers.table()


def check(observed: Observed, by: Any, bins: Any, confidence: float, rng: np.random.Generator) -> pd.DataFrame:
    rows = observed.rows
    levels, bins = checks.confidence(confidence), None if bins is None else checks.whole("bins", bins, high=10_000)
    if np.any(rows.trials % 1):
        raise OptionError(named("sample_weight"), " has fractions, and only whole trials can be simulated.")
    design = rows.read({}, "own")
    averages = Averages(rows.model._predictive(), rows.model._effects(), "own")

    answers = Answers(rows.model)
    if rows.is_calibration(by):
        typical = _typical_probabilities(rows.model, design)
        splits = [([place], _bins_of(typical[:, place], rows.trials, bins)) for place in answers.shown_classes]
    else:
        splits = [(list(answers.shown_classes), rows.cells(by, bins))]
    for places, cells in splits:
        merged = merged_by_cell([design], cells.of_row, rows.trials)
        for labels, shares, (own, trials) in zip(cells.labels, observed.proportions(cells), merged, strict=True):
            expected, simulated = _replicates(averages, design.subset(own), trials.astype(np.int64), rng)
            for place in places:
                low, high = np.quantile(simulated[place], levels, method="nearest")
                found = {"observed": shares[place], PREDICTED: expected[place], "low": low, "high": high}
                answers.add(labels, place, n=int(trials.sum()), **found)
    return answers.table()


def _typical_probabilities(model: ReadingMixin, design: Inputs) -> Floats:
    """Give [row, class] with no group's effects. Bins that rested on those would be chosen by the responses."""
    predictive = model._predictive().thinned(100).on_rows(design._replace(groups=()), (), jointly=False)
    return np.exp(predictive.average(design.features)[0])


def _bins_of(values: Floats, trials: Floats, n_bins: int | None) -> Cells:
    bins = equal_bins(values, trials, n_bins or USUAL_BINS)
    return Cells.of(bins, [{} for _ in range(bins.max() + 1)], trials)


def _replicates(averages: Averages, design: Inputs, trials: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Give each class's expected share of these rows' trials, and its simulated share as [class, draw]."""
    predictive = averages.predictive
    expected = np.zeros(predictive.likelihood.n_classes)
    simulated = np.zeros((expected.size, predictive.n_draws))
    for part, p in averages.probabilities(design):
        expected += trials[part] @ p.mean(axis=2)
        simulated += _simulated_counts(p, trials[part], rng)
    return expected / trials.sum(), simulated / trials.sum()


def _simulated_counts(p: Floats, trials: Ints, rng: np.random.Generator) -> Floats:
    """From [row, class, draw], give [class, draw]. Single trials take a way that is many times quicker."""
    is_single = trials == 1
    below = p[is_single, :-1].cumsum(axis=1)
    n_below = np.sum(rng.random((len(below), 1, p.shape[2])) < below, axis=0)
    counts = np.diff(n_below, axis=0, prepend=0, append=len(below))

    of_several = p[~is_single].swapaxes(1, 2)
    of_several /= of_several.sum(axis=2, keepdims=True)
    return counts + rng.multinomial(trials[~is_single, None], of_several).sum(axis=0).T
