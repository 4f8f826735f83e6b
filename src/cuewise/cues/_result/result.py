"""The one result type of every cue-combination analysis."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import pandas as pd

from cuewise._analysis.contrasts import Between
from cuewise._analysis.figures import Figure
from cuewise._analysis.measured import MeasuredResult
from cuewise._analysis.measures import Cell, Measure
from cuewise._analysis.text import Findings, Methods
from cuewise.cues._result import contrasts, measures, methods, migrations, summary, tables


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CueResult(tables.CueTables, MeasuredResult, home="cuewise.cues"):
    """What an experiment shows about cue combination. Tables that do not apply are empty.

    Attributes
    ----------
    conditions : DataFrame
        Each observer's ``sigma`` and ``reliability`` in each condition. ``low`` and ``high`` bound the reliability,
        and ``n`` counts the trials before trimming.
    tests : DataFrame
        The five tests of each observer, which the manual's methods list. ``lower`` and ``upper`` are no confidence
        interval: they bound the values of ``statistic`` at which the null is accepted.
    observers : DataFrame
        Each observer's ``verdict``, and ``efficiency`` and ``correlation`` with intervals. Efficiency is the combined
        reliability as a percentage of the sum of the cues', and the correlation is that between the cues' errors which
        would explain it. An observer who could not be tested has the verdict "flagged".
        ``flag`` names any condition that could not be used, and
        ``agreement_p_value`` tests whether the combinations have one efficiency.
    combinations : DataFrame
        Each combined reliability beside the optimal, best-cue and worst-cue ones, with its own ``verdict`` and
        ``efficiency``. Its ``region`` is A below the worst cue, B up to the best, C up to the optimum, and D above it.
        Columns named ``log_…`` are corrected for the bias of estimating from few trials, ready to average.
    weights : DataFrame
        Each cue's ``predicted`` weight, and the one ``observed`` on ``n`` conflict trials. ``conflict_p_value`` tests
        whether it changes with the size of the conflict.
    conflicts : DataFrame
        The observed weights at each size of conflict.
    conflict_sigmas, biases : DataFrame
        The combined SD at each size of conflict, and the shift toward the first cue at each signed conflict.
    group : DataFrame
        Tests across two or more observers, pooled over combinations. Each ``statistic`` is a percentage of its
        null value.
    group_conditions : DataFrame
        Each condition's geometric mean ``sigma`` with its interval, and the plain mean and median.
    group_combinations : DataFrame
        Each combination's ``verdict``, with its ``efficiency`` against optimal and ``benefit`` against the best cue.
    group_weights : DataFrame
        Each cue's mean ``observed`` and ``predicted`` weight, and a paired test of their ``difference``.
    group_checks : DataFrame
        Whether efficiency and weights differ between combinations, and whether they or the SDs change with the
        conflict or the target. ``statistic`` is F where there is a ``df_effect``, and otherwise t.
    observer_groups : DataFrame
        The columns of the trials that sort observers into groups, for `contrast`.
    targets : DataFrame
        For settings, the untrimmed SD at each target.
    exclusions : DataFrame
        The trials that were left out of the reliabilities, counted by observer, condition and reason.
    blocks : DataFrame
        For settings, the summed squared error in each block.
    proportions, curves : DataFrame
        For choices and buttons, the data and the fitted psychometric functions with their bands.
    combined : dict
        Each combined condition's single-cue conditions.
    options : dict
        How the analysis was run.
    """

    # For pickles: `home`, above, is the public module that they name, and each migration brings one up a format.
    _migrations = (migrations.widen, migrations.add_notes)
    _title = "Cue combination"
    _declared = tables.ALL
    _contrast_table = tables.CONTRAST
    _group_views = (
        tables.GROUP_COMBINATIONS.view(
            "Each combination, against the optimal one and the best cue (100 is equal)",
            "condition n_observers verdict efficiency optimal_p_holm benefit benefit_p_holm",
        ),
        tables.GROUP_CONDITIONS.view("The SD in each condition", "condition n_observers sigma sigma_median"),
        tables.GROUP_WEIGHTS.view(
            "Each cue's weight", "condition cue n_observers observed predicted difference p_value"
        ),
    )
    _observer_views = (
        tables.CONDITIONS.view("The SD in each condition", "condition n sigma fit_p_value note"),
        tables.COMBINATIONS.view("Each combination", "condition verdict efficiency optimal_p_value benefit_p_value"),
        tables.WEIGHTS.view("Each cue's weight", "condition cue n observed predicted note"),
    )

    def contrast(self, a: Hashable, b: Hashable | None = None, between: Between = None) -> pd.DataFrame:  # type: ignore[override]
        """Compare two conditions within observers, or groups of observers, as `effects` would.

        Parameters
        ----------
        a, b : condition labels
            The ratio of their SDs is tested. For two combinations, so are the ratio of their efficiencies and the
            difference between the weights of `a`'s first cue and its counterpart in `b`. Without `b`, the groups are
            compared in `a` itself.
        between : str or mapping, optional
            A column of the trials that sorts observers into groups, or each observer's group. Each ``group`` then has
            its own rows, and each pair has rows that set ``group`` against ``versus``.

        Returns
        -------
        DataFrame
            For each ``measure``, the ``estimate`` from ``low`` to ``high``, with ``t``, ``df`` and ``p_value``.
        """
        return contrasts.contrast(self, a, b, between)

    def __repr__(self) -> str:
        verdicts = ", ".join(f"{n} {verdict}" for verdict, n in self.observers["verdict"].value_counts().items())
        return f"<CueResult of {self.options['analysis']}: {verdicts}. See .summary() and .tables()>"

    def _measures(self) -> list[Measure]:
        return measures.measures(self)

    def _cells(self, measure: str) -> list[Cell]:
        return measures.cells(self, measure)

    def _contrast_sentences(
        self, a: Hashable, b: Hashable | None, rows: pd.DataFrame, measure: str | None
    ) -> list[str]:
        return contrasts.sentences(a, b, rows)

    def _findings(self) -> Findings:
        return summary.findings(self)

    def _methods(self) -> Methods:
        return methods.describe(self)

    def _figures(self) -> Iterator[Figure]:
        from cuewise.cues._result.figures.listing import figures_of

        return figures_of(self)
