/* A map from near-standard normals u to the rows' linear predictors η, for data that any weights can separate.
 * models/margins.pyx builds a posterior on it, and margins.c computes it.
 *
 * A row's margin a = ±η has a prior SD s = τ · size, and its likelihood cuts that off near zero, over a distance of
 * about `width`. When s is large the cut is a wall, which HMC can only creep along. The map opens the wall out:
 *
 *     q = 1 / √(1 + (s / width)²)
 *     ℓ = q s                                  is near the lesser of s and the width
 *     t = u + a shift that follows s
 *     a = ℓ t + (s − ℓ) (φ(t) + t Φ(t))        has slope s on the right of the wall, and ℓ on its left
 *     η = q · centre + sign · a
 *
 * φ and Φ are the standard normal's density and distribution function. */
#pragma once

#include "regression/rows.h"

typedef struct {
    TermKind link;
    ptrdiff_t n_rows;
    double width;
    const double *sign, *weight, *size; /* [row] */
    /* The outputs are [row][chain]. */
    double *eta;
    double *by_u, *by_tau, *by_centre;   /* the slopes of η by u, log τ and the centre */
    double *pull;                        /* the slope of the likelihood's energy by η */
    double *volume_by_u, *volume_by_tau; /* the slopes of the map's log Jacobian by u and log τ */
} Margins;
