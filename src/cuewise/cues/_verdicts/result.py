"""The one result type of every cue-combination analysis."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cuewise._storage import StoredResult, public
from cuewise._text import paragraphs
from cuewise.cues import _methods, _summary

COLUMNS = {
    "conditions": "observer condition n sigma reliability low high sigma_low sigma_high note",
    "tests": "observer test statistic lower upper p_value rejected",
    "observers": "observer verdict efficiency efficiency_low efficiency_high correlation correlation_low "
    "correlation_high efficiency_correlated correlation_could_explain flag",
    "combinations": "observer condition reliability low high predicted predicted_low predicted_high best worst region",
    "weights": "observer condition cue predicted predicted_low predicted_high observed low high n "
    "conflict_p_value note",
    "conflicts": "observer condition cue conflict n observed low high",
    "group": "test n_observers statistic low high lower upper p_value rejected verdict",
    "exclusions": "observer condition reason n",
    "blocks": "observer block n setting_error practice",
    "proportions": "observer condition stimulus n proportion",
    "curves": "observer condition stimulus fitted low high",
}


@public("cuewise.cues")
@dataclass(frozen=True, eq=False, repr=False)
class CueResult(StoredResult):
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

    conditions: pd.DataFrame
    tests: pd.DataFrame
    observers: pd.DataFrame
    combinations: pd.DataFrame
    weights: pd.DataFrame
    conflicts: pd.DataFrame
    group: pd.DataFrame
    exclusions: pd.DataFrame
    blocks: pd.DataFrame
    proportions: pd.DataFrame
    curves: pd.DataFrame
    combined: dict[Hashable, tuple[Hashable, ...]]
    options: dict[str, Any]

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
        return paragraphs(*_summary.findings(self), [f"Methods. {self.methods()}"])

    def methods(self) -> str:
        """Describe the analysis in a paragraph for a paper.

        Returns
        -------
        str
        """
        return _methods.describe(self)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{n} {verdict}" for verdict, n in self.observers["verdict"].value_counts().items())
        return f"<CueResult of {self.options['analysis']}: {verdicts}. See .summary() and .tables()>"
