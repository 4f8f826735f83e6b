/* The log likelihood of a psychometric curve, Σ k log P + (n − k) log(1 − P) over cells with k successes in n trials.
 * curves.h defines P. Binomial coefficients are left out.
 *
 * `curve_at` takes one curve, with the cells as lanes, for finding its mode (models/psychometric.pyx) or sampling it
 * (models/curves.pyx). `curve_grid` takes a grid of curves as lanes, for integrating over them
 * (models/psychometric.pyx). */
#include "kernels.h"
#include "lapses.h"

enum { CHUNK = 64 }; /* cells whose F is kept while every set of rates uses it */

#define TINY 1e-300 /* keeps logarithms finite, and arithmetic clear of the slow subnormal range */

/* F = 1 − exp(−h), where h = exp(z). For a small h the subtraction would cancel, so F comes from its Taylor series. */
INLINE Shares gumbel_shares(vec z) {
    static const double one_less_exp[] = {1, -1. / 2, 1. / 6, -1. / 24, 1. / 120, -1. / 720}; /* F / h */
    vec hazard = vexp(vmin(splat(6.5), z));
    vec above = vexp(-hazard);
    return (Shares){above, choose(hazard < 0.01, hazard * polynomial(hazard, one_less_exp, 6), 1 - above)};
}

/* 1 − F(z) and F(z). The normal's tail would underflow beyond 37. */
INLINE Shares shape_shares(CurveShape shape, vec z) {
    if (shape == SHAPE_normal) return probit_shares(vmax(splat(-37), vmin(splat(37), z)));
    return shape == SHAPE_logistic ? logit_shares(z) : gumbel_shares(z);
}

/* The probabilities of a failure and of a success. */
INLINE Shares with_rates(const Rates *rates, Shares f) {
    return (Shares){vmax(splat(TINY), WITH_LAPSES(rates->other_floor, rates->scale, f.negative)),
                    vmax(splat(TINY), WITH_LAPSES(rates->floor, rates->scale, f.positive))};
}

/* Stirling's series for log Γ(x + 4), less its constant and its linear term. The error is under 4e-8. */
INLINE vec stirling(vec x) {
    static const double series[] = {1. / 12, -1. / 360, 1. / 1260};
    vec inverse = 1 / (x + 4);
    return (x + 3.5) * vlog(x + 4) + inverse * polynomial(inverse * inverse, series, 3);
}

/* The logarithm of a (a + 1) … (a + k − 1), which is log Γ(a + k) − log Γ(a), for a whole k. */
INLINE vec log_rising(vec a, double k) {
    vec product = a;
    vec b = a + k;
    if (k == 0) return splat(0);
    if (k <= 12) { /* a is under 1e8, so the product cannot overflow */
        for (int i = 1; i < k; i++) product *= a + (double)i;
        return vlog(vmax(splat(TINY), product));
    }
    /* Stirling's series is poor near zero, so it is taken at x + 4, and Γ(x) = Γ(x + 4) / (x (x + 1) (x + 2) (x + 3)).
     * The linear terms that `stirling` leaves out differ by −k. */
    vec shifts = a * (a + 1) * (a + 2) * (a + 3) / (b * (b + 1) * (b + 2) * (b + 3));
    return stirling(b) - stirling(a) - k + vlog(vmax(splat(TINY), shifts));
}

INLINE vec binomial(Shares p, vec n, vec k) { return k * vlog(p.positive) + (n - k) * vlog(p.negative); }

/* With concentration c, the likelihood is rising(cP, k) · rising(c (1 − P), n − k) / rising(c, n). This leaves out the
 * denominator, which does not depend on the curve. */
INLINE vec beta_binomial(Shares p, double n, double k, double concentration) {
    return log_rising(concentration * p.positive, k) + log_rising(concentration * p.negative, n - k);
}

/* Like `load`, but reads at most `count` values, and gives zeros for the rest. */
INLINE vec load_some(const double *from, ptrdiff_t count) {
    if (count >= LANES) return load(from);
    vec x = splat(0);
    UNROLLED(int k = 0; k < LANES - 1; k++) x[k] = k < count ? from[k] : 0;
    return x;
}

/* Gives the binomial log likelihood at each cell's `z`, and fills `below` with F and `above` with 1 − F. Those three
 * arrays are [cell], padded to whole vectors. The concentration is ignored. */
