"""The tables of an analysis of drifting weights. Trials count from 1 within each observer, missed ones too."""

from dataclasses import dataclass

import pandas as pd

from cuewise._analysis.contents import Contents
from cuewise._analysis.tables import FLAG, NOTE, OBSERVER, PLAIN_ENDS, Column, N, Table, estimate, exclusions, numbers

_TRIAL = Column("trial", "count", "The trial, counted from 1 within the observer. Missed trials count too.")
_FEATURE = Column("feature", "label", "The feature, or another term.")

WEIGHTS = Table(
    "weights",
    "Each weight on each trial.",
    [
        OBSERVER,
        _TRIAL,
        _FEATURE,
        Column("mean", "number", "The centre of the weight's posterior.", ends=PLAIN_ENDS),
        Column("sd", "number", "Its posterior SD."),
        *numbers(*PLAIN_ENDS),
    ],
)
STEPS = Table(
    "steps",
    "How far each weight steps.",
    [
        OBSERVER,
        _FEATURE,
        Column("step", "text", 'Between each "trial" and the next, or further into a "session" or at a "change".'),
        *estimate("sd", "The step's SD. A fixed one has no interval.", ends=PLAIN_ENDS, heading="SD"),
    ],
)
DRIFT = Table(
    "drift",
    "Whether each weight drifts.",
    [
        OBSERVER,
        _FEATURE,
        Column("verdict", "text", '"drifts" or "constant" at odds of 3 to 1, and otherwise "inconclusive" or "fixed".'),
        Column("log_bayes_factor", "number", "For drifting against not.", heading="Log Bayes factor", decimals=1),
    ],
)
PREDICTIONS = Table(
    "predictions",
    "Each response, beside what the earlier trials alone would predict.",
    [
        OBSERVER,
        _TRIAL,
        Column("new_session", "truth", "Whether a session starts here."),
        Column("change", "truth", "Whether a named change comes just before."),
        Column("response", "number", "1 if it was positive, 0 if not, and blank if the trial was left out."),
        Column("predicted", "number", "The probability of a positive response, with drift."),
        Column("predicted_constant", "number", "The same with constant weights."),
    ],
)
MEASURES = Table(
    "measures",
    "With `ideal`, how near the weights are to it at some 400 trials.",
    [
        OBSERVER,
        _TRIAL,
        Column("template", "count", "Which ideal template is in force, counted from 1."),
        *estimate("dot_product", "The normalised dot product with it."),
        *estimate("reliable", "The mean weight on its reliable features."),
        *estimate("unreliable", "The mean weight on its unreliable features."),
        *estimate("efficiency", "The square of the dot product, without the pull of estimation noise."),
    ],
)
OBSERVERS = Table(
    "observers",
    "Each observer's predictions and checks.",
    [
        OBSERVER,
        N,
        Column("log_evidence", "number", "The log probability of the responses under the model.", decimals=1),
        Column("log_loss", "number", "The mean loss of the predictions one trial ahead."),
        Column("constant_log_loss", "number", "The same with constant weights."),
        Column("skew", "number", "The largest gap between a weight's mean and its mode, in SDs."),
        Column("ess", "number", "The effective draws of the step SDs.", heading="Effective draws", decimals=0),
        Column("change_trial", "count", "Where the weights seem to jump, though no change was named."),
        Column("change_log_bayes_factor", "number", "The evidence for that jump."),
        FLAG,
        NOTE,
        Column("lapse", "number", "The share of trials on which the observer is taken to guess."),
        Column("lapse_bias", "number", "The share of those guesses that are positive.", optional=True),
    ],
)
EXCLUSIONS = exclusions(Column("session", "label", "The session."))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DriftTables(Contents):
    _made_by = "learning.track_weights"
    _everyone = "observers"

    weights: pd.DataFrame
    steps: pd.DataFrame
    drift: pd.DataFrame
    predictions: pd.DataFrame
    measures: pd.DataFrame
    observers: pd.DataFrame
    exclusions: pd.DataFrame
    features: list[str]
