/* One row's class probabilities, averaged over the draws. Those above 1e-300 keep their relative precision. */
#include "kernels.h"
#include "terms.h"

/* The probability on the far side of zero from η. */
INLINE vec lesser_share(Term link, vec eta) {
    if (link == PROBIT) return 0.5 * erfcx(vabs(eta) * (SQRT2 / 2)) * vexp(-0.5 * eta * eta);
    vec tail = vexp(-vabs(eta));
    return tail / (1 + tail);
}

static void apply_link(Term link, ptrdiff_t n_classes, ptrdiff_t n, double *values) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        if (link == SOFTMAX) {
            softmax(values + i, n, n_classes, splat(-1)); /* with no class chosen, the slopes are the probabilities */
        } else {
            vec eta = load(values + i), lesser = lesser_share(link, eta);
            store(values + i, choose(eta > 0, lesser, 1 - lesser));
            store(values + n + i, choose(eta > 0, 1 - lesser, lesser));
        }
    }
}

/* `values` brings η as [output][draw], has room for [class][draw], and is overwritten. */
void PER_ISA(class_moments)(const Draws *draws, double *values, double *mean, double *sd) {
    const ptrdiff_t n = draws->n_draws;
    apply_link(draws->link, draws->n_classes, n, values);
    for (ptrdiff_t k = 0; k < draws->n_classes; k++, values += n) {
        vec sum = splat(0), squares = splat(0);
        for (ptrdiff_t i = 0; i < n; i += LANES) {
            vec p = load(draws->floor + k * n + i) + load(draws->scale + i) * load(values + i);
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
