"""Leaving out of HMC's gradients the rows that hardly affect them.

In nearly separable data, most rows are *quiet*: every draw fits them so well that they hardly bend a trajectory. The
gradients along the way need only the other, *loud* rows. Every accept step still has all the rows, so the chain stays
exact.

A row's *margin* is the lead of its own label's predictor over any other's. Its *wall* is at a margin of zero, where its
loss starts to rise steeply.
"""

import numpy as np
from scipy import special

from cuewise._core.typing import Floats
from cuewise.logistic._coordinates.tiles import TiledRows

MOST_ENTRIES = 2e7  # of the rows, or of their predictors under all the draws, for quiet rows to be sought
_QUIET_LOSS = 0.02  # of all the rows that are left out, on average. Errors in the energy grow by about this
_MOST_KEPT = 0.75  # the share of the rows that may be loud, for the rest to be left out
_SHARE_OF_TAIL = 0.3  # margins lean away from their walls, so a Gaussian overstates how often they reach them


def loud_rows(data: TiledRows, phi: Floats) -> TiledRows | None:
    """Give the rows that matter under these draws, [draw, output, direction], or None if too few are quiet.

    The losses are those of the logit link, whatever the model's link is.
    """
    margins = _margins(data, phi)
    _, _, padded_weights = data.in_float
    row_weights = padded_weights[: data.n_rows]

    # A row's loss is about exp(−margin). Its mean rests on rare draws near its wall, so a root of it ranks the rows.
    root_losses = np.exp(-np.clip(margins, 0, 40) / 2)
    unseen_losses = _chance_of_reaching_wall(margins)
    quietest_first = np.argsort(row_weights * (root_losses.mean(axis=0) ** 2 + unseen_losses))
    mean_losses = row_weights * (np.square(root_losses).mean(axis=0) + unseen_losses)

    is_loud = np.cumsum(mean_losses[quietest_first]) > _QUIET_LOSS
    loud = np.sort(quietest_first[is_loud])
    if 0 < loud.size < _MOST_KEPT * data.n_rows:
        return data.subset(loud)
    return None


def _margins(data: TiledRows, phi: Floats) -> Floats:
    """Give the margins as [draw, row], in single precision."""
    n_draws, n_outputs, _ = phi.shape
    offset, label, _ = data.in_float
    columns = data.high.transpose(1, 0, 2).reshape(data.n_columns, -1)
    eta = phi.reshape(-1, data.n_columns).astype(np.float32) @ columns + offset
    eta = eta.reshape(n_draws, n_outputs, -1)
    if n_outputs == 1:
        margins = eta[:, 0] * label  # which is ±1
    else:
        classes = label.astype(np.intp)
        rows = np.arange(len(label))
        margins = eta[:, classes, rows]
        eta[:, classes, rows] = -np.inf  # which leaves the closest rival as the maximum
        margins -= eta.max(axis=1)
    return margins[:, : data.n_rows]


def _chance_of_reaching_wall(margins: Floats) -> Floats:
    """Estimate how often each row's margin is negative, which with hard walls a few hundred draws may never show.

    The margins are taken as Gaussian, once each draw's overall length is divided out.
    """
    lengths = np.abs(margins).mean(axis=1, keepdims=True)
    relative = margins / (lengths + 1e-30)
    wall_z = -relative.mean(axis=0) / (relative.std(axis=0) + 1e-30)
    return _SHARE_OF_TAIL * special.ndtr(wall_z)
