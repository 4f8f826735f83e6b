/* What the kernels of drift.c take and give, for weights that walk from trial to trial. `Smoother` in models/drift.pyx
 * fills these in. A "setting" is one choice of all the step SDs, and each call serves CHAINS settings at once. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The step into a trial is the first one, or an ordinary one with any of three extras: a new session, a named change
 * and a suspected jump. `learning/_drift/walk.py` numbers the kinds. */
enum { STEP_KINDS = 9 };

/* The doubles of state that one setting needs, for n trials and d weights. It must agree with `workspace_of` in
 * drift.c: a TrialState and a gain for each trial, then 3 matrices, 7 vectors and 3 arrays that are [kind][weight]. */
#define WALK_STATE(n, d) ((n) * ((d) + 10) + (d) * (3 * (d) + 7 + 3 * STEP_KINDS))

typedef struct {
    ptrdiff_t n_trials, n_weights;
    const double *x;        /* [trial][weight] */
    const double *sign;     /* [trial]: ±1 for the response, or 0 if there was none */
    const uint8_t *kind;    /* [trial]: the kind of the step into it. The first step is from zero */
    const double *variance; /* [kind][weight][setting]: the variance of each step */
    double lapse;           /* the share of trials on which the response is a guess */
    double lapse_bias;      /* the share of guesses that are positive */
    double *state;          /* CHAINS · WALK_STATE doubles, starting on a vector's boundary */
} Walk;

/* What follows from the modes. From `predictor` on, each output is added to: a sum over the settings, weighted by
 * `share`. Without `mean`, the fields after it are skipped. */
typedef struct {
    const double *share; /* [setting] */
    /* These two are [kind][weight][setting]. */
    double *slope;     /* d log evidence / d variance */
    double *freedom;   /* the information of the steps of that kind, Σ N[j][j] */
    double *predictor; /* [trial]: η at the mode */
    /* [trial][weight]: the score r and information N[j][j] of a jump into that trial. A NULL score skips both. */
    double *score, *information;
    /* These three are [trial][weight]. */
    double *mean;   /* the mode */
    double *square; /* the mode's square plus the posterior variance */
    double *skew;   /* the posterior mean less the mode */
    ptrdiff_t n_knots;
    const ptrdiff_t *knots; /* the trials at which covariances are wanted, in rising order */
    double *products;       /* [knot][weight][weight]: like `square`, for pairs */
} Spread;
