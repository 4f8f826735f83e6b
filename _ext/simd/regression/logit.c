/* The plain logistic model's tiled rows around a Gaussian: its expected curvature, and its proposals' energies. */
#include "elementary.h"
#include "kernels.h"
#include "regression/products.h"

#define EACH_VECTOR for (int i = 0; i < size; i += LANES)

INLINE int block_size(ptrdiff_t start, ptrdiff_t end) { return end - start < BLOCK ? end - start : BLOCK; }

INLINE Entries block_at(const Term *term, ptrdiff_t start) {
    return skip((Entries){term->high, term->low}, start * term->n_columns);
}

#if SINGLE
/* Each row's SD of η. The root is triangular, so each four of its columns meet only the leading features. */
static void spreads(Entries tiles, int size, ptrdiff_t n_columns, const float *root, float *eta, float *sd) {
    memset(sd, 0, size * sizeof(float));
    for (ptrdiff_t j = 0; j < n_columns; j += CHAINS) {
        const ptrdiff_t n_used = j + CHAINS < n_columns ? j + CHAINS : n_columns;
        forward(1, tiles, NULL, size, n_columns, n_used, root + j * n_columns, eta);
        EACH_VECTOR {
            vec sum = load(sd + i);
            EACH_CHAIN sum += load(eta + c * BLOCK + i) * load(eta + c * BLOCK + i);
            store(sd + i, sum);
        }
    }
    EACH_VECTOR store(sd + i, vsqrt(load(sd + i)));
}

void PER_ISA(logit_expectations)(const Term *term, ptrdiff_t begin, ptrdiff_t end, const Normal *normal,
                                 double *gradient, double *hessian) {
    const ptrdiff_t n_columns = term->n_columns;
    _Alignas(vec) float eta[CHAINS * BLOCK], sd[BLOCK] = {0}, bend[BLOCK];
    for (ptrdiff_t start = begin; start < end; start += BLOCK) {
        const int size = block_size(start, end);
        const Entries tiles = block_at(term, start);
        const float *sign = (const float *)term->in_float.label + start;
        const float *weight = (const float *)term->in_float.weight + start;
        if (normal->n_nodes > 1) spreads(tiles, size, n_columns, normal->root, eta, sd);
        forward(1, tiles, (const float *)term->in_float.offset + start, size, n_columns, n_columns, normal->mean, eta);
        EACH_VECTOR {
            vec margin = load(sign + i) * load(eta + i), mean_miss = splat(0), mean_bend = splat(0);
            for (int k = 0; k < normal->n_nodes; k++) {
                vec odds = vexp(vmin(splat(EXP_LIMIT), margin + normal->nodes[k] * load(sd + i)));
                vec miss = 1 / (1 + odds);
                mean_miss += normal->weights[k] * miss;
                mean_bend += normal->weights[k] * miss * (odds * miss);
            }
            store(bend + i, load(weight + i) * mean_bend);
            EACH_CHAIN store(eta + c * BLOCK + i, -load(sign + i) * load(weight + i) * mean_miss);
        }
        backward(tiles, size, n_columns, 0, eta, gradient);
        for (ptrdiff_t j = 0; j < n_columns; j += CHAINS) {
            EACH_CHAIN EACH_VECTOR {
                const ptrdiff_t at = (i / TILE * n_columns + (j + c < n_columns ? j + c : j)) * TILE + i % TILE;
                store(eta + c * BLOCK + i, load(bend + i) * load(tiles.high + at));
            }
            backward(tiles, size, n_columns, j, eta, hessian + j * n_columns);
        }
    }
}

enum { ORDERS = 5, BOUND = 2 * ORDERS };

/* A row's loss at η + b is a series in b. Its terms of order 2 to 11 are v = σ(η) σ(−η) times polynomials in v, and the
 * odd ones have a factor tanh(−η / 2) too. The loss is singular at η + b = ±iπ, ±3iπ, …, so for any real b the rest of
 * the series is under b¹² / 6π (η² + π²)^5.5, times a factor for the farther poles. */
INLINE void expand(vec eta, vec weight, vec terms[BOUND + 1]) {
    static const double even[ORDERS][ORDERS] = {
        {1}, {1, -6}, {1, -30, 120}, {1, -126, 1680, -5040}, {1, -510, 17640, -151200, 362880}};
    static const double odd[ORDERS][ORDERS] = {
        {1}, {1, -12}, {1, -60, 360}, {1, -252, 5040, -20160}, {1, -1020, 52920, -604800, 1814400}};
    vec size = vmin(splat(40), vabs(eta)), tail = close_exp(-size), likelier = 1 / (1 + tail);
    vec v = tail * likelier * likelier, lean = choose(eta > 0, tail - 1, 1 - tail) * likelier;
    double factorial = 1;
    UNROLLED(int k = 0; k < ORDERS; k++) {
        terms[k] = weight * v * polynomial(v, even[k], ORDERS) * (real)(1 / (factorial *= 2 * k + 2));
        terms[ORDERS + k] = weight * v * lean * polynomial(v, odd[k], ORDERS) * (real)(1 / (factorial *= 2 * k + 3));
    }
    vec square = size * size + (real)(PI * PI), fourth = square * square;
    terms[BOUND] = weight * (1.02f + size / 20) / ((real)(6 * PI) * fourth * fourth * square * vsqrt(square));
}

