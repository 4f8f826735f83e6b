"""The posterior density of a regression, for `logistic/_model/regression.py` and `logistic/_model/logit.py`.

Its energy (negative log posterior) is a sum over the data's rows plus one over the prior's, each of a function of η =
offset + row · coefficients. `simd/regression/rows.h` has the formula and the rows' layout.

A parameter vector θ is [entry, chain]: the coefficients of each output, the effects of any groupings, which have no
prior here, the log gaps between any cutpoints, and then the logit of the lapse rate if that is fitted. The rows are cut
into shares that depend on the data alone, and their sums are added in a fixed order, so the result is the same for any
number of threads.
"""

import numpy as np

from libc.math cimport INFINITY, exp, fabs, log, log1p, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from cuewise._ext.density cimport CHAINS, CLOSE, EXACT, MAX_POINTS, ROUGH, Density, Precision
from cuewise._ext.kernels cimport (
    ENERGY, EXTRA_SUMS, LAPSE_SLOPE, OUTPUT_STRIDE, TERM_logit, TERM_normal, TERM_student, TILE, Cutpoints, Frames,
    Grouping, Kernels, Normal, PerRow, Point, Request, Term, TermKind, add_prior_of_cutpoints, cw_kernels, has_floor,
    place_edges, slopes_by_log_gaps, term_named,
)

# Python cannot see a C constant, so those that it needs are put in the module under the same names.
globals()["TILE"] = TILE

# Work is counted in matrix entries.
cdef enum:
    ROW_WORK = 8  # a row's exponential costs about as much as this many
    SHARE_WORK = 100_000  # some tens of microseconds, beside which claiming a share costs nothing
    SHARE_ROWS = 100  # with fewer, adding up the lanes of the gradient would rival the products
    MAX_GROUPINGS = 16
    MAX_SHARES = 64  # more than a workstation has cores, and few enough to add up quickly

globals()["MAX_GROUPINGS"] = MAX_GROUPINGS

cdef double ROUNDING = 6e-8  # the largest relative error of one operation in single precision

globals()["ROUNDING"] = ROUNDING


cdef const void *_address(array) except NULL:
    """Give the address of a contiguous array of any type. The caller must keep the array alive."""
    cdef const unsigned char[::1] memory = array.reshape(-1).view(np.uint8)
    return &memory[0]


cdef PerRow _per_row(vectors) except *:
    return PerRow(_address(vectors[0]), _address(vectors[1]), _address(vectors[2]))


cdef int _describe(Term *out, rows, Py_ssize_t n_outputs) except -1:
    """Point a Term at `rows`, which are the TiledRows or CompressedRows of `logistic/_coordinates/tiles.py`."""
    out.n_rows = len(rows.weight)
    out.n_columns = rows.n_columns
    out.n_outputs = n_outputs
    out.high = out.low = <const float *>_address(rows.high)
    if rows.is_sparse:
        out.starts, out.columns = <const int64_t *>_address(rows.starts), <const int32_t *>_address(rows.indices)
        out.values = <const double *>_address(rows.values)
    else:
        out.low = <const float *>_address(rows.low)
    out.in_float = _per_row(rows.in_float)
    out.in_double = _per_row(rows.in_double)
    return 0


def is_compiled(link):
    """Say whether the kernels have a link of this name."""
    return term_named(link.encode()) >= 0


