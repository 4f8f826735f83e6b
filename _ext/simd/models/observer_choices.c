/* The chance that an observer's estimate is above zero, before lapses, for each pair of stimuli. models/observers.pyx
 * calls `observer_choices`, at the end of this file, and sensing.h has the model and the notation.
 *
 * Measured from the prior's mean, the choice changes at `zero`. At a given x₂ every strategy's estimate rises with t.
 * In the plane of (x₂, t), two lines through (zero, zero) divide the choices:
 *
 *     segregation    t = zero
 *     fusion         t = zero − (x₂ − zero) g / (1 − g)
 *
 * The two strategies disagree only in the wedge between those lines. So the chance is segregation's, plus an integral
 * over x₂ of the wedge's part in which the observer chooses as fusion would. That "fused part" counts positively where
 * x₂ > zero, and negatively on the other side. It is the same for all stimuli, so they share its nodes.
 *
 * At one x₂, `side` is the sign of x₂ − zero and `gap` is its size. Across the wedge, |e| runs from gap, on
 * segregation's line, to gap / (1 − g), on fusion's. The range of x₂ is cut into panels, each with a Gauss–Legendre
 * rule. */
#include "models/sensing.h"

/* TO_UPPER_END · values is the polynomial through the values at a panel's nodes, taken at the panel's upper end.
 * Reversed, these weights give its lower end. */
static const double TO_UPPER_END[NODES] = {
    -0.032020422845832466, 0.11217721020871663, -0.22087136670443933, 0.35373041810644246,
    -0.5126556338013692, 0.7101568903172434, -0.9912041583117182, 1.580687063030956};

enum { DEEPEST = 40 };      /* halvings of a panel */
enum { MOST_STRIPS = 400 }; /* across one panel, for MATCHING */

typedef struct {
    Observer o;
    const Stimuli *stimuli;
    const Sensed *sensed;       /* [stimulus] */
    const double *alone;        /* each stimulus's chance under segregation */
    double zero;                /* where the choice changes */
    double lowest_t, highest_t; /* the range of t that any stimulus reaches */
    double widest;              /* the most SDs that one rule of eight nodes may span */
    double tolerance;           /* for `is_rough` */
    double *out;                /* [stimulus]: the chances, which each panel adds to */
} Wedge;

typedef struct {
    double from, to;                 /* in x₂ */
    vec x2[VECTORS];                 /* the nodes */
    vec near[VECTORS], far[VECTORS]; /* the ends of the fused part at each, in t. `near` is the nearer to zero */
} Panel;

/* The |e| at which the averaged estimate is zero: the root of |e| (1 − g w) = gap, which rises with |e|. `odds` is L at
 * e = 0.
 *
 * Since 0 ≤ w ≤ 1, the root lies between gap and gap / (1 − g). Past √(2 Vₑ odds), w is under ½, so a root there is
 * under 2 gap. Newton's method runs within that bracket, and bisects it when a step would leave it or shrinks too
 * slowly. */
static vec averaged_root(const Observer *o, vec gap, vec odds) {
    vec low = gap;
    vec high = vmin(gap / o->rest, vmax(2 * gap, vsqrt(2 * o->ve * vmax(splat(0), odds))));
    vec e = 0.5 * (low + high);
    vec last = high - low; /* the size of the last move */
    double settled = 1e-11 * o->k * o->traits.sd[0];
    for (int step = 0; step < 100; step++) {
        Shares w = logit_shares(odds - e * e * (0.5 / o->ve));
        vec kept = o->rest + o->g * w.negative; /* 1 − g w, without cancellation */
        vec miss = e * kept - gap;
        low = choose(miss < 0, e, low);
        high = choose(miss < 0, high, e);
        vec newton = miss / (kept + (o->g / o->ve) * e * e * w.negative * w.positive);
        bits is_safe = (bits)(e - newton >= low) & (bits)(e - newton <= high) & (bits)(vabs(newton) <= 0.7 * last);
        vec move = choose(is_safe | (bits)(vabs(newton) < settled + 1e-14 * e), newton, e - 0.5 * (low + high));
        e -= move;
        last = vabs(move);
        if (largest(last - 1e-14 * e) < settled) break;
    }
    return e;
}

/* Gives the ends of the fused part at each x₂. They are found as a range of |e|, `from` to `to`, which is then cut to
 * the wedge and turned into t.
 *
 * MATCHING has no sharp ends. It gets two smooth curves that follow its steep parts, for sizing the panels. */
