"""Fitted varying effects: their names, and their part in a prediction.

An effect is one group's departure from the population's weight of one term. A grouping's effects come from a Gaussian
with a mean of zero, whose SDs and correlations are fitted too.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data.design import GroupRows

_LEVELS_AT_A_TIME = 64  # that are copied, which bounds the size of the temporary array


class RowEffects(NamedTuple):
    """The effects of one grouping on the rows that are to be predicted."""

    level: Ints  # each row's position in `table`
    values: Floats  # of the terms that vary, [row, term]
    table: Floats  # the effects of the levels that these rows have, [level, term, draw × output]

    @classmethod
    def of_offset(cls, offset: Floats, n_draws: int) -> Self:
        """An offset is a term whose effect is 1 in every row and every draw."""
        return cls(np.zeros(offset.size, np.intp), offset[:, None], np.ones((1, 1, n_draws)))

    def add_to(self, eta: Floats, part: slice) -> None:
        """Add the effects, in place, to the linear predictor of a range of rows, [row, draw × output]."""
        for term in range(self.table.shape[1]):
            eta += self.table[self.level[part], term] * self.values[part, term, None]


class Effects(NamedTuple):
    """The posterior draws of one grouping."""

    name: Any
    levels: list[Any]
    terms: list[str]
    correlated: bool
    draws: Floats  # [chain, draw, level, term], with a class before the term if there are more than two
    sd: Floats  # [chain, draw, term]
    correlation: Floats  # [chain, draw, term, term]

    def on_rows(self, rows: GroupRows, *, jointly: bool) -> RowEffects:
        """Gather the effects that these rows need.

        A group that the fit never saw is drawn from the population, once for each posterior draw. If the rows are
        predicted `jointly`, each such group has draws of its own. For averages they share one set of draws, and so
        they all get the same answer.
        """
        n_levels, n_terms = len(self.levels), len(self.terms)
        n_draws = self.sd[..., 0].size
        draws = self.draws.reshape(n_draws, n_levels, -1, n_terms)
        n_outputs = draws.shape[2]

        # Unseen groups are numbered after the fit's levels, so they come last among the sorted `needed` ones.
        level = rows.level if jointly else np.minimum(rows.level, n_levels)
        needed, position_in_table = np.unique(level, return_inverse=True)
        seen = needed[needed < n_levels]
        unseen = needed[len(seen) :]

        table = np.empty((len(needed), n_terms, n_draws, n_outputs))
        for start in range(0, len(seen), _LEVELS_AT_A_TIME):
            batch = seen[start : start + _LEVELS_AT_A_TIME]
            table[start : start + len(batch)] = draws[:, batch].transpose(1, 3, 0, 2)
        if unseen.size:
            roots = self._covariance_roots()
            for position, unseen_level in enumerate(unseen, start=len(seen)):
                # The label sets the seed, so a group gets the same draws whatever other rows are predicted with it.
                label = rows.unseen[unseen_level - n_levels] if jointly else ""
                seed = zlib.crc32(f"{self.name} {label_text(label)}".encode(errors="replace"))
                normals = _stratified_normals(n_draws, n_terms, n_outputs, seed)
                table[position] = (roots @ normals).swapaxes(0, 1)
        return RowEffects(position_in_table, rows.values, table.reshape(len(needed), n_terms, -1))

    def population(self) -> Iterator[tuple[str, Floats]]:
        """Yield the name of each SD and each correlation, with its draws as [chain, draw]."""
        for position, term in enumerate(self.terms):
            yield f"sd({term} | {self.name})", self.sd[..., position]
        if self.correlated:
            for i, j in combinations(range(len(self.terms)), 2):
                yield f"cor({self.terms[i]}, {self.terms[j]} | {self.name})", self.correlation[..., i, j]

    def level_names(self) -> list[str]:
        """Name every effect, level by level."""
        names = []
        for level in self.levels:
            names += [f"{term} | {self.name}[{label_text(level)}]" for term in self.terms]
        return names

    def variances(self, values: Floats) -> Floats:
        """Give the variance that new groups add to the linear predictor, [row, draw], from the terms' `values`."""
        covariance = self.sd[..., None] * self.correlation * self.sd[..., None, :]
        products = values[:, :, None] * values[:, None, :]
        variances = products.reshape(len(values), -1) @ covariance.reshape(-1, len(self.terms) ** 2).T
        return np.maximum(variances, 0)

    def _covariance_roots(self) -> Floats:
        """Give the Cholesky factor of the effects' covariance in each draw, as [draw, term, term]."""
        n_terms = len(self.terms)
        # The addition keeps a correlation of ±1 positive definite.
        correlation = self.correlation.reshape(-1, n_terms, n_terms) + 1e-12 * np.eye(n_terms)
        return self.sd.reshape(-1, n_terms, 1) * np.linalg.cholesky(correlation)


def scale_draws(prior_scale: Floats | None, effects: Sequence[Effects]) -> list[tuple[str, Floats]]:
    """List the name of every sampled scale and correlation, with its draws as [chain, draw]."""
    named_draws = []
    if prior_scale is not None:
        named_draws.append(("prior scale", prior_scale))
    for grouping in effects:
        named_draws.extend(grouping.population())
    return named_draws


def _stratified_normals(n_draws: int, n_terms: int, n_outputs: int, seed: int) -> Floats:
    """Give standard normal values as [draw, term, output].

    Each term and output has the same evenly spaced quantiles, in a random order of its own. A mean over the draws is
    then steadier than it would be with independent values.
    """
    quantiles = ndtri(np.arange(0.5, n_draws) / n_draws)
    in_order = np.broadcast_to(quantiles[:, None, None], (n_draws, n_terms, n_outputs))
    return np.random.default_rng(seed).permuted(in_order, axis=0)
