"""Weights that drift, and what was found about them."""

from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from cuewise._analysis.result import Findings, Reportable, left_out
from cuewise._core.storage import Stored
from cuewise._core.text import plural
from cuewise.learning._blocks.text import favoured
from cuewise.learning._drift import text as words


@dataclass(frozen=True, eq=False, repr=False)
class DriftResult(Stored, Reportable, home="cuewise.learning"):
    """Each observer's weights on each trial. Trials count from 1 within each observer, missed ones too.

    Attributes
    ----------
    weights : DataFrame
        The ``mean``, ``sd``, ``low`` and ``high`` of each ``feature``'s weight on each ``trial``.
    steps : DataFrame
        The ``sd`` of each feature's ``step`` between trials, and of its further step into a session or at a change,
        from ``low`` to ``high``. A fixed one has no interval.
    drift : DataFrame
        Each feature's ``log_bayes_factor`` for drifting against being constant. The ``verdict`` is "drifts" or
        "constant" at odds of 3 to 1, and otherwise "inconclusive".
    predictions : DataFrame
        Each trial's ``response``, and the probability that it is positive from the earlier trials alone: ``predicted``
        with drift, and ``predicted_constant`` without. ``new_session`` and ``change`` mark the larger steps.
    measures : DataFrame
        With `ideal`, at some 400 trials: the normalised ``dot_product`` with the ideal ``template`` then in force, and
        the mean weight on its ``reliable`` and ``unreliable`` features, each with an interval.
    observers : DataFrame
        The ``n`` trials fitted, the ``log_evidence``, and each prediction's ``log_loss``. The checks are the largest
        ``skew`` in SDs, the effective draws of the step SDs (``ess``), and the ``change_trial`` of any jump that was
        not named. ``flag`` is empty unless the fit is missing or fails a check, and ``note`` names doubtful input.
    exclusions : DataFrame
        Every trial left out, counted by observer, session and reason.
    features : list of str
        The template's features, in order.
    options : dict
        How the weights were fitted, and which response is ``positive``.
    """

    weights: pd.DataFrame
    steps: pd.DataFrame
    drift: pd.DataFrame
    predictions: pd.DataFrame
    measures: pd.DataFrame
    observers: pd.DataFrame
    exclusions: pd.DataFrame
    features: list[str]
    options: dict[str, Any]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables that have rows, by attribute name."""
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: table for name, table in found.items() if isinstance(table, pd.DataFrame) and len(table)}

    def _findings(self) -> Findings:
        weights, drift, measures = (
            dict(list(table.groupby("observer", sort=False))) for table in (self.weights, self.drift, self.measures)
        )
        observers = {
            label: [words.observer(row, weights[label], drift[label], measures.get(label))]
            for row in self.observers.itertuples()
            if (label := row.observer) in weights
        }
        answer = words.overall(self.drift) or observers.popitem()[1]
        key = f"Positive weights favour {favoured(self.options)}."
        return Findings(answer, [key], observers, words.cautions(self.observers), left_out(self.exclusions))

    def methods(self) -> str:
        """Describe the analysis in a paragraph for a paper."""
        return words.methods(self.options, set(self.steps.dropna()["step"]), len(self.measures) > 0)

    def __repr__(self) -> str:
        sizes = plural(len(self.options["terms"]), "weight"), plural(len(self.observers), "observer")
        return f"<DriftResult of {sizes[0]} and {sizes[1]}. See .summary(), .weights and .tables()>"
