"""A density in other coordinates z, where its own are x = M @ z for a square sparse matrix M.

The energy at z is the inner one at x, since the Jacobian is constant, and the gradient is M.T @ the gradient by x.
Arrays are [entry, chain]. `logistic/_model/small_groupings.py` is the caller.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memset

from cuewise._ext.density cimport CHAINS, MAX_POINTS, Density, Precision


cdef class MappedDensity(Density):
    cdef Density inner
    cdef const int32_t[::1] rows, columns  # with `values`, M in SciPy's COO format
    cdef const double[::1] values
    cdef double[:, :, ::1] x  # [point, entry, chain]
    cdef double[:, ::1] by_x
    cdef const double *evaluated  # the last `theta`, from which `slack` tells which point it is asked about

    def __cinit__(self, Density inner not None, matrix):
        entries = matrix.tocoo()
        self.rows = entries.row.astype(np.int32)
        self.columns = entries.col.astype(np.int32)
        self.values = entries.data
        self.inner = inner
        self.size = inner.size
        self.work = inner.work + 4 * entries.nnz
        self.x = np.empty((MAX_POINTS, self.size, CHAINS))
        self.by_x = np.empty((self.size, CHAINS))

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil:
        cdef Py_ssize_t p
        self.evaluated = theta
        for p in range(n_points):
            self._multiply(&self.rows[0], &self.columns[0], theta + p * self.size * CHAINS, &self.x[p, 0, 0])
        cdef double *by_x = &self.by_x[0, 0] if gradient_out else NULL
        self.inner.evaluate(&self.x[0, 0, 0], n_points, precision, energy_out, by_x)
        if gradient_out:
            self._multiply(&self.columns[0], &self.rows[0], &self.by_x[0, 0], gradient_out)
        return 0

    cdef double slack(self, const double *theta, Py_ssize_t chain, double energy, Precision precision) noexcept nogil:
        """The sampler asks only of the points that it has just evaluated."""
        cdef Py_ssize_t p = (theta - self.evaluated) // (self.size * CHAINS)
        return self.inner.slack(&self.x[p, 0, 0], chain, energy, precision)

    cdef void _multiply(self, const int32_t *to, const int32_t *of, const double *given, double *out) noexcept nogil:
        """Sum values[k] * given[of[k]] into out[to[k]]. That multiplies by M or, with the indices swapped, by M.T."""
        cdef Py_ssize_t c, k
        cdef double terms[CHAINS]
        memset(out, 0, self.size * CHAINS * sizeof(double))
        for k in range(self.values.shape[0]):
            for c in range(CHAINS):
                terms[c] = self.values[k] * given[of[k] * CHAINS + c]
            for c in range(CHAINS):
                out[to[k] * CHAINS + c] += terms[c]