static void find_ends(const Wedge *wedge, double side, vec x2, vec *near, vec *far) {
    const Observer *o = &wedge->o;
    vec gap = vabs(x2 - wedge->zero);
    vec odds = o->odds + x2 * x2 * (0.5 / o->v2);
    vec from = gap, to;
    if (o->strategy == CRITERION) {
        /* |x₁ − x₂| < rule where e is within k · rule of (1 − k) x₂. */
        vec middle = side * (1 - o->k) * x2;
        from = middle - o->k * o->traits.rule;
        to = middle + o->k * o->traits.rule;
    } else if (o->strategy == SELECTION) {
        to = vsqrt(2 * o->ve * vmax(splat(0), odds)); /* where L = 0 */
    } else {
        to = averaged_root(o, gap, odds);
        if (o->strategy == MATCHING) from = to, to = averaged_root(o, gap, odds + 6);
    }
    vec depth = gap * (o->g / o->rest); /* the wedge's extent in t */
    *near = wedge->zero - side * vmin(depth, vmax(splat(0), from - gap));
    *far = wedge->zero - side * vmin(depth, vmax(splat(0), to - gap));
}

/* Whether a Gaussian reaches into a range. */
static inline int touches(double mean, double sd, double from, double to) {
    return from < mean + REACH * sd && to > mean - REACH * sd;
}

/* Whether any stimulus's measurements reach into a rectangle of x₂ and t. */
static int is_seen(const Wedge *wedge, double from, double to, double lowest_t, double highest_t) {
    for (const Sensed *s = wedge->sensed; s < wedge->sensed + wedge->stimuli->n; s++)
        if (touches(s->x2, s->x2_sd, from, to) && touches(s->t, s->t_sd, lowest_t, highest_t)) return 1;
    return 0;
}

/* Whether a panel must be split for the sake of one end of the fused part. `inside` holds that end at the nodes, and
 * the first two lanes of `at_edges` hold it at the panel's edges. It must not move too far within the panel, or stray
 * at the edges from the polynomial through its nodes, unless no stimulus reaches it. */
static int is_rough(const Wedge *wedge, const Panel *panel, const vec *inside, vec at_edges) {
    double t[NODES];
    double sd = wedge->o.k * wedge->o.traits.sd[0]; /* of t */
    double below = at_edges[0], above = at_edges[1]; /* become the polynomial's errors at the two edges */
    double lowest = lesser(below, above), highest = greater(below, above);
    memcpy(t, inside, sizeof t);
    for (int j = 0; j < NODES; j++) {
        below -= TO_UPPER_END[NODES - 1 - j] * t[j];
        above -= TO_UPPER_END[j] * t[j];
        lowest = lesser(lowest, t[j]);
        highest = greater(highest, t[j]);
    }
    double area = (fabs(below) + fabs(above)) / sd * (panel->to - panel->from) / wedge->o.traits.sd[1];
    return (highest - lowest > wedge->widest * sd || area > wedge->tolerance) &&
           is_seen(wedge, panel->from, panel->to, lowest, highest);
}

/* The integral over a panel of `values`, given at its nodes, times one stimulus's density of x₂. */
INLINE double integrate_over_x2(const Panel *panel, const Sensed *s, const vec *values) {
    vec sum = splat(0);
    double scale = 1 / s->x2_sd;
    UNROLLED(int v = 0; v < VECTORS; v++)
        sum += load(WEIGHT + v * LANES) * values[v] * bell((panel->x2[v] - s->x2) * scale);
    return sum_lanes(sum) * (panel->to - panel->from) * scale;
}

static int is_everywhere(const vec *t, double value) {
    for (int v = 0; v < VECTORS; v++)
        if (largest(vabs(t[v] - value)) > 0) return 0;
    return 1;
}

/* Adds a panel to every stimulus's chance. At each node the fused part has the signed `mass` P(t > far) − P(t > near).
 * That depends only on the first cue, by which the stimuli are sorted, so it is computed anew only when that
 * changes. */
static void add_between_ends(const Wedge *wedge, const Panel *panel) {
    int starts_at_zero = is_everywhere(panel->near, wedge->zero);
    if (starts_at_zero && is_everywhere(panel->far, wedge->zero)) return;
    vec mass[VECTORS] = {0};
    double mass_stimulus = NAN;
    for (ptrdiff_t i = 0; i < wedge->stimuli->n; i++) {
        const Sensed *s = wedge->sensed + i;
        if (!touches(s->x2, s->x2_sd, panel->from, panel->to)) continue;
        if (wedge->stimuli->first[i] != mass_stimulus) {
            double scale = 1 / s->t_sd;
            UNROLLED(int v = 0; v < VECTORS; v++)
                mass[v] =
                    probit_shares((s->t - panel->far[v]) * scale).positive -
                    (starts_at_zero ? splat(wedge->alone[i]) : probit_shares((s->t - panel->near[v]) * scale).positive);
            mass_stimulus = wedge->stimuli->first[i];
        }
        wedge->out[i] += integrate_over_x2(panel, s, mass);
    }
}

