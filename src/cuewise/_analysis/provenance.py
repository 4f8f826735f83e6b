"""What a result keeps of the call that made it, so that its report can say how to repeat it."""

import hashlib
import inspect
import platform
from collections.abc import Callable, Iterator, Mapping
from functools import cache, wraps
from importlib.metadata import version
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from cuewise._core import errors, seeding
from cuewise._table import as_list, as_pandas, as_table
from cuewise._table.blocks import NAME_OF_BLOCKS, NAME_OF_TRIAL_NUMBERS

P = ParamSpec("P")
R = TypeVar("R")

_EVERY_COLUMN = "*"  # which is no name's repr
_CHANGE_NOTHING = ("n_jobs", "verbose")


def recorded(analysis: Callable[P, R]) -> Callable[P, R]:
    """Keep the call, its seed, its warnings and a digest of its trials in the result's ``options["call"]``."""
    signature = inspect.signature(analysis)
    package = analysis.__module__.removeprefix("cuewise.").partition(".")[0]

    @wraps(analysis)
    def run(*arguments: P.args, **options: P.kwargs) -> R:
        seed = seeding.repeatable(options.get("random_state"))
        options["random_state"] = seed
        with errors.noted() as warnings:
            result: Any = analysis(*arguments, **options)

        bound = signature.bind(*arguments, **options).arguments
        given = {name: value for name, value in bound.items() if name not in _CHANGE_NOTHING}
        code, inputs = _code_and_inputs(f"{package}.{analysis.__name__}", given)
        result.options["call"] = {
            "code": code,
            "seed": _spelt(seed),
            "inputs": inputs,
            "versions": _versions(),
            "warnings": warnings,
        }
        return result

    return run


def of_call(code: str, seed: Any, table: pd.DataFrame, warnings: list[str]) -> dict[str, Any]:
    """Give what `recorded` keeps, for a call that is not an analysis's."""
    inputs = _digest("X", table, {})
    return {"code": code, "seed": _spelt(seed), "inputs": inputs, "versions": _versions(), "warnings": warnings}


def with_effects(call: dict[str, Any], measure: str, options: dict[str, Any]) -> dict[str, Any]:
    """Add a call of `effects`, with those of its `options` that were given, to the record of its analysis."""
    if "code" not in call:
        return call
    words, inputs = [repr(measure)], call["inputs"]
    for name, value in options.items():
        if name == "observers" and value is not None:
            words.append("observers=observers")
            inputs = inputs | _digest(name, pd.DataFrame(as_pandas(value)).reset_index(), {})
        elif value is not None and len(as_list(value)):
            words.append(f"{name}={_spelt(value)}")
    return call | {"code": f"{call['code']}\neffects = result.effects({', '.join(words)})", "inputs": inputs}


def _code_and_inputs(function: str, arguments: dict[str, Any]) -> tuple[str, dict[str, str]]:
    """The first argument is a table, a few numbers that can be written out, or a pilot's result."""
    (data_name, data), *rest = arguments.items()
    options = dict(rest)
    earlier_code, inputs = "", {}
    if data_name == "trials" or isinstance(data, pd.DataFrame):
        data_code = data_name
        inputs = _digest(data_name, as_table(data), options)
    elif hasattr(data, "options"):
        data_code = "pilot"
        if pilot_call := data.options["call"]:
            earlier_code = pilot_call["code"].replace("result =", "pilot =", 1) + "\n"
            inputs = pilot_call["inputs"]
    else:
        data_code = _spelt(data)

    words = [data_code, *(f"{name}={_spelt(value)}" for name, value in options.items())]
    lines = "".join(f"    {word},\n" for word in words)
    return f"{earlier_code}result = {function}(\n{lines})", inputs


def _spelt(value: Any) -> str:
    return repr(_plain(value))


def _plain(value: Any) -> Any:
    """Give a value whose repr is code that makes it again."""
    if isinstance(value, np.random.SeedSequence):
        return _Code(f"np.random.SeedSequence({value.entropy}, spawn_key={value.spawn_key})")
    if isinstance(value, Mapping | pd.Series):
        return {_plain(key): _plain(own) for key, own in value.items()}
    if isinstance(value, list):
        return [_plain(own) for own in value]
    if isinstance(value, tuple):
        return tuple(_plain(own) for own in value)
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return value.tolist()
    return value


class _Code(str):
    """Text whose repr has no quotes."""

    __repr__ = str.__str__


def _names_in(value: Any) -> Iterator[str]:
    """Yield everything within an option that could name a column, as its repr."""
    if isinstance(value, dict | list | tuple):
        for own in value.values() if isinstance(value, dict) else value:
            yield from _names_in(own)
    if isinstance(value, str | int | tuple):
        yield repr(value)
    if getattr(value, "reads_every_column", False):
        yield _EVERY_COLUMN


def _digest(data_name: str, table: pd.DataFrame, options: dict[str, Any]) -> dict[str, str]:
    """Of trials, cover only the columns that the call names and those that mark time. Others may be added."""
    named = set(_names_in(_plain(options)))

    def is_used(name: Any) -> bool:
        is_named = repr(name) in named or _EVERY_COLUMN in named
        marks_time = any(pattern.fullmatch(str(name).strip()) for pattern in (NAME_OF_BLOCKS, NAME_OF_TRIAL_NUMBERS))
        return data_name != "trials" or is_named or marks_time

    places = [place for place, name in enumerate(table.columns) if is_used(name)]
    digest = hashlib.sha256()
    for place in places:
        values = table.iloc[:, place]
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            # NaN has many bit patterns, and infinity has one.
            numbers = np.nan_to_num(values.to_numpy(float), nan=np.inf, posinf=np.inf)
            digest.update(numbers.astype("<f8").tobytes())
        else:
            codes, labels = values.factorize()
            digest.update(codes.astype("<i8").tobytes() + repr([str(label) for label in labels]).encode())
    return {f"{data_name}: the {len(places)} columns used, in {len(table):,} rows": digest.hexdigest()}


@cache
def _versions() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("cuewise", "numpy", "scipy", "pandas", "scikit-learn"))
    return f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, with {packages}"
