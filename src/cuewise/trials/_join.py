"""Add a table of participants or conditions to the trials, on the columns that they share."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools, Ints
from cuewise._table import as_pandas, listing
from cuewise._table.numerals import to_number
from cuewise._table.spellings import without_case
from cuewise._table.suspects import NAME_OF_OBSERVERS
from cuewise.trials import _formats
from cuewise.trials._files import find_files
from cuewise.trials._sheet import Options, Sheet, name_key, tidy
from cuewise.trials._tables import sheet_from_frame

_IN_MEMORY = Path("the joined table")
_BIDS_NAMES = {"participant_id": "sub", "session_id": "ses"}  # whose values are like sub-01, where a path has 01
_DIGITS = 10  # in which two numbers must agree


def sources(join: Any) -> list[Any]:
    """Give each table to join, as a path or a data frame."""
    if join is None:
        return []
    given = join if isinstance(join, list | tuple) else [join]
    tables = []
    for one in given:
        if isinstance(one, str | os.PathLike):
            table, *others = find_files(one)
        else:
            table, others = as_pandas(one), []
        if others or not isinstance(table, Path | pd.DataFrame):
            raise OptionError(named("join"), " takes a file or a table, or a list of them, and no pattern.")
        tables.append(table)
    return tables


def read(source: Path | pd.DataFrame, options: Options) -> Sheet:
    """The table may be saved unlike the trials, so the user's decimal mark is used only if it shows none of its own."""
    own_options = options._replace(names=None, sheet=None, variable=None, decimal=None, is_wide=False)
    if isinstance(source, pd.DataFrame):
        return sheet_from_frame(_IN_MEMORY, source, own_options)
    (sheet,) = _formats.read([source], own_options)
    return sheet._replace(decimal=sheet.decimal or options.decimal)


def shared_columns(trials: pd.DataFrame, sheet: Sheet) -> dict[str, str]:
    """Give each key's name in the joined table, and in the trials."""
    in_trials = {name_key(name): name for name in trials}
    keys = {}
    for name in sheet.cells:
        key = name_key(name) if name_key(name) in in_trials else _BIDS_NAMES.get(name_key(name), "")
        if key and key in in_trials:
            keys[name] = in_trials[key]
    if not keys:
        raise ValueError(
            f"{sheet.path} shares no column with the trials. It has {listing(sheet.cells, 12)}, and they have "
            f"{listing(trials, 12)}. Give one the same name in both."
        )
    unused = [[name for name in table if NAME_OF_OBSERVERS.fullmatch(name)] for table in (sheet.cells, trials)]
    if all(unused) and keys.keys().isdisjoint(unused[0]):
        raise ValueError(
            f"{sheet.path} would be joined on {listing(keys)} alone. If its {unused[0][0]!r} is the trials' "
            f"{unused[1][0]!r}, give the two one name. If it names no observers, rename it."
        )
    return keys


def matching_rows(trials: pd.DataFrame, sheet: Sheet, keys: dict[str, str], is_needed: Bools) -> Ints:
    """Give each trial's position in the joined table. A trial that has none, and is not needed, gets −1."""
    prefixes = [f"{own}-" if name_key(name) in _BIDS_NAMES else "" for name, own in keys.items()]
    table_keys = sheet.cells[list(keys)].to_numpy(object)
    position_of: dict[tuple[Any, ...], int] = {}
    for position, cells in enumerate(table_keys):
        key = _key(cells, prefixes, sheet.decimal)
        if position_of.setdefault(key, position) != position:
            raise ValueError(
                f"{sheet.place(position)} has {_described(keys, cells)}, as an earlier row does. A joined table needs "
                "one row for each."
            )

    group = trials.groupby(list(keys.values()), dropna=False, sort=False, observed=True).ngroup().to_numpy()
    _, first_rows = np.unique(group, return_index=True)
    trial_keys = trials[list(keys.values())].iloc[first_rows].to_numpy(object)
    positions = np.array([position_of.get(_key(cells, prefixes, "."), -1) for cells in trial_keys], np.intp)
    missing = [place for place in np.unique(group[is_needed]) if positions[place] < 0]
    if missing:
        shown = "; ".join(_described(keys, trial_keys[place]) for place in missing[:6])
        more = f"; and {len(missing) - 6:,} more" if len(missing) > 6 else ""
        raise OptionError(
            f"{sheet.path} has no row for {shown}{more}. Add the rows, or leave out those trials with ",
            named("where"),
            ".",
        )
    return positions[group]


def _key(cells: Any, prefixes: list[str], decimal: str | None) -> tuple[Any, ...]:
    return tuple(_comparable(tidy(cell), prefix, decimal) for cell, prefix in zip(cells, prefixes, strict=True))


def _comparable(cell: Any, prefix: str, decimal: str | None) -> Any:
    """A spreadsheet turns 01 into 1, so numbers are compared as numbers. Labels are compared as everywhere."""
    if isinstance(cell, str):
        cell = cell.removeprefix(prefix)
    if str(cell).isdecimal() and len(str(cell)) < 100:  # however long an identifier is, every digit counts
        return int(cell)
    number = to_number(cell, decimal)
    if number is None or np.isnan(number):
        return without_case(cell)
    return float(f"{number:.{_DIGITS}g}")


def _described(keys: dict[str, str], cells: Any) -> str:
    return " with ".join(f"{name} {listing([tidy(cell)])}" for name, cell in zip(keys, cells, strict=True))
