/* Weights that walk from trial to trial, under CHAINS settings of the step SDs at once. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { STEP_KINDS = 9 };

/* The doubles of state that one setting needs, for n trials and d weights. */
#define WALK_STATE(n, d) ((n) * ((d) + 10) + (d) * (3 * (d) + 7 + 3 * STEP_KINDS))

typedef struct {
    ptrdiff_t n_trials, n_weights;
    const double *x;        /* [trial][weight] */
    const double *sign;     /* of each response; 0 if there was none */
    const uint8_t *kind;    /* of the step into each trial. The first is from zero */
    const double *variance; /* [kind][weight][setting] */
    double *state;          /* on a vector's boundary */
} Walk;

/* What follows from the modes. From `predictor` on, each is added to: a sum over the settings, weighted by `share`.
 * Without `mean`, the fields after it are skipped. */
typedef struct {
    const double *share;
    double *slope, *freedom;      /* [kind][weight][setting]: d evidence / d variance, and Σ N */
    double *predictor;            /* [trial] */
    double *score, *information;  /* [trial][weight], of a jump into that trial; NULL skips both */
    double *mean, *square, *skew; /* [trial][weight]: the mode, its square plus the variance, and mean less mode */
    ptrdiff_t n_knots;
    const ptrdiff_t *knots; /* rising trials */
    double *products;       /* [knot][weight][weight]: like `square`, for pairs */
} Spread;
