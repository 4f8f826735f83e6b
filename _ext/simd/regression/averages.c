/* Each draw's sum over rows of the attentive probabilities F(η), for `RowSummer` in models/predict.pyx. The lanes are
 * draws. They are taken a tile at a time, so that a tile's weights stay in the cache and η never leaves it. */
#include "kernels.h"
#include "regression/links.h"

enum { VECTORS = DRAW_TILE / LANES, SAFE_EXPONENT = 600 };
#define EACH_VECTOR UNROLLED(int v = 0; v < VECTORS; v++)

INLINE void add_to(double *sums, vec term) { store(sums, load(sums) + term); }

/* One output's η in one row. Each term is its value times a row of `table`, and those are `stride` apart. */
INLINE void predictor(const double *table, ptrdiff_t stride, ptrdiff_t n_terms, const ptrdiff_t *source,
                      const double *value, vec *eta) {
    EACH_VECTOR eta[v] = splat(0);
    for (ptrdiff_t j = 0; j < n_terms; j++)
        EACH_VECTOR eta[v] += value[j] * load(table + source[j] * stride + v * LANES);
}

/* Adds the chance of being below each cutpoint, and last that of being above them all. */
INLINE void add_cumulative(TermKind link, ptrdiff_t n_cutpoints, const double *cutpoints, const vec *eta, double weight,
                           double *sums) {
    for (ptrdiff_t k = 0; k < n_cutpoints; k++) EACH_VECTOR {
        vec z = load(cutpoints + k * DRAW_TILE + v * LANES) - eta[v];
        Shares shares = {0};
#define SHARES(name) if (link == TERM_##name) shares = name##_shares(z);
        LINKS(SHARES)
        add_to(sums + k * DRAW_TILE + v * LANES, weight * shares.positive);
        if (k + 1 == n_cutpoints) add_to(sums + n_cutpoints * DRAW_TILE + v * LANES, weight * shares.negative);
    }
}

/* `eta`, [output][draw], is measured from the first class's, which so needs no exponential. All are lowered together
 * only if one would overflow, and the first class then has no chance. */
INLINE void add_softmax(ptrdiff_t n_outputs, double *eta, double weight, double *sums) {
    vec excess[VECTORS], total[VECTORS];
    EACH_VECTOR excess[v] = splat(0);
    for (ptrdiff_t k = 0; k < n_outputs; k++)
        EACH_VECTOR excess[v] = vmax(excess[v], load(eta + k * DRAW_TILE + v * LANES) - SAFE_EXPONENT);
    EACH_VECTOR total[v] = splat(1);
    for (ptrdiff_t k = 0; k < n_outputs; k++) EACH_VECTOR {
        vec odds = vexp(load(eta + k * DRAW_TILE + v * LANES) - excess[v]);
        store(eta + k * DRAW_TILE + v * LANES, odds);
        total[v] += odds;
    }
    vec scale[VECTORS];
    EACH_VECTOR scale[v] = weight / total[v];
    EACH_VECTOR add_to(sums + v * LANES, scale[v]);
    for (ptrdiff_t k = 0; k < n_outputs; k++) EACH_VECTOR
        add_to(sums + (k + 1) * DRAW_TILE + v * LANES, scale[v] * load(eta + k * DRAW_TILE + v * LANES));
}

/* `source` and `value` are [row][term], and `sums` is [tile][class][draw]. `scratch` has room for [class][draw]. */
void PER_ISA(add_rows)(const TiledDraws *draws, ptrdiff_t n_rows, ptrdiff_t n_terms, const ptrdiff_t *source,
                       const double *value, const double *weight, double *scratch, double *sums) {
    const ptrdiff_t n_classes = draws->n_classes, stride = draws->n_outputs * DRAW_TILE;
    for (ptrdiff_t tile = 0; tile < draws->n_tiles; tile++, sums += n_classes * DRAW_TILE) {
        const double *table = draws->table + tile * draws->n_sources * stride;
        const double *cutpoints = draws->cutpoints + tile * (n_classes - 1) * DRAW_TILE;
        for (ptrdiff_t i = 0; i < n_rows; i++) {
            vec eta[VECTORS];
            if (draws->link != TERM_softmax) {
                predictor(table, stride, n_terms, source + i * n_terms, value + i * n_terms, eta);
#define ADD_CUMULATIVE(name) \
    if (draws->link == TERM_##name) add_cumulative(TERM_##name, n_classes - 1, cutpoints, eta, weight[i], sums);
                LINKS(ADD_CUMULATIVE)
            } else {
                for (ptrdiff_t k = 0; k < n_classes - 1; k++) {
                    predictor(table + k * DRAW_TILE, stride, n_terms, source + i * n_terms, value + i * n_terms, eta);
                    EACH_VECTOR store(scratch + k * DRAW_TILE + v * LANES, eta[v]);
                }
                add_softmax(n_classes - 1, scratch, weight[i], sums);
            }
        }
    }
}
