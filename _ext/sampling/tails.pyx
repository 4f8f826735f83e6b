"""The tails of importance ratios, for leave-one-out."""

import numpy as np

from libc.math cimport INFINITY


def gather_below(const double[:, ::1] values, const double[::1] limits, double[:, ::1] low_out, double[::1] rest_out):
    """Copy each row's values below its limit, then infinities, and sum the reciprocals of the others.

    `low_out` has one column more than `values`. Give the most values that any row had below its limit.
    """
    cdef Py_ssize_t row, i, count, most = 0, n = values.shape[1]
    cdef double total, limit, value
    cdef Py_ssize_t[::1] counts = np.empty(values.shape[0], np.intp)
    with nogil:
        for row in range(values.shape[0]):
            count, total, limit = 0, 0, limits[row]
            for i in range(n):
                value = values[row, i]
                low_out[row, count] = value
                count += value < limit
                total += (value >= limit) / value
            counts[row], rest_out[row], most = count, total, max(most, count)
        for row in range(values.shape[0]):
            for i in range(counts[row], most):
                low_out[row, i] = INFINITY
    return most
