"""Hamiltonian Monte Carlo for four chains at once, in coordinates u where θ = centre + factor · u.

In u the posterior is close to a standard normal, whose dynamics are a rotation of (u, momentum). The integrator
rotates exactly and kicks only with the remainder of the force (Casas, Sanz-Serna & Shaw 2022).

Kicks use single-precision gradients. A kick that depends on position alone is reversible and keeps volume
whatever its error, and the accept step uses the energy in double precision, so the posterior is sampled exactly.
"""

import numpy as np

from libc.math cimport INFINITY, cos, exp, isfinite, sin

from cuewise._ext.kernels cimport CHAINS, PANEL, Kernels, Stream
from cuewise._ext.posterior cimport Posterior

# Along a rotation, a wrong mean, a wrong scale and a skew add forces that oscillate at frequencies 1, 2 and 3.
# Each kick is the integral over its step of a force at the middle one, which halves the rejections of long steps.
cdef double FREQUENCY = 2


cdef class Dynamics:
    """`factor` is upper triangular."""

    cdef Posterior posterior
    cdef const Kernels *kernels
    cdef Py_ssize_t size
    cdef const double[::1] centre
    cdef const double[:, :, ::1] factor, transposed
    cdef double[:, ::1] u, momentum, theta, gradient, force

    def __cinit__(self, Posterior posterior not None, centre, factor):
        self.posterior, self.kernels, self.size = posterior, posterior.kernels, posterior.size
        self.centre = centre
        self.factor, self.transposed = _panels(factor), _panels(factor.T)
        self.u, self.momentum, self.theta, self.gradient, self.force = np.empty((5, self.size + PANEL, CHAINS))

    def advance(
        self,
        Stream[::1] stream,
        double[:, ::1] position,
        const int[::1] n_steps,
        double shortest,
        double longest,
        double[:, :, :] draws_out,
        double[:, :] errors_out,
        double[:, :, :] gradients_out=None,
    ):
        """Move `position`, [entry][chain], in place. Each iteration has its own `n_steps`, and a
        trajectory that lasts from `shortest` to `longest`.

        Outputs are [chain][iteration][entry], or [chain][iteration] for the errors in each proposal's total
        energy. The gradients, which the warm-up learns from, are those at the draws.
        """
        cdef double energy[CHAINS]
        cdef double errors[CHAINS]
        cdef Py_ssize_t iteration, c, j
        with nogil:
            self._energy(&position[0, 0], energy)
            for iteration in range(draws_out.shape[1]):
                self._transition(&stream[0], &position[0, 0], energy, n_steps[iteration], shortest, longest, errors)
                for c in range(CHAINS):
                    errors_out[c, iteration] = errors[c]
                    for j in range(self.size):
                        draws_out[c, iteration, j] = position[j, c]
                if gradients_out is not None:
                    self._gradient(&position[0, 0])
                    for c in range(CHAINS):
                        for j in range(self.size):
                            gradients_out[c, iteration, j] = self.force[j, c]

    cdef int _transition(
        self, Stream *stream, double *position, double *energy, int n_steps, double shortest, double longest,
        double *errors_out,
    ) except -1 nogil:
        cdef double *u = &self.u[0, 0]
        cdef double *p = &self.momentum[0, 0]
        cdef double uniform[2 * CHAINS]
        cdef double step[CHAINS]
        cdef double proposed[CHAINS]
        cdef Py_ssize_t c, j, n_values = self.size * CHAINS

        self.kernels.normal(stream, n_values, p)
        self.kernels.uniform(stream, 2 * CHAINS, uniform)
        for c in range(CHAINS):
            step[c] = (shortest + (longest - shortest) * uniform[c]) / max(n_steps, 1)
            errors_out[c] = -energy[c] - _kinetic(self.size, p, c)
        for j in range(n_values):
            u[j] = position[j]

        self._integrate(n_steps, step)

        self._energy(u, proposed)
        for c in range(CHAINS):
            errors_out[c] += proposed[c] + _kinetic(self.size, p, c)
            if not isfinite(errors_out[c]):
                errors_out[c] = INFINITY
            if uniform[CHAINS + c] < exp(-errors_out[c]):
                energy[c] = proposed[c]
                for j in range(self.size):
                    position[j * CHAINS + c] = u[j * CHAINS + c]
        return 0

    cdef int _integrate(self, int n_steps, const double *step) except -1 nogil:
        """Each step is half a rotation, a kick, and half a rotation. Zero steps are one whole rotation."""
        cdef double *u = &self.u[0, 0]
        cdef double *p = &self.momentum[0, 0]
        cdef const double *force = &self.force[0, 0]
        cdef double sine[CHAINS]
        cdef double cosine[CHAINS]
        cdef double kick[CHAINS]
        cdef Py_ssize_t _, c, j
        for c in range(CHAINS):
            sine[c], cosine[c] = sin(step[c] / 2), cos(step[c] / 2)
            kick[c] = 2 * sin(FREQUENCY * step[c] / 2) / FREQUENCY
        for _ in range(0 if n_steps else 2):
            _rotate(self.size, sine, cosine, u, p)
        for _ in range(n_steps):
            _rotate(self.size, sine, cosine, u, p)
            self._gradient(u)
            for j in range(self.size):
                for c in range(CHAINS):
                    p[j * CHAINS + c] -= kick[c] * (force[j * CHAINS + c] - u[j * CHAINS + c])
            _rotate(self.size, sine, cosine, u, p)
        return 0

    cdef void _locate(self, const double *u) noexcept nogil:
        cdef double *theta = &self.theta[0, 0]
        cdef Py_ssize_t c, j
        self.kernels.triangular_product(self.size, &self.factor[0, 0, 0], True, u, theta)
        for j in range(self.size):
            for c in range(CHAINS):
                theta[j * CHAINS + c] += self.centre[j]

    cdef int _energy(self, const double *u, double *out) except -1 nogil:
        self._locate(u)
        return self.posterior.evaluate(&self.theta[0, 0], out, NULL)

    cdef int _gradient(self, const double *u) except -1 nogil:
        self._locate(u)
        self.posterior.evaluate(&self.theta[0, 0], NULL, &self.gradient[0, 0])
        self.kernels.triangular_product(
            self.size, &self.transposed[0, 0, 0], False, &self.gradient[0, 0], &self.force[0, 0]
        )
        return 0


cdef _panels(matrix):
    size = matrix.shape[0]
    padded = np.concatenate([matrix, np.zeros((-size % PANEL, size))])
    return padded.reshape(-1, PANEL, size).transpose(0, 2, 1).copy()


cdef inline void _rotate(
    Py_ssize_t size, const double *sine, const double *cosine, double *u, double *p
) noexcept nogil:
    cdef Py_ssize_t c, i, j
    for j in range(size):
        for c in range(CHAINS):
            i = j * CHAINS + c
            u[i], p[i] = cosine[c] * u[i] + sine[c] * p[i], cosine[c] * p[i] - sine[c] * u[i]


cdef inline double _kinetic(Py_ssize_t size, const double *p, Py_ssize_t chain) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(size):
        total += p[j * CHAINS + chain] * p[j * CHAINS + chain]
    return total / 2
