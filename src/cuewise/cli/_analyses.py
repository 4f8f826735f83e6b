"""Each analysis command, as a call of the library. Each takes the options that were typed, and a seed."""

import warnings
from contextlib import suppress
from typing import Any

import pandas as pd

import cuewise
from cuewise import _table, priors
from cuewise._table.numerals import to_number
from cuewise.cli import _arguments
from cuewise.cues._models.fitting.strategies import TASKS
from cuewise.trials import read_trials
from cuewise.trials._sheet import name_key

Typed = dict[str, Any]

MODEL_FLAGS = ("fit_intercept", "link", "lapse", "guess", "sampler", "n_draws", "thin", "class_weight")
_READING = ("decimal", "encoding", "sheet", "variable", "names")
CONTRAST_FLAGS = ("between", "measure", "ratio")
_BY_TASK = ("response", "positive", "missed")
_CUE_LABELS = ["condition", "reported", "bias_by"]


def settings(options: Typed) -> Any:
    target = _cue_columns(options, "target")
    if "," in options["response"] and not _has_column(options, options["response"]):
        options["response"], given = _axes(options["response"]), options.get("target")
        if isinstance(given, str | dict):
            options["target"] = _axes(given) if isinstance(given, str) else {cue: _axes(x) for cue, x in given.items()}
        target = [axis for words in target for axis in _table.as_list(_axes(words)) if isinstance(axis, str)]
    trials = _read(options, numeric=[*_table.as_list(options["response"]), *target], others=[*_CUE_LABELS, "block"])
    return cuewise.cues.analyze_settings(trials, **_with_conditions(options, trials, "target"))


def choices(options: Typed) -> Any:
    counts = [options["response"], options["n_trials"]] if "n_trials" in options else []
    trials = _read(options, numeric=[*_cue_columns(options, "stimulus"), *counts], others=_CUE_LABELS)
    return cuewise.cues.analyze_choices(trials, **_with_conditions(options, trials, "stimulus"))


def curves(options: Typed) -> Any:
    counts = [options["response"], options["n_trials"]] if "n_trials" in options else []
    trials = _read(options, numeric=[options["stimulus"], *counts], others=["condition", "block"])
    return cuewise.psychometric.fit_curves(trials, **options)


def weights(options: Typed) -> Any:
    trials = _read_features(options, [])
    family, scale = options.pop("prior", "normal"), options.pop("scale", None)
    shape = options.pop("shape", [len(options["features"])])
    if pd.Series(shape).prod() != len(options["features"]):
        raise ValueError(f"--shape {' '.join(map(str, shape))} does not hold {len(options['features'])} features.")
    model = cuewise.BayesianLogisticClassifier(
        _prior(family, scale, shape, options.pop("n_nonzero", None)),
        **{name: options.pop(name) for name in MODEL_FLAGS if name in options},
    )
    return cuewise.learning.analyze_blocks(trials, model=model, **options)


def drift(options: Typed) -> Any:
    if words := options.get("changes"):
        options["changes"] = _arguments.changes(words)
    if words := options.get("step_sd"):
        is_one = len(words) == 1 and "=" not in words[0]
        options["step_sd"] = _arguments.number("step-sd", words[0]) if is_one else _arguments.numbers("step-sd", words)
    trials = _read_features(options, ["session", *["changes"] * isinstance(options.get("changes"), str)])
    return cuewise.learning.track_weights(trials, **options)


def _read_features(options: Typed, others: list[str]) -> pd.DataFrame:
    for name in ("features", "covariates"):
        options[name] = _arguments.expand_ranges(options.get(name, []))
    columns = options["features"]
    if all("=" in word and "," in word for word in columns):
        options["features"] = {name: _arguments.items(x) for name, x in _arguments.pairs("features", columns).items()}
        columns = [column for pair in options["features"].values() for column in pair]
    others = ["block", "category", "interval", "trial", *others]
    trials = _read(options, numeric=[*columns, *options["covariates"]], others=others)
    if any(isinstance(word, str) for word in options.get("ideal", [])):
        blocks = _table.groups(trials, options.get("block", options.get("session")))[1]
        by_block = _arguments.numbers("ideal", list(map(str, options["ideal"])), several=True)
        options["ideal"] = {_arguments.label("block", word, blocks): weights for word, weights in by_block.items()}
    return trials


def models(options: Typed) -> Any:
    columns, n_simulations = _cue_columns(options, "target"), options.pop("recovery", None)
    by_task = {name: _arguments.by_task(name, options.pop(name)) for name in _BY_TASK if name in options}
    options["response"] = list(dict.fromkeys(words[0] for words in by_task["response"].values()))
    named = {"task": TASKS, "reported": options["target"]}
    others = ["condition", *(name for name, known in named.items() if name in options and options[name] not in known)]
    trials = _read(options, numeric=[*columns, *_table.as_list(options.get("n_trials", []))], others=others)
    options["response"] = {task: words[0] for task, words in by_task.pop("response").items()}
    for name, typed in by_task.items():
        read = {task: trials[column] for task, column in options["response"].items() if task in typed}
        values = {task: [_arguments.value_in(column, word) for word in typed[task]] for task, column in read.items()}
        options[name] = values if name == "missed" else {task: own[0] for task, own in values.items()}
    for name in {"fixed", "bounds"} & {*options}:
        options[name] = _arguments.numbers(name, options[name], several=name == "bounds")
    result = cuewise.cues.compare_models(trials, **_with_conditions(options, trials, "target"))
    if n_simulations is not None:
        result.recovery(n_simulations, n_jobs=options.get("n_jobs"), random_state=options["random_state"])
    return result


