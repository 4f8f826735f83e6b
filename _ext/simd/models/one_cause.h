/* The chance that an observer takes two cues to have one cause, when (t, x₂) is any Gaussian. sensing.h has the
 * notation, and observer_settings.c calls `one_cause`, at the end of this file.
 *
 * L is a difference of two squares, so its surface is a saddle. In suitable standard normals z₀ and z₁ it is a sum of
 * one quadratic in each. P(L > 0) is then a single integral, and the mean of expit(L) is a cheap double one. */
#pragma once

#include "models/sensing.h"

enum { MOST_POINTS = 512 }; /* along one axis of the double integral */

/* A Gaussian over (t, x₂), written with two independent standard normals z: it is (t + t_by · z, x2 + x2_by · z). */
typedef struct {
    double t, x2, t_by[2], x2_by[2];
} JointGaussian;

/* L = level + Σ (2 slope z + bend z²), over two standard normals z. The bends differ in sign, and the second is larger
 * in size. */
typedef struct {
    double level, slope[2], bend[2];
} Saddle;

/* L = odds + u² − v², where u = x₂ / √(2V₂) and v = e / √(2Vₑ) are linear in z. The matrix of its quadratic part in z
 * is [[a, b], [b, d]], whose determinant is −cross². Rotating z to that matrix's eigenvectors leaves it standard
 * normal, and removes the term in z₀ z₁. The bends are the eigenvalues. */
static inline Saddle saddle_of(const Observer *o, const JointGaussian *c) {
    double to_u = sqrt(0.5 / o->v2), to_v = sqrt(0.5 / o->ve);
    double u0 = c->x2 * to_u, v0 = (c->x2 - c->t) * to_v; /* at z = 0 */
    double u[2], v[2];                                    /* their slopes by z */
    for (int j = 0; j < 2; j++) {
        u[j] = c->x2_by[j] * to_u;
        v[j] = (c->x2_by[j] - c->t_by[j]) * to_v;
    }
    double a = u[0] * u[0] - v[0] * v[0];
    double d = u[1] * u[1] - v[1] * v[1];
    double b = u[0] * u[1] - v[0] * v[1];
    double cross = u[0] * v[1] - u[1] * v[0];
    /* The eigenvalue of larger size has no cancellation, and the other follows from the determinant. */
    double large = 0.5 * (a + d) + copysign(norm(0.5 * (a - d), b), a + d);
    /* Its eigenvector (x, y) can be read from either row of the matrix, and the longer version is the more accurate. */
    int by_first = fabs(large - d) > fabs(large - a);
    double x = by_first ? large - d : b;
    double y = by_first ? b : large - a;
    double size = norm(x, y);
    /* (p, q) is half of L's linear part, over that length. It is projected on (−y, x) and on (x, y). */
    double p = (u0 * u[0] - v0 * v[0]) / size;
    double q = (u0 * u[1] - v0 * v[1]) / size;
    return (Saddle){o->odds + u0 * u0 - v0 * v0, {x * q - y * p, x * p + y * q}, {-cross * cross / large, large}};
}

/* Adds to `down` and `up` the least and the most that one axis can add to L while |z| ≤ REACH. A parabola has one
 * extreme at its vertex, or as near as z can get, and the other at the farther edge. */
static inline void widen_range(const Saddle *s, int axis, double *down, double *up) {
    double slope = s->slope[axis], bend = s->bend[axis];
    double z = greater(-REACH, lesser(REACH, -slope / bend));
    double at_vertex = (2 * slope + bend * z) * z;
    double at_edge = copysign(2 * slope * REACH, bend) + bend * REACH * REACH;
    *down += lesser(at_vertex, at_edge);
    *up += greater(at_vertex, at_edge);
}

/* Completing the square in z₁ gives L / bend[1] = (z₁ + centre)² − (a z₀² + 2 b z₀ + c). So given z₀, L has the sign
 * opposite to bend[1] in a band: where z₁ is within √(a z₀² + 2 b z₀ + c) of −centre. Since a ≥ 0, the band is missing
 * only between that quadratic's roots. */
typedef struct {
    double a, b, c, centre;
} Band;

/* The density of z₀ = z, times the chance that z₁ is then in the band. */
INLINE vec band_integrand(const Band *band, vec z) {
    vec half = vsqrt(vmax(splat(0), (band->a * z + 2 * band->b) * z + band->c));
    return bell(z) * (probit_shares(half - band->centre).positive - probit_shares(-half - band->centre).positive);
}

/* The band's probability from `root` outward, to the left if `side` is −1 and to the right if it is 1. The band opens
 * there like a square root, which Gauss–Legendre integrates badly. In s = √|z − root| it is smooth, and dz = 2s ds. */
static inline double beyond_root(const Band *band, double root, double side, int n_panels) {
    if (side * root >= REACH) return 0;
    double anchor = greater(-3 * REACH, side * root);
    double from = sqrt(greater(0, -REACH - anchor));
    double width = (sqrt(REACH - anchor) - from) / n_panels;
    vec sum = splat(0);
    for (int panel = 0; panel < n_panels; panel++)
        for (int v = 0; v < VECTORS; v++) {
            vec s = from + width * ((double)panel + load(NODE + v * LANES));
            sum += load(WEIGHT + v * LANES) * s * band_integrand(band, side * (anchor + s * s));
        }
    return 2 * width * sum_lanes(sum);
}

