/* The trimmed variance, and resampling for its bootstrap. bootstrap.pyx calls both. For one sample x it is
 *
 *     x[abs(x - x.mean()) < cutoff * x.std(ddof=1)].var(ddof=1)
 *
 * Samples lie side by side, one to a lane, as [group][value][sample of the group], with SAMPLES in a group. */
#include "kernels.h"

/* These are for resampling. A BATCH of indices stays in the first-level cache. Random words are drawn for whole RUNs of
 * indices, so every instruction set uses as many. A vector holds SHORTS 16-bit numbers. Up to SMALL_POOL values, at
 * most one 16-bit index in 32 is rejected. */
enum { BATCH = 1024, RUN = 16, SHORTS = VECTOR_BYTES / 2, SMALL_POOL = 2048 };

_Static_assert(SAMPLES % LANES == 0 && RUN % SHORTS == 0, "samples and runs must fill whole vectors");

typedef struct {
    vec sum, square;
    bits minus_count; /* the sum of the masks of kept values, each of which is −1 as an integer */
} Sums;

typedef struct {
    vec count, mean, variance;
} Moments;

INLINE int none_set(bits mask) {
#ifdef __AVX2__
    return !_mm256_movemask_epi8((__m256i)mask);
#else
    return !(mask[0] | mask[1]);
#endif
}

INLINE bits is_within(vec value, vec centre, vec radius) { return (bits)(vabs(value - centre) < radius); }

INLINE void add_value(Sums *sums, vec value, vec origin, int trim, vec centre, vec radius) {
    vec gap = value - origin;
    if (trim) {
        bits kept = is_within(value, centre, radius);
        gap = where(kept, gap);
        sums->minus_count += kept;
    }
    sums->sum += gap;
    sums->square += gap * gap;
}

/* The moments of the values within `radius` of `centre`, or of all values. Summing about `origin`, which is one
 * of those values, avoids cancellation and gives tied values a variance of exactly zero. */
INLINE Moments moments(ptrdiff_t n, const double *x, vec origin, int trim, vec centre, vec radius) {
    Sums a = {0}, b = {0}, c = {0}; /* three sets hide the additions' latency */
    ptrdiff_t i = 0;
    for (; i + 3 <= n; i += 3) {
        add_value(&a, load(x + i * SAMPLES), origin, trim, centre, radius);
        add_value(&b, load(x + (i + 1) * SAMPLES), origin, trim, centre, radius);
        add_value(&c, load(x + (i + 2) * SAMPLES), origin, trim, centre, radius);
    }
    for (; i < n; i++) add_value(&a, load(x + i * SAMPLES), origin, trim, centre, radius);

    /* Adding an integer to the bits of 2^52 converts it, which AVX2 has no instruction for. */
    vec count = trim ? (vec)((bits)splat(0x1p52) - a.minus_count - b.minus_count - c.minus_count) - 0x1p52 : splat(n);
    vec sum = a.sum + b.sum + c.sum;
    vec shift = sum / count;
    return (Moments){count, origin + shift, (a.square + b.square + c.square - sum * shift) / (count - 1)};
}

/* Each sample's first value that survives the trimming, to serve as the origin of its sums. */
INLINE vec first_within(ptrdiff_t n, const double *x, vec centre, vec radius) {
    vec found = load(x);
    bits settled = is_within(found, centre, radius);
    /* The first value is nearly always within. A fixed few are tried without a branch, and then the rest. */
    for (ptrdiff_t i = 1; i < n && (i < 3 || !none_set(~settled)); i++) {
        found = choose(settled, found, load(x + i * SAMPLES));
        settled = is_within(found, centre, radius);
    }
    return found;
}

/* Fills `variance`, [sample], with each sample's variance over its values with |z| < cutoff, not corrected for the
 * trimming, and `kept` with their count. `x` is [group][n][SAMPLES]. A cutoff above 1 keeps at least two values.
 *
 * A first pass finds each sample's mean and SD, and a second trims, unless the cutoff is infinite. All first passes
 * come first, so that none waits on a division. A sample of equal values keeps them all. */
