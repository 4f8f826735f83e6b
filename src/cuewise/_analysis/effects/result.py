"""The answer to a study's question."""

import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from cuewise._analysis.effects import tables, text, wording
from cuewise._analysis.effects.tables import MEANS, OBSERVED, SLOPES, TERMS, EffectsTables
from cuewise._analysis.figures import Figure
from cuewise._analysis.layout import Layout
from cuewise._analysis.result import Result
from cuewise._analysis.text import Findings, Methods
from cuewise._core.text import capitalised, joined
from cuewise._table import Columns


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(EffectsTables, Result, home="cuewise"):
    """How a measure depends on conditions, groups and covariates, across observers. A result's ``effects`` gives it.

    A measure of scale, such as a JND, is analysed in natural logarithms. Its means are then geometric, its contrasts
    are ratios, and its slopes stay in logarithms. An interval or a test that the data cannot give is blank, and the
    row's ``note`` says why.

    Attributes
    ----------
    means : DataFrame
        A column for each factor, and the population's ``estimate`` from ``low`` to ``high``, with ``n_observers``.
        Covariates are at their means.
    observed : DataFrame
        Each observer's own ``estimate`` at those levels.
    options : dict
        The question that was asked.
    """

    _source: Any  # the result whose measure this is

    _title = "Effects"
    _declared = (MEANS, TERMS, SLOPES, OBSERVED)

    def contrast(
        self, factor: str, a: Hashable, b: Hashable, *, at: Mapping[str, Any] | None = None, by: Columns = ()
    ) -> pd.DataFrame:
        """Compare two levels of a factor.

        Parameters
        ----------
        factor : str
            The factor.
        a, b : its levels
            The contrast is `a` less `b`, or for a measure of scale `a` over `b`.
        at : mapping, optional
            A level at which to hold each of some other factors. The rest are averaged with equal weights.
        by : str or list of str, optional
            Other factors, each of whose levels gets a row.

        Returns
        -------
        DataFrame
            The ``difference`` or ``ratio`` from ``low`` to ``high``, and its ``p_value``. ``p_holm`` is adjusted for
            the number of rows.
        """
        return self._contrast(factor, a, b, None if at is None else dict(at), by)

    def __repr__(self) -> str:
        return f"<Effects: {self._heading()}. See .summary(), .means, .terms, .slopes and .contrast()>"

    def _heading(self) -> str:
        about = joined([*self.options["by"], *self.options["covariates"]])
        return capitalised(f"{self._measure.words} by {about}" if about else self._measure.words)

    def _derived_tables(self) -> dict[str, pd.DataFrame]:
        return {"terms": self._terms, "slopes": self._slopes}

    def _findings(self) -> Findings:
        return text.findings(self)

    def _methods(self) -> Methods:
        methods: Methods = self._source._methods()
        wording.add_methods(methods)
        return methods

    def _figures(self) -> Iterator[Figure]:
        from cuewise._analysis.effects import figures

        words, level = self._measure.words, f"{100 * self.options['confidence']:g}%"
        if self.options["by"] or not self.options["covariates"]:
            caption = f"The population's mean {words}, with {level} intervals. Each faint mark is one observer."
            yield Figure("effects", caption, partial(figures.effects, self))
        for number, covariate in enumerate(self.options["covariates"], 1):
            caption = f"Each observer's {words} against {covariate}, and the population's line with its {level} band."
            yield Figure(f"effects-covariate-{number}", caption, partial(figures.effects, self, covariate=covariate))

    def _layout(self) -> Layout:
        return leading(self._source._layout(), [self])._replace(call=self.options["call"])


def leading(layout: Layout, questions: list[Effects]) -> Layout:
    """Put the answers to some questions at the top of their analysis's page. Its own answer comes after them."""
    findings, views = [one._findings() for one in questions], []
    new_tables: dict[str, pd.DataFrame] = {}
    methods = Methods(list(layout.methods.sentences), set(layout.methods.references))
    wording.add_methods(methods)
    suffixes = [
        "-" + re.sub(r"\W+", "_", one._measure.name).strip("_") if len(questions) > 1 else "" for one in questions
    ]
    for one, suffix in zip(questions, suffixes, strict=True):
        units = wording.units_of(one._measure, one.options["units"])
        captions = {
            tables.with_labels(MEANS, one.options["by"]): f"Mean {one._measure.words}" + f" ({units})" * bool(units),
            TERMS: f"Tests of the {one._measure.words}",
            SLOPES: f"Slopes of the {'log ' * (one._measure.scale == 'log')}{one._measure.words}",
        }
        new_tables |= {f"effects_{name}{suffix}": rows for name, rows in one.tables().items()}
        views += [table.renamed(f"effects_{table.name}{suffix}").whole_view(words) for table, words in captions.items()]

    def figures() -> Iterator[Figure]:
        for one, suffix in zip(questions, suffixes, strict=True):
            yield from (figure._replace(name=figure.name + suffix) for figure in one._figures())
        yield from (figure for figure in layout.figures() if figure.observer is not None or not figure.is_overview)

    own = layout.findings.answer + layout.findings.details
    combined = replace(
        layout.findings,
        answer=[line for one in findings for line in one.answer],
        details=[*findings[0].details, *(line for line in own if line not in layout.findings.overview)],
        cautions=list(dict.fromkeys(line for one in findings for line in one.cautions)) + layout.findings.cautions,
    )
    about = joined([*questions[0].options["by"], *questions[0].options["covariates"]])
    title = capitalised(joined(one._measure.words for one in questions)) + f" by {about}" * bool(about)
    return layout._replace(
        title=title,
        findings=combined,
        methods=methods,
        tables=new_tables | layout.tables,
        group_views=(*views, *(view for view in layout.group_views if not view.is_overview)),
        figures=figures,
    )
