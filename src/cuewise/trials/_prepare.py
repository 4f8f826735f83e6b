"""Go from the files' cells to one table of trials.

The steps are: stack, recode, select, convert, join and derive. Rows are selected before their cells are converted,
since the others may be no trials at all. A column that a later step makes is recoded and selected on once it is there.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools
from cuewise._table import as_list, listing, unknown
from cuewise.trials import _join, _recode
from cuewise.trials._derive import columns_used, with_derived
from cuewise.trials._files import Source, find_files
from cuewise.trials._gather import gather
from cuewise.trials._paths import short_names
from cuewise.trials._selection import selected, with_other_trials
from cuewise.trials._sheet import Options, Sheet, as_cells, name_key, name_keys, tidy
from cuewise.trials._stack import Stack
from cuewise.trials._values import Rule, convert


class Recipe(NamedTuple):
    """The options of `read_trials`."""

    columns: Sequence[str] | None = None
    where: Mapping[str, Any] | None = None
    numeric: Sequence[str] | None = None
    text: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | Sequence[str] | None = None
    variable: str | None = None
    names: Sequence[str] | None = None
    missed: Any = ()
    fields: str | None = None
    join: Any = None
    derive: Mapping[str, str] | None = None
    recode: Mapping[str, Mapping[Any, Any]] | None = None
    stack: Mapping[str, Any] | None = None


class Prepared(NamedTuple):
    table: pd.DataFrame
    is_selected: Bools
    n_read: int  # rows, before any was left out
    file_names: list[str]  # as the last column has them
    path_columns: list[str]
    joined_files: list[Path]
    keys: list[list[str]]  # of each join
    skipped: dict[Path, list[str]]

    def trials(self) -> pd.DataFrame:
        return self.table if self.is_selected.all() else self.table[self.is_selected].reset_index(drop=True)


def prepare(source: Source, recipe: Recipe, response: str | None = None) -> Prepared:
    """Most rows that `where` leaves out are dropped. Those with a `response` like the others' are trials, and stay."""
    preparation = _Preparation(recipe)
    joins = _join.sources(recipe.join)
    paths = find_files(source, apart_from=[one for one in joins if isinstance(one, Path)])
    sheets, file_column, path_columns = gather(paths, preparation.options, recipe.fields, preparation.stack)
    joined_sheets = [_join.read(one, preparation.options).respelt(preparation.options.asked, {}) for one in joins]
    preparation.require_columns(sheets, joined_sheets)

    n_read = sum(len(sheet.cells) for sheet in sheets)
    skipped: dict[Path, list[str]] = {}
    for sheet in [*sheets, *joined_sheets]:
        for path in sheet.paths:
            skipped[path] = list(dict.fromkeys([*skipped.get(path, []), *sheet.skipped]))

    table, is_selected = preparation.own_columns(sheets, file_column, response)
    keys = []
    for sheet in joined_sheets:
        own_keys = _join.shared_columns(table, sheet)
        table = preparation.joined(table, sheet, own_keys, is_selected)
        is_selected = preparation.selected_on_new_columns(table, is_selected)
        keys.append(list(own_keys.values()))
    table = preparation.derived(table)
    is_selected = preparation.selected_on_new_columns(table, is_selected)
    table = table[[*table.columns.drop(file_column), file_column]]
    return Prepared(
        table,
        is_selected,
        n_read,
        short_names(paths),
        path_columns,
        [sheet.path for sheet in joined_sheets],
        keys,
        skipped,
    )