void PER_ISA(trimmed_variances)(int n_samples, ptrdiff_t n, const double *x, double cutoff, double *variance,
                                double *kept) {
    vec centre[MAX_SAMPLES / LANES], radius[MAX_SAMPLES / LANES];
    for (int trim = 0; trim <= !isinf(cutoff); trim++) {
        for (int k = 0; k < n_samples; k += LANES) {
            const double *values = x + k / SAMPLES * SAMPLES * n + k % SAMPLES;
            vec *c = centre + k / LANES, *r = radius + k / LANES;
            Moments found;
            if (trim) {
                found = moments(n, values, first_within(n, values, *c, *r), 1, *c, *r);
            } else {
                found = moments(n, values, load(values), 0, splat(0), splat(0));
                *c = found.mean;
                *r = choose(found.variance > 0, cutoff * vsqrt(found.variance), splat(INFINITY));
            }
            store(variance + k, found.variance);
            store(kept + k, found.count);
        }
    }
}

/* Draws one index below n_pool. It is the high half of a 32-bit random number times the pool's size. Rejecting the few
 * products whose low half is under 2³² mod n_pool makes every index equally likely (Lemire 2019). In unsigned
 * arithmetic that limit is -n_pool % n_pool. */
static uint32_t exact_index(Stream *stream, uint32_t n_pool) {
    for (uint64_t word;;) {
        PER_ISA(words)(stream, 1, &word);
        uint64_t product = (word >> 32) * n_pool;
        if ((uint32_t)product >= -n_pool % n_pool) return product >> 32;
    }
}

/* The same method on batches of words, with `exact_index` to replace the rare rejections. */
static void resample_large(Stream *stream, uint32_t n_pool, const double *pool, ptrdiff_t n, double *out) {
    uint64_t words[BATCH];
    const uint32_t too_low = -n_pool % n_pool;
    for (ptrdiff_t i = 0; i < n; i++) {
        if (i % BATCH == 0) PER_ISA(words)(stream, n - i < BATCH ? n - i : BATCH, words);
        uint64_t product = (words[i % BATCH] >> 32) * n_pool;
        out[i] = pool[(uint32_t)product < too_low ? exact_index(stream, n_pool) : product >> 32];
    }
}

typedef uint16_t shorts __attribute__((vector_size(VECTOR_BYTES)));

/* (x * factor) >> 16 in each lane, without overflow. */
INLINE shorts high_halves(shorts x, uint16_t factor) {
#ifdef __AVX2__
    return (shorts)_mm256_mulhi_epu16((__m256i)x, _mm256_set1_epi16(factor));
#else
    for (int k = 0; k < SHORTS; k++) x[k] = (uint32_t)x[k] * factor >> 16;
    return x;
#endif
}

/* Fills `out`, [n], with draws from `pool` with replacement. n is a multiple of SAMPLES. For a small pool, the method
 * of `exact_index` nearly always succeeds with 16 random bits, so one word gives four indices. */
void PER_ISA(resample)(Stream *stream, uint32_t n_pool, const double *pool, ptrdiff_t n, double *out) {
    if (n_pool > SMALL_POOL) {
        resample_large(stream, n_pool, pool, n, out);
        return;
    }
    /* The random words are turned into indices in place. */
    union {
        uint64_t words[BATCH / 4];
        shorts vectors[BATCH / SHORTS];
        uint16_t index[BATCH];
    } batch;
    const uint16_t too_low = 65536 % n_pool;
    for (ptrdiff_t start = 0; start < n; start += BATCH) {
        const int size = n - start < BATCH ? n - start : BATCH;
        const int padded = (size + RUN - 1) / RUN * RUN;
        PER_ISA(words)(stream, padded / 4, batch.words);
        for (int i = 0; i < padded / SHORTS; i++) {
            const shorts low = batch.vectors[i] * (uint16_t)n_pool;
            batch.vectors[i] = high_halves(batch.vectors[i], n_pool);
            if (__builtin_expect(none_set((bits)(low < too_low)), 1)) continue;
            for (int k = 0; k < SHORTS; k++)
                if (low[k] < too_low) batch.index[i * SHORTS + k] = exact_index(stream, n_pool);
        }
#pragma GCC unroll 4
        for (int i = 0; i < size; i += LANES) {
            vec drawn;
            UNROLLED(int k = 0; k < LANES; k++) drawn[k] = pool[batch.index[i + k]];
            store(out + start + i, drawn);
        }
    }
}
