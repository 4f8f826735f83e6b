"""What the figures of a cue-combination analysis share."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from cuewise._analysis import figures
from cuewise.cues._result.tables import CueTables


def rows_to_draw(
    result: Any, table: str, needs: str, *, observer: Hashable | None = None, column: str = "observer"
) -> pd.DataFrame:
    return figures.rows_to_draw(figures.checked(result, CueTables), table, needs, observer=observer, column=column)


def first_cue_only(result: CueTables, rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the second of two cues, whose weight is one minus the first's."""
    cues = rows["condition"].map(result.combined.get)
    return rows[[len(members) > 2 or cue == members[0] for cue, members in zip(rows["cue"], cues, strict=True)]]
