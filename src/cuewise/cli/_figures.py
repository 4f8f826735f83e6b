"""Which figures a result has, and their files."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import matplotlib.pyplot as plt

from cuewise import plot
from cuewise._core.errors import NothingToDrawError
from cuewise._core.progress import Progress
from cuewise._core.text import label_text
from cuewise._table import ONLY
from cuewise.cues import CueResult, PowerResult
from cuewise.learning import BlockResult
from cuewise.psychometric import CurveResult

Result: TypeAlias = CueResult | CurveResult | PowerResult | BlockResult
Figures: TypeAlias = Iterator[tuple[str, Callable[[], Any]]]


def save_all(result: Result, folder: Path, prefix: str, shape: Any, title: str) -> None:
    plt.switch_backend("agg")
    figures: list[tuple[str, Callable[[], Any]]]
    if isinstance(result, PowerResult):
        figures = [("power-curves", partial(plot.power_curves, result))]
    elif isinstance(result, CurveResult):
        figures = list(_of_curves(result))
    else:
        figures = list(_of_cues(result) if isinstance(result, CueResult) else _of_blocks(result, shape))
    with Progress(len(figures), "Figures", "auto") as progress:
        for name, draw in figures:
            progress.update()
            try:
                figure = draw().figure
            except NothingToDrawError:
                continue
            if title:
                figure.suptitle(title, fontsize="medium")
            figure.savefig(folder / f"{prefix}{name}.png", dpi=200)
            figure.savefig(folder / f"{prefix}{name}.pdf", metadata={"CreationDate": None})
            plt.close(figure)


def _of_cues(result: CueResult) -> Figures:
    whole: list[Any] = [plot.efficiencies, plot.predicted_sigmas, plot.predicted_weights, plot.weights_by_conflict]
    whole += [plot.group_sigmas, plot.conflict_biases, plot.group_weights]
    for draw in whole:
        yield _name(draw), partial(draw, result)
    for suffix, observer in _suffixes(result.observers["observer"]):
        for draw in (plot.reliability_regions, plot.setting_errors, plot.psychometric_curves):
            yield _name(draw) + suffix, partial(draw, result, observer=observer)


def _of_curves(result: CurveResult) -> Figures:
    yield "thresholds", partial(plot.thresholds, result)
    yield "population-curves", partial(plot.population_curves, result)
    for suffix, observer in _suffixes(result.proportions["observer"]):
        yield f"psychometric-curves{suffix}", partial(plot.psychometric_curves, result, observer=observer)


def _of_blocks(result: BlockResult, shape: Any) -> Figures:
    for suffix, block in _suffixes(result.population.get("block", [])):
        yield f"population-template{suffix}", partial(plot.population_template, result, block=block)
    whole: list[Any] = [plot.accuracy, plot.dot_products]
    for draw in whole:
        yield _name(draw), partial(draw, result)
    for suffix, observer in _suffixes(result.blocks["observer"]):
        blocks = list(dict.fromkeys(result.weights.loc[result.weights["observer"].isin([observer]), "block"]))
        if len(blocks) > 1:
            for quantity in ("mean", "sd"):
                yield (
                    f"{quantity}-by-block{suffix}",
                    partial(plot.weights_by_block, result, quantity=quantity, observer=observer),
                )
        if blocks:  # the last block shows where the observer ended up
            image = shape if shape and len(shape) == 2 else None
            yield f"template{suffix}", partial(plot.template, result, shape=image, observer=observer, block=blocks[-1])


def _name(draw: Callable[..., Any]) -> str:
    return draw.__name__.replace("_", "-")


def _suffixes(observers: Any) -> Iterator[tuple[str, Any]]:
    """A label gives a file name only letters and digits. The number keeps labels that then look alike apart."""
    for index, label in enumerate(dict.fromkeys(observers), 1):
        safe = re.sub(r"[^A-Za-z0-9]+", "_", label_text(label))[:40]
        yield "" if label == ONLY else f"-{index:02d}-{safe}", label
