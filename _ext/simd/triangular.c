/* A triangular matrix times one vector per chain. BLAS spends longer packing so thin a product than computing it. */
#include "kernels.h"

enum { PARTS = CHAINS / LANES };

_Static_assert(CHAINS % LANES == 0, "the chains must fill whole vectors");

/* `panels` is the n × n matrix as [panel][column][row within the panel], with explicit zeros in its other triangle
 * and in its padding. `x` is [n][chain], and so is `out`, but with room for whole panels. */
void PER_ISA(triangular_product)(ptrdiff_t n, const double *panels, int upper, const double *x, double *out) {
    for (ptrdiff_t top = 0; top < n; top += PANEL) {
        const ptrdiff_t first = upper ? top : 0, last = upper || top + PANEL > n ? n : top + PANEL;
        for (int part = 0; part < PARTS; part++) {
            vec sum[PANEL];
            UNROLLED(int i = 0; i < PANEL; i++) sum[i] = splat(0);
            for (ptrdiff_t j = first; j < last; j++) {
                const double *column = panels + top * n + j * PANEL;
                __builtin_prefetch(column + 16 * PANEL);
                UNROLLED(int i = 0; i < PANEL; i++) sum[i] += column[i] * load(x + j * CHAINS + part * LANES);
            }
            UNROLLED(int i = 0; i < PANEL; i++) store(out + (top + i) * CHAINS + part * LANES, sum[i]);
        }
    }
}
