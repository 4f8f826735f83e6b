"""Psychometric curves: their likelihood on a grid, and the mode of probit regressions that share a lapse rate.

`integrate` serves `psychometric/_engine/posterior.py`. All the rest is `fit`, for `psychometric/_engine/peak.py`. A
cell is some trials at one stimulus, and its chance of a success is

    p = lapse · bias + (1 − lapse) Φ(x · coefficients)

with its condition's coefficients, and a fixed bias. The fit maximises the binomial log likelihood plus two weak
penalties. One is Jeffreys' prior of the lapse-free probit on each condition's coefficients (Firth 1993), which keeps
separated data finite whatever the stimulus units. The other is a beta prior on the lapse rate.

The method is Fisher's scoring: each step solves information @ step = score, where the score is the gradient and the
information is the expected negative Hessian. The lapse rate moves on its logit.
"""

from libc.math cimport INFINITY, M_PI, exp, fabs, fmax, fmin, log, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from cuewise._ext.kernels cimport (
    BY_LAPSE, LAPSE_FLOOR, LAPSE_SCALE, MOST_DOUBLES, WITH_LAPSES, Cells, Kernels, Rates, SHAPE_gumbel, SHAPE_logistic,
    SHAPE_normal, cw_kernels,
)

SHAPES = {"normal": SHAPE_normal, "logistic": SHAPE_logistic, "gumbel": SHAPE_gumbel}

cdef int MAX_STEPS = 300  # only a guard: scoring takes tens of steps at worst
cdef int MAX_BACKTRACKS = 40  # halvings, after which a step is lost in rounding
cdef double MAX_PROBIT = 37.0  # the normal tail underflows beyond this
cdef double MAX_LOGIT_STEP = 1.5  # the information on a lapse rate near 0 is too small to trust a full step
# Squared distances to the optimum, in standard errors: aimed for, and accepted.
cdef double TARGET = 1e-10
cdef double ACCEPTABLE = 1e-3


cdef struct Problem:
    Py_ssize_t n_conditions
    Py_ssize_t width  # coefficients per condition
    const Py_ssize_t* starts  # each condition's first cell, and then the number of cells
    const double* design  # [cell, coefficient]
    const unsigned char* is_padding  # [condition, coefficient]
    const double* trials  # [cell]
    const double* successes  # [cell]
    bint fit_lapse
    double lapse_bias  # the share of lapses that are successes
    double prior_lapses  # the penalty is prior_lapses · log(lapse) + prior_attentive · log(1 − lapse)
    double prior_attentive
    const Kernels* kernels


cdef struct Scratch:
    double* information  # one Cholesky factor per condition
    double* coupling  # information between each coefficient and the lapse
    double* jeffreys  # one condition's lapse-free information, and then its Cholesky factor
    double* jeffreys_slope  # per cell: derivative of its lapse-free weight
    double* probit  # these three are by cell of one condition: x · coefficients, Φ of it, and 1 − Φ
    double* below
    double* above
    double* row  # a copy of one cell's x
    double* step  # these three are laid out as a point is: [condition, coefficient], and then the lapse
    double* accepted_step  # the step from the last accepted point
    double* candidate


cdef inline bint cholesky(double* a, Py_ssize_t n) noexcept nogil:
    """Replace the lower triangle of `a`, [n, n], by its Cholesky factor L. Return False if it is nearly singular.

    LAPACK's overhead would dwarf the work on a 2 × 2 matrix.
    """
    cdef Py_ssize_t i, j, k
    cdef double total
    for i in range(n):
        for j in range(i + 1):
            total = a[i * n + j]
            for k in range(j):
                total -= a[i * n + k] * a[j * n + k]
            if i > j:
                a[i * n + j] = total / a[j * n + j]
            elif total > 1e-14 * a[i * n + i]:
                a[i * n + i] = sqrt(total)
            else:
                return False
    return True


cdef inline void solve_lower(const double* a, double* b, Py_ssize_t n) noexcept nogil:
    """Replace b by L⁻¹ b, where L is the lower triangle of `a`."""
    cdef Py_ssize_t i, k
    for i in range(n):
        for k in range(i):
            b[i] -= a[i * n + k] * b[k]
        b[i] /= a[i * n + i]


cdef inline void solve_upper(const double* a, double* b, Py_ssize_t n) noexcept nogil:
    """Replace b by L'⁻¹ b, where L is the lower triangle of `a`."""
    cdef Py_ssize_t i, k
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            b[i] -= a[k * n + i] * b[k]
        b[i] /= a[i * n + i]


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double total = 0.0
    cdef Py_ssize_t i
    for i in range(n):
        total += a[i] * b[i]
    return total


