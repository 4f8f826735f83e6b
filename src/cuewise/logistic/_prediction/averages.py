"""Each draw's probabilities, summed over rows. Nothing here holds rows × draws."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.progress import tracked
from cuewise._core.typing import Floats, Ints
from cuewise._ext.predict import RowSummer
from cuewise.logistic._data.design import Inputs
from cuewise.logistic._data.unique_rows import row_kinds
from cuewise.logistic._prediction.effects import Effects
from cuewise.logistic._prediction.parabolas import Parabolas
from cuewise.logistic._prediction.predictive import Predictive

_CACHE_SHARE = 8  # the kernel reads its rows once for each tile of draws, so it takes this many times fewer than usual
_REACH = 5.0  # SDs of the population, either way
_MOST_NODES = 200  # on each side
_LOG2_SOFTMAX_NODES = 6  # each of which is mirrored


class Averages:
    """`groups` says whether a row has its "own" group's effects, a "typical" group's of zero, or a "new" group's."""

    def __init__(self, predictive: Predictive, groupings: Sequence[Effects], groups: str) -> None:
        self.groups = checks.one_of("groups", groups, ("own", "typical", "new"))
        self.predictive = predictive
        self._groupings = [] if groups == "typical" else groupings
        self._has_new_groups = groups == "new" and bool(groupings)
        self._probabilities = predictive.probabilities_function()

    def sums_by_cell(self, variants: Sequence[Inputs], cell: Ints, weights: Floats) -> Iterator[Floats]:
        """Yield each cell's weighted sums, as [variant, class, draw].

        Variants are the same rows with some values changed. They are treated alike, so that differences are smooth.
        """
        variants = [self._as_needed(design) for design in variants]
        for rows, merged_weights in merged_by_cell(variants, cell, weights):
            yield self._sums([design.subset(rows) for design in variants], merged_weights)

    def probabilities(self, design: Inputs) -> Iterator[tuple[slice, Floats]]:
        """Yield ranges of rows, each with its probabilities as [row, class, draw]."""
        design = self._as_needed(design)
        return self._probabilities_of(design, *self._population_rule([design]))

    def _as_needed(self, design: Inputs) -> Inputs:
        """Forget what makes no difference, so that more rows can merge."""
        if self.groups == "new":
            return design._replace(groups=[rows._replace(level=0 * rows.level) for rows in design.groups])
        return design._replace(groups=design.groups[: len(self._groupings)])

    def _sums(self, variants: list[Inputs], weights: Floats) -> Floats:
        sums = np.zeros((len(variants), self.predictive.likelihood.n_classes, self.predictive.n_draws))
        if Parabolas.pay(self.predictive, variants[0]):
            parabolas = [Parabolas.of(self.predictive, design) for design in variants]
            are_accurate = np.all([own.are_accurate() for own in parabolas], axis=0)
            if are_accurate.any():
                sums += [own.sums(weights * are_accurate) for own in parabolas]
            rest = np.flatnonzero(~are_accurate)
            variants, weights = [design.subset(rest) for design in variants], weights[rest]
        if weights.size and self.predictive.likelihood.is_compiled and not self._has_new_groups:
            for total, design in zip(sums, variants, strict=True):
                total += _sums_by_kernel(
                    self.predictive.on_rows(design, self._groupings, jointly=True), design, weights
                )
        elif weights.size:
            rule = self._population_rule(variants)
            for total, design in zip(sums, variants, strict=True):
                for part, p in self._probabilities_of(design, *rule):
                    total += np.tensordot(weights[part], p, 1)
        return sums

    def _probabilities_of(self, design: Inputs, nodes: Floats, masses: Floats) -> Iterator[tuple[slice, Floats]]:
        if not self._has_new_groups:
            predictive = self.predictive.on_rows(design, self._groupings, jointly=True)
            for part, eta in predictive.linear_predictors(design.features):
                yield part, self._probabilities(eta)
            return

        predictive = self.predictive.on_rows(design._replace(groups=()), (), jointly=True)
        for part, eta in predictive.linear_predictors(design.features):
            pairs = zip(self._groupings, design.groups, strict=True)
            sd = np.sqrt(sum(own.variances(rows.values[part]) for own, rows in pairs))[..., None]
            terms = (mass * self._probabilities(eta + sd * node) for node, mass in zip(nodes, masses, strict=True))
            yield part, np.asarray(sum(terms))

    def _population_rule(self, variants: list[Inputs]) -> tuple[Floats, Floats]:
        """Give nodes, [node, output], and masses that integrate over a standard normal for each output."""
        n_outputs = self.predictive.likelihood.n_outputs
        if not self._has_new_groups:
            return np.zeros((1, n_outputs)), np.ones(1)
        if n_outputs > 1:
            return _space_filling_rule(n_outputs)

        # The trapezoid rule is good to about 1e-6 if its step resolves both the normal and the link.
        variance = max(self._high_variance(design) for design in variants)
        n_nodes = min(int(np.ceil(_REACH * np.sqrt(1 + variance) / 1.2)), _MOST_NODES)
        nodes = np.linspace(-_REACH, _REACH, 2 * n_nodes + 1)
        return nodes[:, None], special.softmax(-(nodes**2) / 2)

    def _high_variance(self, design: Inputs) -> float:
        """Give a variance that new groups pass in few rows and few draws."""
        total = np.zeros(len(design.features))
        for own, rows in zip(self._groupings, design.groups, strict=True):
            typical = np.mean(own.sd[..., None] * own.correlation * own.sd[..., None, :], axis=(0, 1))
            excess = np.max(np.quantile(own.sd**2, 0.99, axis=(0, 1)) / typical.diagonal())
            total += excess * np.vecdot(rows.values @ typical, rows.values)
        return float(total.max())


