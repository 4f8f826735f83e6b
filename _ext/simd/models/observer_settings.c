/* The density of an observer's settings, and the chance of the answer "same", before lapses. A setting is the estimate
 * plus Gaussian motor noise, and both results hold at any such noise. sensing.h has the model and the notation.
 *
 * models/observers.pyx calls the two kernels at the end. Each fills `out` with one value for each of the stimuli. */
#include "models/one_cause.h"

enum { MOST_STEPS = 4096 }; /* of a trapezoid rule */
enum { IMAGES = 2 };        /* on a circle, the whole turns each way by which a setting may have wrapped */
enum { BATCH = 32 };        /* settings of one pair of stimuli, which share the work that depends only on those */

/* The density of the setting when the estimate is by_t · t + by_x2 · x₂. `given` receives the distribution of (t, x₂)
 * given the setting.
 *
 * With t and x₂ standardised, the estimate varies only along the direction (p, q), with SD `spread`. Along it, the
 * setting moves the mean by `shift` and leaves the SD `left`. Across it, along (−q, p), the setting says nothing. */
static double linear_density(const Sensed *s, double by_t, double by_x2, double motor, double setting,
                             JointGaussian *given) {
    double p = by_t * s->t_sd, q = by_x2 * s->x2_sd;
    double spread = norm(p, q);
    double sd = norm(spread, motor);
    double z = (setting - by_t * s->t - by_x2 * s->x2) / sd;
    double shift = z * spread / sd;
    double left = greater(1e-6, motor / sd);
    p /= spread, q /= spread;
    *given = (JointGaussian){s->t + shift * p * s->t_sd, s->x2 + shift * q * s->x2_sd,
                             {left * p * s->t_sd, -q * s->t_sd}, {left * q * s->x2_sd, p * s->x2_sd}};
    return exp(-0.5 * z * z) / (sd * sqrt(2 * PI));
}

/* AVERAGING needs a double integral, over the conflict e and then over t. Given e, t is Gaussian, and the averaged
 * estimate is nearly linear in it. */
typedef struct {
    vec e, t; /* a conflict in each lane, and the mean of t given it */
    double t_sd, motor;
} GivenConflict;

/* The posterior probabilities of two causes and of one, which are 1 − w and w. */
INLINE Shares cause_shares(const Observer *o, vec e, vec x2) {
    return logit_shares(o->odds + x2 * x2 * (0.5 / o->v2) - e * e * (0.5 / o->ve));
}

/* The estimate as a straight line in t, and the precision that the setting then has. */
typedef struct {
    vec mean, slope, precision;
} Tangent;

/* The tangent at one t. Its slope is 1 + g e w (1 − w) x₂ / V₂. */
INLINE Tangent tangent_at(const Observer *o, const GivenConflict *s, vec t) {
    Shares w = cause_shares(o, s->e, t + s->e);
    vec pull = o->g * s->e * w.positive; /* the estimate less t */
    vec slope = vmax(splat(0.2), 1 + pull * w.negative * (t + s->e) * (1 / o->v2));
    vec variance = slope * slope * (s->t_sd * s->t_sd) + s->motor * s->motor;
    return (Tangent){t + pull + slope * (s->t - t), slope, 1 / variance};
}

/* The setting's density given e, with the estimate made linear about the t that `at_mean` finds likeliest. */
INLINE vec linearised(const Observer *o, const GivenConflict *s, const Tangent *at_mean, double setting) {
    vec likeliest = s->t + at_mean->slope * (s->t_sd * s->t_sd) * at_mean->precision * (setting - at_mean->mean);
    Tangent line = tangent_at(o, s, likeliest);
    vec inverse_sd = vsqrt(line.precision);
    return bell((setting - line.mean) * inverse_sd) * inverse_sd;
}

