"""How conflicts and constant errors shift a curve along the stimulus axis."""

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.cues._experiment.trials import indicators

MOST_PSES = 12  # more different conflicts than this are a jitter, or a continuum


def pse_shifts(offsets: Floats, group: Ints) -> Floats:
    """Give a column for each way in which the PSE may differ between trials, as [row, shift].

    Each `group` has a PSE of its own, and so does each signed conflict in the cues' `offsets`, [row, offset]. The first
    of each needs no column, since the curve has an intercept. Where conflicts do not repeat, the PSE is linear in them.
    """
    columns = [indicators(group)[:, 1:]]
    if offsets.any():
        distinct, signed_conflict = np.unique(offsets, axis=0, return_inverse=True)
        if len(distinct) <= MOST_PSES:
            columns.append(indicators(signed_conflict.ravel())[:, 1:])
        else:
            varies = np.ptp(offsets, axis=0) > 0
            columns.append(offsets[:, varies])
    return np.column_stack(columns)
