"""Check that the training data suit a model's groupings."""

import numpy as np

from cuewise._core.typing import Floats
from cuewise.logistic._data.basis import constant_among
from cuewise.logistic._data.design import Coding, Inputs

_MOST_OFFSET = 3  # of a term's mean from zero, in SDs. Evenly spaced levels that start at zero have under 2


def require_repeats(coding: Coding, design: Inputs, trials: Floats) -> None:
    """Refuse a grouping with only one level, or with only one trial in every level. `trials` is [row]."""
    for grouping, rows in zip(coding["groupings"], design.groups, strict=True):
        name, levels = grouping["name"], grouping["levels"]
        if len(levels) < 2:
            raise ValueError(
                f"The grouping {name!r} has only one level, {levels[0]!r}, so it shows no variation between groups. "
                "Leave it out."
            )
        # Weights may be fractions, so several rows count as repeats even if they add up to less than one trial.
        most_trials = np.bincount(rows.level, trials).max()
        if most_trials <= 1 and np.bincount(rows.level, trials > 0).max() <= 1:
            raise ValueError(
                f"The grouping {name!r} has a level for each row, and one trial cannot show a group's effect. Is it a "
                "trial number or a measurement?"
            )


def caution_about_far_slopes(coding: Coding, design: Inputs) -> str:
    """Give a caution if the groups' slopes turn about a zero that is far from the data, and otherwise "".

    Under the default prior, correlated terms that include an intercept are centred for the fit, so their zero does not
    matter. In any other model it does.
    """
    for grouping, rows in zip(coding["groupings"], design.groups, strict=True):
        has_default_prior = grouping["autoscale"] and grouping["scale"] is None
        if grouping["correlated"] and has_default_prior and constant_among(rows.values) is not None:
            continue

        offsets = np.abs(rows.values.mean(axis=0))
        sds = rows.values.std(axis=0)
        varies = sds > 1e-12 * offsets
        is_dummy = np.isin(rows.values, (0, 1)).all(axis=0)
        is_far = (offsets > _MOST_OFFSET * sds) & varies & ~is_dummy
        if is_far.any():
            first = is_far.argmax()
            term = grouping["terms"][first]
            distance = offsets[first] / sds[first]
            return (
                f"{term!r} has a mean {distance:.0f} SDs from zero, and this model has the slopes of each "
                f"{grouping['name']!r} turn about that zero. If they should turn within the data, subtract its mean."
            )
    return ""
