# Cython's view of the C kernels in `simd`. Each block repeats the declarations of the header that it names, which is
# where the fields and their layouts are described. `simd/kernels.h` has the conventions.
#
# The C compiler reads the header itself, so a block needs only the names that Cython code uses. But a call such as
# `Cells(shape, n, ...)` fills a struct's fields in the order in which they are listed here.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "regression/rows.h":
    enum:
        TILE
        OUTPUT_STRIDE
        LAPSE_SLOPE
        ENERGY
        EXTRA_SUMS

    ctypedef enum TermKind:
        TERM_logit
        TERM_normal
        TERM_student

    int term_named(const char *name)

    ctypedef struct PerRow:
        const void *offset
        const void *label
        const void *weight

    ctypedef struct Grouping:
        ptrdiff_t n_terms, first
        const int32_t *level
        const float *in_float
        const double *in_double

    ctypedef struct Term:
        TermKind kind
        ptrdiff_t n_rows, n_columns, n_outputs
        int n_ordered
        bint unit_weights, mixed
        double base[2]
        double rate[2]
        double span
        const float *high
        const float *low
        const int64_t *starts
        const int32_t *columns
        const double *values
        PerRow in_float, in_double
        ptrdiff_t n_groupings, n_effects
        const Grouping *groupings

    ctypedef struct Point:
        const void *coef
        double lapse[4]
        const double *edges

    ctypedef struct Request:
        const Point *points
        int n_points
        bint with_gradient, high_only


cdef extern from "kernels.h":
    enum: ROUGH_PANEL
    bint has_floor(const Term *, double lapse) nogil


cdef extern from "cutpoints.h" nogil:
    ctypedef struct Cutpoints:
        ptrdiff_t n_gaps, anchor, n_columns
        const double *mean_row
        double precision, inverse_df

    void place_edges(const Cutpoints *, const double *log_gaps, double *edges)
    void add_prior_of_cutpoints(
        const Cutpoints *, const double *coef, const double *log_gaps, const double *edges, double *energy,
        double *by_edge, double *by_coef,
    )
    void slopes_by_log_gaps(const Cutpoints *, const double *log_gaps, const double *by_edge, double *by_log_gap)


cdef extern from "regression/logit.h":
    ctypedef struct Frames:
        const float *tiles
        const float *directions
        const float *scales
        ptrdiff_t n_groups

    ctypedef struct Normal:
        const float *mean
        const float *root
        const float *nodes
        const float *weights
        int n_nodes


cdef extern from "lapses.h" nogil:
    double LAPSE_FLOOR(double base, double rate, double lapse)
    double LAPSE_SCALE(double span, double lapse)
    double WITH_LAPSES(double floor, double scale, double f)
    double BY_LAPSE(double rate, double span, double f)


cdef extern from "models/curves.h":
    ctypedef enum CurveShape:
        SHAPE_normal
        SHAPE_logistic
        SHAPE_gumbel

    ctypedef struct Cells:
        CurveShape shape
        ptrdiff_t n_cells
        const double *trials
        const double *successes

    ctypedef struct Rates:
        double floor, other_floor, scale, concentration


cdef extern from "sampling/transport.h":
    ctypedef struct Transport:
        ptrdiff_t n_effects
        const int32_t *entry
        const int32_t *slot
        const int32_t *n_before
        const double *precision
        const double *pull
        const int32_t *starts
        const int32_t *columns
        const double *coupling
        double *v
        double *root
        double *excess
        double *v_slope

    ctypedef struct LocalScales:
        ptrdiff_t n
        double slab
        double *by_log
        double *prior_slope


cdef extern from "regression/margins.h":
    ctypedef struct Margins:
        TermKind link
        ptrdiff_t n_rows
        double width
        const double *sign
        const double *weight
        const double *size
        double *eta
        double *by_u
        double *by_tau
        double *by_centre
        double *pull
        double *volume_by_u
        double *volume_by_tau


cdef extern from "models/observers.h":
    ctypedef enum Strategy:
        SEGREGATION
        CRITERION

    ctypedef struct Traits:
        pass

    ctypedef struct Stimuli:
        Strategy strategy
        bint exact
        double period
        ptrdiff_t n
        const double *first
        const double *second
        const double *response


cdef extern from "models/drift.h":
    enum: STEP_KINDS
    ptrdiff_t WALK_STATE(ptrdiff_t n_trials, ptrdiff_t n_weights)

    ctypedef struct Walk:
        ptrdiff_t n_trials, n_weights
        const double *x
        const double *sign
        const uint8_t *kind
        const double *variance
        double lapse
        double lapse_bias
        double *state

    ctypedef struct Spread:
        const double *share
        double *slope
        double *freedom
        double *predictor
        double *score
        double *information
        double *mean
        double *square
        double *skew
        ptrdiff_t n_knots
        const ptrdiff_t *knots
        double *products


