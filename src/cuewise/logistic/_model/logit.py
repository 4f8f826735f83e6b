"""The plain logistic model with a Gaussian prior and dense rows. `_ext/simd/regression/logit.c` has its kernels.

This commonest model has two short cuts. Its variational Gaussian is a closer approximation than the one at the mode.
And a series about that Gaussian's centre gives the energies (negative log densities) of two mirrored points from one
product with the data, which is what `_sampling/pairs.py` needs.
"""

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
from cuewise.logistic._coordinates.tiles import n_tiles
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.regression import Regression, dense


def _hermite_rule(n_nodes: int) -> NDArray[np.float32]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    return np.array([nodes, weights / np.sqrt(2 * np.pi)], np.float32)


# Quadrature rules for the mean over a standard normal. Each is a row of nodes and a row of their weights.
_AT_MEAN = np.array([[0], [1]], np.float32)
_HERMITE = _hermite_rule(12)

# The search for the variational Gaussian. A move is the squared length of the centre's step, in posterior SDs.
_MOST_ITERATIONS = 12
_SETTLED_MOVE = 0.01
_DAMPING = 0.7  # the new Hessian's share in the precision, after a large move

_FOURS_PER_CALL = 64  # fours of proposals in one call of the kernel, which reads the rows once for them all
_N_SUMS = 3  # of a series: its even terms, its odd terms beyond the linear, and a bound on the terms that it omits


