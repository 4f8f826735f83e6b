/* Stage 2 of a pass over rows, for ordered classes. rows.c has the other stages, and the conventions. */
#pragma once

#include "regression/ordered.h"

/* Gives the lowest and the highest class among the rows that have any weight. Rows are sorted by class wherever they
 * have no groups, so most blocks hold only one or two. */
INLINE void range_of_classes(const Term *term, const real *label, const real *weight, int size, int *first, int *last) {
    vec lowest = splat(term->n_ordered - 1), highest = splat(0);
    for (int i = 0; i < size; i += LANES) {
        lowest = vmin(lowest, choose(load(weight + i) > 0, load(label + i), lowest));
        highest = vmax(highest, load(label + i));
    }
    *first = term->n_ordered - 1, *last = 0;
    for (int k = 0; k < LANES; k++) {
        if (lowest[k] < *first) *first = lowest[k];
        if (highest[k] > *last) *last = highest[k];
    }
    if (*first > *last) *first = *last;
}

/* Fills `lower` and `upper`, [chain][BLOCK], with each row's cutpoints less its η. */
INLINE void gather_edges(const real *label, int size, int first, int last, const double *edges, const real *eta,
                         real *lower, real *upper) {
    for (int i = 0; i < size; i += LANES) {
        vec below[CHAINS], above[CHAINS];
        EACH_CHAIN {
            below[c] = splat(edges[first * CHAINS + c]);
            above[c] = splat(edges[(first + 1) * CHAINS + c]);
        }
        for (int k = first + 1; k <= last; k++) {
            bits is_own = (bits)(load(label + i) == (real)k);
            EACH_CHAIN {
                below[c] = choose(is_own, splat(edges[k * CHAINS + c]), below[c]);
                above[c] = choose(is_own, splat(edges[(k + 1) * CHAINS + c]), above[c]);
            }
        }
        EACH_CHAIN {
            store(lower + c * BLOCK + i, below[c] - load(eta + c * BLOCK + i));
            store(upper + c * BLOCK + i, above[c] - load(eta + c * BLOCK + i));
        }
    }
}

/* Adds each row's slopes by its `lower` and `upper` cutpoints to `by_edge`, [edge][chain]. */
INLINE void scatter_slopes(const real *label, int size, int first, int last, const real *lower, const real *upper,
                           double *by_edge) {
    for (int k = first; k <= last; k++) {
        vec below[CHAINS] = {0}, above[CHAINS] = {0};
        for (int i = 0; i < size; i += LANES) {
            bits is_own = (bits)(load(label + i) == (real)k);
            EACH_CHAIN {
                below[c] += where(is_own, load(lower + c * BLOCK + i));
                above[c] += where(is_own, load(upper + c * BLOCK + i));
            }
        }
        add_lane_sums(below, by_edge + k * CHAINS);
        add_lane_sums(above, by_edge + (k + 1) * CHAINS);
    }
}

/* For one chain, replaces `lower` and `upper` by the weighted slopes by them, and η by its own. The callers give
 * `link` and `is_mixed` as constants where they can, so that whatever is not needed is left out. */
INLINE void ordered_slopes(const Term *term, TermKind link, int is_mixed, const real *weight, int size, double lapse,
                           real *lower, real *upper, real *eta, vec *lapse_slope, vec *energy) {
    const double log_scale = is_mixed ? log(LAPSE_SCALE(term->span, lapse)) : 0;
    for (int i = 0; i < size; i += LANES) {
        Between found = between(link, load(lower + i), load(upper + i));
        vec w = load(weight + i);
        vec scale = w;
        if (is_mixed) {
            Mixed mixture = mix(term, found.log_p, splat(0), lapse, log_scale);
            found.log_p = mixture.log_p;
            scale *= mixture.share;
            *lapse_slope += w * mixture.lapse_slope;
        }
        store(lower + i, scale * found.by_lower);
        store(upper + i, scale * found.by_upper);
        store(eta + i, -scale * (found.by_lower + found.by_upper));
        if (!SINGLE) *energy -= w * found.log_p;
    }
}

/* Without lapses, the logit's p is F(upper) · F(−lower) · (1 − e^−gap). So a row is two binary responses, and the last
 * factor is the same for its whole class. This gives the first two factors' energy. Under weights of 0 or 1 a block's
 * rows share one logarithm, as in `logit_energy`. */
