"""Pieces that many figures share: labels, titles, intervals, heat maps and legends."""

import math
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
_MOST_NAMED_ROWS = 24  # of a heat map
_MOST_LEGEND_ROWS = 14
_LEGEND_CHARACTERS = 28  # on one line


def text(label: Hashable) -> str:
    """Give a user's label as text, in which Matplotlib will not take dollar signs for mathematics."""
    return printable(label_text(label)).replace("$", r"\$")


def with_units(name: str, units: str | None) -> str:
    """Label an axis."""
    return text(f"{name} ({units})" if units else name)


def styles() -> Iterator[tuple[str, str]]:
    """Pair colours with markers, so that series differ in print too. The pairs repeat only after 42."""
    return zip(cycle(PALETTE), cycle(_MARKERS))


def title(ax: Axes, rows: pd.DataFrame, columns: Sequence[str] = ("observer",)) -> None:
    """Name the observer, or the block, that all the rows share."""
    parts = []
    for name in columns:
        if rows[name].nunique() != 1:
            continue
        label = rows[name].iloc[0]
        if label != ONLY:
            parts.append(f"{name} {text(label)}")
    if parts:
        words = ", ".join(parts)
        ax.set_title(words[0].upper() + words[1:], fontsize="medium")


def intervals(ax: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, color: str, alpha: float = 1) -> None:
    ax.vlines(x, low, high, color=color, linewidth=1, alpha=alpha)


def name_ticks(ax: Axes, positions: ArrayLike, labels: Iterable[Hashable]) -> None:
    """Label the categories on the x axis. Long labels take two lines, and are turned upright if they would touch."""
    names = [text(label) for label in labels]
    usable_inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 0.75
    if _characters_across(names) > 0.7 * _CHARACTERS_PER_INCH * usable_inches:
        names = [_on_two_lines(name) for name in names]

    rotation = 0
    if _characters_across(names) > _CHARACTERS_PER_INCH * usable_inches:
        names = [name.replace("\n", " ") for name in names]
        rotation = 90
    ax.set_xticks(np.asarray(positions), names, rotation=rotation)


def _characters_across(names: list[str]) -> int:
    """Give the width of evenly spaced labels, with a space after the widest."""
    widest = max(len(line) for name in names for line in name.split("\n"))
    return (widest + 1) * len(names)


def _on_two_lines(name: str) -> str:
    return name if "\n" in name else name.replace(" ", "\n", 1)


def heat_map(
    ax: Axes, values: Floats, names: Sequence[Hashable], label: str, across: tuple[float, float], signed: bool = True
) -> None:
    """Draw `values`, which are [feature, column], with a row for each of the features' `names`.

    `across` holds the x of the first and last columns' centres, and `label` names the colour bar. If the values are
    `signed`, the colours diverge from zero.
    """
    largest = np.nanquantile(np.abs(values), 0.995)  # so that a few extreme values do not set the scale
    if signed:
        colormap, smallest = "RdBu_r", -largest
    else:
        colormap, smallest = "cividis", 0
    first_x, last_x = across
    extent = (first_x - 0.5, last_x + 0.5, len(names) - 0.5, -0.5)
    image = ax.imshow(
        values, cmap=colormap, vmin=smallest, vmax=largest, extent=extent, aspect="auto", interpolation="none"
    )
    ax.figure.colorbar(image, ax=ax, label=label)

    step = math.ceil(len(names) / _MOST_NAMED_ROWS)
    ax.set_yticks(range(0, len(names), step), [text(name) for name in names[::step]], fontsize="small")


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Put the legend beside the axes, where it covers nothing."""
    # Matplotlib may drop an entry whose label starts with an underscore, so the real labels are set afterwards.
    placeholders = ["label"] * len(labels)
    box = ax.legend(
        handles,
        placeholders,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        fontsize="small",
        alignment="left",
        ncols=math.ceil(len(labels) / _MOST_LEGEND_ROWS),
    )
    for entry, label in zip(box.get_texts(), labels, strict=True):
        entry.set_text(textwrap.fill(label, _LEGEND_CHARACTERS, break_long_words=False))


def round_log_ticks(ax: Axes) -> None:
    """Label a logarithmic y axis with plain round numbers, if two or more of them are in view."""
    low, high = ax.get_ylim()
    if high > 300 * low:  # the powers of ten are enough
        return
    multiples = (1, 1.5, 2, 3, 5, 7) if high < 12 * low else (1, 2, 5)
    first_power = int(np.floor(np.log10(low)))
    last_power = int(np.log10(high))
    candidates: list[float] = []
    for power in range(first_power, last_power + 1):
        candidates += [multiple * 10.0**power for multiple in multiples]
    ticks = [tick for tick in candidates if low <= tick <= high]
    if len(ticks) > 1:
        ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.set_yticks([], minor=True)
