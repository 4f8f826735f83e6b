"""The tables of effects. The user's factors and covariates come before these columns, under their own names."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from cuewise._analysis import contrasts
from cuewise._analysis.contents import Contents
from cuewise._analysis.effects.comparisons import contrast_row, mean_row
from cuewise._analysis.effects.model import GroupModel
from cuewise._analysis.effects.question import find_level
from cuewise._analysis.means import holm
from cuewise._analysis.measures import Measure
from cuewise._analysis.tables import (
    N_OBSERVERS,
    NOTE,
    OBSERVER,
    P_HOLM,
    P_VALUE,
    PLAIN_ENDS,
    Column,
    Row,
    Table,
    estimate,
    numbers,
)
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats
from cuewise._table import as_list

_DF = Column(
    "df", "number", "The degrees of freedom of the error, by Satterthwaite's method.", heading="df", decimals=1
)
_T = Column("statistic", "number", "Student's t.", heading="t")

MEANS = Table(
    "means",
    "The population's mean at each combination of the factors' levels. Other factors are averaged with equal weights.",
    [*estimate("estimate", "The mean, which is geometric for a measure of scale.", ends=PLAIN_ENDS), N_OBSERVERS, NOTE],
)
TERMS = Table(
    "terms",
    "A test of each factor, covariate and interaction.",
    [
        Column("term", "label", "The term. An interaction joins its parts with a colon."),
        Column("statistic", "number", "F.", heading="F"),
        Column(
            "df_effect",
            "number",
            "Its first degrees of freedom, corrected for unequal variances.",
            heading="df, effect",
            decimals=2,
        ),
        _DF,
        P_VALUE,
        NOTE,
    ],
)
SLOPES = Table(
    "slopes",
    "The change in the measure for a unit of each covariate, averaged over the conditions.",
    [
        Column("covariate", "label", "The covariate."),
        *estimate("slope", "The slope, which for a measure of scale is that of its natural log.", ends=PLAIN_ENDS),
        P_VALUE,
        _T,
        _DF,
        N_OBSERVERS,
        NOTE,
    ],
)
OBSERVED = Table(
    "observed",
    "Each observer's own estimate at the factors' levels, as the figure shows it.",
    [
        OBSERVER,
        Column("estimate", "number", "From the observer's own trials. For cues, an efficiency is exp(log_efficiency)."),
    ],
)
CONTRAST = Table(
    "contrast",
    "Two levels of a factor compared.",
    [contrasts.DIFFERENCE, contrasts.RATIO, *numbers(*PLAIN_ENDS), P_VALUE, P_HOLM, _T, _DF, N_OBSERVERS, NOTE],
)


def with_labels(table: Table, names: list[str]) -> Table:
    """Put the user's own columns first. One that has the name of one of ours gets a mark after it."""
    labels = [Column(own_name(table, name), "label", heading=name) for name in names]
    return Table(table.name, table.doc, [*labels, *table.columns.values()])


def own_name(table: Table, name: str) -> str:
    return f"{name}_" if name in table.columns else name


def _labelled(table: Table, names: list[str], rows: list[tuple[tuple[Any, ...], Row]]) -> pd.DataFrame:
    keys = [own_name(table, name) for name in names]
    return with_labels(table, names).build([dict(zip(keys, levels, strict=True)) | row for levels, row in rows])


def means(model: GroupModel, measure: Measure, by: list[str], alpha: float) -> pd.DataFrame:
    rows = [(levels, mean_row(model, measure, weights, alpha)) for levels, weights in model.design.averages(by).items()]
    return _labelled(MEANS, by, rows)


def observed(model: GroupModel, measure: Measure, by: list[str]) -> pd.DataFrame:
    design, rows = model.design, []
    for levels, weights in design.averages(by).items():
        own = model.own_estimates(weights)
        own = measure.factor * (np.exp(np.minimum(own, 700)) if measure.scale == "log" else own)
        for place in np.flatnonzero(np.isfinite(own)):
            covariates = [values[place] for values in design.covariates.values()]
            rows.append(((*levels, *covariates), {"observer": design.observers[place], "estimate": own[place]}))
    return _labelled(OBSERVED, [*by, *design.covariates], rows)


def term_contrasts(model: GroupModel, by: list[str], term: tuple[str, ...]) -> Floats:
    """Give the orthonormal contrasts of a term's factors, averaged over the others, as [contrast, group, cell]."""
    of_means = np.ones((1, 1))
    for name in by:
        n_levels = len(model.design.levels[name])
        of_means = np.kron(of_means, helmert(n_levels) if name in term else np.full(n_levels, 1 / n_levels))
    return np.tensordot(of_means, np.array(list(model.design.averages(by).values())), 1)


