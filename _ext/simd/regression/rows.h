/* One term of the energy (the negative log posterior): a sum over rows of a function of offset + row · coef.
 * The likelihood is one such term, and the prior another. Four chains share each pass over the rows. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "chains.h"
#include "lapses.h"
#include "regression/links.h"

enum {
    TILE = 16,   /* rows are stored as floats in tiles, [tile][column][row]: one cache line per column */
    BLOCK = 256, /* rows that stay in cache while every product with them is made: 256 KiB of floats at 256 columns */
};

/* From one output's η, [chain][BLOCK], to the next's. At a power of two, a softmax's classes would share a set of the
 * cache, and evict each other. */
enum { OUTPUT_STRIDE = CHAINS * BLOCK + TILE };

#define TERMS(X) LINKS(X) X(softmax) X(normal) X(student)
#define TERM_KIND(name) TERM_##name,
typedef enum { TERMS(TERM_KIND) } TermKind;

/* The kind of this name, or −1 if none is compiled. */
static inline int term_named(const char *wanted) {
#define TERM_MATCH(name) if (strcmp(wanted, #name) == 0) return TERM_##name;
    TERMS(TERM_MATCH)
    return -1;
}

/* Arrays of float or of double. `label` is ±1 for two classes, the class for the softmax, and 1 / df for a t. */
typedef struct {
    const void *offset, *label, *weight;
} PerRow;

/* Each row has a level, and its values of the terms as [row][term]. The effects are [level][output][term], from the
 * entry `first` of the coefficients. */
typedef struct {
    ptrdiff_t n_terms, first;
    const int32_t *level;
    const float *in_float;
    const double *in_double;
} Grouping;

typedef struct {
    TermKind kind;
    ptrdiff_t n_rows, n_columns, n_outputs; /* whole tiles, whose padding is zeros of weight 0 */
    int unit_weights;                       /* every weight is 0 or 1 */
    /* With lapses or guesses, the constants of lapses.h, indexed by label > 0. */
    int mixed;
    double base[2], rate[2], span;
    /* An entry is high + low, to 48 bits. Single precision reads `high` alone, so it needs no copy of its own. */
    const float *high, *low;
    /* If there are `starts`, the rows are compressed instead, and `high` holds the `values` in single precision. */
    const int64_t *starts;
    const int32_t *columns;
    const double *values;
    PerRow in_float, in_double;
    ptrdiff_t n_groupings, n_effects;
    const Grouping *groupings;
} Term;

#define LEAST_FLOOR 1e-9

/* Whether lapses or guesses keep both responses' probabilities above that. */
static inline int has_floor(const Term *term, double lapse) {
    return LAPSE_FLOOR(term->base[0], term->rate[0], lapse) > LEAST_FLOOR &&
           LAPSE_FLOOR(term->base[1], term->rate[1], lapse) > LEAST_FLOOR;
}

/* Where to evaluate. `coef` is [output][column][chain] and then the effects, in the precision of the pass. */
typedef struct {
    const void *coef;
    double lapse[CHAINS];
} Point;

/* A pass adds to `sums`, which is [entry][chain]: the gradient by `coef`, if that is wanted, then these entries for
 * each point. A gradient is of one point. In single precision, a pass gives the gradient or, for the logit link
 * alone, the energy. `scratch` holds n_outputs · OUTPUT_STRIDE doubles. */
enum { LAPSE_SLOPE, ENERGY, EXTRA_SUMS };

typedef struct {
    const Point *points;
    int n_points, with_gradient;
    int high_only; /* makes an energy in double precision leave `low` unread */
} Request;
