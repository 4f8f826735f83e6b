"""Any density, with Gaussian priors of sampled scale on some of its entries x, which are called effects.

The sampler's θ holds the other ("free") entries of x as they are, the parameters of the scales, and a u for each
effect. `Places` in `_sampling/families.py` is the `layout` that says where. θ becomes x in up to four stages:

    Scales       turns the scales' parameters into a table of SDs and Cholesky factors.
    Spreader     stretches the free entries in step with those SDs (optional).
    transport    turns each u into its effect, by the map of `simd/sampling/transport.h`.
    Growth       multiplies the weights by a factor that grows with their scale (optional).

Each stage adds its priors' energy, less its log Jacobian, to an `energy`, [chain], which may be NULL. The gradient goes
back through the stages by the chain rule, and `by_x` means the energy's slope by x. Arrays are [entry, chain].
`_sampling/hierarchy.py` and `_sampling/common_scale.py` make the density.
"""

import numpy as np

from libc.math cimport M_PI, M_SQRT1_2, erfc, exp, expm1, fabs, log, log1p, sqrt, tanh
from libc.stdint cimport int32_t
from libc.string cimport memset

from cuewise._ext.density cimport CHAINS, MAX_POINTS, Density, Precision
from cuewise._ext.kernels cimport Kernels, LocalScales, Transport, cw_kernels

cdef double LKJ = 2  # the shape of the LKJ prior on each correlation matrix
cdef double KNEE = 3  # in units of an SD: where its map turns from linear to exponential
globals()["KNEE"] = KNEE


