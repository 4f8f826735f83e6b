/* The trimmed variance, and resampling for its bootstrap. */
#include "kernels.h"

typedef struct {
    double count, mean, variance;
} Moments;

/* The moments of the values within `radius` of `centre`, or of all values. Summing about `origin`, which is one
 * of those values, avoids cancellation and gives tied values a variance of exactly zero. */
INLINE Moments moments(ptrdiff_t n, const double *x, double origin, int trim, double centre, double radius) {
    vec counts[2] = {0}, sums[2] = {0}, squares[2] = {0};
    ptrdiff_t i = 0;
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        for (int k = 0; k < 2; k++) {
            vec value = load(x + i + k * LANES), gap = value - origin;
            if (trim) {
                bits kept = (bits)(vabs(value - centre) < radius);
                gap = where(kept, gap);
                counts[k] += where(kept, splat(1));
            }
            sums[k] += gap;
            squares[k] += gap * gap;
        }
    }
    double count = trim ? sum_lanes(counts[0] + counts[1]) : i;
    double sum = sum_lanes(sums[0] + sums[1]), square = sum_lanes(squares[0] + squares[1]);
    for (; i < n; i++) {
        double kept = !trim || fabs(x[i] - centre) < radius, gap = kept * (x[i] - origin);
        count += kept;
        sum += gap;
        square += gap * gap;
    }
    double shift = sum / count;
    return (Moments){count, origin + shift, (square - sum * shift) / (count - 1)};
}

/* The sample variance of the values with |z| < cutoff, uncorrected. NaN if fewer than two remain. */
double PER_ISA(trimmed_variance)(ptrdiff_t n, const double *x, double cutoff, ptrdiff_t *n_kept_out) {
    Moments all = moments(n, x, x[0], 0, 0, 0);
    *n_kept_out = n;
    if (!(all.variance > 0) || isinf(cutoff)) return all.variance;

    double radius = cutoff * sqrt(all.variance);
    ptrdiff_t first = 0;
    while (first < n - 1 && !(fabs(x[first] - all.mean) < radius)) first++;
    Moments kept = moments(n, x, x[first], 1, all.mean, radius);
    *n_kept_out = (ptrdiff_t)kept.count;
    return kept.count < 2 ? NAN : kept.variance;
}

/* Draws with replacement, without bias, by the multiply-and-reject method of Lemire (2019). */
void PER_ISA(resample)(Stream *stream, uint32_t n_pool, const double *pool, ptrdiff_t n, double *out) {
    enum { BATCH = 1024 };
    union {
        uint64_t words[BATCH / 2];
        uint32_t halves[BATCH];
    } random;
    const uint32_t too_low = -n_pool % n_pool;
    for (ptrdiff_t start = 0; start < n; start += BATCH) {
        int size = n - start < BATCH ? n - start : BATCH;
        PER_ISA(words)(stream, (size + 7) / 8 * 4, random.words);
#pragma GCC unroll 4
        for (int i = 0; i < size; i++) {
            uint64_t product = (uint64_t)random.halves[i] * n_pool;
            while (__builtin_expect((uint32_t)product < too_low, 0)) {
                uint64_t word;
                PER_ISA(words)(stream, 1, &word);
                product = (word >> 32) * n_pool;
            }
            out[start + i] = pool[product >> 32];
        }
    }
}
