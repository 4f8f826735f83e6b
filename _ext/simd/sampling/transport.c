/* Arrays are [entry][chain]. Energies are added to, and may be NULL. */
#include "elementary.h"
#include "kernels.h"
#include "quad.h"

#define QUADS(array) ((quad *)(array))
#define EACH_PART UNROLLED(int part = 0; part < CHAINS; part += LANES)

/* Sets the effects in x from u or, if `is_inverse`, u from x. */
void PER_ISA(transport)(const Transport *map, const double *scales, double *u, double *x, int is_inverse,
                        double *energy) {
    const Transport m = *map;
    quad *v = QUADS(m.v), squares = {0};
    /* These roots do not wait on each other, as they would in the loop below. */
    for (ptrdiff_t j = 0; j < m.n_effects; j++) {
        EACH_PART {
            vec s = load(scales + m.slot[j] * CHAINS + part);
            store(m.root + j * CHAINS + part, 1 / vsqrt(1 + m.precision[j] * s * s));
        }
    }
    for (ptrdiff_t j = 0; j < m.n_effects; j++) {
        const quad *s = QUADS(scales) + m.slot[j], root = QUADS(m.root)[j];
        quad mean = {0}, excess = m.pull[j] - (quad){0};
        for (int32_t k = 1; k <= m.n_before[j]; k++) mean += s[-k] * v[j - k];
        for (int32_t k = m.starts[j]; k < m.starts[j + 1]; k++) excess -= m.coupling[k] * QUADS(x)[m.columns[k]];
        QUADS(m.excess)[j] = excess -= m.precision[j] * mean;
        if (is_inverse) QUADS(u)[j] = (QUADS(x)[m.entry[j]] - mean) / (*s * root) - *s * excess * root;
        const quad own = (*s * excess * root + QUADS(u)[j]) * root;
        v[j] = own, QUADS(x)[m.entry[j]] = mean + *s * own, squares += own * own;
    }
    if (!energy) return;
    *QUADS(energy) += squares / 2;
    EACH_PART { /* Four roots share a logarithm. The clamp acts only where τ is beyond any prior's reach. */
        vec logs = splat(0);
        for (ptrdiff_t j = 0; j < m.n_effects; j += 4) {
            vec product = splat(1);
            for (ptrdiff_t k = j; k < j + 4 && k < m.n_effects; k++) product *= load(m.root + k * CHAINS + part);
            logs += vlog(vmax(splat(1e-300), product));
        }
        store(energy + part, load(energy + part) - logs);
    }
}

/* Turns the likelihood's slopes by x into the whole energy's by u, by the scales, and by the other entries of x. */
void PER_ISA(transport_slopes)(const Transport *map, const double *scales, const double *u, double *by_x, double *by_u,
                               double *by_scale) {
    const Transport m = *map;
    const quad *v = QUADS(m.v);
    quad *by_v = QUADS(m.v_slope);
    memcpy(by_v, v, m.n_effects * sizeof(quad));
    for (ptrdiff_t j = m.n_effects - 1; j >= 0; j--) {
        const quad *s = QUADS(scales) + m.slot[j], root = QUADS(m.root)[j], slope = QUADS(by_x)[m.entry[j]];
        const quad own = by_v[j] + *s * slope, variance = root * root, by_excess = own * *s * variance;
        const quad shrinkage = m.precision[j] * *s * variance; /* half of d log a / ds */
        const quad by_mean = slope - m.precision[j] * by_excess;
        quad *by_s = QUADS(by_scale) + m.slot[j];
        QUADS(by_u)[j] = own * root;
        *by_s += v[j] * slope + shrinkage +
                 own * (QUADS(m.excess)[j] * variance - shrinkage * (2 * v[j] - QUADS(u)[j] * root));
        for (int32_t k = 1; k <= m.n_before[j]; k++) by_s[-k] += by_mean * v[j - k], by_v[j - k] += by_mean * s[-k];
        for (int32_t k = m.starts[j]; k < m.starts[j + 1]; k++) QUADS(by_x)[m.columns[k]] -= m.coupling[k] * by_excess;
    }
}

/* λ is half-Cauchy, so the energy of its logarithm is log(λ + 1 / λ). */
void PER_ISA(local_scales)(const LocalScales *local, const double *tau, const double *logs, double *scales,
                           double *energy) {
    const double inverse_square = 1 / (local->slab * local->slab);
    EACH_PART {
        vec total = splat(0);
        for (ptrdiff_t i = part; i < local->n * CHAINS; i += CHAINS) {
            vec log_lambda = load(logs + i), lambda = vexp(vmax(splat(-300), vmin(splat(300), log_lambda)));
            vec free = load(tau + part) * lambda, root = 1 / vsqrt(1 + free * free * inverse_square);
            store(scales + i, free * root), store(local->by_log + i, free * root * root * root);
            store(local->prior_slope + i, 1 - 2 / (1 + lambda * lambda));
            if (energy) total += vlog(lambda + 1 / lambda) + vmax(splat(0), vabs(log_lambda) - 300);
        }
        if (energy) store(energy + part, load(energy + part) + total);
    }
}
