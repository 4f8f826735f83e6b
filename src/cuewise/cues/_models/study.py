"""From the options of `compare_models` to each observer's data and each rival's parameters."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named
from cuewise._table import Columns, TrialTable
from cuewise.cues._experiment.trials import MAX_OBSERVERS, CueTrials
from cuewise.cues._models import own_stimuli, plain_trials
from cuewise.cues._models.custom import Model
from cuewise.cues._models.fitting.cue_likelihood import CueLikelihood
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.shaping import Groups
from cuewise.cues._models.fitting.strategies import CHOICES, TASKS, UNITY
from cuewise.cues._models.observer_data import ObserverData
from cuewise.cues._models.reading import ModelTrials, ResponseOptions
from cuewise.cues._models.rivals import Rival, Shape, Wanted, columns_of, shaped_rivals, unfit_for_unity_alone

MAX_SIGMAS = 24
_POSITIVE_RESPONSE = {CHOICES: "grows more likely as the stimulus rises", UNITY: 'means "same"'}


class CueOptions(NamedTuple):
    """The options that only the built-in models need."""

    task: Any
    condition: Any
    combined: Any
    target: Any
    reported: Any
    intervals: int | None
    period: float | None
    noise_growth: str
    biases: bool


class Study(NamedTuple):
    rows: TrialTable
    data: list[ObserverData | None]  # by observer
    rivals: list[Rival]
    design: Row  # for the result's options


def read_study(
    trials: pd.DataFrame,
    observer: Columns | None,
    cues: CueOptions,
    responses: ResponseOptions,
    wanted: dict[str, Wanted],
    shared: Shape,
) -> Study:
    is_own = [isinstance(one.model, Model) for one in wanted.values()]
    if any(is_own) and responses.n_trials is not None:
        raise OptionError("A model of your own takes a row for each trial, so leave out ", named("n_trials"), ".")
    columns = columns_of(wanted, shared)
    used = [responses.response, cues.condition, responses.n_trials, cues.task, cues.reported, columns]
    if all(is_own) and cues.target is None:
        plain = TrialTable(trials, observer=observer, condition=cues.condition)
        plain.require_observer(used)
        return _without_cues(plain, cues, responses, wanted, shared)

    for option in ("task", "condition", "target"):
        if getattr(cues, option) is None:
            raise OptionError("To fit models of two cues, give their ", Option(option), ".")
    rows = CueTrials(trials, condition=cues.condition, combined=cues.combined, observer=observer)
    rows.require_observer(used)
    read = ModelTrials(rows, cues.task, responses, cues.target, cues.reported, cues.period)
    built_in = None if all(is_own) else _default_parameters(read, cues)
    _exclude_blank_levels(rows, wanted, shared)
    groups = Groups.of(rows.table, columns, rows.kept)
    rivals, left_out = _fit_for(read.tasks, shaped_rivals(wanted, shared, built_in, groups))
    _require_reported(read, cues.reported, rivals)
    data = read.by_observer(groups.of_row, for_own_models=any(is_own))
    _refuse_backwards_answers(data)
    _refuse_blank_levels(data, rivals)
    design = {
        "tasks": read.tasks,
        "left_out": left_out,
        "conditions": list(rows.design.conditions),
        "cues": read.cues,
        "reported": [] if cues.reported is None else read.reported,
        "assumed_report": cues.reported is None and bool(read.reported),  # which then only labels the predictions
        "intervals": built_in.intervals if built_in else 1,
        "buttons": list(read.buttons),
        "is_centred": bool(built_in) and all(_is_prior_centred(rival.space) for rival in rivals),
    }
    return Study(rows, data, rivals, design)


def _without_cues(
    rows: TrialTable, cues: CueOptions, options: ResponseOptions, wanted: dict[str, Wanted], shared: Shape
) -> Study:
    checks.whole("The number of observers", len(rows.observers), high=MAX_OBSERVERS)
    responses, coding = plain_trials.plain_trials(
        rows,
        options.response,
        task=cues.task,
        positive=options.positive,
        missed=options.missed,
        ordered=options.ordered,
    )
    _exclude_blank_levels(rows, wanted, shared)
    groups = Groups.of(rows.table, columns_of(wanted, shared), rows.kept)
    rivals = shaped_rivals(wanted, shared, None, groups)
    data = plain_trials.by_observer(rows, responses, coding, groups.of_row)
    first = next(one.own for one in data if one and one.own)
    stimuli = own_stimuli.columns_read(rivals, first)
    data = [one and one._replace(period=cues.period or 0.0, stimuli=stimuli) for one in data]
    design: Row = {name: [] for name in ("tasks", "conditions", "cues", "reported", "buttons")}
    return Study(
        rows,
        data,
        rivals,
        design | {"left_out": {}, "intervals": 1} | dict.fromkeys(["assumed_report", "is_centred"], False),
    )


def _default_parameters(read: ModelTrials, cues: CueOptions) -> Parameters:
    has_choices = "choices" in read.tasks
    if has_choices and cues.intervals is None:
        raise OptionError("For choices, say how many intervals a trial had: ", Option("intervals", 1), " or 2.")
    if has_choices and read.period:
        raise OptionError("A choice is the sign of an estimate on a line, so leave out ", named("period"), ".")
    checks.whole("The number of single-cue conditions", len(read.single_cue_conditions), high=MAX_SIGMAS)
    return Parameters.default(
        read.single_cue_conditions,
        read.cues,
        read.tasks,
        scale=read.scale(),
        step=read.step(),
        buttons=read.buttons,
        stimulus_range=read.stimulus_range(),
        noise_growth=cues.noise_growth,
        biases=cues.biases,
        period=read.period,
        intervals=checks.whole("intervals", cues.intervals, high=2) if has_choices else 1,
    )


def _exclude_blank_levels(rows: TrialTable, wanted: dict[str, Wanted], shared: Shape) -> None:
    """A user's function takes all its parameters on every trial, so each needs a level there."""
    columns: list[Hashable] = []
    for model, shape in wanted.values():
        if isinstance(model, Model):
            by = shared.by | shape.by
            columns += [column for name in model.parameters for column in by.get(name, [])]
    for column in dict.fromkeys(columns):
        rows.exclude(_table.labels(rows.table, column, quiet=True)[0] < 0, f"blank {column}")
    if not rows.kept.any():
        raise ValueError(f"No trial can be used: {rows.exclusions()[0]['reason']}.")


