"""R's everyday functions, for formulas. formulaic has the rest: log10, exp, center, scale, poly, the splines and C."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special


def _log(x: Any, base: float = np.exp(1)) -> Any:
    return np.log(x) / np.log(base)


def _round(x: Any, digits: int = 0) -> Any:
    return np.round(x, digits)


def _wrap(angle: Any, period: float = 360.0) -> Any:
    return (angle + period / 2) % period - period / 2


def _numeric(x: Any) -> Any:
    """R would give a factor's codes, which is seldom what was meant. Here labels have to be numbers."""
    return np.asarray(x, dtype=float)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "ceiling": np.ceil,
    "cos": np.cos,
    "expm1": np.expm1,
    "floor": np.floor,
    "ifelse": np.where,
    "log": _log,
    "log1p": np.log1p,
    "numeric": _numeric,
    "plogis": special.expit,
    "pmax": np.maximum,
    "pmin": np.minimum,
    "pnorm": special.ndtr,
    "qlogis": special.logit,
    "qnorm": special.ndtri,
    "round": _round,
    "sign": np.sign,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
    "where": np.where,
    "wrap": _wrap,
}
CONSTANTS = {"TRUE": True, "FALSE": False, "pi": np.pi}
