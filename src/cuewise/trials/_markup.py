"""What calamine would read as blank, or cannot say: uncomputed formulas, errors, a sheet's extent, and merged cells in
OpenDocument.
"""

import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from functools import cache
from xml.etree import ElementTree

UNCOMPUTED = "(uncomputed formula)"

_CELL = re.compile(rb'<(?:\w+:)?c ([^>]*?)\br="([A-Z]+)(\d+)"([^>]*)(?<!/)>(.*?)</(?:\w+:)?c>', re.DOTALL)
_FORMULA, _VALUE = re.compile(rb"<(?:\w+:)?f[ />]"), re.compile(rb"<(?:\w+:)?v>([^<]+)<")
_TABLE, _OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office"))


@dataclass
class Markup:
    """Rows and columns count from 0."""

    shape: tuple[int, int] = (0, 0)
    faults: dict[tuple[int, int], str] = field(default_factory=dict)
    merged: list[tuple[tuple[int, int], tuple[int, int]]] = field(default_factory=list)


def is_opendocument(archive: zipfile.ZipFile) -> bool:
    return "content.xml" in archive.namelist()


def read(archive: zipfile.ZipFile) -> dict[str, Markup]:
    """Give each sheet's markup, by its name."""
    if is_opendocument(archive):
        tables = ElementTree.fromstring(archive.read("content.xml")).iter(f"{_TABLE}table")
        return {table.get(f"{_TABLE}name", ""): _opendocument_sheet(table) for table in tables}
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{name}")) for name in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
    is_stale = any(one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr"))
    return {
        sheet.attrib["name"]: _excel_sheet(archive.read(targets[link]), is_stale)
        for sheet in book.iterfind("{*}sheets/{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


@cache
def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _excel_sheet(xml: bytes, is_stale: bool) -> Markup:
    markup, zeros, is_computed, n_rows, n_columns = Markup(), [], False, 0, 0
    for match in _CELL.finditer(xml):
        before, letters, number, after, inside = match.groups()
        row, column = int(number) - 1, _column(letters)
        n_rows, n_columns = max(n_rows, row + 1), max(n_columns, column + 1)
        attributes, value = before + after, _VALUE.search(inside)
        if b't="e"' in attributes and value:
            markup.faults[row, column] = value[1].decode()
        elif _FORMULA.search(inside):
            if not (value or b't="str"' in attributes):
                markup.faults[row, column] = UNCOMPUTED
            elif value and value[1] == b"0":
                zeros.append((row, column))
            else:
                is_computed = True
    if is_stale and not is_computed:  # XlsxWriter stores 0 for every formula, and asks to have them computed
        markup.faults |= dict.fromkeys(zeros, UNCOMPUTED)
    markup.shape = n_rows, n_columns
    return markup


def _opendocument_sheet(table: ElementTree.Element) -> Markup:
    markup, row = Markup(), 0
    for line in table.iter(f"{_TABLE}table-row"):
        column, n_rows = 0, int(line.get(f"{_TABLE}number-rows-repeated", 1))
        for cell in line:
            n_columns = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            text, has_value = "".join(cell.itertext()), f"{_OFFICE}value-type" in cell.attrib
            if has_value or text:
                markup.shape = row + n_rows, max(markup.shape[1], column + n_columns)
            if f"{_TABLE}formula" in cell.attrib and (text.startswith(("#", "Err:")) or not (has_value or len(cell))):
                markup.faults[row, column] = text or UNCOMPUTED
            if (spanned := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                markup.merged.append(((row, column), (row + spanned - 1, column)))
            column += n_columns
        row += n_rows
    return markup