cdef class LogitRows:
    """The kernels of `simd/regression/logit.c`, which has the formulas, on tiled rows.

    A `part` is a slice of the rows that starts on a tile. Threads may share this object.
    """

    cdef const Kernels *kernels
    cdef Term term
    cdef object rows

    def __cinit__(self, rows):
        self.kernels = cw_kernels()
        self.rows = rows
        _describe(&self.term, rows, 1)

    def predictors(self, const double[:, ::1] coef, float[::1] eta_out):
        """Fill `eta_out`, [padded row], with η at the first chain of `coef`, [column, chain]."""
        with nogil:
            self.kernels.predictors(&self.term, &coef[0, 0], &eta_out[0])

    def add_expectations(
        self, part, const float[:, ::1] mean, const float[:, :, ::1] root, const float[:, ::1] rule,
        double[:, :, ::1] out,
    ):
        """Add the rows' mean Hessian and gradient under a Gaussian, whose `mean` and `root` are those of a `Normal`.

        `rule` is [node or weight, node]. `out[:-1]` gets the Hessian, as [four columns, row, column of the four], and
        `out[-1]` the gradient, as [column, chain].
        """
        cdef Py_ssize_t begin = part.start
        cdef Py_ssize_t end = (part.stop + TILE - 1) // TILE * TILE
        cdef Normal normal = Normal(&mean[0, 0], &root[0, 0, 0], &rule[0, 0], &rule[1, 0], rule.shape[1])
        cdef double *gradient = &out[out.shape[0] - 1, 0, 0]
        with nogil:
            self.kernels.logit_expectations(&self.term, begin, end, &normal, gradient, &out[0, 0, 0])

    def add_series(self, part, const float[::1] centre, const float[:, :, ::1] steps, double[:, :, ::1] out):
        """Add the Taylor series of the rows' loss about `centre`, which is each row's η, for each proposal.

        `steps` is [group, column, proposal of the four]. `out` is [group, 3, proposal of the four], and gets the even
        terms, the odd terms beyond the linear, and a bound on the rest.
        """
        cdef Py_ssize_t begin = part.start
        cdef Py_ssize_t end = (part.stop + TILE - 1) // TILE * TILE
        cdef Py_ssize_t n_fours = steps.shape[0]
        with nogil:
            self.kernels.logit_series(&self.term, begin, end, &centre[0], n_fours, &steps[0, 0, 0], &out[0, 0, 0])

    def add_series_of_frames(
        self, Py_ssize_t begin, const float[:, :, ::1] tiles, const float[::1] centre,
        const float[:, :, ::1] directions, const float[:, ::1] scales, double[:, :, ::1] out,
    ):
        """Add the same sums for the members of frames, as [frame, 3, member].

        `tiles` holds the rows from `begin` on, rotated to the frames' axes. `directions` is [group, axis, frame of the
        four], and `scales` is [frame, member].
        """
        cdef Py_ssize_t end = begin + tiles.shape[0] * TILE
        cdef Frames frames = Frames(&tiles[0, 0, 0], &directions[0, 0, 0], &scales[0, 0], directions.shape[0])
        with nogil:
            self.kernels.logit_frames(&self.term, begin, end, &centre[0], &frames, &out[0, 0, 0])


