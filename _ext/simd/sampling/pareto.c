/* Pareto-smoothed importance sampling of one row (Vehtari, Gelman & Gabry 2017), from its likelihood at each draw.
 * sampling/tails.pyx and models/predict.pyx call these, for leave-one-out.
 *
 * Leaving a row out weights each draw by 1 / likelihood. The largest of those ratios are noisy, so their excesses x
 * over a cutoff are replaced by the quantiles of a generalised Pareto distribution that is fitted to them. With shape k
 * and scale σ, its density is (1 + k x / σ)^(−1 / k − 1) / σ. Arrays are one-dimensional. */
#include "kernels.h"
#include "regression/links.h"

/* Replaces each of n draws' η by expit(sign · η). */
void PER_ISA(logit_likelihoods)(ptrdiff_t n, double sign, double *eta) {
    ptrdiff_t i = 0;
    for (; i + 4 * LANES <= n; i += 4 * LANES) { /* four at once hide the exponential's latency */
        vec odds[4];
        UNROLLED(int k = 0; k < 4; k++) odds[k] = vexp(vmin(splat(EXP_LIMIT), -sign * load(eta + i + k * LANES)));
        UNROLLED(int k = 0; k < 4; k++) store(eta + i + k * LANES, 1 / (1 + odds[k]));
    }
    for (; i < n; i++) eta[i] = 1 / (1 + exp(-sign * eta[i]));
}

#if VECTOR_BYTES == 32
/* AVX2 cannot pack chosen lanes together, but it can reorder a vector's eight 32-bit halves. For each mask of four
 * lanes, this lists the chosen lanes' halves, a byte each from the lowest. So lanes 0 and 2 give 0x05040100. */
static const int64_t TO_FRONT[16] = {
    0x0, 0x100, 0x302, 0x3020100, 0x504, 0x5040100, 0x5040302, 0x50403020100, 0x706,
    0x7060100, 0x7060302, 0x70603020100, 0x7060504, 0x70605040100, 0x70605040302, 0x706050403020100};
#endif

/* Copies values[values < limit] to the start of `low`, and gives their count. sums[0] gets the total of all the values,
 * and sums[1] that of the reciprocals of those that are not below the limit.
 *
 * To avoid a branch, values are stored whether or not they are low, and the count moves on only past the low ones. So
 * `low` needs room for all n, and what follows the count is rubbish. */
ptrdiff_t PER_ISA(gather_below)(ptrdiff_t n, const double *values, double limit, double *low, double *sums) {
    vec total = splat(0), reciprocals = splat(0);
    ptrdiff_t i = 0, count = 0;
    for (; i + LANES <= n; i += LANES) {
        vec x = load(values + i);
        total += x;
        reciprocals += where(x >= limit, 1 / x);
#if VECTOR_BYTES == 64
        const __mmask8 is_low = _mm512_cmp_pd_mask(x, splat(limit), _CMP_LT_OQ);
        store(low + count, _mm512_mask_compress_pd(x, is_low, x));
        count += __builtin_popcount(is_low);
#elif VECTOR_BYTES == 32
        const int is_low = _mm256_movemask_pd((vec)(x < limit));
        const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(TO_FRONT[is_low]));
        store(low + count, (vec)_mm256_permutevar8x32_epi32((__m256i)x, order));
        count += __builtin_popcount(is_low);
#else
        UNROLLED(int k = 0; k < LANES; k++) low[count] = values[i + k], count += values[i + k] < limit;
#endif
    }
    sums[0] = sum_lanes(total);
    sums[1] = sum_lanes(reciprocals);
    for (; i < n; i++) {
        sums[0] += values[i];
        if (values[i] < limit) low[count++] = values[i];
        else sums[1] += 1 / values[i];
    }
    return count;
}

/* The likeliest k given b = −k / σ, for a vector of b. It is the mean of log(1 − bx) over the excesses. The factors are
 * multiplied, with the product's exponent set aside after every eight so that it stays in range, and one logarithm
 * serves them all. elementary.h explains the arithmetic on bits. */
