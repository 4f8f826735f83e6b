"""Columns that are made from others.

An expression is parsed by Python's own parser, but is never run. Its tree is walked, and only what is listed here is
allowed, since the text may come from someone else's record. All arithmetic is in floats, and a blank stays blank.
"""

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.circles import wrap
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.typing import Floats
from cuewise._table.numerals import to_number
from cuewise._table.spellings import without_case
from cuewise.trials._sheet import name_key, with_columns

LONGEST, DEEPEST = 1000, 30  # characters, and levels of the tree
_DECIMALS = 10  # in which numbers must agree, so that 0.1 + 0.2 is 0.3

_QUOTED_NAME = re.compile(r"`([^`]+)`")
_TEXT = "'[^']*'" + '|"[^"]*"'
_TEXT_OR_CARET = re.compile(rf"{_TEXT}|\^")
_TEXT_OR_DOTTED_NAME = re.compile(rf"{_TEXT}|(?<![\w.])([^\W\d]\w*(?:\.\w+)+)")
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: lambda base, power: np.where(np.isnan(base) | np.isnan(power), np.nan, np.power(base, power)),
    ast.Mod: np.mod,
}
_ORDERS: dict[type, Callable[..., Any]] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
# Each function, with the numbers of arguments that it takes.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    "log": (np.log, (1,)),
    "log10": (np.log10, (1,)),
    "exp": (np.exp, (1,)),
    "sqrt": (np.sqrt, (1,)),
    "abs": (np.abs, (1,)),
    "sign": (np.sign, (1,)),
    "wrap": (wrap, (1, 2)),
    "where": (lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no)), (3,)),
}


def with_derived(table: pd.DataFrame, derive: Mapping[str, str]) -> pd.DataFrame:
    """Add a column for each expression, in order, so that one may use those before it."""
    for name, text in derive.items():
        if name_key(name) in map(name_key, table.columns):
            raise OptionError(named("derive"), f" would replace the column {name!r}. Choose another name.")
        table = with_columns(table, {name: _Expression(name, text).values(table)})
    return table


def columns_used(derive: Mapping[str, str]) -> list[str]:
    """Check the expressions, and give the files' own columns that they read."""
    if not isinstance(derive, Mapping):
        raise OptionError(named("derive"), ' must map names to expressions, as in {"delta": "test - standard"}.')
    used = [column for name, text in derive.items() for column in _Expression(name, text).columns]
    return [column for column in dict.fromkeys(used) if name_key(column) not in map(name_key, derive)]


