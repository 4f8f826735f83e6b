"""The table that answers a question: the user's columns, then any class, and then the estimates."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats
from cuewise.logistic._inference.reading import ReadingMixin

CLASS = "class"


class Answers:
    def __init__(self, classes: NDArray) -> None:
        self._classes = classes.tolist()
        self._rows: list[tuple[Row, Row]] = []

    @property
    def shown_classes(self) -> range:
        """Of two classes, only the positive one has a row."""
        return range(len(self._classes) == 2, len(self._classes))

    def add(self, labels: Row, class_place: int, **values: Any) -> None:
        of_class = {CLASS: self._classes[class_place]} if len(self._classes) > 2 else {}
        self._rows.append((labels, of_class | values))

    def add_draws(self, labels: Row, draws: Floats, levels: tuple[float, float], **before: Any) -> None:
        """Summarise draws, [class, draw], by their mean and a central interval."""
        for place in self.shown_classes:
            low, high = np.quantile(draws[place], levels)
            self.add(labels, place, **before, estimate=draws[place].mean(), low=low, high=high)

    def table(self) -> pd.DataFrame:
        """A user's column that has the name of one of ours gets an underscore after it."""
        labels, values = (pd.DataFrame(list(part)) for part in zip(*self._rows, strict=True))
        table = pd.concat([labels.rename(columns=lambda name: f"{name}_" if name in values else name), values], axis=1)
        if len(self._classes) == 2:
            table.attrs["positive_class"] = self._classes[1]
        return table


def positive_class(model: ReadingMixin) -> Any:
    """Name the second of two classes, for a reader."""
    return "success" if model._fitted["counts"] is not None else model.classes_.tolist()[1]
