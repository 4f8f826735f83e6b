/* The groups' part of a pass over rows, for rows.c. With z a grouping's values, [row][term], and for each chain:
 *
 *     add_effects          eta += (z * effects[level]).sum(axis=1)
 *     add_effect_slopes    np.add.at(gradient, level, z * slope[:, None])
 *
 * Neighbouring rows may be in different groups, so here the lanes are chains. `by_row` is [row][chain], and is
 * transposed to or from the [chain][BLOCK] that the rest of a pass works in. */
#pragma once

#include "quad.h"
#include "regression/rows.h"

enum { TERMS_AT_ONCE = 4 };

INLINE const real *values_of(const Grouping *grouping, ptrdiff_t row) {
    return (SINGLE ? (const real *)grouping->in_float : (const real *)grouping->in_double) + row * grouping->n_terms;
}

/* Adds `width` terms' effects to `by_row`, or overwrites it if `is_first`. Level l's effects start at `effects[l *
 * stride]`, and the rows' values are `n_terms` apart in `z`. */
INLINE void gather(int width, int is_first, const int32_t *level, const real *z, ptrdiff_t n_terms, int size,
                   const quad *effects, ptrdiff_t stride, quad *by_row) {
    for (int i = 0; i < size; i++, z += n_terms) {
        const quad *own = effects + level[i] * stride;
        quad sum = is_first ? z[0] * own[0] : by_row[i] + z[0] * own[0];
        UNROLLED(int t = 1; t < width; t++) sum += z[t] * own[t];
        by_row[i] = sum;
    }
}

/* Adds the slopes in `by_row` to the gradient of `width` terms' effects, which is laid out as the effects are. Rows are
 * sorted by group, so most sums stay in registers for a run of rows. */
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

/* Runs the macro `step(width)` on each grouping's terms, up to four at a time, with `width` known to the compiler. It
 * reads the variables `term` and `output`. The step can use `g`, the grouping; `t`, the first of these terms; `entry`,
 * the place of level 0's effect for it among the coefficients; and `stride`, from one level to the next. */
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

/* Adds every grouping's effects to one output's η, for the `size` rows from `start` on. `coef` is all the
 * coefficients. */
static void add_effects(const Term *term, ptrdiff_t start, int size, ptrdiff_t output, const real *coef, real *eta) {
    quad by_row[BLOCK];
#define GATHER_INTO(width, is_first) \
    gather(width, is_first, g->level + start, values_of(g, start) + t, g->n_terms, size, (const quad *)coef + entry, \
           stride, by_row)
#define GATHER(width) (g == term->groupings && t == 0 ? GATHER_INTO(width, 1) : GATHER_INTO(width, 0))
    EACH_FEW_TERMS(GATHER)
    for (int i = 0; i < size; i += 4) transpose(by_row + i, 1, (quad *)(eta + i), BLOCK / 4, 1);
}

/* Turns one output's slopes by η into slopes by its effects, and adds those to the whole `gradient`. */
static void add_effect_slopes(const Term *term, ptrdiff_t start, int size, ptrdiff_t output, const real *slope,
                              double *gradient) {
    quad by_row[BLOCK];
    for (int i = 0; i < size; i += 4) transpose((const quad *)(slope + i), BLOCK / 4, by_row + i, 1, 0);
#define SCATTER(width) \
    scatter(width, g->level + start, values_of(g, start) + t, g->n_terms, size, by_row, \
            (double_quad *)gradient + entry, stride)
    EACH_FEW_TERMS(SCATTER)
}
