"""Spellings in a formula that would silently lose a term."""

from typing import Any

_Term = tuple[str, ...]  # the sorted names of a term's factors, as ("c", "x") for x:c
_INTERCEPT_TERMS = {("0",), ("1",)}


def lost_term(terms: str) -> str | None:
    """Say which term a formula's operators would drop, or give None if they would drop none.

    They act on sets of terms, and not on numbers. So to them x**2 and x*x are both x, and a - b is a.
    """
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.types import ASTNode

    if "%in%" in terms and _all_terms(terms) != _all_terms(terms.replace("%in%", ":")):
        return "to R, b %in% a is a:b, and to formulaic it is a + a:b. Write the one that you mean."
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


def _all_terms(terms: str) -> set[_Term]:
    from formulaic import Formula

    return {tuple(sorted(factor.expr.replace("%in%", ":") for factor in term.factors)) for term in Formula(terms)}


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
