"""Turn a formula's terms into columns of numbers, by way of formulaic.

`learn` gives a coding of the terms, and `apply` uses it on any table. A coding is stored with the fit, so it is a dict
of plain values:

    typed        the terms as the user wrote them
    terms        the code that is run in their place, in which each column has an alias
    inputs       by alias, the column and how to read it, from `variables.describe`
    transforms   what functions such as center(x) learned from the training data
    categories   the levels of each categorical factor
    names        the names of the columns that come out
    contained    for each of those columns, the columns of the terms that it contains, as x:c contains x
"""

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
from cuewise.logistic._data.functions import FUNCTIONS
from cuewise.logistic._data.lost_terms import lost_term
from cuewise.logistic._data.variables import Description

INTERCEPT = "intercept"


def learn(terms: str, table: pd.DataFrame) -> dict[str, Any]:
    """Give the coding of these terms, such as "x * c", from the training data."""
    rewritten = _RewrittenTerms(terms, table)
    coding: dict[str, Any] = {
        "typed": terms,
        "terms": rewritten.code,
        "inputs": rewritten.inputs,
        "transforms": {},
        "categories": {},
    }
    with _translated_errors(terms, table, rewritten.in_users_words):
        matrix = _evaluate(coding, table)

    spec = matrix.model_spec
    coding["transforms"] = dict(spec.transform_state)
    coding["categories"] = _categories(spec)
    coding["names"] = [
        INTERCEPT if name == "Intercept" else rewritten.in_users_words(name) for name in spec.column_names
    ]
    _require_two_levels(spec, coding["categories"], rewritten)
    _require_tests_to_hold(coding["names"], matrix)
    coding["contained"] = _contained_columns(spec, rewritten.factors)
    if not all(factor.is_row_wise for factor in rewritten.factors.values()):
        _require_row_wise(coding, table, np.asarray(matrix, dtype=float))
    return coding


def apply(coding: dict[str, Any], table: pd.DataFrame) -> Floats:
    """Give the columns that a coding makes of this table, as [row, column], with the intercept if it has one."""

    def column_name(alias: re.Match[str]) -> str:
        return str(coding["inputs"][alias[0]]["column"])

    def in_users_words(text: str) -> str:
        return re.sub(r"_input\d+_", column_name, text)

    with _translated_errors(coding["typed"], table, in_users_words):
        matrix = np.asarray(_evaluate(coding, table), dtype=float)
    if matrix.shape[1] != len(coding["names"]):
        raise ValueError(
            f"In these data the formula gives {matrix.shape[1]} terms, and in the fit it gave "
            f"{_table.listing(coding['names'], 8)}. Give each column the type that it had then."
        )
    return _table.finite("Each term of the formula", matrix)


def learn_number(expression: str, table: pd.DataFrame) -> dict[str, Any]:
    """Give the coding of an expression that has one number in each row, such as an offset."""
    coding = learn(f"0 + I({expression})", table)
    if len(coding["names"]) != 1 or coding["categories"]:
        raise OptionError(named("formula"), f" needs {expression} to be a number in each row, and not a label.")
    return coding


def columns_read(coding: dict[str, Any]) -> list[Any]:
    """Give the table's columns that a coding reads. One that is read in several ways is listed for each."""
    return [description["column"] for description in coding["inputs"].values()]


