/* The two products of products.h for an X in compressed sparse rows, for rows.c. Each takes the `size` rows from
 * `start` on. Their entries cannot be taken side by side, so the lanes are chains, and `by_row`, which is [row][chain],
 * is transposed to or from the [chain][BLOCK] that the rest of a pass works in. */
#pragma once

#include "quad.h"
#include "regression/rows.h"

INLINE const real *stored_values(const Term *term) {
    return SINGLE ? (const real *)term->high : (const real *)term->values;
}

/* eta = (offset[:, None] + X @ coef).T, where `coef` is [column][chain]. */
static void sparse_forward(const Term *term, ptrdiff_t start, int size, const real *offset, const real *coef,
                           real *eta) {
    const real *values = stored_values(term);
    quad by_row[BLOCK];
    for (int i = 0; i < size; i++) {
        quad sum = offset[i] + (quad){0};
        for (int64_t k = term->starts[start + i]; k < term->starts[start + i + 1]; k++)
            sum += values[k] * ((const quad *)coef)[term->columns[k]];
        by_row[i] = sum;
    }
    for (int i = 0; i < size; i += 4) transpose(by_row + i, 1, (quad *)(eta + i), BLOCK / 4, 0);
}

/* gradient += X.T @ slope.T, where `gradient` is [column][chain]. The sums are always in double precision. */
static void sparse_backward(const Term *term, ptrdiff_t start, int size, const real *slope, double *gradient) {
    const double *values = term->values;
    const int32_t *columns = term->columns;
    quad by_row[BLOCK];
    for (int i = 0; i < size; i += 4) transpose((const quad *)(slope + i), BLOCK / 4, by_row + i, 1, 0);
    for (int i = 0; i < size; i++) {
        const double_quad own = __builtin_convertvector(by_row[i], double_quad);
        for (int64_t k = term->starts[start + i], end = term->starts[start + i + 1]; k < end; k++)
            ((double_quad *)gradient)[columns[k]] += values[k] * own;
    }
}
