"""Stack a column's cells over the files, and decide whether they are numbers or labels."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from cuewise._core.errors import Message, Option, OptionError
from cuewise._core.typing import Bools, Floats
from cuewise._table.numerals import AMBIGUOUS, BLANK, NUMBER, to_number
from cuewise._table.suspects import IDENTIFIER
from cuewise.trials._sheet import EXACT_INTEGER_LIMIT, Sheet, distinct, is_numbers, name_key

# How a column is converted:
#   "text"     It is labels.
#   "numeric"  It is numbers, and any text is an error.
#   "any"      It is numbers if every cell is one, and otherwise labels.
#   "guess"    Like "any", but text is an error if the column is mostly numbers.
Rule: TypeAlias = Literal["text", "numeric", "any", "guess"]

_MOSTLY = 0.8
_JSON_VALUE = re.compile(r'\{\s*".*\}|\[\s*["{].*\]', re.DOTALL)
CODE = re.compile(r"0\d+|\d{16,}")  # as a number, it would lose its leading zeros or its last digits


def convert(sheets: list[Sheet], name: str, rule: Rule, missed: set[str]) -> pd.Series:
    """Stack one column over the files, as numbers or as labels.

    The words in `missed` may stand among numbers, and are kept.
    """
    parts = [sheet.column(name) for sheet in sheets]
    if rule != "text" and all(is_numbers(values) for values in parts):
        return _as_numbers(np.concatenate(parts))
    if rule in ("any", "guess") and (factor := _as_factor(sheets, name, parts)) is not None:
        return factor

    column = _StackedColumn(sheets, name, parts)
    if rule != "numeric" and IDENTIFIER.fullmatch(name):
        # Among observers' names, "NA" is somebody's initials and no blank.
        rule = "any" if all(map(str.isdecimal, column.texts)) else "text"
    if rule == "guess" and any(map(_JSON_VALUE.fullmatch, column.texts)):
        rule = "any"  # a survey's answers are no slip of the hand
    order = _shared_order(parts)
    has_codes = any(map(CODE.fullmatch, column.texts))
    is_labels = rule == "text" or has_codes or order is not None
    if rule == "numeric" or not is_labels:
        numbers = _try_numbers(column, rule, missed)
        if numbers is not None:
            return numbers

    if order is None:
        return column.as_text()
    return pd.Series(pd.Categorical(column.labels(), order, ordered=True))


class _StackedColumn:
    """One column of every file. Each file's different cells are examined once, and the results spread to its rows."""

    def __init__(self, sheets: list[Sheet], name: str, parts: list[pd.Series]) -> None:
        self.sheets = sheets
        self.name = name
        self._parts = [distinct(values) for values in parts]
        self.texts: set[str] = set()  # the cells that are stored as text, and are not blank
        for part in self._parts:
            self.texts.update(cell for cell in part.cells if isinstance(cell, str) and cell.casefold() not in BLANK)

    def labels(self) -> np.ndarray:
        return self.map(label_of, object)

    def as_text(self) -> pd.Series:
        """Give the labels in pandas' own type for text. Each different one is converted once."""
        labels = pd.Series(np.array([label_of(cell) for part in self._parts for cell in part.cells], object))
        starts = np.cumsum([0, *(len(part.cells) for part in self._parts)])
        places = np.concatenate([part.codes + start for part, start in zip(self._parts, starts, strict=False)])
        return pd.Series(labels.array.take(places), dtype=labels.dtype, copy=False)

    def numbers(self) -> tuple[Floats, Bools]:
        """Give each row's number, with NaN for a blank and for text, and say which rows are text."""
        numbers, is_text = [], []
        for sheet, part in zip(self.sheets, self._parts, strict=True):
            parsed = [to_number(cell, sheet.decimal) for cell in part.cells]
            numbers.append(parsed)
            is_text.append([number is None for number in parsed])
        return self._spread(numbers, float), self._spread(is_text, bool)

    def map(self, function: Callable[[Any], Any], dtype: type) -> np.ndarray:
        """Give a function of each row's cell."""
        return self._spread((list(map(function, part.cells)) for part in self._parts), dtype)

    def _spread(self, values_by_file: Iterable[list[Any]], dtype: type) -> np.ndarray:
        pairs = zip(values_by_file, self._parts, strict=True)
        return np.concatenate([np.array(values, dtype)[part.codes] for values, part in pairs])

    def locate(self, position: int) -> tuple[Sheet, int]:
        """Give the file that a row of the stack came from, and the row's position there."""
        for sheet in self.sheets:
            if position < len(sheet.cells):
                break
            position -= len(sheet.cells)
        return sheet, position


