"""Read text files of separated values.

The first rows are split with Python's `csv`, to find the separator, the header and the decimal mark. pandas' C parser
then reads all the rows below the header.
"""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Ints
from cuewise._table.numerals import BLANK_NUMBER, decimal_mark
from cuewise._table.suspects import IDENTIFIER
from cuewise.trials._body import Body, tabulate
from cuewise.trials._files import DECOMPRESSORS, expanded
from cuewise.trials._header import Header, Line, Merit, find_header, first_lines, require_header
from cuewise.trials._sheet import (
    MAX_CELLS,
    Options,
    Sheet,
    as_cells,
    distinct_texts,
    name_key,
    name_keys,
    refuse_too_many,
)

_BLANK_SPELLINGS = sorted({*BLANK_NUMBER, *map(str.upper, BLANK_NUMBER), *map(str.title, BLANK_NUMBER), "NaN"})
_MANY_VALUES = 20  # in the first rows: with fewer, a column is as quick to read as text
# Before pandas 3.1, the default parser could be off in the last digit.
_EXACT_FLOATS = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_NUMBER_IN_ANY_STYLE = re.compile(r"[-+]?[.,]?\d([\d.,eE+-]*\d)?")
_OTHER_SEPARATOR = re.compile(r"[\t;|]|,(?!\d)")  # a comma before a digit may be a decimal mark


