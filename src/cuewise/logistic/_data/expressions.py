"""The factors of a formula, such as ``log(level)``, rewritten so that Python reads them as a statistician does.

Each column gets an alias, so that its name may have a dot or be that of a function. True counts as 1 in arithmetic.
"""

import ast
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# formulaic's own functions that take each row alone, or remember what they need from the training data.
_ROW_WISE = {"I", "C", "center", "scale", "bs", "cr", "cc", "poly"}
_LINEAR = {"I", "center", "scale", "standardize"}
_MODULES = {"np", "contr"}
_ARITHMETIC = ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.FloorDiv, ast.Mod

# Gives the alias of a name, or None if it is no column's. The second argument says how the factor uses it.
Alias = Callable[[str, str], str | None]


class Factor(NamedTuple):
    code: str
    degrees: Counter[str]  # as a polynomial, in columns and in whatever else is no polynomial
    is_row_wise: bool  # for certain. Others have to be tried
    is_raw_polynomial: bool = False


def of_column(name: str, alias: str) -> Factor:
    return Factor(alias, Counter([name]), is_row_wise=True)


def of_python(source: str, alias: Alias) -> Factor:
    tree = ast.parse(source, mode="eval").body
    degrees, is_row_wise = _degrees(tree), all(map(_is_row_wise, ast.walk(tree)))
    is_raw_polynomial = _function(tree) == "poly" and "raw=True" in ast.unparse(tree)
    return Factor(ast.unparse(_Rewriter(alias).visit(tree)), degrees, is_row_wise, is_raw_polynomial)


def as_number(values: Any) -> Any:
    """The rewritten code calls this on each side of an operator, since to NumPy True + True is True."""
    is_logical = getattr(getattr(values, "dtype", None), "kind", "") == "b"
    return values.astype(float) if is_logical else values


class _Rewriter(ast.NodeTransformer):
    def __init__(self, alias: Alias) -> None:
        self._alias, self._use = alias, "value"

    def _visit_as(self, use: str, node: ast.expr) -> ast.expr:
        outer, self._use = self._use, use
        found = self.visit(node)
        self._use = outer
        return found

    def _visit_unconverted(self, node: ast.expr) -> ast.expr:
        """As a label or in logic, a column's 2 must not become 2.0, nor its True 1.0."""
        return self._visit_as("unconverted", node) if isinstance(node, ast.Name) else self.visit(node)

    def visit_Name(self, node: ast.Name) -> ast.Name:
        return ast.Name(self._alias(node.id, self._use) or node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not (isinstance(node.value, ast.Name) and node.value.id in _MODULES):
            node.value = self._visit_unconverted(node.value) if node.attr == "astype" else self.visit(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function, first = _function(node), node.args[0] if node.args else None
        if function == "Q" and isinstance(first, ast.Constant):  # patsy's way to quote a name
            return self.visit_Name(ast.Name(str(first.value)))
        arguments = [self.visit(argument) for argument in node.args[1:]]
        if function == "C" and isinstance(first, ast.Name):
            has_contrasts = bool(arguments or node.keywords)
            arguments.insert(0, self._visit_as("contrasted" if has_contrasts else "category", first))
        elif first is not None:
            arguments.insert(0, self._visit_as("unconverted", first) if function == "C" else self.visit(first))
        callee = node.func if isinstance(node.func, ast.Name) else self.visit(node.func)
        return ast.Call(callee, arguments, [self.visit(keyword) for keyword in node.keywords])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, _ARITHMETIC):
            return ast.BinOp(_counted(self.visit(node.left)), node.op, _counted(self.visit(node.right)))
        return ast.BinOp(self._visit_unconverted(node.left), node.op, self._visit_unconverted(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.USub):
            return ast.UnaryOp(node.op, _counted(self.visit(node.operand)))
        return ast.UnaryOp(node.op, self._visit_unconverted(node.operand))


def _counted(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant) else ast.Call(ast.Name("_as_number"), [node], [])


def _function(node: ast.AST) -> str | None:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


def _is_row_wise(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return isinstance(node.value, ast.Name) and node.value.id in _MODULES
    if (function := _function(node)) is not None:
        of_numpy = getattr(np, function.removeprefix("np."), None)
        is_elementwise = isinstance(of_numpy, np.ufunc) and of_numpy.signature is None
        return is_elementwise or function in _ROW_WISE or function.startswith("contr.")
    return not isinstance(node, ast.Subscript | ast.MatMult | ast.comprehension)


def _degrees(node: ast.AST) -> Counter[str]:
    """Give the highest power of each column, which tells that x² contains x."""
    match node:
        case ast.Constant():
            return Counter()
        case ast.UnaryOp(ast.USub() | ast.UAdd(), inner) | ast.BinOp(inner, ast.Div(), ast.Constant()):
            return _degrees(inner)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _degrees(left) | _degrees(right)
        case ast.BinOp(left, ast.Mult(), right):
            return _degrees(left) + _degrees(right)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(power) | float(power))) if power % 1 == 0 and power > 0:
            return Counter({name: degree * int(power) for name, degree in _degrees(base).items()})
        case ast.Call(args=[base, exponent]) if _function(node) == "np.power":
            return _degrees(ast.BinOp(base, ast.Pow(), exponent))
        case ast.Call(args=[base]) if _function(node) == "np.square":
            return _degrees(base) + _degrees(base)
        case ast.Call(args=[inner, *_]) if _function(node) in _LINEAR:
            return _degrees(inner)
    return Counter([ast.unparse(node)])
