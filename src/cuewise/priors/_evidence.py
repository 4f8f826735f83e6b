"""The posterior of a smooth prior's scale and length, by the Laplace approximation of the evidence.

The *evidence* is the marginal likelihood: the probability of the data under a prior, with the weights integrated out.
The scale's prior is flat, and so is that of the length's logarithm. Their posterior is found on a lattice about its
mode, and a few equally probable points then represent it.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from cuewise._core.typing import Floats

_SHORTEST_LENGTH = 0.3  # neighbours are then all but independent

# The search for the mode. Its steps are in logarithms.
_SCAN_STEP = 0.7
_SIMPLEX_SIDE = 0.4
_LARGE_TEMPLATE = 1024  # weights
_CLEAR = 10  # a difference in log evidence

# The lattice of logarithms.
_STEP_IN_SDS = 1.4
_SHORTEST_STEP = 0.03
_LONGEST_STEP = 0.7
_DEPTH = 4  # below the mode's log density, past which the lattice is not extended
_PROBE = 0.2  # the distance from the mode at which its curvature is measured

_GOLDEN_RATIO = (np.sqrt(5) - 1) / 2


class ScaleAndLength:
    """The posterior of the `free` options, which are "scale", "length", or both in that order.

    A *point* holds the logarithms of the free options. `spread` is the SD of each of the template's columns, and
    `log_evidence` takes the free options by name.
    """

    def __init__(
        self, free: list[str], spread: Floats, longest_side: int, log_evidence: Callable[[dict[str, float]], float]
    ) -> None:
        self._free = free
        self._log_evidence = log_evidence
        self._is_large = spread.size > _LARGE_TEMPLATE
        # This scale gives white-noise features a linear predictor of SD 1, at any length.
        self._typical_log_scale = -0.5 * np.log((spread**2).sum())
        self._longest_log_length = np.log(2 * longest_side)
        self._lowest = self._point(self._typical_log_scale - np.log(1e3), np.log(_SHORTEST_LENGTH))
        self._highest = self._point(self._typical_log_scale + np.log(1e2), self._longest_log_length)
        self.mode = self._find_mode()

    def options(self, point: Floats) -> dict[str, float]:
        """Give a point as options of `Smooth`."""
        return dict(zip(self._free, np.exp(point).tolist(), strict=True))

    def stats(self) -> dict[str, float]:
        """Give the log Bayes factor against no template, if the scale is free. The least scale counts as none."""
        if "scale" not in self._free:
            return {}
        at_least_scale = self.mode.copy()
        at_least_scale[0] = self._lowest[0]
        with_template = self._log_evidence(self.options(self.mode))
        without_template = self._log_evidence(self.options(at_least_scale))
        return {"template_evidence": with_template - without_template}

    def representatives(self, count: int) -> list[Floats]:
        """Give equally probable points.

        Their last option is at evenly spaced quantiles. With two options, the first is at a quantile of its posterior
        given the last. Those take the same levels in a scattered order, so that the two do not rise together.
        """
        points, log_densities = self._lattice()
        probabilities = special.softmax(log_densities)
        levels = (np.arange(count) + 0.5) / count
        golden_sequence = np.arange(count) * _GOLDEN_RATIO % 1
        ranks = np.argsort(np.argsort(golden_sequence))

        chosen = []
        for level, scattered_level in zip(levels, levels[ranks], strict=True):
            last = _quantile(points[:, -1], probabilities, level)
            if len(self._free) == 1:
                chosen.append(np.array([last]))
            else:
                shares_last = points[:, -1] == last
                first = _quantile(points[shares_last, 0], probabilities[shares_last], scattered_level)
                chosen.append(np.array([first, last]))
        return chosen

    def _point(self, log_scale: float, log_length: float) -> Floats:
        """Keep whichever of the two are free."""
        values = {"scale": log_scale, "length": log_length}
        return np.array([values[name] for name in self._free])

    def _log_density(self, point: Floats) -> float:
        if np.any((point < self._lowest) | (point > self._highest)):
            return -np.inf
        log_evidence = self._log_evidence(self.options(point))
        if "scale" in self._free:
            return log_evidence + point[0]  # a flat prior on the scale is proportional to the scale on its logarithm
        return log_evidence

    def _find_mode(self) -> Floats:
        start = self._scan_lengths()
        n_free = len(start)
        simplex = start + np.vstack([np.zeros(n_free), _SIMPLEX_SIDE * np.eye(n_free)])
        result = optimize.minimize(
            lambda point: -self._log_density(point),
            start,
            method="Nelder-Mead",
            bounds=np.column_stack([self._lowest, self._highest]),
            options={"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.02},
        )
        return result.x

    def _scan_lengths(self) -> Floats:
        """Give the best of a few points at the typical scale, with lengths from long to short.

        A fine template looks like none at all to a long prior, so a local search alone could miss it.
        """
        if "length" in self._free:
            log_lengths = np.arange(self._longest_log_length - 1, np.log(_SHORTEST_LENGTH), -_SCAN_STEP)
        else:
            log_lengths = np.array([np.nan])  # one point, whose length is not read
        points = [self._point(self._typical_log_scale, log_length) for log_length in log_lengths]

        log_densities: list[float] = []
        for point in points:
            log_densities.append(self._log_density(point))
            # On a large template the shortest lengths cost minutes, so the scan ends well past a clear maximum.
            best_at_ends = max(log_densities[0], log_densities[-1])
            if self._is_large and max(log_densities) - _CLEAR > best_at_ends:
                break
        return points[np.argmax(log_densities)]

    def _lattice(self) -> tuple[Floats, Floats]:
        """Give points, [point, option], and their log densities.

        They spread out from the mode, in steps that suit its curvature, for as long as the density is high.
        """
        at_mode = self._log_density(self.mode)
        axes = np.eye(len(self.mode), dtype=int)
        steps = np.array([self._step_along(axis, at_mode) for axis in axes])
        moves = np.vstack([axes, -axes])

        # A node counts the steps from the mode along each axis.
        origin = (0,) * len(axes)
        log_densities = {origin: at_mode}
        frontier = [origin]
        while frontier:
            node = frontier.pop()
            for move in moves:
                neighbour = tuple(node + move)
                if neighbour in log_densities:
                    continue
                log_densities[neighbour] = self._log_density(self.mode + steps * neighbour)
                if log_densities[neighbour] > at_mode - _DEPTH:
                    frontier.append(neighbour)

        nodes = np.array(list(log_densities))
        return self.mode + steps * nodes, np.array(list(log_densities.values()))

    def _step_along(self, axis: Floats, at_mode: float) -> float:
        """Choose the lattice's step from the SD of a Gaussian whose log density drops as this one's does."""
        drops = [at_mode - self._log_density(self.mode + sign * _PROBE * axis) for sign in (-1, 1)]
        finite_drops = [drop for drop in drops if np.isfinite(drop)]  # the mode may be at a bound
        mean_drop = float(np.mean(finite_drops)) if finite_drops else 0.0
        sd = _PROBE / np.sqrt(2 * max(mean_drop, 1e-6))
        return float(np.clip(_STEP_IN_SDS * sd, _SHORTEST_STEP, _LONGEST_STEP))


def _quantile(values: Floats, weights: Floats, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