cdef class RegressionDensity(Density):
    """The energy of a regression, and its gradient.

    `data` and `prior` are tiled or compressed rows, and each of `groupings` has the same rows as `data`. `likelihood`
    gives the link, and the lapses and guesses. Ordered classes need the `CutpointPrior` of `_model/cutpoints.py`.
    """

    cdef Py_ssize_t n_coef  # the entries of θ, with the effects but without the gaps and the lapse rate
    cdef Py_ssize_t n_terms, n_effect_terms  # the most products in one row's η: with coefficients, and with effects
    cdef Py_ssize_t n_sums  # the doubles of `sums` that each share fills in this evaluation
    cdef Py_ssize_t n_data_shares, n_steering_shares
    cdef const Kernels *kernels
    cdef Term likelihood, steering, prior  # `steering` is the likelihood on the rows that give rough gradients
    cdef Grouping groupings[MAX_GROUPINGS]
    cdef object arrays, steering_rows  # keep alive what the terms point to
    cdef Cutpoints cutpoints
    cdef bint fits_lapse
    cdef double fixed_lapse
    cdef double lapse_a, lapse_b  # of the Beta prior on a fitted lapse rate

    # These are for `slack`. The norms and squares are over the weighted rows.
    cdef const double[::1] column_norms, effect_squares
    cdef double offset_norm, total_weight

    # These describe the evaluation that is under way, for `compute_share` to read on any thread.
    cdef Precision precision
    cdef Point exact_points[MAX_POINTS]
    cdef Point rough_points[MAX_POINTS]
    cdef Request of_likelihood, of_prior
    cdef float[:, ::1] rough_coef  # [point, entry × chain]
    cdef double[:, ::1] edges  # [point, edge × chain]
    cdef double[:, ::1] sums  # [share, entry × chain], with the entries of `simd/regression/rows.h`

    def __cinit__(self, likelihood, data, prior, groupings=(), cutpoint_prior=None):
        self.kernels = cw_kernels()
        self.arrays = data, prior, groupings, cutpoint_prior
        _describe(&self.likelihood, data, likelihood.n_outputs)
        _describe(&self.prior, prior, likelihood.n_outputs)
        self.prior.kind = TERM_student if prior.label.any() else TERM_normal
        self.likelihood.kind = <TermKind>term_named(likelihood.function.name.encode())
        weight = data.weight
        self.likelihood.unit_weights = ((weight == 0) | (weight == 1)).all()
        self.likelihood.mixed = likelihood.is_mixed
        base, rate, self.likelihood.span = likelihood.chance
        self.likelihood.base = base[:2]
        self.likelihood.rate = rate[:2]
        self.fits_lapse = likelihood.fits_lapse
        self.fixed_lapse = likelihood.lapse
        self.lapse_a, self.lapse_b = likelihood.lapse_prior or (0, 0)
        self.column_norms = data.column_norms
        self.offset_norm = sqrt(weight @ data.offset**2)
        self.total_weight = weight.sum()

        self.n_coef = self.likelihood.n_columns * likelihood.n_outputs
        # The work is the number of rows, with a dense prior's, times the cost of each, which is known further down.
        self.work = <double>(self.likelihood.n_rows + (not prior.is_sparse) * self.n_coef + likelihood.fits_lapse)
        self.n_terms = data.longest_row
        self._add_groupings(groupings)
        if cutpoint_prior is not None:
            self._add_cutpoints(likelihood.n_classes, cutpoint_prior)
        self.size = self.n_coef + self.cutpoints.n_gaps + self.fits_lapse
        # An effect's multiplications fill half a vector.
        self.work *= (data.work_per_row + 2 * self.n_effect_terms + ROW_WORK) * likelihood.n_outputs
        # Every share has sums of its own for all the entries.
        cdef double share_work = max(SHARE_WORK, 200 * (self.n_coef if data.is_sparse else self.likelihood.n_effects))
        cdef double most_shares = min(MAX_SHARES, self.work / share_work, self.likelihood.n_rows // SHARE_ROWS)
        # The number of shares is the largest power of two within those limits.
        self.n_data_shares = 1
        while 2 * self.n_data_shares <= most_shares:
            self.n_data_shares *= 2
        # The prior is one more share, too small to be worth a thread.
        self.divide(self.n_data_shares + 1, self.n_data_shares, likelihood.n_outputs * OUTPUT_STRIDE)

        self.rough_coef = np.empty((MAX_POINTS, self.n_coef * CHAINS), np.float32)
        n_entries = self.n_coef + MAX_POINTS * EXTRA_SUMS + self._n_edges()
        self.sums = np.empty((self.n_data_shares + 1, n_entries * CHAINS))
        self.steer_by(data)

    def steer_by(self, rows):
        """Take rough gradients from these rows alone. With groupings, they must be all the rows.

        Energies still use every row, so the accept step keeps the sampler exact.
        """
        self.steering = self.likelihood
        self.steering_rows = rows
        _describe(&self.steering, rows, self.likelihood.n_outputs)
        self.n_steering_shares = max(self.n_data_shares * self.steering.n_rows // self.likelihood.n_rows, 1)

    def set_precision_of_cutpoints(self, double precision):
        self.cutpoints.precision = precision

    cdef int _add_cutpoints(self, int n_classes, prior) except -1:
        self.likelihood.n_ordered = n_classes
        self.cutpoints = Cutpoints(
            n_classes - 2, prior.anchor, self.likelihood.n_columns, <const double *>_address(prior.mean_row),
            prior.precision, prior.inverse_df,
        )
        self.edges = np.empty((MAX_POINTS, self._n_edges() * CHAINS))
        return 0

    cdef Py_ssize_t _n_edges(self) noexcept nogil:
        return self.likelihood.n_ordered + 1 if self.likelihood.n_ordered else 0

    cdef int _add_groupings(self, groupings) except -1:
        """Describe each grouping to the kernels, and count its effects into `n_coef`."""
        self.likelihood.groupings = self.groupings
        for index, rows in enumerate(groupings[:MAX_GROUPINGS]):
            self.groupings[index] = Grouping(
                rows.in_float.shape[1], self.n_coef, <const int32_t *>_address(rows.level),
                <const float *>_address(rows.in_float), <const double *>_address(rows.in_double),
            )
            self.n_effect_terms += rows.in_float.shape[1]
            self.n_coef += rows.squares.size * self.likelihood.n_outputs
            self.likelihood.n_groupings += 1
        self.likelihood.n_effects = self.n_coef - self.likelihood.n_columns * self.likelihood.n_outputs
        self.prior.n_effects = self.likelihood.n_effects
        self.effect_squares = np.concatenate([np.empty(0), *[rows.squares.ravel() for rows in groupings]])
        return 0

    cdef int evaluate(
        self, const double *theta, int n_points, Precision precision, double *energy_out, double *gradient_out
    ) except -1 nogil:
        cdef Py_ssize_t c, p
        # A point's slope by the lapse rate and its energy follow the gradient, if there is one.
        cdef double *extra = &self.sums[0, self.n_coef * CHAINS if gradient_out else 0]
        cdef double lapse

        self.precision = precision
        self._request(theta, n_points, gradient_out != NULL)
        self.compute_shares(n_points)
        self._add_shares()
        for p in range(n_points):
            # A Beta(a, b) prior on the rate is rate^a (1 − rate)^b on its logit. The kernel's slope is by the rate, and
            # d rate / d logit = rate (1 − rate).
            for c in range(CHAINS if self.fits_lapse else 0):
                lapse = self.exact_points[p].lapse[c]
                extra[ENERGY * CHAINS + c] -= self.lapse_a * log(lapse) + self.lapse_b * log1p(-lapse)
                extra[LAPSE_SLOPE * CHAINS + c] *= lapse * (1 - lapse)
                extra[LAPSE_SLOPE * CHAINS + c] += self.lapse_b * lapse - self.lapse_a * (1 - lapse)
            if self.likelihood.n_ordered:
                self._finish_cutpoints(p, extra, gradient_out)
            if energy_out:
                memcpy(energy_out + p * CHAINS, extra + ENERGY * CHAINS, CHAINS * sizeof(double))
            extra += EXTRA_SUMS * CHAINS
        if gradient_out:
            memcpy(gradient_out, &self.sums[0, 0], self.n_coef * CHAINS * sizeof(double))
        if gradient_out and self.fits_lapse:
            extra = &self.sums[0, (self.n_coef + LAPSE_SLOPE) * CHAINS]
            memcpy(gradient_out + (self.size - 1) * CHAINS, extra, CHAINS * sizeof(double))
        return 0

    cdef void _finish_cutpoints(self, Py_ssize_t point, double *extra, double *gradient_out) noexcept nogil:
        """Add the cutpoints' prior to one point's sums, and write the gradient by the log gaps if it is wanted."""
        cdef const double *coef = <const double *>self.exact_points[point].coef
        cdef const double *log_gaps = coef + self.n_coef * CHAINS
        cdef double *by_edge = extra + EXTRA_SUMS * CHAINS if gradient_out else NULL
        add_prior_of_cutpoints(
            &self.cutpoints, coef, log_gaps, &self.edges[point, 0], extra + ENERGY * CHAINS, by_edge, &self.sums[0, 0]
        )
        if gradient_out:
            slopes_by_log_gaps(&self.cutpoints, log_gaps, by_edge, gradient_out + self.n_coef * CHAINS)

    cdef double slack(self, const double *theta, Py_ssize_t chain, double energy, Precision precision) noexcept nogil:
        """Bound the error of an energy, in the worst case of rounding. Only the two-class logit has estimates.

        1. Each η is off by some roundings of the sum of its terms' sizes: one if close, and three more than its number
           of terms if rough.
        2. Over the weighted rows, the norm of those sums is at most the sum of the terms' norms, which is `reach`.
        3. The root of a row's loss has a slope under 0.32, with lapses too. So the root of the energy moves by less
           than `shift`, 0.32 times the norm of η's errors, and the energy by less than (√energy + shift)² − energy.
        4. A rough energy also has the error of exp, log and a block's sums, `rest`. That is in part relative, and in
           part some roundings a trial.

        Underflow is left out, as too small to change a decision.
        """
        cdef double shift, reach = 0, rest = 0, squares = 0
        cdef Py_ssize_t j
        if precision == EXACT:
            return 0
        if self.likelihood.kind != TERM_logit or self.likelihood.n_ordered:
            return INFINITY
        if self.likelihood.mixed and not has_floor(&self.likelihood, self._lapse(theta, chain)):
            return INFINITY
        for j in range(self.likelihood.n_columns):
            reach += self.column_norms[j] * fabs(theta[j * CHAINS + chain])
        # A term's levels share no row, so their norms add in squares, and Cauchy's inequality joins the terms.
        for j in range(self.likelihood.n_effects):
            squares += self.effect_squares[j] * theta[(self.likelihood.n_columns + j) * CHAINS + chain] ** 2
        reach += sqrt(self.n_effect_terms * squares)
        if precision == ROUGH:
            reach = (self.n_terms + self.n_effect_terms + 3) * (reach + self.offset_norm)
            rest = 1e-5 * energy + (10 if self.likelihood.mixed else 4) * ROUNDING * self.total_weight
        shift = 0.32 * ROUNDING * reach
        return shift * (2 * sqrt(energy) + shift) + rest

    cdef double _lapse(self, const double *theta, Py_ssize_t chain) noexcept nogil:
        """Give one chain's lapse rate: from the last entry of θ if it is fitted, and otherwise the fixed one."""
        return 1 / (1 + exp(-theta[(self.size - 1) * CHAINS + chain])) if self.fits_lapse else self.fixed_lapse

    cdef void _request(self, const double *theta, int n_points, bint with_gradient) noexcept nogil:
        """Set up the points and requests that `compute_share` reads, with θ in single precision too if that is used."""
        cdef Py_ssize_t c, i, p, n_values = self.n_coef * CHAINS
        cdef float *rough_coef
        for p in range(n_points):
            self.exact_points[p].coef = theta
            for c in range(CHAINS):
                self.exact_points[p].lapse[c] = self._lapse(theta, c)
            if self.likelihood.n_ordered:
                place_edges(&self.cutpoints, theta + n_values, &self.edges[p, 0])
                self.exact_points[p].edges = &self.edges[p, 0]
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
        self.n_sums = with_gradient * (n_values + self._n_edges() * CHAINS) + n_points * EXTRA_SUMS * CHAINS

    cdef void _add_shares(self) noexcept nogil:
        """Leave the total of all shares in the first one's sums."""
        cdef Py_ssize_t i, share
        cdef double *total = &self.sums[0, 0]
        cdef const double *part
        for share in range(1, self.n_data_shares + 1):
            part = &self.sums[share, 0]
            for i in range(self.n_sums):
                total[i] += part[i]

    cdef void compute_share(self, int share, double *scratch) noexcept nogil:
        """Fill one share's sums. The last share is the prior, and the others divide the data's tiles evenly.

        There may be fewer steering shares than data shares, and then the rest get no rows.
        """
        cdef Py_ssize_t begin = 0
        cdef Py_ssize_t end = self.prior.n_rows
        cdef Py_ssize_t n_tiles, n_shares
        cdef const Term *term = &self.prior
        cdef Request request = self.of_prior
        if share < self.n_data_shares:
            request, term, n_shares = self.of_likelihood, &self.likelihood, self.n_data_shares
            if request.with_gradient and self.precision == ROUGH:
                term, n_shares = &self.steering, self.n_steering_shares
            n_tiles = term.n_rows // TILE
            begin = min(n_tiles * share // n_shares, n_tiles) * TILE
            end = min(n_tiles * (share + 1) // n_shares, n_tiles) * TILE
        memset(&self.sums[share, 0], 0, self.n_sums * sizeof(double))
        if request.points == &self.rough_points[0]:
            self.kernels.pass_float(term, begin, end, request, scratch, &self.sums[share, 0])
        else:
            self.kernels.pass_double(term, begin, end, request, scratch, &self.sums[share, 0])
