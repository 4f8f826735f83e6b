"""The files of --out. They are written aside and moved in at the end, so that none is ever half written."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cuewise._analysis.tables import Table
from cuewise._core.files import aside, move_in
from cuewise._report.page import Page, render
from cuewise._report.tables import as_csv

REPORT = "report.html"


class Study(NamedTuple):
    """A result, with what the command line knows besides."""

    result: Any
    name: str = ""  # which starts the names of its files
    subtitle: str = ""
    is_simulated: bool = False
    contrasts: tuple[Table, pd.DataFrame] | None = None  # those that were asked for

    def page(self, call: dict[str, Any]) -> Page:
        """`call` says how the command is repeated, which takes the place of the library's call."""
        layout = self.result._layout()
        layout = layout._replace(call=layout.call | call)
        if self.subtitle:
            layout = layout._replace(title=f"{layout.title} ({self.subtitle})")
        if self.contrasts is not None:
            declared, rows = self.contrasts
            views = (*layout.group_views, declared.whole_view(declared.doc))
            layout = layout._replace(tables=layout.tables | {declared.name: rows}, group_views=views)
        return layout.page(prefix=f"{self.name}-" if self.name else "", is_simulated=self.is_simulated)


def refuse_occupied(folder: Path, names: list[str], force: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, and --out needs a folder.")
    if not force and (taken := [name for name in names if os.path.lexists(folder / name)]):
        raise ValueError(f"{folder / taken[0]} already exists. Choose another --out, or overwrite with --force.")


@contextmanager
def staged(folder: Path, force: bool, inputs: list[Path]) -> Iterator[Path]:
    with aside(folder) as stage:
        yield stage
        # The record goes last, so that where it stands, the run is whole.
        names = sorted(os.listdir(stage), key=lambda file: (file == "record.json", file))
        refuse_occupied(folder, names, force)
        if clashes := {(folder / file).resolve() for file in names} & {path.resolve() for path in inputs}:
            raise ValueError(f"{min(clashes)} is an input, and would be overwritten. Choose another --out.")
        if (folder / "record.json").exists():
            older = sorted(
                {path.name for path in folder.glob("*.*") if path.is_file() and path not in inputs} - {*names}
            )
            if older:
                warnings.warn(f"These files in {folder} are not from this run: {', '.join(older)}.", stacklevel=1)
        move_in(stage, names)


def write_studies(studies: list[Study], call: dict[str, Any], stage: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    pages = [study.page(call) for study in studies]
    for study, page in zip(studies, pages, strict=True):
        for name, table in page.downloads.items():
            write_table(table, stage / f"{page.prefix}{name}.csv")
        (stage / f"{page.prefix}summary.txt").write_text(study.result.summary() + "\n", encoding="utf-8")
        (stage / f"{page.prefix}methods.txt").write_text(page.methods + "\n", encoding="utf-8")
    (stage / REPORT).write_bytes(render(pages, stage))


def write_table(table: pd.DataFrame, path: Path) -> None:
    path.write_bytes(as_csv(table).encode())
