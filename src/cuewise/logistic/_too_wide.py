"""Whether the default prior is plainly too wide: whether a narrower one would clearly predict left-out trials better.

Both are judged by Laplace's approximation to leave-one-out, in the plain logistic model.
"""

import numpy as np
from scipy import linalg, special

from cuewise._core.errors import Message, Option
from cuewise._core.typing import Floats, Ints
from cuewise.logistic._coordinates import Coordinates

_FEWEST_FEATURES, _TRIALS_PER_FEATURE = 10, 10  # outside these, the data outweigh the prior
_PREDICTOR_SDS = (1.5, 5.0)  # that the narrower priors give
_MOST_WORK = 2e10  # of one Newton step
_LEAST_GAIN, _LEAST_Z = 0.04, 2.5  # in log loss for each trial, and in standard errors


def caution(coordinates: Coordinates, n_features: int) -> str:
    _, labels, weights, _ = coordinates.cases
    n_trials, work = weights.sum(), len(labels) * len(coordinates.prior_rows) ** 2
    if (
        n_features < max(_FEWEST_FEATURES, n_trials / _TRIALS_PER_FEATURE)
        or coordinates.n_outputs > 1
        or work > _MOST_WORK
    ):
        return ""
    rows = linalg.solve_triangular(coordinates.prior_rows, coordinates.rows(slice(None)).T, trans="T").T
    size, base = np.sqrt(weights @ np.square(rows).sum(axis=1) / n_trials), special.logit(weights @ labels / n_trials)
    narrower = [_held_out_losses(rows * sd / size, labels, weights, base) for sd in _PREDICTOR_SDS if sd < size]
    if not narrower:
        return ""
    gains = _held_out_losses(rows, labels, weights, 0) - min(narrower, key=lambda losses: weights @ losses)
    gain = weights @ gains / n_trials
    if gain < max(_LEAST_GAIN, _LEAST_Z * np.sqrt(weights @ (gains - gain) ** 2) / n_trials):
        return ""
    return Message(
        f"The default prior is too wide for {n_features:,} features and {n_trials:,.0f} trials, so predictions will be "
        "overconfident and weights too large. Learn its scale with ",
        Option("prior"),
        "priors.Ridge(autoscale=True), or with priors.Horseshoe if few features matter.",
    )


def _held_out_losses(rows: Floats, labels: Ints, weights: Floats, offset: float) -> Floats:
    """The weights of these rows have a standard normal prior."""
    sign, w = 2 * labels - 1, np.zeros(rows.shape[1])

    def energy(w: Floats) -> float:
        return float(w @ w / 2 - weights @ special.log_expit(sign * (offset + rows @ w)))

    for _ in range(40):
        margin = sign * (offset + rows @ w)
        miss = special.expit(-margin)
        scaled = rows * np.sqrt(weights * miss * (1 - miss))[:, None]
        root = linalg.cholesky(scaled.T @ scaled + np.eye(w.size), lower=True, check_finite=False)
        pull = rows.T @ (weights * sign * miss) - w
        step = linalg.cho_solve((root, True), pull, check_finite=False)
        if step @ pull < 1e-2:
            break
        w = min((w + length * step for length in (0.1, 0.4, 1, 2, 4)), key=energy)
    variance = np.square(linalg.solve_triangular(root, rows.T, lower=True, check_finite=False)).sum(axis=0)
    own = np.minimum(weights, 1)  # one trial is left out
    variance /= np.maximum(1 - own * miss * (1 - miss) * variance, 1e-9)
    return -special.log_expit((margin - own * miss * variance) / np.sqrt(1 + np.pi * variance / 8))
