/* The map of transport.h, which has the formulas, and its derivatives, for sampling/hierarchy.pyx. Arrays are
 * [entry][chain], and the lanes are chains. An `energy` is [chain], is added to, and may be NULL. */
#include "elementary.h"
#include "kernels.h"
#include "quad.h"

/* QUADS(x)[j] is x[j, :], the four chains' values of entry j. */
#define QUADS(array) ((quad *)(array))
/* Runs the next statement for each `vec` of chains, with `part` as its first chain. vsqrt and vlog do not take
 * quads. */
#define EACH_PART UNROLLED(int part = 0; part < CHAINS; part += LANES)

/* Sets the effects in x from u or, if `is_inverse`, u from x. The other entries of x must be set already. The energy
 * gets the prior of v less the log Jacobian, which is Σ (v² / 2 − log(1 / √a)). */
void PER_ISA(transport)(const Transport *map, const double *scales, double *u, double *x, int is_inverse,
                        double *energy) {
    const Transport m = *map;
    quad *v = QUADS(m.v);
    quad squares = {0};
    /* These roots do not wait on each other, as they would in the loop below. */
    for (ptrdiff_t j = 0; j < m.n_effects; j++) {
        EACH_PART {
            vec s = load(scales + m.slot[j] * CHAINS + part);
            store(m.root + j * CHAINS + part, 1 / vsqrt(1 + m.precision[j] * s * s));
        }
    }
    for (ptrdiff_t j = 0; j < m.n_effects; j++) {
        const quad *s = QUADS(scales) + m.slot[j]; /* s[-k] is the loading on the v that is k places earlier */
        const quad root = QUADS(m.root)[j];
        quad mean = {0};                     /* becomes μ */
        quad excess = m.pull[j] - (quad){0}; /* becomes ρ, and then ρ − hμ */
        for (int32_t k = 1; k <= m.n_before[j]; k++) mean += s[-k] * v[j - k];
        for (int32_t k = m.starts[j]; k < m.starts[j + 1]; k++) excess -= m.coupling[k] * QUADS(x)[m.columns[k]];
        QUADS(m.excess)[j] = excess -= m.precision[j] * mean;
        if (is_inverse) QUADS(u)[j] = (QUADS(x)[m.entry[j]] - mean) / (*s * root) - *s * excess * root;
        const quad own_v = (*s * excess * root + QUADS(u)[j]) * root;
        v[j] = own_v;
        QUADS(x)[m.entry[j]] = mean + *s * own_v;
        squares += own_v * own_v;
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

/* Turns the likelihood's slopes by x into the whole energy's. It fills `by_u`, adds to `by_scale`, which is laid out as
 * the scales are, and updates `by_x` for the entries that are not effects. `transport` must have just run at this
 * point.
 *
 * This is the chain rule, from the last effect to the first, so that all that depends on an effect is done before it.
 * With `shrinkage` = hs / a, which is the slope of −log(1 / √a) by s,
 *
 *     dv / du = 1 / √a        dv / d(ρ − hμ) = s / a        dv / ds = (ρ − hμ) / a − shrinkage · (2v − u / √a) */
void PER_ISA(transport_slopes)(const Transport *map, const double *scales, const double *u, double *by_x, double *by_u,
                               double *by_scale) {
    const Transport m = *map;
    const quad *v = QUADS(m.v);
    quad *by_v = QUADS(m.v_slope);
    memcpy(by_v, v, m.n_effects * sizeof(quad)); /* the slope of the prior's v² / 2 */
    for (ptrdiff_t j = m.n_effects - 1; j >= 0; j--) {
        const quad *s = QUADS(scales) + m.slot[j];
        const quad root = QUADS(m.root)[j];
        const quad by_effect = QUADS(by_x)[m.entry[j]];
        const quad by_own_v = by_v[j] + *s * by_effect;
        const quad variance = root * root;
        const quad by_excess = by_own_v * *s * variance;
        const quad shrinkage = m.precision[j] * *s * variance;
        const quad by_mean = by_effect - m.precision[j] * by_excess;
        quad *by_s = QUADS(by_scale) + m.slot[j];
        QUADS(by_u)[j] = by_own_v * root;
        /* s acts on x directly, on the Jacobian, and through v. */
        *by_s += v[j] * by_effect + shrinkage +
                 by_own_v * (QUADS(m.excess)[j] * variance - shrinkage * (2 * v[j] - QUADS(u)[j] * root));
        for (int32_t k = 1; k <= m.n_before[j]; k++) {
            by_s[-k] += by_mean * v[j - k];
            by_v[j - k] += by_mean * s[-k];
        }
        for (int32_t k = m.starts[j]; k < m.starts[j + 1]; k++) QUADS(by_x)[m.columns[k]] -= m.coupling[k] * by_excess;
    }
}

/* Fills `scales` and the slopes in `local`, from `tau`, [chain], and `logs`, which holds log λ.
 *
 * λ is half-Cauchy, so the energy of its logarithm is log(λ + 1 / λ). That is |log λ| in the far tails, which is how it
 * continues past the clamp that keeps λ² finite. */
void PER_ISA(local_scales)(const LocalScales *local, const double *tau, const double *logs, double *scales,
                           double *energy) {
    const double inverse_square = 1 / (local->slab * local->slab);
    EACH_PART {
        vec total = splat(0);
        for (ptrdiff_t i = part; i < local->n * CHAINS; i += CHAINS) {
            vec log_lambda = load(logs + i);
            vec lambda = vexp(vmax(splat(-300), vmin(splat(300), log_lambda)));
            vec plain = load(tau + part) * lambda; /* the scale without the slab */
            vec root = 1 / vsqrt(1 + plain * plain * inverse_square);
            store(scales + i, plain * root);
            store(local->by_log + i, plain * root * root * root);
            store(local->prior_slope + i, 1 - 2 / (1 + lambda * lambda));
            if (energy) total += vlog(lambda + 1 / lambda) + vmax(splat(0), vabs(log_lambda) - 300);
        }
        if (energy) store(energy + part, load(energy + part) + total);
    }
}
