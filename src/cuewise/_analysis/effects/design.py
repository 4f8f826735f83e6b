"""Which observers and cells there are, and how their means are averaged for the levels of some factors.

A group is the observers who share their levels of every factor that is between observers. A cell is one combination of
the factors that are within them. A stratum is one group in one cell, and has a mean of its own.
"""

from collections import defaultdict
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from cuewise._analysis.effects.question import Selection
from cuewise._analysis.measures import Draws, Gaussian, Names
from cuewise._analysis.tables import Row
from cuewise._core.errors import OptionError, named
from cuewise._core.text import joined, label_text
from cuewise._core.typing import Floats, Ints

MOST_CELLS = 48
MOST_STRATA = 400  # counting a covariate as a further group


class Design(NamedTuple):
    observers: list[Any]
    group: Ints  # of each observer
    levels: dict[str, list[Any]]  # of each factor, in order
    parts: list[str]  # the factors that make up a condition
    whole: str  # the factor whose levels are the conditions themselves
    strata: dict[tuple[int, int], Row]  # by group and cell: their levels. One that is None serves all of that factor's
    covariates: dict[str, Floats]

    @classmethod
    def of(cls, selection: Selection, names: Names) -> tuple[Self, list[list[Gaussian | Draws | None]]]:
        """Give the design, and the evidence as [observer, cell]."""
        cells = selection.cells
        parts = [str(name) for name in names.factors]
        rows = [
            names.levels_of(cell.condition) | {name: of[cell.observer] for name, of in selection.groups.items()}
            for cell in cells
        ]
        observers = list(dict.fromkeys(cell.observer for cell in cells))
        between = list(selection.groups)
        for name in parts:
            pairs = {(cell.observer, row[name]) for cell, row in zip(cells, rows, strict=True)}
            if len(pairs) == len(observers):
                between.append(name)
        within = [name for name in parts if name not in between]
        groups = _numbered([tuple(row[name] for name in between) for row in rows])
        places = _numbered([tuple(row[name] for name in within) for row in rows])
        _require_affordable(groups.max() + 1 + len(selection.covariates), places.max() + 1)

        evidence: dict[Any, list[Gaussian | Draws | None]] = {one: [None] * (places.max() + 1) for one in observers}
        group_of, strata = {}, {}
        for cell, row, group, place in zip(cells, rows, groups.tolist(), places.tolist(), strict=True):
            evidence[cell.observer][place] = cell.evidence
            group_of[cell.observer] = group
            strata[group, place] = row

        levels = {name: in_order([row[name] for row in rows]) for name in rows[0]}
        for name, of in selection.groups.items():
            levels[name] = in_order([level for level in of.values() if level in levels[name]])
        covariates = {name: np.array([of[one] for one in observers]) for name, of in selection.covariates.items()}
        design = cls(observers, np.array(list(group_of.values())), levels, parts, names.whole, strata, covariates)
        return design, list(evidence.values())

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of groups and of cells."""
        n_groups, n_cells = np.max(list(self.strata), axis=0) + 1
        return int(n_groups), int(n_cells)

    def predictors(self) -> Floats:
        """Give each observer's indicators of the groups, and then their standardised covariates."""
        predictors = np.eye(self.shape[0])[self.group]
        for name, values in self.covariates.items():
            if not np.ptp(values):
                raise ValueError(f"The covariate {name!r} is {values[0]:g} for every observer, so it has no slope.")
            predictors = np.column_stack([predictors, (values - values.mean()) / values.std()])
            if np.linalg.matrix_rank(predictors, rtol=1e-7) < predictors.shape[1]:
                raise ValueError(
                    f"The covariate {name!r} is confounded with the groups and any earlier covariates: they determine "
                    "it, so its slope cannot be told from their effects. Leave one of them out."
                )
        return predictors

    def averages(self, by: list[str]) -> dict[tuple[Any, ...], Floats]:
        """Give the weights, [group, cell], of the mean at each combination of these factors' levels that was run.

        The other factors are averaged with equal weights, over those of their levels that every combination has.
        """
        is_whole = self.whole in by and self.whole not in self.parts
        fixed = {*by, *self.parts} if is_whole else set(by)
        others = [name for name in self.levels if name not in fixed and (name != self.whole or name in self.parts)]

        found: dict[tuple[Any, ...], dict[tuple[Any, ...], tuple[int, int]]] = defaultdict(dict)
        # A stratum that names all its levels goes last, so that it takes the place of any that serves several.
        for stratum, row in sorted(self.strata.items(), key=lambda item: -list(item[1].values()).count(None)):
            for own in product(*(self._served(row, name) for name in by)):
                found[own] |= dict.fromkeys(product(*(self._served(row, name) for name in others)), stratum)
        shared = set.intersection(*(set(strata) for strata in found.values()))
        if not shared:
            varying = [name for name in others if len(self.levels[name]) > 1]
            raise OptionError(
                f"The effect of {joined(by)} is confounded with that of {joined(varying)}: no level of the second was "
                f"run at every level of the first. Compare whole conditions, with {self.whole!r} in ",
                named("by"),
                ", or choose levels that are crossed in ",
                named("where"),
                ".",
            )

        weights = {}
        for own in sorted(found, key=lambda own: [self._rank(*pair) for pair in zip(by, own, strict=True)]):
            weights[own] = np.zeros(self.shape)
            for other in shared:
                weights[own][found[own][other]] += 1 / len(shared)
        return weights

    def require_crossed(self, by: list[str]) -> None:
        for name in by:
            if len(self.levels[name]) < 2:
                raise OptionError(f"{name!r} has only one level here, so leave it out of ", named("by"), ".")
            if len(self.levels[name]) >= len(self.observers) > 2 and name not in [*self.parts, self.whole]:
                cause = f"Every observer has their own level of {name!r}, so it cannot be a factor. "
                raise OptionError(cause, "If it is a number, name it in ", named("covariates"), ".")
        run = self.averages(by)
        missing = next((own for own in product(*(self.levels[name] for name in by)) if own not in run), None)
        if missing is not None:
            place = joined(f"{name} {label_text(level)}" for name, level in zip(by, missing, strict=True))
            raise OptionError(
                f"No observer was measured with {place}, so the effects of {joined(by)} are confounded. ",
                "Leave one out of ",
                named("by"),
                ", or choose levels that are crossed in ",
                named("where"),
                ".",
            )

    def name_of(self, stratum: tuple[int, int]) -> str:
        row = self.strata[stratum]
        shown = [name for name in row if (name != self.whole or name in self.parts) and len(self.levels[name]) > 1]
        return ", ".join(f"{name} {label_text(row[name])}" for name in shown if row[name] is not None) or "the study"

    def _served(self, row: Row, name: str) -> list[Any]:
        return self.levels[name] or [None] if row[name] is None else [row[name]]

    def _rank(self, name: str, level: Any) -> int:
        return 0 if level is None else self.levels[name].index(level)


def in_order(levels: list[Any]) -> list[Any]:
    """Give the distinct levels, from low to high if they are numbers, and otherwise as they come."""
    distinct = [level for level in dict.fromkeys(levels) if level is not None]
    return sorted(distinct) if all(isinstance(level, int | float) for level in distinct) else distinct


def _numbered(keys: list[tuple[Any, ...]]) -> Ints:
    number = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    return np.array([number[key] for key in keys])


class TooLargeError(OptionError):
    """The model would have too many means."""


def _require_affordable(n_predictors: int, n_cells: int) -> None:
    if n_cells > MOST_CELLS or n_predictors * n_cells > MOST_STRATA:
        raise TooLargeError(
            f"There are {n_cells:,} conditions within observers and {n_predictors * n_cells:,} means in all, and the "
            f"limits are {MOST_CELLS} and {MOST_STRATA}. Choose fewer levels in ",
            named("where"),
            ", or make a factor that is a number a covariate.",
        )
