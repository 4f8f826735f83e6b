"""A regression's class probabilities, averaged over the posterior draws, for `logistic/_prediction/predictive.py`.

At each draw a class has the probability floor + scale · F(η), where F is the link or the softmax, and the floor and
scale allow for lapses and guesses (`simd/lapses.h`). The caller computes the linear predictors η.
"""

import numpy as np

from libc.string cimport memcpy

from cuewise._ext.kernels cimport DRAW_TILE, MOST_DOUBLES, Mixing, Kernels, TermKind, TiledDraws, cw_kernels, term_named


cdef class Averager:
    """Averages over one fit's draws. `lapse`, [draw], holds each draw's lapse rate.

    Ordered classes need their `edges`, [edge, draw], which are −∞, the cutpoints and +∞.
    """

    cdef const Kernels *kernels
    cdef Mixing draws
    cdef double[:, ::1] per_draw  # [weight, scale, then each class's floor; draw], padded to whole vectors
    cdef double[:, ::1] edges
    cdef double[:, ::1] values  # [class, draw]: one row's η, which the kernel replaces by its probabilities

    def __cinit__(self, likelihood, lapse, edges=None):
        n = len(lapse)
        chance = likelihood.chance
        per_draw = np.vstack([np.full(n, 1.0 / n), chance.scale(lapse), chance.floor(lapse[:, None]).T])
        padding = (MOST_DOUBLES - n % MOST_DOUBLES) % MOST_DOUBLES
        self.per_draw = np.ascontiguousarray(np.pad(per_draw, [(0, 0), (0, padding)]))
        self.values = np.zeros_like(self.per_draw[2:])
        self.kernels = cw_kernels()
        self.draws = Mixing(
            <TermKind>term_named(likelihood.function.name.encode()), self.values.shape[0], self.values.shape[1],
            &self.per_draw[0, 0], &self.per_draw[1, 0], &self.per_draw[2, 0], NULL,
        )
        if edges is not None:
            self.edges = np.ascontiguousarray(np.pad(edges, [(0, 0), (0, padding)]))
            self.draws.edges = &self.edges[0, 0]

    def moments(self, const double[:, :, ::1] eta, double[:, ::1] mean_out, double[:, ::1] sd_out):
        """From `eta`, [row, draw, output], fill [row, class] with means and SDs over the draws. `sd_out` may be None.
        """
        cdef Py_ssize_t row
        with nogil:
            for row in range(eta.shape[0]):
                self._load(eta, row)
                self.kernels.class_moments(
                    &self.draws, &self.values[0, 0], &mean_out[row, 0], NULL if sd_out is None else &sd_out[row, 0]
                )

    def chosen(self, const double[:, :, ::1] eta, const Py_ssize_t[::1] labels, double[:, ::1] p_out):
        """From `eta`, [row, draw, output], fill [row, draw] with the probability of each row's label."""
        cdef double[:, ::1] mean = np.empty((1, self.draws.n_classes))
        cdef Py_ssize_t row
        with nogil:
            for row in range(eta.shape[0]):
                self._load(eta, row)
                self.kernels.class_moments(&self.draws, &self.values[0, 0], &mean[0, 0], NULL)
                memcpy(&p_out[row, 0], &self.values[labels[row], 0], eta.shape[1] * sizeof(double))

    def probabilities(self, const double[:, :, ::1] eta):
        """From `eta`, [row, draw, output], give every class's probability as [row, class, draw]."""
        p = np.empty((eta.shape[0], self.draws.n_classes, eta.shape[1]))
        cdef double[:, :, ::1] p_out = p
        cdef double[::1] mean = np.empty(self.draws.n_classes)
        cdef Py_ssize_t row, k
        with nogil:
            for row in range(eta.shape[0]):
                self._load(eta, row)
                self.kernels.class_moments(&self.draws, &self.values[0, 0], &mean[0], NULL)
                for k in range(self.draws.n_classes):
                    memcpy(&p_out[row, k, 0], &self.values[k, 0], eta.shape[1] * sizeof(double))
        return p

    cdef void _load(self, const double[:, :, ::1] eta, Py_ssize_t row) noexcept nogil:
        """Copy one row's η into `values`, as [output, draw]."""
        cdef Py_ssize_t i, k
        if eta.shape[2] == 1:
            memcpy(&self.values[0, 0], &eta[row, 0, 0], eta.shape[1] * sizeof(double))
            return
        for k in range(eta.shape[2]):
            for i in range(eta.shape[1]):
                self.values[k, i] = eta[row, i, k]


