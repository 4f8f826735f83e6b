/* The vector type that every kernel is written in. Read this file first.
 *
 * A `vec` is like a NumPy array of LANES numbers (2 to 16), which the processor works on in one instruction. Each of
 * its places is a "lane". Arithmetic and comparisons act lane by lane, and a scalar is broadcast. A typical loop takes
 * LANES entries at a time, so callers pad their arrays to whole vectors:
 *
 *     for (i = 0; i < n; i += LANES) store(y + i, 2 * load(x + i));      is      y[:] = 2 * x
 *
 *     splat(x)               np.full(LANES, x)         choose(mask, a, b)     np.where(mask, a, b)
 *     load(x + i)            x[i : i + LANES]          where(mask, a)         np.where(mask, a, 0)
 *     store(x + i, a)        x[i : i + LANES] = a      vmin, vmax             np.minimum, np.maximum
 *     sum_lanes(a)           a.sum()                   vabs, vsqrt            np.abs, np.sqrt
 *
 * meson.build compiles each kernel several times, and sets these macros:
 *
 *     ISA       The instruction set: baseline (16 bytes, which become SSE2 or NEON), avx2 or avx512.
 *     REAL      The precision, float or double. SINGLE is 1 for float and 0 for double.
 *     WIDE      Defined for the files that may use 64-byte vectors.
 *
 * An instruction takes several cycles to give its result (its "latency"), but others can start meanwhile. That is why
 * many loops keep a few independent sums where one would do. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif
#if defined(__AVX512F__) && defined(WIDE) /* only the passes over rows are written for 64 bytes */
#define NATIVE_BYTES 64
#define INTRINSIC(operation, type) _mm512_##operation##_##type
#elif defined(__AVX2__)
#define NATIVE_BYTES 32
#define INTRINSIC(operation, type) _mm256_##operation##_##type
#else
#define NATIVE_BYTES 16
#endif
#ifndef VECTOR_BYTES
#define VECTOR_BYTES NATIVE_BYTES
#endif
/* Intrinsics, masks and the layout of the streams are written for these widths. Another would give wrong numbers. */
_Static_assert(VECTOR_BYTES == NATIVE_BYTES, "unsupported vector width");

/* Each compilation of a kernel needs a name of its own. PER_ISA(normal) is cw_normal_avx2, for example, and
 * PER_PRECISION(pass) is cw_pass_float_avx2. JOIN has two levels so that ISA and REAL are expanded before joining. */
#define JOIN_(a, b) a##_##b
#define JOIN(a, b) JOIN_(a, b)
#define PER_ISA(name) JOIN(JOIN(cw, name), ISA)
#define PER_PRECISION(name) PER_ISA(JOIN(name, REAL))

/* UNROLLED is `for`, with a request to write out every turn of the loop. Its bounds must be known when compiling. A
 * small array that only such loops index can then live in registers. */
#ifdef __clang__
#define UNROLLED _Pragma("unroll") for
#else
#define UNROLLED _Pragma("GCC unroll 32") for
#endif

/* An INLINE function is copied into each caller. An argument that is constant there, such as a flag or a loop's length,
 * costs nothing at run time, so one function gives several specialised loops. */
#define INLINE static inline __attribute__((always_inline))

/* `real_bits` is the integer as wide as a `real`. AVX(min) names the x86 instruction at this width and precision. */
typedef REAL real;
#if SINGLE
typedef uint32_t real_bits;
#define AVX(operation) INTRINSIC(operation, ps)
#else
typedef uint64_t real_bits;
#define AVX(operation) INTRINSIC(operation, pd)
#endif

enum { LANES = VECTOR_BYTES / sizeof(real) };

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
/* A vector's bits, as integers. A cast between `vec` and `bits` is NumPy's `view`, and changes no bit. In a mask, which
 * is what comparisons give, each lane is all ones (true) or all zeros (false). */
typedef real_bits bits __attribute__((vector_size(VECTOR_BYTES)));

INLINE vec splat(real x) { return x - (vec){0}; }

INLINE vec load(const real *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

/* Reads LANES floats, and converts them to the precision of `real`. */
INLINE vec load_floats(const float *from) {
#if VECTOR_BYTES == 64 && !SINGLE
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif VECTOR_BYTES == 32 && !SINGLE
    return _mm256_cvtps_pd(_mm_loadu_ps(from)); /* GCC would convert by halves */
#else
    float x __attribute__((vector_size(LANES * sizeof(float))));
    memcpy(&x, from, sizeof x);
    return __builtin_convertvector(x, vec);
#endif
}

INLINE void store(real *to, vec x) { memcpy(to, &x, sizeof x); }

/* Both alternatives are always computed. The one that is not chosen may be infinite or NaN without harm. */
#define choose(mask, yes, no) choose_bits((bits)(mask), yes, no)
#define where(mask, x) ((vec)((bits)(mask) & (bits)(x)))
INLINE vec choose_bits(bits mask, vec yes, vec no) { return (vec)((mask & (bits)yes) | (~mask & (bits)no)); }

/* −0.0 has only its sign bit set. */
INLINE vec vabs(vec x) { return (vec)((bits)x & ~(bits)splat(-0.0)); }

/* vmin and vmax give their second argument when either is NaN, so a clamp written (limit, x) keeps a NaN. */
#ifdef __AVX2__
INLINE vec vmin(vec a, vec b) { return AVX(min)(a, b); }
INLINE vec vmax(vec a, vec b) { return AVX(max)(a, b); }
INLINE vec vsqrt(vec x) { return AVX(sqrt)(x); }
#else
INLINE vec vmin(vec a, vec b) { return choose(a < b, a, b); }
INLINE vec vmax(vec a, vec b) { return choose(a > b, a, b); }
INLINE vec vsqrt(vec x) {
    for (int k = 0; k < LANES; k++) x[k] = sqrt(x[k]);
    return x;
}
#endif

INLINE double sum_lanes(vec x) {
    double sum = 0;
    for (int k = 0; k < LANES; k++) sum += x[k];
    return sum;
}

/* out[k] += the sum of the lanes of x[k], for four vectors at once. */
INLINE void add_lane_sums(const vec x[4], double out[4]) {
#if defined(__AVX2__) && SINGLE
    /* FOLDED(k) is x[k] as eight floats. Two rounds of adding neighbours leave each vector's sum in two halves. */
#if VECTOR_BYTES == 64
#define FOLDED(k) (_mm512_castps512_ps256(x[k]) + _mm512_extractf32x8_ps(x[k], 1))
#else
#define FOLDED(k) x[k]
#endif
    __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(FOLDED(0), FOLDED(1)), _mm256_hadd_ps(FOLDED(2), FOLDED(3)));
    __m128 sums = _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
    _mm256_storeu_pd(out, _mm256_loadu_pd(out) + _mm256_cvtps_pd(sums));
#else
    for (int k = 0; k < 4; k++) out[k] += sum_lanes(x[k]);
#endif
}