def _sums_by_kernel(predictive: Predictive, design: Inputs, weights: Floats) -> Floats:
    """To the kernel, every weight and effect is a *source*, and a row lists those that it has."""
    likelihood, n_draws = predictive.likelihood, predictive.n_draws
    of_population = np.concatenate([predictive.coef, predictive.intercept[..., None]], axis=-1)
    tables = [of_population.reshape(n_draws, likelihood.n_outputs, -1).T]
    tables += [own.table.reshape(-1, n_draws, likelihood.n_outputs).swapaxes(1, 2) for own in predictive.effects]
    firsts = np.cumsum([len(own) for own in tables])
    cutpoints = np.zeros((likelihood.n_classes - 1, n_draws)) if predictive.edges is None else predictive.edges.T[1:-1]
    table = np.concatenate(tables)
    summer = RowSummer(likelihood, table if likelihood.n_outputs == 1 else table[:, 1:] - table[:, :1], cutpoints)

    for part in tracked(chunks(len(weights), _CACHE_SHARE * firsts[0], at_least=16), "Averaging"):
        n_rows = part.stop - part.start
        sources = [np.tile(np.arange(firsts[0]), (n_rows, 1))]
        values = [design.features[part], np.ones(n_rows)]
        for own, first in zip(predictive.effects, firsts, strict=False):
            n_terms = own.values.shape[1]
            sources.append(first + n_terms * own.level[part, None] + np.arange(n_terms))
            values.append(own.values[part])
        summer.add(np.hstack(sources), np.ascontiguousarray(np.column_stack(values)), weights[part])

    attentive = summer.sums()
    if likelihood.n_outputs == 1:
        attentive[:-1] = np.diff(attentive[:-1], axis=0, prepend=0)
    return predictive.with_lapses(attentive, weights.sum())


def merged_by_cell(variants: Sequence[Inputs], cell: Ints, weights: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Yield each cell's rows that the model can tell apart in some variant, with their total weights."""
    kinds = cell
    for design in variants:
        kinds = row_kinds(design.keys(), kinds)
    rows = np.empty(kinds.max() + 1, np.intp)
    rows[kinds] = np.arange(kinds.size)
    totals = np.bincount(kinds, weights)
    rows = np.sort(rows[totals > 0])
    rows = rows[cell[rows].argsort(kind="stable")]
    for own in np.split(rows, np.flatnonzero(np.diff(cell[rows])) + 1):
        yield own, totals[kinds[own]]


def _space_filling_rule(n_outputs: int) -> tuple[Floats, Floats]:
    """A product of rules would have too many nodes. These are mirrored and whitened, so three moments are exact."""
    from scipy.stats import qmc

    half = special.ndtri(
        qmc.Sobol(n_outputs, seed=0).random_base2(max(_LOG2_SOFTMAX_NODES, n_outputs.bit_length() + 1))
    )
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
