"""The tables of a comparison of observer models, and the fits that stand behind them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cuewise._analysis.contents import Contents
from cuewise._analysis.tables import CONDITION, FLAG, NOTE, OBSERVER, PLAIN_ENDS, Column, N, Table, estimate, exclusions
from cuewise.cues._models.fitting.notes import GUESSING
from cuewise.cues._models.fitting.parameters import Parameters

_MODEL = Column("model", "label", "The model.")
_SITS_ON = Column("sits_on", "label", "The nested model that the fit has become, if any.")
_STANDING = [
    Column("n_best", "count", "The observers that it fits best.", heading="Best for"),
    *estimate("frequency", "Its share of the population.", ends=PLAIN_ENDS),
    Column("exceedance", "number", "The probability that it is the commonest."),
    Column("protected_exceedance", "number", "The same, allowing that all may be equally common.", decimals=2),
]

GROUP = Table("group", "Each model's standing in the group.", [_MODEL, *_STANDING])
FAMILIES = Table(
    "families",
    "The same for each family, so that the four kinds of causal inference do not split their share.",
    [Column("family", "label", "The family of models."), *_STANDING],
)
FITS = Table(
    "fits",
    "A row for each observer and model.",
    [
        OBSERVER,
        _MODEL,
        Column("log_likelihood", "number", "At its maximum.", decimals=1),
        Column("n_parameters", "count", "The parameters that the design can tell apart."),
        N,
        Column("aic", "number", "Akaike's information criterion."),
        Column("bic", "number", "The Bayesian information criterion.", heading="BIC", decimals=1),
        Column("cv_log_likelihood", "number", "That of held-out trials.", heading="Cross-validated", decimals=1),
        Column(
            "behind",
            "number",
            "The distance from the observer's best model by the chosen score, in nats: half a difference of BIC. It is "
            "blank for an observer who guesses.",
            heading="Nats behind",
            decimals=1,
        ),
        Column("n_starts", "count", "The starts of the search."),
        Column("n_agreeing", "count", "Those that reached the maximum.", heading="Starts agreeing"),
        _SITS_ON,
        Column("note", "text", "Why the fit is missing, if it is."),
        FLAG,
        Column("above_guessing", "number", "Its log-likelihood less that of ignoring the stimuli.", decimals=1),
        Column("explained", "number", "Its share of the way from guessing to the data themselves.", decimals=2),
    ],
)
PARAMETERS = Table(
    "parameters",
    "Each fit's parameters. An end that the data do not set is zero, infinite or blank.",
    [
        OBSERVER,
        _MODEL,
        Column("parameter", "text", "The parameter."),
        *estimate("estimate", "Its likeliest value, with a profile-likelihood interval.", ends=PLAIN_ENDS),
        Column("identified", "truth", "Whether the data set both ends. If not, the note says why."),
        NOTE,
    ],
)
SEPARATIONS = Table(
    "separations",
    "How far apart each pair of an observer's fitted models are.",
    [
        OBSERVER,
        _MODEL,
        Column("versus", "label", "The other model."),
        Column("separation", "number", "The nats by which their predictions differ."),
    ],
)
PREDICTIONS = Table(
    "predictions",
    "The mean response on combined trials. More than 11 conflicts are pooled into nine bins.",
    [
        Column("task", "label", "The task."),
        CONDITION,
        Column("reported", "label", "The cue that was asked about."),
        Column("conflict", "number", "The other cue less that one."),
        Column("model", "label", 'The model, or "data".'),
        N,
        Column(
            "response", "number", "The share of positive answers, or the setting less the reported cue.", error="se"
        ),
        Column("se", "number", "Its standard error, in the data."),
    ],
)
CALIBRATION = Table(
    "calibration",
    "For each model of your own, the trials in bins of the response that it predicts.",
    [
        _MODEL,
        Column("predicted", "number", "The mean prediction."),
        N,
        Column("response", "number", "The mean response, or the share of positive answers.", error="se"),
        Column("se", "number", "Its standard error."),
    ],
)
RECOVERED = Table(
    "recovered",
    "After `recovery`, a row for each simulated data set.",
    [
        Column("model", "label", "The model that was simulated."),
        OBSERVER,
        _SITS_ON,
        Column("chosen", "label", "The model that won."),
    ],
)
RECOVERY = Table(
    "recovery",
    "After `recovery`, the confusion matrix. A further column for each model holds the share of data sets given to it.",
    [RECOVERED.columns["model"]],
)
EXCLUSIONS = exclusions()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelTables(Contents):
    _made_by = "cues.compare_models"
    _everyone = "fits"
    _condition_word = "model"

    fits: pd.DataFrame
    parameters: pd.DataFrame
    group: pd.DataFrame
    families: pd.DataFrame
    separations: pd.DataFrame
    recovered: pd.DataFrame
    exclusions: pd.DataFrame
    _spaces: dict[str, dict[str, Any]]  # by model, the fields of a `Parameters`
    _observers: list[dict[str, Any]]  # as `_stored` in analysis.py gives them
    _unstored: Any = None  # the user's own functions and trials, which a recovery needs and a pickle leaves out

    def _space(self, model: str) -> Parameters:
        return Parameters(**self._spaces[model])

    def _guessers(self) -> list[Any]:
        return [note.labels["observer"] for note in self._notes_of(GUESSING)]

    def _confusion(self) -> pd.DataFrame:
        """Give the share of each row's simulated data sets that went to each column's model."""
        models = self.options["models"]
        shares = pd.crosstab(self.recovered["model"], self.recovered["chosen"], normalize="index")
        return shares.reindex(index=models).reindex(columns=models, fill_value=0.0)
