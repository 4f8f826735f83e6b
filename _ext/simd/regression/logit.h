/* What the kernels of logit.c take besides the rows. `LogitRows` in models/regression.pyx fills these in. */
#pragma once

#include <stddef.h>

/* A Gaussian over the coefficients, with covariance root @ root.T, and the rule that averages each row's η under it. */
typedef struct {
    const float *mean;            /* [column][chain], of which the first chain counts */
    const float *root;            /* upper triangular, as [four columns][row][column of the four] */
    const float *nodes, *weights; /* [node], for the mean over a standard normal */
    int n_nodes;                  /* with only one, `root` is not read */
} Normal;

/* A frame is one random direction that gives four proposals, its members. `_sampling/frames.py` has the method. Frames
 * come in groups of four. */
typedef struct {
    const float *tiles;      /* some rows of X, rotated to the frames' axes */
    const float *directions; /* [group][axis][frame of the four] */
    const float *scales;     /* [frame][member] */
    ptrdiff_t n_groups;
} Frames;
