"""Read Excel and OpenDocument spreadsheets. python-calamine gives the values, and `_markup` finds what it omits."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pandas as pd

from cuewise._core.errors import Option, OptionError, warn
from cuewise._core.extras import require
from cuewise._table import as_list, listing, unknown
from cuewise.trials import _markup
from cuewise.trials._body import tabulate
from cuewise.trials._files import refuse_large, refuse_unreadable
from cuewise.trials._header import HEADER_SEARCH_ROWS, Header, Line, find_header, first_lines, require_header
from cuewise.trials._markup import UNCOMPUTED, Markup
from cuewise.trials._sheet import (
    WILDCARD,
    Options,
    Sheet,
    as_cells,
    best_matching,
    count_matches,
    name_key,
    name_keys,
    named_in_column,
    refuse_too_many,
    sheet_from_cells,
    warn_of_like_tables,
)

_KIND = "Excel or OpenDocument workbook"


def read(path: Path, options: Options) -> list[Sheet]:
    """Give the sheet of trials. If the user listed several, each gets a column with its name."""
    book = _Workbook(path)
    names = _likeliest_sheet(book, options) if options.sheet is None else _named_sheets(book, options.sheet)
    is_listed = isinstance(options.sheet, list) or WILDCARD in (options.sheet or "")
    if WILDCARD in str(options.sheet):
        names = [name for name in names if _holds_trials(book, name, options)] or names
    unread = [name for name in book.sheet_names if name not in names]
    skipped = (f"the sheet(s) {listing(unread, 6)}.",) if unread else ()

    sheets = []
    cells_by_name: dict[str, pd.DataFrame] = {}
    for name in names:
        with _naming_sheet(name if len(names) > 1 else None):
            sheet = _read_sheet(book, name, options)
        for other, cells in cells_by_name.items():
            if cells.equals(sheet.cells):
                raise ValueError(f"In {path}, the sheet {name!r} is a copy of {other!r}. Leave it out.")
        cells_by_name[name] = sheet.cells
        if is_listed:
            sheet = named_in_column(sheet, "sheet", name)
        sheets.append(sheet._replace(skipped=sheet.skipped + skipped, tab=name if len(names) > 1 else ""))
    return sheets


def _read_sheet(book: "_Workbook", name: str, options: Options) -> Sheet:
    rows = book.rows(name)
    header = require_header(book.path, first_lines(rows, book.path), options)
    _report_uncomputed(book.markup(name), header, options)
    table = tabulate(book.path, header, _below_header(rows, header), options)
    table.warn(options.shown_as)
    return sheet_from_cells(book.path, table.cells, options, table.skipped)


@contextmanager
def _naming_sheet(name: str | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if name is None:
            raise
        raise OptionError(f"In the sheet {name!r}: ", error.args[0]) from None


class _Workbook:
    def __init__(self, path: Path) -> None:
        calamine = require("python_calamine", "Reading spreadsheets", package="python-calamine")
        self.path = path
        self._markups: dict[str, Markup] = {}
        self._is_opendocument = False
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"  # as every format is but .xls, which may yet hold a zip of its theme
        if is_zip:
            self._read_markup()
        with path.open("rb") as file, refuse_unreadable(path, _KIND):
            self._book = calamine.CalamineWorkbook.from_filelike(file)
        worksheet = calamine.SheetTypeEnum.WorkSheet
        self.sheet_names = [sheet.name for sheet in self._book.sheets_metadata if sheet.typ == worksheet]

    def _read_markup(self) -> None:
        with refuse_unreadable(self.path, _KIND), zipfile.ZipFile(self.path) as archive:
            uncompressed_bytes = sum(member.file_size for member in archive.infolist())
        refuse_large(self.path, uncompressed_bytes)
        with refuse_unreadable(self.path, _KIND), zipfile.ZipFile(self.path) as archive:
            self._markups = _markup.read(archive)
            self._is_opendocument = _markup.is_opendocument(archive)

    def markup(self, sheet_name: str) -> Markup:
        return self._markups.get(sheet_name, Markup())

    def rows(self, sheet_name: str, n_rows: int | None = None) -> list[list[Any]]:
        """Give a sheet's rows, or its first `n_rows`, with error values and merged cells filled in."""
        markup = self.markup(sheet_name)
        refuse_too_many(self.path, *markup.shape)  # calamine would allocate every cell up to the last
        with refuse_unreadable(self.path, _KIND):
            sheet = self._book.get_sheet_by_name(sheet_name, load_merged_cells=not self._is_opendocument)
            rows = sheet.to_python(skip_empty_area=False, nrows=n_rows)

        for (row, column), error in markup.errors.items():
            if n_rows is None or row < n_rows:
                _set_cell(rows, row, column, error)

        # A label merged over several rows belongs to each. One merged over columns is a title, and stays one cell.
        merged_ranges = markup.merged if self._is_opendocument else sheet.merged_cell_ranges
        for (top, left), (bottom, _) in merged_ranges:
            for row in range(top + 1, min(bottom + 1, len(rows))):
                label = rows[top][left] if left < len(rows[top]) else ""
                _set_cell(rows, row, left, label)
        return rows