cdef double add_condition(
    const Problem* problem,
    Scratch* scratch,
    Py_ssize_t condition,
    const double* coefficients,
    double lapse,
    double* lapse_score,
    double* lapse_information,
) noexcept nogil:
    """Return one condition's objective, or −inf if its information is singular. Add to the lapse's two sums.

    With L the Cholesky factor of its information, it leaves L in `scratch.information`, L⁻¹ score in `scratch.step`,
    and L⁻¹ coupling in `scratch.coupling`.

    A cell of n trials and k successes, with q = 1 − p, adds (k − n p) p′ / (p q) to a parameter's score, and n p′ p′ /
    (p q) to the information of a pair, where p′ is the slope of p by each.
    """
    cdef Py_ssize_t width = problem.width, cell, i, j
    cdef double* score = scratch.step + condition * width
    cdef double* coupling = scratch.coupling + condition * width
    cdef double* information = scratch.information + condition * width * width
    cdef double* jeffreys = scratch.jeffreys
    cdef const double* x
    cdef double objective, probit, below, above, density, p, q, n, k
    cdef double by_probit, by_lapse, residual, weight, plain_weight, pull
    cdef double floor = LAPSE_FLOOR(0, problem.lapse_bias, lapse)
    cdef double other_floor = LAPSE_FLOOR(0, 1 - problem.lapse_bias, lapse)
    cdef double scale = LAPSE_SCALE(1, lapse)
    cdef Py_ssize_t first = problem.starts[condition]
    cdef Py_ssize_t n_cells = problem.starts[condition + 1] - first
    cdef Cells cells = Cells(SHAPE_normal, n_cells, problem.trials + first, problem.successes + first)
    cdef Rates rates = Rates(floor, other_floor, scale, 0)

    for i in range(n_cells):
        probit = dot(problem.design + (first + i) * width, coefficients, width)
        scratch.probit[i] = fmax(-MAX_PROBIT, fmin(MAX_PROBIT, probit))
    objective = problem.kernels.curve_at(&cells, &rates, scratch.probit, scratch.below, scratch.above)
    memset(score, 0, width * sizeof(double))
    memset(coupling, 0, width * sizeof(double))
    memset(information, 0, width * width * sizeof(double))
    memset(jeffreys, 0, width * width * sizeof(double))
    for cell in range(problem.starts[condition], problem.starts[condition + 1]):
        x = problem.design + cell * width
        n, k = problem.trials[cell], problem.successes[cell]
        probit, below, above = scratch.probit[cell - first], scratch.below[cell - first], scratch.above[cell - first]
        density = exp(-0.5 * probit * probit) / sqrt(2.0 * M_PI)
        p, q = WITH_LAPSES(floor, scale, below), WITH_LAPSES(other_floor, scale, above)

        # Derivatives of p are divided by p q first, so that the tails stay finite.
        by_probit = scale * density / (p * q)
        by_lapse = BY_LAPSE(problem.lapse_bias, 1, below) * lapse * (1.0 - lapse)  # by the lapse's logit
        residual = k * q - (n - k) * p
        weight = n * by_probit * scale * density
        plain_weight = n * density / (below * above) * density
        scratch.jeffreys_slope[cell] = plain_weight * (
            density / above - density / below - 2.0 * probit
        )
        lapse_score[0] += by_lapse / (p * q) * residual
        lapse_information[0] += by_lapse / (p * q) * by_lapse * n
        for i in range(width):
            score[i] += residual * by_probit * x[i]
            coupling[i] += n * by_probit * by_lapse * x[i]
            for j in range(i + 1):
                information[i * width + j] += weight * x[i] * x[j]
                jeffreys[i * width + j] += plain_weight * x[i] * x[j]

    for i in range(width):
        # A condition with fewer coefficients than the others is padded with zeros, and those stay where they are.
        if problem.is_padding[condition * width + i]:
            information[i * width + i] = jeffreys[i * width + i] = 1.0
    if not (cholesky(information, width) and cholesky(jeffreys, width)):
        return -INFINITY
    # Jeffreys' penalty is ½ log det J, where J = Σ plain_weight · x x'. That is the sum of the logarithms of its
    # factor's diagonal. Its gradient is ½ Σ jeffreys_slope · (x' J⁻¹ x) x.
    for i in range(width):
        objective += log(jeffreys[i * width + i])
    for cell in range(problem.starts[condition], problem.starts[condition + 1]):
        x = problem.design + cell * width
        memcpy(scratch.row, x, width * sizeof(double))
        solve_lower(jeffreys, scratch.row, width)
        pull = 0.5 * scratch.jeffreys_slope[cell] * dot(scratch.row, scratch.row, width)
        for i in range(width):
            score[i] += pull * x[i]
    solve_lower(information, score, width)
    solve_lower(information, coupling, width)
    return objective


