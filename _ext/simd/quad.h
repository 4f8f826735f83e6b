/* A `quad` is a vector with one value for each of the four chains, whatever the processor's own width. An array that is
 * [entry][chain] can be read as an array of quads. It serves loops whose rows or entries cannot be taken side by side:
 * those of regression/effects.h, regression/sparse.h and sampling/transport.c. */
#pragma once

#include <stddef.h>

#include "chains.h"
#include "vector.h"

/* The last two attributes allow a pointer to any array of the type to be cast to a pointer to quads. */
#define QUAD_OF(type) __attribute__((vector_size(CHAINS * sizeof(type)), aligned(sizeof(type)), may_alias))
typedef real quad QUAD_OF(real);
typedef double double_quad QUAD_OF(double);

/* SHUFFLE(a, b, i, j, k, l) is np.concatenate([a, b])[[i, j, k, l]]. */
#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
typedef real_bits quad_bits QUAD_OF(real);
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad_bits){__VA_ARGS__})
#endif

/* Writes the transpose of a 4 × 4 block to `to`, or adds it if `add` is set. That turns [row][chain] into [chain][row],
 * or back. A stride is the distance between a block's rows, in quads. */
INLINE void transpose(const quad *from, ptrdiff_t from_stride, quad *to, ptrdiff_t to_stride, int add) {
    const quad a = from[0], b = from[from_stride], c = from[2 * from_stride], d = from[3 * from_stride];
    const quad ab_low = SHUFFLE(a, b, 0, 4, 1, 5), ab_high = SHUFFLE(a, b, 2, 6, 3, 7);
    const quad cd_low = SHUFFLE(c, d, 0, 4, 1, 5), cd_high = SHUFFLE(c, d, 2, 6, 3, 7);
    const quad rows[] = {SHUFFLE(ab_low, cd_low, 0, 1, 4, 5), SHUFFLE(ab_low, cd_low, 2, 3, 6, 7),
                         SHUFFLE(ab_high, cd_high, 0, 1, 4, 5), SHUFFLE(ab_high, cd_high, 2, 3, 6, 7)};
    UNROLLED(int k = 0; k < 4; k++) {
        if (add) to[k * to_stride] += rows[k];
        else to[k * to_stride] = rows[k];
    }
}
