"""Whether a curve fits its data, by simulation."""

import numpy as np
from scipy.special import xlogy

from cuewise._analysis.tables import Row
from cuewise._core.typing import Floats
from cuewise.psychometric._engine.data import CurveData
from cuewise.psychometric._engine.model import CurveModel

N_SIMULATIONS = 399


def goodness_of_fit(
    data: CurveData, model: CurveModel, draws: Floats, overdispersion: float, rng: np.random.Generator
) -> Row:
    """Give the deviance, and the share of simulations from the fitted curve that fit as badly.

    To refit each simulation would take hundreds of fits. Instead the part of the residuals that a small change of the
    curve would absorb is projected out, from the data and the simulations alike.
    """
    x, trials, successes = data.cells
    midpoint, scale, guess, lapse = _typical(data, model, draws)
    shape, chance = model.function, model.chances(guess)[1]
    z = shape.middle + (x - midpoint) / scale
    attentive, density = shape.cdf(z), shape.density(z)
    p = np.clip(chance.probability(attentive, lapse), 1e-12, 1 - 1e-12)
    by_rate = {"lapse": chance.by_lapse(attentive), "guess": 1 - (1 - lapse) * attentive}
    changes = [density, density * z, *(by_rate[name] for name in model.fitted_rates if name in by_rate)]

    level_starts = np.flatnonzero(np.append(True, x[1:] != x[:-1]))
    bins = level_starts[data.counts.bins()]
    n, observed, expected, *changes = np.add.reduceat([trials, successes, *(trials * [p, *changes])], bins, axis=1)
    if overdispersion and trials.max() > 1:
        concentration = overdispersion**-2 - 1
        varied = rng.beta(concentration * p, concentration * (1 - p), (N_SIMULATIONS, p.size))
        simulated = np.add.reduceat(rng.binomial(trials.astype(np.int64), varied), bins, axis=1)
    else:
        simulated = rng.binomial(n.astype(np.int64)[:, None], (expected / n)[:, None], (n.size, N_SIMULATIONS)).T

    k = np.vstack([observed, simulated])
    deviances = np.maximum(2 * (xlogy(k, k / expected) + xlogy(n - k, (n - k) / (n - expected))), 0)
    residuals = np.copysign(np.sqrt(deviances), k - expected)
    directions = np.array(changes) / np.sqrt(expected * (1 - expected / n))
    # A rate's prior holds it about as well as an SD of 0.1 would.
    information = directions @ directions.T + np.diag([1e-9, 1e-9, 100, 100][: len(directions)])
    absorbed = residuals @ directions.T
    misfit = deviances.sum(axis=1) - np.vecdot(absorbed, absorbed @ np.linalg.pinv(information, hermitian=True))
    return {"deviance": deviances[0].sum(), "fit_p_value": np.mean(misfit >= misfit[0] - 1e-6)}


def _typical(data: CurveData, model: CurveModel, draws: Floats) -> Floats:
    """Average the likeliest draws. Where the posterior is a bent ridge, its medians make a curve that is off it."""
    midpoint, scale, guess, lapse = some = draws[:, 3::29]
    n, k, summed = data.counts.binned()
    low, high = data.ends
    z = model.function.middle + (((summed / n - low) / (high - low) - 0.5)[:, None] - midpoint) / scale
    p = np.clip(model.probability(z, guess, lapse), 1e-12, 1 - 1e-12)
    best = np.argsort(k @ np.log(p) + (n - k) @ np.log1p(-p))[-some.shape[1] // 4 :]
    return some[:, best].mean(axis=1)
