"""Spreadsheets. python-calamine gives the values, and `_markup` finds what it leaves out."""

import zipfile
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from cuewise._core.errors import Option, OptionError, warn
from cuewise._core.extras import require
from cuewise._table import listing
from cuewise.trials import _layout, _markup
from cuewise.trials._files import refuse_large, refuse_unreadable
from cuewise.trials._markup import Markup
from cuewise.trials._sheet import Options, Sheet, as_cells, name_key, refuse_too_many, with_mark

_KIND = "Excel or OpenDocument workbook"


def read(path: Path, options: Options) -> Sheet:
    calamine = require("python_calamine", "Reading spreadsheets", package="python-calamine")
    markups: dict[str, Markup] = {}
    is_opendocument = False
    if zipfile.is_zipfile(path):
        with refuse_unreadable(path, _KIND), zipfile.ZipFile(path) as archive:
            n_bytes = sum(member.file_size for member in archive.infolist())
        refuse_large(path, n_bytes)
        with refuse_unreadable(path, _KIND), zipfile.ZipFile(path) as archive:
            markups, is_opendocument = _markup.read(archive), _markup.is_opendocument(archive)
    with path.open("rb") as file, refuse_unreadable(path, _KIND):
        book = calamine.CalamineWorkbook.from_filelike(file)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]

    def rows_of(name: str, n_rows: int | None = None) -> list[list[Any]]:
        markup = markups.get(name, Markup())
        refuse_too_many(path, *markup.shape)  # calamine would allocate every cell up to the last
        with refuse_unreadable(path, _KIND):
            sheet = book.get_sheet_by_name(name, load_merged_cells=not is_opendocument)
            rows = sheet.to_python(skip_empty_area=False, nrows=n_rows)
        for (row, column), text in markup.faults.items():
            if n_rows is None or row < n_rows:
                _put(rows, row, column, text)
        # A label merged over several rows belongs to each. One merged over columns is a title, and stays one cell.
        merged = markup.merged if is_opendocument else sheet.merged_cell_ranges
        for (top, left), (bottom, _) in merged:
            for row in range(top + 1, min(bottom + 1, len(rows))):
                _put(rows, row, left, rows[top][left] if left < len(rows[top]) else "")
        return rows

    if options.sheet is None and len(names) > 1:
        first_rows = {name: _layout.first_lines(rows_of(name, 5 * _layout.HEADER_SEARCH_ROWS), path) for name in names}
        headers = {name: _layout.find_header(lines, options) for name, lines in first_rows.items()}
        hits = {name: header.merit[0] for name, header in headers.items() if header and header.merit > (0, 1)}
        candidates = [name for name in hits if hits[name] == max(hits.values())] or names[:1]
    else:
        candidates = [name for name in names if options.sheet in (None, name)]
    if len(candidates) != 1:
        raise OptionError(
            f"{path} has the sheets {listing(names)}. Say which holds the trials with ", Option("sheet"), "."
        )

    rows = rows_of(candidates[0])
    header = _layout.require_header(path, _layout.first_lines(rows, path), options)
    _report_uncomputed(markups.get(candidates[0], Markup()), header, options)
    grid = pd.DataFrame(rows[header.last_row :], dtype=object)
    grid = grid.reindex(columns=range(max(grid.shape[1], len(header.names))))
    body = pd.DataFrame({j: as_cells(pd.Series(map(_value, values), dtype=object)) for j, values in grid.items()})
    body = body.set_axis(body.index + header.last_row + 1)
    return with_mark(path, _layout.tabulate(path, header, body, options), options)


def _put(rows: list[list[Any]], row: int, column: int, value: Any) -> None:
    rows += [[] for _ in range(row + 1 - len(rows))]
    rows[row] += [""] * (column + 1 - len(rows[row]))
    rows[row][column] = value


def _value(cell: Any) -> Any:
    return cell.total_seconds() if isinstance(cell, timedelta) else str(cell) if isinstance(cell, bool) else cell


def _report_uncomputed(markup: Markup, header: _layout.Header, options: Options) -> None:
    places = [
        (row + 1, header.names[column])
        for (row, column), text in markup.faults.items()
        if text == _markup.UNCOMPUTED and row >= header.last_row and column < len(header.names)
    ]
    needed = [place for place in places if not options.asked or name_key(place[1]) in map(name_key, options.asked)]
    if places:
        row, name = (needed or places)[0]
        problem = (
            f"{options.shown_as}, row {row}: column {name!r} has a formula that was never computed, and so has no "
            "value. Open the file in a spreadsheet, recalculate it, and save it again."
        )
        if needed:
            raise ValueError(problem)
        warn(problem)
