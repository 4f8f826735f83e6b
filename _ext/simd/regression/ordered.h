/* The likelihood of an ordered response, for the regression and for every analysis that takes buttons or ratings.
 *
 * A noisy value falls between two cutpoints. With `lower` and `upper` those cutpoints less η, in units of the noise,
 * the response has the probability F(upper) − F(lower). The outer classes have an infinite cutpoint. */
#pragma once

#include "regression/terms.h"

/* A cutpoint that lies this far below the other, and below zero, takes nothing from the probability. */
#define FAR_ENOUGH 100
/* The least share of F(upper) that is left between two cutpoints, so that equal ones give no infinite slope. */
#define LEAST_SHARE (SINGLE ? 1e-7 : 1e-300)

/* The slopes are those of the energy, −log p. */
typedef struct {
    vec log_p, by_lower, by_upper;
} Between;

/* For any link: log p = log F(upper) + log(1 − ratio), where ratio = F(lower) / F(upper). */
INLINE Between between_by_ratio(TermKind link, vec lower, vec upper) {
    Value below = single_output(link, lower, splat(1));
    Value above = single_output(link, upper, splat(1));
    vec ratio = vexp(below.log_p - above.log_p);
    vec share = vmax(splat(LEAST_SHARE), 1 - ratio);
    vec inverse = 1 / share;
    return (Between){above.log_p + vlog(share), -below.slope * ratio * inverse, above.slope * inverse};
}

/* For the logit link, p = F(upper) · F(−lower) · (1 − e^(lower − upper)), which takes only one logarithm. */
INLINE Between logit_between(vec lower, vec upper) {
    vec lower_tail = vexp(-vabs(lower)), upper_tail = vexp(-vabs(upper));
    vec ratio = vexp(lower - upper);
    vec share = vmax(splat(LEAST_SHARE), 1 - ratio);
    vec totals = (1 + lower_tail) * (1 + upper_tail);
    vec inverse = 1 / (totals * share); /* one division serves all three quotients */
    vec over_totals = inverse * share;
    vec below_lower = choose(lower > 0, splat(1), lower_tail) * (1 + upper_tail) * over_totals;
    vec above_upper = choose(upper > 0, upper_tail, splat(1)) * (1 + lower_tail) * over_totals;
    vec by_gap = ratio * totals * inverse;
    vec log_p = vmin(splat(0), upper) + vmin(splat(0), -lower) + vlog(share * over_totals);
    return (Between){log_p, below_lower + by_gap, -above_upper - by_gap};
}

/* A difference of two probabilities near 1 would be lost to rounding. The links are symmetric, so such an interval is
 * mirrored into the lower tail, where F keeps its digits. */
INLINE Between between(TermKind link, vec lower, vec upper) {
    bits is_mirrored = (bits)(lower > -upper);
    vec near = choose(is_mirrored, -lower, upper);
    vec far = vmax(vmin(splat(0), near) - FAR_ENOUGH, choose(is_mirrored, -upper, lower));
    Between found = link == TERM_logit ? logit_between(far, near) : between_by_ratio(link, far, near);
    return (Between){found.log_p, choose(is_mirrored, -found.by_upper, found.by_lower),
                     choose(is_mirrored, -found.by_lower, found.by_upper)};
}
