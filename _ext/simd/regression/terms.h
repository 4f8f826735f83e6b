/* The functions of the linear predictor η besides the links: the softmax, the priors, and the mixing with lapses. Each
 * gives a log probability and the slope of the energy, −d log p / dη. rows.c, margins.c and predict.c use them. */
#pragma once

#include "lapses.h"
#include "regression/rows.h"

/* Gives log p of the class `label`, where p[k] ∝ exp(η[k]). `eta` holds one vector per class, `stride` apart, and
 * receives the slopes p[k] − (k == label). The largest η is subtracted first, so that nothing overflows. */
INLINE vec softmax(real *eta, ptrdiff_t stride, ptrdiff_t n_classes, vec label) {
    vec top = load(eta), total = splat(0), chosen = splat(0);
    for (ptrdiff_t k = 1; k < n_classes; k++) top = vmax(top, load(eta + k * stride));
    for (ptrdiff_t k = 0; k < n_classes; k++) {
        vec gap = load(eta + k * stride) - top;
        vec share = vexp(gap);
        chosen += where(label == (real)k, gap);
        total += share;
        store(eta + k * stride, share);
    }
    vec inverse = 1 / total;
    for (ptrdiff_t k = 0; k < n_classes; k++)
        store(eta + k * stride, load(eta + k * stride) * inverse - where(label == (real)k, splat(1)));
    return chosen - vlog(total);
}

/* A standard Student t, with log p = −½ (df + 1) log(1 + v² / df). At 1 / df = 0 it is a standard normal. */
INLINE Value student(vec v, vec inverse_df) {
    vec square = v * v;
    vec excess = inverse_df * square;
    vec spread = choose(inverse_df > 0, vlog1p(excess) / inverse_df, square);
    return (Value){(real)-0.5 * (1 + inverse_df) * spread, (1 + inverse_df) * v / (1 + excess)};
}

/* Evaluates any kind of term that takes one η. LINK_VALUE writes the `case` of each link. */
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

/* values[label > 0], in each lane. */
INLINE vec of_response(const double values[2], vec label) {
    return choose(label > 0, splat(values[1]), splat(values[0]));
}

typedef struct {
    vec log_p;
    vec share;       /* the link's part of the probability, scale · F / P, which multiplies its slopes by η */
    vec lapse_slope; /* −d log P / d lapse */
} Mixed;

/* Turns the attentive observer's log F into log P = log(floor + scale · F), as in lapses.h. `log_scale` is
 * log(scale). */
INLINE Mixed mix(const Term *term, vec log_f, vec label, double lapse, double log_scale) {
    vec rate = of_response(term->rate, label);
    vec lowest = LAPSE_FLOOR(of_response(term->base, label), rate, (real)lapse);
    const real scale = LAPSE_SCALE(term->span, lapse);
    vec f = vexp(log_f);
    vec p = WITH_LAPSES(lowest, scale, f);
    bits is_floored = (bits)(lowest > 0); /* without a floor, stay in logarithms, where the far tail is exact */
    return (Mixed){choose(is_floored, vlog(p), log_f + (real)log_scale), scale * f / p,
                   -BY_LAPSE(rate, (real)term->span, f) / p};
}
