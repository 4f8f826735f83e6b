/* The density of an observer's settings, and the chance of the answer "same". Both hold at any motor noise. */
#include "models/one_cause.h"

enum { MOST_STEPS = 4096, IMAGES = 2 };

/* The density of by_t · t + by_x2 · x₂ plus motor noise. `given` receives (t, x₂) given the setting. */
static double linear_density(const Sensed *s, double by_t, double by_x2, double motor, double setting, Cloud *given) {
    double p = by_t * s->t_sd, q = by_x2 * s->x2_sd, spread = norm(p, q), sd = norm(spread, motor);
    double z = (setting - by_t * s->t - by_x2 * s->x2) / sd, shift = z * spread / sd, left = greater(1e-6, motor / sd);
    p /= spread, q /= spread;
    *given = (Cloud){s->t + shift * p * s->t_sd, s->x2 + shift * q * s->x2_sd,
                     {left * p * s->t_sd, -q * s->t_sd}, {left * q * s->x2_sd, p * s->x2_sd}};
    return exp(-0.5 * z * z) / (sd * sqrt(2 * PI));
}

/* Given e, t is Gaussian, and the averaged estimate is nearly linear in it. */
typedef struct {
    vec e, t;
    double t_sd, motor, setting;
} Slice;

INLINE Shares shares_at(const Observer *o, vec e, vec x2) {
    return logit_shares(o->odds + x2 * x2 * (0.5 / o->v2) - e * e * (0.5 / o->ve));
}

/* The setting's density given e, with the estimate made linear about the likeliest t. */
INLINE vec linearised(const Observer *o, const Slice *s) {
    vec t = s->t, miss, precision;
    UNROLLED(int step = 0; step < 2; step++) {
        Shares w = shares_at(o, s->e, t + s->e);
        vec pull = o->g * s->e * w.positive, slope = vmax(splat(0.2), 1 + pull * w.negative * (t + s->e) * (1 / o->v2));
        precision = 1 / (slope * slope * (s->t_sd * s->t_sd) + s->motor * s->motor);
        miss = s->setting - t - pull - slope * (s->t - t);
        t = s->t + slope * (s->t_sd * s->t_sd) * miss * precision;
    }
    precision = vsqrt(precision);
    return bell(miss * precision) * precision;
}

/* The same by a trapezoid rule, over the values of t that could give the setting. Bounds on w narrow those in turn. */
static vec integrated(const Observer *o, const Slice *s) {
    vec low = s->t - REACH * s->t_sd, high = s->t + REACH * s->t_sd, pull = o->g * s->e, farthest, softest;
    for (int round = 0; round < 60; round++) {
        vec before = high - low, nearest = vmax(splat(0), vmax(low + s->e, -high - s->e));
        farthest = vmax(vabs(low + s->e), vabs(high + s->e));
        Shares least = shares_at(o, s->e, nearest), most = shares_at(o, s->e, farthest);
        softest = vmin(splat(0.25), vmin(most.positive, least.negative));
        low = vmax(low, s->setting - vmax(pull * least.positive, pull * most.positive) - REACH * s->motor);
        high = vmax(low, vmin(high, s->setting - vmin(pull * least.positive, pull * most.positive) + REACH * s->motor));
        if (largest(0.8 * before - (high - low)) <= 0) break;
    }
    vec steepness = farthest * (1 / o->v2), by_motor = (1 + vabs(pull) * softest * steepness) * (1 / s->motor);
    vec per_unit = vsqrt(1 / (s->t_sd * s->t_sd) + by_motor * by_motor + steepness * steepness);
    double n = lesser(MOST_STEPS, ceil(largest((high - low) * per_unit)));
    if (!(n > 0)) return splat(0);
    vec step = (high - low) / n, sum = splat(0);
    for (int j = 0; j < n; j++) {
        vec t = low + (j + 0.5) * step, z = (t - s->t) * (1 / s->t_sd);
        vec miss = (s->setting - t - pull * shares_at(o, s->e, t + s->e).positive) * (1 / s->motor);
        sum += vexp(-0.5 * (z * z + miss * miss));
    }
    return sum * step * (1 / (2 * PI * s->t_sd * s->motor));
}

