"""A formula's terms as columns. formulaic codes them, and what it learned from the data is kept as plain values."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats
from cuewise.logistic._data import expressions, grammar, variables
from cuewise.logistic._data.expressions import Factor

INTERCEPT = "intercept"


class _Rewritten:
    """Terms in the code that is run, with the columns that it reads, and the way back to the user's words."""

    def __init__(self, terms: str, table: pd.DataFrame) -> None:
        from formulaic import Formula

        self._table, self._columns = table, {str(name): name for name in table.columns}
        text, self._stand_ins = grammar.with_plain_names(terms, self._columns)
        self.inputs: dict[str, dict[str, Any]] = {}
        self.factors: dict[str, Factor] = {}
        self._spellings: dict[str, str] = {}
        with _refusing(terms, table, self.shown):
            if reason := grammar.lost_term(text):
                raise SyntaxError(reason)
            coded = [":".join(map(self._code_of, term.factors)) for term in Formula(text)]
        self.code = " + ".join(["0", *coded])

    def _code_of(self, factor: Any) -> str:
        if factor.eval_method.value == "literal":
            return factor.expr
        if factor.eval_method.value == "python":
            found = expressions.of_python(factor.expr, self._alias)
            self.factors[found.code], self._spellings[found.code] = found, factor.expr
            return f"{{{found.code}}}"
        if (alias := self._alias(factor.expr, "term")) is None:
            raise SyntaxError(f"there is no column `{self._column(factor.expr)}`.")
        self.factors[alias] = expressions.of_column(factor.expr, alias)
        name = self._column(factor.expr)
        self._spellings[alias] = f"`{name}`" if name == INTERCEPT else name
        return alias

    def _column(self, name: str) -> str:
        return self._stand_ins[name][0] if name in self._stand_ins else name

    def _alias(self, name: str, use: str) -> str | None:
        if (column := self._column(name)) not in self._columns:
            return None
        # A column may be read in several ways, as in x + C(x), and each has an alias.
        found = variables.describe(self._table, self._columns[column], use)
        alias = next((alias for alias, known in self.inputs.items() if known == found), f"_input{len(self.inputs)}_")
        self.inputs[alias] = found
        self._spellings.setdefault(alias, name)
        return alias

    def shown(self, text: str) -> str:
        """Put a column's name or an error's text in the user's words."""
        for alias, found in self.inputs.items():
            if found["kind"] == "logical":  # beside its reference level, it is plainly the column
                text = text.replace(f"{alias}[T.True]", alias)
        codes = sorted(self._spellings, key=len, reverse=True)
        text = re.sub("|".join(map(re.escape, codes)) or "(?!)", lambda match: self._spellings[match[0]], text)
        return re.sub(r"_name\d+_", lambda match: self._stand_ins.get(match[0], ["", match[0]])[1], text)


def learn(terms: str, table: pd.DataFrame) -> dict[str, Any]:
    """Give the coding of these terms.

    `terms` is the code for what was `typed`, and `inputs` says how each of its aliases is read. `names` are the
    columns' names, and `contained` lists for each column those of the terms that it contains, as x:c contains x.
    """
    rewritten = _Rewritten(terms, table)
    coding: dict[str, Any] = {"typed": terms, "terms": rewritten.code, "inputs": rewritten.inputs}
    coding |= {"transforms": {}, "categories": {}}
    with _refusing(terms, table, rewritten.shown):
        matrix = _evaluate(coding, table)
    spec = matrix.model_spec
    coding["transforms"] = dict(spec.transform_state)
    coding["categories"] = {
        factor: [_table.built_in(label) for label in state["categories"]]
        for factor, (_, state) in spec.encoder_state.items()
        if "categories" in state
    }
    coding["names"] = [INTERCEPT if name == "Intercept" else rewritten.shown(name) for name in spec.column_names]
    single = {factor for factor, labels in coding["categories"].items() if len(labels) < 2}
    for term, columns in spec.term_indices.items():
        if not columns and (lost := [factor.expr for factor in term.factors if factor.expr in single]):
            raise ValueError(f"{rewritten.shown(lost[0])} has only one level, so it can have no weight. Leave it out.")
    coding["contained"] = _contained(spec, rewritten.factors)
    if not all(factor.is_row_wise for factor in rewritten.factors.values()):
        _require_row_wise(coding, table, np.asarray(matrix, dtype=float))
    return coding


