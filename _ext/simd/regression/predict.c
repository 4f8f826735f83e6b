/* One row's class probabilities, P = floor + scale · F(η), averaged over the posterior draws, for `Averager` in
 * models/predict.pyx. The lanes are draws. Probabilities above 1e-300 keep their relative precision. */
#include "kernels.h"
#include "regression/ordered.h"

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

/* Does the same for ordered classes. Each class's F is a difference within the tail that it lies in. */
static void apply_ordered_link(const Mixing *draws, double *values) {
    const ptrdiff_t n = draws->n_draws;
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        const vec eta = load(values + i);
        Shares lower = {splat(1), splat(0)};
        for (ptrdiff_t k = 0; k < draws->n_classes; k++) {
            Shares upper = {splat(0), splat(1)};
#define UPPER_SHARES(name) \
    if (draws->link == TERM_##name) upper = name##_shares(load(draws->edges + (k + 1) * n + i) - eta);
            if (k + 1 < draws->n_classes) { LINKS(UPPER_SHARES) }
            vec p = choose(lower.positive > 0.5, lower.negative - upper.negative, upper.positive - lower.positive);
            store(values + k * n + i, vmax(splat(0), p));
            lower = upper;
        }
    }
}

/* Fills `mean` and `sd`, [class], with the moments of P over the draws. `sd` may be NULL. `values` brings η as
 * [output][draw], and leaves with P as [class][draw], for which it must have room. */
void PER_ISA(class_moments)(const Mixing *draws, double *values, double *mean, double *sd) {
    const ptrdiff_t n = draws->n_draws;
    if (draws->edges) apply_ordered_link(draws, values);
    else apply_link(draws->link, draws->n_classes, n, values);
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

/* Applies `between` of ordered.h to `n` intervals, which fill whole vectors. */
void PER_ISA(between_cutpoints)(TermKind link, ptrdiff_t n, const double *lower, const double *upper, double *log_p,
                                double *by_lower, double *by_upper) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        Between found = between(link, load(lower + i), load(upper + i));
        store(log_p + i, found.log_p);
        store(by_lower + i, found.by_lower);
        store(by_upper + i, found.by_upper);
    }
}
