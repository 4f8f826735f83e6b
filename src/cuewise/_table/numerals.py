"""Numbers as people type them, in a file or on the command line."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

BLANK = {"", "null", "nan"}
# Among numbers these are blanks too. Among labels they may be somebody's initials, or a condition.
BLANK_NUMBER = BLANK | {"na", "n/a", "#n/a", "<na>", "none", "undefined", "[]", "-", "--", "."}
TRUTH = {"true": 1.0, "false": 0.0}

AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans({"−": "-", "\u202f": " ", "’": "'"})


def decimal_mark(cells: pd.DataFrame, separator: str | None) -> str | None:
    """Let the numbers that can be read only one way vote. "1,234" and "1.234" can be read both ways."""
    votes, doubtful = Counter[str](), set()
    for cell in pd.unique(cells.to_numpy().ravel()):
        if isinstance(cell, str) and ("." in cell or "," in cell):
            if AMBIGUOUS.fullmatch(cell):
                doubtful.add(cell[-4])
            else:
                votes.update(mark for mark, number in NUMBER.items() if number.fullmatch(cell.translate(_TYPOGRAPHY)))
    if votes["."] != votes[","]:
        mark = votes.most_common(1)[0][0]
        # Between commas a dot is hardly ever a thousands mark, and a quoted "1,2" may be a list.
        return "." if separator == "," and "." in doubtful else mark
    return "." if "," not in doubtful else "," if doubtful == {","} and separator == ";" else None


def to_number(cell: Any, decimal: str | None) -> float | None:
    """Give None for text."""
    if not isinstance(cell, str):
        return float(cell)
    if (key := cell.casefold()) in BLANK_NUMBER or key in TRUTH:
        return TRUTH.get(key, np.nan)
    cell = cell.translate(_TYPOGRAPHY)
    if not NUMBER[decimal or "."].fullmatch(cell) or (decimal is None and AMBIGUOUS.fullmatch(cell)):
        return None
    return float(re.sub("[. ']", "", cell).replace(",", ".") if decimal == "," else re.sub("[, ']", "", cell))
