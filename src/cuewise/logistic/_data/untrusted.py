"""A formula that may come from someone else's file. It is allowed only what `derive` is, and the functions of terms.

Each factor is parsed by Python's parser, and every node of its tree must be listed here. So it can reach no other
object, call nothing else, and start no endless computation.
"""

import ast
import re
from math import prod
from typing import Any, NamedTuple

import pandas as pd

from cuewise._core.errors import OptionError, named
from cuewise.logistic._data import grammar
from cuewise.logistic._data.functions import CONSTANTS, FUNCTIONS, NOT_OFFERED
from cuewise.trials._derive import DEEPEST, LONGEST

MOST_TERMS, _MOST_VARYING = 5000, 50
_SPLINE_COLUMNS = 5  # as a rule
_CONTRASTS = ("sum", "helmert", "poly", "treatment")
_LARGEST_SETTING = 100  # of a power, a degree, or a spline's df
_SPLINES = {"bs", "ns", "cr", "cc", "poly"}
_CALLABLE = {*FUNCTIONS, *_SPLINES, "I", "C", "c", "factor", "relevel", "center", "scale", "exp", "log2", "log10"}
_OPERATORS = ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.Mod, ast.BitAnd, ast.BitOr
_COMPARISONS = ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE
_DOTTED_NAME = r"(?<![\w.])(?!contr\.)[^\W\d]\w*(?:\.\w+)+"


class _Factor(NamedTuple):
    columns: list[str]
    function: str  # the outermost, if it is a call


def columns_named(formula: Any) -> list[str]:
    """Check a formula, and give the columns that it names."""
    if not isinstance(formula, str) or len(formula) > LONGEST:
        raise _error(f"must be text of up to {LONGEST:,} characters")
    parsed = grammar.parse(formula)
    names = columns_on_left(formula)
    if parsed.offset is not None:
        names += _columns_in(f"I({parsed.offset})")
    for grouping in parsed.groupings:
        names += [*_columns_in(grouping.terms), *grouping.columns]
    stand_in = "_all_others"
    fixed = _columns_in(grammar.with_dot_as(parsed.fixed_terms, [stand_in]))
    return list(dict.fromkeys(names + [name for name in fixed if name != stand_in]))


def columns_on_left(formula: str) -> list[str]:
    parsed = grammar.parse(formula)
    if parsed.counts is None:
        return [] if parsed.response is None else [parsed.response]
    return [name for expression in parsed.counts for name in _columns_in(f"I({expression})")]


def require_few_columns(formula: str, table: pd.DataFrame) -> None:
    """Bound the columns that the terms make of a table, where factors have levels and a dot has a meaning."""
    parsed = grammar.parse(formula)
    fixed_terms = grammar.with_dot_as(parsed.fixed_terms, [str(name) for name in table.columns])

    def width(factor: _Factor) -> int:
        columns = [table[name] for name in factor.columns]
        is_labels = factor.function in ("C", "factor", "relevel") or any(own.dtype.kind == "O" for own in columns)
        if is_labels and factor.function != "I":
            return prod(own.nunique() for own in columns)
        return _SPLINE_COLUMNS if factor.function in _SPLINES else 1

    for terms, most in [(fixed_terms, MOST_TERMS), *((own.terms, _MOST_VARYING) for own in parsed.groupings)]:
        if sum(prod(map(width, term)) for term in _terms_in(terms)) > most:
            raise _error(f"would make over {most:,} columns of {terms[:60]!r}. Is a measurement taken as a factor?")


def _error(problem: str) -> OptionError:
    return OptionError(named("formula"), f" {problem}.")


def _columns_in(terms: str) -> list[str]:
    return [name for term in _terms_in(terms) for factor in term for name in factor.columns]


def _terms_in(terms: str) -> list[list[_Factor]]:
    from formulaic import Formula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    plain_terms, placeholders = grammar.with_plain_names(terms, re.findall(_DOTTED_NAME, terms))

    def checked(factor: Any) -> _Factor:
        names, function = [factor.expr] if factor.eval_method.value == "lookup" else [], ""
        if factor.eval_method.value == "python":
            names, function = (
                _names_in(ast.parse(factor.expr, mode="eval").body, DEEPEST),
                factor.expr.partition("(")[0],
            )
        return _Factor([placeholders[name].column if name in placeholders else name for name in names], function)

    try:
        if _most_terms(DefaultFormulaParser().get_ast(plain_terms)) > MOST_TERMS:
            raise _error(f"would have over {MOST_TERMS:,} terms. Use fewer interactions")
        return [[checked(factor) for factor in term.factors] for term in Formula(plain_terms)]
    except (FormulaicError, SyntaxError, RecursionError, AttributeError):
        raise _error(f"cannot be read: {terms[:60]!r}. Put a name that has spaces between backticks") from None


