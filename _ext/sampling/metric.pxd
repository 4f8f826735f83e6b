# What other Cython modules see of `Metric`. metric.pyx describes its methods.

cdef class Metric:
    cdef Py_ssize_t padding  # entries past the last that an output must have room for

    cdef void locate(self, const double *u, double *theta_out) noexcept nogil
    cdef void pull_back(self, const double *gradient, double *force_out) noexcept nogil
    cdef void locate_roughly(self, const double *u, double *theta_out) noexcept nogil
    cdef void pull_back_roughly(self, const double *gradient, double *force_out) noexcept nogil
