"""The scale and length of a smooth prior, chosen by the Laplace approximation of the evidence."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from cuewise._core.typing import Floats

SHORTEST = 0.3  # neighbours are then all but independent
MIN_TEMPLATE_EVIDENCE = 3.0  # a Bayes factor of 20
LARGE, _CLEAR = 1024, 10  # weights, and a difference in log evidence


def choose_scale_and_length(
    free: list[str], spread: Floats, longest_side: int, log_evidence: Callable[[dict[str, float]], float]
) -> tuple[dict[str, float], dict[str, float]]:
    """Give values for the `free` options, and the log Bayes factor against no template if the scale is one of them.

    `spread` is the SD of each of the template's columns.
    """

    def candidate(logs: Floats) -> dict[str, float]:
        return dict(zip(free, np.exp(logs).tolist(), strict=True))

    def loss(logs: Floats) -> float:
        # The evidence alone often peaks at a scale of zero, which would give intervals of no width. Its product with
        # the scale, the density of the log scale under a flat prior, never does.
        return -log_evidence(candidate(logs)) - (logs[0] if "scale" in free else 0)

    # This scale gives white-noise features a linear predictor of SD 1, at any length.
    typical, longest = -0.5 * np.log((spread**2).sum()), np.log(2 * longest_side)
    bounds = {"scale": (typical - np.log(1e3), typical + np.log(1e2)), "length": (np.log(SHORTEST), longest)}
    # A fine template looks like none at all to a long prior, so the length is scanned before it is refined.
    lengths = np.arange(longest - 1, np.log(SHORTEST), -0.7) if "length" in free else [np.nan]
    starts = [np.array([{"scale": typical, "length": length}[name] for name in free]) for length in lengths]
    losses: list[float] = []
    for start in starts:
        losses.append(loss(start))
        # On a large template the shortest lengths cost minutes, so the scan ends once it is well past a clear peak.
        if spread.size > LARGE and min(losses) + _CLEAR < min(losses[0], losses[-1]):
            break
    start = starts[np.argmin(losses)]
    simplex = start + np.vstack([np.zeros(len(free)), 0.4 * np.eye(len(free))])
    options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.02}
    limits = [bounds[name] for name in free]
    best = optimize.minimize(loss, start, method="Nelder-Mead", bounds=limits, options=options).x
    if "scale" not in free:
        return candidate(best), {}
    none = np.r_[bounds["scale"][0], best[1:]]
    return candidate(best), {"template_evidence": log_evidence(candidate(best)) - log_evidence(candidate(none))}
