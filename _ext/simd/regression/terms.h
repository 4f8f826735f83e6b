/* The functions of the linear predictor η: the softmax, the prior, and a link mixed with lapses.
 * Each gives a log probability and the slope of the energy, −d log p / dη. */
#pragma once

#include "lapses.h"
#include "regression/rows.h"

/* `eta` holds one vector per class, `stride` apart, and receives the slopes. Gives log p. */
INLINE vec softmax(real *eta, ptrdiff_t stride, ptrdiff_t n_classes, vec label) {
    vec top = load(eta), total = splat(0), chosen = splat(0);
    for (ptrdiff_t k = 1; k < n_classes; k++) top = vmax(top, load(eta + k * stride));
    for (ptrdiff_t k = 0; k < n_classes; k++) {
        vec gap = load(eta + k * stride) - top, share = vexp(gap);
        chosen += where(label == (real)k, gap);
        total += share;
        store(eta + k * stride, share);
    }
    vec inverse = 1 / total;
    for (ptrdiff_t k = 0; k < n_classes; k++)
        store(eta + k * stride, load(eta + k * stride) * inverse - where(label == (real)k, splat(1)));
    return chosen - vlog(total);
}

/* A standard Student t, which at 1 / df = 0 is a standard normal. */
INLINE Value student(vec v, vec inverse_df) {
    vec square = v * v, excess = inverse_df * square;
    vec spread = choose(inverse_df > 0, vlog1p(excess) / inverse_df, square);
    return (Value){(real)-0.5 * (1 + inverse_df) * spread, (1 + inverse_df) * v / (1 + excess)};
}

INLINE Value single_output(TermKind kind, vec eta, vec label) {
#define LINK_VALUE(name) case TERM_##name: return name(eta, label);
    switch (kind) {
        LINKS(LINK_VALUE)
        case TERM_normal: return (Value){(real)-0.5 * eta * eta, eta};
        case TERM_student: return student(eta, label);
        case TERM_softmax: break; /* has several outputs */
    }
    __builtin_unreachable();
}

INLINE vec of_response(const double values[2], vec label) {
    return choose(label > 0, splat(values[1]), splat(values[0]));
}

typedef struct {
    vec log_p, share, lapse_slope; /* `share` is the link's part of the probability, which scales its slopes */
} Mixed;

INLINE Mixed mix(const Term *term, vec log_f, vec label, double lapse, double log_span) {
    vec rate = of_response(term->rate, label), lowest = LAPSE_FLOOR(of_response(term->base, label), rate, (real)lapse);
    const real scale = LAPSE_SCALE(term->span, lapse);
    vec f = vexp(log_f), p = WITH_LAPSES(lowest, scale, f);
    bits is_floored = (bits)(lowest > 0); /* without one, stay in logarithms, where the far tail is exact */
    return (Mixed){choose(is_floored, vlog(p), log_f + (real)log_span), scale * f / p,
                   -BY_LAPSE(rate, (real)term->span, f) / p};
}
