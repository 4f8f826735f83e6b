/* The plain logistic model's prediction for one row in single precision, for large jobs. `logistic_tails` in
 * models/predict.pyx calls it. */
#include "elementary.h"
#include "kernels.h"

/* Each of n draws has η = middle + gaps[draw]. Gives the mean probability of the class that is rarer at `middle`: the
 * mean of 1 / (1 + exp(|middle| ± gap)), with the sign of `middle`. The large part, `middle`, is never rounded before
 * its exponential. */
double PER_ISA(logistic_tail)(ptrdiff_t n, const float *gaps, double middle) {
    const real odds = exp(fabs(middle));
    const real sign = middle < 0 ? -1 : 1;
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
