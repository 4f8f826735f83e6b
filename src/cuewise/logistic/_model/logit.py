"""The plain logistic model with a Gaussian prior and dense rows. `_ext/simd/regression/logit.c` has its kernels."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._ext.memory import aligned_zeros
from cuewise._ext.regression import ROUNDING, TILE, LogitRows
from cuewise._sampling.frames import Frames
from cuewise._sampling.gaussian import Gaussian, inverse_root
from cuewise._sampling.mode import maximise
from cuewise._sampling.pairs import Mirror
from cuewise._sampling.target import in_fours
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.regression import Regression, dense

# Nodes and weights for the mean over a standard normal.
_AT_MEAN = np.array([[0], [1]], np.float32)
_HERMITE = (np.polynomial.hermite_e.hermegauss(12) / np.array([[1], [np.sqrt(2 * np.pi)]])).astype(np.float32)
_MOST_TURNS, _SETTLED, _DAMPING = 12, 0.01, 0.7
_STEPS_EACH = 64  # fours of proposals in one call of the kernel, which reads the rows once for them all


class LogitRegression(Regression):
    def __init__(self, coordinates: Coordinates, likelihood: Likelihood, workers: Workers) -> None:
        super().__init__(coordinates, likelihood, workers)
        self._rows = LogitRows(self._data)
        self._parts = chunks(self._data.n_rows, self.size // 4 + 1, at_least=max(self.size // 64, 1) * 256)
        self._prior_rows = dense(coordinates.prior_rows)
        self._prior_curvature = self._prior_rows.T @ self._prior_rows

    @staticmethod
    def suits(coordinates: Coordinates, likelihood: Likelihood) -> bool:
        return likelihood == Likelihood(2) and coordinates.matrix is None and not coordinates.inverse_df.any()

    def curvature(self, theta: Floats) -> Floats:
        """Single precision is enough to climb by."""
        return self._expectations(Gaussian(theta, np.zeros((1, 1))), _AT_MEAN)[1]

    def variational_gaussian(self) -> Gaussian:
        """Give the Gaussian under which the mean gradient is zero, and the mean Hessian is its own precision.

        That is the nearest in Kullback-Leibler divergence (Opper & Archambeau 2009), and it allows for skew.
        """
        found = at_mode = maximise(self, self.origin(), tolerance=np.sqrt(self.size)).gaussian
        precision, last_move = np.empty(0), np.inf
        for _ in range(_MOST_TURNS):
            gradient, hessian = self._expectations(found, _HERMITE)
            # Where the curvature changes much, the turns would overshoot.
            is_rough = 1 < last_move < np.inf
            precision = _DAMPING * hessian + (1 - _DAMPING) * precision if is_rough else hessian
            factor = inverse_root(precision)
            step = gradient @ factor
            found, last_move = Gaussian(found.centre - factor @ step, factor), float(step @ step)
            if last_move < _SETTLED:
                break
        return found if last_move < self.size else at_mode

    def _expectations(self, gaussian: Gaussian, rule: NDArray[np.float32]) -> tuple[Floats, Floats]:
        mean = gaussian.centre.astype(np.float32).repeat(CHAINS).reshape(-1, CHAINS)
        root = in_fours(gaussian.factor.T, np.float32)

        def of_rows(part: slice) -> Floats:
            sums = np.zeros((-(-self.size // CHAINS) + 1, self.size, CHAINS))
            self._rows.add_expectations(part, mean, root, rule, sums)
            return sums

        sums = np.asarray(sum(self.workers.map(of_rows, self._parts)))
        upper = np.triu(sums[:-1].transpose(0, 2, 1).reshape(-1, self.size)[: self.size])
        hessian = upper + upper.T - np.diag(upper.diagonal()) + self._prior_curvature
        return sums[-1, :, 0] + self._prior_curvature @ gaussian.centre, hessian

    def mirror(self, centre: Floats) -> Mirror:
        """Expand each row's loss about the centre. The linear terms add up to the exact gradient's."""
        in_every_chain, gradients = centre.repeat(CHAINS).reshape(-1, CHAINS), np.empty((self.size, CHAINS))
        energy, eta = self.energy(in_every_chain, gradients)[0], np.empty(len(self._data.weight), np.float32)
        self._rows.predictors(in_every_chain, eta)

        def estimate(steps: Floats, frames: Frames | None) -> tuple[Floats, Floats]:
            if frames is None:
                even, odd, truncation = self._series(eta, steps)
                rounding = self._rounding_of_products(np.sqrt(np.vecdot(steps, steps)), self.size + 1)
            else:
                even, odd, truncation = self._series_of_frames(eta, frames)
                # Each block's sums are a quarter as long, and the four blocks' norms add up to twice the whole's.
                rounding = self._rounding_of_products(_longest_steps(frames), self.size / 2 + 8)
            slack = truncation + 2e-5 * np.abs(even) + rounding
            for part in chunks(len(steps), 16 * self.size):  # a small temporary needs no fresh pages
                even[part] += np.vecdot(steps[part] @ self._prior_curvature, steps[part]) / 2
            odd += steps @ gradients[:, 0]
            with np.errstate(invalid="ignore"):  # where the series overflows, so does its bound
                return np.array([even + odd, even - odd]), slack

        def exact(steps: Floats) -> Floats:
            return self.energies(centre + np.vstack([steps, -steps])).reshape(2, -1) - energy

        return Mirror(estimate, exact)

    def _series(self, eta: NDArray[np.float32], steps: Floats) -> Floats:
        """Give the sums of the even and the odd terms beyond the linear, and a bound on the rest."""
        fours = in_fours(steps, np.float32)
        n_each = _STEPS_EACH * max(2**17 // (len(eta) * (self.size + 16)), 1)
        tasks = list(product(range(0, len(fours), n_each), self._parts))

        def of_task(task: tuple[int, slice]) -> Floats:
            some = fours[task[0] : task[0] + n_each]
            self._rows.add_series(task[1], eta, some, sums := np.zeros((len(some), 3, CHAINS)))
            return sums

        total = np.zeros((len(fours), 3, CHAINS))
        for (first, _), sums in zip(tasks, self.workers.map(of_task, tasks), strict=True):
            total[first : first + n_each] += sums
        return total.transpose(1, 0, 2).reshape(3, -1)[:, : len(steps)]

    def _series_of_frames(self, eta: NDArray[np.float32], frames: Frames) -> Floats:
        """Give the same sums. Each part of the rows is rotated in double precision, used, and dropped."""
        directions = in_fours(frames.directions, np.float32)
        scales = np.zeros((len(directions) * CHAINS, len(frames.scales)), np.float32)
        scales[: len(frames.directions)] = frames.scales.T

        def of_rows(part: slice) -> Floats:
            whole_tiles = slice(part.start, -(-part.stop // TILE) * TILE)
            rotated = frames.basis.T @ self._data.columns(whole_tiles)
            tiles = aligned_zeros(rotated.size, np.float32).reshape(-1, self.size, TILE)
            tiles[:] = rotated.reshape(self.size, -1, TILE).swapaxes(0, 1)
            sums = np.zeros((len(scales), 3, len(frames.scales)))
            self._rows.add_series_of_frames(part.start, tiles, eta, directions, scales, sums)
            return sums

        total = np.asarray(sum(self.workers.map(of_rows, chunks(self._data.n_rows, self.size))))
        return total[: len(frames.directions)].transpose(1, 2, 0).reshape(3, -1)

    def _rounding_of_products(self, step_lengths: Floats, n_roundings: float) -> Floats:
        """Bound what single precision in the rows' products b adds to the terms, whose slopes are under |b| / 4.

        Each addition rounds a partial sum, whose norm over the rows is at most X's spectral norm times the step's.
        The entries' own roundings add up to no more than √size times that.
        """
        reach = self._data.spectral_norm * step_lengths
        error = ROUNDING * (n_roundings + np.sqrt(self.size)) * reach
        return error * (reach + error) / 4


def _longest_steps(frames: Frames) -> Floats:
    """Bound the length of each member's step, and of any part of it."""
    size = len(frames.basis)
    (largest_variance,) = linalg.eigvalsh(frames.basis @ frames.basis.T, subset_by_index=[size - 1, size - 1])
    radii = frames.scales * np.linalg.norm(frames.directions, axis=1)
    return np.sqrt(largest_variance) * radii.ravel()
