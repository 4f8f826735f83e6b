"""Profile-likelihood intervals.

A coordinate's profile is the highest log-likelihood that the other coordinates can reach while it is held at a value.
The "root" at that value is √(2 × the profile's fall from the maximum), which for a Gaussian likelihood is the distance
from the estimate in standard errors. The interval ends where the root reaches the normal quantile of the confidence
level. All the ends of all the coordinates are sought together, so that they share each call of the kernel.
"""

import numpy as np
from scipy.special import ndtri

from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._models.fitting.likelihood import Likelihood
from cuewise.cues._models.fitting.maximising import maximise
from cuewise.cues._models.fitting.search import SearchResult

_MOST_ROUNDS = 10
_CLOSE_ENOUGH = 0.05  # standard errors from an end. The rest of the way is interpolated


def profile(likelihood: Likelihood, found: SearchResult, confidence: float) -> tuple[Floats, Floats]:
    """Give the intervals as [lower or upper end, free coordinate], and the likeliest point that was met on the way.

    An end that the data do not set is given as the bound of the search.
    """
    free, transform = likelihood.free, likelihood.transform
    bounds = np.array([transform.low[free], transform.high[free]])
    centre = np.clip(found.point[free], *bounds)
    is_sought = ~found.identifiability.is_tied & (bounds != centre)
    if not is_sought.any():
        return bounds, found.point

    critical_root = ndtri((1 + confidence) / 2)
    search = _EndSearch(likelihood, found, bounds, centre, is_sought, critical_root)
    ends = search.run()

    # Another maximum that is nearly as high belongs to the interval too, as does a ridge that another profile found.
    lowest_inside = search.coarse_maximum - critical_root**2 / 2
    is_nearly_as_high = likelihood.at(found.local_maxima, exact=False) > lowest_inside
    also_inside = np.vstack([found.local_maxima[is_nearly_as_high], search.inner_points])
    covered = np.vstack([ends, np.clip(also_inside[:, free], *bounds)])
    return np.array([covered.min(axis=0), covered.max(axis=0)]), search.best_point


