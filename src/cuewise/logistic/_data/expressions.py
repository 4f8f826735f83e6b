"""The factors of a formula, such as ``log(level)``, rewritten so that Python reads them as a statistician does.

A factor is one of the parts that a term multiplies, as x:log(z) has the factors x and log(z). Three things are changed
in it. R's words become formulaic's. Each column gets an alias, so that its name may have a dot or be that of a
function. And True counts as 1 in arithmetic.
"""

import ast
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cuewise.logistic._data.functions import CONSTANTS, FUNCTIONS, NOT_OFFERED

# formulaic's own functions that take each row alone, or remember what they need from the training data.
_ROW_WISE_FUNCTIONS = {"I", "C", "center", "scale", "bs", "cr", "cc", "poly", "_as_level", "np.isin", *FUNCTIONS}
_LINEAR_FUNCTIONS = {"I", "center", "scale", "standardize"}
_CHOOSING_FUNCTIONS = {"ifelse", "where", "np.where"}
_MODULES = {"np", "contr"}
_ARITHMETIC = ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.FloorDiv, ast.Mod

# Takes a name and its use, as `variables.describe` lists them. Gives its alias, or None if it names no column.
AliasFor = Callable[[str, str], str | None]


class Factor(NamedTuple):
    code: str  # as it is run
    degrees: Counter[str]  # its highest power of each column, and of each expression that is no polynomial
    is_row_wise: bool  # whether a row's value is certain not to depend on other rows. If not, that has to be tested
    is_raw_polynomial: bool = False  # whether it is poly(..., raw=True), whose columns are plain powers
    sought: tuple[tuple[str, Any], ...] = ()  # each name that it tests for a value, as in cue == "A", with that value


def of_column(name: str, alias: str) -> Factor:
    """Describe a factor that is only a column's name."""
    return Factor(alias, Counter([name]), is_row_wise=True)


def of_python(source: str, alias_for: AliasFor) -> Factor:
    """Describe and rewrite a factor that is a Python expression."""
    tree = _FromR().visit(ast.parse(source, mode="eval").body)

    # Rewriting changes the tree in place, so it comes last.
    degrees = _degrees(tree)
    is_row_wise = all(_is_row_wise(node) for node in ast.walk(tree))
    is_raw_polynomial = _function_name(tree) == "poly" and "raw=true" in ast.unparse(tree).lower()
    sought = tuple(pair for node in ast.walk(tree) for pair in _values_sought(node))
    if any(_function_name(node) in _CHOOSING_FUNCTIONS for node in ast.walk(tree)):
        sought = tuple(pair for pair in sought if pair[1] != 0)  # a guard, as before a logarithm, need never hold
    rewritten = _Rewriter(alias_for).visit(tree)
    return Factor(ast.unparse(rewritten), degrees, is_row_wise, is_raw_polynomial, sought)


def as_number(values: Any) -> Any:
    """Turn an array of booleans into numbers, and leave anything else as it is.

    The rewritten code calls this on each side of an arithmetic operator, since to NumPy True + True is True.
    """
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "kind", "") == "b":
        return values.astype(float)
    return values


def as_level(values: Any, level: Any) -> Any:
    """R names the levels of a number's factor in quotes."""
    return float(level) if isinstance(level, str) and values.dtype.kind in "iuf" else level


class _FromR(ast.NodeTransformer):
    """Spells R's calls as formulaic's."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        function = ast.Attribute(ast.Name("np"), "logical_and" if isinstance(node.op, ast.And) else "logical_or")
        return reduce(lambda left, right: ast.Call(function, [left, right], []), map(self.visit, node.values))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """To Python, a & b == 1 is (a & b) == 1, and to R it is a & (b == 1). A mask, as in a & 4, is Python's."""
        for side in (node.left, *node.comparators):
            is_logic = isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr)
            if is_logic and not isinstance(getattr(side, "right", None), ast.Constant):
                raise SyntaxError("beside & or |, put each comparison in brackets, as in (x > 0) & (z == 1).")
        self.generic_visit(node)
        match node:
            case ast.Compare(ast.BinOp() | ast.UnaryOp(), [ast.In()], [ast.List()]):  # R would take %in% first
                raise SyntaxError("put only a column before %in%, and brackets about both, as in x * (k %in% c(1, 2)).")
            case ast.Compare(values, [ast.In()], [ast.List() as listed]):
                return ast.Call(ast.Attribute(ast.Name("np"), "isin"), [values, listed], [])
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match _function_name(node), node.args, node.keywords:
            case name, _, _ if name in NOT_OFFERED:
                raise SyntaxError(f"there is no {name}() here. {NOT_OFFERED[name]}")
            case "c", values, []:
                return ast.List(values)
            case "factor", _, _:
                node.func = ast.Name("C")
            case ("relevel", [labels, reference], []) | ("relevel", [labels], [ast.keyword("ref", reference)]):
                if isinstance(labels, ast.Call) and _function_name(labels) == "C" and len(labels.args) == 1:
                    labels = labels.args[0]
                level = ast.Call(ast.Name("_as_level"), [deepcopy(labels), reference], [])
                contrasts = ast.Call(ast.Attribute(ast.Name("contr"), "treatment"), [level], [])
                return ast.Call(ast.Name("C"), [labels, contrasts], [])
            case "ns", _, _:  # without the constant, which the intercept has
                node.func = ast.Name("cr")
                node.keywords.append(ast.keyword("constraints", ast.Constant("center")))
            case "bs", _, keywords if all(keyword.arg != "extrapolation" for keyword in keywords):
                node.keywords.append(ast.keyword("extrapolation", ast.Constant("extend")))
        return node


