/* X'WX for a diagonal W, which is X.T @ (weight[:, None] * X), for each sweep of the Gibbs sampler in gibbs.pyx. With
 * few columns, BLAS spends longer scaling and packing X than multiplying. */
#include "kernels.h"

/* The result is made in patches of DOWN × ACROSS entries, whose sums fill the registers. X is taken ROWS at a time, so
 * that ACROSS weighted columns stay in the cache. */
enum { ROWS = 256, ACROSS = 4, DOWN = 3 };

INLINE ptrdiff_t lesser(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* Adds the dot product of column[i] and scaled[j], over `size` rows, to products[i][j]. */
INLINE void add_patch(ptrdiff_t size, const double *column[DOWN], double scaled[ACROSS][ROWS],
                      double products[DOWN][ACROSS]) {
    vec sum[DOWN][ACROSS] = {0};
    for (ptrdiff_t row = 0; row < size; row += LANES) {
        vec x[DOWN];
        UNROLLED(int i = 0; i < DOWN; i++) x[i] = load(column[i] + row);
        UNROLLED(int j = 0; j < ACROSS; j++) {
            vec y = load(scaled[j] + row);
            UNROLLED(int i = 0; i < DOWN; i++) sum[i][j] += x[i] * y;
        }
    }
    UNROLLED(int i = 0; i < DOWN; i++) add_lane_sums(sum[i], products[i]);
}

/* Adds to the lower triangle of the d × d matrix `out`. X is n × d, and both are in column (Fortran) order. A patch
 * that runs past the last column repeats it, and those products are dropped. */
void PER_ISA(add_gram)(ptrdiff_t n, ptrdiff_t d, const double *X, const double *weight, double *out) {
    _Alignas(vec) double scaled[ACROSS][ROWS];
    const ptrdiff_t in_vectors = n - n % LANES;
    for (ptrdiff_t start = 0; start < in_vectors; start += ROWS) {
        const ptrdiff_t size = lesser(ROWS, in_vectors - start);
        for (ptrdiff_t left = 0; left < d; left += ACROSS) {
            for (int j = 0; j < ACROSS; j++)
                for (ptrdiff_t row = 0; row < size; row += LANES)
                    store(scaled[j] + row,
                          load(weight + start + row) * load(X + lesser(left + j, d - 1) * n + start + row));
            for (ptrdiff_t top = left; top < d; top += DOWN) {
                const double *column[DOWN];
                double products[DOWN][ACROSS] = {0};
                for (int i = 0; i < DOWN; i++) column[i] = X + lesser(top + i, d - 1) * n + start;
                add_patch(size, column, scaled, products);
                for (ptrdiff_t i = top; i < lesser(top + DOWN, d); i++)
                    for (ptrdiff_t j = left; j < lesser(left + ACROSS, i + 1); j++)
                        out[j * d + i] += products[i - top][j - left];
            }
        }
    }
    /* The last few rows do not fill a vector. */
    for (ptrdiff_t row = in_vectors; row < n; row++)
        for (ptrdiff_t j = 0; j < d; j++)
            for (ptrdiff_t i = j; i < d; i++) out[j * d + i] += X[i * n + row] * (weight[row] * X[j * n + row]);
}