/* The same density by a trapezoid rule, over the values of t, from `low` to `high`, that could give the setting. */
static vec integrated(const Observer *o, const GivenConflict *s, double setting) {
    vec low = s->t - REACH * s->t_sd, high = s->t + REACH * s->t_sd;
    vec pull = o->g * s->e; /* the fused estimate less t */
    vec farthest, softest;  /* bounds on |x₂| and on w (1 − w) */
    /* w rises with |x₂| = |t + e|, so a range of t bounds w. Since t + pull · w must be within reach of the setting,
     * that narrows the range of t in turn. This goes on until no lane's range shrinks by a fifth. */
    for (int round = 0; round < 60; round++) {
        vec before = high - low;
        vec nearest = vmax(splat(0), vmax(low + s->e, -high - s->e));
        farthest = vmax(vabs(low + s->e), vabs(high + s->e));
        Shares least = cause_shares(o, s->e, nearest), most = cause_shares(o, s->e, farthest);
        softest = vmin(splat(0.25), vmin(most.positive, least.negative));
        low = vmax(low, setting - vmax(pull * least.positive, pull * most.positive) - REACH * s->motor);
        high = vmax(low, vmin(high, setting - vmin(pull * least.positive, pull * most.positive) + REACH * s->motor));
        if (largest(0.8 * before - (high - low)) <= 0) break;
    }
    /* The nodes must resolve three things: the Gaussian of t, the motor noise as seen through the estimate's slope, and
     * the change in w. */
    vec steepness = farthest * (1 / o->v2); /* bounds |dL / dt| */
    vec by_motor = (1 + vabs(pull) * softest * steepness) * (1 / s->motor);
    vec per_unit = vsqrt(1 / (s->t_sd * s->t_sd) + by_motor * by_motor + steepness * steepness);
    double n = lesser(MOST_STEPS, ceil(largest((high - low) * per_unit)));
    if (!(n > 0)) return splat(0);
    vec step = (high - low) / n;
    vec sum = splat(0);
    for (int j = 0; j < n; j++) {
        vec t = low + (j + 0.5) * step;
        vec z = (t - s->t) * (1 / s->t_sd);
        vec miss = (setting - t - pull * cause_shares(o, s->e, t + s->e).positive) * (1 / s->motor);
        sum += vexp(-0.5 * (z * z + miss * miss));
    }
    return sum * step * (1 / (2 * PI * s->t_sd * s->motor));
}

/* The densities of some settings under AVERAGING, by a trapezoid rule in z, which is e standardised. */
static void averaged_densities(const Observer *o, const Sensed *s, const double *settings, int n_settings, int exact,
                               double *out) {
    double e_sd = norm(s->t_sd, s->x2_sd);
    double e = s->x2 - s->t;
    double share = s->t_sd * s->t_sd / (e_sd * e_sd); /* the mean of t falls by this much for each unit of e */
    GivenConflict given = {.t_sd = s->t_sd * s->x2_sd / e_sd};
    given.motor = greater(o->traits.motor_sd, 1e-4 * given.t_sd);

    /* The step follows the steepest that the estimate gets as w falls. That is near the `edge`, the |e| at which L = 0,
     * and is judged at a large but likely x₂. The estimate's slope by e is −share + g w + g e w (1 − w) dL / de, and
     * `slope` is its greatest size, in SDs of the setting given e. */
    double x2 = fabs(s->x2) + 2 * s->x2_sd;
    double odds = greater(1.5, o->odds + x2 * x2 / (2 * o->v2));
    double edge = lesser(sqrt(2 * o->ve * odds), fabs(e) + 5 * e_sd);
    double steepness = edge / o->ve + x2 / o->v2; /* |dL / de| there */
    double slope = greater(share + 0.25 * o->g * edge * steepness, o->g - share) / norm(given.t_sd, given.motor);
    double reach = exact ? 7 : 5;
    double step = (exact ? 1 : 2.2) / norm(norm(1, slope * e_sd), 0.7 * steepness * e_sd);
    step = greater(lesser(step, 1), 2 * reach / MOST_STEPS);
    int n = (int)ceil(2 * reach / step / MOST_DOUBLES) * MOST_DOUBLES;
    vec sums[BATCH];
    for (int i = 0; i < n_settings; i++) sums[i] = splat(0);
    for (int j = 0; j < n; j += LANES) {
        vec z = step * (lane_numbers() + (j - 0.5 * (n - 1))), weight = bell(z);
        given.e = e + e_sd * z;
        given.t = s->t - share * e_sd * z;
        if (exact) {
            for (int i = 0; i < n_settings; i++) sums[i] += weight * integrated(o, &given, settings[i]);
        } else {
            Tangent at_mean = tangent_at(o, &given, given.t);
            for (int i = 0; i < n_settings; i++) sums[i] += weight * linearised(o, &given, &at_mean, settings[i]);
        }
    }
    for (int i = 0; i < n_settings; i++) out[i] = step * sum_lanes(sums[i]);
}

