"""The files of --out. They are written aside and moved in at the end, so that none is ever half written."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from cuewise._core.text import label_text


def refuse_occupied(folder: Path, names: list[str], force: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, and --out needs a folder.")
    if not force and (taken := [name for name in names if os.path.lexists(folder / name)]):
        raise ValueError(f"{folder / taken[0]} already exists. Choose another --out, or overwrite with --force.")


@contextmanager
def staged(folder: Path, force: bool, inputs: list[Path]) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as name:
        yield Path(name)
        # The record goes last, so that where it stands, the run is whole.
        names = sorted(os.listdir(name), key=lambda file: (file == "record.json", file))
        refuse_occupied(folder, names, force)
        if clashes := {(folder / file).resolve() for file in names} & {path.resolve() for path in inputs}:
            raise ValueError(f"{min(clashes)} is an input, and would be overwritten. Choose another --out.")
        if (folder / "record.json").exists():
            older = sorted(
                {path.name for path in folder.glob("*.*") if path.is_file() and path not in inputs} - {*names}
            )
            if older:
                warnings.warn(f"These files in {folder} are not from this run: {', '.join(older)}.", stacklevel=1)
        for file in names:
            os.replace(Path(name, file), folder / file)


def write_result(result: Any, stage: Path, *, prefix: str = "", shape: Any = None, title: str = "") -> None:
    from cuewise.cli import _figures

    for name, table in result.tables().items():
        write_table(table, stage / f"{prefix}{name}.csv")
    (stage / f"{prefix}summary.txt").write_text(result.summary() + "\n", encoding="utf-8")
    (stage / f"{prefix}methods.txt").write_text(result.methods() + "\n", encoding="utf-8")
    _figures.save_all(result, stage, prefix, shape, title)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """The byte-order mark tells Excel that the file is UTF-8."""
    labels = {name: values.map(_inert) for name, values in table.items() if not pd.api.types.is_numeric_dtype(values)}
    table.assign(**labels).to_csv(path, index=False, encoding="utf-8-sig")


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running a label as a formula."""
    if not isinstance(value, str | tuple):
        return value
    text = label_text(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text
