"""A quick evidence for a large smooth template, whose exact one would take a pass over all the pixels at each try.

The rows are projected once on the smoother half of each side's basis. There the likelihood is expanded to second order,
the prior is chosen under that expansion, and the two are renewed in turn.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from scipy import linalg

from cuewise._core.typing import Floats
from cuewise.logistic._model.problem import Problem
from cuewise.priors import Smooth
from cuewise.priors._evidence import ScaleAndLength
from cuewise.priors._prior import Standardised, Terms

_LEAST_WORK = 2e10  # rows × features², under which the exact search is quick enough
_MOST_ROUNDS, _SETTLED = 8, 0.03  # the predictor's change, as a share of its SD
_LEAST_EVIDENCE = 3.0  # for a template at all: a Bayes factor of 20


def left_to_data(prior: Smooth, terms: Terms, problem: Problem) -> ScaleAndLength | None:
    """Give None where this way does not apply, or where the template may be finer than it can see."""
    features, likelihood, intercept = problem.features, problem.likelihood, problem.intercept
    _, labels, weights, _ = features.unique_rows
    is_large = len(labels) * len(terms.spread) ** 2 > _LEAST_WORK
    is_plain = likelihood.n_outputs == 1 and not likelihood.fits_lapse and (intercept is None or _is_plain(intercept))
    if not (is_large and is_plain and (coarse := prior._coarse_basis(terms))):
        return None
    project, reduced_factor, shortest = coarse
    features.require_room_when_dense()
    rows = np.vstack([project(features.rows(part)) for part in features.parts])
    if intercept is not None:
        rows = np.column_stack([rows - project(features.mean[None]), np.full(len(rows), intercept.factor.item())])

    def factor_of(candidate: Smooth) -> Floats:
        factor = reduced_factor(candidate)
        return factor if intercept is None else linalg.block_diag(factor, 1)

    def log_evidence(candidate: Any) -> float:
        problem.workers.on_progress()
        return solve(factor_of(candidate))[0] if candidate.length >= shortest else -np.inf

    eta, chosen = np.zeros(len(rows)), (np.arange(len(rows)), labels)
    for _ in range(_MOST_ROUNDS):
        p = np.maximum(np.exp(likelihood.log_probabilities(eta[:, None], likelihood.lapse)[chosen]), 1e-300)
        score = weights * likelihood.jacobian(eta[:, None], likelihood.lapse)[chosen][:, 0] / p
        bend = weights * likelihood.curvature(eta[:, None], labels, likelihood.lapse)[:, 0, 0]
        scaled = rows * np.sqrt(bend)[:, None]
        solve = _solver(scaled.T @ scaled, (score + bend * eta) @ rows)
        found = cast(ScaleAndLength, prior._left_to_data(terms, log_evidence))
        best = prior._with(found.options(found.mode))
        if best.get_params()["length"] < 1.1 * shortest or not _is_plain(best._standardise_others(terms)):
            return None
        eta, before = rows @ solve(factor_of(best))[1], eta
        if np.std(eta - before) < _SETTLED * eta.std():
            return found if found.stats().get("template_evidence", np.inf) > _LEAST_EVIDENCE else None
    return None


def _is_plain(prior: Standardised) -> bool:
    return not (prior.mean.any() or prior.inverse_df.any())


def _solver(curvature: Floats, pull: Floats) -> Callable[[Floats], tuple[float, Floats]]:
    """Give a function from a prior's factor to the log evidence and the mode."""

    def solve(factor: Floats) -> tuple[float, Floats]:
        root = linalg.cholesky(factor.T @ (curvature @ factor) + np.eye(factor.shape[1]), check_finite=False)
        v = linalg.cho_solve((root, False), pull @ factor, check_finite=False)
        return float(pull @ factor @ v / 2 - np.log(root.diagonal()).sum()), factor @ v

    return solve
