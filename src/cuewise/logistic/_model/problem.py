"""A regression that lacks only its weights' prior."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

from cuewise._core.threads import Workers
from cuewise.logistic._coordinates.sparse_rows import SparseCoordinates
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._data.features import Features
from cuewise.logistic._model.groupings import Grouping
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.regression import Regression
from cuewise.priors._prior import Standardised

_NEXT_TO_NO_TRIALS = 1e-12


class Problem(NamedTuple):
    """The data and the rest of the model, which stay the same while priors are tried."""

    features: Features
    likelihood: Likelihood
    intercept: Standardised | None  # the intercept's prior, or None if there is no intercept
    groupings: Sequence[Grouping]
    workers: Workers
    may_stay_sparse: bool  # false for the Gibbs sampler, which needs dense rows
    is_prior_only: bool = False  # whether the responses are ignored, once a prior has been learned from them

    @property
    def n_trials(self) -> float:
        return self.features.unique_rows.weights.sum()

    @property
    def is_wide(self) -> bool:
        """Whether a diagonal Gaussian prior on the weights would be sampled in the span of the rows."""
        n_directions = len(self.features.mean)
        if self.intercept is not None:
            if self.intercept.inverse_df.any():  # only Gaussian priors can be reduced to the span
                return False
            n_directions += 1
        return n_directions > len(self.features.unique_rows.rows)

    def to_sample(self) -> "Problem":
        if not self.is_prior_only:
            return self
        features = copy(self.features)  # which keeps the means and spreads that the prior refers to
        rows = features.unique_rows
        features.unique_rows = rows._replace(weights=rows.weights * _NEXT_TO_NO_TRIALS / self.n_trials)
        return self._replace(features=features)

    def coordinates(self, prior: Standardised) -> Coordinates:
        """Give the coordinates in which to sample, under this prior on the weights."""
        self.refuse_means(prior)
        sampler_takes_sparse = self.may_stay_sparse and self.likelihood.is_compiled
        stays_sparse = self.features.is_thin and prior.is_diagonal and sampler_takes_sparse
        kind = SparseCoordinates if stays_sparse else Coordinates
        return kind(self.features, prior, self.intercept, self.likelihood.n_outputs, self.workers)

    def refuse_means(self, prior: Standardised) -> None:
        intercept_has_mean = self.intercept is not None and self.intercept.mean.any()
        if self.likelihood.n_outputs > 1 and (prior.mean.any() or intercept_has_mean):
            raise ValueError("With more than two classes a prior mean cancels between the classes. Leave it at 0.")

    def log_evidence(self, prior: Standardised) -> float:
        """Give Laplace's log marginal likelihood under this prior, up to a constant. Any groupings are ignored."""
        return Regression(self.coordinates(prior), self.likelihood, self.workers).log_evidence()