class _Expression:
    def __init__(self, name: str, text: Any) -> None:
        self._name = name
        if not isinstance(text, str) or len(text) > LONGEST:
            raise self._error(f"must be text of up to {LONGEST:,} characters")
        quoted = _QUOTED_NAME.findall(text)
        self._quoted = {f"_quoted_{number}": column for number, column in enumerate(quoted)}
        placeholders = iter(self._quoted)
        code = _QUOTED_NAME.sub(lambda _: f" {next(placeholders)} ", text).strip()
        code = _TEXT_OR_CARET.sub(lambda match: "**" if match[0] == "^" else match[0], code)
        code = _TEXT_OR_DOTTED_NAME.sub(self._without_dots, code).strip()
        try:
            with warnings.catch_warnings(action="ignore"):  # of Python's own style
                self._tree = ast.parse(code, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._error(f"cannot be read: {text[:60]!r}. Put a name that has spaces between backticks") from None
        level: list[ast.AST] = [self._tree]
        for _ in range(DEEPEST):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise self._error(f"is nested more than {DEEPEST} deep. Make it in several steps")

    def _without_dots(self, match: re.Match[str]) -> str:
        """Take PsychoPy's key_resp.rt as one name."""
        if match[1] is None:
            return match[0]
        placeholder = f"_quoted_{len(self._quoted)}"
        self._quoted[placeholder] = match[1]
        return placeholder

    @property
    def columns(self) -> list[str]:
        called = {id(node.func) for node in ast.walk(self._tree) if isinstance(node, ast.Call)}
        names = [node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name) and id(node) not in called]
        return [self._quoted.get(name, name) for name in names]

    def values(self, table: pd.DataFrame) -> Floats:
        self._table = table
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self._number(self._tree), len(table)).astype(float)
        inputs = table[[self._column(name) for name in self.columns]]
        is_undefined = ~np.isfinite(values) & inputs.notna().all(axis=1).to_numpy()
        values[np.isinf(values)] = np.nan
        if is_undefined.any():
            row = np.argmax(is_undefined)
            shown = ", ".join(f"{name} is {value}" for name, value in inputs.iloc[row].to_dict().items())
            raise self._error(f"has no finite value on {is_undefined.sum():,} rows" + (shown and f", as where {shown}"))
        return values

    def _error(self, problem: str) -> OptionError:
        return OptionError("In ", named("derive"), f", the expression for {self._name!r} {problem}.")

    def _column(self, name: str) -> Any:
        name = self._quoted.get(name, name)
        found = [column for column in self._table.columns if name_key(column) == name_key(name)]
        if not found:
            raise _table.unknown("column", name, self._table.columns, f" for {self._name!r}")
        return found[0]

    def _number(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=int() | float() as value):
                return np.float64(value if abs(value) < 1e308 else np.inf)
            case ast.Name(id=name):
                return _table.numeric(self._table, self._column(name))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return -self._number(operand) if isinstance(sign, ast.USub) else self._number(operand)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return 1 - np.abs(np.sign(self._number(operand)))
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _ARITHMETIC:
                return _ARITHMETIC[type(operator)](self._number(left), self._number(right))
            case ast.BoolOp(op=operator, values=operands):
                truths = np.broadcast_arrays(*(np.abs(np.sign(self._number(operand))) for operand in operands))
                return np.min(truths, axis=0) if isinstance(operator, ast.And) else np.max(truths, axis=0)
            case ast.Compare(left=left, ops=[operator], comparators=[right]):
                return self._comparison(left, operator, right)
            case ast.IfExp(test=test, body=yes, orelse=no):
                return _FUNCTIONS["where"][0](*map(self._number, (test, yes, no)))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
                function, counts = _FUNCTIONS[name]
                if len(arguments) in counts:
                    return function(*map(self._number, arguments))
        raise self._error(
            f"cannot have {ast.unparse(node)[:60]!r}. It may have numbers, columns, + - * / ** %, one comparison at a "
            f"time, and the functions {', '.join(_FUNCTIONS)}"
        )

    def _comparison(self, left: ast.AST, operator: ast.cmpop, right: ast.AST) -> Any:
        """Give 1 or 0. Labels can be tested for equality too, with each other or with text in quotes."""
        if isinstance(operator, ast.Eq | ast.NotEq):
            first, second = self._labels(left), self._labels(right)
            is_true = (first == second) == isinstance(operator, ast.Eq)
            texts = [node.value for node in (left, right) if isinstance(node, ast.Constant)]
            if texts and isinstance(texts[0], str) and not np.any(first == second):
                warn("In ", named("derive"), f", no row has the {texts[0]!r} that {self._name!r} tests for.")
        elif type(operator) in _ORDERS:
            first, second = self._number(left), self._number(right)
            is_true = _ORDERS[type(operator)](first, second)
        else:
            raise self._error("can compare only by ==, !=, <, <=, > and >=")
        return np.where(pd.isna(first) | pd.isna(second), np.nan, is_true)

    def _labels(self, node: ast.AST) -> Any:
        """Give values in the form in which they are compared. Among labels, "01" is still the number 1."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return np.array([_comparable(node.value)], object)
        if isinstance(node, ast.Name):
            values = self._table[self._column(node.id)]
            if not pd.api.types.is_numeric_dtype(values):
                codes, cells = pd.factorize(values)
                return np.array([*map(_comparable, cells), np.nan], object)[codes]
        return np.round(np.atleast_1d(self._number(node)), _DECIMALS).astype(object)


def _comparable(cell: Any) -> Any:
    number = to_number(cell, ".")
    return without_case(cell) if number is None or np.isnan(number) else np.round(number, _DECIMALS)
