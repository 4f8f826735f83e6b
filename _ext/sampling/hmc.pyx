"""Hamiltonian Monte Carlo for four chains at once, in the coordinates u that a metric gives.

`_sampling/hmc.py` tunes it and calls `Dynamics.advance`. Inside, arrays are [entry, chain]. With momentum p, the total
energy is

    (|u|² + |p|²) / 2 + excess(u)        where excess(u) = the density's energy − |u|² / 2

In u the posterior is close to a standard normal, so the excess varies little. Without it, the dynamics are a rotation
of (u, p). The integrator rotates exactly, and "kicks" the momentum only with the slope of the excess (Casas, Sanz-Serna
& Shaw 2022).

The posterior is sampled exactly, though most of the work is rough. A kick that depends on position alone is reversible
and keeps volume whatever its error. An estimate of the energy comes with a bound, its "slack", and decides whether to
accept only when every energy within the bound would decide alike.
"""

import numpy as np

from libc.math cimport INFINITY, cos, fabs, isfinite, log, sin
from libc.string cimport memcpy

from cuewise._ext.density cimport CHAINS, CLOSE, EXACT, MAX_POINTS, ROUGH, Density, Precision
from cuewise._ext.kernels cimport Kernels, Stream, cw_kernels
from cuewise._ext.metric cimport Metric

# Along a rotation, a wrong mean, a wrong scale and a skew add forces that oscillate at frequencies 1, 2 and 3.
# Each kick is the integral over its step of a force at the middle one, which halves the rejections of long steps.
cdef double FREQUENCY = 2


# The chains' current points, or one proposal for each.
cdef struct State:
    double *u  # [entry, chain]
    double excess[CHAINS]  # the energy, less the standard normal's
    double slack[CHAINS]  # the bound on its error
    double drift[CHAINS]  # what the kicks that led here added to (|u|² + |momentum|²) / 2


# A rotation, by each chain's own angle.
cdef struct Turn:
    double sine[CHAINS]
    double cosine[CHAINS]


