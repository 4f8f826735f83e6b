"""Learning the default prior's SDs, by turns: fit the mode, ask what the data say of each weight, and choose again.

`priors/_learned.py` makes the choice. This is expectation propagation, with Laplace's method for the likelihood.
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
from cuewise.priors._learned import (
    WEAK_VARIANCE,
    Evidence,
    affordable_height,
    floors,
    freedom_of_floors,
    learn_variances,
)
from cuewise.priors._prior import Standardised
from cuewise.priors._shrinkage import ScalePrior

INTERCEPT_SD = 5.0  # two SDs reach base rates of 1 in 20,000
_THRESHOLD_REACH = 3  # a steep observer's intercept is large if the threshold is off the stimuli's mean

_FLAT_VARIANCE = 1e6  # per unit. Under it, even weights that nearly cancel show themselves
_MOST_ROUNDS, _SETTLED = 30, 0.1  # a weight's move, in its posterior SDs
_MODE_TOLERANCE = 0.3
_FEWEST_TRIALS_EACH = 3  # with fewer for each weight, the data say nothing of one unless the others are shrunk
# The weights' common scale is as good as known if the prior decides little of their length. It is also known if many
# weights show it, unless the trials are so few or the predictor so wide that the classes may be separable.
_MOST_SHRINKAGE, _MANY_WEIGHTS, _AMPLE_TRIALS_EACH, _SEPARABLE_SD = 0.1, 50, 6, 3.0
# The prior of the linear predictor's SD is half-Cauchy, cut off where every response would be all but certain.
_USUAL_PREDICTOR_SD, _LARGEST_PREDICTOR_SD = 2.5, 30.0


class Learned(NamedTuple):
    sds: Floats  # of the weights, in their features' own units
    units: Floats
    mean_squares: Floats  # of the features, about their means if there is an intercept
    n_learned: float = 0.0  # how many parameters the choice of the SDs is worth
    shrinkage: float = 0.0  # the prior's share in the weights' length, from 0 to 1
    is_scale_shown: bool = False  # by many weights that the data decide
    n_widened: float = 0.0  # how hard the weights that are under their floors would pull a common scale down

    @property
    def predictor_sd(self) -> float:
        return float(np.sqrt(self.sds**2 @ self.mean_squares))

    @property
    def intercept_sd(self) -> float:
        return float(np.hypot(INTERCEPT_SD, _THRESHOLD_REACH * self.predictor_sd))

    @property
    def is_scale_in_doubt(self) -> bool:
        is_shown = self.is_scale_shown and self.predictor_sd < _SEPARABLE_SD
        return self.shrinkage > _MOST_SHRINKAGE and not is_shown

    def factor_prior(self) -> ScalePrior:
        """Give the prior of a factor on the learned SDs. Its wall keeps the factor from undoing their floors."""
        return self.scale_prior(self.sds)._replace(wall=self.n_widened**0.5)

    def scale_prior(self, sds: Floats) -> ScalePrior:
        """Give the prior of τ, for weights whose SDs are τ times these."""
        # Rare categories hardly move the predictor's SD, so it counts as no less than a typical weight per unit.
        per_tau = max(float(sds**2 @ self.mean_squares), float(np.mean((sds * self.units) ** 2))) ** 0.5
        scale = max(_USUAL_PREDICTOR_SD, self.predictor_sd / 4)
        ceiling = max(_LARGEST_PREDICTOR_SD, 3 * self.predictor_sd)
        return ScalePrior(scale / per_tau, df=1, ceiling=ceiling / per_tau)


class _Marginals(NamedTuple):
    """Laplace's posterior of each weight, [output, feature], per unit."""

    mean: Floats
    variance: Floats
    shrinkage: float = 1.0


