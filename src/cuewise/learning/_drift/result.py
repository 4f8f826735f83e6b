"""Weights that drift, and what was found about them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from cuewise._analysis.figures import Figure
from cuewise._analysis.measured import MeasuredResult
from cuewise._analysis.measures import Cell, Gaussian, Measure
from cuewise._analysis.text import Findings, Methods
from cuewise._core.text import plural
from cuewise._table import ONLY
from cuewise.learning._drift import migrations, text
from cuewise.learning._drift.tables import (
    DRIFT,
    EXCLUSIONS,
    MEASURES,
    OBSERVERS,
    PREDICTIONS,
    STEPS,
    WEIGHTS,
    DriftTables,
)
from cuewise.learning._features.text import term_of, weight_measure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DriftResult(DriftTables, MeasuredResult, home="cuewise.learning"):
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
        With `ideal`, at some 400 trials: the normalised ``dot_product`` with the ideal ``template`` then in force,
        its square without the pull of noise (``efficiency``), and the mean weight on the ``reliable`` and
        ``unreliable`` features, each with an interval.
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

    _migrations = (migrations.add_notes, migrations.add_efficiency)
    _title = "Weights from trial to trial"
    _declared = (WEIGHTS, STEPS, DRIFT, PREDICTIONS, MEASURES, OBSERVERS, EXCLUSIONS)
    _observer_views = (
        DRIFT.view("Whether each weight drifts", "feature verdict log_bayes_factor"),
        STEPS.view("The SD of each step", "feature step sd"),
        OBSERVERS.view(
            "Predictions, and checks (skew should be under 0.5, and effective draws over 10)",
            "n log_evidence log_loss constant_log_loss skew ess change_trial",
        ),
    )

    def __repr__(self) -> str:
        weights, observers = plural(len(self.options["terms"]), "weight"), plural(len(self.observers), "observer")
        return f"<DriftResult of {weights} and {observers}. See .summary(), .weights and .tables()>"

    def _measures(self) -> list[Measure]:
        weights = map(weight_measure, self.options["terms"][1:] + self.options["terms"][:1])
        return [weight._replace(title=f"time-averaged {weight.title}") for weight in weights]

    def _cells(self, measure: str) -> list[Cell]:
        """An observer's weight is its mean over their trials, which is known at least as well as on any one trial."""
        rows = self.weights[self.weights["feature"] == term_of(measure)]
        by_observer = rows.groupby("observer", sort=False)
        return [Cell(observer, ONLY, Gaussian(own["mean"].mean(), own["sd"].min())) for observer, own in by_observer]

    def _findings(self) -> Findings:
        return text.findings(self)

    def _methods(self) -> Methods:
        return text.methods(self)

    def _figures(self) -> Iterator[Figure]:
        from cuewise.learning._drift import figures

        # These two tables have rows for every trial. Unsplit, each observer's figures would search them all.
        predictions = text.by_observer(self.predictions)
        for observer, weights in text.by_observer(self.weights).items():
            own = replace(self, weights=weights, predictions=predictions[observer])
            yield Figure(
                "weight-paths",
                "Each weight from trial to trial.",
                partial(figures.weight_paths, own, observer=observer),
                observer,
            )
            yield Figure(
                "learning-curves",
                "The dot product with the ideal weights, and the weight on reliable and unreliable features.",
                partial(figures.learning_curves, own, observer=observer),
                observer,
            )