cdef class Dynamics:
    """The sampler for one density and one metric.

    Rough energies are used only while their slack is under `max_slack`. With more, so many decisions would need exact
    energies too that rough ones would no longer pay.
    """

    cdef Density density
    cdef Metric metric
    cdef const Kernels *kernels
    cdef Py_ssize_t size
    cdef double max_slack
    cdef double[:, ::1] u, theta  # the proposals, one after another, in both coordinates
    cdef double[:, ::1] momentum
    cdef double[:, ::1] gradient, force  # the energy's gradient by θ, and by u
    cdef State current
    cdef State proposals[MAX_POINTS]

    def __cinit__(self, Density density not None, Metric metric not None, max_slack=0.04):
        self.density = density
        self.metric = metric
        self.max_slack = max_slack
        self.kernels = cw_kernels()
        self.size = density.size
        self.u, self.theta = np.empty((2, MAX_POINTS * self.size + metric.padding, CHAINS))
        self.momentum, self.gradient, self.force = np.empty((3, self.size + metric.padding, CHAINS))
        cdef Py_ssize_t k
        for k in range(MAX_POINTS):
            self.proposals[k].u = &self.u[k * self.size, 0]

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
        """Run one iteration for each of `n_steps`, and move `position`, which is u as [entry, chain], in place.

        Each iteration has its own number of steps, and a trajectory whose duration, which is an angle, is uniform from
        `shortest` to `longest`. One of no steps is a quarter turn, which proposes a fresh standard normal.

        Outputs are in u, as [chain, iteration, entry], or [chain, iteration] for the errors in each proposal's total
        energy. The gradients, which the warm-up learns from, are those at the draws.
        """
        cdef double errors[CHAINS]
        cdef Py_ssize_t c, k, count
        cdef Py_ssize_t iteration = 0
        cdef Py_ssize_t total = draws_out.shape[1]
        cdef Precision precision
        with nogil:
            self.current.u = &position[0, 0]
            self._evaluate(&self.current, 1, EXACT)
            precision = self._quickest_precision()
            while iteration < total:
                if n_steps[iteration]:
                    count = 1
                    self._travel(&stream[0], n_steps[iteration], shortest, longest)
                else:
                    # Fresh proposals do not wait for each other's fate, so one pass over the data serves many.
                    count = _leading_zeros(&n_steps[iteration], min(total - iteration, MAX_POINTS))
                    self._draw_afresh(&stream[0], count)
                self._evaluate(self.proposals, count, precision)
                for k in range(count):
                    self._decide(&stream[0], &self.proposals[k], errors)
                    for c in range(CHAINS):
                        errors_out[c, iteration] = errors[c]
                    _record(self.current.u, draws_out, iteration)
                    if gradients_out is not None:
                        self._gradient(self.current.u)
                        _record(&self.force[0, 0], gradients_out, iteration)
                    iteration += 1

    cdef Precision _quickest_precision(self) noexcept nogil:
        """Choose the energies' precision from the slack at the first chain's current state, which was just evaluated.
        """
        cdef double energy = self.current.excess[0] + _half_square(self.size, self.current.u, 0)
        if self.density.slack(&self.theta[0, 0], 0, energy, ROUGH) < self.max_slack:
            return ROUGH
        # A close energy saves less, so it has to decide more often.
        return CLOSE if self.density.slack(&self.theta[0, 0], 0, energy, CLOSE) < self.max_slack / 4 else EXACT

    cdef void _draw_afresh(self, Stream *stream, Py_ssize_t count) noexcept nogil:
        """Make `count` proposals of no steps. A quarter turn swaps u with the fresh momentum, and has no drift."""
        cdef Py_ssize_t c, k
        self.kernels.normal(stream, count * self.size * CHAINS, &self.u[0, 0])
        for k in range(count):
            for c in range(CHAINS):
                self.proposals[k].drift[c] = 0

    cdef int _travel(self, Stream *stream, int n_steps, double shortest, double longest) except -1 nogil:
        """Fill proposals[0] with the end of a trajectory from the current state.

        Each step is half a rotation, a kick, and half a rotation. Between two kicks, the halves make one whole.
        """
        cdef State *end = &self.proposals[0]
        cdef double *u = end.u
        cdef double *p = &self.momentum[0, 0]
        cdef const double *force = &self.force[0, 0]
        cdef double uniform[CHAINS]
        cdef double kick[CHAINS]
        cdef Turn half, whole
        cdef double step
        cdef Py_ssize_t c, index

        memcpy(u, self.current.u, self.size * CHAINS * sizeof(double))
        self.kernels.normal(stream, self.size * CHAINS, p)
        self.kernels.uniform(stream, CHAINS, uniform)
        for c in range(CHAINS):
            step = (shortest + (longest - shortest) * uniform[c]) / n_steps
            half.sine[c], half.cosine[c] = sin(step / 2), cos(step / 2)
            whole.sine[c], whole.cosine[c] = 2 * half.sine[c] * half.cosine[c], 1 - 2 * half.sine[c] * half.sine[c]
            # The integral of cos(FREQUENCY · t) from −step / 2 to step / 2.
            kick[c] = 2 * sin(FREQUENCY * step / 2) / FREQUENCY
            end.drift[c] = -_half_square(self.size, u, c) - _half_square(self.size, p, c)
        _rotate(self.size, half, u, p)
        for index in range(n_steps):
            self._gradient(u)
            _kick(self.size, kick, force, u, p)
            _rotate(self.size, whole if index + 1 < n_steps else half, u, p)
        for c in range(CHAINS):
            end.drift[c] += _half_square(self.size, u, c) + _half_square(self.size, p, c)
        return 0

    cdef int _decide(self, Stream *stream, State *proposal, double *errors_out) except -1 nogil:
        """Move each chain to its proposal if the error in the total energy is under −log(uniform): the Metropolis rule.

        Where the slack leaves that in doubt, the proposal's energy is made exact, and then if need be the current one.
        """
        cdef State *current = &self.current
        cdef double limit[CHAINS]
        cdef Py_ssize_t c, j
        self.kernels.uniform(stream, CHAINS, limit)
        for c in range(CHAINS):
            limit[c] = -log(limit[c])
        if _is_close_call(current, proposal, limit):
            self._evaluate(proposal, 1, EXACT)
            if _is_close_call(current, proposal, limit):
                self._evaluate(current, 1, EXACT)
        for c in range(CHAINS):
            errors_out[c] = _error(current, proposal, c)
            if not isfinite(errors_out[c]):
                errors_out[c] = INFINITY
            if errors_out[c] < limit[c]:
                current.excess[c], current.slack[c] = proposal.excess[c], proposal.slack[c]
                for j in range(self.size):
                    current.u[j * CHAINS + c] = proposal.u[j * CHAINS + c]
        return 0

    cdef int _evaluate(self, State *states, int count, Precision precision) except -1 nogil:
        """Set the excess and the slack of `count` states, in one call of the density."""
        cdef double energies[MAX_POINTS * CHAINS]
        cdef double energy
        cdef Py_ssize_t c, k
        for k in range(count):
            self.metric.locate(states[k].u, &self.theta[k * self.size, 0])
        self.density.evaluate(&self.theta[0, 0], count, precision, energies, NULL)
        for k in range(count):
            for c in range(CHAINS):
                energy = energies[k * CHAINS + c]
                states[k].excess[c] = energy - _half_square(self.size, states[k].u, c)
                states[k].slack[c] = self.density.slack(&self.theta[k * self.size, 0], c, energy, precision)
        return 0

    cdef int _gradient(self, const double *u) except -1 nogil:
        """Leave the energy's rough gradient by u in `force`."""
        self.metric.locate_roughly(u, &self.theta[0, 0])
        self.density.evaluate(&self.theta[0, 0], 1, ROUGH, NULL, &self.gradient[0, 0])
        self.metric.pull_back_roughly(&self.gradient[0, 0], &self.force[0, 0])
        return 0