class LogitRegression(Regression):
    def __init__(self, coordinates: Coordinates, likelihood: Likelihood, workers: Workers) -> None:
        super().__init__(coordinates, likelihood, workers)
        self._kernels = LogitRows(self._data)
        fewest_rows = max(self.size // 64, 1) * 256
        self._parts = chunks(self._data.n_rows, self.size // 4 + 1, at_least=fewest_rows)
        prior_rows = dense(coordinates.prior_rows)
        self._prior_precision = prior_rows.T @ prior_rows

    @staticmethod
    def suits(coordinates: Coordinates, likelihood: Likelihood) -> bool:
        is_plain_logistic = likelihood == Likelihood(n_classes=2)
        is_dense = coordinates.matrix is None
        return is_plain_logistic and is_dense and not coordinates.inverse_df.any()

    def curvature(self, theta: Floats) -> Floats:
        """Give the Hessian in single precision, which is enough for finding the mode."""
        point_mass = Gaussian(theta, np.zeros((1, 1)))
        _, hessian = self._mean_gradient_and_hessian(point_mass, _AT_MEAN)
        return hessian

    def variational_gaussian(self) -> Gaussian:
        """Give the Gaussian under which the mean gradient is zero, and the mean Hessian is its own precision.

        That is the nearest in Kullback-Leibler divergence (Opper & Archambeau 2009), and it allows for skew. If the
        search ends far from settled, the Gaussian at the mode is given instead.
        """
        at_mode = maximise(self, self.origin(), tolerance=np.sqrt(self.size)).gaussian
        gaussian = at_mode
        precision = np.empty(0)
        last_move = np.inf
        for _ in range(_MOST_ITERATIONS):
            gradient, hessian = self._mean_gradient_and_hessian(gaussian, _HERMITE)
            if 1 < last_move < np.inf:
                # Where the curvature changes much, undamped iterations would overshoot.
                precision = _DAMPING * hessian + (1 - _DAMPING) * precision
            else:
                precision = hessian
            factor = inverse_root(precision)
            whitened_step = gradient @ factor
            gaussian = Gaussian(gaussian.centre - factor @ whitened_step, factor)
            last_move = float(whitened_step @ whitened_step)
            if last_move < _SETTLED_MOVE:
                break
        return gaussian if last_move < self.size else at_mode

    def _mean_gradient_and_hessian(self, gaussian: Gaussian, rule: NDArray[np.float32]) -> tuple[Floats, Floats]:
        """Average the energy's gradient and Hessian over a Gaussian, by quadrature on each row's predictor."""
        mean = _in_every_chain(gaussian.centre.astype(np.float32))
        root = in_fours(gaussian.factor.T, np.float32)
        n_fours = (self.size + CHAINS - 1) // CHAINS

        def sums_over(part: slice) -> Floats:
            # The kernel writes the Hessian's upper triangle, four rows to a slab, and the gradient in one more slab.
            sums = np.zeros((n_fours + 1, self.size, CHAINS))
            self._kernels.add_expectations(part, mean, root, rule, sums)
            return sums

        sums = np.asarray(sum(self.workers.map(sums_over, self._parts)))
        gradient = sums[-1, :, 0] + self._prior_precision @ gaussian.centre
        upper = np.triu(sums[:-1].transpose(0, 2, 1).reshape(-1, self.size)[: self.size])
        hessian = upper + upper.T - np.diag(upper.diagonal()) + self._prior_precision
        return gradient, hessian

    def mirror(self, centre: Floats) -> Mirror:
        """Give the ways to find the energies at `centre` plus and minus a step, less the energy at the centre.

        The estimate expands each row's loss about the centre. The even terms are the same on both sides, and the odd
        ones change sign. The linear terms add up to those of the exact gradient, which is used for them.
        """
        centres = _in_every_chain(centre)
        gradients = np.empty((self.size, CHAINS))
        energy_at_centre = self.energy(centres, gradients)[0]
        gradient = gradients[:, 0]
        eta = np.empty(len(self._data.weight), np.float32)
        self._kernels.predictors(centres, eta)

        def estimate(steps: Floats, frames: Frames | None) -> tuple[Floats, Floats]:
            if frames is None:
                even, odd, truncation = self._series(eta, steps)
                step_lengths = np.sqrt(np.vecdot(steps, steps))
                rounding = self._rounding_of_products(step_lengths, self.size + 1)
            else:
                even, odd, truncation = self._series_of_frames(eta, frames)
                # Each block's sums are a quarter as long, and the four blocks' norms add up to twice the whole's.
                rounding = self._rounding_of_products(_longest_steps(frames), self.size / 2 + 8)
            error_bound = truncation + 2e-5 * np.abs(even) + rounding

            # The prior's quadratic term is added in parts, since a small temporary needs no fresh pages.
            for part in chunks(len(steps), 16 * self.size):
                even[part] += np.vecdot(steps[part] @ self._prior_precision, steps[part]) / 2
            odd += steps @ gradient
            with np.errstate(invalid="ignore"):  # where the series overflows, so does its bound
                return np.array([even + odd, even - odd]), error_bound

        def exact(steps: Floats) -> Floats:
            both_sides = centre + np.vstack([steps, -steps])
            return self.energies(both_sides).reshape(2, -1) - energy_at_centre

        return Mirror(estimate, exact)

    def _series(self, eta: NDArray[np.float32], steps: Floats) -> Floats:
        """Sum the series of the rows' losses about their predictors `eta`, for steps as [step, parameter].

        The result is [sum, step]: the even terms, the odd terms beyond the linear, and a bound on the rest.
        """
        fours = in_fours(steps, np.float32)
        work_per_step = len(eta) * (self.size + 16)
        fours_per_batch = _FOURS_PER_CALL * max(2**17 // work_per_step, 1)  # small data take more at a time
        batches = [slice(first, first + fours_per_batch) for first in range(0, len(fours), fours_per_batch)]
        tasks = list(product(batches, self._parts))

        def sums_of(task: tuple[slice, slice]) -> Floats:
            batch, rows = task
            sums = np.zeros((len(fours[batch]), _N_SUMS, CHAINS))
            self._kernels.add_series(rows, eta, fours[batch], sums)
            return sums

        total = np.zeros((len(fours), _N_SUMS, CHAINS))
        for (batch, _), sums in zip(tasks, self.workers.map(sums_of, tasks), strict=True):
            total[batch] += sums
        return total.transpose(1, 0, 2).reshape(_N_SUMS, -1)[:, : len(steps)]

    def _series_of_frames(self, eta: NDArray[np.float32], frames: Frames) -> Floats:
        """Give the same sums for steps that come in frames, which `_sampling/frames.py` describes.

        Each part of the rows is rotated to the frames' axes in double precision, used, and dropped.
        """
        n_members, n_frames = frames.scales.shape
        directions = in_fours(frames.directions, np.float32)
        n_padded_frames = len(directions) * CHAINS
        scales = np.zeros((n_padded_frames, n_members), np.float32)
        scales[:n_frames] = frames.scales.T

        def sums_over(part: slice) -> Floats:
            whole_tiles = slice(part.start, n_tiles(part.stop) * TILE)
            rotated = frames.basis.T @ self._data.columns(whole_tiles)  # [axis, row]
            tiles = aligned_zeros(rotated.size, np.float32).reshape(-1, self.size, TILE)
            tiles[:] = rotated.reshape(self.size, -1, TILE).swapaxes(0, 1)
            sums = np.zeros((n_padded_frames, _N_SUMS, n_members))
            self._kernels.add_series_of_frames(part.start, tiles, eta, directions, scales, sums)
            return sums

        total = np.asarray(sum(self.workers.map(sums_over, chunks(self._data.n_rows, self.size))))
        return total[:n_frames].transpose(1, 2, 0).reshape(_N_SUMS, -1)

    def _rounding_of_products(self, step_lengths: Floats, n_roundings: float) -> Floats:
        """Bound the error that a series gets from computing b, each row's product with a step, in single precision.

        The series' slope in b is under |b| / 4. Each addition rounds a partial sum, whose norm over the rows is at most
        X's spectral norm times the step's length. The entries' own roundings add up to no more than √size times that.
        """
        norm_of_products = self._data.spectral_norm * step_lengths
        norm_of_errors = ROUNDING * (n_roundings + np.sqrt(self.size)) * norm_of_products
        return norm_of_errors * (norm_of_products + norm_of_errors) / 4


def _in_every_chain(point: NDArray) -> NDArray:
    """Repeat one point as [parameter, chain], since the kernels take one for each chain."""
    return point.repeat(CHAINS).reshape(-1, CHAINS)


def _longest_steps(frames: Frames) -> Floats:
    """Bound the length of each member's step, and of any part of it."""
    last = len(frames.basis) - 1
    (largest_variance,) = linalg.eigvalsh(frames.basis @ frames.basis.T, subset_by_index=[last, last])
    radii = frames.scales * np.linalg.norm(frames.directions, axis=1)
    return np.sqrt(largest_variance) * radii.ravel()
