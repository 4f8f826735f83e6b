/* How a regression's data are laid out for the kernels, and what a pass over them takes and gives.
 *
 * The energy (the negative log posterior) is a sum of two "terms", the likelihood and the prior. Each has the form
 *
 *     Σ weight[i] · −log p(label[i] | η[i]),    where η = offset + X @ coef + the effects of the row's groups.
 *
 * For the likelihood, a row of X is a unique row of the data, and p is a link or the softmax. For the prior, each row's
 * η is a standardised coefficient, and p is a normal or t density. A model with several "outputs", such as the softmax,
 * has that many η for each row. Four chains share each pass over the rows.
 *
 * `logistic/_coordinates/tiles.py` makes the arrays, models/regression.pyx points a `Term` at them, and rows.c makes
 * the pass. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "chains.h"
#include "lapses.h"
#include "regression/links.h"

/* A dense X is stored as X.reshape(-1, TILE, n_columns).transpose(0, 2, 1). So one `load` reads a column's entries in
 * neighbouring rows, and the tile's other columns are close by. */
enum {
    TILE = 16,   /* rows are stored as floats in tiles, [tile][column][row]: one cache line per column */
    BLOCK = 256, /* rows that stay in cache while every product with them is made: 256 KiB of floats at 256 columns */
};

/* The distance from one output's η, [chain][BLOCK], to the next output's. At a power of two, a softmax's classes would
 * share a set of the cache, and evict each other. */
enum { OUTPUT_STRIDE = CHAINS * BLOCK + TILE };

/* TERMS(X) applies the macro X to the name of each kind of p. Here that gives TERM_logit, TERM_probit and so on. */
#define TERMS(X) LINKS(X) X(softmax) X(normal) X(student)
#define TERM_KIND(name) TERM_##name,
typedef enum { TERMS(TERM_KIND) } TermKind;

/* The kind of this name, or −1 if none is compiled. */
static inline int term_named(const char *wanted) {
#define TERM_MATCH(name) if (strcmp(wanted, #name) == 0) return TERM_##name;
    TERMS(TERM_MATCH)
    return -1;
}

/* Arrays of float or of double, each [row]. `label` is ±1 for two classes, the class if there are more, and 1 / df for a
 * t prior. */
typedef struct {
    const void *offset, *label, *weight;
} PerRow;

/* One grouping of the rows, such as by observer. It adds values[row] · effects[level[row]] to each row's η. Here a
 * "term" is one of the columns whose effect varies between the groups. */
typedef struct {
    ptrdiff_t n_terms;
    ptrdiff_t first;         /* the entry of the coefficients at which its effects, [level][output][term], start */
    const int32_t *level;    /* [row] */
    const float *in_float;   /* the values, [row][term] */
    const double *in_double; /* the same in double precision */
} Grouping;

typedef struct {
    TermKind kind;
    ptrdiff_t n_rows, n_columns, n_outputs; /* the rows fill whole tiles, whose padding is zeros of weight 0 */
    int n_ordered;                          /* the number of ordered classes, or 0 if they have no order */
    int unit_weights;                       /* every weight is 0 or 1 */
    /* Whether there are lapses or guesses, and if so the constants of lapses.h, indexed by label > 0. */
    int mixed;
    double base[2], rate[2], span;
    /* The tiles of X. An entry is high + low, to 48 bits. Single precision reads `high` alone, so it needs no copy of
     * its own. */
    const float *high, *low;
    /* If there are `starts`, X is compressed instead, and these are the indptr, indices and data of SciPy's CSR format.
     * `high` then holds the `values` in single precision. */
    const int64_t *starts;
    const int32_t *columns;
    const double *values;
    PerRow in_float, in_double;
    ptrdiff_t n_groupings, n_effects; /* the effects are counted over all groupings and outputs */
    const Grouping *groupings;
} Term;

#define LEAST_FLOOR 1e-9

/* Whether lapses or guesses keep both responses' probabilities above LEAST_FLOOR. */
static inline int has_floor(const Term *term, double lapse) {
    return LAPSE_FLOOR(term->base[0], term->rate[0], lapse) > LEAST_FLOOR &&
           LAPSE_FLOOR(term->base[1], term->rate[1], lapse) > LEAST_FLOOR;
}

/* Where to evaluate. `coef` is [output][column][chain] and then [effect][chain], in the precision of the pass. */
typedef struct {
    const void *coef;
    double lapse[CHAINS];
    const double *edges; /* of ordered classes, [edge][chain]: −∞, the cutpoints, and +∞ */
} Point;

/* A pass adds to `sums`, which is [entry][chain]. First comes the energy's gradient by `coef`, if that is wanted. Then
 * each point has these EXTRA_SUMS entries: the energy's slope by the lapse rate, and the energy. A gradient for
 * ordered classes ends with the slope by each edge.
 *
 * A gradient is of one point. In single precision, a pass gives the gradient or, for the logit link alone, the energy.
 * Its `scratch` holds n_outputs · OUTPUT_STRIDE doubles. */
enum { LAPSE_SLOPE, ENERGY, EXTRA_SUMS };

typedef struct {
    const Point *points;
    int n_points, with_gradient;
    int high_only; /* makes an energy in double precision leave `low` unread */
} Request;
