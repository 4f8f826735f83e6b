"""The one result type of every cue-combination analysis."""

from dataclasses import dataclass

import pandas as pd

from cuewise._core.storage import Stored
from cuewise._core.text import paragraphs
from cuewise.cues._verdicts import methods, summary
from cuewise.cues._verdicts.tables import COLUMNS, CueTables


@dataclass(frozen=True, eq=False, repr=False)
class CueResult(Stored, CueTables, home="cuewise.cues"):
    """What an experiment shows about cue combination. Tables that do not apply are empty.

    Attributes
    ----------
    conditions : DataFrame
        Each observer's ``sigma`` and ``reliability`` in each condition. ``low`` and ``high`` bound the reliability,
        and ``n`` counts the trials before trimming.
    tests : DataFrame
        The five tests of each observer. The null is accepted from ``lower`` to ``upper``.
    observers : DataFrame
        Each observer's ``verdict``, and ``efficiency`` and ``correlation`` with intervals. An observer who could not
        be tested has the verdict "flagged", and the reason in ``flag``.
    combinations : DataFrame
        Each combined reliability beside the optimal, best-cue and worst-cue ones, and its ``region``, A to D.
    weights : DataFrame
        Each cue's ``predicted`` weight, and the one ``observed`` on ``n`` conflict trials. ``conflict_p_value`` tests
        whether it changes with the size of the conflict.
    conflicts : DataFrame
        The observed weights at each size of conflict.
    group : DataFrame
        Tests across two or more observers. Each ``statistic`` is 100 under its null.
    exclusions : DataFrame
        Every trial that no reliability rests on, counted by observer, condition and reason.
    blocks : DataFrame
        For settings, the summed squared error in each block.
    proportions, curves : DataFrame
        For choices, the data and the fitted psychometric functions with their bands.
    combined : dict
        Each combined condition's single-cue conditions.
    options : dict
        How the analysis was run.
    """

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables that have rows.

        Returns
        -------
        dict of DataFrame
            Keyed by attribute name.
        """
        return {name: getattr(self, name) for name in COLUMNS if len(getattr(self, name))}

    def summary(self) -> str:
        """Say in plain sentences what was found, ending with the methods paragraph.

        Returns
        -------
        str
        """
        return paragraphs(*summary.findings(self), [f"Methods. {self.methods()}"])

    def methods(self) -> str:
        """Describe the analysis in a paragraph for a paper.

        Returns
        -------
        str
        """
        return methods.describe(self)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{n} {verdict}" for verdict, n in self.observers["verdict"].value_counts().items())
        return f"<CueResult of {self.options['analysis']}: {verdicts}. See .summary() and .tables()>"