cdef class Scales:
    """The table of scales. Each SD owns a row of its covariance's Cholesky factor, which ends at its `slot`.

    An SD is unit · KNEE · sinh(g / KNEE), where g(t) = φ(t) + tΦ(t) is a smooth max(0, t). Its posterior is then near a
    Gaussian in t whether it piles up at zero or lies far from it.

    A row's correlations are partial ones, tanh y, for the entries y that follow t in θ. Each takes its part of the
    length that is left, so the row is SD · (tanh y₀, sech y₀ tanh y₁, …, sech y₀ sech y₁ …), whose norm is the SD.
    """

    def __cinit__(self, layout, unit):
        self.kernels = cw_kernels()
        self.unit = unit
        self.prior = layout.prior
        self.inverse_df = layout.inverse_df
        self.ceiling = layout.ceiling
        self.wall = layout.wall
        self.at, self.slot, self.n_before, self.n_terms = layout.sds
        self.heavy = layout.heavy
        self.local_at = layout.local_at
        self.local_slot = layout.n_head_slots
        self.table, self.by_table = np.zeros((2, layout.n_head_slots + layout.n_local + 1, CHAINS))
        self.lever, self.bend = np.zeros((2, layout.n_head_slots, CHAINS))
        self.work = np.zeros((2, (layout.n_local + 1) * CHAINS))
        self.local = LocalScales(layout.n_local, layout.slab, &self.work[0, 0], &self.work[1, 0])

    cdef void fill(self, const double *theta, double *energy) noexcept nogil:
        """Fill the table from θ, and add the energy of the scales' parameters."""
        cdef Py_ssize_t c, i
        cdef double own
        for i in range(self.at.shape[0]):
            for c in range(CHAINS):
                own = self._fill_row(i, c, theta + self.at[i] * CHAINS + c, energy != NULL)
                if energy:
                    energy[c] += own
        if self.local.n:
            self.kernels.local_scales(
                &self.local, &self.table[self.slot[self.heavy], 0], theta + self.local_at * CHAINS,
                &self.table[self.local_slot, 0], energy,
            )

    cdef double _fill_row(self, Py_ssize_t i, Py_ssize_t c, const double *theta, bint with_energy) noexcept nogil:
        """Fill the row of SD `i` for chain `c`, where `theta` points at its t. Return its energy, if that is wanted.

        In the SD's own slot, `lever` keeps d log SD / dt, and `bend` the slope of this energy by t. In a correlation's
        slot, `lever` keeps the slope of that entry by y, and `bend` keeps tanh y.
        """
        cdef Py_ssize_t k
        cdef Py_ssize_t last = self.slot[i]
        cdef Py_ssize_t first = last - self.n_before[i]
        cdef double t = theta[0]
        cdef double below = erfc(-t * M_SQRT1_2) / 2
        cdef double density = exp(-t * t / 2) / sqrt(2 * M_PI)
        # sinh and cosh of g / KNEE come from one expm1, which keeps sinh precise near zero.
        cdef double rise = expm1((density + t * below) / KNEE)
        cdef double sinh = rise * (rise + 2) / (2 * rise + 2)
        cdef double cosh = rise + 1 - sinh
        cdef double sd = self.unit[i] * KNEE * sinh
        cdef double energy = 0
        # The prior is a half-t, which at 1 / df = 0 is a half-normal, cut off above a `ceiling` and below a `wall`.
        cdef double square = (sd / self.prior[i]) ** 2
        cdef double inverse_df = self.inverse_df[i]
        cdef double above = (sd / self.ceiling[i]) ** 2
        cdef double below_wall = (self.wall[i] / sd) ** 2 if self.wall[i] else 0
        cdef double by_log_sd = (1 + inverse_df) * square / (1 + inverse_df * square) + above - below_wall
        cdef double y, partial, tail, power
        self.lever[last, c] = cosh * below / (KNEE * sinh)
        self.bend[last, c] = by_log_sd * self.lever[last, c]
        # The Jacobian is dSD / dt = unit · cosh · Φ(t), and this is the slope of its logarithm.
        self.bend[last, c] -= sinh / cosh * below / KNEE + density / below
        if with_energy:
            if inverse_df:
                square = (1 + 1 / inverse_df) * log1p(inverse_df * square)
            energy = (square + above + below_wall) / 2 - log(cosh * below)
        for k in range(self.n_before[i]):
            y, power = theta[(k + 1) * CHAINS], 2 * LKJ + self.n_terms[i] - 2 - k  # of sech y, in the LKJ density
            partial, tail = tanh(y), exp(-fabs(y))
            self.table[first + k, c], self.bend[first + k, c] = sd * partial, partial
            self.lever[first + k, c] = sd * (1 - partial * partial)
            sd *= 2 * tail / (1 + tail * tail)  # sech y, in a form that cannot overflow
            if with_energy:
                energy += power * (fabs(y) + log1p(tail * tail))
        self.table[last, c] = sd
        return energy

    cdef void add_slopes(self, double *gradient) noexcept nogil:
        """Turn `by_table` into slopes by the scales' parameters, add their priors' own, and write them to `gradient`.

        A row is taken from its end. `later` is Σ entry · slope over the entries passed so far, which is the slope by
        the logarithm of any factor that they share. Each y gives them the factor sech y, whose logarithm has the slope
        −tanh y, and the SD is a factor of them all.
        """
        cdef Py_ssize_t c, i, k, last, first
        cdef double later, by_log
        cdef double by_tau[CHAINS]
        cdef const double *by_local = &self.by_table[self.local_slot, 0]
        cdef double *of_local = gradient + self.local_at * CHAINS
        memset(by_tau, 0, sizeof(by_tau))
        for i in range(self.local.n):
            for c in range(CHAINS):
                by_log = by_local[i * CHAINS + c] * self.local.by_log[i * CHAINS + c]
                of_local[i * CHAINS + c] = by_log + self.local.prior_slope[i * CHAINS + c]
                by_tau[c] += by_log
        for i in range(self.at.shape[0]):
            last = self.slot[i]
            first = last - self.n_before[i]
            for c in range(CHAINS):
                later = by_tau[c] if i == self.heavy else self.by_table[last, c] * self.table[last, c]
                for k in range(self.n_before[i] - 1, -1, -1):
                    gradient[(self.at[i] + k + 1) * CHAINS + c] = (
                        self.by_table[first + k, c] * self.lever[first + k, c]
                        + (2 * LKJ + self.n_terms[i] - 2 - k - later) * self.bend[first + k, c]
                    )
                    later += self.by_table[first + k, c] * self.table[first + k, c]
                gradient[self.at[i] * CHAINS + c] = later * self.lever[last, c] + self.bend[last, c]


