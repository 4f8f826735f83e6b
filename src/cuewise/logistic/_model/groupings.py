"""A grouping's terms as they are fitted, and the way back to the user's.

A *grouping*, such as the observer, divides the rows into *levels*. Its *terms* are the intercept and slopes that vary
between the levels, and an *effect* is one level's departure from the population in one term. The terms are rescaled for
the fit, and correlated ones are centred too.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data import basis
from cuewise.logistic._data.design import GroupRows
from cuewise.logistic._data.features import robust_units
from cuewise.logistic._data.unique_rows import UniqueRows

# The scale and the degrees of freedom of each SD's default half-t prior.
USUAL_SD = 2.5
SD_DF = 3.0

_ROUNDING = 1e-12  # a spread this far under a column's size is rounding


class Grouping(NamedTuple):
    """`values` are the user's times `mixing`, so the user's effects are `mixing` times the fitted ones."""

    level: Ints  # of each unique row
    values: Floats  # [row, term]
    mixing: Floats  # [user's term, fitted term]
    n_levels: int
    prior: Floats  # the scale of each term's half-t prior on its SD
    df: float  # of that prior, which is infinite for a half-normal
    correlated: bool

    @classmethod
    def of(cls, options: dict[str, Any], rows: GroupRows, unique_rows: UniqueRows) -> Self:
        """Prepare one of a coding's groupings, given its levels and values in every row of X."""
        values = rows.values[unique_rows.rows]
        weights = unique_rows.weights
        has_scale = options["scale"] is not None
        is_automatic = options["autoscale"] and not has_scale
        if is_automatic and options["correlated"]:
            mixing, values = _centred_terms(values, weights, options["contained"])
        else:
            mixing = np.eye(values.shape[1])
        units = _units(values, weights, is_robust=is_automatic)

        prior_scales = np.array(options["scale"]) if has_scale else np.full(len(units), USUAL_SD)
        if not options["autoscale"]:  # the scales are then in the features' own units
            prior_scales = prior_scales * units
        if not np.all((prior_scales > 1e-12) & (prior_scales < 1e12)):
            raise ValueError(f"The slopes that vary by {options['name']!r} have extreme units. Use autoscale=True.")

        return cls(
            level=rows.level[unique_rows.rows],
            values=values / units,
            mixing=mixing / units,
            n_levels=len(options["levels"]),
            prior=prior_scales,
            df=options["df"] if has_scale else SD_DF,
            correlated=options["correlated"],
        )


def _centred_terms(values: Floats, weights: Floats, contained: list[list[int]]) -> tuple[Floats, Floats]:
    """Centre the slopes' features, and free each term of those that it contains. Give the mixing and the new values.

    With free correlations, the model is the same wherever the features' zero is. This makes the prior the same too.
    """
    constant = basis.constant_among(values)  # the weights under which the terms add up to 1
    if constant is None:  # no intercept could take up the means
        return basis.residualised(values, weights, contained, np.zeros(values.shape[1]))

    part_in_constant = np.abs(constant * np.abs(values).max(axis=0))
    is_intercept = part_in_constant > 1e-9
    slope_means = np.average(values, axis=0, weights=weights) * ~is_intercept
    mixing, residuals = basis.residualised(values, weights, contained, slope_means)
    return mixing - np.outer(constant, slope_means @ mixing), residuals


def _units(values: Floats, weights: Floats, *, is_robust: bool) -> Floats:
    """Give each term's unit: its SD, or a robust version of that. A constant term's unit is its own size."""
    mean = np.average(values, axis=0, weights=weights)
    deviations = np.abs(values - mean)
    sd = np.sqrt(np.average(deviations**2, axis=0, weights=weights))
    if is_robust:
        spread = robust_units(sd, np.average(deviations, axis=0, weights=weights))
    else:
        spread = sd

    size = np.hypot(mean, sd)
    varies = sd > _ROUNDING * size
    unit_if_constant = np.where(size > 0, size, 1)
    return np.where(varies, spread, unit_if_constant)
