"""Learning the default prior's SDs from the data.

Three steps are repeated until they settle: find the posterior's mode, divide each weight's own prior out of its
marginal to leave what the data say of it, and choose new prior variances from that. `marginals.py` takes the first
step, and `priors/_learned.py` the last. This is expectation propagation, with Laplace's method for the likelihood.

Weights are compared per *unit* of their feature, which is usually its SD. A weight's *floor* is the least prior
variance that it may have.
"""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Bools, Floats
from cuewise.logistic._fitting.marginals import FLAT_VARIANCE, LaplaceMarginals, Marginals
from cuewise.logistic._model.problem import Problem
from cuewise.priors._learned import (
    WEAK_VARIANCE,
    Evidence,
    affordable_height,
    floors,
    freedom_of_floors,
    learn_variances,
)
from cuewise.priors._shrinkage import ScalePrior

INTERCEPT_SD = 5.0  # two SDs reach base rates of 1 in 20,000
# A steep observer's intercept is large if the threshold is off the stimuli's mean, so its prior is widened by this many
# SDs of the linear predictor.
_THRESHOLD_REACH = 3

_MOST_ITERATIONS = 30
_SETTLED_MOVE = 0.1  # of a weight, in its posterior SDs
_FEWEST_TRIALS_EACH = 3  # with fewer for each weight, the data say nothing of one unless the others are shrunk

# The weights' common scale is as good as known if the prior decides little of their length.
_MOST_SHRINKAGE = 0.1
# It is also known if many weights show it, unless the trials are so few or the predictor so wide that the classes may
# be separable.
_MANY_WEIGHTS = 50
_AMPLE_TRIALS_EACH = 6
_SEPARABLE_SD = 3.0

# The prior of the linear predictor's SD is half-Cauchy, cut off where every response would be all but certain.
_USUAL_PREDICTOR_SD = 2.5
_LARGEST_PREDICTOR_SD = 30.0

# The search for a far steeper observer.
_FREE_VARIANCE = 1e14
_PAST_ANY_PLATEAU = 0.003  # posterior SDs from the mode
_CLEAR_Z = 2.0


class Learned(NamedTuple):
    """The default prior's SDs, and what decides whether a common factor on them has to be sampled."""

    sds: Floats  # of the weights, in their features' own units
    units: Floats
    mean_squares: Floats  # of the features, about their means if there is an intercept
    n_learned: float = 0.0  # how many parameters the choice of the SDs is worth
    shrinkage: float = 0.0  # the prior's share in the weights' length, from 0 to 1
    is_scale_shown: bool = False  # by many weights that the data decide
    n_widened: float = 0.0  # how hard the weights that are held up by their floors would drag a common scale down

    @property
    def predictor_sd(self) -> float:
        """The SD of the linear predictor under the prior."""
        return float(np.sqrt(self.sds**2 @ self.mean_squares))

    @property
    def intercept_sd(self) -> float:
        return float(np.hypot(INTERCEPT_SD, _THRESHOLD_REACH * self.predictor_sd))

    @property
    def is_scale_in_doubt(self) -> bool:
        is_shown = self.is_scale_shown and self.predictor_sd < _SEPARABLE_SD
        return self.shrinkage > _MOST_SHRINKAGE and not is_shown

    def factor_prior(self) -> ScalePrior:
        """Give the prior of a factor on the learned SDs. Its lower cut-off keeps it from undoing their floors."""
        return self.scale_prior(self.sds)._replace(wall=self.n_widened**0.5)

    def scale_prior(self, sds: Floats) -> ScalePrior:
        """Give the prior of τ, for weights whose SDs are τ times these."""
        # Rare categories hardly move the predictor's SD, so it counts as no less than a typical weight per unit.
        predictor_variance = float(sds**2 @ self.mean_squares)
        typical_weight_variance = float(np.mean((sds * self.units) ** 2))
        predictor_sd_per_tau = max(predictor_variance, typical_weight_variance) ** 0.5

        # The prior is set on the predictor's SD, and is widened if the learned SDs make that large.
        scale = max(_USUAL_PREDICTOR_SD, self.predictor_sd / 4)
        ceiling = max(_LARGEST_PREDICTOR_SD, 3 * self.predictor_sd)
        return ScalePrior(scale / predictor_sd_per_tau, df=1, ceiling=ceiling / predictor_sd_per_tau)


