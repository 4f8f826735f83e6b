/* A triangular matrix times one vector per chain. BLAS spends longer packing so thin a product than computing it. */
#include "kernels.h"

enum { PARTS = CHAINS / LANES, HEIGHT = 8 / PARTS };

/* `matrix` is n × n in row order, with explicit zeros in its other triangle. `x` and `out` are [n][chain]. */
void PER_ISA(triangular_product)(ptrdiff_t n, const double *matrix, int upper, const double *x, double *out) {
    for (ptrdiff_t top = 0; top < n; top += HEIGHT) {
        const ptrdiff_t bottom = top + HEIGHT < n ? top + HEIGHT : n;
        const double *row[HEIGHT];
        vec sum[HEIGHT][PARTS];
#pragma GCC unroll 8
        for (int i = 0; i < HEIGHT; i++) {
            row[i] = matrix + (top + i < n ? top + i : n - 1) * n; /* a short last panel repeats a row */
            for (int part = 0; part < PARTS; part++) sum[i][part] = splat(0);
        }
        for (ptrdiff_t j = upper ? top : 0; j < (upper ? n : bottom); j++) {
#pragma GCC unroll 8
            for (int i = 0; i < HEIGHT; i++)
                for (int part = 0; part < PARTS; part++) sum[i][part] += row[i][j] * load(x + j * CHAINS + part * LANES);
        }
#pragma GCC unroll 8
        for (int i = 0; i < HEIGHT; i++)
            for (int part = 0; part < PARTS && top + i < n; part++)
                store(out + (top + i) * CHAINS + part * LANES, sum[i][part]);
    }
}
