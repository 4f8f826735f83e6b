/* One vector type for every kernel. The build compiles each kernel once per instruction set (ISA),
 * and some once per precision (REAL). The baseline's 16 bytes become SSE2 or NEON. */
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

#define JOIN_(a, b) a##_##b
#define JOIN(a, b) JOIN_(a, b)
#define PER_ISA(name) JOIN(JOIN(cw, name), ISA)
#define PER_PRECISION(name) PER_ISA(JOIN(name, REAL))
#ifdef __clang__
#define UNROLLED _Pragma("unroll") for
#else
#define UNROLLED _Pragma("GCC unroll 32") for
#endif
#define INLINE static inline __attribute__((always_inline))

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
/* A vector's bits. As a mask, each lane is all ones or all zeros, which is what comparisons give. */
typedef real_bits bits __attribute__((vector_size(VECTOR_BYTES)));

INLINE vec splat(real x) { return x - (vec){0}; }

INLINE vec load(const real *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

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

#define choose(mask, yes, no) choose_bits((bits)(mask), yes, no)
#define where(mask, x) ((vec)((bits)(mask) & (bits)(x)))
INLINE vec choose_bits(bits mask, vec yes, vec no) { return (vec)((mask & (bits)yes) | (~mask & (bits)no)); }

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
