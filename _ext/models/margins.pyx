"""The posterior of the linear predictors η, under a ridge prior with more weights than rows.

`logistic/_model/margins.py` is the caller. θ is [entry, chain]: the standardised centre if there is an intercept, the
parameter of the prior's scale τ, and a u for each of the n rows. `simd/regression/margins.h` has the map from u to η.

Given the centre, η is Gaussian with precision R'R / τ². The intercept is η's weighted mean. So the energy is

    |R (η − centre)|² / 2τ² + n log τ + precision · (intercept − its prior mean)² / 2

plus those of the likelihood and of τ's prior, less the maps' log Jacobians. A name that ends in `by_tau` is a slope by
log τ.
"""

import numpy as np

from libc.math cimport log, sqrt
from libc.string cimport memset

from cuewise._ext.density cimport CHAINS, ROUGH, Density, Precision
from cuewise._ext.hierarchy cimport Scales
from cuewise._ext.kernels cimport PANEL, Kernels, Margins, TermKind, cw_kernels, term_named
from cuewise._ext.metric cimport Metric


# The intercept's prior, which has a `mean` and a `precision`, and a Gaussian for what the data say of it. That one's
# mean is base · √(1 + growth · τ²), and its variance is least + spread · τ².
cdef struct Intercept:
    double mean, precision, base, growth, least, spread


