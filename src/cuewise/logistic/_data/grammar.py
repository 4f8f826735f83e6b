"""Read a formula's text: its response or counts, its offsets and its groupings.

In "y ~ x + (1 + x | observer)", the response is y, the fixed terms are x, and the rest is a grouping, whose terms vary
between observers. The groupings are split off here, so that formulaic only ever sees plain sums of terms.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from cuewise._core.errors import OptionError, named
from cuewise._core.text import plural

_STRING = r"""(?P<string>'[^']*'|"[^"]*")"""
_NAME_IN_BACKTICKS = r"`(?P<name>[^`]*)`"
_FINAL_MINUS_ONE = r"\)\s*-\s*1\s*$"  # after a closing bracket
_DOT = r"(?<![\w.)])\.(?![\w.])"  # for all the other columns
_R_OPERATORS = {"^": "**", "%%": "%"}  # Python would read the first as a bitwise operator
_R_MEMBERSHIP = r"(?P<membership>%in%(?=\s*c\())"  # before anything else, it nests one term in another
_R_NEGATION = r"(?P<negation>!(?!=))"
_R_CONVERSION = r"(?<![\w.])as\.(?P<kind>factor|numeric)(?=\s*\()"  # whose first word Python keeps for itself


class GroupTerm(NamedTuple):
    """A grouping, such as (1 + x | observer)."""

    columns: list[str]  # that together name the groups
    terms: str  # that vary between the groups
    correlated: bool


class Counts(NamedTuple):
    """The expressions for a left side of counts."""

    successes: str
    trials: str


class ParsedFormula(NamedTuple):
    response: str | None  # a column of labels
    counts: Counts | None
    fixed_terms: str
    offset: str | None  # an expression
    groupings: list[GroupTerm]


class Placeholder(NamedTuple):
    """What a plain name from `with_plain_names` stands for."""

    column: str
    spelling: str  # as it was typed, with any backticks


def parse(formula: Any) -> ParsedFormula:
    """Split a formula into any left side, the population's terms, any offset, and the groupings."""
    sides = _split(formula, "~") if isinstance(formula, str) else []
    if len(sides) not in (1, 2) or not sides[-1]:
        raise OptionError(named("formula"), f' must be text such as "y ~ x + (1 + x | observer)"; got {formula!r}.')
    left_side = sides[0] if len(sides) == 2 else ""
    counts = _counts_in(left_side)
    response = None if counts else _column_in(left_side)

    # Terms are split at plus signs only, so "(1 | group) - 1" is spelt as its equal, "(1 | group) + 0".
    right_side = " + ".join(re.sub(_FINAL_MINUS_ONE, ") + 0", term) for term in _split(sides[-1], "+"))
    fixed_terms, offsets, groupings = [], [], []
    for term in _split(right_side, "+"):
        if found := _groupings_in(term):
            groupings += found
        elif arguments := _arguments_of("offset", term, 1):
            offsets.append(f"({arguments[0]})")
        else:
            fixed_terms.append(term)
    if any(_has_stray_bar(term) for term in fixed_terms):
        raise OptionError(named("formula"), " needs each grouping in brackets, between plus signs: x + (1 | group).")
    return ParsedFormula(
        response or None, counts, " + ".join(fixed_terms) or "1", " + ".join(offsets) or None, groupings
    )


def _counts_in(left_side: str) -> Counts | None:
    """Read lme4's cbind(successes, failures), brms's successes | trials(n), or a test of one trial: key == "f"."""
    if arguments := _arguments_of("cbind", left_side, 2):
        successes, failures = arguments
        total, *taken_off = _split(failures, "-")
        return Counts(successes, total if total and taken_off == [successes] else f"({successes}) + ({failures})")
    successes, *after_bar = _split(left_side, "|")
    if len(after_bar) == 1 and (arguments := _arguments_of("trials", after_bar[0], 1)):
        return Counts(successes, arguments[0])
    is_test = "==" in _masked(left_side) or "!=" in _masked(left_side)
    if arguments := [left_side] if is_test else _arguments_of("I", left_side, 1):
        return Counts(arguments[0], "1")
    return None


def _column_in(text: str) -> str:
    """Give the name of a column that is read as labels anyway, so that factor() about it changes nothing."""
    for function in ("factor", "as.factor", "C"):
        if arguments := _arguments_of(function, text, 1):
            return arguments[0].strip("`")
    return text.strip("`")


def _arguments_of(function: str, text: str, n_arguments: int) -> list[str]:
    """Give the arguments if the whole text is one call of this function, and otherwise none."""
    if not re.fullmatch(rf"{re.escape(function)}\s+\)", _masked(text)):
        return []
    arguments = _split(text[text.index("(") + 1 : -1], ",")
    if len(arguments) != n_arguments or not all(arguments):
        raise OptionError(named("formula"), f" has {text}, but {function}() takes {plural(n_arguments, 'argument')}.")
    return arguments


