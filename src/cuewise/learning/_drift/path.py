"""The posterior of one observer's weights on every trial, as a mean and a variance."""

from typing import NamedTuple, Self

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.learning._drift.walk import Moments


class Path(NamedTuple):
    """Covariances between the weights are costly, so they are kept only at some trials, the knots."""

    mean: Floats  # [trial, weight]
    variance: Floats  # [trial, weight]
    knots: Ints
    covariance: Floats  # [knot, weight, weight]

    @classmethod
    def of(cls, moments: Moments) -> Self:
        mean, mean_square, _ = moments.by_trial
        at_knots = mean[moments.knots]
        covariance = moments.products - at_knots[:, None] * at_knots[..., None]
        return cls(mean, np.maximum(mean_square - mean**2, 1e-300), moments.knots, covariance)

    def with_uncertain_size(self, variance: float) -> Self:
        """Add an error in the size of all the weights together, whose logarithm has this `variance`."""
        at_knots = self.mean[self.knots]
        return self._replace(
            variance=self.variance + variance * self.mean**2,
            covariance=self.covariance + variance * at_knots[:, None] * at_knots[..., None],
        )

    def with_uncertain_jump(self, trial: int, has_jumped: Floats) -> Self:
        """Average over the place of the jump into `trial`. `has_jumped` is its chance of having come, by trial."""
        size = self.mean[trial] - self.mean[trial - 1]
        is_after = np.arange(has_jumped.size) >= trial
        doubt = has_jumped * (1 - has_jumped)  # the variance of a coin with that chance
        return self._replace(
            mean=self.mean + np.outer(has_jumped - is_after, size),
            variance=self.variance + np.outer(doubt, size**2),
            covariance=self.covariance + doubt[self.knots, None, None] * np.outer(size, size),
        )

    def widened(self, factors: Floats) -> Self:
        """Multiply the variances by `factors`, which are [trial, weight], and keep the correlations."""
        stretch = np.sqrt(factors[self.knots])
        return self._replace(
            variance=self.variance * factors, covariance=self.covariance * stretch[:, None] * stretch[..., None]
        )

    def uncentred(self, centres: Floats) -> Self:
        """Move the intercept, the first weight, from where the features are at `centres` to where they are 0."""
        combination = np.append(1, -centres[1:])
        mean, variance = self.mean.copy(), self.variance.copy()
        mean[:, 0] = self.mean @ combination

        # What the weights' correlations do to the variance of their sum changes slowly, and is interpolated.
        if_independent = self.variance @ combination**2
        at_knots = self.covariance @ combination @ combination
        factor = np.interp(np.arange(len(mean)), self.knots, at_knots / if_independent[self.knots])
        variance[:, 0] = np.maximum(factor * if_independent, 1e-300)
        return self._replace(mean=mean, variance=variance)