class _Preparation:
    """Each entry of `where` and `recode` is used up by the first step that has its column."""

    def __init__(self, recipe: Recipe) -> None:
        checks.one_of("decimal", recipe.decimal, (None, ".", ","))
        self._recipe = recipe
        self._derive = {} if recipe.derive is None else recipe.derive
        self._inputs = columns_used(self._derive)
        self._recode = dict(_recode.checked({} if recipe.recode is None else recipe.recode))
        if not isinstance(recipe.where, Mapping | None):
            raise OptionError(named("where"), ' must map columns to values, as in {"phase": "test"}.')
        self._where = dict(recipe.where or {})
        self._missed = {str(tidy(word)) for word in as_list(recipe.missed)}
        self.stack = None if recipe.stack is None else Stack.of(recipe.stack)

        numeric, text = _names(recipe.numeric), _names(recipe.text)
        self._numeric_keys, self._text_keys = name_keys(numeric), name_keys(text)
        named_columns = [*_names(recipe.columns), *self._where, *numeric, *text, *self._recode]
        # Whoever names no column expects all to be checked, even if an expression happens to name some.
        self._checks_all = not _names(recipe.columns)
        self._asked: dict[str, str] = {}  # each name's first spelling, by its key
        for name in map(str, [*named_columns, *self._inputs]):
            self._asked.setdefault(name_key(name), name)
        in_files = [name for key, name in self._asked.items() if key != "file"]
        self.options = Options(
            asked=in_files + (self.stack.listed if self.stack else []),
            text=text,
            names=_checked_names(recipe.names),
            decimal=recipe.decimal,
            encoding=recipe.encoding,
            sheet=recipe.sheet if isinstance(recipe.sheet, str | None) else _names(recipe.sheet),
            variable=recipe.variable,
            is_wide=self.stack is not None,
        )

    def require_columns(self, sheets: list[Sheet], joined_sheets: list[Sheet]) -> None:
        """A column that was asked for, and that no file has and no step makes, is an error."""
        present = list(dict.fromkeys(name for sheet in [*sheets, *joined_sheets] for name in sheet.cells))
        present += self._derive
        present_keys = name_keys(present)
        for key, name in self._asked.items():
            if key not in present_keys:
                is_one_file = len(sheets) == len(sheets[0].paths) == 1
                raise unknown("column", name, present, f" in {sheets[0].path if is_one_file else 'any of the files'}")

    def own_columns(self, sheets: list[Sheet], file_column: str, response: str | None) -> tuple[pd.DataFrame, Bools]:
        """Give the files' columns as one table, and mark the selected rows. The list of `sheets` is used up."""
        present = list(dict.fromkeys(name for sheet in sheets for name in sheet.cells))
        for name, codes in _taken(self._recode, present).items():
            sheets[:] = _recode.recoded(sheets, name, codes)
        every_row = [np.ones(len(sheet.cells), bool) for sheet in sheets]
        is_kept = is_selected = selected(sheets, _taken(self._where, present), every_row)
        if response is not None:
            # Until the response is made, it cannot tell trials from other rows.
            is_kept = every_row
            if response in present:
                is_kept = with_other_trials(sheets, is_selected, response, as_list(self._recipe.missed))
        sheets[:] = [sheet.only(rows) for sheet, rows in zip(sheets, is_kept, strict=True)]

        # jsPsych writes every kind of trial into the same columns, so there text among numbers is no slip.
        checks_all = self._checks_all and "trial_type" not in present
        converted = {}
        for name in present:
            rule = "text" if name == file_column else self._rule(name, checks_all)
            converted[name] = convert(sheets, name, rule, self._missed)
        sheets.clear()
        is_selected_row = np.concatenate([rows[kept] for rows, kept in zip(is_selected, is_kept, strict=True)])
        return pd.DataFrame(converted, copy=False), is_selected_row

    def _rule(self, name: str, checks_all: bool) -> Rule:
        if name_key(name) in self._text_keys:
            return "text"
        if name_key(name) in self._numeric_keys:
            return "numeric"
        is_checked = checks_all or name_key(name) in self._asked
        return "guess" if is_checked and self._recipe.numeric is None else "any"

    def joined(self, table: pd.DataFrame, sheet: Sheet, keys: dict[str, str], is_selected: Bools) -> pd.DataFrame:
        rows = _join.matching_rows(table, sheet, keys, is_selected)
        # BIDS's own name for a key is kept beside the path's.
        in_trials = name_keys(table.columns)
        new = [name for name in sheet.cells if name_key(name) not in in_trials]
        for name, codes in _taken(self._recode, new).items():
            (sheet,) = _recode.recoded([sheet], name, codes)
        added = {name: convert([sheet], name, self._rule(name, self._checks_all), set()) for name in new}
        added_rows = pd.DataFrame(added, index=range(len(sheet.cells))).reindex(rows).set_axis(table.index)
        return pd.concat([table, added_rows], axis=1)

    def derived(self, table: pd.DataFrame) -> pd.DataFrame:
        table = with_derived(table, self._derive)
        for name, codes in _taken(self._recode, list(self._derive)).items():
            sheets = _recode.recoded([_as_sheet(table, [name])], name, codes)
            table[name] = convert(sheets, name, self._rule(name, checks_all=False), self._missed)
        return table.rename(columns={name: self._asked.get(name_key(name), name) for name in self._derive})

    def selected_on_new_columns(self, table: pd.DataFrame, among: Bools) -> Bools:
        where = _taken(self._where, list(table.columns))
        return selected([_as_sheet(table, list(where))], where, [among])[0]


def _names(given: Any) -> list[str]:
    return [] if given is None else [str(name) for name in as_list(given)]


def _taken(by_column: dict[str, Any], present: list[str]) -> dict[str, Any]:
    """Remove the entries whose columns are present, and give them with those columns' own spelling."""
    spellings = {name_key(name): name for name in present} | {name: name for name in present}
    found = {name: spellings.get(name, spellings.get(name_key(name))) for name in by_column}
    return {column: by_column.pop(name) for name, column in found.items() if column is not None}


def _as_sheet(table: pd.DataFrame, names: list[str]) -> Sheet:
    cells = pd.DataFrame({name: as_cells(table[name]) for name in names}, index=range(1, len(table) + 1))
    return Sheet(Path("the trials"), cells)


def _checked_names(names: Sequence[str] | None) -> list[str] | None:
    if names is None:
        return None
    given = _names(names)
    n_distinct = len(name_keys(given) - {""})
    if not given or n_distinct < len(given):
        raise OptionError(named("names"), f" must give each column a name of its own; got {listing(given)}.")
    return given
