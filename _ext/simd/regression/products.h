/* The two products with a block of up to BLOCK tiled rows X (rows.h has the layout), for four chains at once:
 *
 *     forward      eta = (offset[:, None] + X @ coef).T      coef is [column][chain], and eta is [chain][BLOCK]
 *     backward     gradient += X.T @ slope.T                 slope is [chain][BLOCK], and gradient is [column][chain]
 *
 * The lanes are neighbouring rows. `size` is the block's number of rows, in whole tiles. rows.c, logit.c and
 * sampling/rough_triangular.c use these. */
#pragma once

#include "regression/rows.h"
#include "vector.h"

/* `forward` takes a STRIP of vectors of rows together, and `backward` a GROUP of columns. Each has a sum for every
 * chain, which makes as many sums as the 16 or 32 vector registers hold. */
enum { STRIP = VECTOR_BYTES == 64 ? 4 : 2, GROUP = VECTOR_BYTES == 64 ? 6 : 3 };

_Static_assert(TILE % LANES == 0 && BLOCK % TILE == 0, "a vector must not straddle two tiles");
_Static_assert(CHAINS == 4, "add_lane_sums takes four vectors");

/* Runs the next statement for each chain, with `c` as its index. EACH_CHAIN sum[c] = 0; is four assignments. */
#define EACH_CHAIN UNROLLED(int c = 0; c < CHAINS; c++)

/* A place in the tiles. An entry of X is high + low, or in single precision `high` alone. */
typedef struct {
    const float *high, *low;
} Entries;

INLINE Entries skip(Entries x, ptrdiff_t count) { return (Entries){x.high + count, x.low + count}; }

INLINE vec load_entries(Entries x, ptrdiff_t at, int with_low) {
    return with_low ? load_floats(x.high + at) + load_floats(x.low + at) : load_floats(x.high + at);
}

/* Computes η for `n` vectors of rows, from the row `first` on. Each chain and each vector has its own sum, which hides
 * the latency of multiplying and adding. */
INLINE void forward_strip(int with_low, int n, Entries tiles, const real *offset, unsigned first, ptrdiff_t n_columns,
                          ptrdiff_t n_used, const real *coef, real *eta) {
    /* The entries that lie this far ahead, which the next strip needs, are fetched into the cache meanwhile. */
    const ptrdiff_t ahead = STRIP * LANES <= TILE ? 32 * TILE : STRIP * LANES * n_columns;
    Entries rows[STRIP];
    vec sum[STRIP][CHAINS];
    UNROLLED(int k = 0; k < n; k++) {
        const unsigned i = first + k * LANES;
        /* Row i is in tile i / TILE, at place i % TILE. Its columns are TILE entries apart. */
        rows[k] = skip(tiles, i / TILE * TILE * n_columns + i % TILE);
        EACH_CHAIN sum[k][c] = offset ? load(offset + i) : splat(0);
    }
#pragma GCC unroll 2
    for (ptrdiff_t j = 0; j < n_used; j++) {
        vec x[STRIP];
        UNROLLED(int k = 0; k < n; k++) x[k] = load_entries(rows[k], j * TILE, with_low);
        UNROLLED(int k = 0; !with_low && k < n; k += TILE / LANES)
            __builtin_prefetch(rows[k].high + j * TILE + ahead, 0, 2);
        EACH_CHAIN UNROLLED(int k = 0; k < n; k++) sum[k][c] += x[k] * coef[j * CHAINS + c];
    }
    EACH_CHAIN UNROLLED(int k = 0; k < n; k++) store(eta + c * BLOCK + first + k * LANES, sum[k][c]);
}

INLINE void forward_with(int with_low, Entries tiles, const real *offset, int size, ptrdiff_t n_columns,
                         ptrdiff_t n_used, const real *coef, real *eta) {
    int i = 0;
    for (; i + STRIP * LANES <= size; i += STRIP * LANES)
        forward_strip(with_low, STRIP, tiles, offset, i, n_columns, n_used, coef, eta);
    /* Rows can be left over only where a strip is longer than a tile. */
    for (; STRIP * LANES > TILE && i < size; i += LANES)
        forward_strip(with_low, 1, tiles, offset, i, n_columns, n_used, coef, eta);
}

/* Only the first `n_used` of the `n_columns` are read, as if the other coefficients were zero. `offset` may be NULL.
 * With `high_only`, X is taken as rounded to single precision. */
static inline void forward(int high_only, Entries tiles, const real *offset, int size, ptrdiff_t n_columns,
                           ptrdiff_t n_used, const real *coef, real *eta) {
    if (SINGLE || high_only) forward_with(0, tiles, offset, size, n_columns, n_used, coef, eta);
    else forward_with(1, tiles, offset, size, n_columns, n_used, coef, eta);
}

/* Adds X' slopes for `width` adjacent columns, from the column `first` on. */
INLINE void backward_group(Entries tiles, int size, ptrdiff_t n_columns, ptrdiff_t first, int width, const real *slope,
                           double *gradient) {
    vec sum[GROUP][CHAINS] = {0};
    tiles = skip(tiles, first * TILE);
    for (int start = 0; start < size; start += TILE, tiles = skip(tiles, TILE * n_columns)) {
        UNROLLED(int i = 0; i < TILE; i += LANES) {
            vec x[GROUP];
            UNROLLED(int j = 0; j < width; j++) x[j] = load_entries(tiles, j * TILE + i, !SINGLE);
            EACH_CHAIN {
                vec s = load(slope + c * BLOCK + start + i);
                UNROLLED(int j = 0; j < width; j++) sum[j][c] += x[j] * s;
            }
        }
    }
    UNROLLED(int j = 0; j < width; j++) add_lane_sums(sum[j], gradient + (first + j) * CHAINS);
}

/* Adds X' slopes for all the columns from `j` on. Each width is written as a constant, so that its loops unroll. */
static inline void backward(Entries tiles, int size, ptrdiff_t n_columns, ptrdiff_t j, const real *slope,
                            double *gradient) {
    for (; j + GROUP <= n_columns; j += GROUP) backward_group(tiles, size, n_columns, j, GROUP, slope, gradient);
    if (GROUP > 3 && n_columns - j >= 3) {
        backward_group(tiles, size, n_columns, j, 3, slope, gradient);
        j += 3;
    }
    if (n_columns - j == 2) backward_group(tiles, size, n_columns, j, 2, slope, gradient);
    if (n_columns - j == 1) backward_group(tiles, size, n_columns, j, 1, slope, gradient);
}
