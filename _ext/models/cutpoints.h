/* The cutpoints of ordered classes as functions of θ, and their prior, for `RegressionDensity` in regression.pyx.
 *
 * `logistic/_model/cutpoints.py` describes the parameters. Edge 0 is −∞, edge k + 1 is cutpoint k, and the last is +∞.
 * Gap j lies between cutpoints j and j + 1. All arrays but `mean_row` end in [chain]. */
#pragma once

#include <math.h>
#include <stddef.h>

#include "chains.h"

typedef struct {
    ptrdiff_t n_gaps, anchor;
    /* The intercept, less its prior's mean, is the product of `mean_row` with the first `n_columns` entries of θ. */
    ptrdiff_t n_columns;
    const double *mean_row;
    double precision, inverse_df; /* of the prior */
} Cutpoints;

static inline void place_edges(const Cutpoints *self, const double *log_gaps, double *edges) {
    double *cutpoints = edges + CHAINS;
    for (int c = 0; c < CHAINS; c++) {
        edges[c] = -INFINITY;
        edges[(self->n_gaps + 2) * CHAINS + c] = INFINITY;
        cutpoints[self->anchor * CHAINS + c] = 0;
        for (ptrdiff_t j = self->anchor; j < self->n_gaps; j++)
            cutpoints[(j + 1) * CHAINS + c] = cutpoints[j * CHAINS + c] + exp(log_gaps[j * CHAINS + c]);
        for (ptrdiff_t j = self->anchor - 1; j >= 0; j--)
            cutpoints[j * CHAINS + c] = cutpoints[(j + 1) * CHAINS + c] - exp(log_gaps[j * CHAINS + c]);
    }
}

/* Adds the prior of every cutpoint but the anchor, whose prior is the intercept's own, to `energy`. Unless `by_edge` is
 * NULL, the slopes are added to it and to `by_coef`. */
static inline void add_prior_of_cutpoints(const Cutpoints *self, const double *coef, const double *log_gaps,
                                          const double *edges, double *energy, double *by_edge, double *by_coef) {
    for (int c = 0; c < CHAINS; c++) {
        double intercept = 0, by_intercept = 0;
        for (ptrdiff_t j = 0; j < self->n_columns; j++) intercept += self->mean_row[j] * coef[j * CHAINS + c];
        for (ptrdiff_t k = 0; k <= self->n_gaps; k++) {
            if (k == self->anchor) continue;
            const double value = edges[(k + 1) * CHAINS + c] - intercept;
            const double square = self->precision * value * value;
            const double excess = self->inverse_df * square;
            energy[c] += (1 + self->inverse_df) * (excess > 0 ? log1p(excess) / self->inverse_df : square) / 2;
            const double slope = (1 + self->inverse_df) * self->precision * value / (1 + excess);
            if (by_edge) by_edge[(k + 1) * CHAINS + c] += slope;
            by_intercept -= slope;
        }
        for (ptrdiff_t j = 0; j < self->n_gaps; j++) energy[c] -= log_gaps[j * CHAINS + c]; /* the Jacobian */
        for (ptrdiff_t j = 0; by_edge && j < self->n_columns; j++)
            by_coef[j * CHAINS + c] += by_intercept * self->mean_row[j];
    }
}

/* A gap moves every cutpoint beyond it, away from the anchor. The −1 is the Jacobian's slope. */
static inline void slopes_by_log_gaps(const Cutpoints *self, const double *log_gaps, const double *by_edge,
                                      double *by_log_gap) {
    const double *by_cutpoint = by_edge + CHAINS;
    for (int c = 0; c < CHAINS; c++) {
        double outward = 0;
        for (ptrdiff_t j = self->n_gaps - 1; j >= self->anchor; j--) {
            outward += by_cutpoint[(j + 1) * CHAINS + c];
            by_log_gap[j * CHAINS + c] = outward * exp(log_gaps[j * CHAINS + c]) - 1;
        }
        outward = 0;
        for (ptrdiff_t j = 0; j < self->anchor; j++) {
            outward -= by_cutpoint[j * CHAINS + c];
            by_log_gap[j * CHAINS + c] = outward * exp(log_gaps[j * CHAINS + c]) - 1;
        }
    }
}
