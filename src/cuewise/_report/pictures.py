"""Figures, each drawn once for the page and for any files."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cuewise._core.errors import NothingToDrawError

# Text stays text, and the same result gives the same bytes.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "cuewise", "text.usetex": False, "interactive": False}


class Drawing(NamedTuple):
    name: str  # of its files
    caption: str
    draw: Callable[[], Any]  # which gives the axes
    observer: Any = None


class Picture(NamedTuple):
    name: str
    caption: str
    source: str  # a data URL, or empty if it failed
    width: int = 0
    failure: str = ""


def picture(drawing: Drawing, title: str = "", stem: Path | None = None) -> Picture | None:
    """Draw a figure as SVG, and with `stem` as PNG and PDF files too. Give None if it has nothing to show."""
    import matplotlib.pyplot as plt

    open_before, svg = set(plt.get_fignums()), io.BytesIO()
    try:
        with plt.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = np.ravel(drawing.draw())[0].figure
            if title:
                figure.suptitle(title, fontsize="medium")
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
                figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
            if stem:
                figure.set_layout_engine("none")  # the first saving has laid it out
                figure.savefig(f"{stem}.png", dpi=200)
                figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
    except NothingToDrawError:
        return None
    except OSError:
        raise
    except Exception as error:  # whatever went wrong in one figure, the rest of the page is still worth having
        return Picture(drawing.name, drawing.caption, "", failure=f"{type(error).__name__}: {error}")
    finally:
        for number in set(plt.get_fignums()) - open_before:
            plt.close(number)
    source = "data:image/svg+xml;base64," + base64.b64encode(_compact(svg.getvalue())).decode()
    return Picture(drawing.name, drawing.caption, source, _width(figure.get_figwidth()))


def _width(inches: float) -> int:
    """Give the pixels on the page, where two ordinary figures stand side by side."""
    if inches <= 6.5:
        return min(round(90 * inches), 460)
    return round(110 * inches)


def _compact(svg: bytes) -> bytes:
    """Drop indents, and round the paths to a hundredth of a point."""

    def rounded(path: re.Match[bytes]) -> bytes:
        return re.sub(rb"(\.\d\d)\d+", rb"\1", path[0]).replace(b" \n", b" ")

    svg = re.sub(rb' d="[^"]*"', rounded, svg)
    return re.sub(rb">\s*\n\s*<", b"><", svg)
