/* A pass over rows, block by block: η = offset + X coef, then the term's slopes, then gradient += X' slopes. */
#include "kernels.h"
#include "terms.h"

enum { TILE = TILE_BYTES / sizeof(real), STRIP = 2 * LANES, GROUP = 3 };

#define EACH_CHAIN UNROLLED(int c = 0; c < CHAINS; c++)

/* Where the values of row i begin; those of the next column are TILE further on. */
INLINE const real *row_at(const real *tiles, ptrdiff_t n_columns, size_t i) {
    return tiles + i / TILE * TILE * n_columns + i % TILE;
}

/* `eta` is [chain][BLOCK]. Two vectors of rows by four chains keep eight independent sums in registers. */
static void forward(const real *tiles, const real *offset, int size, ptrdiff_t n_columns, const real *coef, real *eta) {
    for (int i = 0; i < size; i += STRIP) {
        const real *x = row_at(tiles, n_columns, i);
        vec low[CHAINS], high[CHAINS];
        EACH_CHAIN low[c] = load(offset + i), high[c] = load(offset + i + LANES);
#pragma GCC unroll 2
        for (ptrdiff_t j = 0; j < n_columns; j++) {
            vec x_low = load(x + j * TILE), x_high = load(x + j * TILE + LANES);
            __builtin_prefetch(x + (j + 32) * TILE);
            EACH_CHAIN {
                low[c] += x_low * coef[j * CHAINS + c];
                high[c] += x_high * coef[j * CHAINS + c];
            }
        }
        EACH_CHAIN store(eta + c * BLOCK + i, low[c]), store(eta + c * BLOCK + i + LANES, high[c]);
    }
}

/* Adds X' slopes for `width` adjacent columns. Three columns by four chains fill the registers. */
INLINE void backward_group(const real *tiles, int size, ptrdiff_t n_columns, ptrdiff_t first, int width,
                           const real *slope, double *gradient) {
    vec sum[GROUP][CHAINS] = {0};
    tiles += first * TILE;
    for (int start = 0; start < size; start += TILE, tiles += TILE * n_columns) {
        UNROLLED(int i = 0; i < TILE; i += LANES) {
            vec x[GROUP];
            UNROLLED(int j = 0; j < width; j++) x[j] = load(tiles + j * TILE + i);
            EACH_CHAIN {
                vec s = load(slope + c * BLOCK + start + i);
                UNROLLED(int j = 0; j < width; j++) sum[j][c] += x[j] * s;
            }
        }
    }
    UNROLLED(int j = 0; j < width; j++) add_lane_sums(sum[j], gradient + (first + j) * CHAINS);
}

static void backward(const real *tiles, int size, ptrdiff_t n_columns, const real *slope, double *gradient) {
    ptrdiff_t j = 0;
    for (; j + GROUP <= n_columns; j += GROUP) backward_group(tiles, size, n_columns, j, GROUP, slope, gradient);
    if (n_columns - j == 2) backward_group(tiles, size, n_columns, j, 2, slope, gradient);
    if (n_columns - j == 1) backward_group(tiles, size, n_columns, j, 1, slope, gradient);
}

/* The plain logistic model's slopes alone need no logarithm. */
static void logit_slopes(const real *sign, const real *weight, int size, real *eta) {
    for (int i = 0; i < size; i += LANES) {
        vec s = load(sign + i), pull = -s * load(weight + i);
        EACH_CHAIN {
            vec margin = vmin(splat(EXP_LIMIT), s * load(eta + c * BLOCK + i));
            store(eta + c * BLOCK + i, pull / (1 + vexp(margin)));
        }
    }
}