def factor_terms(by: list[str]) -> list[tuple[str, ...]]:
    return [term for size in range(1, len(by) + 1) for term in combinations(by, size)]


def terms(model: GroupModel, by: list[str]) -> pd.DataFrame:
    rows = []
    for covariate in [None, *model.design.covariates]:
        for term in factor_terms(by) if covariate is None else [(), *factor_terms(by)]:
            weights = term_contrasts(model, by, term)
            if covariate is not None and np.allclose(weights.sum(axis=1), 0):
                continue  # the groups share their slopes
            test, doubt = model.test(weights, covariate)
            name = ":".join(term if covariate is None else [*term, covariate])
            rows.append({"term": name, "note": doubt} | test._asdict())
    return TERMS.build(rows)


def slopes(model: GroupModel, measure: Measure, by: list[str], alpha: float) -> pd.DataFrame:
    (grand_mean,), rows = term_contrasts(model, by, ()), []
    for covariate in model.design.covariates:
        found = model.estimate(grand_mean, covariate)
        slope, low, high = found.mean.with_interval(alpha) * (1 if measure.scale == "log" else measure.factor)
        row = {"covariate": covariate, "slope": slope, "low": low, "high": high, "p_value": found.mean.p_value()}
        row |= {"statistic": found.mean.t, "df": found.mean.df, "n_observers": found.n_observers, "note": found.doubt}
        rows.append(row)
    return SLOPES.build(rows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EffectsTables(Contents):
    _made_by = "a result's effects"
    _everyone = None

    means: pd.DataFrame
    observed: pd.DataFrame
    _terms: pd.DataFrame  # these two have their index as a column, so that they are stored as plain arrays
    _slopes: pd.DataFrame
    _fit: dict[str, Any]  # as `GroupModel.stored` gives it

    @property
    def terms(self) -> pd.DataFrame:
        """A test of each factor, covariate and interaction, indexed by names such as "cue" and "cue:group"."""
        return self._terms.set_index("term")

    @property
    def slopes(self) -> pd.DataFrame:
        """Each covariate's ``slope``, indexed by its name."""
        return self._slopes.set_index("covariate")

    @property
    def _model(self) -> GroupModel:
        return GroupModel.restored(self._fit)

    @property
    def _measure(self) -> Measure:
        return Measure(**self.options["measure"])

    @property
    def _alpha(self) -> float:
        return float(1 - self.options["confidence"])

    def _contrast(self, factor: str, a: Any, b: Any, at: dict[Any, Any] | None, by: Any) -> pd.DataFrame:
        model = self._model
        levels = model.design.levels
        at, by = {str(name): level for name, level in (at or {}).items()}, [str(name) for name in as_list(by)]
        asked = [checks.one_of("The factor", name, levels) for name in [str(factor), *at, *by]]
        if len(set(asked)) < len(asked):
            raise OptionError("The factor, and those in ", named("at"), " and ", named("by"), ", must all differ.")
        a, b = (find_level(str(factor), level, levels[str(factor)]) for level in (a, b))
        if a == b:
            raise ValueError(f"A contrast needs two different levels; got {a!r} twice.")
        fixed = tuple(find_level(name, level, levels[name]) for name, level in at.items())

        rows = []
        for shown, weights_of in _weights_by_level(model, asked, self.options["by"], fixed).items():
            if a in weights_of and b in weights_of:
                rows.append((shown, contrast_row(model, self._measure, weights_of[a], weights_of[b], self._alpha)))
        if not rows:
            raise ValueError(f"{a!r} and {b!r} were never both run at the same levels of the other factors.")
        for (_, row), adjusted in zip(rows, holm([row["p_value"] for _, row in rows]), strict=True):
            row["p_holm"] = adjusted
        return _labelled(CONTRAST, by, rows)


def _weights_by_level(
    model: GroupModel, asked: list[str], by: list[str], fixed: tuple[Any, ...]
) -> dict[tuple[Any, ...], dict[Any, Floats]]:
    """Give the weights for each level of the first `asked` factor, with the next ones `fixed`, by those that are left.

    They average the table of means, whose factors are `by`, so that the two agree.
    """
    parts: dict[tuple[Any, ...], dict[Any, list[Floats]]] = {}
    others = [name for name in by if name not in asked]
    for (level, *rest), weights in model.design.averages([*asked, *others]).items():
        if tuple(rest[: len(fixed)]) == fixed:
            parts.setdefault(tuple(rest[len(fixed) : len(asked) - 1]), {}).setdefault(level, []).append(weights)
    return {shown: {level: np.mean(own, axis=0) for level, own in of.items()} for shown, of in parts.items()}
