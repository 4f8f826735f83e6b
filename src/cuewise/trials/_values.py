"""From cells to numbers, text and blanks."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cuewise._core.errors import Message, Option, OptionError
from cuewise._core.typing import Bools
from cuewise._table.numerals import AMBIGUOUS, BLANK, BLANK_NUMBER, NUMBER, to_number
from cuewise.trials._layout import Sheet

MOSTLY = 0.8

_IDENTIFIER = re.compile(
    r"(?i)(observer|subject|subj|sub|participant|initials|name|id)[ _.]?(id|code|name|nr|no|number)?"
)
_CODE = re.compile(r"0\d+|\d{16,}")  # a number would lose its leading zeros, or its last digits


def tidy(cell: Any) -> Any:
    """Give stripped text, or a number that its file stored as one."""
    if isinstance(cell, str):
        return cell.strip().lstrip("\ufeff").replace("\xa0", " ")
    if cell is None or cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell if isinstance(cell, int | float) and not isinstance(cell, bool) else str(cell)


def matches(sheet: Sheet, name: str, wanted: list[Any]) -> Bools:
    """Compare a column with values, as text or as numbers. A file without the column has blanks there."""
    texts = {str(tidy(value)) for value in wanted}
    numbers = {to_number(text, ".") for text in texts if text.casefold() not in BLANK_NUMBER} - {None}
    cells = _cells(sheet, name)
    hits = [c for c in pd.unique(cells) if (_label(c) or "") in texts or to_number(c, sheet.decimal) in numbers]
    return cells.isin(hits).to_numpy()


def convert(sheets: list[Sheet], name: str, rule: str) -> pd.Series:
    """Stack one column. The `rule` is "text", "numeric", "any", or "guess": numeric if it is mostly numbers."""
    factored = [pd.factorize(_cells(sheet, name)) for sheet in sheets]

    def stack(per_sheet: Iterable[list[Any]], dtype: type) -> np.ndarray:
        return np.concatenate([np.array(v, dtype)[codes] for v, (codes, _) in zip(per_sheet, factored, strict=True)])

    texts = {cell for _, cells in factored for cell in cells if isinstance(cell, str) and cell.casefold() not in BLANK}
    if _IDENTIFIER.fullmatch(name) and rule != "numeric":
        rule = "any" if all(map(str.isdecimal, texts)) else "text"
    if rule in ("numeric", "guess") or (rule == "any" and not any(map(_CODE.fullmatch, texts))):
        parsed = [
            [to_number(c, sheet.decimal) for c in cells] for sheet, (_, cells) in zip(sheets, factored, strict=True)
        ]
        numbers, is_text = stack(parsed, float), stack(([x is None for x in values] for values in parsed), bool)
        n_numbers = np.count_nonzero(~np.isnan(numbers))
        is_doubtful = stack(
            ([isinstance(c, str) and bool(AMBIGUOUS.fullmatch(c)) for c in cells] for _, cells in factored), bool
        )
        looks_numeric = not any(map(_CODE.fullmatch, texts)) and (n_numbers > 0 or not texts or is_doubtful.any())
        is_mostly = n_numbers + (is_doubtful & is_text).sum() >= MOSTLY * (n_numbers + is_text.sum())
        if is_text.any() and (rule == "numeric" or (rule == "guess" and looks_numeric and is_mostly)):
            raise _complaint(sheets, name, int(is_text.argmax()), guessed=rule == "guess")
        if not is_text.any() and (rule == "numeric" or looks_numeric):
            is_whole = bool((np.abs(numbers) < 2**53).all()) and not (numbers % 1).any()
            return pd.Series(numbers.astype(np.int64) if is_whole else numbers)
    return pd.Series(stack(([_label(cell) for cell in cells] for _, cells in factored), object))


def _cells(sheet: Sheet, name: str) -> pd.Series:
    return sheet.cells[name] if name in sheet.cells else pd.Series("", index=sheet.cells.index, dtype=object)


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
    return OptionError(f"{place} where a number should be. Correct it or leave it blank.", or_labels)
