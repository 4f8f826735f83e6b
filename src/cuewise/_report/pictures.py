"""A result's figures, each drawn once for the page and for any files."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cuewise._core.errors import NothingToDrawError
from cuewise._core.text import label_text
from cuewise._report.contents import CAPTIONS, contents_of
from cuewise._table import ONLY
from cuewise.learning import DriftResult

# Text stays text, and the same result gives the same bytes.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "cuewise", "text.usetex": False, "interactive": False}


class Drawing(NamedTuple):
    name: str  # for its files
    caption: str
    draw: Callable[[], Any]
    observer: Any = None


class Picture(NamedTuple):
    name: str
    caption: str
    source: str  # empty if it failed
    width: int = 0
    failure: str = ""


def drawings(result: Any, observers: list[Any], shape: Any = None) -> Iterator[Drawing]:
    """List the group's figures, and then each observer's. `shape` is that of a template."""

    def drawing(function: str, suffix: str, name: str = "", **options: Any) -> Drawing:
        name = name or function
        draw = partial(_call, function, apart.get(options.get("observer"), result), options)
        return Drawing(name.replace("_", "-") + suffix, CAPTIONS[name], draw, options.get("observer"))

    contents, apart = contents_of(result), _apart(result) if isinstance(result, DriftResult) else {}
    for function in contents.figures:
        if function == "population_template":
            yield from (
                drawing(function, suffix, block=block) for suffix, block in _suffixes(result.population["block"])
            )
        else:
            yield drawing(function, "")
    for suffix, observer in _suffixes(observers):
        if "template" not in contents.observer_figures:
            is_only = len(observers) == 1
            own = [name for name in contents.observer_figures if not (is_only and name in contents.figures)]
            yield from (drawing(function, suffix, observer=observer) for function in own)
        elif blocks := list(dict.fromkeys(result.weights.loc[result.weights["observer"].isin([observer]), "block"])):
            image = shape if shape and len(shape) == 2 else None
            yield drawing("template", suffix, observer=observer, block=blocks[-1], shape=image)
            for quantity in ("mean", "sd") * (len(blocks) > 1):
                yield drawing("weights_by_block", suffix, f"{quantity}_by_block", observer=observer, quantity=quantity)


def _apart(result: DriftResult) -> dict[Any, DriftResult]:
    """Split the tables that have a row for every trial once, or each observer's figure would search them all."""
    weights, trials = (
        dict(list(rows.groupby("observer", sort=False))) for rows in (result.weights, result.predictions)
    )
    return {label: replace(result, weights=own, predictions=trials[label]) for label, own in weights.items()}


def _call(function: str, result: Any, options: dict[str, Any]) -> Any:
    from cuewise import plot

    return getattr(plot, function)(result, **options)


def _suffixes(labels: Any) -> Iterator[tuple[str, Any]]:
    """A label gives a file name only letters and digits. The number keeps labels that then look alike apart."""
    for index, label in enumerate(dict.fromkeys(labels), 1):
        safe = re.sub(r"[^A-Za-z0-9]+", "_", label_text(label))[:40]
        yield "" if label == ONLY else f"-{index:02d}-{safe}", label


def picture(drawing: Drawing, title: str = "", stem: Path | None = None) -> Picture | None:
    """Draw a figure as SVG, and with `stem` as PNG and PDF files too. Give None if the result has nothing for it."""
    import matplotlib.pyplot as plt

    before, svg = set(plt.get_fignums()), io.BytesIO()
    try:
        with plt.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = np.ravel(drawing.draw())[0].figure
            if title:
                figure.suptitle(title, fontsize="medium")
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
                figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
            if stem:
                figure.set_layout_engine("none")
                figure.savefig(f"{stem}.png", dpi=200)
                figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
    except NothingToDrawError:
        return None
    except OSError:
        raise
    except Exception as error:  # whatever went wrong in one figure, the rest of the page is still worth having
        return Picture(drawing.name, drawing.caption, "", failure=f"{type(error).__name__}: {error}")
    finally:
        for number in set(plt.get_fignums()) - before:
            plt.close(number)
    source = "data:image/svg+xml;base64," + base64.b64encode(_compact(svg.getvalue())).decode()
    return Picture(drawing.name, drawing.caption, source, _width(figure.get_figwidth()))


def _width(inches: float) -> int:
    """Give the pixels on the page, where two ordinary figures stand side by side."""
    return min(round(90 * inches), 460) if inches <= 6.5 else round(110 * inches)


def _compact(svg: bytes) -> bytes:
    """Drop indents, and round the paths to a hundredth of a point."""
    svg = re.sub(rb' d="[^"]*"', lambda path: re.sub(rb"(\.\d\d)\d+", rb"\1", path[0]).replace(b" \n", b" "), svg)
    return re.sub(rb">\s*\n\s*<", b"><", svg)
