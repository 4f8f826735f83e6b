"""R's everyday functions, for formulas. formulaic has the rest: log10, exp, center, scale, poly, the splines and C."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from cuewise._core.circles import wrap


def _log(x: Any, base: float = np.exp(1)) -> Any:
    return np.log(x) / np.log(base)


def _round(x: Any, digits: int = 0) -> Any:
    return np.round(x, digits)


def _numeric(x: Any) -> Any:
    """R would give a factor's codes, which is seldom what was meant. Here labels have to be numbers."""
    return np.asarray(x, dtype=float)


def _of(function: Callable[..., Any], n_arguments: int = 1) -> Callable[..., Any]:
    """To NumPy, one more argument would be where to write the result."""

    def call(*arguments: Any) -> Any:
        if len(arguments) != n_arguments:
            raise TypeError(f"that function takes {n_arguments} argument(s)")
        return function(*arguments)

    return call


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": _of(np.abs),
    "ceiling": _of(np.ceil),
    "cos": _of(np.cos),
    "expm1": _of(np.expm1),
    "floor": _of(np.floor),
    "ifelse": _of(np.where, 3),
    "log": _log,
    "log1p": _of(np.log1p),
    "numeric": _numeric,
    "plogis": _of(special.expit),
    "pmax": _of(np.maximum, 2),
    "pmin": _of(np.minimum, 2),
    "pnorm": _of(special.ndtr),
    "qlogis": _of(special.logit),
    "qnorm": _of(special.ndtri),
    "round": _round,
    "sign": _of(np.sign),
    "sin": _of(np.sin),
    "sqrt": _of(np.sqrt),
    "tan": _of(np.tan),
    "tanh": _of(np.tanh),
    "where": _of(np.where, 3),
    "wrap": wrap,
}
CONSTANTS = {"TRUE": True, "FALSE": False, "pi": np.pi}
NOT_OFFERED = {
    "cut": "Make the column beforehand, or write comparisons such as I(x > 0).",
    "interaction": "Write a:b.",
    "mean": "For x - mean(x), write center(x).",
    "sd": "For (x - mean(x)) / sd(x), write scale(x).",
}