/* The density of one setting, measured from the prior's mean. Where the estimate is one of two linear ones, each has
 * its density times the chance that it was the one used, given that it would have led to this setting. */
static double setting_density(const Observer *o, const Sensed *s, double setting, int exact) {
    double motor = o->traits.motor_sd;
    JointGaussian if_alone, if_fused;
    if (o->strategy == FUSION) return linear_density(s, o->rest, o->g, motor, setting, &if_fused);
    double alone = linear_density(s, 1, 0, motor, setting, &if_alone);
    if (o->strategy == SEGREGATION) return alone;
    if (o->strategy == SWITCHING)
        return o->traits.rule * alone +
               (1 - o->traits.rule) * linear_density(s, 0, o->other_k, motor, setting, &if_fused);
    double fused = linear_density(s, o->rest, o->g, motor, setting, &if_fused);
    return fused * one_cause(o, &if_fused, exact) + alone * (1 - one_cause(o, &if_alone, exact));
}

/* Settings of one pair of stimuli, measured from the prior's mean, and the trial that each belongs to. */
typedef struct {
    double setting[BATCH];
    ptrdiff_t trial[BATCH];
    int n;
} Batch;

/* Adds the trial's response to the batch. On a circle that is one setting for each whole turn that is within reach. */
static void add_settings(Batch *batch, const Observer *o, const Sensed *s, const Stimuli *stimuli, ptrdiff_t trial) {
    int images = stimuli->period ? IMAGES : 0;
    double reach = REACH * norm(greater(s->t_sd, s->x2_sd), o->traits.motor_sd);
    for (int turn = -images; turn <= images; turn++) {
        double setting = stimuli->response[trial] - o->traits.prior_mean + turn * stimuli->period;
        if (turn && !(setting > lesser(s->t, s->x2) - reach && setting < greater(s->t, s->x2) + reach)) continue;
        batch->setting[batch->n] = setting;
        batch->trial[batch->n++] = trial;
    }
}

static int have_same_stimuli(const Stimuli *stimuli, ptrdiff_t i, ptrdiff_t j) {
    return stimuli->first[i] == stimuli->first[j] && stimuli->second[i] == stimuli->second[j];
}

/* The density of each response. Neighbouring trials with the same stimuli are taken together. */
void PER_ISA(observer_settings)(const Traits *traits, const Stimuli *stimuli, double *out) {
    Observer o = observer_of(traits, stimuli->strategy);
    for (ptrdiff_t start = 0, i = 0; start < stimuli->n; start = i) {
        Sensed s = sensed_on(&o, stimuli, start);
        Batch batch;
        batch.n = 0;
        do {
            out[i] = 0;
            add_settings(&batch, &o, &s, stimuli, i++);
        } while (i < stimuli->n && batch.n < BATCH - 2 * IMAGES && have_same_stimuli(stimuli, start, i));

        double densities[BATCH];
        if (o.strategy == AVERAGING)
            averaged_densities(&o, &s, batch.setting, batch.n, stimuli->exact, densities);
        else
            for (int j = 0; j < batch.n; j++) densities[j] = setting_density(&o, &s, batch.setting[j], stimuli->exact);
        for (int j = 0; j < batch.n; j++) out[batch.trial[j]] += densities[j];
    }
}

/* The chance of the answer "same" to each pair of stimuli. */
void PER_ISA(observer_unity)(const Traits *traits, const Stimuli *stimuli, double *out) {
    Observer o = observer_of(traits, stimuli->strategy);
    for (ptrdiff_t i = 0; i < stimuli->n; i++) {
        Sensed s = sensed_on(&o, stimuli, i);
        out[i] = one_cause(&o, &(JointGaussian){s.t, s.x2, {s.t_sd, 0}, {0, s.x2_sd}}, stimuli->exact);
    }
}
