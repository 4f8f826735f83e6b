"""The Gibbs sampler of Holmes & Held (2006) for logistic regression, which `logistic/_model/gibbs.py` runs.

Each response is whether a latent z is positive, where

    z = offset + X w + N(0, λ)        w ~ N(0, precision⁻¹)

Each row has its own variance λ, whose distribution makes the noise logistic (`simd/random/variates.c`). Given z and λ,
this is a linear regression. A sweep draws w given z and λ, then z given w, and then λ given z and w.

X is [row, feature], with n rows and d features. It is held in column order, as BLAS reads it, which also makes the
loops over rows long enough to vectorise.
"""

import numpy as np

from libc.math cimport exp, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dcopy, ddot, dgemv, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from cuewise._ext.kernels cimport Kernels, Stream, cw_kernels

# BLAS takes every argument by address, so even a stride or a factor of 1 needs a variable.
cdef int ONE_STEP = 1
cdef double ONE = 1


cdef class Chain:
    """One chain. `stream`, `latent` (z) and `variance` (λ) are its state, and are advanced in place.

    `offset`, `positive`, `latent` and `variance` are [row], and `precision` is [feature, feature].
    """

    cdef const Kernels *kernels
    cdef int n, d
    cdef const double[::1, :] X
    cdef const double[:, ::1] precision
    cdef const double[::1] offset
    cdef const uint8_t[::1] positive
    cdef Stream[::1] stream
    cdef double[::1] latent, variance
    cdef double[::1] eta  # [row]: the linear predictors, and scratch at other times
    cdef double[::1] weight  # [row]: 1 / λ, the diagonal of W
    cdef double[::1] pull, anchor  # [feature]: L⁻¹ X'W z and L⁻¹ X'W offset
    cdef double[::1] noise  # [feature]
    cdef double[:, ::1] cholesky  # L, in column order
    cdef bint has_offset

    def __cinit__(self, X, offset, positive, precision, stream, latent, variance):
        self.kernels = cw_kernels()
        self.X = X
        self.offset = offset
        self.positive = positive
        self.precision = precision
        self.stream = stream
        self.latent = latent
        self.variance = variance
        self.n, self.d = X.shape
        self.has_offset = offset.any()
        self.eta, self.weight = np.empty((2, self.n))
        self.pull, self.anchor, self.noise = np.zeros((3, self.d))
        self.cholesky = np.empty((self.d, self.d))

    def advance(self, double[:, ::1] draws_out):
        """Run one sweep for each row of `draws_out`, [draw, feature], and write its weights there."""
        cdef Py_ssize_t sweep
        cdef int status = 0
        with nogil:
            for sweep in range(draws_out.shape[0]):
                # z is drawn with λ integrated out, so λ must follow z before w uses either.
                status = self._draw_weights(&draws_out[sweep, 0]) or self._draw_latents(&draws_out[sweep, 0])
                if status:
                    break
        if status:
            raise FloatingPointError(
                "The Gibbs sampler lost numerical precision. Use a narrower prior or standardised features."
            )

    cdef int _draw_weights(self, double *w) noexcept nogil:
        """Draw w given z and λ. Return 0, or LAPACK's status if the factorisation fails.

        With W = diag(1 / λ) and L L' = precision + X'WX, the draw is w = L'⁻¹ (L⁻¹ X'W (z − offset) + noise), where the
        noise is standard normal. First z is multiplied by a random `gain`. The stored z need not be, since it is drawn
        anew next.
        """
        cdef int j, status
        cdef double *cholesky = &self.cholesky[0, 0]
        cdef const double *variance = &self.variance[0]
        cdef double *weight = &self.weight[0]
        cdef double gain
        cdef Py_ssize_t i

        memcpy(cholesky, &self.precision[0, 0], <size_t>self.d * self.d * sizeof(double))
        for i in range(self.n):
            weight[i] = 1 / variance[i]
        self.kernels.add_gram(self.n, self.d, &self.X[0, 0], weight, cholesky)
        dpotrf("L", &self.d, cholesky, &self.d, &status)
        if status:
            return status

        cdef double spread = self._project(&self.latent[0], &self.pull[0])
        cdef double lean = self._project(&self.offset[0], &self.anchor[0]) if self.has_offset else 0
        gain = self._rescaling(spread, lean)

        self.kernels.normal(&self.stream[0], self.d, &self.noise[0])
        for j in range(self.d):
            w[j] = gain * self.pull[j] - self.anchor[j] + self.noise[j]
        dtrsv("L", "T", "N", &self.d, cholesky, &self.d, w, &ONE_STEP)
        return 0

    cdef double _project(self, const double *v, double *out) noexcept nogil:
        """Set out = L⁻¹ X'W v, and return z'Q v, where Q is the precision of z with w integrated out.

        By Woodbury's identity Q = W − WX (L L')⁻¹ X'W, so z'Q v = z'W v − pull · out. The call for v = z must therefore
        come first, since it sets `pull`.
        """
        cdef double zero = 0
        cdef double *weighted = &self.eta[0]
        _multiply(self.n, &self.weight[0], v, weighted)
        dgemv("T", &self.n, &self.d, &ONE, <double *>&self.X[0, 0], &self.n, weighted, &ONE_STEP, &zero, out, &ONE_STEP)
        dtrsv("L", "N", "N", &self.d, &self.cholesky[0, 0], &self.d, out, &ONE_STEP)
        return (
            ddot(&self.n, &self.latent[0], &ONE_STEP, weighted, &ONE_STEP)
            - ddot(&self.d, &self.pull[0], &ONE_STEP, out, &ONE_STEP)
        )

    cdef double _rescaling(self, double spread, double lean) noexcept nogil:
        """Draw a factor g for all of z, which leaves its signs alone and lets the length of w move quickly.

        The density of g is proportional to g^(n−1) exp(−spread g² / 2 + lean g), where `spread` is z'Q z and `lean` is
        z'Q offset. Without `lean`, which comes from a prior mean, g² is χ²(n) / spread. That draw is the proposal, and
        a Metropolis step allows for `lean`.
        """
        cdef double u, gain
        cdef double *normals = &self.eta[0]
        if not spread > 0:
            return 1
        self.kernels.normal(&self.stream[0], self.n, normals)
        self.kernels.uniform(&self.stream[0], 1, &u)
        gain = sqrt(ddot(&self.n, normals, &ONE_STEP, normals, &ONE_STEP) / spread)
        return gain if u < exp(lean * (gain - 1)) else 1

    cdef int _draw_latents(self, double *w) noexcept nogil:
        """Draw z given w, and then λ given the residuals z − η. Return 0, or −1 if a residual is NaN."""
        cdef double *eta = &self.eta[0]
        cdef Py_ssize_t i
        dcopy(&self.n, <double *>&self.offset[0], &ONE_STEP, eta, &ONE_STEP)
        dgemv("N", &self.n, &self.d, &ONE, <double *>&self.X[0, 0], &self.n, w, &ONE_STEP, &ONE, eta, &ONE_STEP)
        self.kernels.truncated_logistic(&self.stream[0], self.n, eta, &self.positive[0], &self.latent[0])
        for i in range(self.n):
            eta[i] = self.latent[i] - eta[i]
        return self.kernels.mixing_variance(&self.stream[0], self.n, eta, &self.variance[0])


cdef inline void _multiply(Py_ssize_t n, const double *a, const double *b, double *out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = a[i] * b[i]
