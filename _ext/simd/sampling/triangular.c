/* An upper triangular n × n matrix U times one vector per chain, for `DenseMetric` in sampling/metric.pyx. BLAS spends
 * longer packing so thin a product than computing it.
 *
 * `panels` holds U in bands of PANEL rows, as [panel][column][row within the panel], with explicit zeros in its other
 * triangle and in its padding. The panel whose first row is `top` has only zeros before the column `top`, so those
 * columns are skipped. `x` and `out` are [n][chain], and the lanes are chains. */
#include "kernels.h"

enum { PARTS = CHAINS / LANES }; /* the vectors that the chains fill */

_Static_assert(CHAINS % LANES == 0, "the chains must fill whole vectors");

/* out = U @ x. `out` must have room for whole panels. */
void PER_ISA(triangular_product)(ptrdiff_t n, const double *panels, const double *x, double *out) {
    for (ptrdiff_t top = 0; top < n; top += PANEL) {
        for (int part = 0; part < PARTS; part++) {
            vec sum[PANEL];
            UNROLLED(int i = 0; i < PANEL; i++) sum[i] = splat(0);
            for (ptrdiff_t j = top; j < n; j++) {
                const double *column = panels + top * n + j * PANEL;
                __builtin_prefetch(column + 16 * PANEL);
                UNROLLED(int i = 0; i < PANEL; i++) sum[i] += column[i] * load(x + j * CHAINS + part * LANES);
            }
            UNROLLED(int i = 0; i < PANEL; i++) store(out + (top + i) * CHAINS + part * LANES, sum[i]);
        }
    }
}

/* out = U.T @ x. It starts where the other product ends, on the panels that are still in cache. */
void PER_ISA(transposed_product)(ptrdiff_t n, const double *panels, const double *x, double *out) {
    memset(out, 0, n * CHAINS * sizeof(double));
    for (ptrdiff_t top = (n + PANEL - 1) / PANEL * PANEL - PANEL; top >= 0; top -= PANEL) {
        for (int part = 0; part < PARTS; part++) {
            vec factor[PANEL];
            UNROLLED(int i = 0; i < PANEL; i++)
                factor[i] = top + i < n ? load(x + (top + i) * CHAINS + part * LANES) : splat(0);
            for (ptrdiff_t j = top; j < n; j++) {
                const double *column = panels + top * n + j * PANEL;
                vec sum[2] = {load(out + j * CHAINS + part * LANES), splat(0)};
                __builtin_prefetch(column + 16 * PANEL);
                UNROLLED(int i = 0; i < PANEL; i++) sum[i % 2] += column[i] * factor[i];
                store(out + j * CHAINS + part * LANES, sum[0] + sum[1]);
            }
        }
    }
}