def _groupings_in(term: str) -> list[GroupTerm]:
    """Give the groupings that one term stands for, which are none if it is a fixed term."""
    if not (term.startswith("(") and term.endswith(")")):
        return []
    parts = _split(term[1:-1], "|")
    if len(parts) < 2:
        return []

    varying_terms, groups = parts[0], parts[-1]
    has_one_bar = len(parts) == 2
    has_double_bar = len(parts) == 3 and not parts[1]
    if not (has_one_bar or has_double_bar) or not varying_terms or not groups:
        raise OptionError(named("formula"), f" has {term}. Write a grouping as (1 + x | group) or (x || group).")

    # Nested groups, as in (1 | a/b), stand for (1 | a) + (1 | a:b).
    groupings = []
    columns: list[str] = []
    for nesting_level in _split(groups, "/"):
        columns = columns + [_column_in(name) for name in _split(nesting_level, ":")]
        groupings.append(GroupTerm(columns, varying_terms, correlated=has_one_bar))
    return groupings


def _has_stray_bar(term: str) -> bool:
    """Say whether a fixed term looks like a mistyped grouping. Inside a call, as in I(a | b), a bar means "or"."""
    may_be_call = "(" in term and not term.startswith("(")
    return not may_be_call and "|" in _masked(term, keep_brackets=True)


def _split(text: str, separator: str) -> list[str]:
    """Split at a character wherever it is outside quotes and brackets, and strip the pieces."""
    pieces = []
    start = 0
    for masked_piece in _masked(text).split(separator):
        stop = start + len(masked_piece)
        pieces.append(text[start:stop].strip())
        start = stop + 1
    return pieces


def _masked(text: str, *, keep_brackets: bool = False) -> str:
    """Put a space for each character that is in quotes or, unless `keep_brackets`, in brackets."""
    characters = []
    depth = 0
    open_quote = ""
    for character in text:
        if open_quote:
            if character == open_quote:
                open_quote = ""
        elif character in "`'\"":
            open_quote = character
        elif character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        is_hidden = open_quote or (depth != 0 and not keep_brackets)
        characters.append(" " if is_hidden else character)
    return "".join(characters)


def has_dot(terms: str) -> bool:
    return re.search(_DOT, _masked(terms, keep_brackets=True)) is not None


def with_dot_as(terms: str, columns: list[str]) -> str:
    """Put the sum of these columns for each dot."""
    if not columns:
        raise OptionError(named("formula"), ' has "." for all the other columns, and there are none.')
    total = " + ".join(quoted(name) for name in columns)
    return re.sub(
        f"{_STRING}|{_NAME_IN_BACKTICKS}|{_DOT}", lambda part: f"({total})" if part[0] == "." else part[0], terms
    )


def quoted(column: Any) -> str:
    """Write a column's name so that it can only be read as a name."""
    name = str(column)
    if "`" in name:
        raise ValueError(f"Column {name!r} has a backtick in its name, so no formula can hold it. Rename it.")
    return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else f"`{name}`"


def with_plain_names(terms: str, columns: Iterable[str]) -> tuple[str, dict[str, Placeholder]]:
    """Write ``^`` as a power, and put a plain name such as `_name0_` for each that is in backticks or has a dot.

    Give that text, and what each of the plain names stands for. Strings in quotes are left as they are.
    """
    placeholders: dict[str, Placeholder] = {}
    plain_names: dict[str, str] = {}  # by column

    def replacement(match: re.Match[str]) -> str:
        spelling = match[0]
        if match["string"]:
            return spelling
        if spelling in _R_OPERATORS:
            return _R_OPERATORS[spelling]
        if match["membership"]:
            return " in "
        if match["negation"]:
            raise OptionError(named("formula"), ' has "!". Write != for "not equal", or I(1 - x) for "not x".')
        if match["kind"]:
            return "factor" if match["kind"] == "factor" else "numeric"
        column = spelling if match["name"] is None else match["name"]
        if column not in plain_names:
            plain_name = f"_name{len(plain_names)}_"
            plain_names[column] = plain_name
            placeholders[plain_name] = Placeholder(column, spelling)
        return plain_names[column]

    patterns = [_STRING, _NAME_IN_BACKTICKS, _R_MEMBERSHIP, _R_NEGATION, _R_CONVERSION]
    dotted_names = [name for name in columns if "." in name and not _is_number(name)]
    if dotted_names:
        # A match may be neither part of a longer name nor a function that is called.
        patterns.append(rf"(?<![\w.])(?:{pattern_for_any(dotted_names)})(?![\w(])")
    patterns.append(pattern_for_any(_R_OPERATORS))
    return re.sub("|".join(patterns), replacement, terms), placeholders


def pattern_for_any(texts: Iterable[str]) -> str:
    """Give a regular expression that matches any of these texts, and the longest where one begins another."""
    longest_first = sorted(texts, key=len, reverse=True)
    return "|".join(re.escape(text) for text in longest_first)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+\d.]+", text))
