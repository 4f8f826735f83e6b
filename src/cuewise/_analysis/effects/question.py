"""From the names that a user gives to each observer's levels and covariates."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.measures import Cell, Names, ObserverColumns
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats
from cuewise._table import as_list, listing
from cuewise._table.spellings import without_case

_LOG_OF = re.compile(r"(?:log|ln)\((.+)\)")


class Question(NamedTuple):
    """The options of `effects`."""

    by: Any = ()
    covariates: Any = ()
    observers: Any = None
    where: Mapping[Any, Any] | None = None


class Selection(NamedTuple):
    """The cells that a question is about, and what it needs to know of their observers."""

    cells: list[Cell]
    groups: ObserverColumns  # the factors that are not among the conditions'
    covariates: dict[str, dict[Any, float]]


def select(cells: list[Cell], names: Names, question: Question) -> Selection:
    by, covariates = ([str(name) for name in as_list(given)] for given in (question.by, question.covariates))
    if len({*by, *covariates}) < len(by) + len(covariates):
        raise OptionError("Name no column twice among ", named("by"), " and ", named("covariates"), ".")
    of_conditions = names.levels_of(cells[0].condition).keys()
    everyone = list(dict.fromkeys(cell.observer for cell in cells))
    columns = _constant_factors(cells, names) | (names.observer_columns or {})
    columns |= _columns_of_labels(everyone, names)
    of_trials, of_table = columns, _columns_of_table(question.observers, everyone, names)
    columns = of_trials | {name: of_trials.get(name, {}) | values for name, values in of_table.items()}

    def column(name: str) -> dict[Any, Any]:
        if name not in columns:
            raise OptionError(
                str(_table.unknown("variable", name, [*dict.fromkeys([*of_conditions, *columns])])),
                " A variable is a column that made the conditions, is constant within each observer, or is in ",
                named("observers"),
                ".",
            )
        if name in of_trials and name in of_table:
            _require_agreement(name, of_trials[name], of_table[name])
        return columns[name]

    for name, wanted in checks.mapping("where", question.where, "columns to the levels to keep").items():
        if str(name) in of_conditions:
            levels = [names.levels_of(cell.condition)[str(name)] for cell in cells]
        else:
            levels = [column(str(name)).get(cell.observer) for cell in cells]
        known = [level for level in dict.fromkeys(levels) if level is not None]
        is_one_label = isinstance(wanted, tuple) and wanted in known
        kept = {find_level(str(name), level, known) for level in ([wanted] if is_one_label else as_list(wanted))}
        if str(name) in of_conditions:
            kept.add(None)  # a condition that has no level of a factor serves them all
        cells = [cell for cell, level in zip(cells, levels, strict=True) if level in kept]

    observers = list(dict.fromkeys(cell.observer for cell in cells))
    groups = {name: _for_everyone(name, column(name), observers) for name in by if name not in of_conditions}
    values = {}
    for name in covariates:
        log_of = None if name in columns else _LOG_OF.fullmatch(name)
        source = log_of[1].strip() if log_of else name
        if source in of_conditions and source not in columns:
            raise OptionError(f"{source!r} varies within observers, so it is a factor. Name it in ", named("by"), ".")
        given = _for_everyone(source, column(source), observers)
        values[name] = dict(zip(given, _numbers(source, list(given.values()), in_logs=bool(log_of)), strict=True))
    return Selection(cells, groups, values)


def find_level(factor: str, level: Any, known: list[Any]) -> Any:
    """Give the known level that the user means, in any letter case, and as a number or as its text."""
    level = tuple(level) if isinstance(level, list) else _table.built_in(level)
    if level in known:
        return level
    (place,) = _table.positions_among([_caseless(level)], [_caseless(one) for one in known])
    if place < 0:
        raise _table.unknown("level", level, known, f" of {factor!r}")
    return known[place]


def _caseless(label: Any) -> Any:
    return without_case(label) if isinstance(label, str) else label


def _constant_factors(cells: list[Cell], names: Names) -> ObserverColumns:
    """Give the conditions' factors that have one level in each observer."""
    found = {}
    for factor in map(str, names.factors):
        pairs = {(cell.observer, names.levels_of(cell.condition)[factor]) for cell in cells}
        if len(pairs) == len(dict(pairs)):
            found[factor] = dict(pairs)
    return found


