/* What the kernels of curves.c take. They give the likelihood of a psychometric curve, P = floor + scale · F(z), where
 * F is the distribution function of its shape and z is the stimulus, shifted and scaled. */
#pragma once

#include <stddef.h>

typedef enum { SHAPE_normal, SHAPE_logistic, SHAPE_gumbel } CurveShape;

/* A cell is some trials at one stimulus. The arrays are [cell]. */
typedef struct {
    CurveShape shape;
    ptrdiff_t n_cells;
    const double *trials, *successes;
} Cells;

/* A success has the probability floor + scale · F, and a failure other_floor + scale · (1 − F), as in lapses.h. Counts
 * are binomial if the concentration is 0, and otherwise beta-binomial. */
typedef struct {
    double floor, other_floor, scale, concentration;
} Rates;
