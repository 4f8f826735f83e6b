"""Several groupings of few levels, each taken as its mean and the contrasts between its levels.

The data tell only the sum of the intercept and every grouping's mean. Those means have uncertain SDs, so as they
stand they make a funnel. Here the sum takes the intercept's place, and the means leave the likelihood. The levels share
one Gaussian prior, which a rotation does not change.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats, Ints
from cuewise._ext.mapped import MappedDensity
from cuewise._sampling.target import Target
from cuewise.logistic._model.groupings import Grouping
from cuewise.logistic._model.multilevel import MultilevelRegression

_MOST_LEVELS = 20


class Contrasted(Target):
    """The model's entries are `matrix` times these. A rotated grouping's first level is its mean, scaled."""

    def __init__(self, model: MultilevelRegression, matrix: Any, in_likelihood: Any) -> None:
        super().__init__(MappedDensity(model.density, matrix))
        self._model, self._matrix, self._in_likelihood = model, matrix, in_likelihood
        is_seen = abs(in_likelihood).sum(axis=0) > 0
        self.families = [one._replace(shifts_intercept=is_seen[one.entries].all()) for one in model.families]

    @classmethod
    def of(cls, model: MultilevelRegression, groupings: Sequence[Grouping]) -> Self | None:
        """Give None where nothing is to be gained. `_sampling/spread.py` serves one small grouping better."""
        small = [pair for pair in zip(groupings, model.effects, strict=True) if 1 < pair[0].n_levels <= _MOST_LEVELS]
        if len(small) < 2:
            return None
        matrix, is_seen = sparse.eye_array(model.size, format="lil"), np.ones(model.size)
        for grouping, family in small:
            if (counterparts := model.counterparts(grouping.values)) is None:
                continue
            rotation = _rotation(np.bincount(grouping.level, model.coordinates.unique_rows.weights, grouping.n_levels))
            for output, term in np.ndindex(family.entries.shape[1:]):
                levels = family.entries[:, output, term]
                matrix[np.ix_(levels, levels)] = rotation
                matrix[model.columns[output], levels[0]] = -counterparts[:, term] * rotation[0, 0]
                is_seen[levels[0]] = 0
        return None if is_seen.all() else cls(model, matrix.tocsr(), matrix.tocsr() @ sparse.diags_array(is_seen))

    def mean_curvature(self, z: Floats) -> Any:
        of_likelihood = self._in_likelihood.T @ self._model.mean_curvature(z @ self._matrix.T) @ self._in_likelihood
        # The means are left with the pull of the weights' prior.
        prior_rows = self._model.prior_rows() @ self._matrix
        return sparse.csr_array(of_likelihood + prior_rows.T @ prior_rows)

    def restore(self, draws: Floats) -> None:
        """Turn rows of these entries into the model's, in place."""
        for part in chunks(len(draws), self.size, at_least=1):
            draws[part] = draws[part] @ self._matrix.T

    def starts(self) -> list[Floats]:
        return self._model.starts()  # whose effects are zero

    def assisted(self, workers: Workers) -> AbstractContextManager[None]:
        return self._model.assisted(workers)


def _rotation(trials: Floats | Ints) -> Floats:
    """Give the constant, and then contrasts that these trials measure independently, as orthonormal columns."""
    contrasts = linalg.helmert(len(trials)).T
    information = np.diag(trials) - np.outer(trials, trials) / trials.sum()
    axes = np.linalg.eigh(contrasts.T @ information @ contrasts)[1]
    return np.column_stack([np.full(len(trials), len(trials) ** -0.5), contrasts @ axes])
