"""A quick evidence for a large smooth template, whose exact one would take a pass over all the pixels at each try.

The rows are projected once on the smoother half of each side's basis. There the likelihood is expanded to second order,
the prior is chosen under that expansion, and the two are renewed in turn.
"""

from functools import partial
from typing import NamedTuple, cast

import numpy as np
from scipy import linalg

from cuewise._core.typing import Floats
from cuewise.logistic._model.problem import Problem
from cuewise.priors import Smooth
from cuewise.priors._evidence import ScaleAndLength
from cuewise.priors._prior import Standardised, Terms
from cuewise.priors._smooth import CoarseBasis

_LEAST_WORK = 2e10  # rows × features², under which the exact search is quick enough
_MOST_ITERATIONS = 8
_SETTLED_CHANGE = 0.03  # in the linear predictor, as a share of its SD
_LEAST_EVIDENCE = 3.0  # for a template at all: a Bayes factor of 20
_CLEAR_OF_SHORTEST = 1.1  # a length within this factor of the shortest that the basis can show may really be shorter


class _Quadratic(NamedTuple):
    """A log likelihood of the weights w, as `slope @ w − w @ curvature @ w / 2`."""

    curvature: Floats
    slope: Floats

    def solve(self, factor: Floats) -> tuple[float, Floats]:
        """Give the log evidence and the weights' mode, under the prior w = `factor` @ v with v standard normal."""
        precision = factor.T @ (self.curvature @ factor) + np.eye(factor.shape[1])
        root = linalg.cholesky(precision, check_finite=False)
        slope_by_v = self.slope @ factor
        v = linalg.cho_solve((root, False), slope_by_v, check_finite=False)
        log_evidence = slope_by_v @ v / 2 - np.log(root.diagonal()).sum()
        return float(log_evidence), factor @ v


def scale_and_length(prior: Smooth, terms: Terms, problem: Problem) -> ScaleAndLength | None:
    """Give the posterior of whichever of the prior's scale and length are not given.

    The result is None where this short cut does not apply, or where the template may be too fine or too faint for it.
    """
    if not _suits(problem, terms):
        return None
    coarse = prior._coarse_basis(terms)
    if coarse is None:
        return None
    rows = _coarse_rows(problem, coarse)

    def factor_of(candidate: Smooth) -> Floats:
        if problem.intercept is None:
            return coarse.factor(candidate)
        return linalg.block_diag(coarse.factor(candidate), 1)

    def log_evidence(expansion: _Quadratic, candidate: Smooth) -> float:
        problem.workers.on_progress()
        if cast(float, candidate.length) < coarse.shortest:
            return -np.inf
        return expansion.solve(factor_of(candidate))[0]

    eta = np.zeros(len(rows))
    for _ in range(_MOST_ITERATIONS):
        expansion = _expand_likelihood(problem, rows, eta)
        posterior = cast(ScaleAndLength, prior._scale_and_length(terms, partial(log_evidence, expansion)))
        best = prior._with(posterior.options(posterior.mode))
        may_be_finer = cast(float, best.length) < _CLEAR_OF_SHORTEST * coarse.shortest
        if may_be_finer or not _is_centred_gaussian(best._standardise_others(terms)):
            return None

        _, weights = expansion.solve(factor_of(best))
        last_eta = eta
        eta = rows @ weights
        if np.std(eta - last_eta) < _SETTLED_CHANGE * eta.std():
            template_evidence = posterior.stats().get("template_evidence", np.inf)
            return posterior if template_evidence > _LEAST_EVIDENCE else None
    return None


def _suits(problem: Problem, terms: Terms) -> bool:
    n_rows = len(problem.features.unique_rows.rows)
    is_large = n_rows * terms.n_features**2 > _LEAST_WORK
    has_plain_likelihood = problem.likelihood.n_classes == 2 and not problem.likelihood.fits_lapse
    has_plain_intercept = problem.intercept is None or _is_centred_gaussian(problem.intercept)
    return is_large and has_plain_likelihood and has_plain_intercept and not problem.features.offset.any()


def _is_centred_gaussian(prior: Standardised) -> bool:
    return not (prior.mean.any() or prior.inverse_df.any())


def _coarse_rows(problem: Problem, coarse: CoarseBasis) -> Floats:
    """Project the rows on the coarse basis. Any intercept is a last column, scaled so that its prior is standard."""
    features = problem.features
    features.require_room_when_dense()
    rows = np.vstack([coarse.project(features.rows(part)) for part in features.parts])
    if problem.intercept is None:
        return rows
    intercept_column = np.full(len(rows), problem.intercept.factor.item())
    return np.column_stack([rows - coarse.project(features.mean[None]), intercept_column])


def _expand_likelihood(problem: Problem, rows: Floats, eta: Floats) -> _Quadratic:
    """Expand the log likelihood to second order, about the weights that give the rows these linear predictors."""
    likelihood = problem.likelihood
    labels = problem.features.unique_rows.labels
    row_weights = problem.features.unique_rows.weights
    observed = (np.arange(len(rows)), labels)
    outputs = eta[:, None]

    log_p = likelihood.log_probabilities(outputs, likelihood.lapse)[observed]
    p = np.maximum(np.exp(log_p), 1e-300)
    p_by_eta = likelihood.jacobian(outputs, likelihood.lapse)[observed][:, 0]
    scores = row_weights * p_by_eta / p
    curvatures = row_weights * likelihood.curvature(outputs, labels, likelihood.lapse)[:, 0, 0]

    scaled_rows = rows * np.sqrt(curvatures)[:, None]
    return _Quadratic(curvature=scaled_rows.T @ scaled_rows, slope=(scores + curvatures * eta) @ rows)
