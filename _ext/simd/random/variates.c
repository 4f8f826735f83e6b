/* The three samplers behind the Holmes & Held (2006) representation of logistic noise, for gibbs.pyx and variates.pyx.
 *
 * A response is whether z = loc + ε is positive. The noise ε is logistic if it is N(0, λ) given λ = (2ψ)², where ψ has
 * the Kolmogorov–Smirnov distribution. The density of λ is written exp(−λ / 2) α(λ), with α between 0 and 1, so that α
 * can serve as a chance of acceptance. All arrays are [n]. */
#include "elementary.h"
#include "kernels.h"

enum { BATCH = 256 }; /* a few arrays of this length stay in the first-level cache */

INLINE int batch_size(ptrdiff_t left) { return left < BATCH ? (int)left : BATCH; }

/* Gives the last, partial vector of a batch harmless values. */
INLINE void pad(double *batch, int n) {
    for (int i = n; i % LANES; i++) batch[i] = 0.5;
}

/* Draws each z from a logistic distribution about `loc`, given that z > 0 where `positive` is set and z < 0 elsewhere.
 *
 * With a = sign · loc, the chance that |z| exceeds t is (1 + e^−a) / (1 + e^(t − a)). Setting that to a uniform u gives
 * |z| = log1p((1 − u)(1 + e^a) / u). From a = 100 on, the result only shifts with a, to far below rounding, so e^a need
 * not grow further. */
void PER_ISA(truncated_logistic)(Stream *stream, ptrdiff_t n, const double *loc, const uint8_t *positive, double *out) {
    double sign[BATCH], a[BATCH], z[BATCH];
    for (ptrdiff_t start = 0; start < n; start += BATCH) {
        int size = batch_size(n - start);
        for (int i = 0; i < size; i++) {
            sign[i] = positive[start + i] ? 1 : -1;
            a[i] = sign[i] * loc[start + i];
        }
        PER_ISA(uniform)(stream, size, z);
        pad(a, size);
        pad(z, size);
        for (int i = 0; i < size; i += LANES) {
            vec u = load(z + i);
            store(z + i, (1 - u) / u * (1 + vexp(vmin(splat(100), load(a + i)))));
        }
        for (int i = 0; i < size; i += LANES) store(z + i, vlog1p(load(z + i)) + vmax(splat(0), load(a + i) - 100));
        for (int i = 0; i < size; i++) out[start + i] = sign[i] * z[i];
    }
}

/* A draw from the generalised inverse Gaussian GIG(½, 1, r²), whose density is ∝ λ^−½ exp(−(λ + r² / λ) / 2).
 *
 * Under it, (λ − r)² / λ is a squared standard normal. That equation has two roots, whose product is r², and the larger
 * is taken with probability 1 / (1 + r / larger) (Michael, Schucany & Haas 1976). This form holds at r = 0. */
INLINE vec propose(vec r, vec normal, vec u) {
    vec square = normal * normal;
    vec larger = r + 0.5 * square + vabs(normal) * vsqrt(r + 0.25 * square);
    vec ratio = r / larger;
    return choose(u * (1 + ratio) < 1, larger, r * ratio);
}

/* Whether u < α(λ). With p = exp(−λ / 2) and q = exp(−π² / 2λ), α has two series:
 *
 *     α = 1 − 4 p³ + 9 p⁸ − 16 p¹⁵ + 25 p²⁴ − …                               is quick for large λ,
 *     α = √(2π) π² / (p λ^2.5) · Σ (n² − λ / π²) q^(n²), over odd n,          is quick for small λ.
 *
 * Switching at π, where they are equally quick, leaves out terms below 1e-17, so the comparison is exact to rounding
 * and needs no loop. Outside the clamps, α is within 1e-30 of 1 or of 0. */