def learn(problem: Problem, learns_intercept: bool) -> Learned:
    features = problem.features
    units, mean_squares = features.units_and_mean_squares(is_centred=problem.intercept is not None)
    if not units.size:
        return Learned(units, units, mean_squares)
    sizes = mean_squares / units**2
    t0 = 1 / max(sizes.sum(), 1)  # under which the linear predictor has an SD of about 1
    laplace = _Laplace(problem, units, sizes, learns_intercept)
    n_contrasts = problem.likelihood.n_classes - 1
    n_trials, n_weights = features.unique_rows.weights.sum(), units.size * n_contrasts

    variances, least = np.full(units.size, 2 * t0), np.zeros(units.size)
    if not laplace.is_wide:
        flat = np.full(units.size, _FLAT_VARIANCE)
        variances = learn_variances(_without_prior(laplace.first_step(), flat), t0).values
    n_spare_trials = n_trials - _FEWEST_TRIALS_EACH * n_weights
    has_floors = n_spare_trials > 0
    if has_floors:
        variances = np.maximum(variances, WEAK_VARIANCE)

    stride, last_change = np.ones(units.size), np.zeros(units.size)
    for turn in range(_MOST_ROUNDS):
        marginals = laplace.marginals(variances)
        evidence = _without_prior(marginals, variances)
        if turn == 0 and has_floors:
            predictor_sd = features.predictor_sd(marginals.mean / units)
            least = floors(evidence, affordable_height(n_spare_trials, n_weights, predictor_sd))
        wanted, freedoms = learn_variances(evidence, t0)
        change = np.log(np.maximum(wanted, least) / variances)
        # Weights that can stand in for each other all answer the same evidence, and so overshoot together.
        stride[change * last_change < 0] /= 2
        variances, last_change = variances * np.exp(stride * change), change
        if _largest_move(marginals, evidence, variances) < _SETTLED:
            break

    is_floored = least > wanted
    measured = evidence.precision * variances / (1 + evidence.precision * variances)  # the data's share, 1 − V / s
    expected_squares = (1 - measured) * (1 + evidence.pull**2 * variances * (1 - measured))  # of w / √s
    freedoms = np.where(is_floored, freedom_of_floors(evidence, measured) * (least < WEAK_VARIANCE), freedoms)
    n_measured = n_contrasts * np.square(measured).mean(axis=0).sum()
    return Learned(
        np.sqrt(variances) / units,
        units,
        mean_squares,
        n_learned=float(freedoms.sum()),
        shrinkage=marginals.shrinkage,
        is_scale_shown=bool(n_measured > _MANY_WEIGHTS and n_trials >= _AMPLE_TRIALS_EACH * n_weights),
        n_widened=n_contrasts * max(float((1 - expected_squares).mean(axis=0) @ is_floored), 0),
    )


def _without_prior(marginals: _Marginals, variances: Floats) -> Evidence:
    precision = np.maximum(1 / marginals.variance - 1 / variances, 0)
    pull = marginals.mean / marginals.variance
    # Where the data are silent, rounding could leave a pull with no precision to hold it. This much is the least.
    return Evidence(np.maximum(precision, 1e-9 / variances), pull)


def _largest_move(marginals: _Marginals, evidence: Evidence, variances: Floats) -> float:
    """Say how far the new variances would move the end of a one-SD interval."""
    sd, new_variance = np.sqrt(marginals.variance), 1 / (evidence.precision + 1 / variances)
    moves = np.abs(evidence.pull * new_variance - marginals.mean) + np.abs(np.sqrt(new_variance) - sd)
    return float(np.max(moves / sd))


