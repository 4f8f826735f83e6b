"""A regression that lacks only its weights' prior."""

from collections.abc import Sequence
from typing import NamedTuple

from cuewise._core.threads import Workers
from cuewise.logistic._coordinates.sparse_rows import SparseCoordinates
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._data.features import Features
from cuewise.logistic._model.groupings import Grouping
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.regression import Regression
from cuewise.priors._prior import Standardised


class Problem(NamedTuple):
    features: Features
    likelihood: Likelihood
    intercept: Standardised | None  # its prior, or None without one
    groupings: Sequence[Grouping]
    workers: Workers
    may_stay_sparse: bool  # as the Gibbs sampler's rows may not

    @property
    def is_wide(self) -> bool:
        """Say whether a diagonal Gaussian prior is sampled in the span of the rows."""
        n_directions = len(self.features.mean) + (self.intercept is not None)
        has_t_prior = self.intercept is not None and self.intercept.inverse_df.any()
        return n_directions > len(self.features.unique_rows.rows) and not has_t_prior

    def coordinates(self, prior: Standardised) -> Coordinates:
        self.refuse_means(prior)
        stays_sparse = self.features.is_thin and prior.factor.ndim == 1
        stays_sparse = stays_sparse and self.may_stay_sparse and self.likelihood.is_compiled
        kind = SparseCoordinates if stays_sparse else Coordinates
        return kind(self.features, prior, self.intercept, self.likelihood.n_outputs, self.workers)

    def refuse_means(self, prior: Standardised) -> None:
        has_mean = prior.mean.any() or (self.intercept is not None and self.intercept.mean.any())
        if self.likelihood.n_outputs > 1 and has_mean:
            raise ValueError("With more than two classes a prior mean cancels between the classes. Leave it at 0.")

    def log_evidence(self, prior: Standardised) -> float:
        """Take the groups as one."""
        return Regression(self.coordinates(prior), self.likelihood, self.workers).log_evidence()
