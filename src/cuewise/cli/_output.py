"""The files of --out. They are written aside and moved in at the end, so that none is ever half written."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from cuewise._core.files import aside, move_in
from cuewise._report.page import Study, render, tables_of
from cuewise._report.tables import as_csv

REPORT = "report.html"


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


def write_studies(studies: list[Study], stage: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    for study in studies:
        prefix = f"{study.name}-" * bool(study.name)
        for name, table in tables_of(study).items():
            write_table(table, stage / f"{prefix}{name}.csv")
        (stage / f"{prefix}summary.txt").write_text(study.result.summary() + "\n", encoding="utf-8")
        (stage / f"{prefix}methods.txt").write_text(study.result.methods() + "\n", encoding="utf-8")
    (stage / REPORT).write_bytes(render(studies, stage))


def write_table(table: pd.DataFrame, path: Path) -> None:
    path.write_bytes(as_csv(table).encode())
