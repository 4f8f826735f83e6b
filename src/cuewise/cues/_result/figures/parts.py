"""What the figures of a cue-combination analysis share."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from cuewise._analysis import figures
from cuewise._drawing.parts import text
from cuewise._drawing.style import GREY
from cuewise.cues._result.tables import CueTables

OPTIMAL_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": "--"}


def rows_to_draw(
    result: Any, table: str, needs: str, *, observer: Hashable | None = None, column: str = "observer"
) -> pd.DataFrame:
    """Give the rows of one of the result's tables that have a value in `column`, for one observer or for all.

    If there are none, the error says what the figure `needs`.
    """
    return figures.rows_to_draw(figures.checked(result, CueTables), table, needs, observer=observer, column=column)


def first_cue_only(result: CueTables, rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the second of two cues, whose weight is one minus the first's. Three or more cues are all kept."""
    cues_of_row = rows["condition"].map(result.combined.get)
    is_kept = [len(cues) > 2 or cue == cues[0] for cue, cues in zip(rows["cue"], cues_of_row, strict=True)]
    return rows[is_kept]


def weight_label(cue: Hashable, condition: Hashable) -> str:
    return f"{text(cue)} in {text(condition)}"
