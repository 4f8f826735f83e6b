/* The products with compressed rows. Their entries cannot be taken side by side, so the lanes are chains. */
#pragma once

#include "quad.h"
#include "regression/rows.h"

INLINE const real *stored(const Term *term) { return SINGLE ? (const real *)term->high : (const real *)term->values; }

static void sparse_forward(const Term *term, ptrdiff_t start, int size, const real *offset, const real *coef,
                           real *eta) {
    const real *values = stored(term);
    quad by_row[BLOCK];
    for (int i = 0; i < size; i++) {
        quad sum = offset[i] + (quad){0};
        for (int64_t k = term->starts[start + i]; k < term->starts[start + i + 1]; k++)
            sum += values[k] * ((const quad *)coef)[term->columns[k]];
        by_row[i] = sum;
    }
    for (int i = 0; i < size; i += 4) transpose(by_row + i, 1, (quad *)(eta + i), BLOCK / 4, 0);
}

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
