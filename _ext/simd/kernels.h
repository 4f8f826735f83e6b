/* The list of the kernels, which are the package's inner loops. There is one table of them for each instruction set.
 * Cython code gets a table from `cw_kernels`, and calls a kernel as `kernels.normal(...)`. Each kernel is described
 * where it is defined, and vector.h explains the notation that they are written in.
 *
 * Kernels allocate nothing, check no shapes, and never seed a stream. Their comments and names use these conventions:
 *
 *     [a][b]    The shape of an array in C order, so that NumPy's x[i, j] is x[i * n_b + j].
 *     energy    The negative log of a density, up to a constant.
 *     η, eta    A linear predictor.
 *     slope     A derivative. `by_x` is a derivative with respect to x, and `y_by_x` is that of y.
 *     rough     In single precision.
 *
 * To add a kernel, define PER_ISA(name) in a file that meson.build lists, and declare it in KERNELS and
 * ../kernels.pxd. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "models/curves.h"
#include "models/drift.h"
#include "regression/logit.h"
#include "regression/margins.h"
#include "models/observers.h"
#include "regression/rows.h"
#include "sampling/transport.h"

/* A `Stream *` points to the state of four interleaved xoshiro256++ generators: 16 words, not all zero. */
typedef uint64_t Stream;

enum { SAMPLES = 4 };       /* samples that trimmed_variances takes side by side */
enum { MAX_SAMPLES = 128 }; /* samples that it takes in one call */

enum { PANEL = 8 }; /* rows of a triangular matrix that are multiplied together: eight sums hide the latency */
enum { ROUGH_PANEL = 64 }; /* the same in single precision */
enum { MOST_DOUBLES = 4 }; /* in a vector of any kernel but the WIDE ones, so callers pad to a multiple of this */

/* What `class_moments` needs to know of the posterior draws. `scale` and `floor` are as in lapses.h. */
typedef struct {
    TermKind link;
    ptrdiff_t n_classes, n_draws; /* the draws are padded to whole vectors */
    const double *weight;         /* [draw], adding up to 1. The padding has weight 0 */
    const double *scale;          /* [draw] */
    const double *floor;          /* [class][draw] */
    const double *edges;          /* of ordered classes, [edge][draw], as in a `Point`. Otherwise NULL */
} Mixing;

enum { DRAW_TILE = 32 }; /* draws that `add_rows` takes together */

/* A source is one weight or effect. Two classes have one cutpoint, and a softmax has an output for each
 * class but the first, and ignores its cutpoints. */
typedef struct {
    TermKind link;
    ptrdiff_t n_classes, n_outputs, n_sources, n_tiles;
    const double *table;     /* [tile][source][output][draw] */
    const double *cutpoints; /* [tile][cutpoint][draw] */
} TiledDraws;

/* KERNELS(X) applies the macro X to each kernel's result type, name and arguments. So this one list gives the fields of
 * the table, the functions' prototypes, and the table's entries in table.c. */
