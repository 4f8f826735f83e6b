/* A map from near-standard normals u to the rows' linear predictors, for data that any weights can separate.
 *
 * A row's margin a = ±η has a prior SD s = τ · size, and its likelihood cuts that off near zero. When s is large the
 * cut is a wall, which HMC can only creep along. The map a = ℓt + (s − ℓ)·(φ(t) + tΦ(t)) has slope s on the right of
 * the wall and ℓ = qs on its left, where q = 1 / √(1 + (s / width)²). Last, t is u plus a shift that follows s. */
#pragma once

#include "regression/rows.h"

typedef struct {
    TermKind link;
    ptrdiff_t n_rows;
    double width;
    const double *sign, *weight, *size;
    /* Outputs, [row][chain]: η; its slopes by u, log τ and the centre; the likelihood's by η; and those of the map's
     * log Jacobian by u and by log τ. */
    double *eta, *by_u, *by_tau, *by_centre, *pull, *volume_by_u, *volume_by_tau;
} Margins;