def decode(path: Path, encoding: str | None) -> str:
    """Give a file's text, without any byte-order mark, and with one kind of line end."""
    data = expanded(path, DECOMPRESSORS.get(path.suffix.lower()))
    if not data:
        raise ValueError(f"{path} is empty.")
    try:
        text = data.decode(encoding) if encoding else _unicode_or_windows(data)
    except (UnicodeError, LookupError):
        text = None
    is_binary = "\0" in text if text is not None else b"\0" in data
    if is_binary and not encoding:
        raise ValueError(
            f"{path} is a binary file, and not text. If it is a workbook, or from MATLAB or R, give it that kind's "
            "extension. Otherwise save the trials as .csv."
        )
    if text is None or is_binary:
        raise OptionError(
            f"{path} is not text in {encoding or 'Unicode or Windows-1252'}. Name its ", Option("encoding"), "."
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff")


def _unicode_or_windows(data: bytes) -> str | None:
    # JSON's rule tells the kinds of Unicode apart, with or without a byte-order mark.
    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252"])
    return None if decoded.contains_replacement_characters else decoded.unicode_markup


def read(path: Path, content: str, options: Options, *, warns: bool = True) -> Sheet:
    """Read the table in `content`, which is the decoded text of `path`."""
    if content.startswith("*** Header Start ***"):
        raise ValueError(f"{path} is E-Prime's log, and no table. Export its .edat file as text from E-DataAid.")
    separator = _choose_separator(path, content, options)
    if separator == " ":
        content = "\n".join(line.strip() for line in content.split("\n"))
    elif '"' in content:
        content = _with_quotes_doubled(content, separator)
    lines = _first_lines(path, content, separator)
    header = require_header(path, lines, options)
    _refuse_another_separator(path, lines, header, separator)

    body_start = _offset_after_rows(path, content, separator, header.last_row)
    row_lengths = _row_lengths(path, content[body_start:], separator)
    body_bytes = content[body_start:].encode()
    samples = _first_cells_by_column(lines, header)
    first_mark = options.decimal or decimal_mark(samples, separator)

    def read_body(numeric_columns: list[int]) -> tuple[Body, str | None]:
        body = _parse(path, body_bytes, separator, row_lengths, header, first_mark or ".", numeric_columns)
        table = tabulate(path, header, body, options, row_lengths)
        numeric_samples = [samples[position] for position in numeric_columns]
        return table, options.decimal or decimal_mark([*distinct_texts(table.cells), *numeric_samples], separator)

    numeric_columns = _plainly_numeric(header, samples, first_mark, options)
    table, mark = read_body(numeric_columns)
    if numeric_columns and mark != first_mark:
        # Later rows have shown another decimal mark than the parser was given, so every column is read as text.
        table, mark = read_body([])
    if warns:
        table.warn(options.shown_as)
    return Sheet(path, table.cells, mark, table.skipped)


def _refuse_another_separator(path: Path, lines: list[Line], header: Header, separator: str) -> None:
    """An export with another separator, above this one, would pass for titles."""
    keys = name_keys(header.names) - {""}
    for line in lines:
        if line.number >= header.last_row - 1 or len(keys) < 2:
            return
        names = re.split(r"[,;|\t]", separator.join(map(str, line.cells)))
        if len(names) > len(line.cells) and keys <= name_keys(name.strip('"') for name in names):
            raise ValueError(
                f"{path} has its header on rows {line.number} and {header.last_row}, with different separators. "
                "Put each part in a file of its own."
            )


def header_row(path: Path, content: str, options: Options) -> int:
    """Give the number of the header's row, or 0 if the file has none of its own."""
    lines = _first_lines(path, content, _choose_separator(path, content, options))
    header = find_header(lines, options) if options.names is None else None
    return 0 if header is None else header.last_row


def _with_quotes_doubled(content: str, separator: str) -> str:
    """Mend quoted cells that hold bare pairs of quotes, as older versions of PsychoPy write them."""
    edge = re.escape(separator) + r"\n"
    if not re.search(rf'"(?<=[^{edge}"]")[^{edge}"]', content):
        return content
    sound_cell = r'"(?:[^"]++|"")*+"'
    bare_pairs = r'[^"\n]*+(?:"[^"\n]*+"[^"\n]*+){1,50}?'
    cell = re.compile(rf'(?<![^{edge}])(?:{sound_cell}|"({bare_pairs})")(?= *(?![^{edge}]))')

    def doubled(match: re.Match[str]) -> str:
        return match[0] if match[1] is None else '"' + match[1].replace('"', '""') + '"'

    return cell.sub(doubled, content)


# The first rows


def _lines_of(content: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(content))


def _split_rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Yield each row's cells. A row takes several lines if a quoted cell does."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        raise ValueError(f"{path}, row {reader.line_num}: {error}. Look for a quote that is never closed.") from None


def _first_lines(path: Path, content: str, separator: str) -> list[Line]:
    text_lines = _lines_of(content)
    if separator == " ":
        text_lines = (f"{line.strip()}\n" for line in text_lines)
    lines = first_lines(_split_rows(path, text_lines, separator), path)
    if _has_row_names(content, separator, lines):
        lines[0] = Line(lines[0].number, ["row", *lines[0].cells])
    return lines


def _has_row_names(content: str, separator: str, lines: list[Line]) -> bool:
    """Recognise R's write.table, which starts each trial with a quoted row name that has no cell in the header."""
    quoted_header_and_row_name = rf'".*"\n"[^"\n]*"{re.escape(separator)}'
    if len(lines) < 2 or not re.match(quoted_header_and_row_name, content):
        return False
    header, *rows = lines
    have_extra_cell = all(len(row.cells) == len(header.cells) + 1 for row in rows)
    row_names = {row.cells[0] for row in rows}
    return have_extra_cell and len(row_names) == len(rows)


def _first_cells_by_column(lines: list[Line], header: Header) -> list[list[str]]:
    rows = [line.cells for line in lines if line.number > header.last_row]
    columns = []
    for position in range(len(header.names)):
        columns.append([cells[position] for cells in rows if position < len(cells)])
    return columns


# The separator


def _choose_separator(path: Path, content: str, options: Options) -> str:
    """Choose the separator that gives the best header. Among equals the first wins."""
    # A tab is tried even if there is none, so that a file of one column has a separator that does not cut it.
    candidates = ["\t"] + [separator for separator in ";,| " if separator in content]
    return max(candidates, key=lambda separator: _separator_merit(path, content, separator, options))


def _separator_merit(path: Path, content: str, separator: str, options: Options) -> Merit:
    """Give the merit of the header that a separator leads to.

    Separators that lead to none are ranked on the same scale. A space, which any text may hold, then ranks lower than
    the others, and below a tab that is absent.
    """
    if separator not in content:
        return Merit(0, -1)
    is_space = separator == " "
    try:
        lines = _first_lines(path, content, separator)
    except ValueError:  # which is raised again later, if no other separator fits better
        return Merit(0, 0) if is_space else Merit(0, 2)
    header = find_header(lines, options)
    if header is None or (is_space and not _is_separated_by_spaces(header, lines)):
        return Merit(0, -2) if is_space else Merit(0, 0)
    return header.merit


def _is_separated_by_spaces(header: Header, lines: list[Line]) -> bool:
    """Accept spaces as separators only if they cut at least 7 rows in 10 like the header, and set a number apart."""
    rows = [line.cells for line in lines if line.number > header.last_row]
    n_like_header = sum(len(cells) == len(header.names) for cells in rows)
    is_even = 10 * n_like_header >= 7 * len(rows)
    has_number = any(_NUMBER_IN_ANY_STYLE.fullmatch(cell) for cells in rows for cell in cells)
    return is_even and has_number and not any(_OTHER_SEPARATOR.search(str(name)) for name in header.names)


# The rows below the header


def _offset_after_rows(path: Path, content: str, separator: str, n_rows: int) -> int:
    """Count the characters in the first `n_rows` rows."""
    offset = 0

    def counted_lines() -> Iterator[str]:
        nonlocal offset
        for line in _lines_of(content):
            offset += len(line)
            yield line

    for _ in islice(_split_rows(path, counted_lines(), separator), n_rows):
        pass
    return offset


def _row_lengths(path: Path, text: str, separator: str) -> Ints:
    """Count the cells in each row, which pandas does not tell."""
    if '"' in text or separator == " ":
        rows = _split_rows(path, io.StringIO(text, newline="\n"), separator)
        return np.fromiter(map(len, rows), np.intp)

    # With no quotes, each separator or line end closes one cell.
    encoded = text.encode()
    if text and not text.endswith("\n"):
        encoded += b"\n"
    characters = np.frombuffer(encoded, np.uint8)
    cell_ends = characters[(characters == ord(separator)) | (characters == ord("\n"))]
    row_ends = np.flatnonzero(cell_ends == ord("\n"))
    return np.diff(row_ends, prepend=-1)


def _plainly_numeric(header: Header, samples: list[list[str]], mark: str | None, options: Options) -> list[int]:
    """Pick the columns that the parser may turn into numbers, from the first cells of each.

    Those must be many different numbers, with none that could be a code: none with a leading zero, or with over twelve
    digits before the decimal mark.
    """
    if not mark:
        return []
    plain_number = re.compile(rf"-?(0|[1-9]\d{{0,11}})([{mark}]\d+)?([eE][-+]?\d+)?")
    kept_as_text = name_keys(options.text)
    positions = []
    for position, (name, cells) in enumerate(zip(header.names, samples, strict=True)):
        values = set(cells).difference(_BLANK_SPELLINGS)
        if len(values) < _MANY_VALUES or not all(map(plain_number.fullmatch, values)):
            continue
        if name_key(name) not in kept_as_text and not IDENTIFIER.fullmatch(str(name)):
            positions.append(position)
    return positions


def _parse(
    path: Path, data: bytes, separator: str, row_lengths: Ints, header: Header, mark: str, numeric_columns: list[int]
) -> pd.DataFrame:
    """Give the cells of the rows in `data`, indexed by their row numbers in the file."""
    n_rows = len(row_lengths)
    n_columns = max(int(row_lengths.max(initial=0)), len(header.names))
    # Text may pass the usual limit, unless most of the cells would only pad its rows to the length of the longest.
    max_cells = max(MAX_CELLS, 2 * int(row_lengths.sum()))
    refuse_too_many(path, n_rows, n_columns, max_cells)

    try:
        body = _read_csv(data, separator, n_columns, mark, numeric_columns)
    except pd.errors.ParserError as error:
        open_quote = re.search(r"EOF inside string starting at row (\d+)", str(error))
        if open_quote:
            row = header.last_row + int(open_quote[1])
            raise ValueError(f"{path} has a quote that is never closed, on row {row}.") from None
        body = None
    if body is None or len(body) != n_rows:
        raise ValueError(f"{path} has quotes that can be read in two ways. Save it again from a spreadsheet.")

    first_row = header.last_row + 1
    row_numbers = pd.RangeIndex(first_row, first_row + n_rows)
    return pd.DataFrame({position: as_cells(values) for position, values in body.items()}, row_numbers, copy=False)


def _read_csv(data: bytes, separator: str, n_columns: int, mark: str, numeric_columns: list[int]) -> pd.DataFrame:
    """Run pandas' parser. It keeps blank rows, and leaves every column but the `numeric_columns` as it was typed."""
    placeholder_header = separator.join(["x"] * n_columns).encode()
    text_columns = set(range(n_columns)).difference(numeric_columns)
    return pd.read_csv(
        io.BytesIO(b"\n".join([placeholder_header, data])),
        sep=separator,
        header=0,
        names=range(n_columns),
        dtype=dict.fromkeys(text_columns, object),
        na_values=dict.fromkeys(numeric_columns, _BLANK_SPELLINGS),
        keep_default_na=False,
        decimal=mark,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        **_EXACT_FLOATS,
    )
