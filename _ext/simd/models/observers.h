/* What the kernels for observers of two cues take. */
#pragma once

#include <stddef.h>

typedef enum { FUSION, SEGREGATION, SWITCHING, AVERAGING, SELECTION, MATCHING, CRITERION } Strategy;

/* `rule` is the prior log odds of one cause, the chance of using the reported cue, or the criterion. */
typedef struct {
    double sd[2], growth[2], prior_sd, prior_mean, motor_sd, rule;
} Traits;

/* Trials of one task and condition, sorted by `first`. Without `exact`, rules are coarser, which suits a search. */
typedef struct {
    Strategy strategy;
    int exact;
    double period; /* 0 on a line */
    ptrdiff_t n;
    const double *first, *second, *response;
} Stimuli;
