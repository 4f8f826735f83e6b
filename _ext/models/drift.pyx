"""The smoother for weights that drift from trial to trial, for `RandomWalk` in `learning/_drift/walk.py`.

The model is P(yₜ = 1) = expit(xₜ · wₜ), where wₜ takes a Gaussian step into each trial. A "setting" is one choice of
the step SDs, and each call serves four. This module checks shapes, and `simd/models/drift.c` has the method.
"""

from libc.stdint cimport uint8_t

from cuewise._ext.kernels cimport STEP_KINDS, WALK_STATE, Kernels, Spread, Walk, cw_kernels


cdef extern from "chains.h":
    enum: CHAINS

N_KINDS = STEP_KINDS


def state_size(Py_ssize_t n_trials, Py_ssize_t n_weights):
    """Give the number of doubles in a Smoother's `state`."""
    return CHAINS * WALK_STATE(n_trials, n_weights)


cdef class Smoother:
    """One observer's trials. It keeps the arrays that it is given, and does not copy them.

    `x` is [trial, weight]. `sign`, [trial], is ±1 for the response, or 0 if there was none. `kind`, [trial], is the
    kind of the step into each trial. `variance` is [kind, weight, setting], and is read at each call. `state` is
    scratch, and must start on a cache line.
    """

    cdef const Kernels* kernels
    cdef Walk walk
    cdef object arrays  # keeps alive what `walk` points to
    cdef bint has_modes  # whether the state holds modes that `spread` can use

    def __init__(
        self,
        const double[:, ::1] x,
        const double[::1] sign,
        const uint8_t[::1] kind,
        const double[:, :, ::1] variance,
        double[::1] state,
    ):
        cdef Py_ssize_t n = x.shape[0]
        cdef Py_ssize_t d = x.shape[1]
        cdef Py_ssize_t trial
        if (
            min(n, d) < 1
            or (sign.shape[0], kind.shape[0], state.shape[0]) != (n, n, state_size(n, d))
            or (variance.shape[0], variance.shape[1], variance.shape[2]) != (STEP_KINDS, d, CHAINS)
            or <size_t> &state[0] % 32
        ):
            raise ValueError("The arrays' shapes do not agree.")
        for trial in range(n):
            if kind[trial] >= STEP_KINDS:
                raise ValueError("There is no such kind of step.")
        self.kernels = cw_kernels()
        self.arrays = (x, sign, kind, variance, state)
        self.walk = Walk(n, d, &x[0, 0], &sign[0], &kind[0], &variance[0, 0, 0], 0, 0.5, &state[0])

    def set_lapse(self, double lapse, double lapse_bias):
        """Take a share of the responses to be guesses, of which the share `lapse_bias` are positive."""
        self.walk.lapse = lapse
        self.walk.lapse_bias = lapse_bias
        self.has_modes = False

    def modes(self, const double[::1] start, double tolerance, double[::1] evidence):
        """Find each setting's posterior mode, from the linear predictors `start`, [trial].

        Fill `evidence`, [setting], with the Laplace log evidence, which is NaN where the search fails.
        """
        if (start.shape[0], evidence.shape[0]) != (self.walk.n_trials, CHAINS):
            raise ValueError("The arrays' shapes do not agree.")
        with nogil:
            self.kernels.drift_modes(&self.walk, &start[0], tolerance, &evidence[0])
        self.has_modes = True

    def spread(
        self,
        const double[::1] share,
        double[:, :, :, ::1] slopes,
        double[::1] predictor,
        double[:, :, ::1] jumps=None,
        double[:, :, ::1] moments=None,
        const Py_ssize_t[::1] knots=None,
        double[:, :, ::1] products=None,
    ):
        """Compute what follows from the last modes, and use them up. `Spread` in `simd/models/drift.h` has the fields.

        `slopes` is filled, as [slope or freedom, kind, weight, setting]. The others get sums over the settings added to
        them, weighted by `share`, [setting]:

            predictor    [trial]
            jumps        [score or information, trial, weight]
            moments      [mean, square or skew; trial; weight]
            products     [knot, weight, weight], at the trials in `knots`, and only together with `moments`
        """
        cdef Py_ssize_t n = self.walk.n_trials
        cdef Py_ssize_t d = self.walk.n_weights
        cdef Spread out = Spread(
            &share[0], &slopes[0, 0, 0, 0], &slopes[1, 0, 0, 0], &predictor[0],
            NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL,
        )
        if (
            not self.has_modes
            or (share.shape[0], predictor.shape[0]) != (CHAINS, n)
            or (slopes.shape[0], slopes.shape[1], slopes.shape[2], slopes.shape[3]) != (2, STEP_KINDS, d, CHAINS)
            or (jumps is not None and _shape(jumps) != (2, n, d))
            or (moments is not None and _shape(moments) != (3, n, d))
            or (knots is not None and (products is None or _shape(products) != (knots.shape[0], d, d)))
        ):
            raise ValueError("The modes must come first, and the arrays' shapes must agree.")
        if jumps is not None:
            out.score, out.information = &jumps[0, 0, 0], &jumps[1, 0, 0]
        if moments is not None:
            out.mean, out.square, out.skew = &moments[0, 0, 0], &moments[1, 0, 0], &moments[2, 0, 0]
        if knots is not None and knots.shape[0]:
            out.n_knots, out.knots, out.products = knots.shape[0], <const ptrdiff_t*> &knots[0], &products[0, 0, 0]
        self.has_modes = False
        with nogil:
            self.kernels.drift_spread(&self.walk, &out)

    def forecast(self, double[:, ::1] log_odds):
        """Fill `log_odds`, [trial, setting], with each response's prediction from the earlier trials alone."""
        if (log_odds.shape[0], log_odds.shape[1]) != (self.walk.n_trials, CHAINS):
            raise ValueError("The arrays' shapes do not agree.")
        self.has_modes = False
        with nogil:
            self.kernels.drift_forecast(&self.walk, &log_odds[0, 0])


cdef tuple _shape(double[:, :, ::1] array):
    return array.shape[0], array.shape[1], array.shape[2]
