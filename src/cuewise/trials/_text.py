"""Text files of separated values. The first rows show the layout, and pandas' C parser reads the rest."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Ints
from cuewise._table.numerals import BLANK_NUMBER, decimal_mark
from cuewise._table.suspects import IDENTIFIER
from cuewise.trials import _layout
from cuewise.trials._layout import Header, Line
from cuewise.trials._sheet import MAX_CELLS, Options, Sheet, as_cells, distinct, is_numbers, name_key, refuse_too_many

_BLANKS = sorted({spelling for word in BLANK_NUMBER for spelling in (word, word.upper(), word.title(), "NaN")})
_MANY_VALUES = 20  # in the first rows: with fewer, a column is as quick to read as text
# Before pandas 3.1, the default parser could be off in the last digit.
_EXACT_FLOATS = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}


def decode(path: Path, encoding: str | None) -> str:
    if not (data := path.read_bytes()):
        raise ValueError(f"{path} is empty.")
    try:
        text = data.decode(encoding) if encoding else _unicode_or_windows(data)
    except (UnicodeError, LookupError):
        text = None
    if text is None or "\0" in text:
        raise OptionError(
            f"{path} is not text in {encoding or 'Unicode or Windows-1252'}. Name its ", Option("encoding"), "."
        )
    return text.lstrip("\ufeff")


def _unicode_or_windows(data: bytes) -> str | None:
    # JSON's rule tells the kinds of Unicode apart, with or without a byte-order mark.
    found = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "cp1252"])
    return None if found.contains_replacement_characters else found.unicode_markup


def read(path: Path, content: str, options: Options) -> Sheet:
    content = content.replace("\r\n", "\n").replace("\r", "\n") if "\r" in content else content
    if content.startswith("*** Header Start ***"):
        raise ValueError(f"{path} is E-Prime's log, and no table. Export its .edat file as text from E-DataAid.")
    separator = _separator(path, content, options)
    if separator == " ":
        content = "\n".join(line.strip() for line in content.split("\n"))
    lines = _first_lines(path, content, separator)
    header = _layout.require_header(path, lines, options)
    lengths, start = _measure(path, content, separator, header.last_row)

    sample = [cells for number, cells in lines if number > header.last_row]
    samples = [[cells[j] for cells in sample if j < len(cells)] for j in range(len(header.names))]
    data, mark = content[start:].encode(), options.decimal or decimal_mark(samples, separator)
    for numeric in (_plainly_numeric(header, samples, mark, options), []):
        body = _parse(path, data, separator, lengths, header, mark or ".", numeric)
        cells = _layout.tabulate(path, header, body, options, lengths)
        texts = [distinct(values)[1] for _, values in cells.items() if not is_numbers(values)]
        final = options.decimal or decimal_mark([*texts, *(samples[j] for j in numeric)], separator)
        if final == mark or not numeric:  # or else later rows have shown another mark than the parser was given
            break
    return Sheet(path, cells, final)


def _lines_of(content: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", content))


def _records(path: Path, lines: Any, separator: str) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        raise ValueError(f"{path}, row {reader.line_num}: {error}. Look for a quote that is never closed.") from None


def _first_lines(path: Path, content: str, separator: str) -> list[Line]:
    text = (f"{line.strip()}\n" for line in _lines_of(content)) if separator == " " else _lines_of(content)
    lines = _layout.first_lines(_records(path, text, separator), path)
    # R's write.table starts each trial with a quoted row name, which has no cell in the header.
    if len(lines) > 1 and re.match(rf'".*"\n"[^"\n]*"{re.escape(separator)}', content):
        (number, names), *rows = lines
        if all(len(cells) == len(names) + 1 for _, cells in rows) and len({cells[0] for _, cells in rows}) == len(rows):
            lines[0] = number, ["row", *names]
    return lines


def _separator(path: Path, content: str, options: Options) -> str:
    def merit(separator: str) -> tuple[int, int]:
        try:
            lines = _first_lines(path, content, separator)
        except ValueError:  # reported later, if no other separator fits
            return 0, 2 * (separator != " ")
        header = _layout.find_header(lines, options)
        if header is None or (separator == " " and not _is_spaced(header, lines)):
            return 0, -2 * (separator == " ")
        return header.merit

    # Among equals the first wins, and a file of one column has no tab in it.
    return max(
        ["\t", *(mark for mark in ";,| " if mark in content)],
        key=lambda mark: merit(mark) if mark in content else (0, -1),
    )


def _is_spaced(header: Header, lines: list[Line]) -> bool:
    """Spaces are in all text, so they separate only where they cut every row alike, and set a number apart."""
    rows = [cells for number, cells in lines if number > header.last_row]
    is_even = 10 * sum(len(cells) == len(header.names) for cells in rows) >= 7 * len(rows)
    has_number = any(re.fullmatch(r"[-+]?[.,]?\d([\d.,eE+-]*\d)?", cell) for cells in rows for cell in cells)
    return is_even and has_number and not any(re.search(r"[\t;|]|,(?!\d)", str(name)) for name in header.names)


def _measure(path: Path, content: str, separator: str, n_above: int) -> tuple[Ints, int]:
    """Give the number of cells in each row below the header, which pandas does not tell, and where those rows start."""
    start, lines = 0, _lines_of(content)

    def counted() -> Iterator[str]:
        nonlocal start
        for line in lines:
            start += len(line)
            yield line

    for _ in zip(range(n_above), _records(path, counted(), separator), strict=False):
        pass
    rest = content[start:]
    if '"' in rest or separator == " ":
        return np.fromiter(map(len, _records(path, io.StringIO(rest, newline="\n"), separator)), np.intp), start
    data = np.frombuffer(rest.encode() + b"\n" * (rest[-1:] not in ("", "\n")), np.uint8)
    marks = data[(data == ord(separator)) | (data == ord("\n"))]
    return np.diff(np.flatnonzero(marks == ord("\n")), prepend=-1), start


def _plainly_numeric(header: Header, samples: list[list[str]], mark: str | None, options: Options) -> list[int]:
    """Pick the columns that the parser may turn into numbers: those whose many first values are no codes."""
    number = re.compile(rf"-?(0|[1-9]\d{{0,11}})([{mark or '.'}]\d+)?([eE][-+]?\d+)?")
    as_text = set(map(name_key, options.text))
    return [
        j
        for j, (name, cells) in enumerate(zip(header.names, samples, strict=True))
        if mark
        and len(values := set(cells).difference(_BLANKS)) >= _MANY_VALUES
        and all(map(number.fullmatch, values))
        and not (name_key(name) in as_text or IDENTIFIER.fullmatch(str(name)))
    ]


def _parse(
    path: Path, data: bytes, separator: str, lengths: Ints, header: Header, mark: str, numeric: list[int]
) -> pd.DataFrame:
    width = max(int(lengths.max(initial=0)), len(header.names))
    refuse_too_many(path, len(lengths), width, max(MAX_CELLS, 2 * int(lengths.sum())))
    try:
        body = pd.read_csv(
            io.BytesIO(b"\n".join([separator.join(["x"] * width).encode(), data])),
            sep=separator,
            header=0,
            names=range(width),
            dtype=dict.fromkeys(set(range(width)).difference(numeric), object),
            na_values=dict.fromkeys(numeric, _BLANKS),
            keep_default_na=False,
            decimal=mark,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            **_EXACT_FLOATS,
        )
    except pd.errors.ParserError as error:
        row = re.search(r"EOF inside string starting at row (\d+)", str(error))
        if row:
            raise ValueError(
                f"{path} has a quote that is never closed, on row {header.last_row + int(row[1])}."
            ) from None
        body = None
    if body is None or len(body) != len(lengths):
        raise ValueError(f"{path} has quotes that can be read in two ways. Save it again from a spreadsheet.")
    index = pd.RangeIndex(header.last_row + 1, header.last_row + 1 + len(body))
    return pd.DataFrame({j: as_cells(values) for j, values in body.items()}, index, copy=False)
