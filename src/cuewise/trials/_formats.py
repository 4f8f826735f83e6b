"""One file's cells, through the reader for its format."""

import csv
import io
import zipfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from charset_normalizer import from_bytes

from cuewise._core.errors import Option, OptionError
from cuewise._core.extras import require
from cuewise._table import listing
from cuewise._table.numerals import decimal_mark
from cuewise.trials import _layout, _matlab, _values
from cuewise.trials._files import refuse_large
from cuewise.trials._layout import Line, Sheet

MAX_CELLS = 20 * 10**6
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_END = "\x1a end of file"


class Options(NamedTuple):
    asked: list[str]
    decimal: str | None
    encoding: str | None
    sheet: str | None
    variable: str | None


def read(path: Path, options: Options) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".json", ".psydat", ".zip", ".gz"):
        raise ValueError(f"{path}: {suffix} files cannot be read. Save the trials as .csv, .tsv, .xlsx or .mat.")
    if suffix == ".mat":
        cells, separator = _matlab.read(path, options.asked, options.variable, MAX_CELLS), None
    else:
        rows, separator = (_workbook(path, options), None) if suffix in (".xlsx", ".xlsm") else _text(path, options)
        cells = _layout.tabulate(path, rows, options.asked, check_lengths=separator is not None)
    return Sheet(path, cells, options.decimal or decimal_mark(cells, separator))


def _filled(rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterable[Line]:
    tidy = ((number, [_values.tidy(cell) for cell in cells]) for number, cells in rows)
    return ((number, cells) for number, cells in tidy if _layout.span(cells))


def _text(path: Path, options: Options) -> tuple[list[Line], str]:
    encodings = [options.encoding] if options.encoding else ENCODINGS
    decoded = from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=1).best()
    if decoded is None or "\0" in (content := str(decoded)):
        raise OptionError(
            f"{path} is not text in {options.encoding or 'Unicode or Windows-1252'}. Name its ", Option("encoding"), "."
        )

    def split(separator: str) -> Iterable[Line]:
        reader = csv.reader(io.StringIO(f"{content}\n{_END}", newline=None), delimiter=separator, skipinitialspace=True)
        try:
            for number, cells in _filled((reader.line_num, cells) for cells in reader):
                if cells == [_END]:
                    return
                yield number, cells
        except csv.Error as error:
            raise ValueError(
                f"{path}, row {reader.line_num}: {error}. Look for a quote that is never closed."
            ) from None
        raise ValueError(f"{path} has a quote that is never closed, in the row that starts {listing(cells[:1])[:60]}.")

    def merit(separator: str) -> tuple[int, int]:
        try:
            found = _layout.find_header(list(islice(split(separator), _layout.HEADER_SEARCH_ROWS)), options.asked)
        except ValueError:  # reported below, if no other separator fits
            return 0, 2
        return (0, 0) if found is None else found[0]

    separator = max((mark for mark in "\t;,|" if mark in content), key=merit, default="\t")
    return list(split(separator)), separator


def _workbook(path: Path, options: Options) -> list[Line]:
    openpyxl = require("openpyxl", "Reading Excel files")
    try:
        with zipfile.ZipFile(path) as archive:
            refuse_large(path, sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"{path} is not a readable Excel workbook ({error}). Save it again as .xlsx.") from None

    def rows_of(name: str) -> Iterable[Line]:
        book[name].reset_dimensions()  # which some programs record wrongly
        return _filled(_counted(path, book[name].iter_rows(values_only=True)))

    names = [sheet.title for sheet in book.worksheets]
    if options.sheet is None:
        headers = {
            n: _layout.find_header(list(islice(rows_of(n), _layout.HEADER_SEARCH_ROWS)), options.asked) for n in names
        }
        hits = {name: found[0][0] for name, found in headers.items() if found and found[0] > (0, 1)}
        candidates = [name for name in hits if hits[name] == max(hits.values())] or names[:1]
    else:
        candidates = [name for name in names if name == options.sheet]
    if len(candidates) != 1:
        raise OptionError(
            f"{path} has the sheets {listing(names)}. Say which holds the trials with ", Option("sheet"), "."
        )
    return list(rows_of(candidates[0]))


def _counted(path: Path, rows: Iterable[Sequence[Any]]) -> Iterable[Line]:
    n_cells = 0
    for number, cells in enumerate(rows, 1):
        if (n_cells := n_cells + len(cells) + 1) > MAX_CELLS:
            raise ValueError(f"{path} has more than {MAX_CELLS:,} cells, which is the limit. Split it.")
        yield number, cells
