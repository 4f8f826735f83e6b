/* A pass over rows, block by block: η = offset + X coef, then the term's slopes, then gradient += X' slopes. */
#include "effects.h"
#include "kernels.h"
#include "sparse.h"
#include "terms.h"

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

/* `eta` is [chain][BLOCK]. Each chain and each of `n` vectors of rows has its own sum, which hides an FMA's latency. */
INLINE void forward_strip(int with_low, int n, Entries tiles, const real *offset, unsigned first, ptrdiff_t n_columns,
                          const real *coef, real *eta) {
    /* The next strip is fetched meanwhile. */
    const ptrdiff_t ahead = STRIP * LANES <= TILE ? 32 * TILE : STRIP * LANES * n_columns;
    Entries rows[STRIP];
    vec sum[STRIP][CHAINS];
    UNROLLED(int k = 0; k < n; k++) {
        const unsigned i = first + k * LANES;
        rows[k] = skip(tiles, i / TILE * TILE * n_columns + i % TILE);
        EACH_CHAIN sum[k][c] = load(offset + i);
    }
#pragma GCC unroll 2
    for (ptrdiff_t j = 0; j < n_columns; j++) {
        vec x[STRIP];
        UNROLLED(int k = 0; k < n; k++) x[k] = load_entries(rows[k], j * TILE, with_low);
        UNROLLED(int k = 0; !with_low && k < n; k += TILE / LANES)
            __builtin_prefetch(rows[k].high + j * TILE + ahead, 0, 2);
        EACH_CHAIN UNROLLED(int k = 0; k < n; k++) sum[k][c] += x[k] * coef[j * CHAINS + c];
    }
    EACH_CHAIN UNROLLED(int k = 0; k < n; k++) store(eta + c * BLOCK + first + k * LANES, sum[k][c]);
}

INLINE void forward_with(int with_low, Entries tiles, const real *offset, int size, ptrdiff_t n_columns,
                         const real *coef, real *eta) {
    int i = 0;
    for (; i + STRIP * LANES <= size; i += STRIP * LANES)
        forward_strip(with_low, STRIP, tiles, offset, i, n_columns, coef, eta);
    for (; STRIP * LANES > TILE && i < size; i += LANES)
        forward_strip(with_low, 1, tiles, offset, i, n_columns, coef, eta);
}

