"""All that the sampler knows of a model: its energy (negative log density) and gradient, for CHAINS points at once.

A point θ is [entry, chain], and so is a gradient. An energy is [chain]. Every compiled model subclasses `Density`.
hmc.pyx calls its `cdef` methods, and `Target` in `_sampling/target.py` the others.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

from cuewise._ext.memory import aligned_zeros

globals()["CHAINS"] = CHAINS

cdef double WORK_BETWEEN_SIGNAL_CHECKS = 1e8  # some tens of milliseconds, which a user takes for at once


cdef class Density:
    """A model sets `size` and `work`, which is an evaluation's cost in multiplications, and writes `evaluate`.

    To use threads, it calls `divide` once, writes `compute_share`, and has `evaluate` call `compute_shares`.
    """

    def __cinit__(self):
        self.max_threads = 1

    def energy(self, const double[:, ::1] theta, double[::1] energy_out, double[:, ::1] gradient_out=None):
        """Evaluate one point exactly, with its gradient if `gradient_out` is given."""
        with nogil:
            self.evaluate(&theta[0, 0], 1, EXACT, &energy_out[0], NULL if gradient_out is None else &gradient_out[0, 0])

    def energies(self, const double[:, :, ::1] theta, double[:, ::1] energy_out):
        """Evaluate many points, [point, entry, chain], exactly, with few passes over the data. Fill [point, chain]."""
        cdef Py_ssize_t first = 0, count
        with nogil:
            while first < theta.shape[0]:
                count = min(theta.shape[0] - first, MAX_POINTS)
                self.evaluate(&theta[first, 0, 0], count, EXACT, &energy_out[first, 0], NULL)
                first += count

    def gradient(self, const double[:, ::1] theta, double[:, ::1] gradient_out):
        """Evaluate the gradient roughly, as the sampler does along a trajectory."""
        with nogil:
            self.evaluate(&theta[0, 0], 1, ROUGH, NULL, &gradient_out[0, 0])

    def estimate(self, const double[:, ::1] theta, bint close, double[::1] energy_out, double[::1] slack_out):
        """Evaluate the energy closely or roughly, and fill `slack_out`, [chain], with a bound on its error."""
        cdef Precision precision = CLOSE if close else ROUGH
        cdef Py_ssize_t c
        self.evaluate(&theta[0, 0], 1, precision, &energy_out[0], NULL)
        for c in range(CHAINS):
            slack_out[c] = self.slack(&theta[0, 0], c, energy_out[c], precision)

    def assist(self):
        """Compute shares of other threads' evaluations until dismissed."""
        cdef double[::1] scratch = aligned_zeros(self.scratch.shape[0], np.float64)
        cdef unsigned turns = 0
        cdef unsigned seen = team_round(&self.team)
        cdef int member = team_join(&self.team)
        with nogil:
            while not team_is_dismissed(&self.team):
                if team_round(&self.team) != seen:
                    seen = team_round(&self.team)
                    self._take_shares(member, seen, &scratch[0])
                team_wait(turns)
                turns += 1

    def dismiss(self):
        """Make every call of `assist` return."""
        team_dismiss(&self.team)

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil:
        """Fill `energy_out`, [point, chain], and `gradient_out`, [entry, chain], from `theta`, [point, entry, chain].

        Either output may be NULL, and a gradient is of one point. There are at most MAX_POINTS points. A rough
        evaluation is asked for only one of the two outputs. A model is free to be exact at any precision. Return 0,
        since −1 is how Cython signals an exception.
        """
        with gil:
            raise NotImplementedError

    cdef double slack(self, const double *theta, Py_ssize_t chain, double energy, Precision precision) noexcept nogil:
        """Bound the error of one chain's `energy`, which was just evaluated at the point `theta` with this precision.

        Where the bound is infinite, the sampler asks for exact energies.
        """
        return 0 if precision == EXACT else INFINITY

    cdef void compute_share(self, int share, double *scratch) noexcept nogil:
        """Do one part of an evaluation, on any thread. `scratch` is that thread's own."""

    cdef int divide(self, int n_shares, Py_ssize_t max_threads, Py_ssize_t scratch_size) except -1:
        """Declare that an evaluation has `n_shares` parts, and that a thread needs `scratch_size` doubles for one."""
        self.team.n_shares = n_shares
        self.team.n_members = 1
        self.max_threads = max_threads
        self.scratch = aligned_zeros(scratch_size, np.float64)
        return 0

    cdef int compute_shares(self, int n_points) except -1 nogil:
        """Have `compute_share` run once for each share, on this thread and any that assist, and wait for them all."""
        cdef unsigned turns = 0
        cdef int share
        if self.max_threads == 1:
            for share in range(self.team.n_shares):
                self.compute_share(share, &self.scratch[0])
        else:
            team_open(&self.team)
            self._take_shares(0, team_round(&self.team), &self.scratch[0])
            while not team_is_done(&self.team):
                team_wait(turns)
                turns += 1

        # On large data one trajectory outlasts a user's patience, so Ctrl-C is heard here.
        self.work_unchecked += self.work * n_points
        if self.work_unchecked > WORK_BETWEEN_SIGNAL_CHECKS:
            self.work_unchecked = 0
            with gil:
                PyErr_CheckSignals()
        return 0

    cdef void _take_shares(self, int member, unsigned turn, double *scratch) noexcept nogil:
        """Compute every share of the round numbered `turn` that no other thread takes first."""
        cdef int k, share, n_members = team_size(&self.team)
        for k in range(self.team.n_shares):
            share = team_choice(&self.team, n_members, member, turn, k)
            if team_take(&self.team, share, turn):
                self.compute_share(share, scratch)
                team_finish(&self.team)


cdef class PythonDensity(Density):
    """A density written in Python. `function` takes one θ, [entry], and gives its log density and the gradient of that.
    """

    cdef object function

    def __init__(self, function, Py_ssize_t size):
        # A call into Python costs about as much as a compiled pass over this many entries.
        self.function = function
        self.size = size
        self.work = 1e5

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil:
        cdef Py_ssize_t c, j, p
        with gil:
            for p in range(n_points):
                for c in range(CHAINS):
                    point = np.array([theta[(p * self.size + j) * CHAINS + c] for j in range(self.size)])
                    log_density, slopes = self.function(point)
                    if energy_out:
                        energy_out[p * CHAINS + c] = -log_density
                    for j in range(self.size if gradient_out else 0):
                        gradient_out[j * CHAINS + c] = -slopes[j]
        return 0
