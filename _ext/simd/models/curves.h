/* The likelihood of a psychometric curve, P = floor + scale · F(z). */
#pragma once

#include <stddef.h>

typedef enum { SHAPE_normal, SHAPE_logistic, SHAPE_gumbel } CurveShape;

/* A cell is some trials at one stimulus. */
typedef struct {
    CurveShape shape;
    ptrdiff_t n_cells;
    const double *trials, *successes;
} Cells;

/* The two responses' floors and their scale, as in lapses.h. With a concentration, counts are beta-binomial. */
typedef struct {
    double floor, other_floor, scale, concentration;
} Rates;
