/* The two-class links, which turn a linear predictor η into the probability F(η) of the positive class. They serve the
 * regression, and also the curves, observers and drifting weights wherever those need expit or Φ.
 *
 * To compile a link, list its name in LINKS and write two functions:
 *
 *     NAME(η, sign)      The log probability of the class whose sign is ±1, and the slope −d log p / dη.
 *     NAME_shares(η)     Both classes' probabilities.
 *
 * The "margin" is sign · η, which is positive when the class is the likelier one. */
#pragma once

/* LINKS(X) applies the macro X to each name. rows.h, terms.h and predict.c make their lists of cases with it. */
#define LINKS(X) X(logit) X(probit)

#ifdef ISA
#include "elementary.h"

typedef struct {
    vec log_p, slope;
} Value;

/* 1 − F and F. Both are kept, because subtracting one from 1 would lose a small probability to rounding. */
typedef struct {
    vec negative, positive;
} Shares;

/* For a link with F(−η) = 1 − F(η). `lesser` is F(−|η|), the probability of the less likely class. */
INLINE Shares symmetric_shares(vec eta, vec lesser) {
    return (Shares){choose(eta > 0, lesser, 1 - lesser), choose(eta > 0, 1 - lesser, lesser)};
}

/* With margin m, log p = min(0, m) − log(1 + e^−|m|), which cannot overflow. Its slope by m is `miss` = 1 − p. */
INLINE Value logit(vec eta, vec sign) {
    vec margin = sign * eta;
    vec tail = vexp(-vabs(margin));
    vec miss = choose(margin > 0, tail, splat(1)) / (1 + tail);
    return (Value){vmin(splat(0), margin) - vlog(1 + tail), -sign * miss};
}

INLINE Shares logit_shares(vec eta) {
    vec tail = vexp(-vabs(eta));
    return symmetric_shares(eta, tail / (1 + tail));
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

/* With margin m, p = Φ(m), and the slope of log p is the `hazard` φ(m) / Φ(m). The tail Φ(−|m|) is `scaled` · exp(−m² /
 * 2). Where m < 0 that exponential cancels in the hazard and is a mere term in log p, so it is left out of `p`, and
 * nothing underflows. */
INLINE Value probit(vec eta, vec sign) {
    vec margin = sign * eta;
    vec half_square = (real)0.5 * margin * margin;
    vec scaled = (real)0.5 * erfcx(vabs(margin) * (real)(SQRT2 / 2));
    vec bell = vexp(-half_square);
    bits right = (bits)(margin > 0);
    vec p = choose(right, 1 - scaled * bell, scaled);
    vec hazard = choose(right, bell, splat(1)) * (real)(1 / sqrt(2 * PI)) / p;
    return (Value){vlog(p) - where(~right, half_square), -sign * hazard};
}

INLINE Shares probit_shares(vec eta) {
    return symmetric_shares(eta, (real)0.5 * erfcx(vabs(eta) * (real)(SQRT2 / 2)) * vexp((real)-0.5 * eta * eta));
}
#endif
