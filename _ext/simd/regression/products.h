/* A block of tiled rows times four vectors of coefficients, and its transpose times four of slopes. */
#pragma once

#include "regression/rows.h"
#include "vector.h"

/* Vectors of rows, and columns, that are taken together: as many sums as the 16 or 32 vector registers hold. */
enum { STRIP = VECTOR_BYTES == 64 ? 4 : 2, GROUP = VECTOR_BYTES == 64 ? 6 : 3 };

_Static_assert(TILE % LANES == 0 && BLOCK % TILE == 0, "a vector must not straddle two tiles");
_Static_assert(CHAINS == 4, "add_lane_sums takes four vectors");

#define EACH_CHAIN UNROLLED(int c = 0; c < CHAINS; c++)

typedef struct {
    const float *high, *low;
} Entries;

INLINE Entries skip(Entries x, ptrdiff_t count) { return (Entries){x.high + count, x.low + count}; }

INLINE vec load_entries(Entries x, ptrdiff_t at, int with_low) {
    return with_low ? load_floats(x.high + at) + load_floats(x.low + at) : load_floats(x.high + at);
}

/* `eta` is [chain][BLOCK]. Each chain and each of `n` vectors of rows has its own sum, which hides an FMA's latency.
 * The coefficients past `n_used` are zero, and `offset` may be NULL. */
INLINE void forward_strip(int with_low, int n, Entries tiles, const real *offset, unsigned first, ptrdiff_t n_columns,
                          ptrdiff_t n_used, const real *coef, real *eta) {
    /* The next strip is fetched meanwhile. */
    const ptrdiff_t ahead = STRIP * LANES <= TILE ? 32 * TILE : STRIP * LANES * n_columns;
    Entries rows[STRIP];
    vec sum[STRIP][CHAINS];
    UNROLLED(int k = 0; k < n; k++) {
        const unsigned i = first + k * LANES;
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
    for (; STRIP * LANES > TILE && i < size; i += LANES)
        forward_strip(with_low, 1, tiles, offset, i, n_columns, n_used, coef, eta);
}

static inline void forward(int high_only, Entries tiles, const real *offset, int size, ptrdiff_t n_columns,
                           ptrdiff_t n_used, const real *coef, real *eta) {
    if (SINGLE || high_only) forward_with(0, tiles, offset, size, n_columns, n_used, coef, eta);
    else forward_with(1, tiles, offset, size, n_columns, n_used, coef, eta);
}

/* Adds X' slopes for `width` adjacent columns. */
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

/* The same for all the columns from `j` on. */
static inline void backward(Entries tiles, int size, ptrdiff_t n_columns, ptrdiff_t j, const real *slope,
                            double *gradient) {
    for (; j + GROUP <= n_columns; j += GROUP) backward_group(tiles, size, n_columns, j, GROUP, slope, gradient);
    if (GROUP > 3 && n_columns - j >= 3) backward_group(tiles, size, n_columns, j, 3, slope, gradient), j += 3;
    if (n_columns - j == 2) backward_group(tiles, size, n_columns, j, 2, slope, gradient);
    if (n_columns - j == 1) backward_group(tiles, size, n_columns, j, 1, slope, gradient);
}