cdef double evaluate(
    const Problem* problem, Scratch* scratch, const double* point, double* slope_out
) noexcept nogil:
    """Return the objective at `point`, and leave Fisher's scoring step in `scratch.step`.

    Conditions meet only through the lapse, so its step is solved for first. Eliminating the coefficients takes
    coupling' information⁻¹ score from its score, and coupling' information⁻¹ coupling from its information (the Schur
    complement). Each condition's step is then information⁻¹ (score − coupling · the lapse's step).

    `slope_out` gets the objective's slope along the step, score · step. Near the mode, that is the squared distance to
    it in standard errors.
    """
    cdef Py_ssize_t width = problem.width
    cdef Py_ssize_t size = problem.n_conditions * width
    cdef Py_ssize_t i
    cdef double lapse = point[size]
    cdef double objective = 0.0
    cdef double score = 0.0
    cdef double information = 0.0
    cdef double lapse_step = 0.0
    cdef double prior_trials = problem.prior_lapses + problem.prior_attentive

    for i in range(problem.n_conditions):
        objective += add_condition(
            problem, scratch, i, point + i * width, lapse, &score, &information
        )
    if objective == -INFINITY:
        return objective
    slope_out[0] = dot(scratch.step, scratch.step, size)
    if problem.fit_lapse:
        objective += problem.prior_lapses * log(lapse)
        objective += problem.prior_attentive * log(1.0 - lapse)
        score += problem.prior_lapses - prior_trials * lapse
        score -= dot(scratch.coupling, scratch.step, size)
        information += prior_trials * lapse * (1.0 - lapse)
        information -= dot(scratch.coupling, scratch.coupling, size)
        lapse_step = fmax(-MAX_LOGIT_STEP, fmin(MAX_LOGIT_STEP, score / information))
        slope_out[0] += score * lapse_step
    for i in range(size):
        scratch.step[i] -= scratch.coupling[i] * lapse_step
    for i in range(problem.n_conditions):
        solve_upper(
            scratch.information + i * width * width, scratch.step + i * width, width
        )
    scratch.step[size] = lapse_step
    return objective


cdef bint maximise(const Problem* problem, Scratch* scratch, double* point) noexcept nogil:
    """Move `point` to the mode, and say whether it got there. Each step is halved until it gains enough."""
    cdef Py_ssize_t size = problem.n_conditions * problem.width, i
    cdef double slope = INFINITY, new_slope = INFINITY, length, gain, odds
    cdef double objective = evaluate(problem, scratch, point, &slope)
    cdef int _step, _backtrack

    if not objective > -INFINITY:
        return False
    for _step in range(MAX_STEPS):
        if slope < TARGET + 1e-14 * fabs(objective):  # or lost in rounding
            return True
        memcpy(scratch.accepted_step, scratch.step, (size + 1) * sizeof(double))
        length = 1.0
        for _backtrack in range(MAX_BACKTRACKS):
            for i in range(size):
                scratch.candidate[i] = point[i] + length * scratch.accepted_step[i]
            # A point holds the lapse rate itself, but its step is on the logit, and so multiplies the odds.
            odds = point[size] * exp(length * scratch.accepted_step[size])
            scratch.candidate[size] = odds / (odds + (1.0 - point[size]))
            gain = evaluate(problem, scratch, scratch.candidate, &new_slope) - objective
            # Scoring overshoots where the penalty dominates. A demanding test halves
            # those steps, which would otherwise bounce across the optimum.
            if gain >= 0.25 * length * slope:
                break
            length *= 0.5
        else:
            break
        memcpy(point, scratch.candidate, (size + problem.fit_lapse) * sizeof(double))
        objective += gain
        slope = new_slope
    return slope < ACCEPTABLE