def _contained(spec: Any, factors: dict[str, Factor]) -> list[list[int]]:
    parts = {term: [factors[f.expr] for f in term.factors if f.expr in factors] for term in spec.term_indices}
    degrees = {term: sum((factor.degrees for factor in own), Counter[str]()) for term, own in parts.items()}
    found: list[list[int]] = [[] for _ in spec.column_names]
    for term, columns in spec.term_indices.items():
        lesser = [other for other in degrees if degrees[other] and degrees[other] < degrees[term]]
        for position, column in enumerate(columns):
            found[column] = [index for other in lesser for index in spec.term_indices[other]]
            if any(factor.is_raw_polynomial for factor in parts[term]):
                found[column] += columns[:position]
    return found


def _require_row_wise(coding: dict[str, Any], table: pd.DataFrame, whole: Floats) -> None:
    """Code some rows by themselves. A maximum or a quantile may show only in the rows where a term is extreme."""
    spaced = np.linspace(0, len(table) - 1, 5).astype(int)
    sizes = np.abs(_table.finite("Each term of the formula", whole)).max(axis=0, initial=1e-300)
    for row in np.unique(np.r_[spaced, whole.argmin(axis=0), whole.argmax(axis=0)]):
        try:
            is_same = np.allclose(apply(coding, table.iloc[[row]])[0] / sizes, whole[row] / sizes, rtol=0, atol=1e-9)
        except ValueError:  # as the SD of one row is undefined
            is_same = False
        if not is_same:
            cause = " has a term that depends on the other rows, so a prediction would too. "
            raise OptionError(named("formula"), cause, "Use center(x) or scale(x), or make the column beforehand.")


def apply(coding: dict[str, Any], table: pd.DataFrame) -> Floats:
    def shown(text: str) -> str:
        return re.sub(r"_input\d+_", lambda alias: str(coding["inputs"][alias[0]]["column"]), text)

    with _refusing(coding["typed"], table, shown):
        matrix = np.asarray(_evaluate(coding, table), dtype=float)
    if matrix.shape[1] != len(coding["names"]):
        raise ValueError(
            f"In these data the formula gives {matrix.shape[1]} terms, and in the fit it gave "
            f"{_table.listing(coding['names'], 8)}. Give each column the type that it had then."
        )
    return _table.finite("Each term of the formula", matrix)


def columns_read(coding: dict[str, Any]) -> list[Any]:
    return [found["column"] for found in coding["inputs"].values()]


def _evaluate(coding: dict[str, Any], table: pd.DataFrame) -> Any:
    from formulaic import Formula, ModelSpec
    from formulaic.parser.types import Factor

    known = {name: (Factor.Kind.CATEGORICAL, {"categories": found}) for name, found in coding["categories"].items()}
    spec = ModelSpec(
        Formula(coding["terms"]), na_action="raise", transform_state=deepcopy(coding["transforms"]), encoder_state=known
    )
    inputs = pd.DataFrame(variables.read(table, coding["inputs"]), pd.RangeIndex(len(table)))
    return spec.get_model_matrix(inputs, context={"_as_number": expressions.as_number})


@contextmanager
def _refusing(terms: str, table: pd.DataFrame, shown: Callable[[str], str]) -> Iterator[None]:
    """Turn formulaic's errors into ours."""
    from formulaic.errors import DataMismatchWarning, FormulaicError

    try:
        with warnings.catch_warnings(action="error", category=DataMismatchWarning), np.errstate(all="ignore"):
            yield
    except DataMismatchWarning as error:
        raise ValueError(f"X has a category that the fit never saw, so it has no weight. {error}") from None
    except (FormulaicError, SyntaxError, TypeError) as error:
        reason = shown(str(error).splitlines()[0])
        if "isnan" in reason:
            reason = "a term gives words, and not numbers. Put it inside C()."
        columns = f" The columns are {_table.listing(table.columns)}."
        raise OptionError(named("formula"), f" cannot be used with {terms!r}: {reason}{columns}") from None
    except ValueError as error:
        if not (term := re.search("nulls in `(.*?)`: ", str(error))):
            raise
        raise ValueError(
            f"The term {shown(term[1])} is not finite in every row. Change it, or drop the rows where it is undefined."
        ) from None
