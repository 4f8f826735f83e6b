"""Each observer's parameters, for effects across observers.

A measure is a role, such as "sigma[A]". A cell's condition is the model that was fitted, followed by the parameter's
level of each column that any parameter differs by.
"""

from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.effects.question import Question
from cuewise._analysis.measures import Cell, Gaussian, Measure
from cuewise._core.errors import OptionError, named
from cuewise._table import as_list
from cuewise.cues._models.fitting.parameters import BIASES, kind_of
from cuewise.cues._models.tables import ModelTables

_OF_SCALE = ("sigma", "prior_sd")
_PROBABILITIES = ("p_common", "p_reported", "lapse")
_WITH_UNITS = (*_OF_SCALE, *BIASES, "motor_sd")


def _measured(result: ModelTables) -> pd.DataFrame:
    """Give the rows of the parameters, each with its role and its levels.

    A nuisance is left out, since the observers who have it are those in whom it is large. So are those who guess.
    """
    about = []
    for model in result.options["models"]:
        space = result._space(model)
        for index in np.flatnonzero(~space.is_nuisance):
            is_positive = space.low[index] > 0 or not space.is_own
            role = space.roles[space.role[index]]
            about.append((model, space.names[index], role, space.levels[index], is_positive))
    columns = ["model", "parameter", "role", "levels", "is_positive"]
    rows = result.parameters.merge(pd.DataFrame(about, columns=columns), on=["model", "parameter"])
    return rows[(rows["note"] != "fixed") & ~rows["observer"].isin(result._guessers())]


def measures(result: ModelTables) -> list[Measure]:
    found = []
    for role, rows in _measured(result).groupby("role", sort=False):
        kind = kind_of(str(role))
        is_scale = kind in _OF_SCALE and rows["is_positive"].all()
        is_probability = kind in _PROBABILITIES and rows["estimate"].between(0, 1).all()
        measure = Measure(str(role), "log" if is_scale else "linear", has_units=kind in _WITH_UNITS)
        found.append(measure._replace(is_probability=bool(is_probability)))
    return found


def _condition(result: ModelTables, model: str, levels: dict[str, Any]) -> Any:
    """A parameter that does not differ by a column has no level of it."""
    _, *columns = result._names().factors
    return (model, *map(levels.get, columns)) if levels else model


def conditions(result: ModelTables) -> list[Any]:
    models = result.options["models"]
    split = [_condition(result, model, levels) for model in models for levels in result._space(model).levels]
    return list(dict.fromkeys([*models, *split]))


def cells(result: ModelTables, measure: Measure) -> list[Cell]:
    """A profile interval may be cut short by a bound, so its longer side gives the standard error."""
    rows = _measured(result)
    rows = rows[rows["role"] == measure.name]
    own_conditions = [_condition(result, *pair) for pair in zip(rows["model"], rows["levels"], strict=True)]
    with np.errstate(divide="ignore", invalid="ignore"):
        values = rows[["estimate", "low", "high"]].to_numpy()
        estimate, low, high = (np.log(values) if measure.scale == "log" else values).T
        margin = np.maximum(estimate - low, high - estimate)
    return [
        Cell(observer, condition, Gaussian.from_interval(value, -own, own, result.options["confidence"]))
        for observer, condition, value, own in zip(rows["observer"], own_conditions, estimate, margin, strict=True)
    ]


def with_model(result: ModelTables, measure: str, question: Question) -> Question:
    """Unless the question is about the models, choose the commonest that has the parameter, by its factors."""
    if "model" in [*as_list(question.by), *(question.where or {})]:
        return question
    rows = _measured(result)
    rows = rows[rows["role"] == measure]
    factors = set(map(str, as_list(question.by))) & set(result._names().factors)
    is_split = [factors <= set(levels) for levels in rows["levels"]]
    having = set(rows.loc[is_split, "model"] if any(is_split) else rows["model"])
    fits = result.fits[result.fits["model"].isin(having)]
    standing = result.group[result.group["model"].isin(having)].set_index("model")["frequency"]
    if standing.empty:
        standing = -fits.groupby("model")["behind"].mean()
    if standing.isna().all():
        raise OptionError(f"No model with {measure!r} could be fitted. Name another ", named("measure"), ".")
    return question._replace(where={**(question.where or {}), "model": standing.idxmax()})
