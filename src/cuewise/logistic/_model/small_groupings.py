"""Several groupings of few levels, each sampled as its mean and the contrasts between its levels.

The data tell only the sum of the intercept and every grouping's mean. Those means have uncertain SDs, so as they stand
they make a funnel: a posterior whose width changes greatly with the SD, and which no one step size suits. Here the sum
takes the intercept's place, and the means leave the likelihood. The levels share one Gaussian prior, which a rotation
does not change.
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
    """A model in new entries z, where its own are x = `matrix` @ z.

    In z, a rotated grouping's first level is its mean, scaled, and the rest are contrasts. `likelihood_matrix` is
    `matrix` with zeros in the columns of those means, which the likelihood does not depend on.
    """

    def __init__(self, model: MultilevelRegression, matrix: Any, likelihood_matrix: Any) -> None:
        super().__init__(MappedDensity(model.density, matrix))
        self._model = model
        self._matrix = matrix
        self._likelihood_matrix = likelihood_matrix
        is_in_likelihood = abs(likelihood_matrix).sum(axis=0) > 0
        self.families = [
            family._replace(shifts_intercept=is_in_likelihood[family.entries].all()) for family in model.families
        ]

    @classmethod
    def of(cls, model: MultilevelRegression, groupings: Sequence[Grouping]) -> Self | None:
        """Rotate the model's small groupings, or give None where nothing is to be gained."""
        pairs = zip(groupings, model.effects, strict=True)
        small = [(grouping, family) for grouping, family in pairs if 1 < grouping.n_levels <= _MOST_LEVELS]
        if len(small) < 2:  # `_sampling/spread.py` serves one small grouping better
            return None

        matrix = sparse.eye_array(model.size, format="lil")
        in_likelihood = np.ones(model.size)  # 1 or 0 for each entry of z
        for grouping, family in small:
            equivalent_weights = model.equivalent_weights(grouping.values)
            if equivalent_weights is None:  # the population has no weights that could take up these means
                continue
            trials_by_level = np.bincount(grouping.level, model.coordinates.unique_rows.weights, grouping.n_levels)
            rotation = _mean_and_contrasts(trials_by_level)
            _, n_outputs, n_terms = family.entries.shape
            for output, term in np.ndindex(n_outputs, n_terms):
                levels = family.entries[:, output, term]
                matrix[np.ix_(levels, levels)] = rotation
                # What the mean adds to every level is taken from the population's weights, so no predictor moves.
                mean_entry = levels[0]
                matrix[model.weight_entries[output], mean_entry] = -equivalent_weights[:, term] * rotation[0, 0]
                in_likelihood[mean_entry] = 0

        if in_likelihood.all():
            return None
        return cls(model, matrix.tocsr(), matrix.tocsr() @ sparse.diags_array(in_likelihood))

    def mean_curvature(self, z: Floats) -> Any:
        """Give the model's `mean_curvature` in these entries, over draws of z, [draw, entry]."""
        by_x = self._model.mean_curvature(z @ self._matrix.T)
        of_likelihood = self._likelihood_matrix.T @ by_x @ self._likelihood_matrix
        # The means still shift the weights, so they keep the curvature of the weights' prior.
        prior_rows = self._model.prior_rows() @ self._matrix
        return sparse.csr_array(of_likelihood + prior_rows.T @ prior_rows)

    def restore(self, draws: Floats) -> None:
        """Turn draws of z, [draw, entry], into draws of the model's x, in place."""
        for part in chunks(len(draws), self.size, at_least=1):
            draws[part] = draws[part] @ self._matrix.T

    def starts(self) -> list[Floats]:
        return self._model.starts()  # its effects are zero there, so x and z agree

    def assisted(self, workers: Workers) -> AbstractContextManager[None]:
        return self._model.assisted(workers)


def _mean_and_contrasts(trials_by_level: Floats | Ints) -> Floats:
    """Give orthonormal columns: the constant, and then contrasts that these trials measure independently."""
    n_levels = len(trials_by_level)
    contrasts = linalg.helmert(n_levels).T
    # This is the precision of the levels' effects, up to a factor, when the intercept is free.
    information = np.diag(trials_by_level) - np.outer(trials_by_level, trials_by_level) / trials_by_level.sum()
    _, axes = np.linalg.eigh(contrasts.T @ information @ contrasts)
    constant = np.full(n_levels, n_levels**-0.5)
    return np.column_stack([constant, contrasts @ axes])
