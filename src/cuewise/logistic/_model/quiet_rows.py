"""In nearly separable data, most rows are fitted so well by every draw that they hardly pull on a trajectory.

The kicks can do without them. Every accept step still has all the rows, so the chain stays exact.
"""

import numpy as np
from scipy import special

from cuewise._core.typing import Floats
from cuewise.logistic._coordinates.tiles import TiledRows

LARGEST = 2e7  # entries of the rows, or of their predictors under all those draws
_QUIET_LOSS = 0.02  # of all the rows that are left out, on average. Errors in the energy grow by about this
_MOST_KEPT = 0.75
_SHARE_OF_TAIL = 0.3  # margins lean away from their walls, so a Gaussian overstates the visits


def loud_rows(data: TiledRows, phi: Floats) -> TiledRows | None:
    """`phi` is [draw, output, direction]. Give None if too few rows are quiet. The link is taken for the logit."""
    n, (n_draws, n_outputs, _) = data.n_rows, phi.shape
    columns, (offset, label, weight) = data.high.transpose(1, 0, 2).reshape(data.n_columns, -1), data.in_float
    eta = (phi.reshape(-1, data.n_columns).astype(np.float32) @ columns + offset).reshape(n_draws, n_outputs, -1)
    if n_outputs == 1:
        margins = eta[:, 0] * label
    else:  # over the closest rival
        chosen = (slice(None), label.astype(np.intp), np.arange(len(label)))
        margins = eta[chosen]
        eta[chosen] = -np.inf
        margins -= eta.max(axis=1)

    # A row's loss is about exp(−margin). Its mean rests on rare draws near its wall, so a root of it ranks the rows.
    margins = margins[:, :n]
    nearness = np.exp(-np.clip(margins, 0, 40) / 2)
    # With hard walls a few hundred draws may show no such visit. A Gaussian gives its chance, once each draw's overall
    # length is taken out.
    relative = margins / (np.abs(margins).mean(axis=1, keepdims=True) + 1e-30)
    unseen = _SHARE_OF_TAIL * special.ndtr(-relative.mean(axis=0) / (relative.std(axis=0) + 1e-30))
    order = np.argsort(weight[:n] * (nearness.mean(axis=0) ** 2 + unseen))
    losses = weight[:n] * (np.square(nearness).mean(axis=0) + unseen)
    loud = np.sort(order[np.cumsum(losses[order]) > _QUIET_LOSS])
    return data.subset(loud) if 0 < loud.size < _MOST_KEPT * n else None
