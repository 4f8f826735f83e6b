"""The table that answers a question: the user's columns, then any class, and then the estimates."""

from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.tables import Row
from cuewise._core.errors import warn
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise.logistic._inference.reading import ReadingMixin

CLASS = "class"
_SKEWED = 1.25  # a ratio's mean over its median


class Answers:
    def __init__(self, model: ReadingMixin) -> None:
        self._classes, self.shown_classes = model.classes_.tolist(), shown_classes(model)
        self._rows: list[tuple[Row, Row]] = []

    def add(self, labels: Row, class_place: int, **values: Any) -> None:
        of_class = {CLASS: self._classes[class_place]} if len(self._classes) > 2 else {}
        self._rows.append((labels, of_class | values))

    def add_draws(
        self, labels: Row, draws: Floats, levels: tuple[float, float], *, is_ratio: bool = False, **before: Any
    ) -> None:
        """Summarise draws, [class, draw], by their mean and a central interval."""
        for place in self.shown_classes:
            low, high = np.quantile(draws[place], levels)
            estimate = draws[place].mean()
            if is_ratio and not estimate < _SKEWED * (median := np.median(draws[place])):
                estimate = median
                warn("A few draws would decide the mean of this ratio, so its estimate is the median.")
            self.add(labels, place, **before, estimate=estimate, low=low, high=high)

    def table(self) -> pd.DataFrame:
        """A user's column that has the name of one of ours gets an underscore after it."""
        labels, values = (pd.DataFrame(list(part)) for part in zip(*self._rows, strict=True))
        table = pd.concat([labels.rename(columns=lambda name: f"{name}_" if name in values else name), values], axis=1)
        if len(self._classes) == 2:
            table.attrs["positive_class"] = self._classes[self.shown_classes[0]]
        return table


def shown_classes(model: ReadingMixin) -> list[int]:
    """Of two classes only the second has a row or, with a guess rate, the one that means correct."""
    likelihood = model._predictive().likelihood
    if len(model.classes_) == 2:
        return [int(likelihood.guessed) if likelihood.guess else 1]
    return list(range(len(model.classes_)))


def probability_of(model: ReadingMixin, label: Any = None) -> str:
    """Name a class's probability for a reader, by default that of the one of two that is shown."""
    if model._fitted["counts"] is not None:
        return "P(success)"
    label = model.classes_.tolist()[shown_classes(model)[0]] if label is None else label
    response = (model._fitted["coding"] or {}).get("response")
    return (
        f"P({label_text(label)})" if isinstance(label, str) or not response else f"P({response} = {label_text(label)})"
    )
