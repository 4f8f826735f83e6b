"""The energy (negative log posterior) and its gradient, for four chains at once.

A parameter vector θ is [entry][chain]: the coefficients of each output, then the logit of the lapse rate
if that is fitted. The rows are cut into shares that depend on the data alone, and their sums are added in a
fixed order, so the result is the same for any number of threads.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, exp, fabs, log, log1p, sqrt
from libc.string cimport memcpy, memset

from cuewise._ext.kernels cimport (
    BLOCK, CHAINS, ENERGY, EXTRA_SUMS, LAPSE_SLOPE, LOGIT, NORMAL, STUDENT, TILE, PerRow, Request, Rows, cw_kernels,
    link_of, team_claim, team_dismiss, team_finish, team_is_dismissed, team_is_done, team_open, team_wait,
)

from cuewise._ext.memory import aligned_zeros

LAYOUT = CHAINS, TILE

# Work is counted in matrix entries, and a row's exponential costs about as much as ROW_WORK of them.
cdef enum:
    ROW_WORK = 8
    SHARE_WORK = 100_000
    MAX_SHARES = 64
    WORK_BETWEEN_SIGNAL_CHECKS = 100_000_000

cdef double ROUNDING = 6e-8  # the largest relative error of one operation in single precision


cdef const void *_address(array) except NULL:
    cdef const unsigned char[::1] memory = array.reshape(-1).view(np.uint8)
    return &memory[0]


cdef PerRow _per_row(vectors) except *:
    return PerRow(_address(vectors[0]), _address(vectors[1]), _address(vectors[2]))


cdef int _describe(Rows *out, rows, Py_ssize_t n_outputs) except -1:
    out.n_rows, out.n_columns, out.n_outputs = len(rows.weight), rows.high.shape[1], n_outputs
    out.high, out.low = <const float *>_address(rows.high), <const float *>_address(rows.low)
    out.in_float, out.in_double = _per_row(rows.in_float), _per_row(rows.in_double)
    return 0


cdef class Posterior:
    """`data` and `prior` are tiled rows."""

    def __cinit__(self, likelihood, data, prior):
        self.kernels = cw_kernels()
        self.arrays = data, prior
        _describe(&self.likelihood, data, likelihood.n_outputs)
        _describe(&self.prior, prior, likelihood.n_outputs)
        self.prior.term = STUDENT if prior.label.any() else NORMAL
        self.likelihood.term = link_of(likelihood)
        weight = data.weight
        self.likelihood.unit_weights = ((weight == 0) | (weight == 1)).all()
        self.likelihood.mixed = likelihood.is_mixed
        base, rate, self.likelihood.span = likelihood.mixture
        self.likelihood.base, self.likelihood.rate = base[:2], rate[:2]
        self.fixed_lapse = likelihood.lapse
        self.lapse_a, self.lapse_b = likelihood.lapse_prior or (0, 0)
        self.column_norms, self.offset_norm = data.column_norms, sqrt(weight @ data.offset**2)
        self.total_weight = weight.sum()

        self.n_coef = self.likelihood.n_columns * likelihood.n_outputs
        self.size = self.n_coef + likelihood.fits_lapse
        self.work = <double>(self.likelihood.n_rows + self.size) * (self.n_coef + ROW_WORK * likelihood.n_outputs)
        self.n_shares = 1
        while self.n_shares < MAX_SHARES and 2 * self.n_shares * SHARE_WORK <= self.work:
            self.n_shares *= 2
        self.team.n_shares = self.team.next = self.n_shares + 1  # the prior is the last share

        self.rough_coef = np.empty((MAX_POINTS, self.n_coef * CHAINS), np.float32)
        self.sums = np.empty((self.team.n_shares, (self.n_coef + MAX_POINTS * EXTRA_SUMS) * CHAINS))
        self.scratch = self._new_scratch()

    def energy(self, const double[:, ::1] theta, double[::1] energy_out, double[:, ::1] gradient_out=None):
        """Evaluate exactly."""
        with nogil:
            self.evaluate(&theta[0, 0], 1, EXACT, &energy_out[0], NULL if gradient_out is None else &gradient_out[0, 0])

    def gradient(self, const double[:, ::1] theta, double[:, ::1] gradient_out):
        """Evaluate the gradient roughly."""
        with nogil:
            self.evaluate(&theta[0, 0], 1, ROUGH, NULL, &gradient_out[0, 0])

    def estimate(self, const double[:, ::1] theta, bint close, double[::1] energy_out, double[::1] slack_out):
        """Evaluate the energy closely or roughly, and bound its error."""
        cdef Precision precision = CLOSE if close else ROUGH
        cdef Py_ssize_t c
        self.evaluate(&theta[0, 0], 1, precision, &energy_out[0], NULL)
        for c in range(CHAINS):
            slack_out[c] = self.slack(&theta[0, 0], c, energy_out[c], precision)

    def assist(self):
        """Compute shares of other threads' evaluations until dismissed."""
        cdef double[::1] scratch = self._new_scratch()
        cdef unsigned turns = 0
        with nogil:
            while not team_is_dismissed(&self.team):
                self._take_shares(&scratch[0])
                team_wait(turns)
                turns += 1

    def dismiss(self):
        team_dismiss(&self.team)

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil:
        """`theta` is [point][entry][chain]. Either output may be NULL, and a rough evaluation gives only one."""
        cdef Py_ssize_t c, p
        cdef double *extra = &self.sums[0, self.n_coef * CHAINS if gradient_out else 0]
        cdef double lapse

        self.precision = precision
        self._request(theta, n_points, gradient_out != NULL)
        self._pass()
        for p in range(n_points):
            # A Beta(a, b) prior on the rate is rate^a (1 − rate)^b on its logit.
            for c in range(CHAINS if self.size > self.n_coef else 0):
                lapse = self.exact_points[p].lapse[c]
                extra[ENERGY * CHAINS + c] -= self.lapse_a * log(lapse) + self.lapse_b * log1p(-lapse)
                extra[LAPSE_SLOPE * CHAINS + c] *= lapse * (1 - lapse)
                extra[LAPSE_SLOPE * CHAINS + c] += self.lapse_b * lapse - self.lapse_a * (1 - lapse)
            if energy_out:
                memcpy(energy_out + p * CHAINS, extra + ENERGY * CHAINS, CHAINS * sizeof(double))
            extra += EXTRA_SUMS * CHAINS
        if gradient_out:
            memcpy(gradient_out, &self.sums[0, 0], self.size * CHAINS * sizeof(double))
        return 0

    cdef double slack(self, const double *theta, Py_ssize_t chain, double energy, Precision precision) noexcept nogil:
        """Bound the error of an energy, in the worst case of rounding. Only the plain logistic model has estimates.

        Each η is off by some roundings of the sum of its terms' sizes: one if close, and n_coef + 3 if rough.
        Over the weighted rows, the norm of those sums is at most the sum of the terms' norms. The root of a row's loss
        has a slope under 0.32, so the root of the energy moves by less than 0.32 times the norm of η's errors. A rough
        energy also has the error of exp, log and a block's sums: in part relative, in part some roundings a trial.
        Underflow is left out, as too small to change a decision.
        """
        cdef double shift, reach = 0, rest = 0
        cdef Py_ssize_t j
        if precision == EXACT:
            return 0
        if self.likelihood.term != LOGIT or self.likelihood.mixed:
            return INFINITY
        for j in range(self.n_coef):
            reach += self.column_norms[j] * fabs(theta[j * CHAINS + chain])
        if precision == ROUGH:
            reach = (self.n_coef + 3) * (reach + self.offset_norm)
            rest = 1e-5 * energy + 4 * ROUNDING * self.total_weight
        shift = 0.32 * ROUNDING * reach
        return shift * (2 * sqrt(energy) + shift) + rest

    cdef void _request(self, const double *theta, int n_points, bint with_gradient) noexcept nogil:
        cdef Py_ssize_t c, i, p, n_values = self.n_coef * CHAINS
        cdef float *rough_coef
        for p in range(n_points):
            self.exact_points[p].coef = theta
            for c in range(CHAINS):
                self.exact_points[p].lapse[c] = (
                    1 / (1 + exp(-theta[n_values + c])) if self.size > self.n_coef else self.fixed_lapse
                )
            if self.precision == ROUGH:
                self.rough_points[p] = self.exact_points[p]
                self.rough_points[p].coef = rough_coef = &self.rough_coef[p, 0]
                for i in range(n_values):
                    rough_coef[i] = <float>theta[i]
            theta += self.size * CHAINS
        self.of_likelihood = Request(&self.exact_points[0], n_points, with_gradient, self.precision == CLOSE)
        if self.precision == ROUGH:
            self.of_likelihood.points = &self.rough_points[0]
        # The prior's energy is cheap, and is always exact.
        self.of_prior = self.of_likelihood if with_gradient else Request(&self.exact_points[0], n_points, False, False)
        self.n_sums = with_gradient * n_values + n_points * EXTRA_SUMS * CHAINS

    cdef int _pass(self) except -1 nogil:
        """Leave the total of all shares in the first one's sums."""
        cdef Py_ssize_t i, share
        cdef unsigned turns = 0
        cdef double *total = &self.sums[0, 0]
        cdef const double *part
        team_open(&self.team)
        self._take_shares(&self.scratch[0])
        while not team_is_done(&self.team):
            team_wait(turns)
            turns += 1
        for share in range(1, self.team.n_shares):
            part = &self.sums[share, 0]
            for i in range(self.n_sums):
                total[i] += part[i]

        # On large data one trajectory outlasts a user's patience, so Ctrl-C is heard here.
        self.work_unchecked += self.work * self.of_likelihood.n_points
        if self.work_unchecked > WORK_BETWEEN_SIGNAL_CHECKS:
            self.work_unchecked = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef void _take_shares(self, double *scratch) noexcept nogil:
        cdef Py_ssize_t begin, end, n_tiles = self.likelihood.n_rows // TILE
        cdef const Rows *rows
        cdef Request request
        cdef int share = team_claim(&self.team)
        while share >= 0:
            if share < self.n_shares:
                rows, request = &self.likelihood, self.of_likelihood
                begin = n_tiles * share // self.n_shares * TILE
                end = n_tiles * (share + 1) // self.n_shares * TILE
            else:
                rows, request, begin, end = &self.prior, self.of_prior, 0, self.prior.n_rows
            memset(&self.sums[share, 0], 0, self.n_sums * sizeof(double))
            if request.points == &self.rough_points[0]:
                self.kernels.pass_float(rows, begin, end, request, scratch, &self.sums[share, 0])
            else:
                self.kernels.pass_double(rows, begin, end, request, scratch, &self.sums[share, 0])
            team_finish(&self.team)
            share = team_claim(&self.team)

    cdef object _new_scratch(self):
        return aligned_zeros(self.likelihood.n_outputs * CHAINS * BLOCK, np.float64)
