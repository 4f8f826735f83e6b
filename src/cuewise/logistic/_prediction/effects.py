"""Fitted varying effects: their names, and their part in a prediction."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data.design import GroupRows


class RowEffects(NamedTuple):
    """The effects of one grouping on some rows. `table` is [level among these rows, term, draw × output]."""

    level: Ints
    values: Floats
    table: Floats

    def add_to(self, eta: Floats, part: slice) -> None:
        for term in range(self.table.shape[1]):
            eta += self.table[self.level[part], term] * self.values[part, term, None]


class Effects(NamedTuple):
    name: Any
    levels: list[Any]
    terms: list[str]
    correlated: bool
    draws: Floats  # [chain, draw, level, term], with a class before the term if there are more than two
    sd: Floats  # [chain, draw, term]
    correlation: Floats  # [chain, draw, term, term]

    def on(self, rows: GroupRows, *, jointly: bool) -> RowEffects:
        """An unseen group is drawn from the population, once for each posterior draw.

        `jointly`, each has draws of its own. For averages they share one set, and so have one answer.
        """
        n_levels, n_terms, n_draws = len(self.levels), len(self.terms), self.sd[..., 0].size
        used, level = np.unique(rows.level if jointly else np.minimum(rows.level, n_levels), return_inverse=True)
        draws, seen = self.draws.reshape(n_draws, n_levels, -1, n_terms), used[used < n_levels]
        table = np.empty((len(used), n_terms, n_draws, draws.shape[2]))
        for start in range(0, len(seen), 64):
            table[start : min(start + 64, len(seen))] = draws[:, seen[start : start + 64]].transpose(1, 3, 0, 2)
        if len(seen) < len(used):
            correlation = self.correlation.reshape(n_draws, n_terms, n_terms) + 1e-12 * np.eye(n_terms)
            roots = self.sd.reshape(n_draws, n_terms, 1) * np.linalg.cholesky(correlation)
            for out, code in zip(table[len(seen) :], used[len(seen) :], strict=True):
                label = rows.unseen[code - n_levels] if jointly else ""
                seed = zlib.crc32(f"{self.name} {label_text(label)}".encode(errors="replace"))
                out[:] = (roots @ _even_normals(out.shape, seed)).swapaxes(0, 1)
        return RowEffects(level, rows.values, table.reshape(len(used), n_terms, -1))

    def population(self) -> Iterator[tuple[str, Floats]]:
        """Name the SDs and the correlations."""
        for position, term in enumerate(self.terms):
            yield f"sd({term} | {self.name})", self.sd[..., position]
        for (i, first), (j, second) in combinations(enumerate(self.terms), 2) if self.correlated else ():
            yield f"cor({first}, {second} | {self.name})", self.correlation[..., i, j]

    def level_names(self) -> list[str]:
        return [f"{term} | {self.name}[{label_text(level)}]" for level in self.levels for term in self.terms]


def scale_draws(prior_scale: Floats | None, effects: Sequence[Effects]) -> list[tuple[str, Floats]]:
    """Name every sampled scale and correlation."""
    found = [] if prior_scale is None else [("prior scale", prior_scale)]
    return found + [pair for one in effects for pair in one.population()]


def _even_normals(shape: tuple[int, ...], seed: int) -> Floats:
    """Give [draw, term, output]. Each has every quantile once, in its own order, which steadies a mean over draws."""
    n_terms, n_draws, n_outputs = shape
    quantiles = ndtri(np.arange(0.5, n_draws) / n_draws)[:, None, None]
    return np.random.default_rng(seed).permuted(np.broadcast_to(quantiles, (n_draws, n_terms, n_outputs)), axis=0)
