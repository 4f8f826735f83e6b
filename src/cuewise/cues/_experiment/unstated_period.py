"""Signs that settings are angles, though no period was given.

On a line, a setting of 355° for a target of 5° is a huge error. It would be set aside or trimmed, and so would every
other error on that side of the target.
"""

import numpy as np

from cuewise._core.errors import Option, OptionError
from cuewise._core.typing import Floats

_USUAL_PERIODS = (np.pi, 2 * np.pi, 180, 360)
_FEWEST_WRAPPED = 3


def refuse_unstated_period(settings: Floats, targets: Floats | None) -> None:
    """Refuse settings that span a usual period, if they err by nearly all of it far more often than by half of it.

    Guesses on a line do the opposite.
    """
    if not settings.size:
        return
    aims = np.quantile(settings, 0.5, method="lower") if targets is None else targets
    sizes = np.abs(settings - aims)
    extremes = np.quantile(settings, [0.002, 0.998])  # which overlook a slip
    for period in _USUAL_PERIODS:
        n_wrapped = np.sum(np.abs(sizes / period - 1) < 0.15)
        n_opposite = np.sum(np.abs(sizes / period - 0.5) < 0.15)
        n_near = np.sum(sizes / period < 0.15)
        low, high = extremes / period
        fills_circle = 0.85 < high - low < 1.01 and min(abs(low), abs(low + 0.5)) < 0.15
        if fills_circle and n_near >= n_wrapped / 4 and n_wrapped >= _FEWEST_WRAPPED + 2 * n_opposite:
            raise OptionError(
                f"{n_wrapped:,} settings are about {period:.4g} from their targets, as if they wrapped round a circle. "
                "If they are angles, pass ",
                Option("period", round(period, 6)),
                ". To take them as lying on a line, pass ",
                Option("period", False),
                ".",
            )
