"""Pieces that figures share."""

import textwrap
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise._tables import ONLY, listing
from cuewise._text import label_text
from cuewise.cues import CueResult
from cuewise.plot._style import PALETTE, Axes, NothingToDrawError, plain

_MARKERS = "osD^vP"
_CHARACTERS_PER_INCH = 11


def text(label: Hashable) -> str:
    return plain(label_text(label))


def styles() -> Iterator[tuple[str, str]]:
    """Pair colours with markers, so that series differ in print too. The pairs repeat only after 42."""
    return zip(cycle(PALETTE), cycle(_MARKERS))


def rows_to_draw(
    result: CueResult, table: str, needs: str, *, observer: Hashable | None = None, column: str = "observer"
) -> pd.DataFrame:
    """Give a table's rows that have a value in `column`, for one observer or all, or say what is missing."""
    if not isinstance(result, CueResult):
        raise ValueError(f"Pass the result of an analysis in cuewise.cues, not a {type(result).__name__}.")
    rows = getattr(result, table).dropna(subset=column)
    if observer is not None:
        if observer not in (known := result.observers["observer"].tolist()):
            raise ValueError(f"There is no observer {observer!r}. The observers are {listing(known)}.")
        rows = rows[rows["observer"].isin([observer])]
    if rows.empty:
        raise NothingToDrawError(f"There is nothing to draw: this figure needs {needs}.")
    return rows


def first_cue_only(result: CueResult, rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the second of two cues, whose weight is one minus the first's."""
    cues = rows["condition"].map(result.combined.get)
    return rows[[len(members) > 2 or cue == members[0] for cue, members in zip(rows["cue"], cues, strict=True)]]


def title_observer(ax: Axes, observers: pd.Series) -> None:
    if observers.nunique() == 1 and observers.iloc[0] != ONLY:
        ax.set_title(f"Observer {text(observers.iloc[0])}", fontsize="medium")


def intervals(ax: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, alpha: float = 1) -> None:
    ax.vlines(x, low, high, color=color, linewidth=1, alpha=alpha)


def name_ticks(ax: Axes, positions: ArrayLike, labels: Iterable[Hashable]) -> None:
    """Label categories, turning the labels if they would touch."""
    names = [text(label) for label in labels]
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 0.75
    crowded = (max(map(len, names)) + 1) * len(names) > _CHARACTERS_PER_INCH * inches
    ax.set_xticks(np.asarray(positions), names, rotation=90 if crowded else 0)


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], title: str | None = None) -> None:
    """Put the legend beside the axes, where it covers nothing. Labels may start with an underscore."""
    box = ax.legend(
        handles,
        ["label"] * len(labels),
        title=title,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        ncols=1 + (len(labels) - 1) // 14,
    )
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set_text(textwrap.fill(label, 28, break_long_words=False))
