"""Where each part of a result goes on the page."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from cuewise._analysis.figures import Figure, file_suffixes
from cuewise._analysis.tables import Column, View
from cuewise._analysis.text import Findings, Methods, summary
from cuewise._core.text import label_text
from cuewise._report.page import Excerpt, ObserverSection, Page
from cuewise._report.pictures import Drawing
from cuewise._report.tables import MOST_SHOWN, Look, Shown, shown
from cuewise._table import ONLY

_MOST_EXCLUSIONS = 2000  # rows


class Layout(NamedTuple):
    """Everything of a result that its page shows."""

    title: str
    findings: Findings
    methods: Methods
    tables: dict[str, pd.DataFrame]
    group_views: tuple[View, ...]
    observer_views: tuple[View, ...]
    exclusions_view: View | None
    figures: Callable[[], Iterable[Figure]]  # called only if Matplotlib is there
    observers: list[Any]
    confidence: float
    call: dict[str, Any]  # as `provenance.recorded` keeps it

    def page(self, *, prefix: str = "", is_simulated: bool = False) -> Page:
        """`prefix` starts the names of its files, where several studies share a folder."""
        exclusions = None
        if self.exclusions_view and "exclusions" in self.tables:
            exclusions = _shown(self.exclusions_view, self.tables["exclusions"], _MOST_EXCLUSIONS)
        return Page(
            title=self.title,
            prefix=prefix,
            is_simulated=is_simulated,
            answer=self._answer(),
            details=self.findings.details,
            cautions=self._cautions(),
            drawings=self._drawings,
            tables=self._group_tables(),
            observers=self._observer_sections(),
            left_out=self.findings.left_out,
            exclusions=exclusions,
            methods=str(self.methods),
            references=sorted(self.methods.references),
            downloads=self.tables,
            confidence=self.confidence,
            call=self.call,
        )

    def summary(self) -> str:
        return summary(self.findings, self.methods)

    def excerpt(self) -> Excerpt:
        """Give the top of the page, with its first table."""
        tables = self._observer_sections()[0].tables if len(self.observers) == 1 else self._group_tables()
        return Excerpt(self.title, self._answer(), self._cautions(), self._drawings, tables[:1])

    def _answer(self) -> list[str]:
        if len(self.observers) != 1:
            return self.findings.answer
        return self.findings.answer + [line for lines in self.findings.by_observer.values() for line in lines]

    def _cautions(self) -> list[str]:
        """A reader of the page never saw the warnings."""
        warnings = dict.fromkeys(self.call.get("warnings", []))
        return [text for text in warnings if text not in self.findings.cautions] + self.findings.cautions

    def _drawings(self) -> Iterator[Drawing]:
        suffixes = file_suffixes(self.observers)
        for name, caption, draw, observer, _ in self.figures():
            yield Drawing(name + suffixes.get(observer, ""), caption, draw, observer)

    def _group_tables(self) -> list[Shown]:
        found = []
        for view in self.group_views:
            if (rows := self.tables.get(view.table.name)) is None:
                continue
            if "observer" in rows and rows["observer"].isna().any() and not view.with_observers:
                rows = rows[rows["observer"].isna()]
            found.append(_shown(view, rows))
        return found

    def _observer_sections(self) -> list[ObserverSection]:
        views = [view for view in self.observer_views if view.table.name in self.tables]
        split = [dict(list(self.tables[view.table.name].groupby("observer", sort=False))) for view in views]
        sections = []
        for label in self.observers:
            sections.append(
                ObserverSection(
                    label=label,
                    name="The observer" if label == ONLY else f"Observer {label_text(label)}",
                    verdict=self.findings.verdicts.get(label, ""),
                    # A lone observer's sentences are the page's answer.
                    lines=self.findings.by_observer.get(label, []) if len(self.observers) > 1 else [],
                    tables=[
                        _shown(view, rows[label]) for view, rows in zip(views, split, strict=True) if label in rows
                    ],
                )
            )
        return sections


def _shown(view: View, rows: pd.DataFrame, most: int = MOST_SHOWN) -> Shown:
    looks = [_look(column) for column in view.columns if column.name in rows]
    return shown(rows, view.table.name, view.caption, looks, most)


def _look(column: Column) -> Look:
    heading = column.heading or column.name.removeprefix("n_").replace("_", " ").capitalize()
    return Look(column.name, heading, column.dtype, column.ends, column.error, column.decimals)
