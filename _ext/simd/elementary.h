/* exp and log on vectors, for all the kernels. They are within a few units in the last place in double precision, and
 * 4e-6 in single.
 *
 * A floating-point number is 2^exponent × mantissa, and its bits are [sign][exponent + bias][MANTISSA_BITS of
 * mantissa]. So adding k << MANTISSA_BITS to its bits multiplies it by 2^k. Both functions deal with a power of two in
 * that way, and with the small remainder by a polynomial. */
#pragma once

#include "vector.h"

#if SINGLE
enum { MANTISSA_BITS = 23, LOG_TERMS = 4 };
#define EXP_LIMIT 40.0f /* keeps products of the result clear of the slow subnormal range */
#else
enum { MANTISSA_BITS = 52, LOG_TERMS = 10 };
#define EXP_LIMIT 700.0
#endif

#define PI 3.14159265358979323846
#define LN2 0.69314718055994530942
#define SQRT2 1.41421356237309504880

/* 1.5 × 2^MANTISSA_BITS, around which floating-point numbers are exactly 1 apart. Adding this rounds a small number to
 * an integer, which then sits in the low bits of the sum. */
#define ROUNDER ((real)(3ULL << (MANTISSA_BITS - 1)))

/* c[0] + c[1] x + ..., by Horner's rule on the even and odd terms apart, which halves the latency. */
INLINE vec polynomial(vec x, const double *c, int n_terms) {
    vec square = x * x, part[2];
    part[(n_terms - 1) % 2] = splat(c[n_terms - 1]);
    part[n_terms % 2] = splat(c[n_terms - 2]);
    UNROLLED(int k = n_terms - 3; k >= 0; k--) part[k % 2] = part[k % 2] * square + (real)c[k];
    return part[0] + x * part[1];
}

/* exp(x) = 2^k exp(x − k ln 2), where k is the integer nearest x / ln 2. It needs x ≤ EXP_LIMIT. Below −EXP_LIMIT the
 * result stays at exp(−EXP_LIMIT), and so is never zero. */
INLINE vec vexp(vec x) {
    /* mpmath.chebyfit of exp on ±ln 2 / 2 */
#if SINGLE
    static const double c[] = {1.0, 0.999962295, 0.499993721, 0.16792143, 0.0418756445};
#else
    static const double c[] = {1.0,                    1.0000000000000067,     0.5000000000000006,
                               0.16666666666554406,    0.04166666666657314,    0.008333333385667782,
                               0.0013888888932488599,  0.00019841170270440067, 2.4801504346997686e-05,
                               2.764018079620985e-06,  2.7626357241447223e-07};
#endif
    x = vmax(splat(-EXP_LIMIT), x);
    vec rounded = x * (real)(1 / LN2) + ROUNDER;
    vec k = rounded - ROUNDER;
#if SINGLE
    vec rest = x - k * (real)LN2;
#else
    /* ln 2 is in two parts, so that the first product is exact. */
    vec rest = (x - k * 0x1.62e42feep-1) - k * 0x1.a39ef35793c76p-33;
#endif
    /* The shift moves k from the low bits of `rounded` into the exponent's place. */
    return (vec)((bits)polynomial(rest, c, sizeof c / sizeof *c) + ((bits)rounded << MANTISSA_BITS));
}

/* A closer exp for single precision: within 2e-7, for |x| ≤ 40. The method is that of vexp, but the coefficients are
 * Taylor's, and ln 2 is in two parts. */
INLINE vec close_exp(vec x) {
    static const double c[] = {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720};
    vec rounded = x * (real)(1 / LN2) + ROUNDER;
    vec k = rounded - ROUNDER;
    vec rest = (x - k * 0x1.62e4p-1f) - k * 0x1.7f7d1cp-20f;
    return (vec)((bits)polynomial(rest, c, 7) + ((bits)rounded << MANTISSA_BITS));
}

/* log(x) = k ln 2 + 2 atanh((m − 1) / (m + 1)), where x = 2^k m and √½ ≤ m < √2. For positive, normal x. */
INLINE vec vlog(vec x) {
    static const double atanh_series[] = {2.0,      2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,
                                          2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19};
    bits one = (bits)splat(1), rounder = (bits)splat(ROUNDER);
    /* This is k + bias. The offset carries into the exponent just when the mantissa is √2 or more. */
    bits exponent = ((bits)x + (one - (bits)splat(SQRT2 / 2))) >> MANTISSA_BITS;
    vec m = (vec)((bits)x - (exponent << MANTISSA_BITS) + one);
    /* An integer in the low bits of ROUNDER becomes a floating-point number. The exponent of 1 is the bias. */
    vec k = (vec)(rounder + exponent) - (vec)(rounder + (one >> MANTISSA_BITS));
    vec s = (m - 1) / (m + 1);
    return k * (real)LN2 + s * polynomial(s * s, atanh_series, LOG_TERMS);
}

/* log(1 + x). The second term restores what rounding 1 + x lost, since log(sum + lost) ≈ log(sum) + lost / sum. */
INLINE vec vlog1p(vec x) {
    vec sum = 1 + x;
    return vlog(sum) + (x - (sum - 1)) / sum;
}
