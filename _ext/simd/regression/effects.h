/* The groups' part of a pass over rows. Neighbouring rows may be in different groups, so here the lanes are chains. */
#pragma once

#include "quad.h"
#include "regression/rows.h"

enum { TERMS_AT_ONCE = 4 };

INLINE const real *values_of(const Grouping *grouping, ptrdiff_t row) {
    return (SINGLE ? (const real *)grouping->in_float : (const real *)grouping->in_double) + row * grouping->n_terms;
}

/* Level l's effects start at `effects[l * stride]`, and a row's values are `n_terms` apart. */
INLINE void gather(int width, int is_first, const int32_t *level, const real *z, ptrdiff_t n_terms, int size,
                   const quad *effects, ptrdiff_t stride, quad *by_row) {
    for (int i = 0; i < size; i++, z += n_terms) {
        const quad *own = effects + level[i] * stride;
        quad sum = is_first ? z[0] * own[0] : by_row[i] + z[0] * own[0];
        UNROLLED(int t = 1; t < width; t++) sum += z[t] * own[t];
        by_row[i] = sum;
    }
}

/* Rows are sorted by group, so most sums stay in registers for a run of rows. */
INLINE void scatter(int width, const int32_t *level, const real *z, ptrdiff_t n_terms, int size, const quad *by_row,
                    double_quad *gradient, ptrdiff_t stride) {
    for (int i = 0; i < size;) {
        const int32_t own = level[i];
        quad sum[TERMS_AT_ONCE] = {0};
        do {
            UNROLLED(int t = 0; t < width; t++) sum[t] += z[t] * by_row[i];
            z += n_terms;
        } while (++i < size && level[i] == own);
        UNROLLED(int t = 0; t < width; t++) gradient[own * stride + t] += __builtin_convertvector(sum[t], double_quad);
    }
}

/* Runs `step` on each grouping's terms, a few at a time, with `width` known to the compiler. */
#define EACH_FEW_TERMS(step)                                                                    \
    for (const Grouping *g = term->groupings; g < term->groupings + term->n_groupings; g++) {   \
        const ptrdiff_t stride = g->n_terms * term->n_outputs;                                  \
        for (ptrdiff_t t = 0; t < g->n_terms; t += TERMS_AT_ONCE) {                             \
            const ptrdiff_t entry = g->first + output * g->n_terms + t, left = g->n_terms - t;  \
            if (left == 1) step(1);                                                             \
            else if (left == 2) step(2);                                                        \
            else if (left == 3) step(3);                                                        \
            else step(4);                                                                       \
        }                                                                                       \
    }

static void add_effects(const Term *term, ptrdiff_t start, int size, ptrdiff_t output, const real *coef, real *eta) {
    quad by_row[BLOCK];
#define GATHER_INTO(width, is_first) \
    gather(width, is_first, g->level + start, values_of(g, start) + t, g->n_terms, size, (const quad *)coef + entry, \
           stride, by_row)
#define GATHER(width) (g == term->groupings && t == 0 ? GATHER_INTO(width, 1) : GATHER_INTO(width, 0))
    EACH_FEW_TERMS(GATHER)
    for (int i = 0; i < size; i += 4) transpose(by_row + i, 1, (quad *)(eta + i), BLOCK / 4, 1);
}

static void add_effect_slopes(const Term *term, ptrdiff_t start, int size, ptrdiff_t output, const real *slope,
                              double *gradient) {
    quad by_row[BLOCK];
    for (int i = 0; i < size; i += 4) transpose((const quad *)(slope + i), BLOCK / 4, by_row + i, 1, 0);
#define SCATTER(width) \
    scatter(width, g->level + start, values_of(g, start) + t, g->n_terms, size, by_row, \
            (double_quad *)gradient + entry, stride)
    EACH_FEW_TERMS(SCATTER)
}
