/* One term of the energy (the negative log posterior): a sum over rows of a function of offset + row · coef.
 * The likelihood is one such term, and the prior another. Four chains share each pass over the rows. */
#pragma once

#include <stddef.h>

enum {
    CHAINS = 4,
    TILE_BYTES = 64,  /* rows are stored in tiles, [tile][column][row], with one cache line per column */
    ROW_MULTIPLE = 16, /* whole tiles in either precision; the padding has weight 0 */
    PANEL = 8,        /* rows of a triangular matrix that are multiplied together */
    BLOCK = 256,      /* rows that stay in cache between the forward and the backward product */
};

typedef enum { LOGIT, PROBIT, SOFTMAX, PRIOR } Term;

/* Arrays of float or of double. `label` is ±1 for two classes, the class for SOFTMAX, and 1 / df for PRIOR. */
typedef struct {
    const void *tiles, *offset, *label, *weight;
} RowData;

typedef struct {
    Term term;
    ptrdiff_t n_rows, n_columns, n_outputs;
    int unit_weights; /* every weight is 0 or 1 */
    /* With lapses or guesses, P(label) = base + rate · lapse + span · (1 − lapse) · F, indexed by label > 0. */
    int mixed;
    double base[2], rate[2], span;
    RowData in_float, in_double;
} Rows;

/* Where to evaluate. `coef` is [output][column][chain], in the precision of the pass. */
typedef struct {
    const void *coef;
    double lapse[CHAINS];
    int with_gradient;
} Point;

/* A pass adds to `sums`, which is [entry][chain]: the gradient by `coef`, then these entries.
 * Only passes in double precision give the energy. `scratch` holds n_outputs · CHAINS · BLOCK doubles. */
enum { LAPSE_SLOPE, ENERGY, EXTRA_SUMS };