cdef class Spreader:
    """Stretches the free entries in step with one family's SDs. `_sampling/spread.py` says why.

    They move by write.T @ (T − usual) @ y, where y = read @ (entries − centre). T is the family's Cholesky factor, with
    `noise` added to its squared diagonal. `read` and `write` are [term, free entry], and `usual` is [term, term]. The
    Jacobian is proportional to the product of T's diagonal.
    """

    cdef Scales scales
    cdef Py_ssize_t first_sd
    cdef const double[:, ::1] read, write, usual
    cdef const double[::1] centre, noise
    cdef double[:, ::1] y, moves, diagonal  # [term, chain]: y, (T − usual) @ y, and T's diagonal

    def __cinit__(self, Scales scales not None, spread):
        self.scales = scales
        self.first_sd, self.read, self.write, self.usual, self.centre, self.noise = spread
        self.y, self.moves, self.diagonal = np.empty((3, len(spread.noise), CHAINS))

    cdef void move(self, const double *theta, const int32_t *entry, double *x, double *energy) noexcept nogil:
        """Add the moves to x, in which `entry` gives each free entry's place."""
        cdef Py_ssize_t c, j, k, t, last
        for t in range(self.y.shape[0]):
            last = self.scales.slot[self.first_sd + t]
            for c in range(CHAINS):
                self.y[t, c], self.diagonal[t, c] = 0, sqrt(self.scales.table[last, c] ** 2 + self.noise[t])
                if energy:
                    energy[c] -= log(self.diagonal[t, c])
            for j in range(self.centre.shape[0]):
                for c in range(CHAINS):
                    self.y[t, c] += self.read[t, j] * (theta[j * CHAINS + c] - self.centre[j])
            for c in range(CHAINS):
                self.moves[t, c] = (self.diagonal[t, c] - self.usual[t, t]) * self.y[t, c]
                for k in range(1, self.scales.n_before[self.first_sd + t] + 1):
                    self.moves[t, c] += (self.scales.table[last - k, c] - self.usual[t, t - k]) * self.y[t - k, c]
            for j in range(self.centre.shape[0]):
                for c in range(CHAINS):
                    x[entry[j] * CHAINS + c] += self.write[t, j] * self.moves[t, c]

    cdef void add_slopes(self, double *gradient) noexcept nogil:
        """Turn the slopes by the moved entries, in `gradient`, into slopes by θ. Add those by T to `by_table`."""
        cdef Py_ssize_t c, j, k, t, last
        cdef double by_move[CHAINS]
        cdef double own, by_own
        for t in range(self.y.shape[0]):
            last = self.scales.slot[self.first_sd + t]
            memset(by_move, 0, sizeof(by_move))
            for j in range(self.centre.shape[0]):
                for c in range(CHAINS):
                    by_move[c] += self.write[t, j] * gradient[j * CHAINS + c]
            for c in range(CHAINS):  # from here on, `moves` gathers the slopes by y
                own = self.diagonal[t, c]
                self.moves[t, c] = (own - self.usual[t, t]) * by_move[c]
                by_own = by_move[c] * self.y[t, c] - 1 / own
                self.scales.by_table[last, c] += by_own * self.scales.table[last, c] / own
                for k in range(1, self.scales.n_before[self.first_sd + t] + 1):
                    self.moves[t - k, c] += (self.scales.table[last - k, c] - self.usual[t, t - k]) * by_move[c]
                    self.scales.by_table[last - k, c] += by_move[c] * self.y[t - k, c]
        for t in range(self.y.shape[0]):
            for j in range(self.centre.shape[0]):
                for c in range(CHAINS):
                    gradient[j * CHAINS + c] += self.read[t, j] * self.moves[t, c]


