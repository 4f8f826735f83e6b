"""The grid of lapse rates on which each fit to ordered responses is repeated, so that conditions can share a rate."""

import numpy as np

from cuewise._core.typing import Floats

_ROOTS = np.arange(0.015, 0.75, 0.03)  # the rates' square roots, whose errors are much the same at any rate
RATES = _ROOTS**2
# Lapses trade against the scale, and a prior with less mass near zero would make an attentive observer's a tenth too
# small. A window's lapses also lower its ceiling, which is often far below 1.
_PRIOR, _WINDOW_PRIOR = (0.5, 8.0), (0.5, 2.0)


def lapse_prior(is_window: bool) -> tuple[float, float]:
    return _WINDOW_PRIOR if is_window else _PRIOR


def log_beta(rates: Floats, prior: tuple[float, float]) -> Floats:
    a, b = prior
    return (a - 1) * np.log(rates) + (b - 1) * np.log1p(-rates)


def likeliest_rate(log_posterior: Floats) -> float:
    """Give the mode, from a parabola through the highest value at the `RATES` and its neighbours."""
    middle = int(np.clip(log_posterior.argmax(), 1, RATES.size - 2))
    below, at, above = log_posterior[middle - 1 : middle + 2]
    steps = np.clip((above - below) / max(2 * (2 * at - above - below), 1e-12), -1, 1)
    return float(_ROOTS[middle] + steps * (_ROOTS[1] - _ROOTS[0])) ** 2
