# What models/margins.pyx sees of `Scales`. hierarchy.pyx describes the table and the methods.

from libc.stdint cimport int32_t

from cuewise._ext.kernels cimport Kernels, LocalScales


cdef class Scales:
    cdef const Kernels *kernels

    # These are [SD].
    cdef const int32_t[::1] at  # the place in θ of its t, which its correlations follow
    cdef const int32_t[::1] slot  # the place in the table of its row's diagonal entry
    cdef const int32_t[::1] n_before  # the earlier terms that it is correlated with
    cdef const int32_t[::1] n_terms  # in its family
    cdef const double[::1] prior, inverse_df, ceiling, wall  # as in `Family` of `_sampling/families.py`
    cdef const double[::1] unit

    cdef Py_ssize_t heavy  # which SD is the horseshoe's global scale, or −1
    cdef Py_ssize_t local_at, local_slot  # where its local scales start, in θ and in the table
    cdef LocalScales local

    # These are [slot, chain].
    cdef double[:, ::1] table
    cdef double[:, ::1] by_table  # the energy's slopes by the table, which the owner fills
    cdef double[:, ::1] lever, bend  # what `_fill_row` keeps for `add_slopes`

    cdef double[:, ::1] work  # holds the arrays of `local`

    cdef void fill(self, const double *theta, double *energy) noexcept nogil
    cdef double _fill_row(self, Py_ssize_t i, Py_ssize_t c, const double *theta, bint with_energy) noexcept nogil
    cdef void add_slopes(self, double *gradient) noexcept nogil
