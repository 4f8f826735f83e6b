"""Write the files of --out. They go to a temporary folder and are moved in at the end, so none is left half written."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cuewise._analysis.layout import Layout
from cuewise._core.files import aside, move_in
from cuewise._report.page import Page, render
from cuewise._report.tables import as_csv
from cuewise.cli._questions import Answers

REPORT = "report.html"
_RECORD = "record.json"


class Study(NamedTuple):
    """A result, with what the command line knows besides."""

    result: Any
    name: str = ""  # which starts the names of its files
    subtitle: str = ""
    is_simulated: bool = False
    answers: Answers | None = None  # to the questions that were asked
    steps: tuple[str, ...] = ()  # a sentence on each that prepared the trials

    def layout(self) -> Layout:
        layout: Layout = self.result._layout()
        if self.answers is not None:
            layout = self.answers.placed_in(layout)
        return layout._replace(methods=replace(layout.methods, sentences=[*self.steps, *layout.methods.sentences]))

    def summary(self) -> str:
        is_asked = self.answers is not None and bool(self.answers.effects or self.answers.sentences)
        return self.layout().summary() if is_asked or self.steps else str(self.result.summary())

    def page(self, call: dict[str, Any]) -> Page:
        """Lay out the study's report. `call` says how the command is repeated, in place of the library's call."""
        layout = self.layout()
        layout = layout._replace(call=layout.call | call)
        if self.subtitle:
            layout = layout._replace(title=f"{layout.title} ({self.subtitle})")
        prefix = f"{self.name}-" if self.name else ""
        return layout.page(prefix=prefix, is_simulated=self.is_simulated)


def refuse_occupied(folder: Path, names: list[str], force: bool) -> None:
    """Refuse a `folder` that is a file or, unless `force`, one that already holds any of the `names`."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, and --out needs a folder.")
    if force:
        return
    for name in names:
        if os.path.lexists(folder / name):
            raise ValueError(f"{folder / name} already exists. Choose another --out, or overwrite with --force.")


@contextmanager
def staged(folder: Path, force: bool, inputs: list[Path]) -> Iterator[Path]:
    """Yield a temporary folder to write in, and move its files into `folder` if the block succeeds."""
    with aside(folder) as stage:
        yield stage
        # The record goes last, so that a folder which has one holds a whole run.
        names = sorted(os.listdir(stage), key=lambda name: (name == _RECORD, name))
        refuse_occupied(folder, names, force)
        _refuse_overwriting_inputs(folder, names, inputs)
        if (folder / _RECORD).exists():
            _warn_of_older_files(folder, names, inputs)
        move_in(stage, names)


def _refuse_overwriting_inputs(folder: Path, names: list[str], inputs: list[Path]) -> None:
    targets = {(folder / name).resolve() for name in names}
    overwritten = targets & {path.resolve() for path in inputs}
    if overwritten:
        raise ValueError(f"{min(overwritten)} is an input, and would be overwritten. Choose another --out.")


def _warn_of_older_files(folder: Path, names: list[str], inputs: list[Path]) -> None:
    present = {path.name for path in folder.glob("*.*") if path.is_file() and path not in inputs}
    older = sorted(present.difference(names))
    if older:
        warnings.warn(f"These files in {folder} are not from this run: {', '.join(older)}.", stacklevel=1)


def write_studies(studies: list[Study], call: dict[str, Any], stage: Path) -> None:
    """Write each study's tables, summary and methods, and one report of them all."""
    import matplotlib

    matplotlib.use("agg")  # which needs no display
    pages = [study.page(call) for study in studies]
    for study, page in zip(studies, pages, strict=True):
        for name, table in page.downloads.items():
            write_table(table, stage / f"{page.prefix}{name}.csv")
        (stage / f"{page.prefix}summary.txt").write_text(study.summary() + "\n", encoding="utf-8")
        (stage / f"{page.prefix}methods.txt").write_text(page.methods + "\n", encoding="utf-8")
    (stage / REPORT).write_bytes(render(pages, stage))


def write_table(table: pd.DataFrame, path: Path) -> None:
    path.write_bytes(as_csv(table).encode())
