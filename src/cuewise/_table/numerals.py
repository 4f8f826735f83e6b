"""Read numbers as people type them, in a file or on the command line.

The decimal mark is a point or a comma. Thousands may be grouped by the other mark, a space or an apostrophe.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

SPACE_BAR = " "  # as jsPsych records that key
BLANK = {"", "null", "nan"}
# Among numbers these are blanks too. Among labels they may be somebody's initials, or a condition.
BLANK_NUMBER = BLANK | {SPACE_BAR, "na", "n/a", "#n/a", "<na>", "none", "undefined", "[]", "-", "--", "."}
_WORDS = {
    "true": 1.0,
    "false": 0.0,
    **dict.fromkeys(["inf", "+inf", "infinity", "+infinity"], np.inf),
    **dict.fromkeys(["-inf", "-infinity"], -np.inf),
}


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped_digits = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+"
    whole_part_first = rf"(?:\d+|{grouped_digits})(?:[{decimal}]\d*)?"
    fraction_alone = rf"[{decimal}]\d+"
    exponent = r"[eE][+-]?\d+"
    return re.compile(rf"[+-]?(?:{whole_part_first}|{fraction_alone})(?:{exponent})?")


NUMBER = {".": _number_pattern(".", thousands=","), ",": _number_pattern(",", thousands=".")}  # by decimal mark
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # like "1,234" and "1.234", which either mark can read
_PAIR = re.compile(r"[1-9]\d?,[1-9]\d?")  # like "1,2", which may be a list of cues
_MOST_PAIRS = 10  # different ones, in a column that could hold lists
_ENOUGH_VOTES = 5

_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_TO_ASCII = str.maketrans({"−": "-", "\u202f": " ", "’": "'"})


@dataclass
class _Evidence:
    """What a file's cells say of its decimal mark. Each different cell of a column counts once."""

    n_points: int = 0  # cells that are numbers with a decimal point
    n_commas: int = 0
    n_pairs: int = 0  # cells in columns whose only marked cells are like "1,2"
    n_lists: int = 0  # those of the pairs whose column also holds every part alone, as "1" and "2"
    ambiguous_marks: set[str] = field(default_factory=set)  # the marks in cells like "1,234"
    grouping_marks: set[str] = field(default_factory=set)  # those that surely group digits, as in "1,234.5"

    def add_column(self, cells: set[Any]) -> None:
        marked = [cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)]
        if 0 < len(marked) <= _MOST_PAIRS and all(map(_PAIR.fullmatch, marked)):
            self.n_pairs += len(marked)
            parts = {part for cell in marked for part in cell.split(",")}
            if parts <= cells:
                self.n_lists += len(marked)
            return

        for cell in marked:
            if AMBIGUOUS.fullmatch(cell):
                self.ambiguous_marks.add(cell[-4])  # which three digits follow
                continue
            plain = cell.translate(_TO_ASCII)
            if NUMBER["."].fullmatch(plain):
                self.n_points += 1
                self.grouping_marks.update(set(plain) & {","})
            if NUMBER[","].fullmatch(plain):
                self.n_commas += 1
                self.grouping_marks.update(set(plain) & {"."})

    def may_group_digits(self, mark: str, n_votes: int, separator: str | None) -> bool:
        """Say whether `n_votes` for the other mark are enough to read 75,125 or 75.125 as thousands.

        A few may be no measurements, but a version's number or the like. Semicolons go with decimal commas.
        """
        if mark not in self.ambiguous_marks or mark in self.grouping_marks:
            return True
        if separator in (",", ";"):
            return mark == ("," if separator == "," else ".")
        return n_votes >= _ENOUGH_VOTES


def decimal_mark(columns: Iterable[Iterable[Any]], separator: str | None) -> str | None:
    """Find a file's decimal mark from each column's cells, or give None if they do not reveal it.

    The numbers that can be read only one way vote. `separator` is what separates the cells, if the file is text.
    """
    evidence = _Evidence()
    for cells in columns:
        evidence.add_column(set(cells))
    has_ambiguous_point = "." in evidence.ambiguous_marks
    has_ambiguous_comma = "," in evidence.ambiguous_marks

    # "1,2" may be a list of cues, so with no better decimal comma it never makes other cells' points thousands marks.
    has_only_pairs = evidence.n_pairs and not (evidence.n_points or evidence.n_commas)
    if has_ambiguous_point and has_only_pairs:
        are_lists = evidence.n_lists == evidence.n_pairs and separator != ";"
        return "." if separator == "," or are_lists else None

    point_votes = evidence.n_points
    comma_votes = evidence.n_commas + evidence.n_pairs
    if separator == "," or point_votes:
        comma_votes -= evidence.n_lists
    if point_votes > comma_votes:
        return "." if evidence.may_group_digits(",", point_votes, separator) else None
    if comma_votes > point_votes:
        # Between commas, a point hardly ever groups digits.
        if separator == "," and has_ambiguous_point:
            return "."
        return "," if evidence.may_group_digits(".", comma_votes, separator) else None

    if not has_ambiguous_comma:
        return "."
    if separator == ";" and not has_ambiguous_point:
        return ","
    return None


def to_number(cell: Any, decimal: str | None) -> float | None:
    """Give a cell's number, NaN for a blank, or None for text. With no `decimal` mark, "1,234" and "1.234" are text."""
    if not isinstance(cell, str):
        return float(cell)
    word = cell.casefold()
    if word in BLANK_NUMBER:
        return np.nan
    if word in _WORDS:
        return _WORDS[word]

    if cell[0] == "[" and cell[-1] == "]":  # PsychoPy's list of one number
        decimal = None if "," in cell else "."
        cell = cell[1:-1].strip()
    if not cell.isascii():
        cell = cell.translate(_TO_ASCII)
    if decimal is None and AMBIGUOUS.fullmatch(cell):
        return None
    mark = decimal or "."
    if not NUMBER[mark].fullmatch(cell):
        return None
    return float(cell.translate(_TO_PYTHON[mark]))
