"""The affine map from the sampler's coordinates u, in which a density is near a standard normal, to its own θ."""

import numpy as np

from cuewise._ext.density cimport CHAINS
from cuewise._ext.kernels cimport PANEL, Kernels, cw_kernels


cdef class Metric:
    """Arrays are [entry][chain]."""

    cdef void locate(self, const double *u, double *theta_out) noexcept nogil:
        """Give the θ at u."""

    cdef void pull_back(self, const double *gradient, double *force_out) noexcept nogil:
        """Turn a gradient by θ into one by u."""


cdef class DenseMetric(Metric):
    """θ = centre + factor · u, for an upper triangular factor. Entries past its size have only their `scales`."""

    cdef const Kernels *kernels
    cdef Py_ssize_t size, n_scaled
    cdef const double[::1] centre, scales
    cdef const double[:, :, ::1] factor

    def __cinit__(self, centre, factor, scales=()):
        self.kernels, self.size, self.padding = cw_kernels(), len(factor), PANEL
        self.n_scaled, self.scales = len(scales), np.append(scales, 0.0)
        self.centre, self.factor = centre, _panels(factor)

    cdef void locate(self, const double *u, double *theta_out) noexcept nogil:
        cdef const double *centre = &self.centre[0]
        cdef Py_ssize_t c, j
        self.kernels.triangular_product(self.size, &self.factor[0, 0, 0], u, theta_out)
        self._scale(u, theta_out)
        for j in range(self.size + self.n_scaled):
            for c in range(CHAINS):
                theta_out[j * CHAINS + c] += centre[j]

    cdef void pull_back(self, const double *gradient, double *force_out) noexcept nogil:
        self.kernels.transposed_product(self.size, &self.factor[0, 0, 0], gradient, force_out)
        self._scale(gradient, force_out)

    cdef void _scale(self, const double *values, double *out) noexcept nogil:
        cdef const double *scales = &self.scales[0]
        cdef Py_ssize_t c, j
        values, out = values + self.size * CHAINS, out + self.size * CHAINS
        for j in range(self.n_scaled):
            for c in range(CHAINS):
                out[j * CHAINS + c] = scales[j] * values[j * CHAINS + c]


cdef _panels(matrix):
    size = matrix.shape[0]
    padded = np.concatenate([matrix, np.zeros((-size % PANEL, size))])
    return padded.reshape(-1, PANEL, size).transpose(0, 2, 1).copy()
