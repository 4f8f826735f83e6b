"""The tables of a regression's report."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cuewise._analysis.contents import Contents
from cuewise._analysis.tables import NOTE, PLAIN_ENDS, Column, N, Table, estimate, exclusions
from cuewise.logistic._questions.checks import Observed

COLUMN = Column("column", "label", "The column of the data.")
CLASS = Column("class", "label", "The class, where there are more than two.", optional=True)
VALUE = Column("value", "label", "Its level, or the mean of a bin of its values.")

COMPARISONS = Table(
    "comparisons",
    "How the average probability changes with each column, as `comparisons` gives it.",
    [
        COLUMN,
        Column("contrast", "label", "Two levels, or the slope per unit."),
        CLASS,
        *estimate("estimate", "The change in probability.", ends=PLAIN_ENDS, heading="Change in probability"),
    ],
)
PREDICTIONS = Table(
    "predictions",
    "The average probability if every row had one level of a factor.",
    [COLUMN, VALUE, CLASS, *estimate("estimate", "The probability.", ends=PLAIN_ENDS, heading="Probability")],
)
THRESHOLDS = Table(
    "thresholds",
    "The thresholds that were asked for.",
    [
        COLUMN,
        Column("cell", "label", "The rows that it is for.", heading="For"),
        Column("level", "label", "The probability, or jnd."),
        CLASS,
        *estimate("threshold", "The column's value there.", ends=PLAIN_ENDS),
        NOTE,
    ],
)
TERMS = Table(
    "terms",
    "The classifier's `summary`.",
    [
        CLASS,
        Column("term", "label", "The weight, cutpoint, SD or correlation."),
        *estimate("mean", "Its posterior mean.", ends=PLAIN_ENDS, heading="Estimate"),
        Column("sd", "number", "Its posterior SD.", heading="SD"),
        Column("r_hat", "number", "Near 1 if the chains agree.", heading="R-hat", decimals=3),
        Column("ess_bulk", "number", "Its effective draws.", heading="Effective draws", decimals=0),
        Column("ess_tail", "number", "Those in its tails.", decimals=0),
    ],
)
CHECKS = Table(
    "checks",
    "Observed and predicted proportions, by each column, as `check` gives them.",
    [
        COLUMN,
        VALUE,
        CLASS,
        N,
        Column("observed", "number", "The proportion in the data."),
        *estimate("predicted", "The model's, with the range of experiments that it would give.", ends=PLAIN_ENDS),
    ],
)
MODELS = Table(
    "models",
    "The formula and its rivals, as `logistic.compare` gives them.",
    [
        Column("model", "label", "The formula."),
        Column("elpd", "number", "The log probability of what was left out.", heading="elpd", decimals=1),
        Column("se", "number", "Its standard error.", heading="SE", decimals=1),
        Column("behind", "number", "The best model's, less this one's.", decimals=1),
        Column("behind_se", "number", "The standard error of that.", heading="Its SE", decimals=1),
        Column("verdict", "text", "Whether it is clearly worse."),
    ],
)
EXCLUSIONS = exclusions(COLUMN)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionTables(Contents):
    """It holds the fit and its data, for the figures, and so is never given to a user or stored."""

    _made_by, _everyone = "a regression", None

    model: Any
    observed: Observed
    by_column: dict[Any, pd.DataFrame]  # each column's own table of `check`
    comparisons: pd.DataFrame
    predictions: pd.DataFrame
    terms: pd.DataFrame
    checks: pd.DataFrame
    thresholds: pd.DataFrame
    models: pd.DataFrame
    exclusions: pd.DataFrame