/* P(L > 0). If the band's roots are far away, on the real line or off it, the integrand is smooth, and a trapezoid rule
 * of 16 nodes is enough. Otherwise each side is integrated outward from its root, or from the band's narrowest
 * place. */
static inline double chance_positive(const Saddle *s, int exact) {
    double centre = s->slope[1] / s->bend[1];
    double roots[2], inside;
    Band band = {-s->bend[0] / s->bend[1], -s->slope[0] / s->bend[1], centre * centre - s->level / s->bend[1],
                 fabs(centre)};
    int is_smooth;
    if (quadratic_roots(band.a, band.b, band.c, roots)) {
        is_smooth = roots[1] < -2 * REACH || roots[0] > 2 * REACH;
    } else {
        roots[0] = roots[1] = -band.b / band.a;
        /* The first test is whether the complex roots are more than 3 from the real line. */
        is_smooth = band.c > 9 * band.a + band.b * band.b / band.a || fabs(roots[0]) > 1.5 * REACH;
    }
    if (is_smooth) {
        vec sum = splat(0);
        for (int j = 0; j < 16; j += LANES) sum += band_integrand(&band, 0.75 * (lane_numbers() + (j - 7.5)));
        inside = 0.75 * sum_lanes(sum);
    } else {
        inside = beyond_root(&band, roots[0], -1, exact ? 6 : 3) + beyond_root(&band, roots[1], 1, exact ? 6 : 3);
    }
    return greater(0, lesser(1, s->bend[1] < 0 ? inside : 1 - inside));
}

/* Lays a trapezoid rule along one axis, and gives its number of nodes, in whole vectors. Each node gets its `weight`,
 * and its factor of exp(−L) in `odds_against`, with half of the level. The clamp keeps a product of two factors finite.
 *
 * expit(L) has poles at L = ±iπ. The steeper L is, the nearer they are in z, and the finer the step has to be. */
static inline int lay_nodes(const Saddle *s, int axis, int exact, double *weight, double *odds_against) {
    double steepest = 2 * (fabs(s->slope[axis]) + 2.5 * fabs(s->bend[axis])); /* |dL / dz|, within 2.5 SDs */
    double reach = exact ? 6 : 4.5;
    double step = greater(2 * reach / MOST_POINTS, (exact ? 1 : 1.6) / norm(1.1, steepest / 1.6));
    int n = (int)lesser(MOST_POINTS / MOST_DOUBLES, ceil(2 * reach / step / MOST_DOUBLES)) * MOST_DOUBLES;
    for (int j = 0; j < n; j += LANES) {
        vec z = step * (lane_numbers() + (j - 0.5 * (n - 1)));
        store(weight + j, step * bell(z));
        vec part = 0.5 * s->level + (2 * s->slope[axis] + s->bend[axis] * z) * z;
        store(odds_against + j, vexp(vmin(splat(340), vmax(splat(-340), -part))));
    }
    return n;
}

/* The mean of expit(L) = 1 / (1 + exp(−L)), over the grid of both axes' nodes. exp(−L) is a product over the axes, so a
 * node costs one division. The weights are normalised, since the rule leaves out the tails. */
static inline double mean_posterior(const Saddle *s, int exact) {
    double weight[2][MOST_POINTS], against[2][MOST_POINTS];
    int n_outer = lay_nodes(s, 0, exact, weight[0], against[0]);
    int n_inner = lay_nodes(s, 1, exact, weight[1], against[1]);
    vec sum = splat(0), total = splat(0);
    for (int j = 0; j < n_inner; j += LANES) {
        vec row = splat(0);
        vec inner = load(against[1] + j);
        double mass = 0;
        for (int i = 0; i < n_outer; i++) {
            row += weight[0][i] / (1 + against[0][i] * inner);
            mass += weight[0][i];
        }
        sum += load(weight[1] + j) * row;
        total += load(weight[1] + j) * mass;
    }
    return sum_lanes(sum) / sum_lanes(total);
}

/* The chance that the observer judges there to be one cause, when (t, x₂) has the distribution `c`. It is P(|x₁ − x₂| <
 * rule) for CRITERION, the mean of expit(L) for MATCHING, and P(L > 0) for AVERAGING and SELECTION. */
static inline double one_cause(const Observer *o, const JointGaussian *c, int exact) {
    if (o->strategy < AVERAGING) return o->strategy == FUSION;
    if (o->strategy == CRITERION) {
        /* x₁ − x₂ = t / k − x₂ is Gaussian. */
        double gap = fabs(c->t / o->k - c->x2);
        double sd = norm(c->t_by[0] / o->k - c->x2_by[0], c->t_by[1] / o->k - c->x2_by[1]);
        return normal_cdf((o->traits.rule - gap) / sd) - normal_cdf((-o->traits.rule - gap) / sd);
    }
    Saddle s = saddle_of(o, c);
    /* No integral is needed if the answer is the same everywhere within reach. expit(−23) is 1e-10. */
    double lowest = s.level, highest = s.level;
    double certain = o->strategy == MATCHING ? 23 : 0;
    for (int axis = 0; axis < 2; axis++) widen_range(&s, axis, &lowest, &highest);
    if (lowest > certain || highest < -certain) return lowest > certain;
    return o->strategy == MATCHING ? mean_posterior(&s, exact) : chance_positive(&s, exact);
}
