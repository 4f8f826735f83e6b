"""A grouping's terms as they are fitted, and the way back to the user's."""

from typing import Any, NamedTuple, Self

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data import basis
from cuewise.logistic._data.design import GroupRows
from cuewise.logistic._data.features import robust_units
from cuewise.logistic._data.unique_rows import UniqueRows

USUAL_SD, SD_DF = 2.5, 3.0  # of each SD's default half-t prior
_ROUNDING = 1e-12  # a spread this far under a column's size is rounding


class Grouping(NamedTuple):
    """`values` are the user's times `mixing`, so the user's effects are `mixing` times the fitted ones."""

    level: Ints
    values: Floats
    mixing: Floats
    n_levels: int
    prior: Floats  # the scale of each SD's prior
    df: float
    correlated: bool

    @classmethod
    def of(cls, options: dict[str, Any], rows: GroupRows, unique_rows: UniqueRows) -> Self:
        values, weights = rows.values[unique_rows.rows], unique_rows.weights
        mixing, has_scale = np.eye(values.shape[1]), options["scale"] is not None
        is_automatic = options["autoscale"] and not has_scale
        if is_automatic and options["correlated"]:
            mixing, values = _about_the_means(values, weights, options["contained"])
        units = _units(values, weights, is_automatic)
        scale = np.array(options["scale"]) if has_scale else np.full(len(units), USUAL_SD)
        prior = scale if options["autoscale"] else scale * units
        if not np.all((prior > 1e-12) & (prior < 1e12)):
            raise ValueError(f"The slopes that vary by {options['name']!r} have extreme units. Use autoscale=True.")
        df = np.inf if has_scale else SD_DF
        level, n_levels = rows.level[unique_rows.rows], len(options["levels"])
        return cls(level, values / units, mixing / units, n_levels, prior, df, options["correlated"])


def _about_the_means(values: Floats, weights: Floats, contained: list[list[int]]) -> tuple[Floats, Floats]:
    """Free correlations make it the same model wherever the features' zero is. This makes it the same prior too."""
    if (constant := basis.constant_among(values)) is None:
        return basis.residualised(values, weights, contained, np.zeros(values.shape[1]))
    is_intercept = np.abs(constant * np.abs(values).max(axis=0)) > 1e-9
    mean = np.average(values, axis=0, weights=weights) * ~is_intercept
    mixing, residuals = basis.residualised(values, weights, contained, mean)
    return mixing - np.outer(constant, mean @ mixing), residuals


def _units(values: Floats, weights: Floats, is_robust: bool) -> Floats:
    """A constant term, such as the intercept, has its own size as its unit."""
    mean = np.average(values, axis=0, weights=weights)
    gaps = np.abs(values - mean)
    spread = np.sqrt(np.average(gaps**2, axis=0, weights=weights))
    size = np.hypot(mean, spread)
    units = robust_units(spread, np.average(gaps, axis=0, weights=weights)) if is_robust else spread
    return np.where(spread > _ROUNDING * size, units, np.where(size > 0, size, 1))