INLINE bits accepts(vec lambda, vec u) {
    lambda = vmin(splat(50), vmax(splat(0.03), lambda));
    vec p = vexp(-0.5 * lambda);
    vec q = vexp((-0.5 * PI * PI) / lambda);
    bits large = (bits)(lambda > PI);

    /* Each lane needs only one of the series, so one set of powers serves both. */
    vec x = vmax(splat(1e-11), choose(large, p, q)); /* the floor keeps x^24 a normal number */
    vec x2 = x * x, x3 = x2 * x, x4 = x2 * x2, x8 = x4 * x4, x24 = x8 * x8 * x8;
    vec alpha_if_large = 1 - 4 * x3 + x8 * (9 - 16 * x4 * x3) + 25 * x24;

    vec k = lambda * (1 / (PI * PI));
    vec numerator = (SQRT2 * PI * PI * sqrt(PI)) * q * ((1 - k) + (9 - k) * x8 + (25 - k) * x24);
    vec divisor = p * lambda * lambda * vsqrt(lambda);
    return (large & (bits)(u < alpha_if_large)) | (~large & (bits)(u * divisor < numerator));
}

/* Draws each λ given its residual r = |z − loc|. That density is `propose`'s times α(λ). `out` may be `residual`.
 *
 * It is rejection sampling on a pool of slots: each round proposes for every slot, and settled slots take new work. A
 * proposal passes with probability 1 / (1 + e^−r)² ≥ ¼, so MAX_ROUNDS without progress means a NaN. The result is then
 * −1, and otherwise 0. */
int PER_ISA(mixing_variance)(Stream *stream, ptrdiff_t n, const double *residual, double *out) {
    enum { MAX_ROUNDS = 400 };
    double r[BATCH], lambda[BATCH], pick[BATCH], test[BATCH];
    ptrdiff_t row[BATCH]; /* the residual that each slot is working on */
    ptrdiff_t next = 0;
    for (int size = 0, idle = 0; size > 0 || next < n;) {
        for (; size < BATCH && next < n; size++, next++) {
            row[size] = next;
            r[size] = fabs(residual[next]);
        }
        PER_ISA(normal)(stream, size, lambda);
        PER_ISA(uniform)(stream, size, pick);
        PER_ISA(uniform)(stream, size, test);
        pad(r, size), pad(lambda, size), pad(pick, size), pad(test, size);
        for (int i = 0; i < size; i += LANES) store(lambda + i, propose(load(r + i), load(lambda + i), load(pick + i)));

        uint64_t accepted[BATCH];
        for (int i = 0; i < size; i += LANES) {
            bits mask = accepts(load(lambda + i), load(test + i));
            memcpy(accepted + i, &mask, sizeof mask);
        }
        /* The rejected slots move to the front. To avoid a branch, a rejected value is written to `out` too, and a
         * later round overwrites it. */
        int left = 0;
        for (int i = 0; i < size; i++) {
            out[row[i]] = lambda[i];
            row[left] = row[i];
            r[left] = r[i];
            left += !accepted[i];
        }
        idle = left < size ? 0 : idle + 1;
        if (idle == MAX_ROUNDS) return -1;
        size = left;
    }
    return 0;
}

/* Draws ψ. Since λ = (2ψ)² has the density exp(−λ / 2) α(λ), it is proposed as −2 log u, which is exponential, and
 * accepted with probability α. Half of all proposals pass. The array `psi` holds λ until it has been tested. */
void PER_ISA(kolmogorov_smirnov)(Stream *stream, ptrdiff_t n, double *out) {
    double psi[BATCH], test[BATCH];
    uint64_t accepted[BATCH];
    while (n > 0) {
        PER_ISA(uniform)(stream, BATCH, psi);
        PER_ISA(uniform)(stream, BATCH, test);
        for (int i = 0; i < BATCH; i += LANES) store(psi + i, -2 * vlog(load(psi + i)));
        for (int i = 0; i < BATCH; i += LANES) {
            bits mask = accepts(load(psi + i), load(test + i));
            memcpy(accepted + i, &mask, sizeof mask);
            store(psi + i, 0.5 * vsqrt(load(psi + i)));
        }
        int kept = 0;
        for (int i = 0; i < BATCH; i++) {
            psi[kept] = psi[i];
            kept += accepted[i] & 1;
        }
        kept = kept < n ? kept : n;
        memcpy(out, psi, kept * sizeof(double));
        out += kept;
        n -= kept;
    }
}
