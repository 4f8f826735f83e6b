"""The grid of lapse rates on which each fit to ordered responses is repeated, so that conditions can share a rate."""

import numpy as np

from cuewise._core.typing import Floats

_ROOTS = np.arange(0.015, 0.75, 0.03)  # the rates' square roots, whose errors are much the same at any rate
RATES = _ROOTS**2


def log_beta(rates: Floats, prior: tuple[float, float]) -> Floats:
    a, b = prior
    return (a - 1) * np.log(rates) + (b - 1) * np.log1p(-rates)


def likeliest_rate(log_posterior: Floats) -> float:
    """Give the mode, from a parabola through the highest value at the `RATES` and its neighbours."""
    middle = int(np.clip(log_posterior.argmax(), 1, RATES.size - 2))
    below, at, above = log_posterior[middle - 1 : middle + 2]
    steps = np.clip((above - below) / max(2 * (2 * at - above - below), 1e-12), -1, 1)
    return float(_ROOTS[middle] + steps * (_ROOTS[1] - _ROOTS[0])) ** 2
