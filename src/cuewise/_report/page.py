"""From plain values to a page of HTML."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cuewise._core.errors import warn
from cuewise._core.files import aside, move_in
from cuewise._core.progress import tracked
from cuewise._core.text import printable
from cuewise._report.pictures import Drawing, Picture, picture
from cuewise._report.tables import Shown, downloads

_NO_FIGURES = "There are no figures, since Matplotlib is not installed. Run `pip install matplotlib`."


class ObserverSection(NamedTuple):
    label: Any  # as the drawings have it
    name: str
    verdict: str
    lines: list[str]
    tables: list[Shown]


class Page(NamedTuple):
    title: str
    prefix: str
    is_simulated: bool
    answer: list[str]
    details: list[str]
    cautions: list[str]
    drawings: Callable[[], Iterable[Drawing]]
    tables: list[Shown]
    observers: list[ObserverSection]
    left_out: list[str]  # empty if the analysis has no trials
    exclusions: Shown | None
    methods: str
    references: list[str]
    downloads: dict[str, pd.DataFrame]
    confidence: float
    call: dict[str, Any]


class Excerpt(NamedTuple):
    """What a notebook shows."""

    title: str
    answer: list[str]
    cautions: list[str]
    drawings: Callable[[], Iterable[Drawing]]
    tables: list[Shown]


def write(page: Page, path: str | os.PathLike[str]) -> Path:
    file = Path(path).expanduser().resolve()
    if file.is_dir():
        raise ValueError(f"{file} is a folder. Name the page itself, such as {file / 'report.html'}.")
    with aside(file.parent) as stage:
        (stage / file.name).write_bytes(render([page]))
        move_in(stage, [file.name])
    return file


def render(pages: list[Page], figure_folder: Path | None = None) -> bytes:
    """Put one or more studies in a document. With `figure_folder`, their figures are saved there too."""
    studies = [_template_values(page, figure_folder) for page in pages]
    return _template("page.html").render(studies=studies).encode("utf-8", "replace")


def render_excerpt(excerpt: Excerpt) -> str:
    first_picture = []
    for drawing in excerpt.drawings() if find_spec("matplotlib") else []:
        if drawn := picture(drawing):
            first_picture = [drawn]
            break
    values = excerpt._asdict() | {"pictures": first_picture, "is_simulated": False}
    return _template("excerpt.html").render(part=values)


def _template_values(page: Page, figure_folder: Path | None) -> dict[str, Any]:
    pictures: dict[Any, list[Picture]] = {None: []} | {section.label: [] for section in page.observers}
    cautions = page.cautions
    if find_spec("matplotlib"):
        for observer, drawn in _drawn(page, figure_folder):
            pictures[observer].append(drawn)
    else:
        cautions = [*cautions, _NO_FIGURES]
    if len(page.observers) == 1:  # whose figures are the study's
        only = page.observers[0].label
        pictures = {None: pictures[only] + pictures[None], only: []}

    return page._asdict() | {
        "cautions": cautions,
        "pictures": pictures[None],
        "observers": [section._asdict() | {"pictures": pictures[section.label]} for section in page.observers],
        "downloads": downloads(page.downloads),
        "confidence": f"{100 * page.confidence:g}%",
    }


def _drawn(page: Page, figure_folder: Path | None) -> list[tuple[Any, Picture]]:
    """Draw every figure that has something to show, and give each with its observer."""
    found = []
    title = "Simulated data" if page.is_simulated else ""
    for drawing in tracked(list(page.drawings()), "Figures"):
        stem = None if figure_folder is None else figure_folder / f"{page.prefix}{drawing.name}"
        drawn = picture(drawing, title, stem)
        if drawn is None:
            continue
        found.append((drawing.observer, drawn))
        if drawn.failure:
            warn(f"The figure {drawing.name} could not be drawn ({drawn.failure}). The tables are complete.")
    return found


@cache
def _template(name: str) -> Any:
    from jinja2 import Environment, FunctionLoader, StrictUndefined  # an analysis with no report never pays for it

    def load(file: str) -> str:
        return Path(__file__).with_name("templates").joinpath(file).read_text(encoding="utf-8")

    def without_control_characters(value: Any) -> Any:
        is_words = isinstance(value, str) and not hasattr(value, "__html__") and not value.startswith("data:")
        return printable(value) if is_words else value

    environment = Environment(
        loader=FunctionLoader(load),
        finalize=without_control_characters,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)