#define KERNELS(X)                                                                                                  \
    /* stream.c */                                                                                                  \
    X(void, words, (Stream *, ptrdiff_t n, uint64_t *out))                                                          \
    X(void, uniform, (Stream *, ptrdiff_t n, double *out))                                                          \
    X(void, normal, (Stream *, ptrdiff_t n, double *out))                                                           \
    /* variates.c */                                                                                                \
    X(void, truncated_logistic, (Stream *, ptrdiff_t n, const double *loc, const uint8_t *positive, double *out))   \
    X(int, mixing_variance, (Stream *, ptrdiff_t n, const double *residual, double *out))                           \
    X(void, kolmogorov_smirnov, (Stream *, ptrdiff_t n, double *out))                                               \
    /* rows.c */                                                                                                    \
    X(void, pass_float, (const Term *, ptrdiff_t begin, ptrdiff_t end, Request, void *scratch, double *sums))       \
    X(void, pass_double, (const Term *, ptrdiff_t begin, ptrdiff_t end, Request, void *scratch, double *sums))      \
    /* logit.c */                                                                                                   \
    X(void, logit_expectations, (const Term *, ptrdiff_t begin, ptrdiff_t end, const Normal *, double *gradient,    \
                                 double *hessian))                                                                  \
    X(void, logit_series, (const Term *, ptrdiff_t begin, ptrdiff_t end, const float *centre, ptrdiff_t n_groups,   \
                           const float *steps, double *sums))                                                       \
    X(void, logit_frames, (const Term *, ptrdiff_t begin, ptrdiff_t end, const float *centre, const Frames *,       \
                           double *sums))                                                                           \
    X(void, predictors, (const Term *, const double *coef, float *out))                                             \
    /* transport.c */                                                                                               \
    X(void, transport, (const Transport *, const double *scales, double *u, double *x, int inverse, double *energy)) \
    X(void, transport_slopes, (const Transport *, const double *scales, const double *u, double *by_x,              \
                               double *by_u, double *by_scale))                                                     \
    X(void, local_scales, (const LocalScales *, const double *tau, const double *logs, double *out, double *energy)) \
    /* margins.c */                                                                                                 \
    X(void, margins, (const Margins *, const double *tau, const double *centre, const double *u, double *energy))   \
    /* triangular.c */                                                                                              \
    X(void, triangular_product, (ptrdiff_t n, const double *panels, const double *x, double *out))                  \
    X(void, transposed_product, (ptrdiff_t n, const double *panels, const double *x, double *out))                  \
    /* rough_triangular.c */                                                                                        \
    X(void, rough_product, (ptrdiff_t n, const float *tiles, int is_upper, const float *x, double *out))            \
    /* gram.c */                                                                                                    \
    X(void, add_gram, (ptrdiff_t n, ptrdiff_t d, const double *x, const double *weight, double *out))               \
    /* predict.c */                                                                                                 \
    X(void, class_moments, (const Mixing *, double *values, double *mean, double *sd))                               \
    X(void, between_cutpoints, (TermKind, ptrdiff_t n, const double *lower, const double *upper, double *log_p,     \
                                double *by_lower, double *by_upper))                                                \
    /* averages.c */                                                                                                \
    X(void, add_rows, (const TiledDraws *, ptrdiff_t n_rows, ptrdiff_t n_terms, const ptrdiff_t *source,            \
                       const double *value, const double *weight, double *scratch, double *sums))                   \
    /* pareto.c */                                                                                                  \
    X(void, logit_likelihoods, (ptrdiff_t n, double sign, double *eta))                                             \
    X(ptrdiff_t, gather_below, (ptrdiff_t n, const double *values, double limit, double *low, double *sums))        \
    X(double, smooth_tail, (ptrdiff_t n, const double *depths, double *excess, double *scratch))                    \
    /* tails.c */                                                                                                   \
    X(double, logistic_tail, (ptrdiff_t n, const float *gaps, double middle))                                       \
    /* curves.c */                                                                                                  \
    X(double, curve_at, (const Cells *, const Rates *, const double *z, double *below, double *above))              \
    X(void, curve_grid, (const Cells *, const double *x, ptrdiff_t n_points, const double *offset,                  \
                         const double *slope, ptrdiff_t n_rates, const Rates *, double *mass, double *log_total))   \
    /* observer_choices.c and observer_settings.c */                                                                \
    X(void, observer_choices, (const Traits *, const Stimuli *, double *scratch, double *out))                      \
    X(void, observer_settings, (const Traits *, const Stimuli *, double *out))                                      \
    X(void, observer_unity, (const Traits *, const Stimuli *, double *out))                                         \
    /* drift.c */                                                                                                   \
    X(void, drift_modes, (const Walk *, const double *start, double tolerance, double *evidence))                   \
    X(void, drift_spread, (const Walk *, const Spread *))                                                           \
    X(void, drift_forecast, (const Walk *, double *log_odds))                                                       \
    /* trimmed.c */                                                                                                 \
    X(void, trimmed_variances, (int, ptrdiff_t n, const double *x, double cutoff, double *variance, double *kept))  \
    X(void, resample, (Stream *, uint32_t n_pool, const double *pool, ptrdiff_t n, double *out))

#define KERNEL_FIELD(result, name, arguments) result(*name) arguments;
typedef struct {
    const char *name;
    KERNELS(KERNEL_FIELD)
} Kernels;

/* The best table that this processor runs, or at best the one that CUEWISE_SIMD names: avx2 or baseline. */
const Kernels *cw_kernels(void);

/* The rest is for the kernels' own files. Cython's modules and dispatch.c are compiled without an ISA. */
#ifdef ISA
#include "vector.h"
#ifndef WIDE
_Static_assert(VECTOR_BYTES <= MOST_DOUBLES * sizeof(double), "callers pad arrays for narrower vectors");
#endif
#define KERNEL_PROTOTYPE(result, name, arguments) result PER_ISA(name) arguments;
KERNELS(KERNEL_PROTOTYPE)
#endif