cdef inline double _error(const State *current, const State *proposal, Py_ssize_t chain) noexcept nogil:
    """Give the change in the total energy, which exact dynamics would conserve."""
    return proposal.excess[chain] - current.excess[chain] + proposal.drift[chain]


cdef inline bint _is_close_call(const State *current, const State *proposal, const double *limit) noexcept nogil:
    """Say whether any chain's decision could change within the slack of the two energies."""
    cdef double slack
    cdef Py_ssize_t c
    for c in range(CHAINS):
        slack = current.slack[c] + proposal.slack[c]
        if slack != 0 and not fabs(_error(current, proposal, c) - limit[c]) > slack:  # so too when either is NaN
            return True
    return False


cdef inline Py_ssize_t _leading_zeros(const int *values, Py_ssize_t most) noexcept nogil:
    cdef Py_ssize_t count = 0
    while count < most and values[count] == 0:
        count += 1
    return count


cdef inline void _record(const double *lanes, double[:, :, :] out, Py_ssize_t iteration) noexcept nogil:
    """Set out[:, iteration] to the transpose of `lanes`, [entry, chain]."""
    cdef Py_ssize_t c, j
    for c in range(CHAINS):
        for j in range(out.shape[2]):
            out[c, iteration, j] = lanes[j * CHAINS + c]


# These two read all of an entry's chains before they write any, which lets the compiler take them as a vector.
cdef inline void _rotate(Py_ssize_t size, Turn turn, double *u, double *p) noexcept nogil:
    cdef double old_u[CHAINS]
    cdef double old_p[CHAINS]
    cdef Py_ssize_t c, j
    for j in range(size):
        for c in range(CHAINS):
            old_u[c], old_p[c] = u[j * CHAINS + c], p[j * CHAINS + c]
        for c in range(CHAINS):
            u[j * CHAINS + c] = turn.cosine[c] * old_u[c] + turn.sine[c] * old_p[c]
        for c in range(CHAINS):
            p[j * CHAINS + c] = turn.cosine[c] * old_p[c] - turn.sine[c] * old_u[c]


cdef inline void _kick(
    Py_ssize_t size, const double *kick, const double *force, const double *u, double *p
) noexcept nogil:
    """Do p −= kick · (force − u). The rotations already allow for u, the standard normal's part of the force."""
    cdef double change[CHAINS]
    cdef Py_ssize_t c, j
    for j in range(size):
        for c in range(CHAINS):
            change[c] = kick[c] * (force[j * CHAINS + c] - u[j * CHAINS + c])
        for c in range(CHAINS):
            p[j * CHAINS + c] -= change[c]


cdef inline double _half_square(Py_ssize_t size, const double *lanes, Py_ssize_t chain) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(size):
        total += lanes[j * CHAINS + chain] * lanes[j * CHAINS + chain]
    return total / 2
