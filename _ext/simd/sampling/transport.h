/* A map from near-standard normals u to effects whose prior scales are themselves sampled (Tan 2021; Kleppe 2019). It
 * removes the funnel that effects form with their SD. sampling/hierarchy.pyx uses it, and transport.c computes it.
 *
 * Effect j is x = μ + s·v with v standard normal, where μ comes from its correlation with the effects just before it.
 * Its likelihood is approximated by a Gaussian, exp(ρx − hx² / 2), where h is its `precision` and ρ = pull − coupling ·
 * (the entries of x that are already set). Under that approximation, v has the posterior precision a = 1 + hs² and the
 * mean s(ρ − hμ) / a, and u is v standardised:
 *
 *     v = s (ρ − hμ) / a + u / √a
 *
 * So the map is non-centred (x = μ + s·u) where the data say little, and centred where they say much. With its Jacobian
 * the density is exact however poor the approximation is. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    ptrdiff_t n_effects;
    /* These are [effect]. */
    const int32_t *entry;    /* its place in x */
    const int32_t *slot;     /* the place of s in the table of scales. Its loadings on earlier v's stand just before */
    const int32_t *n_before; /* how many of the effects just before it are correlated with it */
    const double *precision, *pull;
    /* The coupling, [effect][entry of x], as the indptr, indices and data of SciPy's CSR format. */
    const int32_t *starts, *columns;
    const double *coupling;
    /* These are [effect][chain]. `transport` leaves the first three for `transport_slopes`. */
    double *v;
    double *root;    /* 1 / √a */
    double *excess;  /* ρ − hμ */
    double *v_slope; /* scratch, for the energy's slopes by v */
} Transport;

/* The regularised horseshoe's n scales, s = cτλ / √(c² + τ²λ²), where τ is global, λ is local and c is the `slab`. */
typedef struct {
    ptrdiff_t n;
    double slab;
    /* These are [entry][chain], and are left for the gradient. */
    double *by_log;      /* ds / d log λ, which is also ds / d log τ */
    double *prior_slope; /* the slope of the energy of λ's prior by log λ */
} LocalScales;
