"""Whether the default prior is plainly too wide: whether a narrower one would clearly predict left-out trials better.

Both are judged by expectation propagation, which stays accurate for separable data, as Laplace's method does not.
"""

import numpy as np
from scipy import linalg, special

from cuewise._core.errors import Message, Option
from cuewise._core.typing import Floats, Ints
from cuewise.logistic._coordinates import Coordinates

_FEWEST_FEATURES, _TRIALS_PER_FEATURE = 10, 10  # outside these, the data outweigh the prior
_PREDICTOR_SDS = (1.5, 5.0)  # that the narrower priors give
_NOISE = 8 / np.pi  # the variance of the probit that stands in for the logistic
_MOST_WORK = 1e10  # of one sweep
_MOST_LOSS = 5.0  # of one trial, so that a few do not swamp the standard error
_LEAST_GAIN, _LEAST_Z = 0.04, 2.5  # in log loss for each trial, and in standard errors


def caution(coordinates: Coordinates, n_features: int) -> str:
    _, labels, weights, _ = coordinates.cases
    n_trials, work = weights.sum(), len(labels) * coordinates.prior_rows.shape[0] ** 2
    if (
        n_features < max(_FEWEST_FEATURES, n_trials / _TRIALS_PER_FEATURE)
        or coordinates.n_outputs > 1
        or work > _MOST_WORK
    ):
        return ""
    rows = coordinates.standard_rows()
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
    """The weights of these rows have a standard normal prior. Each trial's site is a Gaussian in its margin."""
    sign, share = 2 * labels - 1, np.minimum(weights, 1)
    rows, base, (precision, pull) = rows * sign[:, None], offset * sign, np.zeros((2, len(rows)))
    losses = np.zeros(len(rows))
    for _ in range(30):
        scaled = rows * np.sqrt(weights * precision)[:, None]
        root = linalg.cholesky(scaled.T @ scaled + np.eye(rows.shape[1]), lower=True, check_finite=False)
        whitened = linalg.solve_triangular(root, rows.T, lower=True, check_finite=False)
        variance, mean = np.square(whitened).sum(axis=0), whitened @ (weights * pull) @ whitened
        kept = np.maximum(1 - share * precision * variance, 1e-9)
        variance, mean = variance / kept, (mean - share * pull * variance) / kept  # without the trial
        sd = np.sqrt(variance + _NOISE)
        z = (base + mean) / sd
        losses, before = -special.log_ndtr(z), losses
        if weights @ np.abs(losses - before) < 0.01 * weights.sum():
            break
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
        bend = hazard * (hazard + z) / sd**2
        wanted = np.array([bend, hazard / sd + bend * mean]) / (1 - bend * variance)
        precision, pull = 0.3 * np.array([precision, pull]) + 0.7 * wanted
    return np.minimum(losses, _MOST_LOSS)
