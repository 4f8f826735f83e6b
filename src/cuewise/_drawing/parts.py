"""Pieces that figures share."""

import textwrap
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise._core.text import label_text, printable
from cuewise._core.typing import Floats
from cuewise._drawing.style import PALETTE, Axes
from cuewise._table import ONLY

MOST_LINES = 7  # that the palette tells apart. More features than this are drawn as a heat map
_MARKERS = "osD^vP"
_CHARACTERS_PER_INCH = 11


def text(label: Hashable) -> str:
    """Make a user's label safe from mathtext."""
    return printable(label_text(label)).replace("$", r"\$")


def styles() -> Iterator[tuple[str, str]]:
    """Pair colours with markers, so that series differ in print too. The pairs repeat only after 42."""
    return zip(cycle(PALETTE), cycle(_MARKERS))


def title(ax: Axes, rows: pd.DataFrame, columns: Sequence[str] = ("observer",)) -> None:
    """Name the observer, or the block, that all the rows share."""
    shared = {name: rows[name].iloc[0] for name in columns if rows[name].nunique() == 1}
    if words := ", ".join(f"{name} {text(label)}" for name, label in shared.items() if label != ONLY):
        ax.set_title(words[0].upper() + words[1:], fontsize="medium")


def intervals(ax: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, alpha: float = 1) -> None:
    ax.vlines(x, low, high, color=color, linewidth=1, alpha=alpha)


def name_ticks(ax: Axes, positions: ArrayLike, labels: Iterable[Hashable]) -> None:
    """Label categories, turning the labels if they would touch."""
    names = [text(label) for label in labels]
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 0.75

    def characters() -> int:
        return (max(len(line) for name in names for line in name.split("\n")) + 1) * len(names)

    if characters() > 0.7 * _CHARACTERS_PER_INCH * inches:
        names = [name if "\n" in name else name.replace(" ", "\n", 1) for name in names]
    is_crowded = characters() > _CHARACTERS_PER_INCH * inches
    names = [name.replace("\n", " ") for name in names] if is_crowded else names
    ax.set_xticks(np.asarray(positions), names, rotation=90 if is_crowded else 0)


def heat_map(
    ax: Axes, values: Floats, names: Sequence[Hashable], label: str, across: tuple[float, float], signed: bool = True
) -> None:
    """Draw a row for each feature, over columns whose first and last centres are `across`."""
    reach = np.nanquantile(np.abs(values), 0.995)
    scale: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach} if signed else {"cmap": "cividis", "vmin": 0}
    extent = (across[0] - 0.5, across[1] + 0.5, len(names) - 0.5, -0.5)
    image = ax.imshow(values, **scale, vmax=reach, extent=extent, aspect="auto", interpolation="none")
    ax.figure.colorbar(image, ax=ax, label=label)
    step = -(-len(names) // 24)
    ax.set_yticks(range(0, len(names), step), [text(name) for name in names[::step]], fontsize="small")


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Put the legend beside the axes, where it covers nothing. Labels may start with an underscore."""
    box = ax.legend(
        handles,
        ["label"] * len(labels),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        fontsize="small",
        alignment="left",
        ncols=1 + (len(labels) - 1) // 14,
    )
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set_text(textwrap.fill(label, 28, break_long_words=False))