def _most_terms(node: Any) -> float:
    """Bound the terms that formulaic would make on the way, without making them."""
    if not hasattr(node, "operator"):
        return 1
    sizes, symbol = [_most_terms(operand) for operand in node.args], node.operator.symbol
    if symbol == "**":
        power = getattr(node.args[1], "token", "")
        size = max(sizes[0], 2) ** min(int(power), 20) if power.isdigit() else sizes[0]
    elif symbol in ("*", ":", "/", "in"):
        size = sizes[0] * sizes[1] + (0 if symbol == ":" else sum(sizes))
    else:
        size = sum(sizes)
    return min(size, MOST_TERMS + 1)


def _names_in(node: ast.AST, depth: int, *, takes_text: bool = False) -> list[str]:
    """Give the columns of an expression that is allowed. Text is only ever compared, or names a level."""
    if not depth:
        raise _error(f"is nested more than {DEEPEST} deep. Make the column first")

    def within(*parts: ast.AST, takes_text: bool = False) -> list[str]:
        return [name for part in parts for name in _names_in(part, depth - 1, takes_text=takes_text)]

    match node:
        case ast.Constant(value=int() | float()):
            return []
        case ast.Constant(value=str() as text) if takes_text and not re.search(r"[][(){}`'\"\\]", text):
            return []
        case ast.Name(id=name):
            return [] if name in CONSTANTS else [name]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Invert(), operand=operand):
            return within(operand)
        case ast.BinOp(left=left, op=operator, right=right) if isinstance(operator, _OPERATORS):
            names = within(left, right)
            # Python would raise whole numbers to any power, however long that took.
            if names or not isinstance(operator, ast.Pow) or (_is_small(left) and _is_small(right)):
                return names
        case ast.BoolOp(values=operands):
            return within(*operands)
        case ast.Attribute(value=ast.Name(id="contr"), attr=name) if name in _CONTRASTS:
            return []
        case ast.Compare(left=left, ops=[operator], comparators=[right]) if isinstance(operator, _COMPARISONS):
            return within(left, right, takes_text=True)
        case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.Call(func=ast.Name(id="c")) as listed]):
            return within(left) + within(listed, takes_text=True)
        case ast.Call(func=ast.Name(id=name)) if name in NOT_OFFERED:
            raise _error(f"cannot have {name}(). {NOT_OFFERED[name].removesuffix('.')}")
        case ast.Call(func=ast.Name(id=name), args=[first, *others], keywords=keywords) if name in _CALLABLE:
            if name == "c" and not takes_text:  # a list is a setting, and no number
                raise _error("may have c() only as a function's option, such as knots=c(1, 2)")
            _require_modest_settings(name, others, keywords)
            settings = within(*others, *(keyword.value for keyword in keywords), takes_text=name not in FUNCTIONS)
            return within(first, takes_text=name == "c") + settings
    raise _error(
        f"cannot have {ast.unparse(node)[:60]!r} here. From a flag or a file it may have numbers, columns, "
        f"+ - * / ^ %, comparisons in brackets joined by & or |, and the functions "
        f"{', '.join(sorted(_CALLABLE, key=str.lower))}"
    )


def _require_modest_settings(function: str, positional: list[ast.expr], keywords: list[ast.keyword]) -> None:
    if any(keyword.arg is None or keyword.arg.startswith("_") or function in FUNCTIONS for keyword in keywords):
        raise _error(f"takes the arguments of {function}() by position")
    sizes = [*positional, *(keyword.value for keyword in keywords if keyword.arg in ("df", "degree"))]
    if function in _SPLINES and not all(map(_is_small, sizes)):
        raise _error(f"needs the degree or df of {function}() to be a number up to {_LARGEST_SETTING}")


def _is_small(node: ast.AST) -> bool:
    if isinstance(node, ast.UnaryOp):
        node = node.operand
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float) and node.value <= _LARGEST_SETTING
