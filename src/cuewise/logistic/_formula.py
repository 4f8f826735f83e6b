"""Formulas. formulaic codes the terms, and what it learned from the training data is kept as plain values."""

import re
import warnings
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats

INTERCEPT = "intercept"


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


def learn(terms: str, table: pd.DataFrame) -> dict[str, Any]:
    """Give the coding of these terms: their columns' names, their categories, and the state of any transforms."""
    spec = (matrix := _evaluate({"terms": terms, "transforms": {}, "categories": {}}, table)).model_spec
    categories = {
        factor: [_table.built_in(label) for label in state["categories"]]
        for factor, (_, state) in spec.encoder_state.items()
        if "categories" in state
    }
    names = [INTERCEPT if name == "Intercept" else name for name in spec.column_names]
    coding = {"terms": terms, "transforms": dict(spec.transform_state), "categories": categories, "names": names}
    few, whole = _evaluate(coding, table.iloc[-3:]), np.asarray(matrix[-3:], dtype=float)
    if few.shape != whole.shape or not np.allclose(np.asarray(few, dtype=float), whole, rtol=1e-9, atol=1e-9):
        cause = " has a term that depends on the other rows, so a prediction would too. "
        raise OptionError(named("formula"), cause, "Use center(x) or scale(x), or make the column beforehand.")
    return coding


def apply(coding: dict[str, Any], table: pd.DataFrame) -> Floats:
    matrix = _evaluate(coding, table)
    if [INTERCEPT if name == "Intercept" else name for name in matrix.model_spec.column_names] != coding["names"]:
        raise ValueError(
            f"In these data the formula gives the terms {_table.listing(matrix.model_spec.column_names, 8)}, and in "
            f"the fit it gave {_table.listing(coding['names'], 8)}. Give each column the type that it had then."
        )
    return _table.finite("Each term of the formula", np.asarray(matrix, dtype=float))


def _evaluate(coding: dict[str, Any], table: pd.DataFrame) -> Any:
    from formulaic import Formula, ModelSpec
    from formulaic.errors import DataMismatchWarning, FormulaicError
    from formulaic.parser.types import Factor

    known = {name: (Factor.Kind.CATEGORICAL, {"categories": found}) for name, found in coding["categories"].items()}
    try:
        with warnings.catch_warnings(action="error", category=DataMismatchWarning), np.errstate(all="ignore"):
            formula = Formula(coding["terms"])
            used = {name: _tidy(table, name, coding["categories"].get(name)) for name in table if _is_in(name, formula)}
            spec = ModelSpec(
                formula, na_action="raise", transform_state=deepcopy(coding["transforms"]), encoder_state=known
            )
            return spec.get_model_matrix(pd.DataFrame(used, pd.RangeIndex(len(table))), context={})
    except DataMismatchWarning as error:
        raise ValueError(f"X has a category that the fit never saw, so it has no weight. {error}") from None
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        reason += " Write a power as x**2." * ("xor" in reason)
        columns = f" The columns are {_table.listing(table.columns)}."
        raise OptionError(named("formula"), f" cannot be used with {coding['terms']!r}: {reason}{columns}") from None


def _is_in(name: Any, formula: Any) -> bool:
    return any(re.search(rf"(?<![\w.]){re.escape(str(name))}(?!\w)", f.expr) for term in formula for f in term.factors)


def _tidy(table: pd.DataFrame, name: str, known: list[Any] | None) -> Any:
    """Pass a column through the door for tables, as numbers or as labels."""
    values = _table.column(table, name)
    if values.isna().any():
        raise ValueError(f"Column {name!r} is blank in {values.isna().sum():,} row(s). Fill them, or drop those rows.")
    if values.dtype.kind in "biufm":
        return values.to_numpy() if values.dtype.kind in "iu" else _table.numeric(table, name)
    codes, labels = _table.labels(table, name)
    if (codes < 0).any():
        raise ValueError(f"Column {name!r} is blank in {np.sum(codes < 0):,} row(s). Fill them, or drop those rows.")
    if not isinstance(values.dtype, pd.CategoricalDtype) and known is None and len(labels) > 20:
        numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
        if numbers.notna().mean() > 0.9:
            return _table.numeric(table, name)  # which names the stray text that would have made these categories
    order = values.cat.categories.map(_table.built_in) if isinstance(values.dtype, pd.CategoricalDtype) else []
    ranked = [label for label in order if label in labels]
    ranked += [labels[i] for i in _table.fixed_order(labels) if labels[i] not in ranked]
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object)).reorder_categories(ranked)
