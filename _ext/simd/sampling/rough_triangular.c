/* A triangular matrix times one vector per chain, in single precision, for `DenseMetric` in sampling/metric.pyx. That
 * is enough for the gradients along a trajectory, whose errors the accept step corrects. */
#include "kernels.h"
#include "regression/products.h"

/* out = M @ x. `tiles` holds the n × n matrix M as rows.h does, padded to whole ROUGH_PANELs of rows. `x` and `out` are
 * [n][chain]. Each panel reads only the columns in which it is not all zeros. */
void PER_ISA(rough_product)(ptrdiff_t n, const float *tiles, int is_upper, const float *x, double *out) {
    _Alignas(vec) float sums[CHAINS * BLOCK];
    for (ptrdiff_t top = 0; top < n; top += ROUGH_PANEL) {
        const ptrdiff_t bottom = top + ROUGH_PANEL < n ? top + ROUGH_PANEL : n;
        const ptrdiff_t first = is_upper ? top : 0;
        const ptrdiff_t end = is_upper ? n : bottom;
        const Entries used = skip((Entries){tiles, tiles}, top * n + first * TILE);
        forward(1, used, NULL, ROUGH_PANEL, n, end - first, x + first * CHAINS, sums);
        for (ptrdiff_t i = top; i < bottom; i++) EACH_CHAIN out[i * CHAINS + c] = sums[c * BLOCK + i - top];
    }
}