class _RewrittenTerms:
    """The code that is run in place of the user's terms, and the way back to the user's words.

    A name is replaced up to twice. One that Python could not parse first gets a placeholder, such as `_name0_`. Then
    each column gets an alias, such as `_input0_`, for each way in which it is read.
    """

    def __init__(self, terms: str, table: pd.DataFrame) -> None:
        from formulaic import Formula

        self._table = table
        self._columns = {str(name): name for name in table.columns}
        plain_terms, self._placeholders = grammar.with_plain_names(terms, self._columns)

        # These three are filled as the factors are rewritten.
        self.inputs: dict[str, Description] = {}  # by alias
        self.factors: dict[str, Factor] = {}  # by code
        self._spellings: dict[str, str] = {}  # what each alias and each factor's code replaced

        # formulaic lists the intercept among the terms if there is one, so "0" stops it from being added again.
        codes = ["0"]
        with _translated_errors(terms, table, self.in_users_words):
            if reason := lost_term(plain_terms):
                raise SyntaxError(reason)
            for term in Formula(plain_terms):
                codes.append(":".join(self._rewrite(factor) for factor in term.factors))
        self.code = " + ".join(codes)

    def in_users_words(self, text: str) -> str:
        """Undo the rewriting in the name of a column that comes out, or in the text of an error."""
        for alias, description in self.inputs.items():
            if description["kind"] == "logical":  # with False as the reference, the dummy for True is the column itself
                text = text.replace(f"{alias}[T.True]", alias)
        if self._spellings:
            text = re.sub(grammar.pattern_for_any(self._spellings), lambda code: self._spellings[code[0]], text)
        return re.sub(r"_name\d+_", lambda name: self._as_typed(name[0]), text)

    def _rewrite(self, factor: Any) -> str:
        """Give the code for one of formulaic's factors, which is a literal, an expression or a column's name."""
        method = factor.eval_method.value
        if method == "literal":
            return factor.expr
        if method == "python":
            return self._rewrite_expression(factor.expr)
        return self._rewrite_column(factor.expr)

    def _rewrite_expression(self, source: str) -> str:
        factor = expressions.of_python(source, self._alias_for)
        for name, value in factor.sought:
            if (column := self._column_name(name)) in self._columns:
                variables.require_value(self._table, self._columns[column], value)
        self.factors[factor.code] = factor
        self._spellings[factor.code] = source
        return "{" + factor.code + "}"  # braces tell formulaic that this is Python

    def _rewrite_column(self, name: str) -> str:
        column = self._column_name(name)
        alias = self._alias_for(name, "term")
        if alias is None:
            raise SyntaxError(f"there is no column `{column}`.")
        self.factors[alias] = expressions.of_column(name, alias)
        # A column that is called "intercept" must not be taken for the intercept.
        self._spellings[alias] = f"`{column}`" if column == INTERCEPT else column
        return alias

    def _alias_for(self, name: str, use: str) -> str | None:
        """Give the alias for this use of a column, or None if no column has the name."""
        column = self._column_name(name)
        if column not in self._columns:
            return None

        # A column may be read in several ways, as in x + C(x), and each way has an alias.
        description = variables.describe(self._table, self._columns[column], use)
        for alias, known in self.inputs.items():
            if known == description:
                return alias
        alias = f"_input{len(self.inputs)}_"
        self.inputs[alias] = description
        self._spellings.setdefault(alias, name)
        return alias

    def _column_name(self, name: str) -> str:
        return self._placeholders[name].column if name in self._placeholders else name

    def _as_typed(self, name: str) -> str:
        return self._placeholders[name].spelling if name in self._placeholders else name


def _evaluate(coding: dict[str, Any], table: pd.DataFrame) -> Any:
    """Run the code, and give formulaic's model matrix. It learns any transforms and categories that `coding` lacks."""
    from formulaic import Formula, ModelSpec
    from formulaic.parser.types import Factor

    encoder_state = {
        factor: (Factor.Kind.CATEGORICAL, {"categories": levels}) for factor, levels in coding["categories"].items()
    }
    spec = ModelSpec(
        Formula(coding["terms"]),
        na_action="raise",
        transform_state=deepcopy(coding["transforms"]),
        encoder_state=encoder_state,
    )
    inputs = pd.DataFrame(variables.read(table, coding["inputs"]), index=pd.RangeIndex(len(table)))
    return spec.get_model_matrix(
        inputs, context=FUNCTIONS | {"_as_number": expressions.as_number, "_as_level": expressions.as_level}
    )


def _categories(spec: Any) -> dict[str, list[Any]]:
    """Give the levels of each categorical factor in formulaic's `ModelSpec`, as plain values."""
    categories = {}
    for factor, (_, state) in spec.encoder_state.items():
        if "categories" in state:
            categories[factor] = [_table.built_in(label) for label in state["categories"]]
    return categories


def _require_two_levels(spec: Any, categories: dict[str, list[Any]], rewritten: _RewrittenTerms) -> None:
    """Refuse a term that has no columns because one of its factors has a single level."""
    for term, columns in spec.term_indices.items():
        if columns:
            continue
        for factor in term.factors:
            if factor.expr in categories and len(categories[factor.expr]) < 2:
                name = rewritten.in_users_words(factor.expr)
                raise ValueError(f"{name} has only one level, so it can have no weight. Leave it out.")


