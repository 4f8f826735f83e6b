"""Fitted observer models, and the questions that they answer."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from cuewise._analysis.effects.question import Question
from cuewise._analysis.figures import Figure
from cuewise._analysis.measured import MeasuredResult
from cuewise._analysis.measures import Cell, Measure
from cuewise._analysis.text import Findings, Methods
from cuewise._core import seeding
from cuewise._core.progress import Verbose
from cuewise._core.text import plural
from cuewise._core.typing import RandomState
from cuewise.cues._models import measures, migrations, text
from cuewise.cues._models.methods import methods
from cuewise.cues._models.recovery import recover
from cuewise.cues._models.responses import calibration, mean_responses
from cuewise.cues._models.tables import (
    CALIBRATION,
    EXCLUSIONS,
    FAMILIES,
    FITS,
    GROUP,
    PARAMETERS,
    PREDICTIONS,
    RECOVERY,
    SEPARATIONS,
    ModelTables,
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelResult(ModelTables, MeasuredResult, home="cuewise.cues"):
    """Rival models of each observer, and their standing in the group.

    Attributes
    ----------
    fits : DataFrame
        A row for each ``observer`` and ``model``: its ``log_likelihood``, the ``n_parameters`` that the design can tell
        apart, ``aic``, ``bic`` and ``cv_log_likelihood``. ``behind`` is the distance from the observer's best model by
        the chosen score, in nats (half a difference of BIC). ``n_agreeing`` of ``n_starts`` reached the peak.
        ``sits_on`` names the nested model that the fit has become, if any. A fit is ``above_guessing`` by some nats,
        and has ``explained`` a share of those between guessing and the data themselves. ``flag`` says why a fit is
        missing, or why the observer has no winner and is left out of the group.
    parameters : DataFrame
        Each ``parameter``'s ``estimate``, from ``low`` to ``high``. Where it is not ``identified``, the ``note`` says
        why, and an end that the data do not set is zero, infinite or blank.
    group : DataFrame
        For each ``model``: the observers that it fits best (``n_best``), its ``frequency`` in the population from
        ``low`` to ``high``, the probability that it is the commonest (``exceedance``), and that probability allowing
        for the chance that all are equally common (``protected_exceedance``).
    families : DataFrame
        The same for each ``family``, so that the four kinds of causal inference do not split their share. It is
        empty if only one family was fitted.
    separations : DataFrame
        For each observer, the nats by which a ``model``'s predictions differ from those of another (``versus``).
    recovered : DataFrame
        After `recovery`, the model ``chosen`` for each simulated data set.
    exclusions : DataFrame
        Every trial that no fit rests on, counted by observer, condition and reason.
    options : dict
        How the models were fitted. ``left_out`` maps the models that the design cannot fit to the reason.
    """

    _migrations = (migrations.add_notes_and_flags, migrations.add_shapes)
    _title = "Observer models"
    _declared = (GROUP, FAMILIES, FITS, PARAMETERS, SEPARATIONS, PREDICTIONS, CALIBRATION, EXCLUSIONS, RECOVERY)
    _group_views = (
        FAMILIES.view("Families of models", "family n_best frequency protected_exceedance"),
        GROUP.view("Models", "model n_best frequency protected_exceedance"),
    )
    _observer_views = (
        FITS.view(
            "Fits", "model behind explained log_likelihood n_parameters bic cv_log_likelihood n_agreeing sits_on note"
        ),
        PARAMETERS.view("Parameters", "model parameter estimate note"),
    )

    def recovery(
        self,
        n_simulations: int = 20,
        *,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
    ) -> pd.DataFrame:
        """Simulate each fitted model in this design, refit them all, and see which one wins.

        The result keeps the outcome in `recovered`, so its summary, figures and report include it from then on.

        Parameters
        ----------
        n_simulations : int, default 20
            Data sets for each model. They take the observers' trials and fitted parameters in turn.
        n_jobs, random_state, verbose
            As in `compare_models`.

        Returns
        -------
        DataFrame
            The confusion matrix: the share of each row's data sets that was given to each column's model.
        """
        seed = seeding.repeatable(random_state)
        recovered = recover(self, n_simulations, n_jobs=n_jobs, random_state=seed, verbose=verbose)
        object.__setattr__(self, "recovered", recovered)  # the one table that is made after the analysis
        call = self.options["call"]
        without_recovery = call["code"].partition("\nresult.recovery")[0]
        call["code"] = f"{without_recovery}\nresult.recovery({n_simulations}, random_state={seed})"
        return self._confusion()

    def predict(self, *, observer: Hashable | None = None) -> pd.DataFrame:
        """Give the mean response on combined trials at each conflict, in the data and under each model.

        Parameters
        ----------
        observer : optional
            The observer whose trials to take; by default those of everyone who has every fit, pooled.

        Returns
        -------
        DataFrame
            By ``task``, ``condition``, ``reported`` cue, ``conflict`` (the other cue less that one) and ``model``,
            "data" among them: ``n`` trials, their mean ``response`` and its ``se``. A response is the share of
            positive answers, or the setting less the reported cue. More than 11 conflicts are pooled into nine bins.
            If the cues were not named, trials are binned by each model's ``predicted`` response instead.
        """
        return mean_responses(self, observer) if self.options["cues"] else calibration(self, observer)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["values"].pop("_unstored", None)
        return state

    def __repr__(self) -> str:
        models, observers = plural(len(self.options["models"]), "model"), plural(len(self._observers), "observer")
        return f"<ModelResult of {models} and {observers}. See .summary(), .fits, .group and .parameters>"

    def _derived_tables(self) -> dict[str, pd.DataFrame]:
        recovery = (
            self._confusion().rename_axis(columns=None).reset_index() if len(self.recovered) else RECOVERY.build()
        )
        predictions = self.predict() if self.options["cues"] else PREDICTIONS.build()
        return {"predictions": predictions, "calibration": calibration(self), "recovery": recovery}

    def _measures(self) -> list[Measure]:
        return measures.measures(self)

    def _cells(self, measure: str) -> list[Cell]:
        return measures.cells(self, self._measure_named(measure))

    def _question(self, measure: str, question: Question) -> Question:
        return measures.with_model(self, measure, question)

    def _usual_measures(self) -> list[str]:
        return ["p_common"] if "p_common" in self.measure_names else self.measure_names[:1]

    def _conditions(self) -> list[Any]:
        return measures.conditions(self)

    def _findings(self) -> Findings:
        return text.findings(self)

    def _methods(self) -> Methods:
        return methods(self)

    def _figures(self) -> Iterator[Figure]:
        from cuewise.cues._models import figures

        of_predictions = "The mean response at each conflict, with two standard errors, and each model's prediction."
        if not self.options["cues"]:
            of_predictions = "The mean response, with two standard errors, in bins of each model's prediction."
        yield Figure(
            "model-comparison",
            "How far each model is behind each observer's best, and how common each is in the population.",
            partial(figures.model_comparison, self),
        )
        yield Figure("model-predictions", of_predictions, partial(figures.model_predictions, self))
        yield Figure(
            "response-distributions",
            "The responses at several conflicts, under each model's prediction.",
            partial(figures.response_distributions, self),
        )
        yield Figure(
            "model-recovery",
            "How often data simulated from each model were given to each model.",
            partial(figures.model_recovery, self),
        )
        observers = self._observer_labels()
        for observer in observers if len(observers) > 1 else []:
            draw = partial(figures.model_predictions, self, observer=observer)
            yield Figure("model-predictions", of_predictions, draw, observer)
