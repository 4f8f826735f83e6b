#pragma once

#include <stddef.h>

/* A Gaussian over the coefficients, and the nodes at which each row's η is averaged under it. `mean` is [column][chain],
 * of which the first chain counts. `root` is upper triangular, as [four columns][row][column of the four]. */
typedef struct {
    const float *mean, *root, *nodes, *weights;
    int n_nodes;
} Normal;

/* Groups of four frames. `tiles` holds some rows on the frames' axes, `directions` is [group][axis][frame of the four],
 * and `scales` is [frame][member]. */
typedef struct {
    const float *tiles, *directions, *scales;
    ptrdiff_t n_groups;
} Frames;
