"""Ask a fitted regression the usual questions of each of its columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.figures import Figure, file_suffixes
from cuewise._analysis.provenance import of_call
from cuewise._analysis.result import Result
from cuewise._analysis.tables import Table
from cuewise._analysis.text import Findings, Methods
from cuewise._core import errors
from cuewise._core.errors import OptionError
from cuewise._core.storage import version
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise.logistic._questions import checks, predictions
from cuewise.logistic._questions.checks import USUAL_BINS, Observed
from cuewise.logistic._questions.methods import QuestionsMixin
from cuewise.logistic._questions.predictions import Question
from cuewise.logistic._questions.rows import PREDICTED
from cuewise.logistic._reporting import tables, text

MOST_COLUMNS = 12  # that are described. All have their weights
_MOST_LEVELS = 30


class RegressionReport(Result, tables.RegressionTables):
    _title = "Regression"
    _declared = (
        tables.COMPARISONS,
        tables.PREDICTIONS,
        tables.THRESHOLDS,
        tables.MODELS,
        tables.TERMS,
        tables.CHECKS,
        tables.EXCLUSIONS,
    )
    _group_views = (
        tables.THRESHOLDS.whole_view("Thresholds"),
        tables.MODELS.view("Which formula predicts best", "model elpd se behind behind_se verdict"),
        tables.COMPARISONS.whole_view("How each column changes the average probability"),
        tables.PREDICTIONS.whole_view("The average probability at each level"),
        tables.TERMS.view("The weights, on the link's scale", "class term mean sd r_hat ess_bulk"),
        tables.CHECKS.whole_view("The data beside the model"),
    )

    def _findings(self) -> Findings:
        return text.findings(self)

    def _methods(self) -> Methods:
        return text.methods(self)

    def _figures(self) -> Iterator[Figure]:
        from cuewise.logistic._questions import figures

        confidence, suffixes = self.options["confidence"], file_suffixes([*self.options["described"], *self.by_column])
        for column in self.options["described"]:
            caption = f"The average probability by {label_text(column)}. Open symbols are the data, with no adjustment."
            draw = partial(
                figures.fit_over_data, self.observed.rows, self.observed, column, [], "own", confidence, None
            )
            yield Figure(f"predictions{suffixes[column]}", caption, draw)

        draw_cells = partial(figures.checked_cells, model=self.model, ax=None)
        rng = np.random.default_rng(self.model._seed_of_draws())
        calibration = checks.check(self.observed, PREDICTED, None, confidence, rng)
        bars = "Bars hold what the model would give."
        yield Figure("calibration", f"Calibration. {bars}", partial(draw_cells, calibration, 0, residuals=False))
        for column, table in self.by_column.items():
            caption = f"Residuals by {label_text(column)}. {bars}"
            yield Figure(f"residuals{suffixes[column]}", caption, partial(draw_cells, table, 1, residuals=True))


def analyse(model: QuestionsMixin, observed: Observed, by: Any, confidence: float) -> RegressionReport:
    rows = observed.rows
    if not model._was_fitted_to(rows.read({}, "own"), observed.responses):
        raise ValueError("A report needs the X, y and sample_weight that were given to fit, and any n_trials.")
    if np.any(rows.trials % 1):
        raise ValueError("A report checks the model by simulating its trials, so sample_weight must be whole numbers.")
    described = _most_telling(model, observed)
    comparisons, averages = {}, {}
    with errors.noted() as warnings:
        for column in described:
            levels = rows.shown_levels(column)
            comparisons[column] = _effect_of(Question.of(rows, None, (), "own", confidence), column, levels)
            if levels is not None:
                averages[column] = predictions.predictions(Question.of(rows, {column: levels}, (), "own", confidence))
        rng, by_column = np.random.default_rng(model._seed_of_draws()), {}
        # A factor's own proportions were fitted, and would always pass.
        numbers = [column for column in described if column not in averages]
        for column in dict.fromkeys([*numbers, *rows.by_names(by)]):
            has_many_values = _table.column(rows.table, column).nunique() > 2 * USUAL_BINS
            by_column[column] = checks.check(
                observed, [column], USUAL_BINS if has_many_values else None, confidence, rng
            )

    seed = getattr(model, "random_state", None)
    call = of_call(f"model = {text.spelt(model)}\nmodel.fit(X, y).report(path, X, y)", seed, rows.table, warnings)
    return RegressionReport(
        options={
            "analysis": "regression",
            "confidence": confidence,
            "version": version(),
            "call": call,
            "described": described,
        },
        _notes=[],
        _observer_columns={},
        model=model,
        observed=observed,
        by_column=by_column,
        comparisons=_stacked(tables.COMPARISONS, comparisons, has_values=False),
        predictions=_stacked(tables.PREDICTIONS, averages, has_values=True),
        terms=tables.TERMS.build(_summary(model, confidence)),
        checks=_stacked(tables.CHECKS, by_column, has_values=True),
        thresholds=tables.THRESHOLDS.build(),
        models=tables.MODELS.build(),
        exclusions=tables.EXCLUSIONS.build(),
    )


def _most_telling(model: QuestionsMixin, observed: Observed) -> list[Any]:
    """Give the columns to describe: a formula's first, or the features that move the linear predictor most."""
    rows = observed.rows
    columns = rows.predictors
    if len(columns) > MOST_COLUMNS and not rows.has_formula:
        sizes: Floats = np.abs(model.coef_draws_.mean(axis=(0, 1))).max(axis=0) * rows.read({}, "own").features.std(
            axis=0
        )
        columns = [columns[place] for place in np.sort(np.argsort(-sizes)[:MOST_COLUMNS])]
    varying = [name for name in columns if _table.column(rows.table, name).nunique() > 1]
    return [name for name in varying if len(rows.levels(name) or []) <= _MOST_LEVELS][:MOST_COLUMNS]


def _effect_of(question: Question, column: Any, levels: list[Any] | None) -> pd.DataFrame:
    try:
        return predictions.comparisons(question, column, levels, "difference")
    except OptionError:  # it has no slope, as for I(x > 0)
        ends = np.quantile(question.rows.numbers(column), [0, 1]).tolist()
        return predictions.comparisons(question, column, ends, "difference")


def _summary(model: QuestionsMixin, confidence: float) -> pd.DataFrame:
    summary = model.summary(confidence=confidence).rename_axis(columns=None)
    return summary.reset_index() if summary.index.nlevels > 1 else summary.reset_index(names="term")


def _stacked(declared: Table, by_column: dict[Any, pd.DataFrame], *, has_values: bool) -> pd.DataFrame:
    """Put the columns' tables under one another. If it `has_values`, each starts with the column's own."""
    rows = []
    for column, table in by_column.items():
        if has_values:
            table = table.iloc[:, 1:].assign(value=_rounded(table.iloc[:, 0]))
        rows += [row | {"column": column} for row in table.to_dict("records")]
    return declared.build(rows)


def _rounded(values: pd.Series) -> pd.Series:
    """Keep as few figures of some bins' means as tell them apart, and at least three."""
    if values.dtype.kind == "f":
        for n_figures in range(3, 18):
            rounded = values.map(f"{{:.{n_figures}g}}".format).astype(float)
            if rounded.nunique() == values.nunique():
                return rounded.astype(object)
    return values.astype(object)
