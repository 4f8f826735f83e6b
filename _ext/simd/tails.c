/* The plain logistic model's prediction in single precision, for large jobs. */
#include "elementary.h"
#include "kernels.h"

/* exp within 2e-7, for |x| ≤ 40. The coefficients are Taylor's, and ln 2 is in two parts. */
INLINE vec close_exp(vec x) {
    static const double c[] = {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720};
    vec rounded = x * (real)(1 / LN2) + ROUNDER, k = rounded - ROUNDER;
    vec rest = (x - k * 0x1.62e4p-1f) - k * 0x1.7f7d1cp-20f;
    return (vec)((bits)polynomial(rest, c, 7) + ((bits)rounded << MANTISSA_BITS));
}

/* The mean of 1 / (1 + exp(|middle| ± gap)). The large part, `middle`, is never rounded before its exponential. */
double PER_ISA(logistic_tail)(ptrdiff_t n, const float *gaps, double middle) {
    const real odds = exp(fabs(middle)), sign = middle < 0 ? -1 : 1;
    double total = 0;
    ptrdiff_t i = 0;
    while (i + LANES <= n) { /* short sums keep the rounding small */
        vec sum = splat(0);
        for (int k = 0; k < 16 && i + LANES <= n; k++, i += LANES)
            sum += 1 / (1 + odds * close_exp(vmax(splat(-40), vmin(splat(40), sign * load(gaps + i)))));
        total += sum_lanes(sum);
    }
    for (; i < n; i++) total += 1 / (1 + exp(fabs(middle) + sign * gaps[i]));
    return total / n;
}