def _columns_of_labels(observers: list[Any], names: Names) -> ObserverColumns:
    """Give the observers' labels, and each of the columns from which those were made."""
    labels = dict(zip(observers, observers, strict=True))
    if len(names.observer) == 1:
        return {"observer": labels, str(names.observer[0]): labels}
    parts = {str(name): {one: one[place] for one in observers} for place, name in enumerate(names.observer)}
    return {"observer": labels} | parts


def _require_agreement(name: str, of_trials: dict[Any, Any], of_table: dict[Any, Any]) -> None:
    in_both = [observer for observer in of_table if of_trials.get(observer) is not None]
    first, second = ([_caseless(values[one]) for one in in_both] for values in (of_trials, of_table))
    is_same = _table.positions_among(first, first) == _table.positions_among(second, first)
    if differing := [observer for observer, same in zip(in_both, is_same, strict=True) if not same]:
        cause = f" and the trials give different values of {name!r} for the observers {listing(differing)}. "
        raise OptionError(named("observers"), cause, "Correct one of them, or rename the column.")


def _columns_of_table(table: Any, observers: list[Any], names: Names) -> ObserverColumns:
    """Give each column of the user's table of observers, as the values of those who are in it."""
    if table is None:
        return {}
    table = _table.as_table(table.to_frame() if isinstance(table, pd.Series) else table)
    spelt = {str(name).strip().casefold(): name for name in table.columns}
    keys = [spelt.get(str(name).strip().casefold()) for name in names.observer]
    if None in keys:
        keys = [spelt.get("observer")]
    if None in keys:
        if table.index.name is None and isinstance(table.index, pd.RangeIndex):
            raise OptionError(
                named("observers"), f" must have the column {listing(names.observer)}, or be indexed by the observers."
            )
        keys = [f"index {level}" for level in range(table.index.nlevels)]
        table = table.reset_index(names=keys)
    codes, labels = _table.labels(table, keys[0] if len(keys) == 1 else keys)

    distinct_rows = table.astype(str).assign(**{"": codes})[codes >= 0].drop_duplicates()
    if repeated := [labels[code] for code in distinct_rows[""][distinct_rows[""].duplicated()]]:
        raise OptionError(named("observers"), f" has several different rows for {listing(repeated)}. Keep one each.")
    row_of_label = dict(zip(codes.tolist(), range(len(table)), strict=True))
    places = _table.positions_among([_caseless(one) for one in observers], [_caseless(one) for one in labels])
    if places.max() < 0:
        cause = f" has {listing(labels)}, and the trials have {listing(observers)}. Write the labels alike in both."
        raise OptionError(named("observers"), cause)
    rows = {observer: row_of_label[place] for observer, place in zip(observers, places, strict=True) if place >= 0}

    columns = {}
    for name in table.columns.drop_duplicates(keep=False).difference(keys, sort=False):
        value_codes, values = _table.labels(table, name, quiet=True)
        # In the order of the labels, which an ordered categorical gives.
        in_order = sorted(rows.items(), key=lambda item: value_codes[item[1]])
        columns[str(name)] = {observer: values[value_codes[row]] for observer, row in in_order if value_codes[row] >= 0}
    return columns


def _for_everyone(name: str, values: dict[Any, Any], observers: list[Any]) -> dict[Any, Any]:
    if lacking := [observer for observer in observers if values.get(observer) is None]:
        raise OptionError(
            f"There is no {name!r} for the observers {listing(lacking)}. ",
            "Give each one a value, or choose the others in ",
            named("where"),
            ".",
        )
    wanted = set(observers)
    return {observer: value for observer, value in values.items() if observer in wanted}


def _numbers(name: str, values: list[Any], *, in_logs: bool) -> Floats:
    numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(float)
    if others := [value for value, number in zip(values, numbers, strict=True) if not np.isfinite(number)]:
        cause = f"The covariate {name!r} must be numbers, and has {listing(dict.fromkeys(others))}. "
        raise OptionError(cause, "Name a factor in ", named("by"), ".")
    if in_logs and numbers.min() <= 0:
        raise ValueError(f"The covariate {name!r} has no logarithm, since it falls to {numbers.min():g}.")
    return np.log(numbers) if in_logs else numbers
