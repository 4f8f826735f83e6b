/* What an observer of two cues senses and believes, for observer_choices.c and observer_settings.c.
 * docs/methods-models.md has the models.
 *
 * The observer measures x₁ and x₂ with noises σ₁ and σ₂, has a Gaussian prior of SD σp, and reports on the first cue.
 * Everything is measured from the prior's mean.
 *
 *     t = k x₁       The estimate from the first cue alone, where k = σp² / (σp² + σ₁²).
 *     e = x₂ − t     The conflict. With one cause, its variance is Vₑ = k σ₁² + σ₂².
 *     t + g e        The fused estimate, where g = k σ₁² / Vₑ.
 *     L              The log odds of one cause: odds + x₂² / 2V₂ − e² / 2Vₑ, where V₂ = σp² + σ₂².
 *
 * The estimate is t + g e w. The strategy sets w: 1 for FUSION, 0 for SEGREGATION, and expit(L) for AVERAGING. It is 1
 * when L > 0 for SELECTION, with probability expit(L) for MATCHING, and when |x₁ − x₂| < rule for CRITERION. SWITCHING
 * uses one cue or the other alone. The kernels average over the measurements, which an experimenter never sees. */
#pragma once

#include "kernels.h"
#include "regression/links.h"

#define REACH 6.5 /* SDs, beyond which a Gaussian holds under 1e-10 */

/* The Gauss–Legendre rule on [0, 1]: the integral of f is about Σ WEIGHT · f(NODE). Its nodes fill VECTORS vectors. */
enum { NODES = 8, VECTORS = NODES / LANES };
static const double NODE[NODES] = {
    0.019855071751231912, 0.10166676129318664, 0.2372337950418355, 0.4082826787521751,
    0.5917173212478248, 0.7627662049581645, 0.8983332387068134, 0.9801449282487681};
static const double WEIGHT[NODES] = {
    0.05061426814518853, 0.11119051722668721, 0.15685332293894344, 0.18134189168918083,
    0.18134189168918083, 0.15685332293894344, 0.11119051722668721, 0.05061426814518853};

typedef struct {
    Traits traits;
    Strategy strategy;
    double k, other_k; /* what the prior shrinks each cue by, when it is used alone */
    double g, rest;    /* the weights of x₂ and of t in the fused estimate: rest = 1 − g */
    double ve, v2;     /* Vₑ and V₂ */
    double odds;       /* L at x₂ = e = 0: the prior log odds + ½ log(V₂ / Vₑ) */
} Observer;

/* The means and SDs of t and x₂ on one trial. */
typedef struct {
    double t, x2, t_sd, x2_sd;
} Sensed;

/* An observer who is sure of one cause, or of two, is given the simpler strategy that this amounts to. */
static inline Observer observer_of(const Traits *traits, Strategy strategy) {
    double prior = traits->prior_sd * traits->prior_sd;
    double first = traits->sd[0] * traits->sd[0], second = traits->sd[1] * traits->sd[1];
    double k = prior / (prior + first);
    double ve = k * first + second;
    double v2 = prior + second;
    double rule = traits->rule;
    if (strategy >= AVERAGING && rule == INFINITY) strategy = FUSION;
    if (strategy >= AVERAGING && rule == (strategy == CRITERION ? 0 : -INFINITY)) strategy = SEGREGATION;
    return (Observer){*traits, strategy, k, prior / v2, k * first / ve, second / ve, ve, v2, rule + 0.5 * log(v2 / ve)};
}

/* The SD of a cue's measurements. On a circle, it grows with the distance from zero the short way round. */
static inline double noise_at(const Observer *o, int cue, double stimulus, double period) {
    if (o->traits.growth[cue] == 0) return o->traits.sd[cue];
    double growth = o->traits.growth[cue] * (period ? remainder(stimulus, period) : stimulus);
    return o->traits.sd[cue] * sqrt(1 + growth * growth);
}

static inline Sensed sensed_on(const Observer *o, const Stimuli *s, ptrdiff_t i) {
    double x1 = s->first[i] + o->traits.shift[0] - o->traits.prior_mean;
    double x2 = s->second[i] + o->traits.shift[1] - o->traits.prior_mean;
    return (Sensed){o->k * x1, x2, o->k * noise_at(o, 0, s->first[i], s->period),
                    noise_at(o, 1, s->second[i], s->period)};
}

/* Plain comparisons, which compile to one instruction where fmin and fmax are calls. */
static inline double lesser(double a, double b) { return a < b ? a : b; }
static inline double greater(double a, double b) { return a > b ? a : b; }
static inline double norm(double a, double b) { return sqrt(a * a + b * b); }
static inline double normal_cdf(double z) { return 0.5 * erfc(-z * (SQRT2 / 2)); }

/* The standard normal density. */
INLINE vec bell(vec z) { return vexp(-0.5 * z * z) * (1 / sqrt(2 * PI)); }

/* x.max(), over the lanes. */
INLINE double largest(vec x) {
    double found = x[0];
    for (int k = 1; k < LANES; k++) found = greater(found, x[k]);
    return found;
}

/* np.arange(LANES) */
INLINE vec lane_numbers(void) { return load((const double[]){0, 1, 2, 3}); }

/* Puts the real roots of a x² + 2 b x + c in `roots`, in rising order, and gives their number, 0 or 2. The usual
 * formula is used only with the sign that cannot cancel, and the other root follows from their product, c / a. */
static inline int quadratic_roots(double a, double b, double c, double *roots) {
    double discriminant = b * b - a * c;
    if (!(discriminant > 0)) return 0;
    double q = -b - copysign(sqrt(discriminant), b);
    roots[0] = lesser(q / a, c / q);
    roots[1] = greater(q / a, c / q);
    return 2;
}
