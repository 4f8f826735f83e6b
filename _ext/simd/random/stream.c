/* Random 64-bit words, uniforms on (0, 1) and standard normals. Each kernel fills `out`, [n], and advances the stream.
 * They serve every compiled sampler, and Python reaches the normals through variates.pyx.
 *
 * A stream is four generators, whose state is [word of the state][generator]. One step gives a word from each, and any
 * that are left over at the end of a call are dropped. Every instruction set reads a stream in the same order. */
#include "elementary.h"
#include "kernels.h"

/* The generators fill PARTS vectors. BATCH fixes the order of the normal draws, so it never changes. */
enum { GENERATORS = 4, PARTS = GENERATORS / LANES, BATCH = 256 };

_Static_assert(GENERATORS % LANES == 0, "the generators must fill whole vectors");

INLINE bits rotate(bits x, int k) { return (x << k) | (x >> (64 - k)); }

/* One step of xoshiro256++ (Blackman & Vigna 2021) in each lane. */
INLINE bits next_words(bits s[4][PARTS], int part) {
    bits a = s[0][part], b = s[1][part], c = s[2][part] ^ a, d = s[3][part] ^ b;
    bits result = rotate(a + s[3][part], 23) + a;
    s[0][part] = a ^ d;
    s[1][part] = b ^ c;
    s[2][part] = c ^ (b << 17);
    s[3][part] = rotate(d, 45);
    return result;
}

/* The top 52 bits k give (k + ½) / 2^52, which is never 0 or 1. As the mantissa of 1.0 they make 1 + k / 2^52, from
 * which 1 − 2^−53 is subtracted. */
INLINE bits to_uniform(bits word) { return (bits)((vec)((word >> 12) | (bits)splat(1)) - (1 - 0x1p-53)); }

/* Advances all the generators once, and writes their four words, or the uniforms that those give. */
INLINE void write_step(bits state[4][PARTS], uint64_t *out, int as_uniform) {
    UNROLLED(int part = 0; part < PARTS; part++) {
        bits word = next_words(state, part);
        store((double *)out + part * LANES, (vec)(as_uniform ? to_uniform(word) : word));
    }
}

/* The state is copied in and out, so that it can stay in registers meanwhile. */
INLINE void fill(Stream *stream, ptrdiff_t n, uint64_t *out, int as_uniform) {
    bits state[4][PARTS];
    UNROLLED(int k = 0; k < 4 * PARTS; k++) state[k / PARTS][k % PARTS] = (bits)load((double *)stream + k * LANES);
    for (; n >= GENERATORS; n -= GENERATORS, out += GENERATORS) write_step(state, out, as_uniform);
    if (n > 0) {
        uint64_t last[GENERATORS];
        write_step(state, last, as_uniform);
        memcpy(out, last, n * sizeof *last);
    }
    UNROLLED(int k = 0; k < 4 * PARTS; k++) store((double *)stream + k * LANES, (vec)state[k / PARTS][k % PARTS]);
}

void PER_ISA(words)(Stream *stream, ptrdiff_t n, uint64_t *out) { fill(stream, n, out, 0); }

void PER_ISA(uniform)(Stream *stream, ptrdiff_t n, double *out) { fill(stream, n, (uint64_t *)out, 1); }

/* The Box–Muller method: two uniforms give the two normals r sin θ and r cos θ, with r = √(−2 log u₁) and θ = 2π (u₂ −
 * ½). The Taylor series run on θ / 4, where they are short, and the angle is then doubled twice by sin 2a = 2 sin a cos
 * a and cos 2a = (cos a − sin a)(cos a + sin a). */
void PER_ISA(normal)(Stream *stream, ptrdiff_t n, double *out) {
    static const double sine[] = {1.0,          -1.0 / 6,        1.0 / 120,        -1.0 / 5040,
                                  1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000};
    static const double cosine[] = {
        1.0, -1.0 / 2, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800, 1.0 / 479001600, -1.0 / 87178291200,
        1.0 / 20922789888000,
    };
    double batch[BATCH];
    for (ptrdiff_t start = 0; start < n; start += BATCH) {
        int wanted = n - start < BATCH ? n - start : BATCH;
        /* The pairs are rounded up to whole steps. The batch's first half becomes radii, and its second gives
         * angles. */
        int pairs = (wanted + 2 * GENERATORS - 1) / (2 * GENERATORS) * GENERATORS;
        PER_ISA(uniform)(stream, 2 * pairs, batch);
        for (int i = 0; i < pairs; i += LANES) store(batch + i, vsqrt(-2 * vlog(load(batch + i))));
        for (int i = 0; i < pairs; i += LANES) {
            vec radius = load(batch + i);
            vec angle = (load(batch + pairs + i) - 0.5) * (PI / 2);
            vec s = angle * polynomial(angle * angle, sine, 8);
            vec c = polynomial(angle * angle, cosine, 9);
            vec s2 = 2 * s * c, c2 = (c - s) * (c + s);
            store(batch + i, radius * 2 * s2 * c2);
            store(batch + pairs + i, radius * (c2 - s2) * (c2 + s2));
        }
        memcpy(out + start, batch, wanted * sizeof(double));
    }
}
