from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint32_t, uint64_t


cdef extern from "kernels.h" nogil:
    ctypedef uint64_t Stream

    ctypedef struct Kernels:
        const char *name
        void uniform(Stream *, ptrdiff_t n, double *out) nogil
        void normal(Stream *, ptrdiff_t n, double *out) nogil
        void truncated_logistic(Stream *, ptrdiff_t n, const double *loc, const uint8_t *positive, double *out) nogil
        int mixing_variance(Stream *, ptrdiff_t n, const double *residual, double *out) nogil
        int kolmogorov_smirnov(Stream *, ptrdiff_t n, double *out) nogil
        double trimmed_variance(ptrdiff_t n, const double *x, double cutoff, ptrdiff_t *n_kept_out) nogil
        void resample(Stream *, uint32_t n_pool, const double *pool, ptrdiff_t n, double *out) nogil

    const Kernels *cw_kernels()
