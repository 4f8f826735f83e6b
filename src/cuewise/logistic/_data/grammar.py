"""A formula's text: its response, its groupings, and spellings that would lose a term in silence."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from cuewise._core.errors import OptionError, named

_QUOTED = r"""(?P<text>'[^']*'|"[^"]*")|`(?P<name>[^`]*)`"""


class GroupTerm(NamedTuple):
    columns: list[str]
    terms: str
    correlated: bool


def parse(formula: Any) -> tuple[str | None, str, list[GroupTerm]]:
    """Give the response's name if there is one, the population's terms, and those such as (1 + x | observer)."""
    if not isinstance(formula, str) or len(sides := list(_split(formula, "~"))) > 2 or not sides[-1]:
        raise OptionError(named("formula"), f' must be text such as "y ~ x + (1 + x | observer)"; got {formula!r}.')
    fixed, groups = [], []
    if "." in (terms := list(_split(re.sub(r"\)\s*-\s*1\s*$", ") + 0", sides[-1]), "+"))):
        raise OptionError(named("formula"), ' needs each term by name, and cannot take "." for all the others.')
    for term in terms:
        parts = list(_split(term[1:-1], "|")) if term.startswith("(") and term.endswith(")") else []
        if len(parts) < 2:
            fixed.append(term)
        elif len(parts) > 3 or any(parts[1:-1]) or not (parts[0] and parts[-1]):
            raise OptionError(named("formula"), f" has {term}. Write a grouping as (1 + x | group) or (x || group).")
        else:
            columns: list[str] = []
            for level in _split(parts[-1], "/"):
                columns = columns + [name.strip("`") for name in _split(level, ":")]
                groups.append(GroupTerm(columns, parts[0], len(parts) == 2))
    if any("|" in _outside_quotes(term, nested=True) for term in fixed if term.startswith("(") or "(" not in term):
        raise OptionError(named("formula"), " needs each grouping in brackets, between plus signs: x + (1 | group).")
    return (sides[0].strip("`") or None) if len(sides) == 2 else None, " + ".join(fixed) or "1", groups


def _outside_quotes(text: str, *, nested: bool = False) -> str:
    """Blank out what is quoted and, unless `nested`, what is in brackets."""
    kept, depth, quote = [], 0, ""
    for mark in text:
        if quote:
            quote = "" if mark == quote else quote
        elif mark in "`'\"":
            quote = mark
        else:
            depth += (mark in "([{") - (mark in ")]}")
        kept.append(" " if quote or (depth and not nested) else mark)
    return "".join(kept)


def _split(text: str, separator: str) -> Iterator[str]:
    start = 0
    for piece in _outside_quotes(text).split(separator):
        yield text[start : start + len(piece)].strip()
        start += len(piece) + 1


def with_plain_names(terms: str, columns: Iterable[str]) -> tuple[str, dict[str, tuple[str, str]]]:
    """Write ``^`` as a power, and put a stand-in for each name that is in backticks or has a dot.

    Give that text, and each stand-in's column and spelling.
    """
    dotted = sorted((name for name in columns if "." in name and not _is_number(name)), key=len, reverse=True)
    choices = "|".join(map(re.escape, dotted)) or "(?!)"
    stand_ins: dict[str, tuple[str, str]] = {}

    def replaced(match: re.Match[str]) -> str:
        if match["text"]:
            return match[0]
        if match[0] == "^":  # which Python would read as a bitwise operator
            return "**"
        column = match[0] if match["name"] is None else match["name"]
        known = {own: approximation for approximation, (own, _) in stand_ins.items()}
        if column not in known:
            known[column] = f"_name{len(known)}_"
            stand_ins[known[column]] = column, match[0]
        return known[column]

    return re.sub(rf"{_QUOTED}|(?<![\w.])(?:{choices})(?![\w(])|\^", replaced, terms), stand_ins


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+\d.]+", text))


def lost_term(terms: str) -> str | None:
    """Say which term the operators would drop, if any. To them, x**2 and x*x are x, and a - b is a."""
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.types import ASTNode

    nodes = [DefaultFormulaParser().get_ast(terms)]
    while nodes:
        if not isinstance(node := nodes.pop(), ASTNode):
            continue
        nodes += (operands := list(node.args))
        symbol = node.operator.symbol
        if symbol not in ("**", "*", ":", "-"):
            continue
        *others, right = ({_factors(term) for term in operand.to_terms()} for operand in operands)
        left = others[0] if others else set()
        if symbol == "**" and len(left) == 1:
            return f"a power of one term is that term. {_for_square(*left)}"
        if symbol in ("*", ":") and (repeated := _repeated(left, right) or _repeated(right, left)):
            return f"a term crossed with itself is that term. {_for_square(repeated)}"
        if symbol == "-" and (absent := right - left - {("0",), ("1",)}):
            name = ":".join(min(absent))
            return f"a minus removes a term, and there is no {name} to remove. For a difference, write I(a - b)."
    return None


def _factors(term: Any) -> tuple[str, ...]:
    return tuple(sorted(factor.expr for factor in term.factors))


def _repeated(one: set[tuple[str, ...]], other: set[tuple[str, ...]]) -> tuple[str, ...] | None:
    """Give the lone term of one side, if the other side has it already."""
    term = min(one)
    return term if len(one) == 1 and any(set(term) <= set(theirs) for theirs in other) else None


def _for_square(term: tuple[str, ...]) -> str:
    return f"For the square of {term[0]}, write I({term[0]}**2)."