cdef class Growth:
    """Multiplies the first `n_entries` of x by g = √(1 + (τ / knee)²), where τ is the first scale.

    The transport then works on entries that are g times smaller, and so sees the scale τ / g. `n_free` of those entries
    are not effects. `_sampling/growth.py` says why this is done.
    """

    cdef Scales scales
    cdef Py_ssize_t n_entries, n_free
    cdef double knee
    cdef double factor[CHAINS]
    cdef double by_log_factor[CHAINS]

    def __cinit__(self, Scales scales not None, growth):
        self.scales = scales
        self.knee, self.n_entries, self.n_free = growth

    cdef void start(self, double *energy) noexcept nogil:
        """Set `factor` to g, and replace τ in the table by τ / g."""
        cdef Py_ssize_t c
        for c in range(CHAINS):
            self.factor[c] = sqrt(1 + (self.scales.table[0, c] / self.knee) ** 2)
            self.scales.table[0, c] /= self.factor[c]
            if energy:  # for the effects, the Jacobian is in their smaller scale
                energy[c] -= self.n_free * log(self.factor[c])

    cdef void multiply(self, double *x, bint is_inverse) noexcept nogil:
        cdef Py_ssize_t c, j
        cdef double by[CHAINS]
        for c in range(CHAINS):
            by[c] = 1 / self.factor[c] if is_inverse else self.factor[c]
        for j in range(self.n_entries):
            for c in range(CHAINS):
                x[j * CHAINS + c] *= by[c]

    cdef void pull_back(self, const double *x, double *by_x) noexcept nogil:
        """Turn slopes by the grown x into slopes by the smaller entries, and keep the slope by log g."""
        cdef Py_ssize_t c, j
        for c in range(CHAINS):
            self.by_log_factor[c] = -self.n_free
        for j in range(self.n_entries):
            for c in range(CHAINS):
                self.by_log_factor[c] += by_x[j * CHAINS + c] * x[j * CHAINS + c]
        self.multiply(by_x, False)

    cdef void add_slopes(self) noexcept nogil:
        """Leave in `by_table` what, times the smaller scale, is the slope by log τ.

        τ acts through both τ / g and g, whose logarithms have the slopes 1 / g² and 1 − 1 / g² by log τ.
        """
        cdef Py_ssize_t c
        cdef double kept
        for c in range(CHAINS):
            kept = 1 / self.factor[c] ** 2  # d log(τ / g) / d log τ
            self.scales.by_table[0, c] *= kept
            self.scales.by_table[0, c] += (1 - kept) * self.by_log_factor[c] / self.scales.table[0, c]


