"""The density of many psychometric curves whose parameters are sums of entries of x, [entry, chain].

`psychometric/_engine/pooled.py` is the caller. At a stimulus s, a curve's chance of a success is

    P = floor + scale · F(z)        z = middle + (s − midpoint) / exp(log scale)

where F(middle) = ½, and the floor and scale come from the guess and lapse rates (`simd/lapses.h`). With an
overdispersion η, counts are beta-binomial with concentration 1 / η² − 1. The entries' priors are those in
`psychometric/_engine/model.py`, and an entry that has none here is an effect of a hierarchy.
"""

import numpy as np

from libc.math cimport M_PI, exp, fmin, lgamma, log, log1p, sqrt
from libc.string cimport memset

from cuewise._ext.density cimport CHAINS, Density, Precision
from cuewise._ext.kernels cimport (
    BY_LAPSE, LAPSE_FLOOR, LAPSE_SCALE, MOST_DOUBLES, WITH_LAPSES, Cells, CurveShape, Kernels, Rates, SHAPE_logistic,
    SHAPE_normal, cw_kernels,
)

from cuewise._ext.psychometric import SHAPES

# A curve's parameters. The last three are logits.
cdef enum:
    MIDPOINT
    LOG_SCALE
    GUESS
    LAPSE
    OVERDISPERSION
    N_PARAMETERS


cdef inline double digamma(double x) noexcept nogil:
    """Give ψ(x) = d log Γ / dx, by ψ(x) = ψ(x + 1) − 1 / x until x is large enough for the asymptotic series."""
    cdef double total = 0, square
    while x < 8:
        total, x = total - 1 / x, x + 1
    square = 1 / (x * x)
    return total + log(x) - 0.5 / x - square * (1. / 12 - square * (1. / 120 - square / 252))


