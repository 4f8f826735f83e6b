"""Search a workbook's XML for what python-calamine, which reads its values, would take for blank or cannot tell.

That is uncomputed formulas, error values, a sheet's extent and, in OpenDocument, merged cells. Both .xlsx and .ods
files are zip archives of XML.
"""

import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias
from xml.etree import ElementTree

Position: TypeAlias = tuple[int, int]  # a row and a column, which count from 0

UNCOMPUTED = "(uncomputed formula)"

# Excel writes a cell as <c r="B7" t="type"><f>formula</f><v>value</v></c>, where each tag may have a prefix.
_CELL = re.compile(rb'<(?:\w+:)?c ([^>]*?)\br="([A-Z]+)(\d+)"([^>]*)(?<!/)>(.*?)</(?:\w+:)?c>', re.DOTALL)
_FORMULA = re.compile(rb"<(?:\w+:)?f[ />]")
_VALUE = re.compile(rb"<(?:\w+:)?v>([^<]+)<")
_ERROR_TYPE = b't="e"'
_TEXT_TYPE = b't="str"'

# OpenDocument's namespaces
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass
class Markup:
    """What is found in one sheet."""

    shape: tuple[int, int] = (0, 0)
    errors: dict[Position, str] = field(default_factory=dict)  # such as "#DIV/0!", or UNCOMPUTED
    merged: list[tuple[Position, Position]] = field(default_factory=list)  # the first and last cells of each range


def is_opendocument(archive: zipfile.ZipFile) -> bool:
    return "content.xml" in archive.namelist()


def read(archive: zipfile.ZipFile) -> dict[str, Markup]:
    """Give each sheet's markup, by its name."""
    if is_opendocument(archive):
        return _opendocument_sheets(archive)
    return _excel_sheets(archive)


def _excel_sheets(archive: zipfile.ZipFile) -> dict[str, Markup]:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    member_names = {}
    for link in links:
        absolute_path = posixpath.join("/xl", link.get("Target", ""))
        member_names[link.get("Id")] = absolute_path.removeprefix("/")
    asks_to_recalculate = any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in book.iterfind("{*}calcPr"))

    markups = {}
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        for attribute, link_id in sheet.items():
            if attribute.endswith("}id"):
                name = sheet.attrib["name"]
                markups[name] = _excel_sheet(archive.read(member_names[link_id]), asks_to_recalculate)
    return markups


def _excel_sheet(xml: bytes, asks_to_recalculate: bool) -> Markup:
    errors = {}
    formulas_of_zero = []
    has_computed_formula = False
    n_rows = n_columns = 0
    for match in _CELL.finditer(xml):
        attributes_before, letters, number, attributes_after, content = match.groups()
        row = int(number) - 1
        column = _column_index(letters)
        n_rows = max(n_rows, row + 1)
        n_columns = max(n_columns, column + 1)

        attributes = attributes_before + attributes_after
        value = _VALUE.search(content)
        if _ERROR_TYPE in attributes and value:
            errors[row, column] = value[1].decode()
        elif _FORMULA.search(content):
            if not value and _TEXT_TYPE not in attributes:
                errors[row, column] = UNCOMPUTED
            elif value and value[1] == b"0":
                formulas_of_zero.append((row, column))
            else:
                has_computed_formula = True

    # XlsxWriter stores 0 for every formula, and asks to have them computed.
    if asks_to_recalculate and not has_computed_formula:
        errors |= dict.fromkeys(formulas_of_zero, UNCOMPUTED)
    return Markup((n_rows, n_columns), errors)


@cache
def _column_index(letters: bytes) -> int:
    """Turn A into 0, Z into 25, AA into 26, and so on."""
    number = 0
    for letter in letters:
        number = 26 * number + (letter - ord("A") + 1)
    return number - 1


def _opendocument_sheets(archive: zipfile.ZipFile) -> dict[str, Markup]:
    content = ElementTree.fromstring(archive.read("content.xml"))
    return {table.get(f"{_TABLE}name", ""): _opendocument_sheet(table) for table in content.iter(f"{_TABLE}table")}


def _opendocument_sheet(table: ElementTree.Element) -> Markup:
    """Cells have no addresses here, and a run of equal rows or cells is written once, so positions are counted."""
    markup = Markup()
    row = 0
    for row_element in table.iter(f"{_TABLE}table-row"):
        row_repeats = int(row_element.get(f"{_TABLE}number-rows-repeated", 1))
        column = 0
        for cell in row_element:
            column_repeats = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            text = "".join(cell.itertext())
            has_value = f"{_OFFICE}value-type" in cell.attrib
            if has_value or text:
                n_columns = max(markup.shape[1], column + column_repeats)
                markup.shape = row + row_repeats, n_columns

            if f"{_TABLE}formula" in cell.attrib:
                is_error = text.startswith(("#", "Err:"))
                is_uncomputed = not has_value and len(cell) == 0
                if is_error or is_uncomputed:
                    markup.errors[row, column] = text or UNCOMPUTED

            rows_spanned = int(cell.get(f"{_TABLE}number-rows-spanned", 1))
            if rows_spanned > 1:
                markup.merged.append(((row, column), (row + rows_spanned - 1, column)))
            column += column_repeats
        row += row_repeats
    return markup
