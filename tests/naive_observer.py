"""The observer models written out as the papers do, with no algebra shared with the package."""

import numpy as np
from scipy.stats import norm


def estimate(x1, x2, p):
    """Give the estimates from each cue alone and from both, and the probability of one cause."""
    v1, v2, vp, mean = p["sd1"] ** 2, p["sd2"] ** 2, p["prior_sd"] ** 2, p["prior_mean"]
    alone, other = (x1 / v1 + mean / vp) / (1 / v1 + 1 / vp), (x2 / v2 + mean / vp) / (1 / v2 + 1 / vp)
    fused = (x1 / v1 + x2 / v2 + mean / vp) / (1 / v1 + 1 / v2 + 1 / vp)
    spread = v1 * v2 + v1 * vp + v2 * vp
    squares = (x1 - x2) ** 2 * vp + (x1 - mean) ** 2 * v2 + (x2 - mean) ** 2 * v1
    log_one = -squares / (2 * spread) - np.log(2 * np.pi * np.sqrt(spread)) + np.log(p["p_common"])
    log_two = norm.logpdf(x1, mean, np.sqrt(v1 + vp)) + norm.logpdf(x2, mean, np.sqrt(v2 + vp))
    return alone, other, fused, np.exp(log_one - np.logaddexp(log_one, log_two + np.log1p(-p["p_common"])))


def act(model, s1, s2, p, n, rng):
    """Give each of n trials' estimate of the first cue, and whether the cues were taken to have one cause."""
    x1 = rng.normal(s1, p["sd1"] * np.sqrt(1 + (p["growth1"] * s1) ** 2), n)
    x2 = rng.normal(s2, p["sd2"] * np.sqrt(1 + (p["growth2"] * s2) ** 2), n)
    alone, other, fused, belief = estimate(x1, x2, p)
    weight = {
        "fusion": np.ones(n),
        "averaging": belief,
        "selection": belief > 0.5,
        "matching": rng.random(n) < belief,
        "criterion": np.abs(x1 - x2) < p["kappa"],
    }.get(model, np.zeros(n))
    if model == "switching":
        alone = np.where(rng.random(n) < p["p_reported"], alone, other)
    return alone + weight * (fused - alone), weight > 0.5
