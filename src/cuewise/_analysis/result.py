"""What every result offers its readers, made from what its analysis declares."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

import pandas as pd

from cuewise._analysis import text
from cuewise._analysis.contents import Contents
from cuewise._analysis.figures import Figure
from cuewise._analysis.layout import Layout
from cuewise._analysis.tables import Table, View
from cuewise._core.storage import Stored
from cuewise._report import page


class Result(Stored, Contents):
    """A subclass sets the class's values below, and gives `_findings`, `_methods` and `_figures`."""

    _title: ClassVar[str]
    _declared: ClassVar[tuple[Table, ...]]  # in the order of `tables()`
    _group_views: ClassVar[tuple[View, ...]] = ()  # at the top of the report
    _observer_views: ClassVar[tuple[View, ...]] = ()  # in each observer's section

    def _findings(self) -> text.Findings:
        raise NotImplementedError

    def _methods(self) -> text.Methods:
        raise NotImplementedError

    def _figures(self) -> Iterable[Figure]:
        """List the group's figures, and then each observer's. Import the code that draws them here."""
        raise NotImplementedError

    def _derived_tables(self) -> dict[str, pd.DataFrame]:
        """Give the declared tables that are computed when they are asked for, and so are not fields."""
        return {}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables that have rows.

        Returns
        -------
        dict of DataFrame
            Keyed by name. The manual's page of result tables explains each column.
        """
        derived, found = self._derived_tables(), {}
        for declared in self._declared:
            name = declared.name
            table = derived[name] if name in derived else getattr(self, name)
            if len(table):
                found[name] = table
        return found

    def methods(self) -> str:
        """Describe the analysis in a paragraph for a paper.

        Returns
        -------
        str
        """
        return str(self._methods())

    def summary(self) -> str:
        """Say in plain sentences what was found, ending with the methods paragraph.

        Returns
        -------
        str
        """
        return text.summary(self._findings(), self._methods())

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write the findings, figures, tables and methods as one HTML page that needs no network.

        Parameters
        ----------
        path : str or Path
            The file. One that exists is replaced whole, or not at all.

        Returns
        -------
        Path
            The file's full path.
        """
        return page.write(self._layout().page(), path)

    def _repr_html_(self) -> str:
        return page.render_excerpt(self._layout().excerpt())

    def _layout(self) -> Layout:
        exclusions = [table.whole_view("Trials left out") for table in self._declared if table.name == "exclusions"]
        return Layout(
            title=self._title,
            findings=self._findings(),
            methods=self._methods(),
            tables=self.tables(),
            group_views=self._group_views,
            observer_views=self._observer_views,
            exclusions_view=exclusions[0] if exclusions else None,
            figures=self._figures,
            observers=self._observer_labels(),
            confidence=self.options["confidence"],
            call=self.options["call"],
        )