INLINE vec shape_given(vec b, ptrdiff_t n, const double *x) {
    const bits one = (bits)splat(1), rounder = (bits)splat(ROUNDER);
    vec product = splat(1);
    bits exponents = {0};
    for (ptrdiff_t i = 0; i < n; i += 8) {
        vec factors[2] = {splat(1), splat(1)};
        UNROLLED(int k = 0; k < 8; k++) factors[k % 2] *= 1 - b * x[i + k];
        product *= factors[0] * factors[1];
        const bits exponent = ((bits)product >> MANTISSA_BITS) - (one >> MANTISSA_BITS);
        exponents += exponent;
        product = (vec)((bits)product - (exponent << MANTISSA_BITS));
    }
    return (vlog(product) + ((vec)(rounder + exponents) - ROUNDER) * LN2) / (double)n;
}

/* Estimates b = −k / σ from the excesses `x`, which ascend. Zhang & Stephens (2009) average b over a grid of m values,
 * which the largest excess and the first quartile set. The weights are its profile likelihood, whose logarithm is n
 * (log(−b / k) − k) and a constant. `scratch` holds 2 (m + LANES) doubles. */
static double estimate_b(ptrdiff_t n, const double *x, double *scratch) {
    const int m = 30 + (int)sqrt(n);
    double *b = scratch;
    double *log_weight = scratch + m + LANES;
    double top = -INFINITY;
    const double first = 1 / x[n - 1];
    const double step = 1 / (3 * x[(ptrdiff_t)(n / 4.0 + 0.5) - 1]);
    if (!(step < 1e30 && first < 1e30)) return NAN; /* ties leave no tail to fit */
    /* The padding repeats the first value, and is given no weight below. */
    for (int j = 0; j < m + LANES; j++) b[j] = first + step * (1 - sqrt(m / (j < m ? j + 0.5 : 0.5)));
    for (int j = 0; j < m; j += LANES) {
        vec k = shape_given(load(b + j), n, x);
        store(log_weight + j, (double)n * (vlog(vabs(load(b + j) / k)) - k));
    }
    for (int j = 0; j < m; j++) top = log_weight[j] > top ? log_weight[j] : top;
    for (int j = m; j < m + LANES; j++) log_weight[j] = -INFINITY;
    vec total = splat(0), weighted = splat(0);
    for (int j = 0; j < m; j += LANES) {
        vec weight = vexp(load(log_weight + j) - top);
        total += weight;
        weighted += weight * load(b + j);
    }
    return sum_lanes(weighted) / sum_lanes(total);
}

/* (exp(x) − 1) / x, by its Taylor series where the subtraction would cancel. */
INLINE vec relative_growth(vec x) {
    static const double c[] = {1, 1. / 2, 1. / 6, 1. / 24, 1. / 120};
    return choose(vabs(x) < 1e-2, polynomial(x, c, 5), (vexp(vmin(splat(EXP_LIMIT), x)) - 1) / x);
}

/* Fits the n ascending values of `excess`, puts the fit's quantiles in their place, and gives k. If there is no fit, it
 * leaves them alone and gives infinity. `depths` holds −log(1 − p) for each quantile's probability p, so that the
 * quantile is σ (exp(k · depth) − 1) / k. Both arrays end in eight more zeros. */
double PER_ISA(smooth_tail)(ptrdiff_t n, const double *depths, double *excess, double *scratch) {
    const double b = estimate_b(n, excess, scratch);
    vec sum = splat(0);
    for (ptrdiff_t i = 0; i < n; i += LANES) sum += vlog1p(-b * load(excess + i));
    const double raw_k = sum_lanes(sum) / n;
    const double sigma = -raw_k / b;
    const double k = (n * raw_k + 5) / (n + 10); /* drawn toward ½, as if by ten more values */
    if (!isfinite(sigma)) return INFINITY;
    for (ptrdiff_t i = 0; i < n; i += LANES)
        store(excess + i, sigma * load(depths + i) * relative_growth(k * load(depths + i)));
    return k;
}
