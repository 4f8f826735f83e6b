"""What a model gives the samplers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from cuewise._core.threads import Workers
from cuewise._core.typing import Floats, Ints
from cuewise._ext.density import CHAINS, Density
from cuewise._sampling.gaussian import inverse_root


def in_fours(points: Floats, dtype: type = float) -> Any:
    """Lay rows out as the kernels take them, [four, entry, chain], with zeros to fill the last four."""
    padded: Any = np.zeros((-(-len(points) // CHAINS), points.shape[1], CHAINS), dtype)
    for chain in range(CHAINS):
        own = points[chain::CHAINS]
        padded[: len(own), :, chain] = own
    return padded


@contextmanager
def _assisting(density: Density, workers: Workers) -> Iterator[None]:
    try:
        for _ in range(min(workers.count, density.max_threads) - 1):
            workers.pool.submit(density.assist)
        yield
    finally:
        density.dismiss()


class Target:
    """A density on unconstrained parameters θ. That is enough: a model that knows more overrides the hints below."""

    is_log_concave = False  # whether that is known
    is_adjustable = False  # whether the warm-up should call `adjust`
    watched: Ints = np.empty(0, np.intp)  # entries that may mix slowly, for which the sampler would run on

    def __init__(self, density: Density) -> None:
        self.density, self.size, self.work = density, density.size, density.work

    def energy(self, theta: Floats, gradient_out: Floats | None = None) -> Floats:
        """Give the negative log density at each column of `theta`, which is [parameter, chain]."""
        energy = np.empty(CHAINS)
        self.density.energy(np.ascontiguousarray(theta), energy, gradient_out)
        return energy

    def energies(self, points: Floats) -> Floats:
        """Give the energy at each row."""
        fours = in_fours(points)
        self.density.energies(fours, found := np.empty((len(fours), CHAINS)))
        return found.ravel()[: len(points)]

    def gradient_at(self, theta: Floats) -> Floats:
        """Give the exact gradient at one point."""
        gradients = np.empty((self.size, CHAINS))
        self.energy(np.repeat(theta[:, None], CHAINS, axis=1), gradients)
        return gradients[:, 0]

    def gradients(self, draws: Floats) -> Floats:
        """Give the rough gradient at each row of `draws`, whose number is a multiple of CHAINS."""
        points = draws.reshape(-1, CHAINS, self.size).transpose(0, 2, 1).copy()
        found = np.empty_like(points)
        for point, out in zip(points, found, strict=True):
            self.density.gradient(point, out)
        return found.transpose(0, 2, 1).reshape(draws.shape)

    def assisted(self, workers: Workers) -> AbstractContextManager[None]:
        """Let the other threads share each evaluation. They are not free for anything else meanwhile."""
        return _assisting(self.density, workers)

    def head(self) -> "Target":
        """Give the density of the leading entries, which get a dense metric. The rest are near standard normals."""
        return self

    def adjust(self, draws: Floats) -> Floats:
        """Change coordinates to suit these draws, [draw, parameter], and give them in the new ones."""
        raise NotImplementedError

    def lighten(self, draws: Floats | None) -> bool:
        """Make the rough gradient cheaper, in a way that suits these draws, and say if it is. None undoes that."""
        return False

    def typical_curvature(self, draws: Floats) -> Floats | None:
        """Give the mean Hessian over these draws, if that is cheap. It needs far fewer than their covariance does."""
        return None

    def starts(self) -> list[Floats]:
        """Give the point to climb from, or two if the density may have two modes."""
        return [np.zeros(self.size)]

    def first_factor(self, start: Floats) -> Floats:
        """Give a root of the inverse curvature that is good enough for the first step."""
        return inverse_root(self.curvature(start))

    def curvature(self, theta: Floats) -> Floats:
        """Give the Hessian of the energy, or a positive definite stand-in where that may be indefinite."""
        steps = 1e-5 * np.maximum(np.abs(theta), 1)  # the cube root of rounding error, as central differences want
        gradients, sides = np.empty((self.size, self.size, CHAINS)), np.resize([1, -1], CHAINS)
        for shift, out in zip(np.diag(steps), gradients, strict=True):
            self.energy(theta[:, None] + np.outer(shift, sides), out)
        hessian = (gradients[..., 0] - gradients[..., 1]) / (2 * steps[:, None])
        bends, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        bends = np.maximum(np.abs(bends), 1e-12 * np.abs(bends).max() or 1)
        return directions * bends @ directions.T


class HeadMarginal(Target):
    """The density of the leading entries, averaged over a few `tails`. The joint mode would have no SD.

    With one tail of zeros, it is Laplace's approximation. With a mirrored pair of typical ones it is a variational
    bound, which cannot flatter a region where the coordinates are poor.
    """

    def __init__(self, whole: Target, start: Floats, tails: Floats | None = None) -> None:
        """`tails` is [tail, entry of θ]. Their leading entries are not read."""
        self._whole, self._start, self.size = whole, start, start.size
        tails = np.zeros((1, whole.size)) if tails is None else tails
        self._points, self._gradient = tails[..., None].repeat(CHAINS, axis=2), np.zeros((whole.size, CHAINS))

    def energy(self, theta: Floats, gradient_out: Floats | None = None) -> Floats:
        self._points[:, : self.size] = theta
        energy, gradient = np.zeros(CHAINS), np.zeros((self.size, CHAINS))
        for point in self._points:
            energy += self._whole.energy(point, None if gradient_out is None else self._gradient)
            gradient += self._gradient[: self.size]
        if gradient_out is not None:
            gradient_out[:] = gradient / len(self._points)
        return energy / len(self._points)

    def starts(self) -> list[Floats]:
        return [self._start]