def _require_tests_to_hold(names: list[str], matrix: Any) -> None:
    """Refuse a test of an expression, such as factor(cue) == "naer". That of a bare column has been checked."""
    for position, name in enumerate(names):
        is_lone_test = ("==" in name or " in " in name) and ":" not in name and name.startswith("I(")
        if is_lone_test and not matrix.iloc[:, position].any():
            raise ValueError(f"The term {name} holds in no row. Check the spelling and the letter case of its value.")


def _contained_columns(spec: Any, factors: dict[str, Factor]) -> list[list[int]]:
    """List for each column of the model matrix the columns of the terms that it contains.

    A term contains another if it has at least the other's power of every variable, and more of one. So x:c and x² both
    contain x. The intercept has no variables, and is never listed.
    """
    columns_of = spec.term_indices
    degrees_of = {}
    raw_polynomials = set()
    for term in columns_of:
        term_factors = [factors[factor.expr] for factor in term.factors if factor.expr in factors]
        degrees_of[term] = sum((factor.degrees for factor in term_factors), Counter[str]())
        if any(factor.is_raw_polynomial for factor in term_factors):
            raw_polynomials.add(term)

    contained: list[list[int]] = [[] for _ in spec.column_names]
    for term, columns in columns_of.items():
        lower_columns = []
        for other_term, other_degrees in degrees_of.items():
            if other_degrees and other_degrees < degrees_of[term]:
                lower_columns += columns_of[other_term]
        for position, column in enumerate(columns):
            contained[column] = list(lower_columns)
            if term in raw_polynomials:  # each power contains the ones before it
                contained[column] += columns[:position]
    return contained


def _require_row_wise(coding: dict[str, Any], table: pd.DataFrame, matrix: Floats) -> None:
    """Refuse a term such as x − x.mean(). Some rows are coded alone, and must give what they gave in `matrix`."""
    _table.finite("Each term of the formula", matrix)
    sizes = np.abs(matrix).max(axis=0, initial=1e-300)

    # A maximum or a quantile may show only in the rows where a term is extreme.
    evenly_spaced = np.linspace(0, len(table) - 1, 5).astype(int)
    tested_rows = np.unique(np.r_[evenly_spaced, matrix.argmin(axis=0), matrix.argmax(axis=0)])
    for row in tested_rows:
        try:
            alone = apply(coding, table.iloc[[row]])[0]
            is_same = np.allclose(alone / sizes, matrix[row] / sizes, rtol=0, atol=1e-9)
        except ValueError:  # as when a term needs an SD, which one row does not have
            is_same = False
        if not is_same:
            raise OptionError(
                named("formula"),
                " has a term that depends on the other rows, so a prediction would too. ",
                "Use center(x) or scale(x), or make the column beforehand.",
            )


@contextmanager
def _translated_errors(terms: str, table: pd.DataFrame, in_users_words: Callable[[str], str]) -> Iterator[None]:
    """Turn formulaic's errors, and its warning of an unseen category, into errors that speak of the user's terms."""
    from formulaic.errors import DataMismatchWarning, FormulaicError

    try:
        with warnings.catch_warnings(action="error", category=DataMismatchWarning), np.errstate(all="ignore"):
            yield
    except DataMismatchWarning as error:
        raise ValueError(
            f"X has a category that the fit never saw, so it has no weight. {str(error).partition('. ')[0]}."
        ) from None
    except (FormulaicError, SyntaxError, TypeError) as error:
        reason = in_users_words(str(error).splitlines()[0])
        if "isnan" in reason:  # the search for blanks fails on an array of text
            reason = "a term gives words, and not numbers. Put it inside C()."
        columns = f" The columns are {_table.listing(table.columns)}."
        raise OptionError(named("formula"), f" cannot be used with {terms!r}: {reason}{columns}") from None
    except ValueError as error:
        about_blanks = re.search("nulls in `(?P<term>.*?)`: ", str(error))
        if not about_blanks:
            raise
        term = in_users_words(about_blanks["term"])
        raise ValueError(
            f"The term {term} is not finite in every row. Change it, or drop the rows where it is undefined."
        ) from None
