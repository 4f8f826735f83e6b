/* The plain logistic model around a Gaussian approximation to its posterior, for dense rows.
 *
 *     logit_expectations            The mean gradient and Hessian under the Gaussian, from which it is refined.
 *     predictors                    Each row's η at the Gaussian's centre.
 *     logit_series, logit_frames    The energies of pairs of proposals, centre ± step, by a Taylor series.
 *
 * A row's loss is weight · log(1 + exp(−sign · η)), and σ is expit. `logistic/_model/logit.py` calls these through
 * `LogitRows` in models/regression.pyx, and adds the prior. Rows run from `begin` to `end`, in whole tiles. Here the
 * four "chains" of products.h are any four vectors: columns of a matrix, or proposals. */
#include "elementary.h"
#include "kernels.h"
#include "regression/products.h"

/* Runs the next statement for each vector of a block's `size` rows, with `i` as the vector's first row. */
#define EACH_VECTOR for (int i = 0; i < size; i += LANES)

INLINE int block_size(ptrdiff_t start, ptrdiff_t end) { return end - start < BLOCK ? end - start : BLOCK; }

INLINE Entries block_at(const Term *term, ptrdiff_t start) {
    return skip((Entries){term->high, term->low}, start * term->n_columns);
}

#if SINGLE
/* Fills `sd` with each row's SD of η, which is the norm of x @ root. The root is triangular, so each four of its
 * columns meet only the leading features. `eta` is scratch. */