double PER_ISA(curve_at)(const Cells *cells, const Rates *rates, const double *z, double *below, double *above) {
    vec sum = splat(0);
    for (ptrdiff_t i = 0, left = cells->n_cells; left > 0; i += LANES, left -= LANES) {
        Shares f = shape_shares(cells->shape, load(z + i));
        store(below + i, f.positive);
        store(above + i, f.negative);
        sum +=
            binomial(with_rates(rates, f), load_some(cells->trials + i, left), load_some(cells->successes + i, left));
    }
    return sum_lanes(sum);
}

/* The log likelihood of `size` cells, for a vector of curves whose F at each cell is in `f`.
 *
 * Single trials, as staircases give, share a logarithm for as long as their product is sure not to underflow. No
 * probability is under the lesser floor, so a product of `longest` of them is at least 1e-300. */
INLINE vec chunk_likelihood(const double *n, const double *k, int size, const Shares *f, const Rates *rates) {
    const double least = fmin(rates->floor, rates->other_floor);
    const int longest = least > 1e-4 ? CHUNK : least > 1e-18 ? 16 : 1;
    vec sum = splat(0), product = splat(1);
    int run = 0;
    for (int i = 0; i < size; i++) {
        Shares p = with_rates(rates, f[i]);
        if (n[i] == 1 && (k[i] == 0 || k[i] == 1)) { /* down-weighted counts need not be whole */
            product *= k[i] ? p.positive : p.negative;
            if (++run == longest) {
                sum += vlog(product);
                product = splat(1);
                run = 0;
            }
        } else if (rates->concentration) {
            sum += beta_binomial(p, n[i], k[i], rates->concentration);
        } else {
            sum += binomial(p, splat(n[i]), splat(k[i]));
        }
    }
    return run ? sum + vlog(product) : sum;
}

/* Multiplies a grid's prior weights by the likelihood, for each of `n_rates` sets of rates.
 *
 * Point j of the grid is the curve with z = offset[j] + slope[j] · x, where `x` is each cell's stimulus, and there are
 * whole vectors of points. `mass` is [rates][point]. It comes with log weights, and leaves with weight times
 * likelihood, as shares of each row's total. `log_total`, [rates], gets the logarithms of those totals. */
void PER_ISA(curve_grid)(const Cells *cells, const double *x, ptrdiff_t n_points, const double *offset,
                         const double *slope, ptrdiff_t n_rates, const Rates *rates, double *mass, double *log_total) {
    Shares f[CHUNK];
    for (ptrdiff_t j = 0; j < n_points; j += LANES) {
        for (ptrdiff_t first = 0; first < cells->n_cells; first += CHUNK) {
            const int size = cells->n_cells - first < CHUNK ? cells->n_cells - first : CHUNK;
            for (int i = 0; i < size; i++)
                f[i] = shape_shares(cells->shape, load(offset + j) + load(slope + j) * x[first + i]);
            for (ptrdiff_t r = 0; r < n_rates; r++) {
                double *at = mass + r * n_points + j;
                store(at,
                      load(at) + chunk_likelihood(cells->trials + first, cells->successes + first, size, f, rates + r));
            }
        }
    }
    /* Each row is normalised as by softmax, with its largest value subtracted so that nothing overflows. */
    for (ptrdiff_t r = 0; r < n_rates; r++, mass += n_points) {
        vec tops = load(mass), total = splat(0);
        double top = -INFINITY;
        for (ptrdiff_t j = LANES; j < n_points; j += LANES) tops = vmax(tops, load(mass + j));
        for (int k = 0; k < LANES; k++) top = fmax(top, tops[k]);
        for (ptrdiff_t j = 0; j < n_points; j += LANES) {
            store(mass + j, vexp(vmax(splat(-200), load(mass + j) - top)));
            total += load(mass + j);
        }
        const double inverse = 1 / sum_lanes(total);
        for (ptrdiff_t j = 0; j < n_points; j += LANES) store(mass + j, load(mass + j) * inverse);
        log_total[r] = top - log(inverse);
        /* This is the denominator that `beta_binomial` left out. */
        for (ptrdiff_t i = 0; rates[r].concentration && i < cells->n_cells; i++)
            if (cells->trials[i] > 1) log_total[r] -= log_rising(splat(rates[r].concentration), cells->trials[i])[0];
    }
}
