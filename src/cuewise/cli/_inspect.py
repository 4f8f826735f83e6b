"""`cuewise inspect`: say what was read from the files, and write a first study's file."""

import os
from pathlib import Path

import pandas as pd

from cuewise._core.text import label_text, plural
from cuewise._table import listing
from cuewise._table.columns import to_floats
from cuewise.cli import _first_study, _steps, _study_file
from cuewise.cli._command import Typed
from cuewise.trials._files import shown_names
from cuewise.trials._prepare import Prepared, prepare

_MOST_LINES = 200  # of files, or of columns
_MOST_LEVELS = 8
_WIDEST = 30  # characters of a name or a level


def inspect(options: Typed, folder: Path, force: bool) -> list[str]:
    """Give the paragraphs to print."""
    recipe = _steps.taken_from(dict(options))
    # Stray text is shown, and not refused.
    prepared = prepare(options["files"], recipe._replace(numeric=[]))
    trials = prepared.trials()
    texts = [_files(prepared), _columns(trials, prepared.path_columns), _skipped(prepared)]
    if steps := _steps.sentences(recipe, prepared, []):
        texts.append("\n".join(steps))

    path = folder / _study_file.NAME
    if os.path.lexists(path) and not force:
        return [*texts, f"{path} is already there, and was left as it is. To write it afresh, add --force."]
    content = _first_study.text(trials, options["files"], recipe, folder)
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(content, encoding="utf-8")
    return [*texts, f"Wrote {path}. Check the lines that are marked as guesses, and then: cuewise run {path}"]


def _files(prepared: Prepared) -> str:
    trials = prepared.trials()
    n_rows = trials.iloc[:, -1].value_counts(sort=False).reindex(prepared.file_names, fill_value=0)
    rows = [[str(name), f"{n:,}"] for name, n in n_rows.items()]
    return f"{plural(len(trials), 'row')} from {plural(len(rows), 'file')}:\n{_aligned([['file', 'rows'], *rows])}"


def _columns(trials: pd.DataFrame, path_columns: list[str]) -> str:
    rows = [["column", "kind", "blank", "values"]]
    for name, values in trials.iloc[:, :-1].items():
        kind, held = _kind_and_values(values.dropna())
        kind += ", from the path" if name in path_columns else ""
        rows.append([str(name), kind, f"{values.isna().sum():,}", held])
    return f"{plural(len(rows) - 1, 'column')}:\n{_aligned(rows)}"


def _kind_and_values(values: pd.Series) -> tuple[str, str]:
    if values.empty:
        return "empty", ""
    counts = values.value_counts(sort=False)
    counts = counts[counts > 0]
    if pd.api.types.is_numeric_dtype(values):
        if len(counts) > _MOST_LEVELS:
            return "numbers", f"{len(counts):,} different, from {values.min():g} to {values.max():g}"
        return "numbers", _levels(counts.sort_index())

    _, is_text = to_floats(counts.index.to_series().astype(str).str.replace(",", "."), "")
    if 0 < counts[is_text].sum() <= len(values) / 2:
        return "numbers and text", f"the text is {_levels(counts[is_text])}"
    return "labels", _levels(counts)


def _levels(counts: pd.Series) -> str:
    shown = [f"{_short(level)} ({n:,})" for level, n in counts.iloc[:_MOST_LEVELS].items()]
    more = f" and {len(counts) - _MOST_LEVELS:,} more" if len(counts) > _MOST_LEVELS else ""
    return ", ".join(shown) + more


def _short(level: object) -> str:
    if isinstance(level, float):
        return f"{level:g}"
    text = label_text(level)
    return listing([text if len(text) <= _WIDEST else text[:_WIDEST] + "..."]) if isinstance(level, str) else text


def _skipped(prepared: Prepared) -> str:
    """Files in which the same was skipped share a line."""
    names_by_text: dict[str, list[str]] = {}
    for name, texts in zip(shown_names(list(prepared.skipped)), prepared.skipped.values(), strict=True):
        for text in texts:
            names_by_text.setdefault(text, []).append(name)
    lines = [f"  {listing(names, 3)}: {text}" for text, names in names_by_text.items()]
    return "\n".join(["Skipped:", *_first(lines)]) if lines else "Nothing was skipped."


def _aligned(rows: list[list[str]]) -> str:
    rows = [[" ".join(cell.split("\n")) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 2 * _WIDEST) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(_first(lines))


def _first(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], f"  and {len(lines) - _MOST_LINES:,} more"]
