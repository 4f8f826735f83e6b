"""Each observer's parameters, for effects across observers. A cell's condition is the model that was fitted."""

import numpy as np

from cuewise._analysis.effects.question import Question
from cuewise._analysis.measures import Cell, Gaussian, Measure
from cuewise._core.errors import OptionError, named
from cuewise._table import as_list
from cuewise.cues._models.tables import ModelTables

_OF_SCALE = ("sigma", "prior_sd")
_WITH_UNITS = (*_OF_SCALE, "prior_mean", "motor_sd")


def measures(result: ModelTables) -> list[Measure]:
    fitted = result.parameters[result.parameters["note"] != "fixed"]
    found = []
    for name in dict.fromkeys(fitted["parameter"]):
        kind = name.partition("[")[0]
        found.append(Measure(name, "log" if kind in _OF_SCALE else "linear", has_units=kind in _WITH_UNITS))
    return found


def cells(result: ModelTables, measure: Measure) -> list[Cell]:
    """A profile interval may be cut short by a bound, so its longer side gives the standard error."""
    rows = result.parameters[result.parameters["parameter"] == measure.name]
    with np.errstate(divide="ignore", invalid="ignore"):
        values = rows[["estimate", "low", "high"]].to_numpy()
        estimate, low, high = (np.log(values) if measure.scale == "log" else values).T
        margin = np.maximum(estimate - low, high - estimate)
    return [
        Cell(observer, model, Gaussian.from_interval(value, -own, own, result.options["confidence"]))
        for observer, model, value, own in zip(rows["observer"], rows["model"], estimate, margin, strict=True)
    ]


def with_model(result: ModelTables, measure: str, question: Question) -> Question:
    """Unless the question is about the models, choose the commonest of those that have the parameter."""
    if "model" in [*as_list(question.by), *(question.where or {})]:
        return question
    having = set(result.parameters.loc[result.parameters["parameter"] == measure, "model"])
    fits = result.fits[result.fits["model"].isin(having)]
    standing = result.group[result.group["model"].isin(having)].set_index("model")["frequency"]
    if standing.empty:
        standing = -fits.groupby("model")["behind"].mean()
    if standing.isna().all():
        raise OptionError(f"No model with {measure!r} could be fitted. Name another ", named("measure"), ".")
    return question._replace(where={**(question.where or {}), "model": standing.idxmax()})
