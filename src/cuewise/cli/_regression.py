"""The work of `cuewise regress`: read what the formulas name, fit them to the same rows, and ask the questions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.text import joined, label_text
from cuewise._table import listing
from cuewise._table.order import code_at_an_end
from cuewise.cli import _steps, _words
from cuewise.cli._command import Typed
from cuewise.logistic import BayesianLogisticClassifier, compare
from cuewise.logistic._data import grammar, untrusted
from cuewise.logistic._questions.checks import Observed
from cuewise.logistic._reporting import tables
from cuewise.logistic._reporting.analysis import RegressionReport, analyse
from cuewise.trials._prepare import prepare

_OF_MODEL = ("link", "lapse", "guess", "n_draws", "thin", "n_jobs", "random_state", "ordered")
_WORDS_FOR_NONE = {"none", "null", "nan", "n/a", "timeout", "miss", "missed", "no response"}
_NEEDS = {"level": "threshold", "within": "threshold", "cv": "compare", "groups": "compare"}


def run(options: Typed) -> RegressionReport:
    for flag, needed in _NEEDS.items():
        if flag in options and needed not in options:
            raise OptionError(named(flag), " goes with ", named(needed), ".")
    formulas = list(dict.fromkeys([options["formula"], *_table.as_list(options.get("compare", []))]))
    table = _read(options, formulas)
    response = grammar.parse(formulas[0]).response
    on_left = untrusted.columns_on_left(formulas[0])
    table, exclusions = _complete_rows(table, on_left, [*options.get("missed", []), "NA"])
    if response is not None:
        _code_response(table, response, options)

    given = {name: options[name] for name in _OF_MODEL if name in options}
    models = {formula: BayesianLogisticClassifier(formula=formula, **given).fit(table) for formula in formulas}
    model, confidence, by = models[formulas[0]], options.get("confidence", 0.95), options.get("by", [])
    report = analyse(model, Observed.of(model, table, None, None, None), by, confidence)
    report = replace(report, exclusions=tables.EXCLUSIONS.build(exclusions))
    if "threshold" in options:
        is_by_group = any(set(grouping["columns"]) <= set(by) for grouping in model._fitted["coding"]["groupings"])
        report.options["groups"] = "own" if is_by_group else "typical"
        report = replace(report, thresholds=_thresholds(report, table, options))
    if len(models) > 1:
        cv, groups = options.get("cv", "loo"), options.get("groups")
        ranked = compare(models, table, cv=cv, groups=groups, random_state=options["random_state"])
        report = replace(report, models=tables.MODELS.build(ranked.reset_index()))
        how = "leave-one-out" if cv == "loo" else f"{cv}-fold"
        report.options["cv"] = f"{how} cross-validation" + (f" of whole levels of {':'.join(groups)}" if groups else "")
    return report


def _read(options: Typed, formulas: list[Any]) -> pd.DataFrame:
    """Give the columns that are needed. Labels that differ only in letter case are one, as in the other commands."""
    columns = [name for formula in formulas for name in untrusted.columns_named(formula)]
    parsed = [grammar.parse(formula) for formula in formulas]
    if not all(own.response or own.counts for own in parsed):
        raise OptionError(named("formula"), " needs the responses on its left, as in 'response ~ level'.")
    columns = list(dict.fromkeys([*columns, *options.get("by", []), *options.get("groups", [])]))
    recipe = _steps.taken_from(options)._replace(columns=columns, missed=options.get("missed", []))
    prepared = prepare(options.pop("files"), recipe)
    options.pop("steps", []).extend(_steps.sentences(recipe, prepared, columns))

    table = prepared.trials()
    if any(grammar.has_dot(own.fixed_terms) for own in parsed):
        unasked = [name for name in [table.columns[-1], *prepared.path_columns] if name not in columns]
        table = table.drop(columns=unasked)
    else:
        table = table[columns]
    for formula in formulas:
        untrusted.require_few_columns(formula, table)
    return pd.DataFrame({name: _in_one_spelling(table, name) for name in table.columns})


def _in_one_spelling(table: pd.DataFrame, name: str) -> pd.Series:
    values = table[name]
    if pd.api.types.is_numeric_dtype(values) or isinstance(values.dtype, pd.CategoricalDtype):
        return values
    codes, labels = _table.labels(table, name)
    return pd.Series(np.array([*labels, None], object)[codes], table.index)


def _complete_rows(table: pd.DataFrame, on_left: list[str], missed: list[str]) -> tuple[pd.DataFrame, list[Row]]:
    """Leave out, and count, the rows that any of the formulas could not use."""
    is_kept, exclusions = np.ones(len(table), bool), []
    for name in sorted(table.columns, key=lambda name: name not in on_left):
        is_lacking = table[name].isna().to_numpy()
        if name not in on_left and _table.has_code(table[name], "NA").any():
            raise ValueError(
                f"Column {name!r} has NA. If that means missing, blank it with --recode {name}:NA=. "
                "If it is a label, recode it as another."
            )
        if name in on_left:
            is_lacking = is_lacking | _table.has_code(table[name], missed)
        if n_lacking := int(np.sum(is_kept & is_lacking)):
            reason = "no response" if name in on_left else f"{name} is blank"
            exclusions.append({"observer": _table.ONLY, "column": name, "reason": reason, "n": n_lacking})
        is_kept &= ~is_lacking
    if not is_kept.any():
        raise ValueError(
            f"No row is complete. These columns have blanks: {listing(row['column'] for row in exclusions)}."
        )
    return table[is_kept].infer_objects().reset_index(drop=True), exclusions


def _code_response(table: pd.DataFrame, response: str, options: Typed) -> None:
    """Turn --ordered and --positive into the classifier's option `ordered`, in place."""
    values = table[response]
    if values.dtype.kind == "f" and not np.any(values % 1):  # as blanks leave whole numbers
        values = table[response] = values.astype(np.int64)
    if isinstance(words := options.get("ordered"), list):
        words = _words.items(words[0]) if len(words) == 1 else words
        options["ordered"] = [_as_in(values, word) for word in words] or True
    if "positive" in options:
        classes = values.unique().tolist()
        if len(classes) != 2 or options.get("ordered"):
            raise OptionError(
                named("positive"), f" is for two responses with no order, and these are {listing(classes, 8)}."
            )
        positive = _as_in(values, options["positive"])
        if positive not in classes:
            raise _table.unknown("response", positive, classes)
        if positive != max(classes):
            options["ordered"] = sorted(classes, key=lambda label: label == positive)
    elif "ordered" not in options and (code := _likely_code_of_misses(values)) is not None:
        raise OptionError(
            f"{response} has the responses {listing(values.unique(), 8)}. If {code!r} marks missed trials, pass ",
            Option("missed", str(code)),
            ". If each is a class, pass ",
            Option("ordered", True),
            " or ",
            Option("ordered", False),
            ".",
        )


