"""Numbers as people type them, in a file or on the command line."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

BLANK = {"", "null", "nan"}
# Among numbers these are blanks too. Among labels they may be somebody's initials, or a condition.
BLANK_NUMBER = BLANK | {"na", "n/a", "#n/a", "<na>", "none", "undefined", "[]", "-", "--", "."}
_WORDS = {"true": 1.0, "false": 0.0} | {
    f"{sign}{word}": float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity")
}

AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_PAIR = re.compile(r"[1-9]\d?,[1-9]\d?")
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_TYPOGRAPHY = str.maketrans({"−": "-", "\u202f": " ", "’": "'"})


def decimal_mark(columns: Iterable[Iterable[Any]], separator: str | None) -> str | None:
    """Take each column's distinct cells, and let the numbers that can be read only one way vote.

    "1,234" and "1.234" can be read both ways. "1,2" may be a list of cues, so a column with no better decimal comma
    never makes another column's points into thousands marks.
    """
    votes, doubtful, weak_votes, n_listed = Counter[str](), set(), 0, 0
    for cells in map(set, columns):
        marked = [cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)]
        doubtful |= {cell[-4] for cell in marked if AMBIGUOUS.fullmatch(cell)}
        clear = [cell.translate(_TYPOGRAPHY) for cell in marked if not AMBIGUOUS.fullmatch(cell)]
        if 0 < len(marked) <= 10 and all(map(_PAIR.fullmatch, marked)):
            weak_votes += len(marked)
            n_listed += len(marked) * all(part in cells for cell in marked for part in cell.split(","))
        else:
            votes.update(mark for mark, number in NUMBER.items() for cell in clear if number.fullmatch(cell))
    if "." in doubtful and weak_votes and not votes:
        return "." if separator == "," or (n_listed == weak_votes and separator != ";") else None
    votes[","] += weak_votes - n_listed * (separator == "," or votes["."] > 0)
    if votes["."] != votes[","]:
        mark = votes.most_common(1)[0][0]
        return (
            "." if separator == "," and "." in doubtful else mark
        )  # between commas, a point hardly ever groups digits
    return "." if "," not in doubtful else "," if doubtful == {","} and separator == ";" else None


def to_number(cell: Any, decimal: str | None) -> float | None:
    """Give None for text."""
    if not isinstance(cell, str):
        return float(cell)
    if (key := cell.casefold()) in BLANK_NUMBER or key in _WORDS:
        return _WORDS.get(key, np.nan)
    if cell[0] == "[" and cell[-1] == "]":  # PsychoPy's list of one number
        cell, decimal = cell[1:-1].strip(), None if "," in cell else "."
    cell = cell if cell.isascii() else cell.translate(_TYPOGRAPHY)
    if not NUMBER[decimal or "."].fullmatch(cell) or (decimal is None and AMBIGUOUS.fullmatch(cell)):
        return None
    return float(cell.translate(_TO_PYTHON[decimal or "."]))