def _try_numbers(column: _StackedColumn, rule: Rule, missed: set[str]) -> pd.Series | None:
    """Give a column as numbers, or None if it is labels. Text that the `rule` does not allow is an error."""
    numbers, is_text = column.numbers()
    n_numbers = int(np.count_nonzero(~np.isnan(numbers)))
    may_be_numeric = rule == "numeric" or n_numbers > 0
    if not is_text.any():
        # Words such as "NA" are blanks among numbers, but a column of nothing else holds labels.
        if may_be_numeric or not column.texts:
            return _as_numbers(numbers)
        return None

    is_missed = is_text & column.map(missed.__contains__, bool)
    is_stray_text = is_text & ~is_missed
    if not is_stray_text.any():
        if may_be_numeric:
            return pd.Series(np.where(is_missed, column.labels(), numbers.astype(object)))
        return None

    if rule == "numeric" or (rule == "guess" and _is_mostly_numbers(column, n_numbers, is_stray_text)):
        raise _stray_text_error(column, int(is_stray_text.argmax()), was_guessed=rule == "guess")
    return None


def _is_mostly_numbers(column: _StackedColumn, n_numbers: int, is_stray_text: Bools) -> bool:
    """A cell like "1,234" counts as a number here, since it is text only for want of a known decimal mark."""
    is_ambiguous = column.map(lambda cell: bool(AMBIGUOUS.fullmatch(str(cell))), bool)
    n_likely_numbers = n_numbers + (is_ambiguous & is_stray_text).sum()
    n_filled = n_numbers + is_stray_text.sum()
    return n_likely_numbers >= _MOSTLY * n_filled


def _as_numbers(numbers: Floats) -> pd.Series:
    """Give integers if every number is whole and none is blank."""
    if numbers.dtype.kind in "iu" or _are_whole(numbers):
        return pd.Series(numbers.astype(np.int64), copy=False)
    return pd.Series(numbers, copy=False)


def _are_whole(numbers: Floats) -> bool:
    are_exact = (np.abs(numbers) < EXACT_INTEGER_LIMIT).all()
    return bool(are_exact and (numbers == np.rint(numbers)).all())


def _as_factor(sheets: list[Sheet], name: str, parts: list[pd.Series]) -> pd.Series | None:
    """Keep a factor as one if plain values would mean something else: if its levels are numbers, or are not sorted."""
    if not all(name_key(name) in sheet.factors for sheet in sheets):
        return None
    column = _StackedColumn(sheets, name, parts)
    labels = column.labels()
    used = set(labels) - {None}
    declared = dict.fromkeys(label_of(level) for sheet in sheets for level in sheet.factors[name_key(name)])
    levels = [level for level in declared if level in used and level is not None]
    if len(levels) < len(used):
        return None

    numbers = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce")
    are_numbers = numbers.notna().all() and numbers.is_unique and not any(map(CODE.fullmatch, levels))
    if levels == sorted(levels) and not are_numbers:
        return None
    factor = pd.Categorical(labels, levels)
    return pd.Series(factor.rename_categories(numbers.tolist()) if are_numbers else factor)


def _shared_order(parts: list[pd.Series]) -> list[str] | None:
    """Give the levels of an ordered factor, if every file has the same."""
    first = parts[0]
    for values in parts:
        if is_numbers(values) or not values.cat.ordered or values.dtype != first.dtype:
            return None
    levels = [label_of(category) for category in first.cat.categories]
    return list(dict.fromkeys(level for level in levels if level))


def label_of(cell: Any) -> str | None:
    text = str(cell)
    return None if text.casefold() in BLANK else text


def _stray_text_error(column: _StackedColumn, position: int, *, was_guessed: bool) -> OptionError:
    sheet, position = column.locate(position)
    text = sheet.cells[column.name].iloc[position]
    place = f"{sheet.place(position)}: column {column.name!r} has {text[:60]!r}"
    is_number_with_some_mark = any(pattern.fullmatch(text) for pattern in NUMBER.values())
    if is_number_with_some_mark:
        return OptionError(
            f"{place}, and the file's decimal mark is unclear or mixed. Use one mark, and name it with ",
            Option("decimal"),
            ".",
        )
    hint = Message(" If the column holds labels, list it in ", Option("text"), ".") if was_guessed else ""
    return OptionError(
        f"{place} where a number should be. Correct it, leave it blank, or list it in ", Option("missed"), ".", hint
    )
