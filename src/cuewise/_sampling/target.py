"""What a model gives the samplers.

The *energy* is the negative log density, up to a constant. The kernels evaluate it for `CHAINS`, or four, points at
once. A *rough* gradient may be in single precision or take short cuts, since it only steers proposals.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from cuewise._core.threads import Workers
from cuewise._core.typing import Floats, Ints
from cuewise._ext.density import CHAINS, Density
from cuewise._sampling.gaussian import inverse_root


def in_fours(points: Floats, dtype: type = float) -> Any:
    """Lay out points, [point, entry], as the kernels take them: [four, entry, chain], with zeros to fill the last."""
    n_fours = math.ceil(len(points) / CHAINS)
    fours: Any = np.zeros((n_fours, points.shape[1], CHAINS), dtype)
    for chain in range(CHAINS):
        own = points[chain::CHAINS]
        fours[: len(own), :, chain] = own
    return fours


@contextmanager
def _assisting(density: Density, workers: Workers) -> Iterator[None]:
    try:
        n_other_threads = min(workers.count, density.max_threads) - 1
        for _ in range(n_other_threads):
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
        self.density = density
        self.size = density.size
        self.work = density.work  # the cost of one evaluation, in matrix entries

    def energy(self, theta: Floats, gradient_out: Floats | None = None) -> Floats:
        """Give the energy at four points, [parameter, chain]. Any `gradient_out` gets their exact gradients."""
        energy = np.empty(CHAINS)
        self.density.energy(np.ascontiguousarray(theta), energy, gradient_out)
        return energy

    def energies(self, points: Floats) -> Floats:
        """Give the energy at any number of points, [point, parameter]."""
        fours = in_fours(points)
        energies = np.empty((len(fours), CHAINS))
        self.density.energies(fours, energies)
        return energies.ravel()[: len(points)]

    def gradient_at(self, theta: Floats) -> Floats:
        """Give the exact gradient at one point."""
        gradients = np.empty((self.size, CHAINS))
        self.energy(np.repeat(theta[:, None], CHAINS, axis=1), gradients)
        return gradients[:, 0]

    def gradients(self, draws: Floats) -> Floats:
        """Give the rough gradient at each of `draws`, [draw, parameter], whose number is a multiple of CHAINS."""
        fours = draws.reshape(-1, CHAINS, self.size).transpose(0, 2, 1).copy()
        gradients = np.empty_like(fours)
        for four, gradient_out in zip(fours, gradients, strict=True):
            self.density.gradient(four, gradient_out)
        return gradients.transpose(0, 2, 1).reshape(draws.shape)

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
        """Give the point from which to seek the mode, or two points if the density may have two modes."""
        return [np.zeros(self.size)]

    def first_factor(self, start: Floats) -> Floats:
        """Give a root of the inverse curvature that is good enough for the first step of Newton's method."""
        return inverse_root(self.curvature(start))

    def curvature(self, theta: Floats) -> Floats:
        """Give the Hessian of the energy at one point, or a positive definite substitute where it may be indefinite."""
        steps = 1e-5 * np.maximum(np.abs(theta), 1)  # the cube root of rounding error, as central differences want
        fours = in_fours(theta + np.vstack([np.diag(steps), -np.diag(steps)]))
        gradients = np.empty_like(fours)
        for four, gradient_out in zip(fours, gradients, strict=True):
            self.energy(four, gradient_out)
        by_point = gradients.transpose(0, 2, 1).reshape(-1, self.size)
        above, below = by_point[: self.size], by_point[self.size : 2 * self.size]
        return _positive_definite((above - below) / (2 * steps[:, None]))


def _positive_definite(hessian: Floats) -> Floats:
    """Make a matrix symmetric, and replace its eigenvalues by their sizes, which are kept from zero."""
    eigenvalues, eigenvectors = np.linalg.eigh((hessian + hessian.T) / 2)
    sizes = np.abs(eigenvalues)
    least = 1e-12 * sizes.max()
    if least == 0:
        least = 1
    return (eigenvectors * np.maximum(sizes, least)) @ eigenvectors.T


class HeadMarginal(Target):
    """The density of the leading entries of θ, with the energy averaged over a few fixed values of the rest, `tails`.

    Its mode is sought in place of the joint mode, at which an SD of effects would be zero. With one tail of zeros, it
    is Laplace's approximation to the marginal density. With a mirrored pair of typical tails it is a variational bound,
    which cannot flatter a region where the coordinates are poor.
    """

    def __init__(self, whole: Target, start: Floats, tails: Floats | None = None) -> None:
        """`tails` is [tail, entry of θ]. Their leading entries, as many as `start` has, are not read."""
        if tails is None:
            tails = np.zeros((1, whole.size))
        self.size = start.size
        self._whole = whole
        self._start = start
        self._points = tails[..., None].repeat(CHAINS, axis=2)  # [tail, entry of θ, chain]
        self._whole_gradient = np.zeros((whole.size, CHAINS))

    def energy(self, theta: Floats, gradient_out: Floats | None = None) -> Floats:
        self._points[:, : self.size] = theta
        whole_gradient_out = None if gradient_out is None else self._whole_gradient
        total_energy = np.zeros(CHAINS)
        total_gradient = np.zeros((self.size, CHAINS))
        for point in self._points:
            total_energy += self._whole.energy(point, whole_gradient_out)
            total_gradient += self._whole_gradient[: self.size]
        n_tails = len(self._points)
        if gradient_out is not None:
            gradient_out[:] = total_gradient / n_tails
        return total_energy / n_tails

    def starts(self) -> list[Floats]:
        return [self._start]
