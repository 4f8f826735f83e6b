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
from cuewise._table.columns import as_table

P = ParamSpec("P")
R = TypeVar("R")

_CHANGE_NOTHING = ("n_jobs", "verbose")


def recorded(analysis: Callable[P, R]) -> Callable[P, R]:
    """Keep the call, its seed, its warnings and a digest of its trials in the result's ``options["call"]``."""
    signature, name = inspect.signature(analysis), f"{analysis.__module__.split('.')[1]}.{analysis.__name__}"

    @wraps(analysis)
    def run(*arguments: P.args, **options: P.kwargs) -> R:
        options["random_state"] = seed = seeding.repeatable(options.get("random_state"))
        with errors.noted() as warnings:
            result: Any = analysis(*arguments, **options)
        given = {
            key: x for key, x in signature.bind(*arguments, **options).arguments.items() if key not in _CHANGE_NOTHING
        }
        first = given.pop(subject := next(iter(signature.parameters)))
        is_table = subject == "trials" or isinstance(first, pd.DataFrame)
        pilot = getattr(first, "options", {}) if subject == "sigmas" else {}
        words = [subject if is_table else "pilot" if pilot else _spelt(first)]
        words += [f"{key}={_spelt(value)}" for key, value in given.items()]
        earlier = pilot.get("call", {"code": "", "inputs": {}})
        result.options["call"] = {
            "code": f"{earlier['code'].replace('result =', 'pilot =', 1)}\nresult = {name}(\n    ".lstrip()
            + "".join(f"{word},\n    " for word in words)[:-4]
            + ")",
            "seed": _spelt(seed),
            "inputs": _digest(subject, as_table(first), given) if is_table else earlier["inputs"],
            "versions": _versions(),
            "warnings": warnings,
        }
        return result

    return run


def _spelt(value: Any) -> str:
    return repr(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, np.random.SeedSequence):
        return _Code(f"np.random.SeedSequence({value.entropy}, spawn_key={value.spawn_key})")
    if isinstance(value, Mapping | pd.Series):
        return {_plain(key): _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic | pd.Index) else value


class _Code(str):
    __repr__ = str.__str__


def _names_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for own in value.values() if isinstance(value, dict) else value:
            yield from _names_in(own)
    if isinstance(value, str | int | tuple):
        yield repr(value)


def _digest(subject: str, table: pd.DataFrame, options: dict[str, Any]) -> dict[str, str]:
    """Cover the columns that the call names, so that others may be added."""
    named, digest = set(_names_in(_plain(options))), hashlib.sha256()
    places = [j for j, name in enumerate(table.columns) if repr(name) in named or subject != "trials"]
    for place in places:
        values = table.iloc[:, place]
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
            digest.update(np.nan_to_num(values.to_numpy(float), nan=np.inf, posinf=np.inf).astype("<f8").tobytes())
        else:
            codes, labels = values.factorize()
            digest.update(codes.astype("<i8").tobytes() + repr(list(map(str, labels))).encode())
    return {f"{subject}: the {len(places)} columns used, in {len(table):,} rows": digest.hexdigest()}


@cache
def _versions() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("cuewise", "numpy", "scipy", "pandas", "scikit-learn"))
    return f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, with {packages}"
