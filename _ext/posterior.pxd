from cuewise._ext.kernels cimport Kernels, Point, Rows, Team


cdef class Posterior:
    cdef readonly Py_ssize_t size, n_shares
    cdef Py_ssize_t n_coef
    cdef const Kernels *kernels
    cdef Rows likelihood, prior
    cdef object arrays
    cdef double fixed_lapse, lapse_a, lapse_b, work_per_pass, work_unchecked
    cdef bint exact
    cdef Point point
    cdef Team team
    cdef float[::1] coef_float
    cdef double[::1] scratch
    cdef double[:, ::1] sums

    cdef int evaluate(self, const double *theta, double *energy_out, double *gradient_out) except -1 nogil
    cdef void _take_shares(self, double *scratch) noexcept nogil
    cdef object _new_scratch(self)