cdef class RowSummer:
    """Sums attentive probabilities over rows. `table` is [source, output, draw], and `cutpoints` [cutpoint, draw]."""

    cdef TiledDraws draws
    cdef double[:, :, ::1] table, cutpoints, totals  # each as [tile, row of the original, draw]
    cdef double[:, ::1] scratch
    cdef Py_ssize_t n_draws

    def __cinit__(self, likelihood, table, cutpoints):
        n_sources, n_outputs, self.n_draws = table.shape
        self.table = _tiled(table.reshape(-1, self.n_draws))
        self.cutpoints = _tiled(cutpoints)
        self.totals = np.zeros((self.table.shape[0], likelihood.n_classes, DRAW_TILE))
        self.scratch = np.empty((likelihood.n_classes, DRAW_TILE))
        self.draws = TiledDraws(
            <TermKind>term_named(likelihood.function.name.encode()), likelihood.n_classes, n_outputs, n_sources,
            self.table.shape[0], &self.table[0, 0, 0], &self.cutpoints[0, 0, 0],
        )

    def add(self, const Py_ssize_t[:, ::1] sources, const double[:, ::1] values, const double[::1] weights):
        """Add rows whose η is the sum of each term's value times its source. Both of those are [row, term]."""
        cdef const Kernels *kernels = cw_kernels()
        with nogil:
            kernels.add_rows(
                &self.draws, values.shape[0], values.shape[1], <const ptrdiff_t *>&sources[0, 0], &values[0, 0],
                &weights[0], &self.scratch[0, 0], &self.totals[0, 0, 0],
            )

    def sums(self):
        """Give [class, draw]. With cutpoints, all but the last are of that class or a lower one."""
        return np.asarray(self.totals).swapaxes(0, 1).reshape(self.draws.n_classes, -1)[:, : self.n_draws]


def _tiled(by_draw):
    n_rows, n_draws = by_draw.shape
    padded = np.zeros((n_rows, (n_draws + DRAW_TILE - 1) // DRAW_TILE, DRAW_TILE))
    padded.reshape(n_rows, -1)[:, :n_draws] = by_draw
    return np.ascontiguousarray(padded.swapaxes(0, 1))


def logistic_tails(const float[:, ::1] gaps, const double[::1] middle, double[::1] mean_out):
    """Fill `mean_out`, [row], with the mean probability of the class that is rarer at each row's `middle`.

    The model is the plain logistic one, and η is middle[row] + gaps[row, draw].
    """
    cdef const Kernels *kernels = cw_kernels()
    cdef Py_ssize_t row
    with nogil:
        for row in range(gaps.shape[0]):
            mean_out[row] = kernels.logistic_tail(gaps.shape[1], &gaps[row, 0], middle[row])


def logit_likelihoods(double[:, ::1] eta, const Py_ssize_t[::1] labels):
    """Replace η, [row, draw], by the probability of each row's label, 0 or 1, under the plain logistic model."""
    cdef const Kernels *kernels = cw_kernels()
    cdef Py_ssize_t row
    with nogil:
        for row in range(eta.shape[0]):
            kernels.logit_likelihoods(eta.shape[1], 2 * labels[row] - 1, &eta[row, 0])


def between_cutpoints(link, lower, upper):
    """Give log(F(upper) − F(lower)), and the slopes of its negative by `lower` and by `upper`, as [3, ...]."""
    cdef const Kernels *kernels = cw_kernels()
    cdef TermKind kind = <TermKind>term_named(link.encode())
    lower, upper = np.broadcast_arrays(lower, upper)
    n = lower.size
    padded = np.empty((5, n + MOST_DOUBLES - n % MOST_DOUBLES))
    padded[0, :n].reshape(lower.shape)[...] = lower
    padded[1, :n].reshape(lower.shape)[...] = upper
    padded[0, n:], padded[1, n:] = 0, 1
    cdef double[:, ::1] rows = padded
    with nogil:
        kernels.between_cutpoints(kind, rows.shape[1], &rows[0, 0], &rows[1, 0], &rows[2, 0], &rows[3, 0], &rows[4, 0])
    return padded[2:, :n].reshape(3, *lower.shape)