static void forward(int high_only, Entries tiles, const real *offset, int size, ptrdiff_t n_columns, const real *coef,
                    real *eta) {
    if (SINGLE || high_only) forward_with(0, tiles, offset, size, n_columns, coef, eta);
    else forward_with(1, tiles, offset, size, n_columns, coef, eta);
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

static void backward(Entries tiles, int size, ptrdiff_t n_columns, const real *slope, double *gradient) {
    ptrdiff_t j = 0;
    for (; j + GROUP <= n_columns; j += GROUP) backward_group(tiles, size, n_columns, j, GROUP, slope, gradient);
    if (GROUP > 3 && n_columns - j >= 3) backward_group(tiles, size, n_columns, j, 3, slope, gradient), j += 3;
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

static void weighted_logit_energy(const real *sign, const real *weight, int size, const real *eta, double *energy) {
    vec sum[CHAINS] = {0};
    for (int i = 0; i < size; i += LANES)
        EACH_CHAIN sum[c] -= load(weight + i) * logit(load(eta + c * BLOCK + i), load(sign + i)).log_p;
    add_lane_sums(sum, energy);
}

/* Any term, for one chain: replaces η by the weighted slopes, and adds the energy and its slope by the lapse rate. */
static void any_term(const Term *term, const real *label, const real *weight, int size, double lapse, real *eta,
                     vec *lapse_slope, vec *energy) {
    const ptrdiff_t stride = CHAINS * BLOCK;
    const double log_span = term->mixed ? log(LAPSE_SCALE(term->span, lapse)) : 0;
    for (int i = 0; i < size; i += LANES) {
        vec y = load(label + i), w = load(weight + i), scale = w, log_p = splat(0);
        if (term->kind == TERM_softmax) log_p = softmax(eta + i, stride, term->n_outputs, y);
        for (ptrdiff_t k = 0; term->kind != TERM_softmax && k < term->n_outputs; k++) {
            Value value = single_output(term->kind, load(eta + k * stride + i), y);
            store(eta + k * stride + i, value.slope);
            log_p += value.log_p;
        }
        if (term->mixed) {
            Mixed mixture = mix(term, log_p, y, lapse, log_span);
            log_p = mixture.log_p;
            scale *= mixture.share;
            *lapse_slope += w * mixture.lapse_slope;
        }
        for (ptrdiff_t k = 0; k < term->n_outputs; k++) store(eta + k * stride + i, scale * load(eta + k * stride + i));
        if (!SINGLE) *energy -= w * log_p;
    }
}

/* Turns a block's η into the energy, or the slopes, or both, by the quickest way that serves. */
static void apply_term(const Term *term, ptrdiff_t start, int size, const Point *point, int with_gradient, real *eta,
                       double *extra) {
    const PerRow *per_row = SINGLE ? &term->in_float : &term->in_double;
    const real *label = (const real *)per_row->label + start, *weight = (const real *)per_row->weight + start;
    const int plain = term->kind == TERM_logit && !term->mixed;
    if (plain && !with_gradient) {
        (term->unit_weights ? logit_energy : weighted_logit_energy)(label, weight, size, eta, extra + ENERGY * CHAINS);
    } else if (plain && SINGLE) {
        logit_slopes(label, weight, size, eta);
    } else {
        vec lapse_slope[CHAINS] = {0}, energy[CHAINS] = {0};
        for (int c = 0; c < CHAINS; c++)
            any_term(term, label, weight, size, point->lapse[c], eta + c * BLOCK, lapse_slope + c, energy + c);
        add_lane_sums(lapse_slope, extra + LAPSE_SLOPE * CHAINS);
        add_lane_sums(energy, extra + ENERGY * CHAINS);
    }
}

void PER_PRECISION(pass)(const Term *term, ptrdiff_t begin, ptrdiff_t end, Request request, void *scratch,
                         double *sums) {
    const real *offset = SINGLE ? term->in_float.offset : term->in_double.offset;
    const ptrdiff_t n_columns = term->n_columns, per_output = n_columns * CHAINS;
    double *extra = sums + (request.with_gradient ? term->n_outputs * per_output + term->n_effects * CHAINS : 0);
    real *eta = scratch;

    for (ptrdiff_t start = begin; start < end; start += BLOCK) {
        const int size = end - start < BLOCK ? end - start : BLOCK;
        const Entries tiles = skip((Entries){term->high, term->low}, term->starts ? 0 : start * n_columns);
        for (int p = 0; p < request.n_points; p++) {
            const real *coef = request.points[p].coef;
            for (ptrdiff_t k = 0; k < term->n_outputs; k++) {
                real *own = eta + k * CHAINS * BLOCK;
                if (term->starts) sparse_forward(term, start, size, offset + start, coef + k * per_output, own);
                else forward(request.high_only, tiles, offset + start, size, n_columns, coef + k * per_output, own);
                if (term->n_groupings) add_effects(term, start, size, k, coef, own);
            }
            apply_term(term, start, size, request.points + p, request.with_gradient, eta,
                       extra + p * EXTRA_SUMS * CHAINS);
        }
        for (ptrdiff_t k = 0; request.with_gradient && k < term->n_outputs; k++) {
            const real *slope = eta + k * CHAINS * BLOCK;
            if (term->starts) sparse_backward(term, start, size, slope, sums + k * per_output);
            else backward(tiles, size, n_columns, slope, sums + k * per_output);
            if (term->n_groupings) add_effect_slopes(term, start, size, k, slope, sums);
        }
    }
}