class _Rewriter(ast.NodeTransformer):
    """Replaces each column's name by an alias for the way it is used there, and wraps operands in `as_number`."""

    def __init__(self, alias_for: AliasFor) -> None:
        self._alias_for = alias_for
        self._use = "value"  # of the columns in the part of the tree that is being visited

    def visit_Name(self, node: ast.Name) -> ast.expr:
        alias = self._alias_for(node.id, self._use)
        if alias is None and node.id in CONSTANTS:
            return ast.Constant(CONSTANTS[node.id])
        return ast.Name(alias or node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if _belongs_to_module(node):
            return node
        if node.attr == "astype":
            node.value = self._visit_unconverted(node.value)
        else:
            node.value = self.visit(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function_name = _function_name(node)
        first = node.args[0] if node.args else None
        if function_name == "Q" and isinstance(first, ast.Constant):  # patsy's way to quote a name
            return self.visit_Name(ast.Name(str(first.value)))

        arguments = [self.visit(argument) for argument in node.args[1:]]
        if first is not None:
            if function_name == "C":
                has_contrasts = bool(arguments or node.keywords)
                arguments.insert(0, self._visit_category(first, has_contrasts))
            else:
                arguments.insert(0, self.visit(first))

        # A bare name that is called is a function, even if a column has that name too.
        function = node.func if isinstance(node.func, ast.Name) else self.visit(node.func)
        keywords = [self.visit(keyword) for keyword in node.keywords]
        return ast.Call(function, arguments, keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        visit_operand = self._visit_number if isinstance(node.op, _ARITHMETIC) else self._visit_unconverted
        return ast.BinOp(visit_operand(node.left), node.op, visit_operand(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        visit_operand = self._visit_number if isinstance(node.op, ast.USub) else self._visit_unconverted
        return ast.UnaryOp(node.op, visit_operand(node.operand))

    def _visit_number(self, node: ast.expr) -> ast.expr:
        """Visit an operand of arithmetic."""
        rewritten = self.visit(node)
        if isinstance(rewritten, ast.Constant):
            return rewritten
        return ast.Call(ast.Name("_as_number"), [rewritten], [])

    def _visit_category(self, node: ast.expr, has_contrasts: bool) -> ast.expr:
        """Visit the first argument of C(), which is a column of labels or an expression that makes them."""
        if not isinstance(node, ast.Name):
            return self._visit_as("unconverted", node)
        return self._visit_as("contrasted" if has_contrasts else "category", node)

    def _visit_unconverted(self, node: ast.expr) -> ast.expr:
        """Visit a label or an operand of logic, in which a column's 2 must not become 2.0, nor its True 1.0."""
        if isinstance(node, ast.Name):
            return self._visit_as("unconverted", node)
        return self.visit(node)

    def _visit_as(self, use: str, node: ast.expr) -> ast.expr:
        outer_use = self._use
        self._use = use
        rewritten = self.visit(node)
        self._use = outer_use
        return rewritten


def _function_name(node: ast.AST) -> str | None:
    """Give the function that a node calls, such as "np.log", or None if it is no call."""
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def _values_sought(node: ast.AST) -> list[tuple[str, Any]]:
    """Give the names and values that this one operation tests for being equal."""
    match node:
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            pairs = [(left, right), (right, left)]
        case ast.Call(ast.Attribute(ast.Name("np"), "isin"), [column, ast.List(values)]):
            pairs = [(column, value) for value in values]
        case ast.Call(ast.Attribute(column, "isin"), [ast.List(values)]):
            pairs = [(column, value) for value in values]
        case _:
            pairs = []
    sought = []
    for name, value in pairs:
        match name, value:
            case ast.Name(label), ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
                sought.append((label, ast.literal_eval(value)))
    return sought


def _belongs_to_module(node: ast.Attribute) -> bool:
    """Tell an attribute such as np.log from one such as x.mean."""
    return isinstance(node.value, ast.Name) and node.value.id in _MODULES


def _is_row_wise(node: ast.AST) -> bool:
    """Say whether this one operation is certain to treat each row by itself."""
    if isinstance(node, ast.Attribute):
        return _belongs_to_module(node)
    name = _function_name(node)
    if name is None:
        return not isinstance(node, ast.Subscript | ast.MatMult | ast.comprehension)
    numpy_function = getattr(np, name.removeprefix("np."), None)
    is_elementwise = isinstance(numpy_function, np.ufunc) and numpy_function.signature is None
    return is_elementwise or name in _ROW_WISE_FUNCTIONS or name.startswith("contr.")


def _degrees(node: ast.AST) -> Counter[str]:
    """Give the highest power of each column in an expression, from which it follows that x² contains x.

    A part that is no polynomial, such as log(x), counts as a column of its own.
    """
    match node:
        case ast.Constant():
            return Counter()
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            return _degrees(operand)
        case ast.BinOp(numerator, ast.Div(), ast.Constant()):
            return _degrees(numerator)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _degrees(left) | _degrees(right)  # the union of two counters has the larger of each count
        case ast.BinOp(left, ast.Mult(), right):
            return _degrees(left) + _degrees(right)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power) | float(power))) if power % 1 == 0 and power > 0:
            return Counter({name: degree * int(power) for name, degree in _degrees(base).items()})
        case ast.Call(args=[base, exponent]) if _function_name(node) == "np.power":
            return _degrees(ast.BinOp(base, ast.Pow(), exponent))
        case ast.Call(args=[base]) if _function_name(node) == "np.square":
            return _degrees(base) + _degrees(base)
        case ast.Call(args=[argument, *_]) if _function_name(node) in _LINEAR_FUNCTIONS:
            return _degrees(argument)
    return Counter([ast.unparse(node)])