def _set_cell(rows: list[list[Any]], row: int, column: int, value: Any) -> None:
    """Set a cell, after adding any blank rows and cells that are needed to reach it."""
    rows += [[] for _ in range(row + 1 - len(rows))]
    rows[row] += [""] * (column + 1 - len(rows[row]))
    rows[row][column] = value


def _named_sheets(book: _Workbook, asked: str | list[str]) -> list[str]:
    """No sheet's name can hold a *, so that stands for any letters. As in Excel, letter case does not count."""
    found = []
    for pattern in as_list(asked):
        matching = [name for name in book.sheet_names if fnmatchcase(name_key(name), name_key(pattern))]
        if not matching:
            raise unknown("sheet", pattern, book.sheet_names, f" in {book.path}")
        found += matching
    return list(dict.fromkeys(found))


def _likeliest_sheet(book: _Workbook, options: Options) -> list[str]:
    candidates = _best_matching_sheets(book, options) if len(book.sheet_names) > 1 else book.sheet_names
    if len(candidates) != 1:
        raise OptionError(
            f"{book.path} has the sheets {listing(book.sheet_names)}. Say which hold the trials with ",
            Option("sheet"),
            ", or stack them all with ",
            Option("sheet", WILDCARD),
            ".",
        )
    return candidates


def _best_matching_sheets(book: _Workbook, options: Options) -> list[str]:
    """Give the sheets whose headers have most of the columns asked for, or the first sheet if none has a table."""
    headers = {}
    for name in book.sheet_names:
        header = find_header(_first_lines_of(book, name), options)
        if header is not None and (header.merit.n_matches > 0 or header.merit.n_names > 1):
            headers[name] = header
    best = best_matching({name: header.merit.n_matches for name, header in headers.items()})
    if len(best) == 1:
        warn_of_like_tables(best[0], {name: header.names for name, header in headers.items()}, options, "sheet")
    return best or book.sheet_names[:1]


def _holds_trials(book: _Workbook, name: str, options: Options) -> bool:
    """A pattern is not meant for an empty sheet, or for one that has none of the columns asked for."""
    lines = _first_lines_of(book, name)
    wanted = name_keys(options.asked) - {"sheet", "file"}
    if wanted and options.names is None and not options.is_wide:
        return any(count_matches(wanted, line.cells) for line in lines)
    return bool(lines)


def _first_lines_of(book: _Workbook, name: str) -> list[Line]:
    return first_lines(book.rows(name, 5 * HEADER_SEARCH_ROWS), book.path)


def _below_header(rows: list[list[Any]], header: Header) -> pd.DataFrame:
    """Give the cells below the header, indexed by their row numbers in the sheet."""
    grid = pd.DataFrame(rows[header.last_row :], dtype=object)
    n_columns = max(grid.shape[1], len(header.names))
    grid = grid.reindex(columns=range(n_columns))
    body = pd.DataFrame({position: _as_column(values) for position, values in grid.items()})
    return body.set_axis(body.index + header.last_row + 1)


def _as_column(values: pd.Series) -> Any:
    return as_cells(pd.Series(map(_plain_value, values), dtype=object))


def _plain_value(cell: Any) -> Any:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, bool):
        return str(cell)
    return cell


def _report_uncomputed(markup: Markup, header: Header, options: Options) -> None:
    """Refuse an uncomputed formula in a column that is needed, and warn of one in any other column."""
    uncomputed = []  # each one's row number, and its column's name
    for (row, column), error in markup.errors.items():
        is_in_table = row >= header.last_row and column < len(header.names)
        if error == UNCOMPUTED and is_in_table:
            uncomputed.append((row + 1, header.names[column]))
    if not uncomputed:
        return

    needed = uncomputed
    if options.asked:
        wanted = name_keys(options.asked)
        needed = [(row, name) for row, name in uncomputed if name_key(name) in wanted]
    row, name = needed[0] if needed else uncomputed[0]
    problem = (
        f"{options.shown_as}, row {row}: column {name!r} has a formula that was never computed, and so has no "
        "value. Open the file in a spreadsheet, recalculate it, and save it again."
    )
    if needed:
        raise ValueError(problem)
    warn(problem)
