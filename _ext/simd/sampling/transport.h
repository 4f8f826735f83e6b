/* A map from near-standard normals u to effects whose prior scales are themselves sampled (Tan 2021; Kleppe 2019).
 *
 * Effect j is x = μ + s·v with v standard normal, where μ comes from its correlation with the effects just before it.
 * A Gaussian stands in for its likelihood: exp(ρx − hx² / 2), where ρ = pull − coupling · (the entries already set).
 * Under that, v has precision a = 1 + hs² and mean s(ρ − hμ) / a, and u is v standardised. So the map is non-centred
 * where the data say little and centred where they say much. With its Jacobian it is exact for any stand-in. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    ptrdiff_t n_effects;
    const int32_t *entry;    /* in x */
    const int32_t *slot;     /* of s in the table of scales. Its loadings on earlier v's stand just before it */
    const int32_t *n_before; /* correlated effects */
    const double *precision, *pull;
    const int32_t *starts, *columns; /* the coupling, by compressed rows */
    const double *coupling;
    double *v, *root, *excess, *v_slope; /* [effect][chain], kept between the two directions: 1 / √a, and ρ − hμ */
} Transport;

/* The regularised horseshoe's scales, s = cτλ / √(c² + τ²λ²), from log λ. */
typedef struct {
    ptrdiff_t n;
    double slab;
    double *by_log, *prior_slope; /* [entry][chain], kept likewise: ds / d log λ, and that of λ's energy */
} LocalScales;