def contrasts(result: Any, pairs: list[list[str]], options: Typed) -> pd.DataFrame:
    has_curves = isinstance(result, cuewise.psychometric.CurveResult)
    rows = result.parameters if has_curves else result.conditions
    measure = {"measure": options.get("measure", "threshold")} if has_curves else {}
    conditions, tables = list(dict.fromkeys(rows["condition"])), []
    for words in pairs:
        if len(words) != 2 and (len(words) != 1 or "between" not in options):
            raise ValueError(f"--contrast takes two conditions, or one with --between; got {_table.listing(words)}.")
        table = result.contrast(*(_arguments.label("condition", word, conditions) for word in words), **options)
        tables.append(table.assign(contrast=" against ".join(words), **measure)[["contrast", *measure, *table]])
    found = pd.concat(tables, ignore_index=True)
    return found.fillna({"observer": "the group"}) if has_curves else found


def _prior(family: str, scale: float | None, shape: list[int], n_nonzero: float | None) -> Any:
    """Without a scale, a prior does not depend on the features' units. None is the classifier's default."""
    if n_nonzero is not None and family != "horseshoe":
        raise ValueError("--n-nonzero goes with --prior horseshoe.")
    if family == "smooth":
        return priors.Smooth(shape, scale=scale)
    if family == "horseshoe":
        return priors.Horseshoe(n_nonzero, slab_scale=scale)
    if family == "ridge":
        return priors.Ridge(scale)
    if family == "student-t":
        return priors.StudentT(autoscale=True) if scale is None else priors.StudentT(scale)
    return None if scale is None else priors.Normal(scale)


def power(options: Typed) -> Any:
    """With a pilot, `sigmas` is already that analysis's result."""
    sigmas = options.pop("sigmas")
    if isinstance(sigmas, list):
        sigmas = {cue: _arguments.number("sigmas", sd) for cue, sd in _arguments.pairs("sigmas", sigmas).items()}
    if "combined" in options and isinstance(sigmas, dict):
        named = _arguments.pairs("combined", options["combined"])
        options["combined"] = {name: tuple(_arguments.items(cues)) for name, cues in named.items()}
    elif "combined" in options:
        options["combined"] = _arguments.combinations(
            options["combined"], list(sigmas.conditions["condition"].unique())
        )
    return cuewise.cues.power(sigmas, **options)


def _has_column(options: Typed, name: str) -> bool:
    """A comma lists the axes of a point, unless it is part of a column's name."""
    with warnings.catch_warnings(action="ignore"):  # the trials are read again, with their warnings
        trials = read_trials(options["files"], **{flag: options[flag] for flag in _READING if flag in options})
    return name_key(name) in map(name_key, trials.columns)


def _axes(words: str) -> Any:
    """Read columns or numbers, one for each axis. One number serves them all."""
    axes = [word if (number := to_number(word, ".")) is None else number for word in map(str.strip, words.split(","))]
    return axes if len(axes) > 1 else axes[0]


def _cue_columns(options: Typed, flag: str) -> list[str]:
    """Read --target or --stimulus in place, and give the columns that it names."""
    words = options.get(flag, [])
    if len(words) > 1 or any("=" in word for word in words):
        options[flag] = _arguments.pairs(flag, words)
        return list(options[flag].values())
    if words:
        options[flag] = words[0]
        if flag == "target":
            with suppress(ValueError):
                options[flag] = float(words[0])
    return [word for word in words if word == options[flag]]


def _read(options: Typed, numeric: list[str], others: list[str]) -> pd.DataFrame:
    """Read the trials. Their flags are taken out of `options`, and typed values in it become the table's own."""
    labels = [column for name in ("response", "observer", *others) for column in _table.as_list(options.get(name, []))]
    where = _arguments.pairs("where", options.pop("where", []))
    trials = read_trials(
        options.pop("files"),
        columns=labels,
        where={column: _arguments.items(values) for column, values in where.items()},
        numeric=numeric,
        text=options.get("observer", []),
        **{name: options.pop(name) for name in _READING if name in options},
        missed=options.get("missed", []),
    )
    for name in ("observer", *others):
        if isinstance(options.get(name), list) and len(options[name]) == 1:
            options[name] = options[name][0]
    responses = trials[_table.as_list(options["response"])[0]]
    if "missed" in options:
        options["missed"] = [_arguments.value_in(responses, word) for word in options["missed"]]
    if "positive" in options:
        options["positive"] = _arguments.value_in(responses, options["positive"])
    return trials


def _with_conditions(options: Typed, trials: pd.DataFrame, per_cue: str) -> Typed:
    conditions = _table.labels(trials, options["condition"])[1]
    if "combined" in options:
        options["combined"] = _arguments.combinations(options["combined"], conditions)
    if isinstance(options.get(per_cue), dict):
        parts = [part for label in conditions for part in _arguments.parts_of(label)]
        options[per_cue] = {
            next((part for part in parts if _arguments.is_part(cue, part)), cue): column
            for cue, column in options[per_cue].items()
        }
    return options
