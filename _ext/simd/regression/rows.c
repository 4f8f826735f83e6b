/* A pass over rows, which gives one term's energy and gradient for four chains. It is where a regression spends its
 * time. rows.h has the model and the layout, and `RegressionDensity` in models/regression.pyx is the caller.
 *
 * Each block of rows goes through three stages while it is in the cache:
 *
 *     1. η = offset + X @ coef                          products.h, or sparse.h, and effects.h
 *     2. η is replaced by the slopes d energy / dη      `apply_term`
 *     3. gradient += X.T @ slopes                       the same three files
 *
 * ordered_rows.h does stage 2 for ordered classes, and `any_term` can do it for every other model.
 *
 * The functions before `any_term` are short cuts for the logit link. In them, `eta` is [chain][BLOCK], `sign` and
 * `weight` are [row], and `lapse` is [chain], as are the sums that they add to. A row's margin is sign · η. This file
 * is compiled twice, to give pass_float and pass_double. */
#include "regression/effects.h"
#include "kernels.h"
#include "regression/products.h"
#include "regression/ordered_rows.h"
#include "regression/sparse.h"
#include "regression/terms.h"

/* The plain logistic model's slopes alone, −sign · weight / (1 + exp(margin)), which need no logarithm. */
static void logit_slopes(const real *sign, const real *weight, int size, real *eta) {
    for (int i = 0; i < size; i += LANES) {
        vec s = load(sign + i);
        vec pull = -s * load(weight + i);
        EACH_CHAIN {
            vec margin = vmin(splat(EXP_LIMIT), s * load(eta + c * BLOCK + i));
            store(eta + c * BLOCK + i, pull / (1 + vexp(margin)));
        }
    }
}

/* Its energy alone, where each weight, `present`, is 0 or 1. A row adds −min(0, margin) + log(1 + e^−|η|). The factors
 * 1 + e^−|η| are at most 2, so a block's can be multiplied, and share one logarithm. */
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

/* The slopes alone, with lapses. A response's probability is P = N / (1 + e), where e = exp(−margin) and N = floor · (1
 * + e) + scale. So both slopes take one exponential and one division between them:
 *
 *     −d log P / dη = −sign · scale · e / ((1 + e) N)        −d log P / d lapse = −(rate · (1 + e) − span) / N */
static void lapsing_slopes(const Term *term, const real *sign, const real *weight, int size, const double *lapse,
                           real *eta, double *lapse_slope) {
    /* A store could alias the term, so its constants are read once, here. */
    const real span = term->span;
    const real base[] = {term->base[0], term->base[1]};
    const real rate[] = {term->rate[0], term->rate[1]};
    EACH_CHAIN {
        const real own_lapse = lapse[c];
        const real scale = LAPSE_SCALE(span, own_lapse);
        const vec floor_of_no = splat(LAPSE_FLOOR(base[0], rate[0], own_lapse));
        const vec floor_of_yes = splat(LAPSE_FLOOR(base[1], rate[1], own_lapse));
        real *own = eta + c * BLOCK;
        vec sum = splat(0);
        /* In two short loops, more rows are under way at once than in one long one. */
        for (int i = 0; i < size; i += LANES)
            store(own + i, vexp(vmin(splat(EXP_LIMIT), -load(sign + i) * load(own + i))));
        for (int i = 0; i < size; i += LANES) {
            const vec s = load(sign + i);
            const vec e = load(own + i);
            const vec total = 1 + e;
            /* weight / ((1 + e) N) */
            const vec share = load(weight + i) / (total * (choose(s > 0, floor_of_yes, floor_of_no) * total + scale));
            store(own + i, -s * scale * e * share);
            sum -= (choose(s > 0, splat(rate[1]), splat(rate[0])) * total - span) * total * share;
        }
        lapse_slope[c] += sum_lanes(sum);
    }
}

/* The energy alone, with lapses. No probability is under LEAST_FLOOR, so four of them multiply without underflow, and
 * share a logarithm. That needs weights of 0 or 1. With other weights, each row takes its own. */
static void lapsing_energy(const Term *term, const real *sign, const real *weight, int size, const double *lapse,
                           const real *eta, double *energy) {
    const int n_together = term->unit_weights ? 4 * LANES : LANES;
    vec sum[CHAINS] = {0};
    for (int first = 0; first < size; first += n_together) {
        vec product[CHAINS];
        EACH_CHAIN product[c] = splat(1);
        for (int i = first; i < first + n_together && i < size; i += LANES) {
            vec s = load(sign + i);
            vec base = of_response(term->base, s);
            vec rate = of_response(term->rate, s);
            EACH_CHAIN {
                vec f = logit_shares(s * load(eta + c * BLOCK + i)).positive;
                vec least = LAPSE_FLOOR(base, rate, (real)lapse[c]);
                vec p = WITH_LAPSES(least, (real)LAPSE_SCALE(term->span, lapse[c]), f);
                product[c] *= choose(load(weight + i) > 0, p, splat(1));
            }
        }
        EACH_CHAIN sum[c] -= (term->unit_weights ? splat(1) : load(weight + first)) * vlog(product[c]);
    }
    add_lane_sums(sum, energy);
}

/* Any term, for one chain. It replaces η, whose outputs are OUTPUT_STRIDE apart, by the weighted slopes. It adds to the
 * energy's slope by the lapse rate and, in double precision, to the energy. The caller adds up the lanes of both. */