cdef class HierarchyDensity(Density):
    """The posterior over θ. `inner` is the density of x without the effects' priors.

    `layout` says where everything is, and `unit`, [SD], scales the SDs' maps. `approximation` is the Gaussian one to
    the likelihood: the precision, pull and coupling of `simd/sampling/transport.h`.
    """

    cdef Density inner
    cdef Scales scales
    cdef Spreader spreader
    cdef Growth growth
    cdef const Kernels *kernels
    cdef Transport map
    cdef Py_ssize_t u_at  # where the u's start in θ
    cdef const int32_t[:, ::1] free  # [place in x or place in θ, free entry]
    cdef const int32_t[:, ::1] effects  # [entry, slot or n_before; effect], as in `Transport`
    cdef const int32_t[::1] starts, columns
    cdef const double[::1] precision, pull, coupling
    cdef double[:, :, ::1] x  # [point, entry, chain]
    cdef double[:, :, ::1] kept  # holds the last four arrays of `map`
    cdef double[:, ::1] by_x
    cdef const double *evaluated  # the last `theta`, from which `slack` tells which point it is asked about
    cdef double inner_energy[MAX_POINTS * CHAINS]

    def __cinit__(self, Density inner not None, layout, unit, approximation, spread=None, growth=None):
        self.inner = inner
        self.scales = Scales(layout, unit)
        self.kernels = cw_kernels()
        self.spreader = None if spread is None else Spreader(self.scales, spread)
        self.growth = None if growth is None else Growth(self.scales, growth)
        self.size = layout.size
        self.u_at = layout.u_at
        self.free = layout.free
        self.effects = layout.effects
        cdef Py_ssize_t n = self.effects.shape[1]
        self.precision, self.pull, coupling = approximation
        # One entry more gives even a coupling of zeros an address.
        self.starts = coupling.indptr.astype(np.int32)
        self.columns = np.pad(coupling.indices, (0, 1)).astype(np.int32)
        self.coupling = np.append(coupling.data, 0)
        self.x = np.zeros((MAX_POINTS, inner.size, CHAINS))
        self.kept = np.empty((4, n, CHAINS))
        self.by_x = np.empty((inner.size, CHAINS))
        self.map = Transport(
            n, &self.effects[0, 0], &self.effects[1, 0], &self.effects[2, 0], &self.precision[0], &self.pull[0],
            &self.starts[0], &self.columns[0], &self.coupling[0],
            &self.kept[0, 0, 0], &self.kept[1, 0, 0], &self.kept[2, 0, 0], &self.kept[3, 0, 0],
        )
        self.work = inner.work + 60 * (n + layout.n_local) + 4 * coupling.nnz

    cdef void _locate(self, const double *theta, double *x, bint is_inverse, double *energy) noexcept nogil:
        """Set x from one point θ. If `is_inverse`, set the u's in θ from the effects in x instead."""
        cdef Py_ssize_t c, j
        self.scales.fill(theta, energy)
        if self.growth is not None:
            self.growth.start(energy)
            if is_inverse:
                self.growth.multiply(x, True)
        for j in range(self.free.shape[1]):
            for c in range(CHAINS):
                x[self.free[0, j] * CHAINS + c] = theta[self.free[1, j] * CHAINS + c]
        if self.spreader is not None:
            self.spreader.move(theta, &self.free[0, 0], x, energy)
        self.kernels.transport(
            &self.map, &self.scales.table[0, 0], <double *>theta + self.u_at * CHAINS, x, is_inverse, energy
        )
        if self.growth is not None:
            self.growth.multiply(x, False)

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil:
        cdef Py_ssize_t c, j, p
        self.evaluated = theta
        if energy_out:
            memset(energy_out, 0, n_points * CHAINS * sizeof(double))
        for p in range(n_points):
            self._locate(
                theta + p * self.size * CHAINS, &self.x[p, 0, 0], False, energy_out + p * CHAINS if energy_out else NULL
            )
        self.inner.evaluate(
            &self.x[0, 0, 0], n_points, precision, &self.inner_energy[0] if energy_out else NULL,
            &self.by_x[0, 0] if gradient_out else NULL,
        )
        for j in range(n_points * CHAINS if energy_out else 0):
            energy_out[j] += self.inner_energy[j]
        if gradient_out:
            memset(&self.scales.by_table[0, 0], 0, self.scales.by_table.shape[0] * CHAINS * sizeof(double))
            if self.growth is not None:
                self.growth.pull_back(&self.x[0, 0, 0], &self.by_x[0, 0])
            self.kernels.transport_slopes(
                &self.map, &self.scales.table[0, 0], theta + self.u_at * CHAINS, &self.by_x[0, 0],
                gradient_out + self.u_at * CHAINS, &self.scales.by_table[0, 0],
            )
            for j in range(self.free.shape[1]):
                for c in range(CHAINS):
                    gradient_out[self.free[1, j] * CHAINS + c] = self.by_x[self.free[0, j], c]
            if self.spreader is not None:
                self.spreader.add_slopes(gradient_out)
            if self.growth is not None:
                self.growth.add_slopes()
            self.scales.add_slopes(gradient_out)
        return 0

    cdef double slack(self, const double *theta, Py_ssize_t chain, double energy, Precision precision) noexcept nogil:
        """The sampler asks only of the points that it has just evaluated, and only the inner energy is ever rough."""
        cdef Py_ssize_t p = (theta - self.evaluated) // (self.size * CHAINS)
        return self.inner.slack(&self.x[p, 0, 0], chain, self.inner_energy[p * CHAINS + chain], precision)

    def convert(self, double[:, ::1] theta, double[:, ::1] x, double[:, ::1] scales_out, bint is_inverse=False):
        """Write each draw's x and its first scales or, if `is_inverse`, the u's in θ that would give this x.

        The arrays are [draw, entry], and [draw, slot] for the scales. Four draws at a time take the chains' places.
        """
        cdef double[:, ::1] point = np.empty((self.size, CHAINS)), own = self.x[0]
        cdef Py_ssize_t c, first = 0
        with nogil:
            while first < theta.shape[0]:
                _to_lanes(theta, first, point)
                if is_inverse:
                    _to_lanes(x, first, own)
                self._locate(&point[0, 0], &own[0, 0], is_inverse, NULL)
                if is_inverse:
                    _from_lanes(point, theta, first)
                else:
                    _from_lanes(own, x, first)
                for c in range(CHAINS if self.growth is not None else 0):
                    self.scales.table[0, c] *= self.growth.factor[c]
                _from_lanes(self.scales.table, scales_out, first)
                first += CHAINS


cdef void _to_lanes(const double[:, ::1] draws, Py_ssize_t first, double[:, ::1] lanes) noexcept nogil:
    """Copy four draws, from `first` on, into [entry, chain]. Past the end, the last draw is repeated."""
    cdef Py_ssize_t c, j, draw
    for c in range(CHAINS):
        draw = min(first + c, draws.shape[0] - 1)
        for j in range(draws.shape[1]):
            lanes[j, c] = draws[draw, j]


cdef void _from_lanes(const double[:, ::1] lanes, double[:, ::1] draws, Py_ssize_t first) noexcept nogil:
    """Copy [entry, chain] back into the draws from `first` on, as far as they go."""
    cdef Py_ssize_t c, j
    for c in range(min(<Py_ssize_t>CHAINS, draws.shape[0] - first)):
        for j in range(draws.shape[1]):
            draws[first + c, j] = lanes[j, c]