/* The same for one strip of MATCHING, whose mass is the integral of w times the density of t. A strip is 8 × 8 nodes:
 * at each x₂ they span `start` to `start + length` in t. The length's sign is opposite to the side's. */
static void add_strip(const Wedge *wedge, const Panel *panel, const vec *start, const vec *length) {
    const Observer *o = &wedge->o;
    vec t[NODES][VECTORS], weight[NODES][VECTORS], mass[VECTORS] = {0};
    double lowest = INFINITY, highest = -INFINITY;
    double mass_stimulus = NAN;
    for (int v = 0; v < VECTORS; v++) {
        highest = greater(highest, largest(vmax(start[v], start[v] + length[v])));
        lowest = lesser(lowest, -largest(-vmin(start[v], start[v] + length[v])));
        for (int j = 0; j < NODES; j++) {
            t[j][v] = start[v] + NODE[j] * length[v];
            vec x2 = panel->x2[v];
            vec e = x2 - t[j][v];
            vec w = logit_shares(o->odds + x2 * x2 * (0.5 / o->v2) - e * e * (0.5 / o->ve)).positive;
            weight[j][v] = -WEIGHT[j] * length[v] * w;
        }
    }
    for (ptrdiff_t i = 0; i < wedge->stimuli->n; i++) {
        const Sensed *s = wedge->sensed + i;
        if (!touches(s->x2, s->x2_sd, panel->from, panel->to) || !touches(s->t, s->t_sd, lowest, highest)) continue;
        if (wedge->stimuli->first[i] != mass_stimulus) {
            double scale = 1 / s->t_sd;
            UNROLLED(int v = 0; v < VECTORS; v++) {
                mass[v] = splat(0);
                UNROLLED(int j = 0; j < NODES; j++) mass[v] += weight[j][v] * bell((t[j][v] - s->t) * scale);
                mass[v] *= scale;
            }
            mass_stimulus = wedge->stimuli->first[i];
        }
        wedge->out[i] += integrate_over_x2(panel, s, mass);
    }
}

/* Adds a panel for MATCHING, which fuses with probability w anywhere in the wedge. The wedge is cut to where w matters
 * and some stimulus reaches, and then into strips that are narrow beside both the SD of t and the change in w. */
static void add_matched(const Wedge *wedge, const Panel *panel, double side) {
    const Observer *o = &wedge->o;
    vec start[VECTORS], length[VECTORS];
    vec lowest = splat(wedge->lowest_t), highest = splat(wedge->highest_t);
    double needed = 0;
    for (int v = 0; v < VECTORS; v++) {
        vec x2 = panel->x2[v];
        vec gap = vabs(x2 - wedge->zero);
        vec odds = o->odds + x2 * x2 * (0.5 / o->v2);
        vec faded = vsqrt(2 * o->ve * vmax(splat(0), odds + 18)); /* the |e| at which L = −18 */
        vec depth = vmin(gap * (o->g / o->rest), vmax(splat(0), faded - gap));
        start[v] = vmin(highest, vmax(lowest, splat(wedge->zero)));
        length[v] = vmin(highest, vmax(lowest, wedge->zero - side * depth)) - start[v];
        /* w has poles at L = ±iπ. Their distance from the real line is π over |dL / de| at L = 0, and is the scale on
         * which w changes. */
        vec pole = PI * vsqrt(0.5 * o->ve / vmax(splat(PI), odds));
        needed = greater(needed, largest(vabs(length[v]) / vmin(splat(o->k * o->traits.sd[0]), 0.5 * pole)));
    }
    int n_strips = lesser(MOST_STRIPS, ceil(needed / wedge->widest));
    for (int v = 0; v < VECTORS && n_strips; v++) length[v] /= (double)n_strips;
    for (int strip = 0; strip < n_strips; strip++) {
        add_strip(wedge, panel, start, length);
        for (int v = 0; v < VECTORS; v++) start[v] += length[v];
    }
}

/* Adds the range of x₂ between `from` and `to`, which lies on one side of zero. It is halved until it is narrow and
 * smooth enough for one panel. `depth` counts the halvings so far. */