class _EndSearch:
    """Brackets each end between a distance from the estimate that is inside the interval and one that is outside.

    Arrays have a row for each end that is sought. Methods take the `active` ones, which have not yet been found.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        found: SearchResult,
        bounds: Floats,
        centre: Floats,
        is_sought: Bools,
        critical_root: float,
    ) -> None:
        self.likelihood = likelihood
        self.maximum = found.log_likelihood
        self.bounds = bounds
        self.critical_root = critical_root

        self.side, self.coordinate = np.nonzero(is_sought)
        n_ends = self.side.size
        self.sign = 2 * self.side - 1  # −1 for a lower end, and 1 for an upper
        self.estimate = centre[self.coordinate]
        self.distance_to_bound = np.abs(bounds - centre)[self.side, self.coordinate]
        self.is_profiled = np.eye(centre.size, dtype=bool)[self.coordinate]  # [end, free coordinate]

        # The farthest distance known to be inside, with its root and its point, and the nearest known to be outside.
        self.inner_distance = np.zeros(n_ends)
        self.inner_root = np.zeros(n_ends)
        self.inner_points = np.tile(found.point, (n_ends, 1))
        self.inner_points[np.arange(n_ends), likelihood.free[self.coordinate]] = self.estimate
        self.outer_distance = np.full(n_ends, np.inf)
        self.outer_root = np.full(n_ends, np.inf)

        at_maximum = maximise(likelihood, found.point[None], max_steps=0)
        self.coarse_maximum = at_maximum.log_likelihoods[0]
        self.best_point = found.point
        self._best_value = self.coarse_maximum

        # The Gaussian approximation at the maximum gives the first distance to try. It also gives the direction of the
        # ridge: how far each coordinate moves for a unit of distance. One that is at a bound is expected to stay there.
        is_interior = (bounds != centre).all(axis=0)
        added_precision = np.diag(np.where(is_interior, 0.3, 30))
        covariance = np.linalg.inv(at_maximum.information[0] + added_precision)
        variance = covariance[self.coordinate, self.coordinate]
        self.distance = np.minimum(critical_root * np.sqrt(variance), self.distance_to_bound)
        regression = self.sign[:, None] * covariance[self.coordinate] / variance[:, None]
        self.ridge = regression * (is_interior | self.is_profiled)

    def run(self) -> Floats:
        """Give the ends, as [lower or upper end, free coordinate]. Those that were not sought are the bounds."""
        active = np.arange(self.side.size)
        for _ in range(_MOST_ROUNDS):
            points, roots = self._profile_at_distance(active)
            self._narrow_brackets(active, points, roots)

            is_close = np.abs(roots - self.critical_root) < _CLOSE_ENOUGH
            for end, root, is_done in zip(active.tolist(), roots, is_close, strict=True):
                self.distance[end] = self._next_distance(end, root, is_done)
            self.distance = np.minimum(self.distance, self.distance_to_bound)
            has_room = self.inner_distance[active] < self.distance_to_bound[active]
            active = active[~is_close & has_room]
            if not active.size:
                break
        never_bracketed = active[np.isinf(self.outer_distance[active])]
        self.distance[never_bracketed] = np.inf

        ends = self.bounds.copy()
        sought = self.side, self.coordinate
        is_within_bound = self.distance < self.distance_to_bound
        ends[sought] = np.where(is_within_bound, self.estimate + self.sign * self.distance, self.bounds[sought])
        return ends

    def _profile_at_distance(self, active: Ints) -> tuple[Floats, Floats]:
        """Hold each end's coordinate at its distance, and maximise over the others. Give the points and their roots."""
        held = self.is_profiled[active]
        maxima = maximise(self.likelihood, self._starts(active), held=held, tolerance=0.003, max_steps=30)
        if maxima.log_likelihoods.max() > self._best_value:
            self._best_value = maxima.log_likelihoods.max()
            self.best_point = maxima.points[maxima.log_likelihoods.argmax()]
        fall = np.maximum(self.maximum - self.likelihood.at(maxima.points), 0)
        return maxima.points, np.sqrt(2 * fall)

    def _starts(self, active: Ints) -> Floats:
        """Follow the ridge from each end's inner point out to its distance."""
        free = self.likelihood.free
        starts = self.inner_points[active]
        here = starts[:, free]
        further = (self.distance - self.inner_distance)[active, None]
        moved = here + np.clip(self.ridge[active] * further, -1, 1)
        starts[:, free] = np.where(np.isinf(here), here, np.clip(moved, *self.bounds))  # a rule at its limit stays
        held_values = self.estimate + self.sign * self.distance
        starts[np.arange(active.size), free[self.coordinate[active]]] = held_values[active]
        return starts

    def _narrow_brackets(self, active: Ints, points: Floats, roots: Floats) -> None:
        """Make each distance that was just tried the inner or the outer side of its bracket."""
        is_outside = roots > self.critical_root
        outside = active[is_outside]
        self.outer_distance[outside] = self.distance[outside]
        self.outer_root[outside] = roots[is_outside]

        is_inside = ~is_outside
        inside = active[is_inside]
        with np.errstate(invalid="ignore"):  # an infinite coordinate less itself is NaN, and counts as no movement
            movement = np.nan_to_num((points[is_inside] - self.inner_points[inside])[:, self.likelihood.free])
            self.ridge[inside] = movement / (self.distance - self.inner_distance)[inside, None]
        self.inner_points[inside] = points[is_inside]
        self.inner_distance[inside] = self.distance[inside]
        self.inner_root[inside] = roots[is_inside]

    def _next_distance(self, end: int, root: float, is_done: bool) -> float:
        """Give the distance to try next, or the final one. The root is taken to be linear in the distance."""
        is_bracketed = not np.isinf(self.outer_distance[end])
        if is_done and (root > self.critical_root or not is_bracketed):
            return self.distance[end] * (self.critical_root / root)
        if not is_bracketed:
            # Aiming a little past the end makes it likely that the next try brackets it.
            growth = 1.05 * self.critical_root / max(root, 1e-9)
            return self.distance[end] * min(growth, 4)

        inner, outer = self.inner_distance[end], self.outer_distance[end]
        share = (self.critical_root - self.inner_root[end]) / (self.outer_root[end] - self.inner_root[end])
        if not is_done:
            share = np.clip(share, 0.2, 0.8)  # so that the bracket shrinks by at least a fifth
        return inner + (outer - inner) * share
