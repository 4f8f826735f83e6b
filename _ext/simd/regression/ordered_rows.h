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

/* Does the work of `apply_term`. With a gradient, the slopes by the edges follow this point's `extra` sums. */
static void apply_ordered(const Term *term, const real *label, const real *weight, int size, const Point *point,
                          int with_gradient, real *eta, double *extra) {
    real lower[CHAINS * BLOCK], upper[CHAINS * BLOCK];
    int first, last;
    range_of_classes(term, label, weight, size, &first, &last);
    gather_edges(label, size, first, last, point->edges, eta, lower, upper);

    vec lapse_slope[CHAINS] = {0}, energy[CHAINS] = {0};
    for (int c = 0; c < CHAINS; c++) {
#define ORDERED_SLOPES(link, is_mixed)                                                                        \
    ordered_slopes(term, link, is_mixed, weight, size, point->lapse[c], lower + c * BLOCK, upper + c * BLOCK, \
                   eta + c * BLOCK, lapse_slope + c, energy + c)
        if (term->kind == TERM_logit && !term->mixed) ORDERED_SLOPES(TERM_logit, 0);
        else ORDERED_SLOPES(term->kind, term->mixed);
    }
    add_lane_sums(lapse_slope, extra + LAPSE_SLOPE * CHAINS);
    add_lane_sums(energy, extra + ENERGY * CHAINS);
    if (with_gradient) scatter_slopes(label, size, first, last, lower, upper, extra + EXTRA_SUMS * CHAINS);
}