static void predictor_sds(Entries tiles, int size, ptrdiff_t n_columns, const float *root, float *eta, float *sd) {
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

/* Adds the means, under `normal`, of the rows' gradient and Hessian. A row's η is Gaussian too, so each mean is a
 * quadrature in one dimension. With miss = σ(−sign · η), the chance of the other response,
 *
 *     gradient = X' (−sign · weight · E[miss])        hessian = X' diag(weight · E[miss (1 − miss)]) X
 *
 * `gradient` is [column][chain], with every chain alike. `hessian` is laid out as a Normal's root is, but each four of
 * its columns get only the rows from their first one down. */
void PER_ISA(logit_expectations)(const Term *term, ptrdiff_t begin, ptrdiff_t end, const Normal *normal,
                                 double *gradient, double *hessian) {
    const ptrdiff_t n_columns = term->n_columns;
    _Alignas(vec) float eta[CHAINS * BLOCK], sd[BLOCK] = {0}, curvature[BLOCK];
    for (ptrdiff_t start = begin; start < end; start += BLOCK) {
        const int size = block_size(start, end);
        const Entries tiles = block_at(term, start);
        const float *sign = (const float *)term->in_float.label + start;
        const float *weight = (const float *)term->in_float.weight + start;
        if (normal->n_nodes > 1) predictor_sds(tiles, size, n_columns, normal->root, eta, sd);
        forward(1, tiles, (const float *)term->in_float.offset + start, size, n_columns, n_columns, normal->mean, eta);
        EACH_VECTOR {
            vec margin = load(sign + i) * load(eta + i);
            vec mean_miss = splat(0), mean_curvature = splat(0);
            for (int k = 0; k < normal->n_nodes; k++) {
                vec odds = vexp(vmin(splat(EXP_LIMIT), margin + normal->nodes[k] * load(sd + i)));
                vec miss = 1 / (1 + odds);
                mean_miss += normal->weights[k] * miss;
                mean_curvature += normal->weights[k] * miss * (odds * miss);
            }
            store(curvature + i, load(weight + i) * mean_curvature);
            EACH_CHAIN store(eta + c * BLOCK + i, -load(sign + i) * load(weight + i) * mean_miss);
        }
        backward(tiles, size, n_columns, 0, eta, gradient);
        /* Four columns of the Hessian are X' times those columns of X, scaled by the curvature. Past the last column,
         * column j fills the place, and the caller drops that result. */
        for (ptrdiff_t j = 0; j < n_columns; j += CHAINS) {
            EACH_CHAIN EACH_VECTOR {
                const ptrdiff_t at = (i / TILE * n_columns + (j + c < n_columns ? j + c : j)) * TILE + i % TILE;
                store(eta + c * BLOCK + i, load(curvature + i) * load(tiles.high + at));
            }
            backward(tiles, size, n_columns, j, eta, hessian + j * n_columns);
        }
    }
}

/* A row's series has ORDERS even coefficients, then ORDERS odd ones, and at BOUND the one that bounds the rest. */
enum { ORDERS = 5, BOUND = 2 * ORDERS };

/* Gives the coefficients of a row's loss at η + b as a series in b: of b², b⁴, … b¹⁰, then of b³, b⁵, … b¹¹, and last
 * that of b¹² in a bound on the rest. The caller has the constant and linear terms from the exact energy and gradient.
 *
 * The loss's second derivative is v = σ(η) σ(−η), for either response. Since dv / dη = v · tanh(−η / 2), and that tanh
 * squared is 1 − 4v, every later one is v times a polynomial in v, and the odd ones have the tanh as a factor too. The
 * tables hold those polynomials, lowest power first.
 *
 * The loss is singular at η + b = ±iπ, ±3iπ, …, so for any real b the rest of the series is under b¹² / 6π (η² +
 * π²)^5.5, times a factor for the farther poles. */
INLINE void taylor_terms(vec eta, vec weight, vec terms[BOUND + 1]) {
    static const double even[ORDERS][ORDERS] = {
        {1}, {1, -6}, {1, -30, 120}, {1, -126, 1680, -5040}, {1, -510, 17640, -151200, 362880}};
    static const double odd[ORDERS][ORDERS] = {
        {1}, {1, -12}, {1, -60, 360}, {1, -252, 5040, -20160}, {1, -1020, 52920, -604800, 1814400}};
    vec size = vmin(splat(40), vabs(eta));
    vec tail = close_exp(-size);
    vec likelier = 1 / (1 + tail); /* σ(|η|) */
    vec v = tail * likelier * likelier;
    vec odd_factor = choose(eta > 0, tail - 1, 1 - tail) * likelier; /* tanh(−η / 2) */
    double factorial = 1; /* of each order in turn: 2!, 3!, 4!, … */
    UNROLLED(int k = 0; k < ORDERS; k++) {
        terms[k] = weight * v * polynomial(v, even[k], ORDERS) * (real)(1 / (factorial *= 2 * k + 2));
        terms[ORDERS + k] =
            weight * v * odd_factor * polynomial(v, odd[k], ORDERS) * (real)(1 / (factorial *= 2 * k + 3));
    }
    vec square = size * size + (real)(PI * PI), fourth = square * square;
    terms[BOUND] = weight * (1.02f + size / 20) / ((real)(6 * PI) * fourth * fourth * square * vsqrt(square));
}

/* terms[0] + terms[1] · square + …, by Horner's rule. */
INLINE vec series(const vec terms[ORDERS], vec square) {
    vec sum = terms[ORDERS - 1];
    UNROLLED(int k = ORDERS - 2; k >= 0; k--) sum = sum * square + terms[k];
    return sum;
}

/* Running sums over rows, for four proposals. Even and odd powers are kept apart, since even + odd is then the series
 * at b and even − odd that at −b. `rest` bounds the error of both. */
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

/* Adds each proposal's three sums to `totals`, [group][even, odd or rest][proposal of the four]. `centre` is each row's
 * η at the centre, and `steps` is [group][column][proposal of the four], so that b = X @ step. A block's coefficients
 * are computed once, and serve every proposal. */
void PER_ISA(logit_series)(const Term *term, ptrdiff_t begin, ptrdiff_t end, const float *centre, ptrdiff_t n_groups,
                           const float *steps, double *totals) {
    const ptrdiff_t n_columns = term->n_columns;
    _Alignas(vec) float gaps[CHAINS * BLOCK];
    vec terms[BLOCK / LANES][BOUND + 1];
    for (ptrdiff_t start = begin; start < end; start += BLOCK) {
        const int size = block_size(start, end);
        const float *weight = (const float *)term->in_float.weight + start;
        EACH_VECTOR taylor_terms(load(centre + start + i), load(weight + i), terms[i / LANES]);
        for (ptrdiff_t group = 0; group < n_groups; group++) {
            const float *own_steps = steps + group * n_columns * CHAINS;
            forward(1, block_at(term, start), NULL, size, n_columns, n_columns, own_steps, gaps);
            SeriesSums sums = {0};
            EACH_VECTOR EACH_CHAIN add_terms(&sums, c, terms[i / LANES], load(gaps + c * BLOCK + i));
            add_to_totals(&sums, totals + 3 * CHAINS * group);
        }
    }
}

/* The same for the frames of `_sampling/frames.py`, four at a time, with `totals` as [frame][even, odd or
 * rest][member]. Each quarter of the columns gives its part of b, and the members of a frame add those parts with the
 * signs of a Hadamard matrix. So one product with the rows serves four proposals. */
void PER_ISA(logit_frames)(const Term *term, ptrdiff_t begin, ptrdiff_t end, const float *centre, const Frames *frames,
                           double *totals) {
    const ptrdiff_t n_columns = term->n_columns;
    /* This is [quarter][frame][row] after the products, and is overwritten by b, as [member][frame][row]. */
    _Alignas(vec) float parts[4][OUTPUT_STRIDE];
    vec terms[BLOCK / LANES][BOUND + 1];
    for (ptrdiff_t start = begin; start < end; start += BLOCK) {
        const int size = block_size(start, end);
        const float *weight = (const float *)term->in_float.weight + start;
        const Entries tiles = skip((Entries){frames->tiles, frames->tiles}, (start - begin) * n_columns);
        EACH_VECTOR taylor_terms(load(centre + start + i), load(weight + i), terms[i / LANES]);
        for (ptrdiff_t group = 0; group < frames->n_groups; group++) {
            for (int quarter = 0; quarter < 4; quarter++) {
                const ptrdiff_t first = n_columns * quarter / 4;
                const ptrdiff_t width = n_columns * (quarter + 1) / 4 - first;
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
/* Fills `out`, [row], with η = offset + X @ coef for the first chain of `coef`, [column][chain]. The sums are in double
 * precision, and only the result is rounded. */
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