cdef extern from "kernels.h" nogil:
    ctypedef uint64_t Stream

    enum:
        PANEL
        MOST_DOUBLES
        SAMPLES
        MAX_SAMPLES
        DRAW_TILE

    ctypedef struct TiledDraws:
        TermKind link
        ptrdiff_t n_classes, n_outputs, n_sources, n_tiles
        const double *table
        const double *cutpoints

    ctypedef struct Mixing:
        TermKind link
        ptrdiff_t n_classes, n_draws
        const double *weight
        const double *scale
        const double *floor
        const double *edges

    ctypedef struct Kernels:
        const char *name
        void uniform(Stream *, ptrdiff_t n, double *out) nogil
        void normal(Stream *, ptrdiff_t n, double *out) nogil
        void truncated_logistic(Stream *, ptrdiff_t n, const double *loc, const uint8_t *positive, double *out) nogil
        int mixing_variance(Stream *, ptrdiff_t n, const double *residual, double *out) nogil
        void kolmogorov_smirnov(Stream *, ptrdiff_t n, double *out) nogil
        void pass_float(const Term *, ptrdiff_t begin, ptrdiff_t end, Request, void *scratch, double *sums) nogil
        void pass_double(const Term *, ptrdiff_t begin, ptrdiff_t end, Request, void *scratch, double *sums) nogil
        void logit_expectations(
            const Term *, ptrdiff_t begin, ptrdiff_t end, const Normal *, double *gradient, double *hessian
        ) nogil
        void logit_frames(
            const Term *, ptrdiff_t begin, ptrdiff_t end, const float *centre, const Frames *, double *sums
        ) nogil
        void logit_series(
            const Term *, ptrdiff_t begin, ptrdiff_t end, const float *centre, ptrdiff_t n_groups, const float *steps,
            double *sums,
        ) nogil
        void logit_likelihoods(ptrdiff_t n, double sign, double *eta) nogil
        ptrdiff_t gather_below(ptrdiff_t n, const double *values, double limit, double *low, double *sums) nogil
        double smooth_tail(ptrdiff_t n, const double *depths, double *excess, double *scratch) nogil
        void rough_product(ptrdiff_t n, const float *tiles, bint is_upper, const float *x, double *out) nogil
        void predictors(const Term *, const double *coef, float *out) nogil
        void transport(const Transport *, const double *scales, double *u, double *x, bint invert, double *energy) nogil
        void transport_slopes(
            const Transport *, const double *scales, const double *u, double *by_x, double *by_u, double *by_scale
        ) nogil
        void local_scales(const LocalScales *, const double *tau, const double *logs, double *out, double *energy) nogil
        void margins(const Margins *, const double *tau, const double *centre, const double *u, double *energy) nogil
        void triangular_product(ptrdiff_t n, const double *panels, const double *x, double *out) nogil
        void transposed_product(ptrdiff_t n, const double *panels, const double *x, double *out) nogil
        void add_gram(ptrdiff_t n, ptrdiff_t d, const double *X, const double *weight, double *out) nogil
        void add_rows(const TiledDraws *, ptrdiff_t n_rows, ptrdiff_t n_terms, const ptrdiff_t *source,
                      const double *value, const double *weight, double *scratch, double *sums) nogil
        void class_moments(const Mixing *, double *values, double *mean, double *sd) nogil
        void between_cutpoints(
            TermKind, ptrdiff_t n, const double *lower, const double *upper, double *log_p, double *by_lower,
            double *by_upper,
        ) nogil
        double logistic_tail(ptrdiff_t n, const float *gaps, double middle) nogil
        double curve_at(const Cells *, const Rates *, const double *z, double *below, double *above) nogil
        void curve_grid(
            const Cells *, const double *x, ptrdiff_t n_points, const double *offset, const double *slope,
            ptrdiff_t n_rates, const Rates *, double *mass, double *log_total,
        ) nogil
        void observer_choices(const Traits *, const Stimuli *, double *scratch, double *out) nogil
        void observer_settings(const Traits *, const Stimuli *, double *out) nogil
        void observer_unity(const Traits *, const Stimuli *, double *out) nogil
        void drift_modes(const Walk *, const double *start, double tolerance, double *evidence) nogil
        void drift_spread(const Walk *, const Spread *) nogil
        void drift_forecast(const Walk *, double *log_odds) nogil
        void trimmed_variances(int, ptrdiff_t n, const double *x, double cutoff, double *variance, double *kept) nogil
        void resample(Stream *, uint32_t n_pool, const double *pool, ptrdiff_t n, double *out) nogil

    const Kernels *cw_kernels()
