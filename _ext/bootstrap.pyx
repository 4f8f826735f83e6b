"""The trimmed variance, uncorrected, and its distribution. One sample is held at a time.

An infinite cutoff trims nothing. `sample` is scratch space, and its length is the sample size.
"""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint32_t

from cuewise._ext.kernels cimport Kernels, Stream, cw_kernels


def trimmed_variance(const double[::1] x, double cutoff):
    """Return the sample variance of the values with |z| < cutoff, and their count."""
    cdef const Kernels *kernels = cw_kernels()
    cdef ptrdiff_t n_kept
    cdef double variance
    with nogil:
        variance = kernels.trimmed_variance(x.shape[0], &x[0], cutoff, &n_kept)
    return variance, n_kept


def resample(Stream[::1] stream, const double[::1] pool, double cutoff, double[::1] sample, double[::1] out):
    """Fill `out` with trimmed variances of samples drawn from `pool` with replacement."""
    cdef const Kernels *kernels = cw_kernels()
    cdef ptrdiff_t i, n_kept
    with nogil:
        for i in range(out.shape[0]):
            kernels.resample(&stream[0], <uint32_t>pool.shape[0], &pool[0], sample.shape[0], &sample[0])
            out[i] = kernels.trimmed_variance(sample.shape[0], &sample[0], cutoff, &n_kept)


def simulate(Stream[::1] stream, double cutoff, double[::1] sample, double[::1] out):
    """Fill `out` with trimmed variances of standard normal samples."""
    cdef const Kernels *kernels = cw_kernels()
    cdef ptrdiff_t i, n_kept
    with nogil:
        for i in range(out.shape[0]):
            kernels.normal(&stream[0], sample.shape[0], &sample[0])
            out[i] = kernels.trimmed_variance(sample.shape[0], &sample[0], cutoff, &n_kept)
