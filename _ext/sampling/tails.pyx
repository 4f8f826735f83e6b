"""The tails of importance ratios, for leave-one-out in `_sampling/loo.py`.

With p a row's likelihood at each draw, leaving the row out weights the draws by r ∝ 1 / p, and its expected log
predictive density (elpd) is log(Σ r p / Σ r). The largest ratios, which come from the lowest likelihoods, are first
smoothed by `simd/sampling/pareto.c`.
"""

import numpy as np

from libc.math cimport INFINITY, log

from cuewise._ext.kernels cimport Kernels, cw_kernels


def gather_below(
    const double[:, ::1] values, const double[::1] limits, double[:, ::1] low_out, double[:, ::1] sums_out
):
    """Copy each row's values below its limit, then infinities. Give the most values that any row had below it.

    `values` is [row, draw], and `low_out` has one column more. Only as many columns as the result are meaningful.
    `sums_out`, [row, 2], gets each row's total, and the sum of the reciprocals of the values that were not copied.
    """
    cdef const Kernels *kernels = cw_kernels()
    cdef Py_ssize_t row, i, most = 0
    cdef Py_ssize_t[::1] counts = np.empty(values.shape[0], np.intp)
    with nogil:
        for row in range(values.shape[0]):
            counts[row] = kernels.gather_below(
                values.shape[1], &values[row, 0], limits[row], &low_out[row, 0], &sums_out[row, 0]
            )
            most = max(most, counts[row])
        for row in range(values.shape[0]):
            for i in range(counts[row], most):
                low_out[row, i] = INFINITY
    return most


def smooth(const double[:, ::1] low, const double[::1] rest, Py_ssize_t n_draws, Py_ssize_t n_tail):
    """Give [elpd or Pareto k, row]. k is infinite where ties leave no tail to fit.

    `low`, [row, value], holds each row's lowest likelihoods, the first `n_tail` + 1 in rising order. `rest`, [row], is
    the sum of the reciprocals of the others among its `n_draws`. The `n_tail` largest ratios are smoothed.
    """
    cdef const Kernels *kernels = cw_kernels()
    # −log(1 − p), at the probabilities p of the tail's quantiles. The kernel reads up to eight values past the tail.
    cdef double[::1] depths = np.append(-np.log1p(-np.arange(0.5, n_tail) / n_tail), np.zeros(8))
    cdef double[::1] excess = np.zeros(n_tail + 8), scratch = np.empty(2 * n_tail + 100)
    cdef double[:, ::1] found = np.empty((2, low.shape[0]))
    cdef const double *lowest
    cdef double cutoff, ratio
    cdef double total, weighted  # Σ r and Σ r p
    cdef Py_ssize_t row, i
    with nogil:
        for row in range(low.shape[0]):
            # The importance ratios are taken over the largest, which is that of the least likelihood.
            lowest = &low[row, 0]
            cutoff = lowest[0] / lowest[n_tail]
            for i in range(n_tail):
                excess[i] = lowest[0] / lowest[n_tail - 1 - i] - cutoff
            found[1, row] = kernels.smooth_tail(n_tail, &depths[0], &excess[0], &scratch[0])
            # Outside the tail, a draw's ratio times its likelihood is exactly the least likelihood.
            total, weighted = lowest[0] * rest[row], (n_draws - n_tail) * lowest[0]
            for i in range(n_tail, low.shape[1]):
                total += lowest[0] / lowest[i]
            for i in range(n_tail):
                ratio = min(excess[i] + cutoff, 1)  # no smoothed ratio may pass the largest raw one
                total += ratio
                weighted += ratio * lowest[n_tail - 1 - i]
            found[0, row] = log(weighted / total)
    return np.asarray(found)