class _Settled(NamedTuple):
    """The state after the last iteration. Variances are per unit."""

    variances: Floats
    floors: Floats
    is_floored: Bools  # where the floor is above what the hierarchical model would choose
    freedoms: Floats  # how much of a parameter that model's choice of each variance is worth
    evidence: Evidence
    shrinkage: float


def learn(problem: Problem, learns_intercept: bool) -> Learned:
    """Choose each weight's prior SD. If `learns_intercept` is true, the intercept's prior widens along with them."""
    units, mean_squares = problem.features.units_and_mean_squares(is_centred=problem.intercept is not None)
    if not units.size:
        return Learned(units, units, mean_squares)
    laplace = LaplaceMarginals(problem, units, learns_intercept)
    settled = _settle(problem, laplace, units, mean_squares)
    if (steep := _variances_if_steep(problem, laplace, units, settled)) is not None:
        settled = _settle(problem, laplace, units, mean_squares, steep)
    variances = settled.variances
    evidence = settled.evidence

    # The data's share in a weight's posterior precision is 1 − V / s, for posterior variance V and prior variance s.
    data_share = evidence.precision * variances / (1 + evidence.precision * variances)  # [output, feature]

    of_floors = np.where(settled.floors < WEAK_VARIANCE, freedom_of_floors(evidence, data_share), 0.0)
    freedoms = np.where(settled.is_floored, of_floors, settled.freedoms)

    n_contrasts = problem.likelihood.n_contrasts
    n_measured = n_contrasts * np.square(data_share).mean(axis=0).sum()
    has_ample_trials = problem.n_trials >= _AMPLE_TRIALS_EACH * units.size * n_contrasts

    return Learned(
        sds=np.sqrt(variances) / units,
        units=units,
        mean_squares=mean_squares,
        n_learned=float(freedoms.sum()),
        shrinkage=settled.shrinkage,
        is_scale_shown=bool(n_measured > _MANY_WEIGHTS and has_ample_trials),
        n_widened=n_contrasts * _shortfall(evidence, variances, settled.is_floored),
    )


def foresee_n_widened(unshrunk: Evidence, n_trials: int, predictor_sd: float) -> float:
    """Give roughly what `Learned.n_widened` will be, from a plain fit to standardised features."""
    n_weights = unshrunk.precision.size
    height = affordable_height(n_trials - _FEWEST_TRIALS_EACH * n_weights, n_weights, predictor_sd)
    least_variances = floors(unshrunk, height)
    chosen = learn_variances(unshrunk, t0=1 / n_weights).values
    return _shortfall(unshrunk, np.maximum(chosen, least_variances), least_variances > chosen)


def _shortfall(evidence: Evidence, variances: Floats, is_floored: Bools) -> float:
    """The posterior mean of w² / s would be 1 on average if s were right. Sum how far floors leave it short of that."""
    prior_share = 1 / (1 + evidence.precision * variances)
    expected_squares = prior_share * (1 + evidence.weighted_mean**2 * variances * prior_share)
    return max(float((1 - expected_squares).mean(axis=0) @ is_floored), 0)


def _variances_if_steep(problem: Problem, laplace: LaplaceMarginals, units: Floats, settled: _Settled) -> Floats | None:
    """Give variances to start again from, if the data clearly show far larger weights than the search settled on.

    A staircase has a few trials far from the threshold, and many very near it. The far ones set the unit, and seem
    separable. The near ones say nothing until the weights are hundreds of times as large, so the search stops short.
    """
    n_weights = units.size * problem.likelihood.n_contrasts
    if settled.shrinkage <= _MOST_SHRINKAGE or problem.n_trials < _AMPLE_TRIALS_EACH * n_weights or laplace.is_wide:
        return None
    free = laplace.at_mode(np.full(units.size, _FREE_VARIANCE), _FREE_VARIANCE, _PAST_ANY_PLATEAU)
    # The weights' length in standard errors is near zero if the classes really are separable.
    squared_z = np.sum(free.mean**2) / (_FREE_VARIANCE * max(free.shrinkage, 1e-300))
    is_steep = problem.features.predictor_sd(free.mean / units) > _LARGEST_PREDICTOR_SD
    if not is_steep or squared_z < _CLEAR_Z**2:
        return None
    return np.mean(free.mean**2 + np.minimum(free.variance, np.max(free.mean**2)), axis=0)


