"""The energy (negative log posterior) and its gradient, for four chains at once.

A parameter vector θ is [entry][chain]: the coefficients of each output, then the logit of the lapse rate
if that is fitted. The rows are cut into shares that depend on the data alone, and their sums are added in a
fixed order, so the result is the same for any number of threads.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport exp, log, log1p
from libc.string cimport memcpy, memset

from cuewise._ext.kernels cimport (
    BLOCK, CHAINS, ENERGY, EXTRA_SUMS, LAPSE_SLOPE, LOGIT, PRIOR, PROBIT, ROW_MULTIPLE, SOFTMAX, TILE_BYTES,
    RowData, Rows, cw_kernels, team_claim, team_dismiss, team_finish, team_is_dismissed, team_is_done, team_open,
    team_wait,
)

from cuewise._ext.memory import aligned_zeros

LAYOUT = CHAINS, TILE_BYTES, ROW_MULTIPLE

# Work is counted in matrix entries, and a row's exponential costs about as much as ROW_WORK of them.
cdef enum:
    ROW_WORK = 8
    SHARE_WORK = 100_000
    MAX_SHARES = 64
    WORK_BETWEEN_SIGNAL_CHECKS = 100_000_000


cdef const void *_address(array) except NULL:
    cdef const unsigned char[::1] memory = array.reshape(-1).view(np.uint8)
    return &memory[0]


cdef RowData _row_data(rows) except *:
    return RowData(_address(rows.tiles), _address(rows.offset), _address(rows.label), _address(rows.weight))


cdef int _describe(Rows *out, pair, Py_ssize_t n_outputs) except -1:
    in_float, in_double = pair
    out.n_rows, out.n_columns, out.n_outputs = len(in_double.weight), in_double.tiles.shape[1], n_outputs
    out.in_float, out.in_double = _row_data(in_float), _row_data(in_double)
    return 0


cdef class Posterior:
    """`data` and `prior` are each a pair of tiled rows, in single and in double precision."""

    def __cinit__(self, likelihood, data, prior):
        self.kernels = cw_kernels()
        self.arrays = data, prior
        _describe(&self.likelihood, data, likelihood.n_outputs)
        _describe(&self.prior, prior, likelihood.n_outputs)
        self.prior.term = PRIOR
        self.likelihood.term = SOFTMAX if likelihood.n_outputs > 1 else LOGIT if likelihood.link == "logit" else PROBIT
        weight = data[1].weight
        self.likelihood.unit_weights = ((weight == 0) | (weight == 1)).all()
        self.likelihood.mixed = likelihood.is_mixed
        base, rate, self.likelihood.span = likelihood.mixture
        self.likelihood.base, self.likelihood.rate = base[:2], rate[:2]
        self.fixed_lapse = likelihood.lapse
        self.lapse_a, self.lapse_b = likelihood.lapse_prior or (0, 0)

        self.n_coef = self.likelihood.n_columns * likelihood.n_outputs
        self.size = self.n_coef + likelihood.fits_lapse
        self.work_per_pass = <double>self.likelihood.n_rows * (self.n_coef + ROW_WORK * likelihood.n_outputs)
        self.n_shares = 1
        while self.n_shares < MAX_SHARES and 2 * self.n_shares * SHARE_WORK <= self.work_per_pass:
            self.n_shares *= 2
        self.team.n_shares = self.team.next = self.n_shares + 1  # the prior is the last share

        self.coef_float = np.empty(self.n_coef * CHAINS, np.float32)
        self.sums = np.empty((self.team.n_shares, (self.n_coef + EXTRA_SUMS) * CHAINS))
        self.scratch = self._new_scratch()

    def energy(self, const double[:, ::1] theta, double[::1] energy_out, double[:, ::1] gradient_out=None):
        """Evaluate in double precision."""
        with nogil:
            self.evaluate(&theta[0, 0], &energy_out[0], NULL if gradient_out is None else &gradient_out[0, 0])

    def gradient(self, const double[:, ::1] theta, double[:, ::1] gradient_out):
        """Evaluate the gradient alone, in single precision."""
        with nogil:
            self.evaluate(&theta[0, 0], NULL, &gradient_out[0, 0])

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

    cdef int evaluate(self, const double *theta, double *energy_out, double *gradient_out) except -1 nogil:
        """Either output may be NULL. Without the energy, the pass is in single precision."""
        cdef Py_ssize_t i, c, share, n_values = self.n_coef * CHAINS
        cdef bint fits_lapse = self.size > self.n_coef
        cdef unsigned turns = 0
        cdef double *total = &self.sums[0, 0]
        cdef double *extra = total + n_values
        cdef double lapse

        self.exact = energy_out != NULL
        self.point.with_gradient = gradient_out != NULL
        self.point.coef = theta
        if not self.exact:
            for i in range(n_values):
                self.coef_float[i] = <float>theta[i]
            self.point.coef = &self.coef_float[0]
        for c in range(CHAINS):
            self.point.lapse[c] = 1 / (1 + exp(-theta[n_values + c])) if fits_lapse else self.fixed_lapse

        team_open(&self.team)
        self._take_shares(&self.scratch[0])
        while not team_is_done(&self.team):
            team_wait(turns)
            turns += 1
        for share in range(1, self.team.n_shares):
            for i in range(0 if gradient_out else n_values, self.sums.shape[1]):
                total[i] += self.sums[share, i]

        if fits_lapse:
            # A Beta(a, b) prior on the rate is rate^a (1 − rate)^b on its logit.
            for c in range(CHAINS):
                lapse = self.point.lapse[c]
                extra[ENERGY * CHAINS + c] -= self.lapse_a * log(lapse) + self.lapse_b * log1p(-lapse)
                extra[LAPSE_SLOPE * CHAINS + c] *= lapse * (1 - lapse)
                extra[LAPSE_SLOPE * CHAINS + c] += self.lapse_b * lapse - self.lapse_a * (1 - lapse)
        if energy_out:
            memcpy(energy_out, extra + ENERGY * CHAINS, CHAINS * sizeof(double))
        if gradient_out:
            memcpy(gradient_out, total, self.size * CHAINS * sizeof(double))

        # On large data one trajectory outlasts a user's patience, so Ctrl-C is heard here.
        self.work_unchecked += self.work_per_pass
        if self.work_unchecked > WORK_BETWEEN_SIGNAL_CHECKS:
            self.work_unchecked = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef void _take_shares(self, double *scratch) noexcept nogil:
        cdef Py_ssize_t begin, end, n_units = self.likelihood.n_rows // ROW_MULTIPLE
        cdef const Rows *rows
        cdef int share = team_claim(&self.team)
        while share >= 0:
            if share < self.n_shares:
                rows = &self.likelihood
                begin = n_units * share // self.n_shares * ROW_MULTIPLE
                end = n_units * (share + 1) // self.n_shares * ROW_MULTIPLE
            else:
                rows, begin, end = &self.prior, 0, self.prior.n_rows
            memset(&self.sums[share, 0], 0, self.sums.shape[1] * sizeof(double))
            if self.exact:
                self.kernels.pass_double(rows, begin, end, &self.point, scratch, &self.sums[share, 0])
            else:
                self.kernels.pass_float(rows, begin, end, &self.point, scratch, &self.sums[share, 0])
            team_finish(&self.team)
            share = team_claim(&self.team)

    cdef object _new_scratch(self):
        return aligned_zeros(self.likelihood.n_outputs * CHAINS * BLOCK, np.float64)