static void any_term(const Term *term, const real *label, const real *weight, int size, double lapse, real *eta,
                     vec *lapse_slope, vec *energy) {
    const ptrdiff_t stride = OUTPUT_STRIDE;
    const double log_scale = term->mixed ? log(LAPSE_SCALE(term->span, lapse)) : 0;
    for (int i = 0; i < size; i += LANES) {
        vec y = load(label + i);
        vec w = load(weight + i);
        vec scale = w; /* what multiplies the link's slopes */
        vec log_p = splat(0);
        if (term->kind == TERM_softmax) log_p = softmax(eta + i, stride, term->n_outputs, y);
        for (ptrdiff_t k = 0; term->kind != TERM_softmax && k < term->n_outputs; k++) {
            Value value = single_output(term->kind, load(eta + k * stride + i), y);
            store(eta + k * stride + i, value.slope);
            log_p += value.log_p;
        }
        if (term->mixed) {
            Mixed mixture = mix(term, log_p, y, lapse, log_scale);
            log_p = mixture.log_p;
            scale *= mixture.share;
            *lapse_slope += w * mixture.lapse_slope;
        }
        for (ptrdiff_t k = 0; k < term->n_outputs; k++) store(eta + k * stride + i, scale * load(eta + k * stride + i));
        if (!SINGLE) *energy -= w * log_p;
    }
}

/* Turns a block's η into the energy, or the slopes, or both, by the quickest way that serves. `extra` is this point's
 * [EXTRA_SUMS][chain]. */
static void apply_term(const Term *term, ptrdiff_t start, int size, const Point *point, int with_gradient, real *eta,
                       double *extra) {
    const PerRow *per_row = SINGLE ? &term->in_float : &term->in_double;
    const real *label = (const real *)per_row->label + start;
    const real *weight = (const real *)per_row->weight + start;
    const int plain = term->kind == TERM_logit && !term->mixed;
    const int lapsing = term->kind == TERM_logit && term->mixed;
    int has_floors = lapsing;
    EACH_CHAIN has_floors = has_floors && has_floor(term, point->lapse[c]);
    if (term->n_ordered) {
        apply_ordered(term, label, weight, size, point, with_gradient, eta, extra);
    } else if (plain && !with_gradient) {
        (term->unit_weights ? logit_energy : weighted_logit_energy)(label, weight, size, eta, extra + ENERGY * CHAINS);
    } else if (plain && SINGLE) {
        logit_slopes(label, weight, size, eta);
    } else if (lapsing && !with_gradient && (SINGLE || has_floors)) {
        /* In single precision without floors, `slack` in regression.pyx is infinite, so the result decides nothing. */
        lapsing_energy(term, label, weight, size, point->lapse, eta, extra + ENERGY * CHAINS);
    } else if (lapsing && SINGLE) {
        lapsing_slopes(term, label, weight, size, point->lapse, eta, extra + LAPSE_SLOPE * CHAINS);
    } else {
        vec lapse_slope[CHAINS] = {0}, energy[CHAINS] = {0};
        for (int c = 0; c < CHAINS; c++)
            any_term(term, label, weight, size, point->lapse[c], eta + c * BLOCK, lapse_slope + c, energy + c);
        add_lane_sums(lapse_slope, extra + LAPSE_SLOPE * CHAINS);
        add_lane_sums(energy, extra + ENERGY * CHAINS);
    }
}

/* Adds the rows from `begin` to `end`, in whole tiles, to `sums`. rows.h describes `request`, `scratch` and `sums`. */
void PER_PRECISION(pass)(const Term *term, ptrdiff_t begin, ptrdiff_t end, Request request, void *scratch,
                         double *sums) {
    const real *offset = SINGLE ? term->in_float.offset : term->in_double.offset;
    const ptrdiff_t n_columns = term->n_columns;
    const ptrdiff_t per_output = n_columns * CHAINS;
    double *extra = sums + (request.with_gradient ? term->n_outputs * per_output + term->n_effects * CHAINS : 0);
    real *eta = scratch;

    for (ptrdiff_t start = begin; start < end; start += BLOCK) {
        const int size = end - start < BLOCK ? end - start : BLOCK;
        const Entries tiles = skip((Entries){term->high, term->low}, term->starts ? 0 : start * n_columns);
        for (int p = 0; p < request.n_points; p++) {
            const real *coef = request.points[p].coef;
            for (ptrdiff_t k = 0; k < term->n_outputs; k++) {
                real *own = eta + k * OUTPUT_STRIDE;
                const real *own_coef = coef + k * per_output;
                if (term->starts) sparse_forward(term, start, size, offset + start, own_coef, own);
                else forward(request.high_only, tiles, offset + start, size, n_columns, n_columns, own_coef, own);
                if (term->n_groupings) add_effects(term, start, size, k, coef, own);
            }
            apply_term(term, start, size, request.points + p, request.with_gradient, eta,
                       extra + p * EXTRA_SUMS * CHAINS);
        }
        for (ptrdiff_t k = 0; request.with_gradient && k < term->n_outputs; k++) {
            const real *slope = eta + k * OUTPUT_STRIDE;
            if (term->starts) sparse_backward(term, start, size, slope, sums + k * per_output);
            else backward(tiles, size, n_columns, 0, slope, sums + k * per_output);
            if (term->n_groupings) add_effect_slopes(term, start, size, k, slope, sums);
        }
    }
}
