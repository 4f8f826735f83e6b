from libc.stdint cimport int32_t

from cuewise._ext.kernels cimport Kernels, LocalScales


cdef class Scales:
    cdef const Kernels *kernels
    cdef const int32_t[::1] at, slot, n_before, n_terms
    cdef const double[::1] prior, inverse_df, ceiling, wall, unit
    cdef Py_ssize_t heavy, local_at, local_slot
    cdef LocalScales local
    cdef double[:, ::1] table, by_table, lever, bend, work

    cdef void fill(self, const double *theta, double *energy) noexcept nogil
    cdef double _fill_row(self, Py_ssize_t i, Py_ssize_t c, const double *theta, bint with_energy) noexcept nogil
    cdef void add_slopes(self, double *gradient) noexcept nogil