/* Its energy alone, without weights, needs one per block: the factors 1 + e^−|η| are at most 2, so they multiply. */
static void logit_energy(const real *sign, const real *present, int size, const real *eta, double *energy) {
    vec product[CHAINS], sum[CHAINS] = {0};
    EACH_CHAIN product[c] = splat(1);
    for (int i = 0; i < size; i += LANES) {
        EACH_CHAIN {
            vec value = load(eta + c * BLOCK + i);
            sum[c] -= vmin(splat(0), load(sign + i) * value); /* η is 0 in the padding */
            product[c] *= 1 + load(present + i) * vexp(-vabs(value));
        }
    }
    EACH_CHAIN sum[c] += vlog(product[c]);
    add_lane_sums(sum, energy);
}

/* Any term, for one chain: replaces η by the weighted slopes, and adds the energy and its slope by the lapse rate. */
static void any_term(const Rows *rows, const real *label, const real *weight, int size, double lapse, real *eta,
                     vec *lapse_slope, vec *energy) {
    const ptrdiff_t stride = CHAINS * BLOCK;
    const double log_span = rows->mixed ? log(rows->span * (1 - lapse)) : 0;
    for (int i = 0; i < size; i += LANES) {
        vec y = load(label + i), w = load(weight + i), scale = w, log_p = splat(0);
        if (rows->term == SOFTMAX) log_p = softmax(eta + i, stride, rows->n_outputs, y);
        for (ptrdiff_t k = 0; rows->term != SOFTMAX && k < rows->n_outputs; k++) {
            vec x = load(eta + k * stride + i);
            Value value = rows->term == LOGIT ? logit(x, y) : rows->term == PROBIT ? probit(x, y) : prior(x, y);
            store(eta + k * stride + i, value.slope);
            log_p += value.log_p;
        }
        if (rows->mixed) {
            Mixture mixture = mix(rows, log_p, y, lapse, log_span);
            log_p = mixture.log_p;
            scale *= mixture.share;
            *lapse_slope += w * mixture.lapse_slope;
        }
        for (ptrdiff_t k = 0; k < rows->n_outputs; k++) store(eta + k * stride + i, scale * load(eta + k * stride + i));
        if (!SINGLE) *energy -= w * log_p;
    }
}

void PER_PRECISION(pass)(const Rows *rows, ptrdiff_t begin, ptrdiff_t end, const Point *point, void *scratch,
                         double *sums) {
    const RowData *data = SINGLE ? &rows->in_float : &rows->in_double;
    const ptrdiff_t n_columns = rows->n_columns, per_output = n_columns * CHAINS;
    const int plain = rows->term == LOGIT && !rows->mixed;
    const real *coef = point->coef;
    double *extra = sums + rows->n_outputs * per_output;
    real *eta = scratch;

    for (ptrdiff_t start = begin; start < end; start += BLOCK) {
        const int size = end - start < BLOCK ? end - start : BLOCK;
        const real *tiles = (const real *)data->tiles + start * n_columns, *offset = (const real *)data->offset + start;
        const real *label = (const real *)data->label + start, *weight = (const real *)data->weight + start;

        for (ptrdiff_t k = 0; k < rows->n_outputs; k++)
            forward(tiles, offset, size, n_columns, coef + k * per_output, eta + k * CHAINS * BLOCK);

        if (plain && SINGLE) {
            logit_slopes(label, weight, size, eta);
        } else if (plain && rows->unit_weights && !point->with_gradient) {
            logit_energy(label, weight, size, eta, extra + ENERGY * CHAINS);
        } else {
            vec lapse_slope[CHAINS] = {0}, energy[CHAINS] = {0};
            for (int c = 0; c < CHAINS; c++)
                any_term(rows, label, weight, size, point->lapse[c], eta + c * BLOCK, lapse_slope + c, energy + c);
            add_lane_sums(lapse_slope, extra + LAPSE_SLOPE * CHAINS);
            add_lane_sums(energy, extra + ENERGY * CHAINS);
        }

        for (ptrdiff_t k = 0; point->with_gradient && k < rows->n_outputs; k++)
            backward(tiles, size, n_columns, eta + k * CHAINS * BLOCK, sums + k * per_output);
    }
}
