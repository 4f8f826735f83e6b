"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari, Gelman & Gabry, 2017)."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from cuewise._core.storage import Stored
from cuewise._core.typing import Floats
from cuewise._sampling.diagnostics import MAX_PARETO_K


@dataclass(eq=False)
class LooResult(Stored, home="cuewise.logistic"):
    """How well a fit predicts each trial when that trial is left out.

    Attributes
    ----------
    elpd, se : float
        The expected log predictive density, summed over trials, and its standard error. Higher is better.
    p_loo : float
        The effective number of parameters.
    pointwise : DataFrame
        `elpd`, `p_loo` and `pareto_k` for one trial of each row, and the row's `weight`.
    note : str
        For a model with varying effects, a reminder of what was left out.
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: pd.DataFrame = field(repr=False)
    note: str = ""


def leave_one_out(log_likelihoods: Iterable[Floats], weights: Floats, efficiency: float) -> LooResult:
    """Take blocks of [row, draw]. A row of weight w is w trials, of which one is left out at a time.

    `efficiency` is the effective share of the draws, which only sets the length of the smoothed tail.
    """
    rows = np.vstack([_smoothed(block, efficiency) for block in log_likelihoods])
    pointwise = pd.DataFrame(rows, columns=["elpd", "p_loo", "pareto_k"]).assign(weight=weights)

    # A trial predicted almost surely by every draw has ratios too close to 1 for their tail to matter.
    is_doubtful = ~(pointwise.pareto_k <= MAX_PARETO_K) & (pointwise.p_loo > 1e-3) & (weights > 0)
    if is_doubtful.any():
        warnings.warn(
            f"Pareto k exceeds {MAX_PARETO_K} for {is_doubtful.sum()} of {len(pointwise)} rows, so the estimate is "
            "unreliable and probably too high. See .pointwise, and use K-fold cross-validation instead.",
            stacklevel=3,
        )
    elpd, n = weights @ pointwise.elpd, weights.sum()
    se = np.sqrt(weights @ (pointwise.elpd - elpd / n) ** 2)
    return LooResult(float(elpd), float(se), float(weights @ pointwise.p_loo), pointwise)


def _smoothed(log_likelihood: Floats, efficiency: float) -> Floats:
    """Give each row's elpd, p_loo and k. A draw outside the tail has a weight times likelihood of exactly 1."""
    n = log_likelihood.shape[1]
    n_tail = int(3 * np.sqrt(n / efficiency)) if n * efficiency > 225 else n // 5
    ordered, top = np.partition(log_likelihood, n_tail), log_likelihood.max(axis=1, keepdims=True)
    tail = np.sort(ordered[:, :n_tail])[:, ::-1]
    least = tail[:, -1:]
    spare = ordered - top
    fitted = top[:, 0] + np.log(np.exp(spare, out=spare).mean(axis=1))
    body = np.exp(np.subtract(least, ordered, out=spare), out=spare)[:, n_tail:]  # ratios, as shares of the largest
    cutoff, ratios = body[:, :1], np.exp(least - tail)
    with np.errstate(all="ignore"):
        k, sigma = _generalised_pareto(ratios - cutoff)
        quantiles = sigma * np.expm1(-k * np.log1p(-np.arange(0.5, n_tail) / n_tail)) / k
    # Ratios that are tied in rounding have no tail to fit, and need no smoothing.
    is_fitted, is_flat = np.asarray(np.isfinite(quantiles).all(axis=1)), (top - least)[:, 0] < 1e-9
    smooth = np.where(is_fitted[:, None], np.minimum(quantiles + cutoff, 1), ratios)
    with np.errstate(divide="ignore"):
        gain = np.log(np.exp(np.minimum(np.log(smooth) + tail - least, 700)).sum(axis=1) + n - n_tail)
    elpd = least[:, 0] + gain - np.log(body.sum(axis=1) + smooth.sum(axis=1))
    return np.column_stack([elpd, fitted - elpd, np.where(is_flat, 0, np.where(is_fitted, k[:, 0], np.inf))])


def _generalised_pareto(x: Floats) -> tuple[Floats, Floats]:
    """Fit each row of ascending excesses as Zhang & Stephens (2009) do, and draw k toward ½ as Vehtari et al. do."""
    n = x.shape[1]
    m = 30 + int(np.sqrt(n))
    b = (1 - np.sqrt(m / np.arange(0.5, m))) / (3 * x[:, [int(n / 4 + 0.5) - 1]]) + 1 / x[:, -1:]
    # Each k is a mean of log(1 − bx). Four such factors make a quartic in b, and so share one logarithm.
    quartics = np.zeros((len(x), 5, -(-n // 4)))
    quartics[:, 0] = 1
    for roots in np.pad(x, [(0, 0), (0, -n % 4)]).reshape(len(x), 4, 1, -1).swapaxes(0, 1):
        quartics[:, 1:] -= roots * quartics[:, :-1]
    k = np.polynomial.polynomial.polyvander(b, 4) @ quartics
    k = np.log(k, out=k).sum(axis=2) / n
    b = np.vecdot(special.softmax(n * (np.log(-b / k) - k), axis=1), b)[:, None]
    k = np.log1p(-b * x).mean(axis=1, keepdims=True)
    return (n * k + 5) / (n + 10), -k / b
