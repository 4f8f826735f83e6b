"""Points along the fitted curves."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cuewise import _table
from cuewise._core import checks
from cuewise.psychometric._curves.tables import FITTED_CURVES, CurveTables
from cuewise.psychometric._engine.draws import quantiles

_N_POINTS = 101


def predict(result: CurveTables, stimuli: ArrayLike | None = None, *, observer: Hashable | None = None) -> pd.DataFrame:
    result._require_observer(observer)
    is_log = result.options["log"]
    given = None if stimuli is None else _table.finite("stimuli", stimuli).ravel()
    if given is not None and is_log and (given <= 0).any():
        raise ValueError("On a log axis, stimuli must be above zero.")
    n_points = _N_POINTS if given is None else given.size
    n_curves, _, n_draws = result._draws.shape
    checks.fits_in_memory(
        "The table", n_points * (60 * n_curves + 4 * n_draws), "Ask for fewer stimuli, or for one observer."
    )

    rows = []
    places = [place for place, (whose, *_) in enumerate(result._index) if observer in (None, whose)]
    for curve in map(result._curve, places):
        if curve.draws is None:
            continue
        if given is None:
            x = np.linspace(curve.draws.low, curve.draws.high, n_points)
            shown = curve.draws.stimulus(x)
        else:
            x, shown = np.log(given) if is_log else given, given
        p = curve.draws.probability(x)  # [point, draw]
        bands = quantiles(p, result._quantile_levels[1:])
        for stimulus, fitted, (low, high) in zip(shown, p.mean(axis=1), bands, strict=True):
            rows.append(curve.labels | {"stimulus": stimulus, "fitted": fitted, "low": low, "high": high})
    return FITTED_CURVES.build(rows)
