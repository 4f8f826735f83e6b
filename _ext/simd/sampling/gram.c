/* X'WX for a diagonal W. With few columns, BLAS spends longer scaling and packing X than multiplying. */
#include "kernels.h"

enum { ROWS = 256, WIDE = 4, TALL = 3 }; /* WIDE × TALL sums fill the registers; WIDE × ROWS stay in cache */

INLINE ptrdiff_t lesser(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* products[i][j] += column i · scaled[j] */
INLINE void multiply(ptrdiff_t size, const double *column[TALL], double scaled[WIDE][ROWS],
                     double products[TALL][WIDE]) {
    vec sum[TALL][WIDE] = {0};
    for (ptrdiff_t row = 0; row < size; row += LANES) {
        vec x[TALL];
        UNROLLED(int i = 0; i < TALL; i++) x[i] = load(column[i] + row);
        UNROLLED(int j = 0; j < WIDE; j++) {
            vec y = load(scaled[j] + row);
            UNROLLED(int i = 0; i < TALL; i++) sum[i][j] += x[i] * y;
        }
    }
    UNROLLED(int i = 0; i < TALL; i++) add_lane_sums(sum[i], products[i]);
}

/* Adds to the lower triangle of `out`. Both matrices are in column order.
 * A group of columns that runs past the last one repeats it, and those products are dropped. */
void PER_ISA(add_gram)(ptrdiff_t n, ptrdiff_t d, const double *X, const double *weight, double *out) {
    _Alignas(vec) double scaled[WIDE][ROWS];
    const ptrdiff_t in_vectors = n - n % LANES;
    for (ptrdiff_t start = 0; start < in_vectors; start += ROWS) {
        const ptrdiff_t size = lesser(ROWS, in_vectors - start);
        for (ptrdiff_t left = 0; left < d; left += WIDE) {
            for (int j = 0; j < WIDE; j++)
                for (ptrdiff_t row = 0; row < size; row += LANES)
                    store(scaled[j] + row,
                          load(weight + start + row) * load(X + lesser(left + j, d - 1) * n + start + row));
            for (ptrdiff_t top = left; top < d; top += TALL) {
                const double *column[TALL];
                double products[TALL][WIDE] = {0};
                for (int i = 0; i < TALL; i++) column[i] = X + lesser(top + i, d - 1) * n + start;
                multiply(size, column, scaled, products);
                for (ptrdiff_t i = top; i < lesser(top + TALL, d); i++)
                    for (ptrdiff_t j = left; j < lesser(left + WIDE, i + 1); j++)
                        out[j * d + i] += products[i - top][j - left];
            }
        }
    }
    for (ptrdiff_t row = in_vectors; row < n; row++)
        for (ptrdiff_t j = 0; j < d; j++)
            for (ptrdiff_t i = j; i < d; i++) out[j * d + i] += X[i * n + row] * (weight[row] * X[j * n + row]);
}
