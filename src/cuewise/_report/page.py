"""From results to the page."""

import os
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, FunctionLoader, StrictUndefined, Template

from cuewise._analysis import references
from cuewise._core.errors import warn
from cuewise._core.files import aside, move_in
from cuewise._core.progress import tracked
from cuewise._core.text import label_text, printable
from cuewise._report import pictures as _figures
from cuewise._report import tables as _tables
from cuewise._report.contents import Contents, contents_of
from cuewise._table import ONLY

_MOST_EXCLUSIONS = 2000  # rows
_NO_FIGURES = "There are no figures, since Matplotlib is not installed. Run `pip install matplotlib`."


class Study(NamedTuple):
    """A result, with what the command line knows besides."""

    result: Any
    name: str = ""  # which starts the names of its files
    is_simulated: bool = False
    shape: Any = None
    contrasts: pd.DataFrame | None = None
    call: dict[str, Any] | None = None  # overrides the result's own


def write(result: Any, path: str | os.PathLike[str]) -> Path:
    file = Path(path).expanduser().resolve()
    if file.is_dir():
        raise ValueError(f"{file} is a folder. Name the page itself, such as {file / 'report.html'}.")
    with aside(file.parent) as stage:
        (stage / file.name).write_bytes(render([Study(result)]))
        move_in(stage, [file.name])
    return file


def render(studies: list[Study], figure_folder: Path | None = None) -> bytes:
    parts = [_part(study, figure_folder) for study in studies]
    return _template("page.html").render(studies=parts).encode("utf-8", "replace")


def excerpt(result: Any) -> str:
    """Give the top of the page, with its first figure and table."""
    contents, tables, findings = contents_of(result), result.tables(), result._findings()
    observers = _observers(tables, findings.by_observer)
    pictures = map(_figures.picture, _figures.drawings(result, observers) if find_spec("matplotlib") else ())
    shown = _group_tables(contents, tables)
    if len(observers) == 1:
        shown = _own_tables(contents, _by_observer(contents, tables), observers[0])
    part = _opening(Study(result), contents, findings, observers)
    part |= {"pictures": [one for one in [next(filter(None, pictures), None)] if one]}
    return _template("excerpt.html").render(part=part | {"tables": shown[:1]})


def tables_of(study: Study) -> dict[str, pd.DataFrame]:
    return study.result.tables() | ({} if study.contrasts is None else {"chosen_contrasts": study.contrasts})


def _opening(study: Study, contents: Contents, findings: Any, observers: list[Any]) -> dict[str, Any]:
    call = study.result.options.get("call", {}) | (study.call or {})
    alone = [line for lines in findings.by_observer.values() for line in lines] * (len(observers) == 1)
    said = findings.cautions
    return {
        "title": contents.title + f" ({study.name})" * (study.name in ("settings", "choices")),
        "prefix": f"{study.name}-" * bool(study.name),
        "is_simulated": study.is_simulated,
        "answer": findings.answer + alone,
        "details": findings.details,
        "cautions": [*(text for text in dict.fromkeys(call.get("warnings", [])) if text not in said), *said],
        "call": call,
    }


def _part(study: Study, figure_folder: Path | None) -> dict[str, Any]:
    result, contents, tables = study.result, contents_of(study.result), tables_of(study)
    findings = result._findings()
    observers = _observers(tables, findings.by_observer)
    part = _opening(study, contents, findings, observers)
    pictures: dict[Any, list[_figures.Picture]] = {label: [] for label in (None, *observers)}
    drawings = list(_figures.drawings(result, observers, study.shape)) if find_spec("matplotlib") else []
    part["cautions"] += [_NO_FIGURES] * (not find_spec("matplotlib"))
    for drawing in tracked(drawings, "Figures"):
        stem = figure_folder and figure_folder / f"{part['prefix']}{drawing.name}"
        if picture := _figures.picture(drawing, "Simulated data" * study.is_simulated, stem):
            pictures[drawing.observer].append(picture)
            if picture.failure:
                warn(f"The figure {drawing.name} could not be drawn ({picture.failure}). The tables are complete.")
    if len(observers) == 1:  # whose figures are the study's
        pictures = {None: pictures[observers[0]] + pictures[None], observers[0]: []}

    by_observer, exclusions = _by_observer(contents, tables), None
    if "exclusions" in tables:
        exclusions = _tables.shown(tables["exclusions"], "Trials left out", None, _MOST_EXCLUSIONS)
    group = _group_tables(contents, tables)
    group += (
        [("chosen_contrasts", _tables.shown(study.contrasts, "The contrasts asked for"))]
        if study.contrasts is not None
        else []
    )
    return part | {
        "pictures": pictures[None],
        "tables": group,
        "observers": [
            {
                "name": "The observer" if label == ONLY else f"Observer {label_text(label)}",
                "gist": _gist(tables, label),
                "lines": findings.by_observer.get(label, []) * (len(observers) > 1),
                "pictures": pictures[label],
                "tables": _own_tables(contents, by_observer, label),
            }
            for label in observers
        ],
        "has_trials": result.options.get("analysis") != "reliabilities" and bool(observers),
        "left_out": findings.left_out,
        "exclusions": exclusions,
        "methods": (methods := result.methods()),
        "references": references.cited_in(methods),
        "downloads": _tables.downloads(tables),
        "confidence": f"{100 * result.options['confidence']:g}%",
    }


def _observers(tables: dict[str, pd.DataFrame], described: Iterable[Any]) -> list[Any]:
    listed = next(
        (tables[name]["observer"] for name in ("observers", "fits", "blocks", "parameters") if name in tables), ()
    )
    return [label for label in dict.fromkeys([*listed, *described]) if isinstance(label, tuple) or not pd.isna(label)]


def _gist(tables: dict[str, pd.DataFrame], label: Any) -> str:
    """Give the word or two that stand beside a folded observer."""
    for name, column, condition in (("observers", "verdict", None), ("fits", "model", "behind")):
        if column in (table := tables.get(name, {})):
            rows = table[table["observer"].isin([label]) & (True if condition is None else table[condition] == 0)]
            return ", ".join(rows[column])
    return ""


def _group_tables(contents: Contents, tables: dict[str, pd.DataFrame]) -> list[tuple[str, _tables.Shown]]:
    """A table that has observers' rows too gives its rows for the group, whose observer is blank, if any."""
    found = []
    for name, (caption, columns) in contents.tables.items():
        if (table := tables.get(name)) is not None:
            rows = table[table["observer"].isna()] if "observer" in table else table
            found.append((name, _tables.shown(rows if len(rows) else table, caption, columns)))
    return found


def _by_observer(contents: Contents, tables: dict[str, pd.DataFrame]) -> dict[str, dict[Any, pd.DataFrame]]:
    names = (name for name in contents.observer_tables if name in tables)
    return {name: dict(list(tables[name].groupby("observer", sort=False))) for name in names}


def _own_tables(contents: Contents, by_observer: dict[str, Any], label: Any) -> list[tuple[str, _tables.Shown]]:
    return [
        (name, _tables.shown(rows[label], *contents.observer_tables[name]))
        for name, rows in by_observer.items()
        if label in rows
    ]


@cache
def _template(name: str) -> Template:
    def load(file: str) -> str:
        return Path(__file__).with_name("templates").joinpath(file).read_text(encoding="utf-8")

    def finalize(value: Any) -> Any:
        return printable(value) if type(value) is str and not value.startswith("data:") else value

    options: dict[str, Any] = {
        "autoescape": True,
        "undefined": StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    return Environment(loader=FunctionLoader(load), finalize=finalize, **options).get_template(name)