cdef class CurvesDensity(Density):
    """The energy of all the curves, and its gradient by the `size` entries of x.

    `cells` is [stimulus, trials or successes; cell], and curve i owns `cells[:, starts[i]:starts[i + 1]]`. Its
    parameters are `base[i]` plus the entries of x that `sources[i]`, [parameter, source], lists, where −1 is none. Each
    row of `priors` holds an entry, the parameter whose prior it has, and three constants.
    """

    cdef const Kernels *kernels
    cdef CurveShape shape
    cdef double middle, width  # of F itself, in units of z
    cdef bint is_signed  # whether there is no guessing, so that lapses fall on both responses alike
    cdef bint has_lapse_bias  # whether the guess rate is instead the share of lapses that count as successes
    cdef const double[:, ::1] cells, base, priors
    cdef const Py_ssize_t[::1] starts
    cdef const Py_ssize_t[:, :, ::1] sources
    cdef double[:, ::1] kept  # [z, F or 1 − F; cell of one curve], padded for the kernel

    def __cinit__(self, model, size, cells, starts, base, sources, priors):
        self.kernels = cw_kernels()
        self.shape = SHAPES[model.shape]
        self.is_signed = model.guess == 0
        self.has_lapse_bias = model.lapse_bias
        self.middle = model.function.middle
        self.width = model.function.width
        self.cells = cells
        self.starts = starts
        self.base = base
        self.sources = sources
        self.priors = priors
        self.size = size
        self.work = 400.0 * cells.shape[1]
        self.kept = np.zeros((3, np.diff(starts).max() + MOST_DOUBLES))

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil:
        cdef Py_ssize_t c, p
        cdef double energy
        if gradient_out:
            memset(gradient_out, 0, self.size * CHAINS * sizeof(double))
        for p in range(n_points):
            for c in range(CHAINS):
                energy = self._chain(theta + p * self.size * CHAINS + c, gradient_out + c if gradient_out else NULL)
                if energy_out:
                    energy_out[p * CHAINS + c] = energy
        return 0

    cdef double _chain(self, const double *x, double *gradient) noexcept nogil:
        """Return one chain's energy, and add to its gradient unless that is NULL. Its entries are CHAINS apart."""
        cdef double values[N_PARAMETERS]
        cdef double slopes[N_PARAMETERS]
        cdef double energy = 0, slope
        cdef Py_ssize_t i, j, k, entry
        for i in range(self.base.shape[0]):
            for j in range(N_PARAMETERS):
                values[j], slopes[j] = self.base[i, j], 0
                for k in range(self.sources.shape[2]):
                    values[j] += x[self.sources[i, j, k] * CHAINS] if self.sources[i, j, k] >= 0 else 0
            energy += self._curve(self.starts[i], self.starts[i + 1] - self.starts[i], values, slopes)
            for j in range(N_PARAMETERS if gradient else 0):
                for k in range(self.sources.shape[2]):
                    if self.sources[i, j, k] >= 0:
                        gradient[self.sources[i, j, k] * CHAINS] += slopes[j]
        for i in range(self.priors.shape[0]):
            entry = <Py_ssize_t>self.priors[i, 0] * CHAINS
            energy += self._prior(x[entry], &self.priors[i, 1], &slope)
            if gradient:
                gradient[entry] += slope
        return energy

    cdef double _prior(self, double x, const double *row, double *slope) noexcept nogil:
        """Return the energy of one entry's prior, and set its `slope`. `row` is the parameter and its three constants.

        Up to a constant factor, the densities are

            a midpoint     1 / (1 + x⁴)
            a log scale    √W / (1 + (row[1] / W)² + (W / row[2])³), for the curve's width W = width · exp(x)
            a rate         r^row[1] (1 − r)^row[2], for r = expit(x + row[3])

        So the constants are a scale's finest and widest widths, or a rate's Beta parameters and its base.
        """
        cdef double narrow, wide, rate
        if row[0] == MIDPOINT:
            slope[0] = 4 * x**3 / (1 + x**4)
            return log1p(x**4)
        if row[0] == LOG_SCALE:
            narrow, wide = (row[1] / (self.width * exp(x))) ** 2, (self.width * exp(x) / row[2]) ** 3
            slope[0] = (3 * wide - 2 * narrow) / (1 + narrow + wide) - 0.5
            return log1p(narrow + wide) - x / 2
        rate = 1 / (1 + exp(-x - row[3]))
        slope[0] = (row[1] + row[2]) * rate - row[1]
        return -row[1] * log(rate) - row[2] * log1p(-rate)

    cdef double _curve(self, Py_ssize_t first, Py_ssize_t n, const double *values, double *slopes) noexcept nogil:
        """Return the energy of the `n` cells from `first` on, at the parameters `values`.

        `slopes` comes as zeros, and gets the energy's slope by each parameter. Those follow by the chain rule from
        `by_p`, the slope by a cell's P. A rate r has the slope r (1 − r) by its logit.
        """
        cdef double fitted_guess = 1 / (1 + exp(-values[GUESS]))
        cdef double guess = 0 if self.has_lapse_bias else fitted_guess
        cdef double lapse = 1 / (1 + exp(-values[LAPSE]))
        cdef double eta = 1 / (1 + exp(-values[OVERDISPERSION]))
        cdef double inverse = exp(-values[LOG_SCALE])
        cdef double rate = fitted_guess if self.has_lapse_bias else 0.5 * self.is_signed
        cdef double concentration = 1 / (eta * eta + 1e-9) - 1
        cdef Rates rates = Rates(
            LAPSE_FLOOR(guess, rate, lapse), LAPSE_FLOOR(0, 1 - guess - rate, lapse), LAPSE_SCALE(1 - guess, lapse), 0
        )
        cdef Cells cells = Cells(self.shape, n, &self.cells[1, first], &self.cells[2, first])
        cdef double *z = &self.kept[0, 0]
        cdef double *below = &self.kept[1, 0]
        cdef double *above = &self.kept[2, 0]
        cdef double energy, p, q, hits, misses, by_p, by_z, p_by_guess, up, down
        cdef Py_ssize_t i
        for i in range(n):
            z[i] = self.middle + (self.cells[0, first + i] - values[MIDPOINT]) * inverse
        energy = -self.kernels.curve_at(&cells, &rates, z, below, above)
        for i in range(n):
            hits, misses = cells.successes[i], cells.trials[i] - cells.successes[i]
            p = WITH_LAPSES(rates.floor, rates.scale, below[i]) + 1e-300
            q = WITH_LAPSES(rates.other_floor, rates.scale, above[i]) + 1e-300
            by_p = misses / q - hits / p
            if eta > 0 and hits + misses > 1:  # put the beta-binomial in the binomial's place
                energy += hits * log(p) + misses * log(q) + _log_rising(concentration, hits + misses)
                energy -= _log_rising(concentration * p, hits) + _log_rising(concentration * q, misses)
                up, down = _rising_slope(concentration * p, hits), _rising_slope(concentration * q, misses)
                by_p = concentration * (down - up)
                slopes[OVERDISPERSION] += p * up + q * down - _rising_slope(concentration, hits + misses)
            by_z = by_p * rates.scale * self._density(z[i], below[i], above[i])
            slopes[MIDPOINT] -= by_z * inverse
            slopes[LOG_SCALE] -= by_z * (z[i] - self.middle)
            p_by_guess = lapse if self.has_lapse_bias else 1 - (1 - lapse) * below[i]
            slopes[GUESS] += by_p * p_by_guess * fitted_guess * (1 - fitted_guess)
            slopes[LAPSE] += by_p * BY_LAPSE(rate, 1 - guess, below[i]) * lapse * (1 - lapse)
        # So far this is the log likelihood's slope by the concentration c, and dc / d logit η = −2 (1 − η) η² (c + 1)².
        slopes[OVERDISPERSION] *= 2 * (1 - eta) * (eta * (concentration + 1)) ** 2
        return energy

    cdef inline double _density(self, double z, double below, double above) noexcept nogil:
        """Give dF / dz, where `below` is F and `above` is 1 − F."""
        if self.shape == SHAPE_normal:
            return exp(-z * z / 2) / sqrt(2 * M_PI)
        return below * above if self.shape == SHAPE_logistic else exp(fmin(z, 6.5)) * above


cdef inline double _log_rising(double a, double k) noexcept nogil:
    """Give the logarithm of a (a + 1) … (a + k − 1). `_rising_slope` is its slope by a."""
    return lgamma(a + k) - lgamma(a)


cdef inline double _rising_slope(double a, double k) noexcept nogil:
    return digamma(a + k) - digamma(a)
