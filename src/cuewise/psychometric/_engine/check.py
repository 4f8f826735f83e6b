"""Whether a curve fits its data.

The data's deviance is compared with that of data sets simulated from the fitted curve. A fitted curve lies closer to
its own data than the true one does, so each simulation ought to be refitted, which would take hundreds of fits.
Instead, the part of the residuals that a small change of the curve would absorb is projected out, from the data and
the simulations alike.
"""

import math

import numpy as np
from scipy.special import xlogy

from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats, Ints
from cuewise.psychometric._engine.counts import Counts
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.model import CurveModel

N_SIMULATIONS = 399
# For the midpoint, the scale and up to two rates. A rate's prior holds it about as well as an SD of 0.1 would.
_PRIOR_PRECISIONS = [1e-9, 1e-9, 100, 100]


def goodness_of_fit(
    data: CurveData, model: CurveModel, parameters: Floats, overdispersion: float, rng: np.random.Generator
) -> Row:
    """Give the deviance, and the share of simulations from the fitted curve that fit as badly.

    `parameters` are what `typical_parameters` gives.
    """
    x, trials, successes = data.cells
    p, derivatives = _predictions(x, model, parameters)

    # With overdispersion a level has several cells, and a bin may hold several levels.
    level_starts = np.flatnonzero(np.append(True, x[1:] != x[:-1]))
    bin_starts = level_starts[data.counts.bins()]
    by_cell = np.vstack([trials, successes, trials * p, trials * derivatives])
    by_bin = np.add.reduceat(by_cell, bin_starts, axis=1)
    n, observed, expected = by_bin[:3]
    count_derivatives = by_bin[3:]  # [parameter, bin]

    if overdispersion and trials.max() > 1:
        simulated = _simulate_beta_binomial(trials, p, overdispersion, bin_starts, rng)
    else:
        simulated = rng.binomial(n.astype(np.int64)[:, None], (expected / n)[:, None], (n.size, N_SIMULATIONS)).T

    k = np.vstack([observed, simulated])  # [data set, bin], with the real data first
    deviances = np.maximum(2 * (xlogy(k, k / expected) + xlogy(n - k, (n - k) / (n - expected))), 0)
    residuals = np.copysign(np.sqrt(deviances), k - expected)
    binomial_sd = np.sqrt(expected * (1 - expected / n))
    misfit = deviances.sum(axis=1) - _absorbed_deviance(residuals, count_derivatives / binomial_sd)
    fits_as_badly = misfit >= misfit[0] - 1e-6
    return {"deviance": deviances[0].sum(), "fit_p_value": np.mean(fits_as_badly)}


def typical_parameters(data: CurveData, model: CurveModel, draws: Floats) -> Floats:
    """Give one midpoint, scale, guess rate and lapse rate, by averaging the likeliest quarter of some of the draws.

    The medians would not do: where the posterior is a bent ridge, they make a curve that is off it.
    """
    thinned = draws[:, 3::29]
    midpoint, scale, guess, lapse = thinned
    n, k, stimulus_sums = Counts.of(*data.cells).binned()
    x = stimulus_sums / n
    z = model.function.middle + (x[:, None] - midpoint) / scale  # [bin, draw]
    p = np.clip(model.probability(z, guess, lapse), 1e-12, 1 - 1e-12)
    log_likelihood = k @ np.log(p) + (n - k) @ np.log1p(-p)
    n_likeliest = math.ceil(thinned.shape[1] / 4)
    likeliest = np.argsort(log_likelihood)[-n_likeliest:]
    return thinned[:, likeliest].mean(axis=1)


def _predictions(x: Floats, model: CurveModel, parameters: Floats) -> tuple[Floats, Floats]:
    """Give the probability at each stimulus, and its derivative by each fitted parameter as [parameter, stimulus].

    The first two derivatives are those for shifting and stretching the curve, up to constant factors.
    """
    midpoint, scale, guess, lapse = parameters
    shape = model.function
    _, asymptotes = model.asymptotes(guess)
    z = shape.middle + (x - midpoint) / scale
    attentive = shape.cdf(z)
    p = np.clip(asymptotes.probability(attentive, lapse), 1e-12, 1 - 1e-12)

    density = shape.density(z)
    derivatives = [density, density * z]
    fitted_rates = model.fitted_rates
    if model.lapse_bias:
        derivatives.append(np.full(x.size, 3 * lapse))  # its prior is three times as wide as a rate's
    elif "guess" in fitted_rates:
        derivatives.append(1 - (1 - lapse) * attentive)
    if "lapse" in fitted_rates:
        derivatives.append(asymptotes.by_lapse(attentive))
    return p, np.array(derivatives)


def _simulate_beta_binomial(
    trials: Floats, p: Floats, overdispersion: float, bin_starts: Ints, rng: np.random.Generator
) -> Ints:
    """Give each cell a probability of its own about `p`, and simulate successes as [simulation, bin]."""
    concentration = overdispersion**-2 - 1
    varied_p = rng.beta(concentration * p, concentration * (1 - p), (N_SIMULATIONS, p.size))
    successes = rng.binomial(trials.astype(np.int64), varied_p)
    return np.add.reduceat(successes, bin_starts, axis=1)


def _absorbed_deviance(residuals: Floats, directions: Floats) -> Floats:
    """Give the deviance that refitting would remove from each data set, to first order.

    `residuals` is [data set, bin]. `directions` is [parameter, bin], and says how each parameter moves the residuals.
    """
    information = directions @ directions.T + np.diag(_PRIOR_PRECISIONS[: len(directions)])
    score = residuals @ directions.T
    return np.vecdot(score, score @ np.linalg.pinv(information, hermitian=True))
