"""Read many small text files as one.

Finding a file's layout takes ten times as long as parsing a thousand rows. So files that have the same header on the
same row are joined below it, and are read together. If anything in them needs a judgement, they are read one by one.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cuewise._table.numerals import NUMBER
from cuewise.trials import _text
from cuewise.trials._body import may_sum_up
from cuewise.trials._sheet import Options, Sheet, distinct_texts

_MOST_CHARACTERS = 4 * 10**6  # in a batch, since the parser takes several times as much memory
_FEWEST_TO_HALVE = 16  # files


class TextFile(NamedTuple):
    path: Path
    content: str
    options: Options

    def cut_below(self, header_row: int) -> tuple[str, str]:
        """Give the line on the header's row, and all below it."""
        *_, header, body = ["", *self.content.split("\n", header_row)]
        return header, body


class Batch:
    def __init__(self) -> None:
        self._files: list[TextFile] = []
        self._n_characters = 0
        self._header: tuple[int, str] | None = None  # its row and its line, which are sought once a second file comes

    def has_room_for(self, file: TextFile) -> bool:
        if not self._files:
            return True
        if self._header is None:
            row = _text.header_row(*self._files[0])
            self._header = row, self._files[0].cut_below(row)[0]
        row, line = self._header
        is_alike = row > 0 and file.content.count("\n") >= row and file.cut_below(row)[0] == line
        return is_alike and self._n_characters + len(file.content) <= _MOST_CHARACTERS

    def add(self, file: TextFile) -> None:
        self._files.append(file)
        self._n_characters += len(file.content)

    def emptied(self) -> Iterator[Sheet]:
        files, header_row = self._files, self._header[0] if self._header else 0
        self._files, self._n_characters, self._header = [], 0, None
        return _read(files, header_row, n_halvings=2)


def _read(files: list[TextFile], header_row: int, n_halvings: int) -> Iterator[Sheet]:
    """One odd file should not slow all the others, so a batch that fails is tried again in halves."""
    sheet = _read_as_one(files, header_row) if len(files) > 1 else None
    if sheet is not None:
        yield sheet
    elif n_halvings and len(files) >= _FEWEST_TO_HALVE:
        middle = len(files) // 2
        yield from _read(files[:middle], header_row, n_halvings - 1)
        yield from _read(files[middle:], header_row, n_halvings - 1)
    else:
        yield from (_text.read(*file) for file in files)


def _read_as_one(files: list[TextFile], header_row: int) -> Sheet | None:
    """Give None unless each line below the header is one whole trial, in every file."""
    first = files[0]
    top = first.content.removesuffix(first.cut_below(header_row)[1])
    bodies = [file.cut_below(header_row)[1].rstrip("\n") for file in files]
    last_lines = [body[body.rfind("\n") + 1 :] for body in bodies]
    if not all(bodies) or any(map(may_sum_up, last_lines)):
        return None

    n_rows = [body.count("\n") + 1 for body in bodies]
    with suppress(ValueError):  # which is raised again, with the right file and row
        sheet = _text.read(first.path, top + "\n".join(bodies), first.options, warns=False)
        has_every_line = sheet.cells.index.equals(pd.RangeIndex(sum(n_rows)) + header_row + 1)
        skips_only_titles = len(sheet.skipped) == (header_row > 1)
        if has_every_line and skips_only_titles and _has_one_mark(sheet):
            later_files = zip(accumulate(n_rows), (file.path for file in files[1:]), strict=False)
            return sheet._replace(later_files=tuple(later_files), header_row=header_row)
    return None


def _has_one_mark(sheet: Sheet) -> bool:
    """Say whether no file could have had another decimal mark than the rest."""
    if sheet.decimal is None:
        return False
    other_mark = "," if sheet.decimal == "." else "."
    marked = (cell for cells in distinct_texts(sheet.cells) for cell in cells if other_mark in str(cell))
    return not any(NUMBER[other_mark].fullmatch(str(cell)) for cell in marked)
