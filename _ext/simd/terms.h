/* The functions of the linear predictor η: three links, the lapse mixture, and the prior.
 * Each gives a log probability and the slope of the energy, −d log p / dη. */
#pragma once

#include "elementary.h"
#include "rows.h"

typedef struct {
    vec log_p, slope;
} Value;

INLINE Value logit(vec eta, vec sign) {
    vec margin = sign * eta, tail = vexp(-vabs(margin));
    vec miss = choose(margin > 0, tail, splat(1)) / (1 + tail);
    return (Value){vmin(splat(0), margin) - vlog(1 + tail), -sign * miss};
}

/* exp(x²) erfc(x) for x ≥ 0. As in Shepherd & Laframboise (1981), (1 + 2x) times it is smooth in (x − 4) / (x + 4).
 * The coefficients are mpmath.chebyfit of that function on [−1, 1], with errors of 2e-5 and 3e-16. */
INLINE vec erfcx(vec x) {
#if SINGLE
    static const double c[] = {1.23299512,  -0.139780097,  0.0153956557, 0.0702251569, -0.101256899,
                               0.085990738, -0.0655024816, 0.0477370913, -0.0174404882};
#else
    static const double c[] = {
        1.2329951186255526,     -0.139621116840557,      0.015379652102618402,    0.06809705425420673,
        -0.10103906603618064,   0.0937328350110569,      -0.06633036581541651,    0.03716751538360477,
        -0.016197734020451597,  0.005031971017234254,    -0.0007577735257382458,  -0.0001992610018544279,
        0.00015062257137043143, -2.4387691264306046e-05, -1.1224122281497544e-05, 5.6894090899650724e-06,
        2.968409172531307e-07,  -8.019174684327191e-07,  7.202517584836005e-08,   9.290772873032215e-08,
        -1.673812797437216e-08, -6.984021100158542e-09,  1.6403183696752708e-09};
#endif
    return polynomial((x - 4) / (x + 4), c, sizeof c / sizeof *c) / (1 + 2 * x);
}

/* The tail Φ(−|m|) is `scaled` · exp(−m² / 2). On the wrong side the exponential cancels, so nothing underflows. */
INLINE Value probit(vec eta, vec sign) {
    vec margin = sign * eta, half_square = (real)0.5 * margin * margin;
    vec scaled = (real)0.5 * erfcx(vabs(margin) * (real)(SQRT2 / 2)), bell = vexp(-half_square);
    bits right = (bits)(margin > 0);
    vec p = choose(right, 1 - scaled * bell, scaled);
    vec hazard = choose(right, bell, splat(1)) * (real)(1 / sqrt(2 * PI)) / p;
    return (Value){vlog(p) - where(~right, half_square), -sign * hazard};
}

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

INLINE Value single_output(Term term, vec eta, vec label) {
    if (term == NORMAL) return (Value){(real)-0.5 * eta * eta, eta};
    return term == LOGIT ? logit(eta, label) : term == PROBIT ? probit(eta, label) : student(eta, label);
}

typedef struct {
    vec log_p, share, lapse_slope; /* `share` is the link's part of the probability, which scales its slopes */
} Mixture;

INLINE Mixture mix(const Rows *rows, vec log_f, vec label, double lapse, double log_span) {
    bits positive = (bits)(label > 0);
    vec rate = choose(positive, splat(rows->rate[1]), splat(rows->rate[0]));
    vec lowest = choose(positive, splat(rows->base[1]), splat(rows->base[0])) + rate * (real)lapse;
    vec f = vexp(log_f), linked = (real)(rows->span * (1 - lapse)) * f, p = lowest + linked;
    bits has_floor = (bits)(lowest > 0); /* without one, stay in logarithms, where the far tail is exact */
    return (Mixture){choose(has_floor, vlog(p), log_f + (real)log_span), linked / p, ((real)rows->span * f - rate) / p};
}
