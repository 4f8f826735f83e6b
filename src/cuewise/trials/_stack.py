"""Stack a wide table, which has a column for each condition or level, so that each of those cells gets a row."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from cuewise._core.errors import OptionError, named
from cuewise._table import as_list, listing, unknown
from cuewise._table.numerals import to_number
from cuewise.trials._patterns import Pattern
from cuewise.trials._sheet import Sheet, end_to_end, name_key, name_keys, refuse_too_many, repeated

Level: TypeAlias = tuple[str, ...]  # a wide column's value in each of the new columns of labels


class Stack(NamedTuple):
    """Which wide columns go into each new column of values: those that fit a pattern, or those that are listed."""

    sources: dict[str, Pattern | list[str]]
    labels: list[str]  # the new columns that say which wide column a row came from

    @classmethod
    def of(cls, stack: Any) -> Self:
        example = 'as in {"rt": "rt_{cue}"} or {"rt": {"cue": ["A", "V"]}}'
        if not isinstance(stack, Mapping) or not stack:
            raise OptionError(named("stack"), f" must say which columns go into each new one, {example}.")
        sources: dict[str, Pattern | list[str]] = {}
        labels = []
        for name, source in stack.items():
            if isinstance(source, Mapping) and len(source) == 1:
                ((label, columns),) = source.items()
                sources[name] = [str(column) for column in as_list(columns)]
                labels.append([label])
            elif isinstance(source, str):
                sources[name] = pattern = Pattern("stack", source)
                labels.append(pattern.fields)
            else:
                raise OptionError(named("stack"), f" needs a pattern or one list of columns for {name!r}, {example}.")
        if any(set(own) != set(labels[0]) for own in labels) or not name_keys(sources).isdisjoint(name_keys(labels[0])):
            raise OptionError("In ", named("stack"), ", all need the same fields, named unlike the new columns.")
        return cls(sources, labels[0])

    @property
    def listed(self) -> list[str]:
        return [name for source in self.sources.values() if isinstance(source, list) for name in source]

    def stacked(self, sheet: Sheet) -> Sheet:
        """Each wide row gives a run of rows, in the order of its columns. A blank cell stays, as a blank."""
        wide = {name: self._columns(sheet, name) for name in self.sources}
        levels = list(dict.fromkeys(level for columns in wide.values() for level in columns))
        used = {column for columns in wide.values() for column in columns.values()}
        for column in used:
            if f"{column} (2)" in sheet.cells:
                raise ValueError(
                    f"{sheet.path} has several columns called {column!r} to stack. Give each its own name."
                )
        others = [name for name in sheet.cells if name not in used]
        for name in [*self.labels, *wide]:
            if name_key(name) in name_keys(others):
                raise OptionError(named("stack"), f" would replace the column {name!r}. Choose another name.")
        n_rows, n_levels = len(sheet.cells), len(levels)
        refuse_too_many(sheet.path, n_rows * n_levels, len(others) + len(wide))

        row, level_of_rows = np.divmod(np.arange(n_rows * n_levels), n_levels)
        new = {
            name: repeated([_as_cell(own[place]) for own in levels], level_of_rows)
            for place, name in enumerate(self.labels)
        }
        for name, columns in wide.items():
            by_level = end_to_end([sheet.column(columns.get(level, "")) for level in levels])
            new[name] = by_level[level_of_rows * n_rows + row]
        cells: pd.DataFrame = sheet.cells[others].iloc[row]
        return sheet._replace(cells=cells).with_columns(new)

    def _columns(self, sheet: Sheet, name: str) -> dict[Level, str]:
        source = self.sources[name]
        found: dict[Level, str] = {}
        if isinstance(source, list):
            for listed in source:
                if (column := sheet.find(listed)) is None:
                    raise unknown("column", listed, sheet.cells, f" to stack in {sheet.path}")
                found[listed,] = column
            return found

        # A pattern that is only a field would fit every column, so it takes those whose names are numbers.
        is_bare = source.text == f"{{{self.labels[0]}}}"
        for column in sheet.cells:
            if is_bare and not _is_number(column):
                continue
            if (values := source.values(column)) is not None:
                level = tuple(values[label] for label in self.labels)
                if found.setdefault(level, column) != column:
                    raise OptionError("In ", named("stack"), f", {found[level]!r} and {column!r} have the same fields.")
        if not found:
            problem = f", no column of {sheet.path} fits {source.text!r}. They are {listing(sheet.cells)}."
            raise OptionError("In ", named("stack"), problem)
        return found


def _as_cell(label: str) -> str | float:
    """A name such as 0,125 has a decimal mark, whether or not the cells below it show one."""
    has_one_mark = label.count(",") + label.count(".") == 1
    number = to_number(label.replace(",", "."), ".") if has_one_mark and _is_number(label) else None
    return label if number is None else number


def _is_number(name: str) -> bool:
    return any(map(str.isdigit, name)) and to_number(name.replace(",", "."), ".") is not None