def _settle(
    problem: Problem, laplace: LaplaceMarginals, units: Floats, mean_squares: Floats, start: Floats | None = None
) -> _Settled:
    """Fit the weights and choose their variances in turn, until no weight would move much."""
    n_features = units.size
    squares_in_units = mean_squares / units**2
    t0 = 1 / max(squares_in_units.sum(), 1)  # the variance under which the linear predictor has an SD of about 1
    variances = _first_variances(laplace, n_features, t0) if start is None else start

    n_weights = n_features * problem.likelihood.n_contrasts
    n_spare_trials = problem.n_trials - _FEWEST_TRIALS_EACH * n_weights
    has_floors = n_spare_trials > 0
    least_variances = np.zeros(n_features)
    if has_floors:  # these are set from a first fit in which all the weights are free
        variances = np.maximum(variances, WEAK_VARIANCE)

    step_sizes = np.ones(n_features)
    last_log_change = np.zeros(n_features)
    for iteration in range(_MOST_ITERATIONS):
        predictor_variance = float(variances @ squares_in_units)
        intercept_variance = INTERCEPT_SD**2 + _THRESHOLD_REACH**2 * predictor_variance
        marginals = laplace.at_mode(variances, intercept_variance)
        evidence = _without_prior(marginals, variances)
        if iteration == 0 and has_floors:
            fitted_predictor_sd = problem.features.predictor_sd(marginals.mean / units)
            height = affordable_height(n_spare_trials, n_weights, fitted_predictor_sd)
            least_variances = floors(evidence, height)

        chosen = learn_variances(evidence, t0)
        log_change = np.log(np.maximum(chosen.values, least_variances) / variances)
        # Weights that can replace each other all answer the same evidence, and so overshoot together.
        has_overshot = log_change * last_log_change < 0
        step_sizes[has_overshot] /= 2
        variances = variances * np.exp(step_sizes * log_change)
        last_log_change = log_change
        if _largest_move(marginals, evidence, variances) < _SETTLED_MOVE:
            break

    is_floored = least_variances > chosen.values
    return _Settled(variances, least_variances, is_floored, chosen.freedoms, evidence, marginals.shrinkage)


def _first_variances(laplace: LaplaceMarginals, n_features: int, t0: float) -> Floats:
    if laplace.is_wide:
        return np.full(n_features, 2 * t0)
    evidence = _without_prior(laplace.after_one_step(), np.full(n_features, FLAT_VARIANCE))
    return learn_variances(evidence, t0).values


def _without_prior(marginals: Marginals, variances: Floats) -> Evidence:
    """Divide each weight's prior, N(0, variance), out of its marginal posterior."""
    precision = np.maximum(1 / marginals.variance - 1 / variances, 0)
    weighted_mean = marginals.mean / marginals.variance
    # Where the data are silent, rounding could leave a weighted mean with no precision, and so an infinite estimate.
    least_precision = 1e-9 / variances
    return Evidence(np.maximum(precision, least_precision), weighted_mean)


def _largest_move(marginals: Marginals, evidence: Evidence, new_variances: Floats) -> float:
    """Say how far new prior variances would move the end of any weight's one-SD interval, in its posterior SDs."""
    sd = np.sqrt(marginals.variance)
    new_posterior_variance = 1 / (evidence.precision + 1 / new_variances)
    new_mean = evidence.weighted_mean * new_posterior_variance
    new_sd = np.sqrt(new_posterior_variance)
    moves = np.abs(new_mean - marginals.mean) + np.abs(new_sd - sd)
    return float(np.max(moves / sd))