def _refuse_blank_levels(data: list[ObserverData | None], rivals: list[Rival]) -> None:
    """A built-in model allows a blank where its parameter plays no part, as p_common does not with one cue."""
    for name, model, space in rivals:
        is_blank = np.array([None in levels.values() for levels in space.levels])
        if space.is_own or not is_blank.any():
            continue
        for cells in (one.cells for one in data if one and one.cells):
            used = CueLikelihood(model, cells, space).used
            for index in used[is_blank[used]]:
                raise OptionError(
                    f"{name} needs {space.names[index]}, since a column in ",
                    named("by"),
                    " is blank on trials where that parameter applies. Give them a level, or leave them out.",
                )


def _fit_for(tasks: list[str], rivals: list[Rival]) -> tuple[list[Rival], dict[str, str]]:
    """Give the rivals that these tasks can fit, and the reason for leaving out each of the others."""
    left_out = unfit_for_unity_alone(rivals) if tasks == ["unity"] else {}
    if len(left_out) == len(rivals):
        first = rivals[0].name
        raise OptionError(f"{first} cannot be fitted, since {left_out[first]}. Name other ", named("models"), ".")
    return [rival for rival in rivals if rival.name not in left_out], left_out


def _require_reported(read: ModelTrials, reported: Any, rivals: list[Rival]) -> None:
    matters = any(not rival.is_own and rival.model != "fusion" for rival in rivals)
    if reported is None and read.reported and matters:
        raise OptionError(
            "The models differ in what they do with the cue that was asked about. Say which that was, as in ",
            Option("reported", read.cues[0]),
            ", or name a column that says.",
        )


def _refuse_backwards_answers(data: list[ObserverData | None]) -> None:
    """If every observer's answers run backwards, the wrong response has been taken as the positive one."""
    for task, meaning in _POSITIVE_RESPONSE.items():
        if all(one.cells.runs_backwards(task) for one in data if one and one.cells):
            cause = f"The answers in the {TASKS[task]} task run backwards. Say with "
            raise OptionError(cause, Option("positive"), f" which response {meaning}.")


def _is_prior_centred(space: Parameters) -> bool:
    """Say whether the observer's prior is a Gaussian whose mean is zero, unless the data call for another."""
    is_zero = space.is_nuisance | ((space.low == 0) & (space.high == 0))
    return bool(not space.period and is_zero[space.of_kind("prior_mean")].all())
