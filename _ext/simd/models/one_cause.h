/* The chance that an observer takes two cues to have one cause, when (t, x₂) is any Gaussian. */
#pragma once

#include "models/sensing.h"

enum { MOST_POINTS = 512 };

/* The mean, and the effect of two independent standard normals on each. */
typedef struct {
    double t, x2, t_by[2], x2_by[2];
} Cloud;

/* L = level + Σ (2 slope z + bend z²) over two standard normals. The bends differ in sign; the second is larger. */
typedef struct {
    double level, slope[2], bend[2];
} Saddle;

static inline Saddle saddle_of(const Observer *o, const Cloud *c) {
    double to_u = sqrt(0.5 / o->v2), to_v = sqrt(0.5 / o->ve);
    double u0 = c->x2 * to_u, v0 = (c->x2 - c->t) * to_v, u[2], v[2];
    for (int j = 0; j < 2; j++) u[j] = c->x2_by[j] * to_u, v[j] = (c->x2_by[j] - c->t_by[j]) * to_v;
    double a = u[0] * u[0] - v[0] * v[0], d = u[1] * u[1] - v[1] * v[1], b = u[0] * u[1] - v[0] * v[1];
    double cross = u[0] * v[1] - u[1] * v[0], large = 0.5 * (a + d) + copysign(norm(0.5 * (a - d), b), a + d);
    int by_first = fabs(large - d) > fabs(large - a);
    double x = by_first ? large - d : b, y = by_first ? b : large - a, size = norm(x, y);
    double p = (u0 * u[0] - v0 * v[0]) / size, q = (u0 * u[1] - v0 * v[1]) / size;
    return (Saddle){o->odds + u0 * u0 - v0 * v0, {x * q - y * p, x * p + y * q}, {-cross * cross / large, large}};
}

/* How far one axis can move L within reach, down and up. */
static inline void swing(const Saddle *s, int axis, double *down, double *up) {
    double slope = s->slope[axis], bend = s->bend[axis], z = greater(-REACH, lesser(REACH, -slope / bend));
    double at_vertex = (2 * slope + bend * z) * z, at_edge = copysign(2 * slope * REACH, bend) + bend * REACH * REACH;
    *down += lesser(at_vertex, at_edge), *up += greater(at_vertex, at_edge);
}

/* Given the first normal z, L has one sign where the second is within √(a z² + 2 b z + c) of −centre. */
typedef struct {
    double a, b, c, centre;
} Band;

INLINE vec within(const Band *band, vec z) {
    vec half = vsqrt(vmax(splat(0), (band->a * z + 2 * band->b) * z + band->c));
    return bell(z) * (probit_shares(half - band->centre).positive - probit_shares(-half - band->centre).positive);
}

/* From `root` outward, in s = √|z − root|, which smooths the band's blunt end. */
static inline double beyond_root(const Band *band, double root, double side, int n_panels) {
    if (side * root >= REACH) return 0;
    double anchor = greater(-3 * REACH, side * root), from = sqrt(greater(0, -REACH - anchor));
    double width = (sqrt(REACH - anchor) - from) / n_panels;
    vec sum = splat(0);
    for (int panel = 0; panel < n_panels; panel++)
        for (int v = 0; v < VECTORS; v++) {
            vec s = from + width * ((double)panel + load(NODE + v * LANES));
            sum += load(WEIGHT + v * LANES) * s * within(band, side * (anchor + s * s));
        }
    return 2 * width * sum_lanes(sum);
}

static inline double chance_positive(const Saddle *s, int exact) {
    double centre = s->slope[1] / s->bend[1], roots[2], inside;
    Band band = {-s->bend[0] / s->bend[1], -s->slope[0] / s->bend[1], centre * centre - s->level / s->bend[1],
                 fabs(centre)};
    int is_smooth;
    if (quadratic_roots(band.a, band.b, band.c, roots)) {
        is_smooth = roots[1] < -2 * REACH || roots[0] > 2 * REACH;
    } else {
        roots[0] = roots[1] = -band.b / band.a;
        is_smooth = band.c > 9 * band.a + band.b * band.b / band.a || fabs(roots[0]) > 1.5 * REACH;
    }
    if (is_smooth) {
        vec sum = splat(0);
        for (int j = 0; j < 16; j += LANES) sum += within(&band, 0.75 * (lane_numbers() + (j - 7.5)));
        inside = 0.75 * sum_lanes(sum);
    } else {
        inside = beyond_root(&band, roots[0], -1, exact ? 6 : 3) + beyond_root(&band, roots[1], 1, exact ? 6 : 3);
    }
    return greater(0, lesser(1, s->bend[1] < 0 ? inside : 1 - inside));
}

/* A trapezoid rule along one axis, whose step follows the distance to the poles of expit(L). It has whole vectors. */
static inline int lay_axis(const Saddle *s, int axis, int exact, double *weight, double *odds_against) {
    double steepest = 2 * (fabs(s->slope[axis]) + 2.5 * fabs(s->bend[axis])), reach = exact ? 6 : 4.5;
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

/* exp(−L) is a product over the axes, so a node costs one division. */
static inline double mean_posterior(const Saddle *s, int exact) {
    double weight[2][MOST_POINTS], against[2][MOST_POINTS];
    int n_outer = lay_axis(s, 0, exact, weight[0], against[0]), n_inner = lay_axis(s, 1, exact, weight[1], against[1]);
    vec sum = splat(0), total = splat(0);
    for (int j = 0; j < n_inner; j += LANES) {
        vec row = splat(0), inner = load(against[1] + j);
        double mass = 0;
        for (int i = 0; i < n_outer; i++) row += weight[0][i] / (1 + against[0][i] * inner), mass += weight[0][i];
        sum += load(weight[1] + j) * row, total += load(weight[1] + j) * mass;
    }
    return sum_lanes(sum) / sum_lanes(total);
}

static inline double one_cause(const Observer *o, const Cloud *c, int exact) {
    if (o->strategy < AVERAGING) return o->strategy == FUSION;
    if (o->strategy == CRITERION) {
        double gap = fabs(c->t / o->k - c->x2),
               sd = norm(c->t_by[0] / o->k - c->x2_by[0], c->t_by[1] / o->k - c->x2_by[1]);
        return normal_cdf((o->traits.rule - gap) / sd) - normal_cdf((-o->traits.rule - gap) / sd);
    }
    Saddle s = saddle_of(o, c);
    double lowest = s.level, highest = s.level, certain = o->strategy == MATCHING ? 23 : 0;
    for (int axis = 0; axis < 2; axis++) swing(&s, axis, &lowest, &highest);
    if (lowest > certain || highest < -certain) return lowest > certain;
    return o->strategy == MATCHING ? mean_posterior(&s, exact) : chance_positive(&s, exact);
}
