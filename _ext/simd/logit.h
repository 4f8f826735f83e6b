#pragma once

/* A Gaussian over the coefficients, and the nodes at which each row's η is averaged under it. `mean` is [column][chain],
 * of which the first chain counts. `root` is upper triangular, as [four columns][row][column of the four]. */
typedef struct {
    const float *mean, *root, *nodes, *weights;
    int n_nodes;
} Normal;
