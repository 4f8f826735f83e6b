/* A triangular matrix times one vector per chain, in single precision, which is enough for a trajectory's kicks. */
#include "kernels.h"
#include "regression/products.h"

/* `tiles` holds the n × n matrix as rows.h does, padded to whole ROUGH_PANELs. `x` and `out` are [n][chain]. */
void PER_ISA(rough_product)(ptrdiff_t n, const float *tiles, int is_upper, const float *x, double *out) {
    _Alignas(vec) float sums[CHAINS * BLOCK];
    for (ptrdiff_t top = 0; top < n; top += ROUGH_PANEL) {
        const ptrdiff_t bottom = top + ROUGH_PANEL < n ? top + ROUGH_PANEL : n;
        const ptrdiff_t first = is_upper ? top : 0, end = is_upper ? n : bottom;
        const Entries used = skip((Entries){tiles, tiles}, top * n + first * TILE);
        forward(1, used, NULL, ROUGH_PANEL, n, end - first, x + first * CHAINS, sums);
        for (ptrdiff_t i = top; i < bottom; i++) EACH_CHAIN out[i * CHAINS + c] = sums[c * BLOCK + i - top];
    }
}
