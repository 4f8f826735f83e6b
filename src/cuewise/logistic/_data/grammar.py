"""Read a formula's text: its response, its groupings, and spellings that would silently lose a term.

In "y ~ x + (1 + x | observer)", the response is y, the fixed terms are x, and the rest is a grouping, whose terms vary
between observers. The groupings are split off here, so that formulaic only ever sees plain sums of terms.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from cuewise._core.errors import OptionError, named

_Term = tuple[str, ...]  # the sorted names of a term's factors, as ("c", "x") for x:c

_STRING = r"""(?P<string>'[^']*'|"[^"]*")"""
_NAME_IN_BACKTICKS = r"`(?P<name>[^`]*)`"
_FINAL_MINUS_ONE = r"\)\s*-\s*1\s*$"  # after a closing bracket
_INTERCEPT_TERMS = {("0",), ("1",)}


class GroupTerm(NamedTuple):
    """A grouping, such as (1 + x | observer)."""

    columns: list[str]  # that together name the groups
    terms: str  # that vary between the groups
    correlated: bool


class ParsedFormula(NamedTuple):
    response: str | None
    fixed_terms: str
    groupings: list[GroupTerm]


class Placeholder(NamedTuple):
    """What a plain name from `with_plain_names` stands for."""

    column: str
    spelling: str  # as it was typed, with any backticks


def parse(formula: Any) -> ParsedFormula:
    """Split a formula into the response's name if it has one, the population's terms, and the groupings."""
    sides = _split(formula, "~") if isinstance(formula, str) else []
    if len(sides) not in (1, 2) or not sides[-1]:
        raise OptionError(named("formula"), f' must be text such as "y ~ x + (1 + x | observer)"; got {formula!r}.')
    response = sides[0].strip("`") if len(sides) == 2 else ""

    # Terms are split at plus signs only, so "(1 | group) - 1" is spelt as its equal, "(1 | group) + 0".
    right_side = re.sub(_FINAL_MINUS_ONE, ") + 0", sides[-1])
    terms = _split(right_side, "+")
    if "." in terms:
        raise OptionError(named("formula"), ' needs each term by name, and cannot take "." for all the others.')

    fixed_terms, groupings = [], []
    for term in terms:
        if found := _groupings_in(term):
            groupings += found
        else:
            fixed_terms.append(term)
    if any(_has_stray_bar(term) for term in fixed_terms):
        raise OptionError(named("formula"), " needs each grouping in brackets, between plus signs: x + (1 | group).")
    return ParsedFormula(response or None, " + ".join(fixed_terms) or "1", groupings)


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
        columns = columns + [name.strip("`") for name in _split(nesting_level, ":")]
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
        if spelling == "^":  # which Python would read as a bitwise operator
            return "**"
        column = spelling if match["name"] is None else match["name"]
        if column not in plain_names:
            plain_name = f"_name{len(plain_names)}_"
            plain_names[column] = plain_name
            placeholders[plain_name] = Placeholder(column, spelling)
        return plain_names[column]

    patterns = [_STRING, _NAME_IN_BACKTICKS]
    dotted_names = [name for name in columns if "." in name and not _is_number(name)]
    if dotted_names:
        # A match may be neither part of a longer name nor a function that is called.
        patterns.append(rf"(?<![\w.])(?:{pattern_for_any(dotted_names)})(?![\w(])")
    patterns.append(r"\^")
    return re.sub("|".join(patterns), replacement, terms), placeholders


def pattern_for_any(texts: Iterable[str]) -> str:
    """Give a regular expression that matches any of these texts, and the longest where one begins another."""
    longest_first = sorted(texts, key=len, reverse=True)
    return "|".join(re.escape(text) for text in longest_first)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+\d.]+", text))


def lost_term(terms: str) -> str | None:
    """Say which term a formula's operators would drop, or give None if they would drop none.

    They act on sets of terms, and not on numbers. So to them x**2 and x*x are both x, and a - b is a.
    """
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.types import ASTNode

    unvisited = [DefaultFormulaParser().get_ast(terms)]
    while unvisited:
        node = unvisited.pop()
        if not isinstance(node, ASTNode):
            continue
        operands = list(node.args)
        unvisited += operands
        if reason := _lost_by_operator(node.operator.symbol, operands):
            return reason
    return None


def _lost_by_operator(symbol: str, operands: list[Any]) -> str | None:
    if symbol not in ("**", "*", ":", "-"):
        return None
    sides = [_terms_of(operand) for operand in operands]
    left = sides[0] if len(sides) > 1 else set()  # a leading minus has nothing on its left
    right = sides[-1]

    if symbol == "**" and len(left) == 1:
        (base,) = left
        return f"a power of one term is that term. {_advice_for_square(base)}"
    if symbol in ("*", ":"):
        repeated = _repeated_term(left, right) or _repeated_term(right, left)
        if repeated:
            return f"a term crossed with itself is that term. {_advice_for_square(repeated)}"
    if symbol == "-":
        absent = right - left - _INTERCEPT_TERMS
        if absent:
            name = ":".join(min(absent))
            return f"a minus removes a term, and there is no {name} to remove. For a difference, write I(a - b)."
    return None


def _terms_of(operand: Any) -> set[_Term]:
    terms = set()
    for term in operand.to_terms():
        factor_names = sorted(factor.expr for factor in term.factors)
        terms.add(tuple(factor_names))
    return terms


def _repeated_term(side: set[_Term], other_side: set[_Term]) -> _Term | None:
    """Give the term of a side that has only one, if some term of the other side has all its factors already."""
    if len(side) != 1:
        return None
    (term,) = side
    if any(set(term) <= set(other_term) for other_term in other_side):
        return term
    return None


def _advice_for_square(term: _Term) -> str:
    return f"For the square of {term[0]}, write I({term[0]}**2)."
