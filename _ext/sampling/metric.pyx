"""The affine map from the sampler's coordinates u, in which a density is near a standard normal, to its own θ.

    θ = centre + factor @ u        gradient by u = factor.T @ gradient by θ

`Gaussian.metric` in `_sampling/gaussian.py` makes one from a Gaussian approximation, and hmc.pyx calls it.
"""

import numpy as np

from libc.string cimport memcpy

from cuewise._ext.density cimport CHAINS
from cuewise._ext.kernels cimport PANEL, ROUGH_PANEL, TILE, Kernels, cw_kernels

from cuewise._ext.memory import aligned_zeros

cdef enum:
    FEWEST_ROUGH = 48  # entries, from which single precision repays the conversions


cdef class Metric:
    """What the sampler needs of a map. Arrays are [entry, chain], and outputs have room for `padding` more entries."""

    cdef void locate(self, const double *u, double *theta_out) noexcept nogil:
        """Give the θ at u."""

    cdef void pull_back(self, const double *gradient, double *force_out) noexcept nogil:
        """Turn a gradient by θ into one by u."""

    cdef void locate_roughly(self, const double *u, double *theta_out) noexcept nogil:
        """Like `locate`, but single precision will do.

        This and `pull_back_roughly` serve only the gradients along a trajectory, whose errors the accept step corrects.
        """
        self.locate(u, theta_out)

    cdef void pull_back_roughly(self, const double *gradient, double *force_out) noexcept nogil:
        self.pull_back(gradient, force_out)


cdef class DenseMetric(Metric):
    """θ = centre + factor @ u, for an upper triangular factor.

    θ may have more entries than the factor has rows. Each of those is only multiplied by its own value in `scales`, and
    shifted by the centre.
    """

    cdef const Kernels *kernels
    cdef Py_ssize_t size, n_scaled
    cdef const double[::1] centre, scales
    cdef const double[:, :, ::1] factor  # in the panels of `simd/sampling/triangular.c`
    cdef bint has_tiles  # whether the rough products use single precision
    cdef const float[:, ::1] tiles  # of the factor's transpose, and of the factor
    cdef float[::1] rounded  # scratch, for a rough product's input

    def __cinit__(self, centre, factor, scales=()):
        self.kernels = cw_kernels()
        self.size = len(factor)
        self.padding = PANEL
        self.n_scaled = len(scales)
        self.scales = np.append(scales, 0.0)  # one value more gives even an empty array an address
        self.centre = centre
        self.factor = _panels(factor, PANEL, PANEL).copy()
        self.has_tiles = self.size >= FEWEST_ROUGH and _survives_rounding(factor)
        if self.has_tiles:
            sides = [_panels(side, TILE, ROUGH_PANEL) for side in (factor.T, factor)]
            tiles = aligned_zeros(2 * sides[0].size, np.float32)
            np.stack(sides, out=tiles.reshape(2, *sides[0].shape))
            tiles[np.abs(tiles) < 1e-20] = 0  # whose products would be subnormal, and slow
            self.tiles = tiles.reshape(2, -1)
            self.rounded = np.empty(self.size * CHAINS, np.float32)

    cdef void locate(self, const double *u, double *theta_out) noexcept nogil:
        self.kernels.triangular_product(self.size, &self.factor[0, 0, 0], u, theta_out)
        self._scale(u, theta_out)
        self._add_centre(theta_out)

    cdef void pull_back(self, const double *gradient, double *force_out) noexcept nogil:
        self.kernels.transposed_product(self.size, &self.factor[0, 0, 0], gradient, force_out)
        self._scale(gradient, force_out)

    cdef void locate_roughly(self, const double *u, double *theta_out) noexcept nogil:
        if not self.has_tiles:
            self.locate(u, theta_out)
            return
        self._rough_product(True, u, theta_out)
        self._add_centre(theta_out)

    cdef void pull_back_roughly(self, const double *gradient, double *force_out) noexcept nogil:
        if self.has_tiles:
            self._rough_product(False, gradient, force_out)
        else:
            self.pull_back(gradient, force_out)

    cdef void _rough_product(self, bint is_upper, const double *values, double *out) noexcept nogil:
        """Multiply by the factor if `is_upper`, and otherwise by its transpose, in single precision."""
        cdef float *rounded = &self.rounded[0]
        cdef Py_ssize_t i
        for i in range(self.size * CHAINS):
            rounded[i] = <float>values[i]
        self.kernels.rough_product(self.size, &self.tiles[is_upper, 0], is_upper, rounded, out)
        self._scale(values, out)

    cdef void _add_centre(self, double *theta) noexcept nogil:
        cdef const double *centre = &self.centre[0]
        cdef Py_ssize_t c, j
        cdef double shift
        for j in range(self.size + self.n_scaled):
            shift = centre[j]  # read once, so that the compiler can take the chains as a vector
            for c in range(CHAINS):
                theta[j * CHAINS + c] += shift

    cdef void _scale(self, const double *values, double *out) noexcept nogil:
        """Fill the entries of `out` that lie past the factor. This follows the product, whose padding overlaps them."""
        cdef const double *scales = &self.scales[0]
        cdef double scaled[CHAINS]
        cdef Py_ssize_t c, j
        values, out = values + self.size * CHAINS, out + self.size * CHAINS
        for j in range(self.n_scaled):
            for c in range(CHAINS):
                scaled[c] = scales[j] * values[j * CHAINS + c]
            memcpy(out + j * CHAINS, scaled, sizeof(scaled))


cdef bint _survives_rounding(factor):
    """Say whether single precision is enough for this factor.

    An entry's SD, which is its row's norm, must not dwarf its SD given the later entries, which is on the diagonal. Nor
    may either leave the range of single precision.
    """
    sizes, conditional = np.linalg.norm(factor, axis=1), np.abs(factor.diagonal())
    return (sizes < 1e3 * conditional).all() and 1e-10 < conditional.min() and sizes.max() < 1e10


cdef _panels(matrix, n_rows, multiple):
    """Cut a matrix into bands of `n_rows`, as [panel, column, row of the panel], with zeros up to a `multiple` of rows.
    """
    size = matrix.shape[0]
    padded = np.concatenate([matrix, np.zeros((-size % multiple, size))])
    return padded.reshape(-1, n_rows, size).transpose(0, 2, 1)
