"""What every analysis's result offers its readers."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cuewise._core.text import paragraphs


class Findings(NamedTuple):
    """A result in sentences. The summary and the report are two layouts of these."""

    answer: list[str]
    details: list[str]
    by_observer: dict[Any, list[str]]
    cautions: list[str]  # each says what to do
    left_out: list[str]


def left_out(exclusions: pd.DataFrame) -> list[str]:
    counts = exclusions.groupby("reason")["n"].sum()
    reasons = "; ".join(f"{n:,} ({reason})" for reason, n in counts.items())
    return [f"Trials left out: {reasons}." if reasons else "No trial was left out."]


class Reportable:
    def _findings(self) -> Findings:
        raise NotImplementedError

    def methods(self) -> str:
        """Describe the analysis in a paragraph for a paper."""
        raise NotImplementedError

    def summary(self) -> str:
        """Say in plain sentences what was found, ending with the methods paragraph."""
        found = self._findings()
        observers = [line for lines in found.by_observer.values() for line in lines]
        methods = [f"Methods. {self.methods()}"]
        return paragraphs(found.answer, found.details, observers, found.cautions + found.left_out, methods)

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
        from cuewise import report  # which draws, and so comes after every analysis

        return report.write(self, path)

    def _repr_html_(self) -> str:
        from cuewise import report

        return report.excerpt(self)