cdef class MarginsDensity(Density):
    """`rows` is [sign, weight or size; row], and `root` multiplies by R.

    `intercept` is a dict of the fields of `Intercept`. `layout` and `unit` are those of the `Scales` that gives τ.
    """

    cdef const Kernels *kernels
    cdef Scales scales
    cdef Metric root
    cdef Margins map
    cdef Py_ssize_t u_at  # where the u's start in θ: at 2 if there is a centre, and otherwise at 1
    cdef Intercept intercept
    cdef double total_weight
    cdef double centre[CHAINS]
    cdef double centre_sd[CHAINS]
    cdef double centre_by_tau[CHAINS]
    cdef double sd_by_tau[CHAINS]  # d log centre_sd / d log τ
    cdef const double[:, ::1] rows
    cdef double[:, :, ::1] kept  # [output of `map`, row, chain], of which the first is η
    cdef double[:, ::1] gaps, whitened  # [row, chain]: η − centre, and R times that

    def __cinit__(self, str link, double width, rows, Metric root not None, intercept, layout, unit):
        cdef Py_ssize_t n = rows.shape[1]
        self.kernels = cw_kernels()
        self.scales = Scales(layout, unit)
        self.root = root
        self.rows = rows
        self.intercept = intercept
        self.size = layout.size
        self.u_at = layout.u_at
        self.work = n * (n + 150.0)
        self.total_weight = rows[1].sum()
        self.kept = np.empty((7, n, CHAINS))
        self.gaps, self.whitened = np.empty((2, n + PANEL, CHAINS))
        self.map = Margins(
            <TermKind>term_named(link.encode()), n, width, &self.rows[0, 0], &self.rows[1, 0], &self.rows[2, 0],
            &self.kept[0, 0, 0], &self.kept[1, 0, 0], &self.kept[2, 0, 0], &self.kept[3, 0, 0], &self.kept[4, 0, 0],
            &self.kept[5, 0, 0], &self.kept[6, 0, 0],
        )

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil:
        cdef Py_ssize_t p
        cdef double *energy
        if energy_out:
            memset(energy_out, 0, n_points * CHAINS * sizeof(double))
        for p in range(n_points):
            energy = energy_out + p * CHAINS if energy_out else NULL
            self._at(theta + p * self.size * CHAINS, energy, gradient_out, precision == ROUGH and not energy_out)
        return 0

    cdef void _locate(self, const double *theta, double *energy) noexcept nogil:
        """Set τ, the centre and η from one point θ. Add the energy of τ's prior and the likelihood, with the Jacobians.

        The centre is mean + SD · θ[0], under the product of the two Gaussians of `Intercept`. `told` is the precision
        of the data's one, and `stretch` is √(1 + growth · τ²).
        """
        cdef Intercept b = self.intercept
        cdef double square, told, told_by_tau, stretch, variance, mean
        cdef Py_ssize_t c
        self.scales.fill(theta, energy)
        for c in range(CHAINS if self.u_at > 1 else 0):
            square = self.scales.table[0, c] ** 2
            told, stretch = 1 / (b.least + b.spread * square), sqrt(1 + b.growth * square)
            told_by_tau, variance = -2 * b.spread * square * told * told, 1 / (b.precision + told)
            mean = variance * (b.precision * b.mean + told * b.base * stretch)
            self.centre_sd[c], self.sd_by_tau[c] = sqrt(variance), -told_by_tau * variance / 2
            self.centre[c] = mean + self.centre_sd[c] * theta[c]
            self.centre_by_tau[c] = (self.centre[c] - mean) * self.sd_by_tau[c] + variance * (
                told * b.base * b.growth * square / stretch + (b.base * stretch - mean) * told_by_tau
            )
            if energy:
                energy[c] -= log(self.centre_sd[c])
        self.kernels.margins(&self.map, &self.scales.table[0, 0], self.centre, theta + self.u_at * CHAINS, energy)

    cdef void _at(self, const double *theta, double *energy, double *gradient, bint is_rough) noexcept nogil:
        """Add one point's energy, [chain], and fill its gradient, [entry, chain]. Either may be NULL."""
        cdef const Margins *m = &self.map
        cdef const double *centre = self.centre
        cdef const double *tau = &self.scales.table[0, 0]
        cdef double *gaps = &self.gaps[0, 0]
        cdef double *whitened = &self.whitened[0, 0]
        cdef double excess[CHAINS]  # the intercept less its prior mean, and later its prior's slope per unit of weight
        cdef double squares[CHAINS]  # |R (η − centre)|² / τ²
        cdef double inverse[CHAINS]  # 1 / τ²
        cdef double by_tau[CHAINS]
        cdef double by_centre[CHAINS]
        cdef double slope
        cdef Py_ssize_t at, c, i
        self._locate(theta, energy)
        for c in range(CHAINS):
            excess[c], squares[c], inverse[c] = 0, 0, 1 / (tau[c] * tau[c])
        for i in range(m.n_rows):
            for c in range(CHAINS):
                gaps[i * CHAINS + c] = m.eta[i * CHAINS + c] - centre[c]
                excess[c] += m.weight[i] * m.eta[i * CHAINS + c]
        if is_rough:
            self.root.locate_roughly(gaps, whitened)
        else:
            self.root.locate(gaps, whitened)
        for i in range(m.n_rows):
            for c in range(CHAINS):
                squares[c] += whitened[i * CHAINS + c] * whitened[i * CHAINS + c] * inverse[c]
        for c in range(CHAINS):
            excess[c] = excess[c] / self.total_weight - self.intercept.mean
            if energy:
                energy[c] += (squares[c] + self.intercept.precision * excess[c] ** 2) / 2 + m.n_rows * log(tau[c])
            excess[c] *= self.intercept.precision / self.total_weight
            by_tau[c], by_centre[c] = m.n_rows - squares[c], 0
        if not gradient:
            return

        # `gaps` becomes R'R (η − centre). Then `slope` is the whole energy's by one η, and the chain rule carries it to
        # u, τ and the centre.
        if is_rough:
            self.root.pull_back_roughly(whitened, gaps)
        else:
            self.root.pull_back(whitened, gaps)
        for i in range(m.n_rows):
            for c in range(CHAINS):
                at = i * CHAINS + c
                slope = m.pull[at] + gaps[at] * inverse[c] + excess[c] * m.weight[i]
                gradient[self.u_at * CHAINS + at] = slope * m.by_u[at] - m.volume_by_u[at]
                by_tau[c] += slope * m.by_tau[at] - m.volume_by_tau[at]
                by_centre[c] += slope * m.by_centre[at] - gaps[at] * inverse[c]
        for c in range(CHAINS):
            by_tau[c] += by_centre[c] * self.centre_by_tau[c] - self.sd_by_tau[c]
            gradient[c], self.scales.by_table[0, c] = by_centre[c] * self.centre_sd[c], by_tau[c] / tau[c]
        self.scales.add_slopes(gradient)  # which, with no centre, takes the first entry

    def convert(self, const double[:, :, ::1] theta, double[:, :, ::1] eta_out, double[:, ::1] tau_out):
        """From `theta`, [point, entry, chain], fill `eta_out`, [point, row, chain], and `tau_out`, [point, chain]."""
        cdef Py_ssize_t p
        for p in range(theta.shape[0]):
            self._locate(&theta[p, 0, 0], NULL)
            eta_out[p, :, :] = self.kept[0]
            tau_out[p, :] = self.scales.table[0]
