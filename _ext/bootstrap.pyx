"""The trimmed variance and its sampling distribution, for `_table/trimming.py`.

It is the sample variance of the values within `cutoff` SDs of the mean, not corrected for the trimming. An infinite
cutoff trims nothing. The kernels of `simd/random/trimmed.c` take SAMPLES samples side by side, as [group, value, sample
of the group]. Only a few groups are held at a time.
"""

import numpy as np

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from cuewise._ext.kernels cimport MAX_SAMPLES, SAMPLES, Kernels, Stream, cw_kernels

from cuewise._ext.memory import aligned_zeros

cdef enum:
    VALUES_AT_ONCE = 2048  # small samples are drawn together, which spreads the cost of starting to draw


def trimmed_variance(x, double cutoff):
    """Return the sample variance of the values with |z| < cutoff, and their count."""
    cdef const Kernels *kernels = cw_kernels()
    # The kernel takes no fewer than SAMPLES samples, so it is given copies of this one.
    cdef const double[::1] samples = np.repeat(x, SAMPLES)
    cdef double variance[SAMPLES]
    cdef double kept[SAMPLES]
    with nogil:
        kernels.trimmed_variances(SAMPLES, samples.shape[0] // SAMPLES, &samples[0], cutoff, variance, kept)
    return variance[0], <Py_ssize_t>kept[0]


def distribution(Stream[::1] stream, const double[::1] pool, Py_ssize_t n, double cutoff, double[::1] out):
    """Fill `out` with trimmed variances of `n` values: from `pool` with replacement, or if it is None, from N(0, 1)."""
    cdef const Kernels *kernels = cw_kernels()
    # The samples of one round: whole groups, as many as fit in VALUES_AT_ONCE, and at least one.
    cdef int n_samples = min(max(VALUES_AT_ONCE // (n * SAMPLES), 1) * SAMPLES, MAX_SAMPLES)
    cdef Py_ssize_t done = 0
    cdef Py_ssize_t n_values = n_samples * n
    cdef double[::1] values = aligned_zeros(n_values, np.float64)
    cdef double variance[MAX_SAMPLES]
    cdef double kept[MAX_SAMPLES]
    with nogil:
        while done < out.shape[0]:
            if pool is None:
                kernels.normal(&stream[0], n_values, &values[0])
            else:
                kernels.resample(&stream[0], <uint32_t>pool.shape[0], &pool[0], n_values, &values[0])
            kernels.trimmed_variances(n_samples, n, &values[0], cutoff, variance, kept)
            memcpy(&out[done], variance, min(n_samples, out.shape[0] - done) * sizeof(double))
            done += n_samples
