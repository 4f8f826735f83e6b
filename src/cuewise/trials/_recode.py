"""Put other labels or numbers in the place of a column's own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools
from cuewise._table import listing
from cuewise._table.numerals import NUMBER, SPACE_BAR
from cuewise._table.spellings import without_case
from cuewise.trials._selection import different_cells, matching_cells
from cuewise.trials._sheet import Sheet, distinct, name_key, repeated, tidy
from cuewise.trials._values import CODE


def checked(recode: Any) -> Mapping[str, Mapping[Any, Any]]:
    is_nested = isinstance(recode, Mapping) and all(isinstance(codes, Mapping) for codes in recode.values())
    if not is_nested or not all(np.ndim(new) == 0 for codes in recode.values() for new in codes.values()):
        raise OptionError(named("recode"), ' must give each column its old and new values: {"key": {"f": 0, "j": 1}}.')
    return recode


def recoded(sheets: list[Sheet], name: str, codes: Mapping[Any, Any]) -> list[Sheet]:
    """Change all the values at once, so that two can be swapped."""
    unmatched = dict.fromkeys(codes)
    changed = []
    for sheet in sheets:
        if name not in sheet.cells:
            changed.append(sheet)
            continue
        place_of_rows, cells = distinct(sheet.cells[name])
        new_cells = list(cells)
        # A cell that is spelt just as one key is goes to that key, and not to another in another letter case.
        for matching in (_in_any_case, _as_typed):
            for old, new in codes.items():
                for place in np.flatnonzero(matching(cells, old, sheet.decimal)):
                    new_cells[place] = _as_cell(new)
                    unmatched.pop(old, None)
        factors = {key: levels for key, levels in sheet.factors.items() if key != name_key(name)}
        changed.append(sheet.with_columns({name: repeated(new_cells, place_of_rows)})._replace(factors=factors))

    if unmatched:
        held = listing(different_cells(sheets, name), 12)
        problem = f" has {listing(unmatched)} for column {name!r}, but no row has that. The column holds {held}."
        raise OptionError(named("recode"), problem)
    return changed


def _as_typed(cells: list[Any], old: Any, decimal: str | None) -> Bools:
    if old == SPACE_BAR:
        return np.array([cell == SPACE_BAR for cell in cells], bool)
    return matching_cells(cells, old, decimal)


def _in_any_case(cells: list[Any], old: Any, _: str | None) -> Bools:
    key = without_case(str(tidy(old)))
    # PsychoPy writes a key as a list of one.
    labels = [str(cell).removeprefix("['").removesuffix("']") for cell in cells]
    return np.array([label != "" and without_case(label) == key for label in labels], bool)


def _as_cell(new: Any) -> Any:
    """A number that was typed as text is one, whatever the file's decimal mark."""
    if isinstance(new, np.generic):
        new = new.item()
    if isinstance(new, bool):
        return int(new)
    if isinstance(new, str) and NUMBER["."].fullmatch(new) and not CODE.fullmatch(new) and not set(new) & set(", '"):
        return tidy(float(new))
    return tidy(new)
