"""Each weight's posterior mean and variance by Laplace's method, under prior variances that keep changing.

`default_prior.py` asks for these at each of its iterations. Weights and their variances are per *unit* of their
feature, which is usually its SD.
"""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Floats
from cuewise._sampling.gaussian import Gaussian
from cuewise._sampling.hierarchy import Hierarchy
from cuewise._sampling.mode import maximise
from cuewise.logistic._model.multilevel import MultilevelRegression
from cuewise.logistic._model.problem import Problem
from cuewise.logistic._model.regression import Regression
from cuewise.priors._prior import Standardised

FLAT_VARIANCE = 1e6  # per unit. Under it, even weights that nearly cancel show themselves
_MODE_TOLERANCE = 0.3


class Marginals(NamedTuple):
    mean: Floats  # [output, feature]
    variance: Floats  # [output, feature]
    shrinkage: float = 1.0  # the prior's share in the weights' length, which for wide data is taken to be all of it


class LaplaceMarginals:
    """The Gaussian approximation at the mode, under any prior variances.

    The model is built once, under a flat prior, and its prior is then reweighted, so that one copy of the rows serves
    for all the variances. Wide data need a new model each time, since the span of their rows depends on the prior.
    """

    _model: Regression

    def __init__(self, problem: Problem, units: Floats, learns_intercept: bool) -> None:
        self._problem = problem
        self._units = units
        self._learns_intercept = learns_intercept and problem.intercept is not None
        self.is_wide = problem.is_wide
        self._hierarchy: Hierarchy | None = None
        if not self.is_wide:
            self._build_model(np.full(units.size, FLAT_VARIANCE), FLAT_VARIANCE)

    def after_one_step(self) -> Marginals:
        """Take one of Newton's steps from zero under the flat prior, which is safe even for separable classes.

        Any groupings are ignored. The data must not be wide.
        """
        problem = self._problem
        if problem.groupings:
            model = Regression(self._coordinates, problem.likelihood, problem.workers)
        else:
            model = self._model
        start = model.origin()
        factor = model.first_factor(start)
        newton_step = factor @ (model.gradient_at(start) @ factor)
        return self._marginals_of(Gaussian(start - newton_step, factor))

    def at_mode(self, variances: Floats, intercept_variance: float, tolerance: float = _MODE_TOLERANCE) -> Marginals:
        """Find the mode under these prior variances. The intercept's is used only if its prior is being learned."""
        if self.is_wide:
            self._build_model(variances, intercept_variance)
            return self._marginals_of(self._find_mode(tolerance))

        n_features = variances.size
        precisions = np.ones(self._coordinates.prior_rows.shape[0])  # as multiples of those that the model was built on
        precisions[:n_features] = FLAT_VARIANCE / variances
        if self._learns_intercept:
            precisions[-1] = FLAT_VARIANCE / intercept_variance
        self._model.reweigh_prior(precisions)
        approximation = self._find_mode(tolerance)

        precisions[n_features:] = 0  # the intercept is no part of the weights' length
        marginals = self._marginals_of(approximation)
        return marginals._replace(shrinkage=self._shrinkage(approximation, precisions))

    def _build_model(self, variances: Floats, intercept_variance: float) -> None:
        problem = self._problem
        if self._learns_intercept:
            problem = problem._replace(intercept=Standardised.normal(np.sqrt([intercept_variance])))
        self._coordinates = problem.coordinates(Standardised.normal(np.sqrt(variances) / self._units))
        self._model_variances = variances
        self._hierarchy = None
        if problem.groupings:
            self._model = MultilevelRegression(
                self._coordinates, problem.likelihood, problem.workers, problem.groupings, shrinkage=None
            )
        else:
            self._model = Regression(self._coordinates, problem.likelihood, problem.workers)
        self._start = self._model.origin()

    def _find_mode(self, tolerance: float) -> Gaussian:
        """Give the Gaussian approximation at the mode. Its first entries are φ."""
        if isinstance(self._model, MultilevelRegression):
            if self._hierarchy is None:
                self._hierarchy = Hierarchy(self._model, self._model.mean_curvature, self._model.families)
            return self._hierarchy.head_mode()
        approximation = maximise(self._model, self._start, tolerance).gaussian
        self._start = approximation.centre
        return approximation

    def _by_output(self, approximation: Gaussian) -> tuple[Floats, Floats]:
        """Give φ's mean, [output, direction], and a root of its covariance, [output, direction, standard normal]."""
        n_outputs = self._problem.likelihood.n_outputs
        n_directions = self._coordinates.prior_rows.shape[1]
        n_weights = n_outputs * n_directions
        mean = approximation.centre[:n_weights].reshape(n_outputs, n_directions)
        factor = approximation.factor[:n_weights].reshape(n_outputs, n_directions, -1)
        if n_outputs == 1:
            return mean, factor
        # The data are silent on what all classes share. What is left is scaled so that it has the same prior.
        stretch = np.sqrt(n_outputs / (n_outputs - 1))
        return stretch * (mean - mean.mean(axis=0)), stretch * (factor - factor.mean(axis=0))

    def _marginals_of(self, approximation: Gaussian) -> Marginals:
        n_features = self._units.size
        phi_means, phi_factors = self._by_output(approximation)
        means = np.empty((len(phi_means), n_features))
        variances = np.empty_like(means)
        for output in range(len(phi_means)):
            standard_mean, standard_variance = self._coordinates.standard_moments(
                phi_means[output], phi_factors[output]
            )
            means[output] = standard_mean[:n_features] * np.sqrt(self._model_variances)
            variances[output] = standard_variance[:n_features] * self._model_variances
        return Marginals(means, variances)

    def _shrinkage(self, approximation: Gaussian, precisions: Floats) -> float:
        """Give the posterior's variance along the fitted weights, as a share of the prior's.

        That is m'PCPm / m'Pm, where m and C are the posterior's mean and covariance, and P is the prior's precision.
        """
        prior_rows = self._coordinates.prior_rows
        mean, factor = self._by_output(approximation)
        standard_mean = mean @ prior_rows.T
        prior_gradient = (precisions * standard_mean) @ prior_rows  # Pm
        prior_variance = np.sum(prior_gradient * mean)
        n_outputs = len(mean)
        if n_outputs > 1:
            prior_variance *= n_outputs / (n_outputs - 1)
        if not prior_variance > 0:
            return 0.0
        posterior_variance = np.square(np.tensordot(prior_gradient, factor)).sum()
        return float(posterior_variance / prior_variance)
