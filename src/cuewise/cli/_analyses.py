"""Each analysis command, as a call of the library. Each takes the options that were typed, and a seed."""

import warnings
from contextlib import suppress
from typing import Any

import pandas as pd

import cuewise
from cuewise import _table, priors
from cuewise._table.numerals import to_number
from cuewise.cli import _arguments
from cuewise.trials import read_trials
from cuewise.trials._sheet import name_key

Typed = dict[str, Any]

MODEL_FLAGS = ("fit_intercept", "link", "lapse", "guess", "sampler", "n_draws", "thin")
_READING = ("decimal", "encoding", "sheet", "variable", "names")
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
    for name in ("features", "covariates"):
        options[name] = _arguments.expand_ranges(options.get(name, []))
    numeric = [*options["features"], *options["covariates"]]
    trials = _read(options, numeric=numeric, others=["block", "category", "interval", "trial"])
    family, scale = options.pop("prior", "normal"), options.pop("scale", None)
    shape = options.pop("shape", [len(options["features"])])
    if pd.Series(shape).prod() != len(options["features"]):
        raise ValueError(f"--shape {' '.join(map(str, shape))} does not hold {len(options['features'])} features.")
    model = cuewise.BayesianLogisticClassifier(
        _prior(family, scale, shape, options.pop("n_nonzero", None)),
        **{name: options.pop(name) for name in MODEL_FLAGS if name in options},
    )
    return cuewise.learning.analyze_blocks(trials, model=model, **options)


def _prior(family: str, scale: float | None, shape: list[int], n_nonzero: float | None) -> Any:
    """Without a scale, a prior is per SD of each feature. None is the classifier's default."""
    if n_nonzero is not None and family != "horseshoe":
        raise ValueError("--n-nonzero goes with --prior horseshoe.")
    if family == "smooth":
        return priors.Smooth(shape, scale=scale)
    if family == "horseshoe":
        return priors.Horseshoe(n_nonzero, slab_scale=2.0 if scale is None else scale, autoscale=scale is None)
    kind: Any = {"normal": priors.Normal, "student-t": priors.StudentT, "ridge": priors.Ridge}[family]
    return kind(scale) if scale is not None else None if family == "normal" else kind(autoscale=True)


def power(options: Typed) -> Any:
    """With a pilot, `sigmas` is already that analysis's result."""
    sigmas = options.pop("sigmas")
    if isinstance(sigmas, list):
        sigmas = {cue: _arguments.number("sigmas", sd) for cue, sd in _arguments.pairs("sigmas", sigmas).items()}
    if "combined" in options and isinstance(sigmas, dict):
        named = _arguments.pairs("combined", options["combined"])
        options["combined"] = {name: tuple(cue.strip() for cue in cues.split(",")) for name, cues in named.items()}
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
        where={column: [value.strip() for value in values.split(",")] for column, values in where.items()},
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
