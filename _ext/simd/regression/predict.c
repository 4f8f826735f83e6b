/* One row's class probabilities, P = floor + scale · F(η), averaged over the posterior draws, for `Averager` in
 * models/predict.pyx. The lanes are draws. Probabilities above 1e-300 keep their relative precision. */
#include "kernels.h"
#include "regression/terms.h"

/* Replaces η, [output][draw], by F, [class][draw], for `n` draws. STORE_SHARES writes the branch of each link. */
static void apply_link(TermKind link, ptrdiff_t n_classes, ptrdiff_t n, double *values) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
#define STORE_SHARES(name)                                                             \
    if (link == TERM_##name) {                                                         \
        Shares shares = name##_shares(load(values + i));                               \
        store(values + i, shares.negative);                                            \
        store(values + n + i, shares.positive);                                        \
    }
        LINKS(STORE_SHARES)
        /* With no class chosen, the softmax's slopes are its probabilities. */
        if (link == TERM_softmax) softmax(values + i, n, n_classes, splat(-1));
    }
}

/* Fills `mean` and `sd`, [class], with the moments of P over the draws. `sd` may be NULL. `values` brings η as
 * [output][draw], and leaves with P as [class][draw], for which it must have room. */
void PER_ISA(class_moments)(const Mixing *draws, double *values, double *mean, double *sd) {
    const ptrdiff_t n = draws->n_draws;
    apply_link(draws->link, draws->n_classes, n, values);
    for (ptrdiff_t k = 0; k < draws->n_classes; k++, values += n) {
        vec sum = splat(0), squares = splat(0);
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            vec p = WITH_LAPSES(load(draws->floor + k * n + i), load(draws->scale + i), load(values + i));
            store(values + i, p);
            sum += load(draws->weight + i) * p;
        }
        mean[k] = sum_lanes(sum);
        for (ptrdiff_t i = 0; sd && i < n; i += LANES) {
            vec gap = load(values + i) - mean[k];
            squares += load(draws->weight + i) * gap * gap;
        }
        if (sd) sd[k] = sqrt(sum_lanes(squares));
    }
}