INLINE void two_logits_energy(int has_unit_weights, const real *weight, int size, const real *lower, const real *upper,
                              vec *energy) {
    vec product[CHAINS];
    EACH_CHAIN product[c] = splat(1);
    for (int i = 0; i < size; i += LANES) EACH_CHAIN {
        vec w = load(weight + i), low = load(lower + c * BLOCK + i), high = load(upper + c * BLOCK + i);
        vec totals = (1 + vexp(-vabs(low))) * (1 + vexp(-vabs(high)));
        energy[c] += w * (vmax(splat(0), low) - vmin(splat(0), high));
        if (has_unit_weights) product[c] *= choose(w > 0, totals, splat(1));
        else energy[c] += w * vlog(totals);
    }
    EACH_CHAIN energy[c] += vlog(product[c]);
}

/* Their slopes alone, which replace `lower`, `upper` and η. */
INLINE void two_logits_slopes(const real *weight, int size, real *lower, real *upper, real *eta) {
    for (int i = 0; i < size; i += LANES) EACH_CHAIN {
        const int at = c * BLOCK + i;
        vec of_lower = 1 + vexp(vmin(splat(EXP_LIMIT), -load(lower + at)));
        vec of_upper = 1 + vexp(vmin(splat(EXP_LIMIT), load(upper + at)));
        vec by_lower = load(weight + i) / of_lower, by_upper = -load(weight + i) / of_upper;
        store(lower + at, by_lower);
        store(upper + at, by_upper);
        store(eta + at, -(by_lower + by_upper));
    }
}

/* Adds the last factor's part, for the classes that have two cutpoints: to `by_edge` if that is given, and otherwise
 * to `energy`. */
INLINE void add_gaps(const Term *term, const real *label, const real *weight, int size, int first, int last,
                     const double *edges, double *energy, double *by_edge) {
    for (int k = first ? first : 1; k <= last && k < term->n_ordered - 1; k++) {
        vec in_class = splat(0);
        for (int i = 0; i < size; i += LANES) in_class += where((bits)(load(label + i) == (real)k), load(weight + i));
        const double n = sum_lanes(in_class);
        EACH_CHAIN {
            vec ratio = vexp(splat(edges[k * CHAINS + c] - edges[(k + 1) * CHAINS + c]));
            vec share = vmax(splat(LEAST_SHARE), 1 - ratio);
            if (by_edge) {
                by_edge[k * CHAINS + c] += n * ratio[0] / share[0];
                by_edge[(k + 1) * CHAINS + c] -= n * ratio[0] / share[0];
            } else {
                energy[c] -= n * vlog(share)[0];
            }
        }
    }
}

/* Does the work of `apply_term`. With a gradient, the slopes by the edges follow this point's `extra` sums. */
static void apply_ordered(const Term *term, const real *label, const real *weight, int size, const Point *point,
                          int with_gradient, real *eta, double *extra) {
    real lower[CHAINS * BLOCK], upper[CHAINS * BLOCK];
    int first, last;
    range_of_classes(term, label, weight, size, &first, &last);
    gather_edges(label, size, first, last, point->edges, eta, lower, upper);

    vec lapse_slope[CHAINS] = {0}, energy[CHAINS] = {0};
    double *by_edge = extra + EXTRA_SUMS * CHAINS;
    const int is_plain = term->kind == TERM_logit && !term->mixed;
    if (is_plain && SINGLE && with_gradient) {
        two_logits_slopes(weight, size, lower, upper, eta);
        add_gaps(term, label, weight, size, first, last, point->edges, NULL, by_edge);
    } else if (is_plain && !SINGLE && !with_gradient) {
        if (term->unit_weights) two_logits_energy(1, weight, size, lower, upper, energy);
        else two_logits_energy(0, weight, size, lower, upper, energy);
        add_gaps(term, label, weight, size, first, last, point->edges, extra + ENERGY * CHAINS, NULL);
    } else for (int c = 0; c < CHAINS; c++) {
#define ORDERED_SLOPES(link, is_mixed)                                                                        \
    ordered_slopes(term, link, is_mixed, weight, size, point->lapse[c], lower + c * BLOCK, upper + c * BLOCK, \
                   eta + c * BLOCK, lapse_slope + c, energy + c)
        if (is_plain) ORDERED_SLOPES(TERM_logit, 0);
        else ORDERED_SLOPES(term->kind, term->mixed);
    }
    add_lane_sums(lapse_slope, extra + LAPSE_SLOPE * CHAINS);
    add_lane_sums(energy, extra + ENERGY * CHAINS);
    if (with_gradient) scatter_slopes(label, size, first, last, lower, upper, by_edge);
}