static void integrate(const Wedge *wedge, double from, double to, int depth) {
    if (!(to > from) || !is_seen(wedge, from, to, -INFINITY, INFINITY)) return;
    double side = from < wedge->zero ? -1 : 1;
    int must_split = to - from > wedge->widest * wedge->o.traits.sd[1];
    Panel panel = {.from = from, .to = to};
    if (!must_split) {
        vec near, far;
        find_ends(wedge, side, choose(lane_numbers() == 0, splat(from), splat(to)), &near, &far);
        for (int v = 0; v < VECTORS; v++) {
            panel.x2[v] = from + (to - from) * load(NODE + v * LANES);
            find_ends(wedge, side, panel.x2[v], panel.near + v, panel.far + v);
        }
        must_split = is_rough(wedge, &panel, panel.far, far) || is_rough(wedge, &panel, panel.near, near);
    }
    if (must_split && depth < DEEPEST) {
        integrate(wedge, from, 0.5 * (from + to), depth + 1);
        integrate(wedge, 0.5 * (from + to), to, depth + 1);
    } else if (wedge->o.strategy == MATCHING) {
        add_matched(wedge, &panel, side);
    } else {
        add_between_ends(wedge, &panel);
    }
}

/* Fills `kinks` with the values of x₂ at which the integrand has a corner, and gives their number, at most five. They
 * are `zero`, and those at which an end meets a side of the wedge.
 *
 * On the sides, e = q (x₂ − zero), with q = 1 or 1 / (1 − g). Setting L = 0 there gives a quadratic for SELECTION, and
 * setting e = (1 − k) x₂ ± k · rule gives a linear equation for CRITERION. */
static int find_kinks(const Observer *o, double zero, double *kinks) {
    int n = 0;
    kinks[n++] = zero;
    for (int is_fused = 0; is_fused < 2; is_fused++) {
        double q = is_fused ? 1 / o->rest : 1;
        if (o->strategy == SELECTION)
            n += quadratic_roots(q * q - o->ve / o->v2, -q * q * zero, q * q * zero * zero - 2 * o->ve * o->odds,
                                 kinks + n);
        for (int sign = -1; sign < 2 && o->strategy == CRITERION; sign += 2)
            kinks[n++] = (q * zero + sign * o->k * o->traits.rule) / (q - 1 + o->k);
    }
    return n;
}

/* Fills `out`, [stimulus]. `scratch` holds five doubles for each stimulus: its Sensed, and its chance under
 * segregation. */
void PER_ISA(observer_choices)(const Traits *traits, const Stimuli *stimuli, double *scratch, double *out) {
    Observer o = observer_of(traits, stimuli->strategy);
    Sensed *sensed = (Sensed *)scratch;
    double *alone = scratch + 4 * stimuli->n;
    double zero = -traits->prior_mean;
    double from = INFINITY, to = -INFINITY; /* become the range of x₂ that any stimulus reaches */
    Wedge wedge = {o, stimuli, sensed, alone, zero, INFINITY, -INFINITY, stimuli->exact ? 3.5 : 6,
                   stimuli->exact ? 2e-3 : 0.1, out};
    for (ptrdiff_t i = 0; i < stimuli->n; i++) {
        /* Under FUSION, SEGREGATION and SWITCHING each estimate is Gaussian, so the chance has a closed form. */
        Sensed s = sensed[i] = sensed_on(&o, stimuli, i);
        if (o.strategy == FUSION) {
            out[i] = normal_cdf((o.rest * s.t + o.g * s.x2 - zero) / norm(o.rest * s.t_sd, o.g * s.x2_sd));
            continue;
        }
        out[i] = alone[i] =
            i && stimuli->first[i] == stimuli->first[i - 1] ? alone[i - 1] : normal_cdf((s.t - zero) / s.t_sd);
        if (o.strategy == SWITCHING)
            out[i] += (1 - traits->rule) * (normal_cdf((s.x2 - zero / o.other_k) / s.x2_sd) - alone[i]);
        from = lesser(from, s.x2 - REACH * s.x2_sd);
        to = greater(to, s.x2 + REACH * s.x2_sd);
        wedge.lowest_t = lesser(wedge.lowest_t, s.t - REACH * s.t_sd);
        wedge.highest_t = greater(wedge.highest_t, s.t + REACH * s.t_sd);
    }
    if (o.strategy < AVERAGING) return;

    /* The rule needs a smooth integrand, so no panel may straddle a kink. */
    double kinks[5];
    int n_kinks = find_kinks(&o, zero, kinks);
    while (from < to) {
        double next = to;
        for (int j = 0; j < n_kinks; j++)
            if (kinks[j] > from) next = lesser(next, kinks[j]);
        /* Equal panels that need no halving are fewer than halves would be. */
        double n_panels = lesser(64, ceil(1.001 * (next - from) / (wedge.widest * traits->sd[1])));
        for (int j = 0; j < n_panels; j++)
            integrate(&wedge, from + (next - from) * (j / n_panels),
                      j + 1 < n_panels ? from + (next - from) * ((j + 1) / n_panels) : next, 0);
        from = next;
    }
    /* Rounding and the rules' errors may leave a chance just outside its range. */
    for (ptrdiff_t i = 0; i < stimuli->n; i++) out[i] = greater(0, lesser(1, out[i]));
}