class _Laplace:
    """The Gaussian at the mode, under any variances. Unless the data are wide, one copy of the rows serves them all."""

    def __init__(self, problem: Problem, units: Floats, sizes: Floats, learns_intercept: bool) -> None:
        self._problem, self._units, self._sizes = problem, units, sizes
        self._learns_intercept = learns_intercept and problem.intercept is not None
        self.is_wide = problem.is_wide
        self._hierarchy: Hierarchy | None = None
        if not self.is_wide:
            self._build(np.full(units.size, _FLAT_VARIANCE), _FLAT_VARIANCE)

    def _build(self, variances: Floats, intercept_variance: float) -> None:
        problem = self._problem
        if self._learns_intercept:
            problem = problem._replace(intercept=Standardised.normal(np.sqrt([intercept_variance])))
        self._coordinates = problem.coordinates(Standardised.normal(np.sqrt(variances) / self._units))
        self._variances, self._hierarchy = variances, None
        self._model: Regression
        if problem.groupings:
            self._model = MultilevelRegression(
                self._coordinates, problem.likelihood, problem.workers, problem.groupings, None
            )
        else:
            self._model = Regression(self._coordinates, problem.likelihood, problem.workers)
        self._theta = self._model.origin()

    def first_step(self) -> _Marginals:
        """Take one of Newton's steps from zero under the flat prior, which is safe even for separable classes."""
        problem, model = self._problem, self._model
        if problem.groupings:
            model = Regression(self._coordinates, problem.likelihood, problem.workers)
        start = model.origin()
        factor = model.first_factor(start)
        return self._of_weights(Gaussian(start - factor @ (model.gradient_at(start) @ factor), factor))

    def marginals(self, variances: Floats) -> _Marginals:
        intercept_variance = INTERCEPT_SD**2 + _THRESHOLD_REACH**2 * float(variances @ self._sizes)
        if self.is_wide:
            self._build(variances, intercept_variance)
            return self._of_weights(self._mode())
        weights = np.ones(self._coordinates.prior_rows.shape[0])
        weights[: variances.size] = _FLAT_VARIANCE / variances
        if self._learns_intercept:
            weights[-1] = _FLAT_VARIANCE / intercept_variance
        self._model.reweigh_prior(weights)
        mode = self._mode()
        weights[variances.size :] = 0
        return self._of_weights(mode)._replace(shrinkage=self._shrinkage(mode, weights))

    def _mode(self) -> Gaussian:
        if not isinstance(self._model, MultilevelRegression):
            mode = maximise(self._model, self._theta, _MODE_TOLERANCE).gaussian
            self._theta = mode.centre
            return mode
        if self._hierarchy is None:
            self._hierarchy = Hierarchy(self._model, self._model.mean_curvature, self._model.families)
        return self._hierarchy.head_mode()

    def _by_output(self, mode: Gaussian) -> tuple[Floats, Floats]:
        """Give φ's mean, [output, direction], and its factor, [output, direction, any]."""
        n_outputs, n_directions = self._problem.likelihood.n_outputs, self._coordinates.prior_rows.shape[1]
        mean = mode.centre[: n_outputs * n_directions].reshape(n_outputs, n_directions)
        factor = mode.factor[: n_outputs * n_directions].reshape(n_outputs, n_directions, -1)
        if n_outputs == 1:
            return mean, factor
        # The data are silent on what all classes share. What is left is scaled so that it has the same prior.
        stretch = np.sqrt(n_outputs / (n_outputs - 1))
        return stretch * (mean - mean.mean(axis=0)), stretch * (factor - factor.mean(axis=0))

    def _of_weights(self, mode: Gaussian) -> _Marginals:
        moments = [self._coordinates.standard_moments(*pair) for pair in zip(*self._by_output(mode), strict=True)]
        mean, variance = (np.array(part)[:, : self._units.size] for part in zip(*moments, strict=True))
        return _Marginals(mean * np.sqrt(self._variances), variance * self._variances)

    def _shrinkage(self, mode: Gaussian, precisions: Floats) -> float:
        """Give m'PCPm / m'Pm: the posterior's variance along the weights m, as a share of their prior's."""
        prior_rows, (mean, factor) = self._coordinates.prior_rows, self._by_output(mode)
        standard = mean @ prior_rows.T
        pull = (precisions * standard) @ prior_rows
        size = np.sum(pull * mean)
        if len(mean) > 1:
            size *= len(mean) / (len(mean) - 1)
        return float(np.square(np.tensordot(pull, factor)).sum() / size) if size > 0 else 0.0