def fit(
    const double[:, ::1] design,
    const Py_ssize_t[::1] starts,
    const unsigned char[::1] is_padding,
    const double[::1] trials,
    const double[:, ::1] successes,
    bint fit_lapse,
    double lapse_bias,
    double prior_lapses,
    double prior_attentive,
    double[:, ::1] parameters_out,
    unsigned char[::1] converged_out,
):
    """Fit each row of `successes`, [fit, cell], starting from that row of `parameters_out`, which gets the result.

    `design` is [cell, coefficient], and condition c owns the cells `starts[c]:starts[c + 1]`. A row of parameters holds
    each condition's coefficients in turn, then the lapse rate, which stays as it is without `fit_lapse`. `is_padding`
    marks the coefficients that a condition does not have. `converged_out` is [fit].
    """
    cdef Py_ssize_t n_cells = design.shape[0]
    cdef Py_ssize_t width = design.shape[1]
    cdef Py_ssize_t n_conditions = starts.shape[0] - 1
    cdef Py_ssize_t n_fits = successes.shape[0]
    cdef Py_ssize_t size = n_conditions * width + 1, i
    cdef Problem problem
    cdef Scratch scratch

    if (
        min(n_conditions, width) < 1
        or starts[0] != 0
        or starts[n_conditions] != n_cells
        or is_padding.shape[0] != size - 1
        or trials.shape[0] != n_cells
        or successes.shape[1] != n_cells
        or parameters_out.shape[0] != n_fits
        or parameters_out.shape[1] != size
        or converged_out.shape[0] != n_fits
    ):
        raise ValueError("The arrays' shapes do not agree.")
    for i in range(n_conditions):
        if starts[i] >= starts[i + 1]:
            raise ValueError("Every condition needs at least one cell.")

    problem = Problem(
        n_conditions, width, &starts[0], &design[0, 0], &is_padding[0], &trials[0], NULL,
        fit_lapse, lapse_bias, prior_lapses, prior_attentive, cw_kernels(),
    )
    # All the scratch arrays are cut from one allocation.
    scratch.information = <double*> calloc(
        size * (width + 4) + width * (width + 1) + 4 * (n_cells + MOST_DOUBLES), sizeof(double)
    )
    if scratch.information == NULL:
        raise MemoryError()
    scratch.coupling = scratch.information + size * width
    scratch.step = scratch.coupling + size
    scratch.accepted_step = scratch.step + size
    scratch.candidate = scratch.accepted_step + size
    scratch.jeffreys = scratch.candidate + size
    scratch.row = scratch.jeffreys + width * width
    scratch.jeffreys_slope = scratch.row + width
    scratch.probit = scratch.jeffreys_slope + n_cells
    scratch.below = scratch.probit + n_cells + MOST_DOUBLES
    scratch.above = scratch.below + n_cells + MOST_DOUBLES
    with nogil:
        for i in range(n_fits):
            problem.successes = &successes[i, 0]
            converged_out[i] = maximise(&problem, &scratch, &parameters_out[i, 0])
    free(scratch.information)


def integrate(
    str shape,
    const double[:, ::1] cells,
    const double[::1] offset,
    const double[::1] slope,
    const double[:, ::1] rates,
    double[:, ::1] mass,
    double[::1] log_total_out,
):
    """Multiply a grid's weights by the likelihood, with `curve_grid` of `simd/models/curves.c`.

    The rows of `cells` are stimuli, trials and successes. Each point of the grid is the curve with z = offset + slope ·
    stimulus. Each row of `rates` holds the fields of a `Rates`. `mass`, [rates, point], comes with log weights, and
    leaves with weight times likelihood, as shares of each row's total. `log_total_out`, [rates], gets the logarithms of
    those totals.
    """
    cdef const Kernels* kernels = cw_kernels()
    cdef Py_ssize_t n_points = offset.shape[0]
    cdef Py_ssize_t n_rates = rates.shape[0]
    if (
        cells.shape[0] != 3
        or min(cells.shape[1], n_points, n_rates) < 1
        or n_points % MOST_DOUBLES
        or slope.shape[0] != n_points
        or rates.shape[1] * sizeof(double) != sizeof(Rates)
        or mass.shape[0] != n_rates
        or mass.shape[1] != n_points
        or log_total_out.shape[0] != n_rates
    ):
        raise ValueError("The arrays' shapes do not agree.")
    cdef Cells data = Cells(SHAPES[shape], cells.shape[1], &cells[1, 0], &cells[2, 0])
    with nogil:
        kernels.curve_grid(
            &data, &cells[0, 0], n_points, &offset[0], &slope[0], n_rates, <const Rates*> &rates[0, 0],
            &mass[0, 0], &log_total_out[0],
        )
