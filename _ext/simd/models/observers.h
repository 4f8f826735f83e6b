/* What the kernels for observers of two cues take. models/observers.pyx fills these in, and sensing.h has the model. */
#pragma once

#include <stddef.h>

/* `STRATEGIES` in `cues/_models/fitting/strategies.py` has the same order. Those from AVERAGING on are the kinds of
 * causal inference, which judge from the cues whether they have one cause. */
typedef enum { FUSION, SEGREGATION, SWITCHING, AVERAGING, SELECTION, MATCHING, CRITERION } Strategy;

/* One observer's parameters. Python passes them as a row of ten doubles, in this order. */
typedef struct {
    double sd[2];     /* each cue's noise at a stimulus of zero. The first cue is the one reported */
    double growth[2]; /* at a stimulus s, the noise is sd · √(1 + (growth · s)²) */
    double prior_sd, prior_mean;
    double motor_sd;
    /* The chance of using the reported cue for SWITCHING, the greatest distance at which cues are fused for CRITERION,
     * and otherwise the prior log odds of one cause. */
    double rule;
    double shift[2]; /* each cue's mean measurement less its stimulus */
} Traits;

/* The n trials of one task and condition, sorted by `first`. */
typedef struct {
    Strategy strategy;
    int exact;     /* without it, the quadrature rules are coarser, which suits a search */
    double period; /* of a circular stimulus, or 0 on a line */
    ptrdiff_t n;
    const double *first, *second; /* [n]: the two cues' stimuli */
    const double *response;       /* [n]: the setting, which the other tasks do not read */
} Stimuli;
