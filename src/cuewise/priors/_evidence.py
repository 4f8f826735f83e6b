"""The posterior of a smooth prior's scale and length, by the Laplace approximation of the evidence.

The scale's prior is flat, and so is that of the length's logarithm.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from cuewise._core.typing import Floats

SHORTEST = 0.3  # neighbours are then all but independent
LARGE, _CLEAR = 1024, 10  # weights, and a difference in log evidence
_STEP_IN_SDS, _STEP_LIMITS = 1.4, (0.03, 0.7)  # of the lattice of logarithms
_DEPTH = 4  # below the mode's log density, past which the lattice is not extended
_GOLDEN = (np.sqrt(5) - 1) / 2


class ScaleAndLength:
    """`free` names the options that are left to the data, and `spread` is the SD of each of the template's columns.

    Points are the logarithms of the free options.
    """

    def __init__(
        self, free: list[str], spread: Floats, longest_side: int, log_evidence: Callable[[dict[str, float]], float]
    ) -> None:
        self._free, self._log_evidence, self._is_large = free, log_evidence, spread.size > LARGE
        # This scale gives white-noise features a linear predictor of SD 1, at any length.
        self._typical, self._longest = -0.5 * np.log((spread**2).sum()), np.log(2 * longest_side)
        bounds = {
            "scale": (self._typical - np.log(1e3), self._typical + np.log(1e2)),
            "length": (np.log(SHORTEST), self._longest),
        }
        self._bounds = np.array([bounds[name] for name in free])
        self.mode = self._find_mode()

    def options(self, point: Floats) -> dict[str, float]:
        return dict(zip(self._free, np.exp(point).tolist(), strict=True))

    def _log_density(self, point: Floats) -> float:
        if np.any((point < self._bounds[:, 0]) | (point > self._bounds[:, 1])):
            return -np.inf
        return self._log_evidence(self.options(point)) + (point[0] if "scale" in self._free else 0)

    def _find_mode(self) -> Floats:
        # A fine template looks like none at all to a long prior, so the length is scanned before it is refined.
        lengths = np.arange(self._longest - 1, np.log(SHORTEST), -0.7) if "length" in self._free else [np.nan]
        starts = [np.array([{"scale": self._typical, "length": x}[name] for name in self._free]) for x in lengths]
        heights: list[float] = []
        for start in starts:
            heights.append(self._log_density(start))
            # On a large template the shortest lengths cost minutes, so the scan ends well past a clear peak.
            if self._is_large and max(heights) - _CLEAR > max(heights[0], heights[-1]):
                break
        start = starts[np.argmax(heights)]
        simplex = start + np.vstack([np.zeros(len(start)), 0.4 * np.eye(len(start))])
        return optimize.minimize(
            lambda point: -self._log_density(point),
            start,
            method="Nelder-Mead",
            bounds=self._bounds,
            options={"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.02},
        ).x

    def stats(self) -> dict[str, float]:
        """Give the log Bayes factor against no template, if the scale is free."""
        if "scale" not in self._free:
            return {}
        with_template = self._log_evidence(self.options(self.mode))
        without = self._log_evidence(self.options(np.r_[self._bounds[0, 0], self.mode[1:]]))
        return {"template_evidence": with_template - without}

    def representatives(self, count: int) -> list[Floats]:
        """Give equally probable points: evenly spaced quantiles of the last option, and scattered ones of the first."""
        points, log_densities = self._lattice()
        probabilities = special.softmax(log_densities)
        levels = (np.arange(count) + 0.5) / count
        scattered = levels[np.argsort(np.argsort(np.arange(count) * _GOLDEN % 1))]
        found = []
        for outer, inner in zip(levels, scattered, strict=True):
            last = _quantile(points[:, -1], probabilities, outer)
            in_row = points[:, -1] == last
            first = _quantile(points[in_row, 0], probabilities[in_row], inner)
            found.append(np.array([first, last][-len(self._free) :]))
        return found

    def _lattice(self) -> tuple[Floats, Floats]:
        """Spread out from the mode, in steps that suit its curvature, for as long as the density is high."""
        top, axes = self._log_density(self.mode), np.eye(len(self.mode), dtype=int)
        steps = np.array([self._step_along(axis, top) for axis in axes])
        origin = (0,) * len(axes)
        heights, frontier = {origin: top}, [origin]
        while frontier:
            for neighbour in map(tuple, frontier.pop() + np.vstack([axes, -axes])):
                if neighbour not in heights:
                    heights[neighbour] = self._log_density(self.mode + steps * neighbour)
                    if heights[neighbour] > top - _DEPTH:
                        frontier.append(neighbour)
        return self.mode + steps * np.array(list(heights)), np.array(list(heights.values()))

    def _step_along(self, axis: Floats, top: float) -> float:
        probe = 0.2
        drops = [top - self._log_density(self.mode + sign * probe * axis) for sign in (-1, 1)]
        drop = float(np.mean([one for one in drops if np.isfinite(one)] or [0]))  # the mode may be at a bound
        sd = probe / np.sqrt(2 * max(drop, 1e-6))
        return float(np.clip(_STEP_IN_SDS * sd, *_STEP_LIMITS))


def _quantile(values: Floats, weights: Floats, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