INLINE vec series(const vec terms[ORDERS], vec square) {
    vec sum = terms[ORDERS - 1];
    UNROLLED(int k = ORDERS - 2; k >= 0; k--) sum = sum * square + terms[k];
    return sum;
}

/* Running sums over rows, for four proposals. */
typedef struct {
    vec even[CHAINS], odd[CHAINS], rest[CHAINS];
} SeriesSums;

INLINE void add_terms(SeriesSums *sums, int c, const vec terms[BOUND + 1], vec b) {
    const vec square = b * b, cube = square * b, sixth = cube * cube;
    sums->even[c] += square * series(terms, square);
    sums->odd[c] += cube * series(terms + ORDERS, square);
    sums->rest[c] += sixth * (sixth * terms[BOUND]);
}

/* `out` is [3][proposal]. */
INLINE void add_to_totals(const SeriesSums *sums, double *out) {
    add_lane_sums(sums->even, out);
    add_lane_sums(sums->odd, out + CHAINS);
    add_lane_sums(sums->rest, out + 2 * CHAINS);
}

void PER_ISA(logit_series)(const Term *term, ptrdiff_t begin, ptrdiff_t end, const float *centre, ptrdiff_t n_groups,
                           const float *steps, double *totals) {
    const ptrdiff_t n_columns = term->n_columns;
    _Alignas(vec) float gaps[CHAINS * BLOCK];
    vec terms[BLOCK / LANES][BOUND + 1];
    for (ptrdiff_t start = begin; start < end; start += BLOCK) {
        const int size = block_size(start, end);
        const float *weight = (const float *)term->in_float.weight + start;
        EACH_VECTOR expand(load(centre + start + i), load(weight + i), terms[i / LANES]);
        for (ptrdiff_t group = 0; group < n_groups; group++) {
            const float *own_steps = steps + group * n_columns * CHAINS;
            forward(1, block_at(term, start), NULL, size, n_columns, n_columns, own_steps, gaps);
            SeriesSums sums = {0};
            EACH_VECTOR EACH_CHAIN add_terms(&sums, c, terms[i / LANES], load(gaps + c * BLOCK + i));
            add_to_totals(&sums, totals + 3 * CHAINS * group);
        }
    }
}

/* The same for the frames of `_sampling/frames.py`, four at a time. Each quarter of the columns gives its part of b,
 * and the members of a frame add those parts with the signs of a Hadamard matrix. */
void PER_ISA(logit_frames)(const Term *term, ptrdiff_t begin, ptrdiff_t end, const float *centre, const Frames *frames,
                           double *totals) {
    const ptrdiff_t n_columns = term->n_columns;
    _Alignas(vec) float parts[4][OUTPUT_STRIDE];
    vec terms[BLOCK / LANES][BOUND + 1];
    for (ptrdiff_t start = begin; start < end; start += BLOCK) {
        const int size = block_size(start, end);
        const float *weight = (const float *)term->in_float.weight + start;
        const Entries tiles = skip((Entries){frames->tiles, frames->tiles}, (start - begin) * n_columns);
        EACH_VECTOR expand(load(centre + start + i), load(weight + i), terms[i / LANES]);
        for (ptrdiff_t group = 0; group < frames->n_groups; group++) {
            for (int quarter = 0; quarter < 4; quarter++) {
                const ptrdiff_t first = n_columns * quarter / 4, width = n_columns * (quarter + 1) / 4 - first;
                const float *directions = frames->directions + (group * n_columns + first) * CHAINS;
                forward(1, skip(tiles, first * TILE), NULL, size, n_columns, width, directions, parts[quarter]);
            }
            for (int k = 0; k < CHAINS; k++) {
                const ptrdiff_t frame = group * CHAINS + k;
                const float *scale = frames->scales + 4 * frame;
                EACH_VECTOR {
                    const int at = k * BLOCK + i;
                    const vec p0 = load(parts[0] + at), p1 = load(parts[1] + at);
                    const vec p2 = load(parts[2] + at), p3 = load(parts[3] + at);
                    const vec members[] = {(p0 + p1) + (p2 + p3), (p0 - p1) + (p2 - p3), (p0 + p1) - (p2 + p3),
                                           (p0 - p1) - (p2 - p3)};
                    EACH_CHAIN store(parts[c] + at, scale[c] * members[c]);
                }
                SeriesSums sums = {0};
                EACH_VECTOR EACH_CHAIN add_terms(&sums, c, terms[i / LANES], load(parts[c] + k * BLOCK + i));
                add_to_totals(&sums, totals + 3 * CHAINS * frame);
            }
        }
    }
}
#else
void PER_ISA(predictors)(const Term *term, const double *coef, float *out) {
    _Alignas(vec) double eta[CHAINS * BLOCK];
    for (ptrdiff_t start = 0; start < term->n_rows; start += BLOCK) {
        const int size = block_size(start, term->n_rows);
        const double *offset = (const double *)term->in_double.offset + start;
        forward(0, block_at(term, start), offset, size, term->n_columns, term->n_columns, coef, eta);
        for (int i = 0; i < size; i++) out[start + i] = eta[i];
    }
}
#endif
