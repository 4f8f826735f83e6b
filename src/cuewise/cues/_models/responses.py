"""The responses at each conflict, in the data and under each fitted model of a result."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cuewise._analysis.tables import Row
from cuewise._core.errors import NothingToDrawError
from cuewise.cues._models import predictions
from cuewise.cues._models.fitting.strategies import SETTINGS, TASKS, UNITY
from cuewise.cues._models.tables import CALIBRATION, PREDICTIONS, ModelTables


def mean_responses(result: ModelTables, observer: Hashable | None = None) -> pd.DataFrame:
    rows = responses_by_conflict(result, observer)
    rows = rows.assign(total=rows["n"] * rows["response"], square=rows["n"] * rows["response"] ** 2)
    keys = ["task", "condition", "reported", "conflict", "model"]
    sums = rows.groupby(keys, observed=True)[["n", "total", "square"]].sum().reset_index()
    mean = sums["total"] / sums["n"]
    variance_of_settings = sums["square"] / sums["n"] - mean**2
    variance = np.where(sums["task"] == SETTINGS, variance_of_settings, mean * (1 - mean))
    se = np.sqrt(np.maximum(variance, 0) / sums["n"]).where(sums["model"] == predictions.DATA)
    return PREDICTIONS.build(
        with_labels(result, sums[keys]).assign(n=sums["n"].round().astype(int), response=mean, se=se)
    )


def calibration(result: ModelTables, observer: Hashable | None = None) -> pd.DataFrame:
    """For each of the user's own models, give the mean response in bins of the one that it predicts."""
    rows = []
    for model in result.options["models"]:
        having = [own for own in _chosen(result, observer) if model in own["predictions"]]
        if not having:
            continue
        predicted = np.concatenate([own["predictions"][model]["expected"] for own in having])
        responses = pd.Series(np.concatenate([own["responses"] for own in having]))
        for _, in_bin in responses.groupby(predictions.nearest(predicted, predictions.levels(predicted))):
            means = {"predicted": predicted[in_bin.index].mean(), "response": in_bin.mean()}
            rows.append({"model": model, "n": len(in_bin), "se": in_bin.sem()} | means)
    return CALIBRATION.build(rows)


def _chosen(result: ModelTables, observer: Hashable | None) -> list[Row]:
    """Give one observer, or all those with every fit."""
    result._require_observer(observer)
    chosen = [own for own in result._observers if observer is None or own["label"] == observer]
    most_fits = max((len(own["points"]) for own in chosen), default=0)
    if not most_fits:
        raise NothingToDrawError(f"Observer {observer!r} has no fit.")
    return [own for own in chosen if len(own["points"]) == most_fits]


def responses_by_conflict(result: ModelTables, observer: Hashable | None) -> pd.DataFrame:
    """Give `predictions.responses` with its conflicts binned."""
    if not result.options["cues"]:
        raise NothingToDrawError("There is nothing to draw: this figure needs the cues, from `target`.")
    chosen = _chosen(result, observer)
    parts = [predictions.responses(result, own, len(chosen)) for own in chosen]
    rows = pd.concat(parts, ignore_index=True)
    shown = predictions.levels(rows.loc[rows["model"] == predictions.DATA, "conflict"].to_numpy())
    return rows.assign(conflict=predictions.nearest(rows["conflict"].to_numpy(), shown))


def with_labels(result: ModelTables, rows: pd.DataFrame) -> pd.DataFrame:
    """Turn the numbers of tasks, conditions and cues into the user's labels."""
    conditions = pd.Series(result.options["conditions"], dtype=object).to_numpy()
    cues = pd.Series(result.options["cues"], dtype=object).to_numpy()
    return rows.assign(
        task=np.array(TASKS)[rows["task"]],
        condition=conditions[rows["condition"]],
        reported=np.where(rows["task"] == UNITY, None, cues[rows["reported"]]),
        model=rows["model"].astype(str),
    )