def _likely_code_of_misses(values: pd.Series) -> Any:
    """Give a response that is a word for none, a number far from the others, or much the rarest of three."""
    counts = values.value_counts()
    if len(counts) < 3:
        return None
    responses = counts.index.tolist()
    if words := [word for word in responses if str(word).casefold() in _WORDS_FOR_NONE]:
        return words[0]
    if len(counts) == 3 and counts.iloc[2] < counts.iloc[1] / 3:
        return responses[2]
    return code_at_an_end(sorted(responses)) if values.dtype.kind in "if" else None


def _as_in(values: pd.Series, word: str) -> Any:
    """Spell a typed response as the column does."""
    same = [label for label in values.unique().tolist() if str(label).casefold() == word.casefold()]
    return same[0] if same else _words.value_in(values, word)


def _thresholds(report: RegressionReport, table: pd.DataFrame, options: Typed) -> pd.DataFrame:
    by, levels = options.get("by", []), _table.as_list(options.get("level", 0.5))
    how = {name: report.options[name] for name in ("groups", "confidence")}
    found = report.model.thresholds(table, options["threshold"], levels, within=options.get("within"), by=by, **how)
    cells = [
        ", ".join(f"{name} {label_text(value)}" for name, value in zip(by, row[1:], strict=False))
        for row in found.itertuples()
    ]
    if ignored := [name for name in by if name not in report.observed.rows.columns_read]:
        doubt = f"The formula has no {joined(ignored)}, so it cannot show a difference by that."
        found["note"] = [f"{doubt} {note}".strip() for note in found["note"]]
    return tables.THRESHOLDS.build(found.iloc[:, len(by) :].assign(column=options["threshold"], cell=cells))
