from cuewise._ext.kernels cimport Kernels, Point, Request, Rows, Team

cdef enum:
    MAX_POINTS = 16  # in one pass

cdef enum Precision:
    ROUGH  # single precision
    CLOSE  # double precision on data rounded to single, which halves what is read
    EXACT


cdef class Posterior:
    cdef readonly Py_ssize_t size, n_shares
    cdef readonly double work
    cdef Py_ssize_t n_coef, n_sums
    cdef const Kernels *kernels
    cdef Rows likelihood, prior
    cdef object arrays
    cdef double fixed_lapse, lapse_a, lapse_b, work_unchecked
    cdef const double[::1] column_norms
    cdef double offset_norm, total_weight
    cdef Precision precision
    cdef Point exact_points[MAX_POINTS]
    cdef Point rough_points[MAX_POINTS]
    cdef Request of_likelihood, of_prior
    cdef Team team
    cdef float[:, ::1] rough_coef
    cdef double[::1] scratch
    cdef double[:, ::1] sums

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil
    cdef double slack(self, const double *theta, Py_ssize_t chain, double energy, Precision precision) noexcept nogil
    cdef void _request(self, const double *theta, int n_points, bint with_gradient) noexcept nogil
    cdef int _pass(self) except -1 nogil
    cdef void _take_shares(self, double *scratch) noexcept nogil
    cdef object _new_scratch(self)
