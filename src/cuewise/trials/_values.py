"""From cells to numbers, text and blanks."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import Message, Option, OptionError
from cuewise._core.typing import Bools, Floats
from cuewise._table.numerals import AMBIGUOUS, BLANK, BLANK_NUMBER, NUMBER, to_number
from cuewise._table.rounding import equal
from cuewise._table.suspects import IDENTIFIER
from cuewise.trials._sheet import Sheet, distinct, is_numbers, tidy

MOSTLY = 0.8

_CODE = re.compile(r"0\d+|\d{16,}")  # a number would lose its leading zeros, or its last digits


def matches(sheet: Sheet, name: str, wanted: Any) -> Bools:
    """Compare a column with a value, as text or as a number. A file without the column has blanks there."""
    text, (codes, cells) = str(tidy(wanted)), distinct(column(sheet, name))
    found = np.array([(_label(cell) or "") == text for cell in cells], bool)
    if text.casefold() not in BLANK_NUMBER and (number := to_number(text, ".")) is not None:
        found |= equal(np.array([to_number(cell, sheet.decimal) for cell in cells], float), number)
    return found[codes]


def convert(sheets: list[Sheet], name: str, rule: str, missed: set[str]) -> pd.Series:
    """Stack one column. The `rule` is "text", "numeric", "any", or "guess": numeric if it is mostly numbers.

    The words in `missed` may stand among numbers, and are kept.
    """
    parts = [column(sheet, name) for sheet in sheets]
    if rule != "text" and all(map(is_numbers, parts)):
        return _as_numbers(np.concatenate(parts))
    factored = [distinct(values) for values in parts]

    def stack(per_sheet: Iterable[list[Any]], dtype: type) -> np.ndarray:
        return np.concatenate([np.array(v, dtype)[codes] for v, (codes, _) in zip(per_sheet, factored, strict=True)])

    def as_labels() -> np.ndarray:
        return stack(([_label(cell) for cell in cells] for _, cells in factored), object)

    texts = {cell for _, cells in factored for cell in cells if isinstance(cell, str) and cell.casefold() not in BLANK}
    if IDENTIFIER.fullmatch(name) and rule != "numeric":
        rule = "any" if all(map(str.isdecimal, texts)) else "text"
    order = _shared_order(parts)
    has_codes = any(map(_CODE.fullmatch, texts))
    if rule == "numeric" or (rule != "text" and not has_codes and order is None):
        parsed = [
            [to_number(c, sheet.decimal) for c in cells] for sheet, (_, cells) in zip(sheets, factored, strict=True)
        ]
        numbers, is_text = stack(parsed, float), stack(([x is None for x in values] for values in parsed), bool)
        n_numbers = np.count_nonzero(~np.isnan(numbers))
        if not is_text.any() and (rule == "numeric" or n_numbers or not texts):
            return _as_numbers(numbers)
        is_word = is_text & stack(([cell in missed for cell in cells] for _, cells in factored), bool)
        if is_word.any() and (n_numbers or rule == "numeric") and (is_word == is_text).all():
            return pd.Series(np.where(is_word, as_labels(), numbers.astype(object)))
        is_text &= ~is_word
        is_doubtful = stack(([bool(AMBIGUOUS.fullmatch(str(cell))) for cell in cells] for _, cells in factored), bool)
        n_likely = n_numbers + (is_doubtful & is_text).sum()
        is_mostly = n_likely and n_likely >= MOSTLY * (n_numbers + is_text.sum())
        if is_text.any() and (rule == "numeric" or (rule == "guess" and is_mostly)):
            raise _complaint(sheets, name, int(is_text.argmax()), guessed=rule == "guess")
    return pd.Series(as_labels() if order is None else pd.Categorical(as_labels(), order, ordered=True))


def _as_numbers(numbers: Floats) -> pd.Series:
    is_whole = numbers.dtype.kind in "iu" or (
        bool((np.abs(numbers) < 2**53).all()) and (numbers == np.rint(numbers)).all()
    )
    return pd.Series(numbers.astype(np.int64) if is_whole else numbers, copy=False)


def _shared_order(parts: list[pd.Series]) -> list[str] | None:
    """Give the levels of an ordered factor, if every file has the same."""
    if any(is_numbers(values) or not values.cat.ordered or values.dtype != parts[0].dtype for values in parts):
        return None
    return list(dict.fromkeys(filter(None, map(_label, parts[0].cat.categories))))


def column(sheet: Sheet, name: str) -> pd.Series:
    return sheet.cells[name] if name in sheet.cells else pd.Series(np.nan, index=sheet.cells.index)


def _label(cell: Any) -> str | None:
    return None if str(cell).casefold() in BLANK else str(cell)


def _complaint(sheets: list[Sheet], name: str, position: int, *, guessed: bool) -> OptionError:
    for sheet in sheets:
        if position < len(sheet.cells):
            break
        position -= len(sheet.cells)
    value = sheet.cells[name].iloc[position]
    place = f"{sheet.path}, row {sheet.cells.index[position]}: column {name!r} has {value[:60]!r}"
    if any(number.fullmatch(value) for number in NUMBER.values()):
        return OptionError(
            f"{place}, and the file's decimal mark is unclear or mixed. Use one mark, and name it with ",
            Option("decimal"),
            ".",
        )
    or_labels = Message(" If the column holds labels, list it in ", Option("text"), ".") if guessed else ""
    return OptionError(
        f"{place} where a number should be. Correct it, leave it blank, or list it in ",
        Option("missed"),
        ".",
        or_labels,
    )