/* A trapezoid rule in e, whose step follows the steepest that the estimate gets as w falls. */
static double averaged_density(const Observer *o, const Sensed *s, double setting, int exact) {
    double e_sd = norm(s->t_sd, s->x2_sd), e = s->x2 - s->t, share = s->t_sd * s->t_sd / (e_sd * e_sd);
    Slice slice = {.t_sd = s->t_sd * s->x2_sd / e_sd, .setting = setting};
    slice.motor = greater(o->traits.motor_sd, 1e-4 * slice.t_sd);
    double x2 = fabs(s->x2) + 2 * s->x2_sd, odds = greater(1.5, o->odds + x2 * x2 / (2 * o->v2));
    double edge = lesser(sqrt(2 * o->ve * odds), fabs(e) + 5 * e_sd), steepness = edge / o->ve + x2 / o->v2;
    double slope = greater(share + 0.25 * o->g * edge * steepness, o->g - share) / norm(slice.t_sd, slice.motor);
    double reach = exact ? 7 : 5, step = (exact ? 1 : 2.2) / norm(norm(1, slope * e_sd), 0.7 * steepness * e_sd);
    step = greater(lesser(step, 1), 2 * reach / MOST_STEPS);
    int n = (int)ceil(2 * reach / step / MOST_DOUBLES) * MOST_DOUBLES;
    vec sum = splat(0);
    for (int j = 0; j < n; j += LANES) {
        vec z = step * (lane_numbers() + (j - 0.5 * (n - 1)));
        slice.e = e + e_sd * z, slice.t = s->t - share * e_sd * z;
        sum += bell(z) * (exact ? integrated(o, &slice) : linearised(o, &slice));
    }
    return step * sum_lanes(sum);
}

/* Where the estimate is one of two linear ones, each has its density times the chance that it was the one used. */
static double density(const Observer *o, const Sensed *s, double setting, int exact) {
    double motor = o->traits.motor_sd;
    Cloud if_alone, if_fused;
    if (o->strategy == AVERAGING) return averaged_density(o, s, setting, exact);
    if (o->strategy == FUSION) return linear_density(s, o->rest, o->g, motor, setting, &if_fused);
    double alone = linear_density(s, 1, 0, motor, setting, &if_alone);
    if (o->strategy == SEGREGATION) return alone;
    if (o->strategy == SWITCHING)
        return o->traits.rule * alone +
               (1 - o->traits.rule) * linear_density(s, 0, o->other_k, motor, setting, &if_fused);
    double fused = linear_density(s, o->rest, o->g, motor, setting, &if_fused);
    return fused * one_cause(o, &if_fused, exact) + alone * (1 - one_cause(o, &if_alone, exact));
}

void PER_ISA(observer_settings)(const Traits *traits, const Stimuli *stimuli, double *out) {
    Observer o = observer_of(traits, stimuli->strategy);
    int images = stimuli->period ? IMAGES : 0;
    for (ptrdiff_t i = 0; i < stimuli->n; i++) {
        Sensed s = sensed_on(&o, stimuli, i);
        double reach = REACH * norm(greater(s.t_sd, s.x2_sd), traits->motor_sd);
        out[i] = 0;
        for (int turn = -images; turn <= images; turn++) {
            double setting = stimuli->response[i] - traits->prior_mean + turn * stimuli->period;
            if (!turn || (setting > lesser(s.t, s.x2) - reach && setting < greater(s.t, s.x2) + reach))
                out[i] += density(&o, &s, setting, stimuli->exact);
        }
    }
}

void PER_ISA(observer_unity)(const Traits *traits, const Stimuli *stimuli, double *out) {
    Observer o = observer_of(traits, stimuli->strategy);
    for (ptrdiff_t i = 0; i < stimuli->n; i++) {
        Sensed s = sensed_on(&o, stimuli, i);
        out[i] = one_cause(&o, &(Cloud){s.t, s.x2, {s.t_sd, 0}, {0, s.x2_sd}}, stimuli->exact);
    }
}
