/* The Laplace approximation for drifting weights, for models/drift.pyx. drift.h has the arrays, and
 * docs/methods/drift.md the priors. The model is
 *
 *     P(yₜ = 1) = lapse · bias + (1 − lapse) expit(ηₜ)        ηₜ = xₜ · wₜ        wₜ = wₜ₋₁ + N(0, diag(q))
 *
 * where q depends on the kind of step. Near a given η, a trial's log likelihood has slope g and curvature −h, like a
 * Gaussian observation η + g / h with variance 1 / h. So a Newton step toward the mode is a Kalman filter, followed by
 * the disturbance smoother of Durbin & Koopman (2012, section 4.5), whose r and N these are. At each trial:
 *
 *     m, P    The filter's mean and covariance of the weights, from the earlier trials.
 *     k, s    k = P x, and s = x · k is the filter's variance of η.
 *     f       h · damp, where damp = 1 / (1 + h s). It is 1 / (s + 1 / h), in a form that holds at h = 0.
 *     r, N    The slope and the negative curvature, by m, of the log likelihood of this and later trials.
 *     u       This trial's part of r, which is Σ u x over this and later trials.
 *
 * Each lane holds one setting of the step SDs, which hides the recursions' latency. So every `vec` here is a scalar of
 * those formulas. There are n trials and d weights. */
#include "chains.h"
#include "kernels.h"
#include "regression/links.h"

/* Runs the next statement for j in range(d). */
#define EACH_WEIGHT(j) for (ptrdiff_t j = 0; j < d; j++)

enum { MOST_NEWTON_STEPS = 100, MOST_HALVINGS = 60 };

/* With K the prior covariance of all the trials' η, every point that is tried has η = K u. Its log prior, −½ η' K⁻¹ η,
 * is then −½ u · η, which needs no K. */
typedef struct {
    vec eta, u;
    vec next_eta, next_u; /* Newton's proposal or, while that is being judged, the point to fall back to */
    vec g, h, s, damp, f;
    vec pull; /* see `add_variances` and `smooth_pulls` */
} TrialState;

/* The trials, and pointers into the state of one vector of settings. */
typedef struct {
    const double *x, *sign;
    const uint8_t *kind;
    ptrdiff_t n;
    double lapse, lapse_bias;
    TrialState *at;           /* [trial] */
    vec *gain;                /* [trial][weight]: k */
    vec *q, *slope, *freedom; /* [kind][weight]: the steps' variances, and sums for the fields of Spread */
    vec *P, *N, *PN;          /* [weight][weight] */
    vec *m, *r, *rho, *n_k, *variance, *path, *skew; /* [weight] */
} Workspace;

/* Divides up the state of the settings from `first` on, and copies their variances in. WALK_STATE counts its size. */
static Workspace workspace_of(const Walk *walk, int first) {
    ptrdiff_t n = walk->n_trials, d = walk->n_weights;
    Workspace w = {walk->x, walk->sign, walk->kind, n, walk->lapse, walk->lapse_bias,
                   (TrialState *)(walk->state + first * WALK_STATE(n, d))};
    vec *unused = (vec *)(w.at + n);
    vec **vectors[] = {&w.m, &w.r, &w.rho, &w.n_k, &w.variance, &w.path, &w.skew};
    w.gain = unused;
    unused += n * d;
    w.q = unused;
    w.slope = unused + STEP_KINDS * d;
    w.freedom = unused + 2 * STEP_KINDS * d;
    unused += 3 * STEP_KINDS * d;
    w.P = unused;
    w.N = unused + d * d;
    w.PN = unused + 2 * d * d;
    unused += 3 * d * d;
    for (int j = 0; j < 7; j++) *vectors[j] = unused + j * d;
    for (ptrdiff_t j = 0; j < STEP_KINDS * d; j++) w.q[j] = load(walk->variance + j * CHAINS + first);
    return w;
}

/* `dot` and `inner` are both dot products over the weights. In `dot`, the second factor is the same for every
 * setting. */
INLINE vec dot(ptrdiff_t d, const vec *a, const double *x) {
    vec even = splat(0), odd = splat(0);
    for (ptrdiff_t j = 0; j + 1 < d; j += 2) even += a[j] * x[j], odd += a[j + 1] * x[j + 1];
    return even + odd + (d % 2 ? a[d - 1] * x[d - 1] : splat(0));
}

INLINE vec inner(ptrdiff_t d, const vec *a, const vec *b) {
    vec even = splat(0), odd = splat(0);
    for (ptrdiff_t j = 0; j + 1 < d; j += 2) even += a[j] * b[j], odd += a[j + 1] * b[j + 1];
    return even + odd + (d % 2 ? a[d - 1] * b[d - 1] : splat(0));
}

/* Adds the variance of the step into trial t to P. Gives that trial's k, which is also kept in `gain`. */
INLINE vec *take_step(const Workspace *w, ptrdiff_t d, ptrdiff_t t) {
    vec *k = w->gain + t * d;
    EACH_WEIGHT(i) w->P[i * d + i] += w->q[w->kind[t] * d + i];
    EACH_WEIGHT(i) k[i] = dot(d, w->P + i * d, w->x + t * d);
    return k;
}

/* matrix += factor * np.outer(k, k) */
INLINE void add_outer_product(ptrdiff_t d, vec *restrict matrix, vec factor, const vec *restrict k) {
    EACH_WEIGHT(i) {
        vec scaled = factor * k[i];
        EACH_WEIGHT(j) matrix[i * d + j] += scaled * k[j];
    }
}

/* The chances of the other response and of the one with this sign, from an attentive observer's. */
INLINE Shares with_lapses(const Workspace *w, double sign, Shares f) {
    const double lapse = w->lapse, own = sign < 0 ? 1 - w->lapse_bias : w->lapse_bias;
    return (Shares){lapse * (1 - own) + (1 - lapse) * f.negative, lapse * own + (1 - lapse) * f.positive};
}

/* `evaluate` for an observer who guesses. The true curvature can then be negative, so h is its expectation. */
static vec evaluate_with_lapses(const Workspace *w) {
    vec sum = splat(0), product = splat(1);
    for (ptrdiff_t t = 0; t < w->n; t++) {
        TrialState *at = w->at + t;
        Shares f = logit_shares(w->sign[t] * at->eta), p = with_lapses(w, w->sign[t], f);
        vec slope = (1 - w->lapse) * f.negative * f.positive; /* of P by the margin */
        at->g = w->sign[t] * slope / p.positive;
        at->h = fabs(w->sign[t]) * slope * slope / (p.negative * p.positive);
        sum -= 0.5 * at->u * at->eta;
        if (w->sign[t]) product *= p.positive;
        if (t % 16 == 15) {
            sum += vlog(product);
            product = splat(1);
        }
    }
    return sum + vlog(product);
}

/* Gives d log h / dη. Without lapses that is 1 − 2 expit(η), or 2g − sign. */
INLINE vec slope_of_log_h(const Workspace *w, ptrdiff_t t) {
    if (!w->lapse) return 2 * w->at[t].g - w->sign[t];
    Shares f = logit_shares(w->at[t].eta), p = with_lapses(w, 1, f);
    vec slope = (1 - w->lapse) * f.negative * f.positive;
    return 2 * (f.negative - f.positive) - slope * (p.negative - p.positive) / (p.negative * p.positive);
}

/* Sets each trial's g and h at its η, and gives the log posterior. A trial without a response has g = h = 0.
 *
 * A trial's log likelihood is min(0, margin) − log(1 + e^−|margin|). Those factors are at most 2, so 512 of them can
 * share a logarithm. */
static vec evaluate(const Workspace *w) {
    if (w->lapse) return evaluate_with_lapses(w);
    vec sum = splat(0), product = splat(1);
    for (ptrdiff_t t = 0; t < w->n; t++) {
        TrialState *at = w->at + t;
        vec margin = w->sign[t] * at->eta;
        vec tail = vexp(-vabs(margin));
        vec likelier = 1 / (1 + tail); /* the probability of the likelier response */
        at->g = w->sign[t] * choose(margin > 0, tail * likelier, likelier);
        at->h = fabs(w->sign[t]) * tail * likelier * likelier;
        sum += vmin(splat(0), margin) - 0.5 * at->u * at->eta;
        product *= 1 + fabs(w->sign[t]) * tail;
        if (t % 512 == 511) {
            sum -= vlog(product);
            product = splat(1);
        }
    }
    return sum - vlog(product);
}

/* Proposes the next η and u. Gives log det(I + K diag(h)), which is −Σ log damp. `moved` gets the largest move of any
 * η, in units of about 1 / √h. */
INLINE vec newton(const Workspace *w, ptrdiff_t d, vec *moved) {
    vec log_det = splat(0), product = splat(1), most = splat(0);
    memset(w->P, 0, d * d * sizeof(vec));
    EACH_WEIGHT(j) w->m[j] = w->r[j] = splat(0);
    /* The filter. `innovation` is f times the error in its prediction of the observation η + g / h. */
    for (ptrdiff_t t = 0; t < w->n; t++) {
        TrialState *at = w->at + t;
        const vec *k = take_step(w, d, t);
        vec s = dot(d, k, w->x + t * d);
        vec predicted = dot(d, w->m, w->x + t * d);
        vec damp = 1 / (1 + at->h * s);
        vec innovation = (at->g + at->h * (at->eta - predicted)) * damp;
        EACH_WEIGHT(j) w->m[j] += k[j] * innovation;
        add_outer_product(d, w->P, -at->h * damp, k);
        at->s = s;
        at->damp = damp;
        at->f = at->h * damp;
        at->next_eta = predicted;
        at->next_u = innovation;
        product *= damp;
        if (t % 8 == 7) {
            log_det -= vlog(product);
            product = splat(1);
        }
    }
    /* The smoother. The weights' mode is m + P r, so η is predicted + k · r, once r includes this trial's u x. */
    for (ptrdiff_t t = w->n - 1; t >= 0; t--) {
        TrialState *at = w->at + t;
        vec later = inner(d, w->gain + t * d, w->r);
        vec u = at->next_u - at->f * later;
        EACH_WEIGHT(j) w->r[j] += u * w->x[t * d + j];
        at->next_u = u;
        at->next_eta += later + at->s * u;
        most = vmax(most, vabs(at->next_eta - at->eta) * vsqrt(at->h + 1e-3));
    }
    *moved = most;
    return log_det - vlog(product);
}

static int is_all(bits mask) {
    for (int lane = 0; lane < LANES; lane++)
        if (!mask[lane]) return 0;
    return 1;
}

/* Runs Newton's method from the linear predictors `start`, until a full step moves by less than `tolerance`. Gives the
 * Laplace log evidence, which is the log posterior at the mode less ½ log det. If any lane fails, all are NaN.
 *
 * The first step is judged against zero weights, at which each response has probability ½, since the u of another
 * setting's mode is unknown. */
INLINE vec find_modes(const Workspace *w, ptrdiff_t d, const double *start, double tolerance) {
    const double yes = w->lapse * w->lapse_bias + (1 - w->lapse) / 2; /* its chance on the path of zeros */
    const double log_yes = log(yes), log_no = log(1 - yes);
    vec log_posterior = splat(0), moved;
    for (ptrdiff_t t = 0; t < w->n; t++) {
        w->at[t].eta = splat(start[t]);
        w->at[t].u = splat(0);
        if (w->sign[t]) log_posterior += w->sign[t] > 0 ? log_yes : log_no;
    }
    evaluate(w);
    for (int step = 0; step < MOST_NEWTON_STEPS; step++) {
        vec log_det = newton(w, d, &moved), reached;
        /* The proposal and the current point change places. */
        for (TrialState *at = w->at; at < w->at + w->n; at++) {
            vec eta = at->next_eta, u = at->next_u;
            at->next_eta = step ? at->eta : splat(0);
            at->next_u = at->u;
            at->eta = eta;
            at->u = u;
        }
        /* Each lane whose log posterior fell goes half way back, until none has fallen. Halving keeps η = K u. */
        int n_halvings = 0;
        for (bits is_good; !is_all(is_good = (bits)((reached = evaluate(w)) > log_posterior - 1e-6)); n_halvings++) {
            if (n_halvings == MOST_HALVINGS) return splat(NAN);
            vec back = where(~is_good, splat(0.5));
            for (TrialState *at = w->at; at < w->at + w->n; at++) {
                at->eta += back * (at->next_eta - at->eta);
                at->u += back * (at->next_u - at->u);
            }
        }
        log_posterior = reached;
        if (!n_halvings && is_all((bits)(moved < tolerance))) return log_posterior - 0.5 * log_det;
    }
    return splat(NAN);
}

/* Adds the sum of `value` over the settings, weighted by `share`. */
INLINE void add_weighted(double *to, vec share, vec value) { *to += sum_lanes(share * value); }

/* Adds the weights' posterior covariance at one trial, P − P N P, to `out`, [weight][weight]. */
static void add_covariance(const Workspace *w, ptrdiff_t d, vec share, double *out) {
    EACH_WEIGHT(i) EACH_WEIGHT(j) w->PN[i * d + j] = inner(d, w->P + i * d, w->N + j * d);
    EACH_WEIGHT(i) EACH_WEIGHT(j)
        add_weighted(out + i * d + j, share, w->P[i * d + j] - inner(d, w->PN + i * d, w->P + j * d));
}

/* Goes back through the trials with N, and adds all that depends on it: `freedom`, `information`, and the variances'
 * part of `square` and `products`. P was not stored for each trial, so the filter's updates are undone on the way.
 *
 * It also sets each trial's `pull` to the slope of −½ log det by its η, which is −½ var(η) · dh / dη. */
INLINE void add_variances(const Workspace *w, ptrdiff_t d, vec share, const Spread *out) {
    ptrdiff_t knot = out->n_knots - 1;
    memset(w->N, 0, d * d * sizeof(vec));
    EACH_WEIGHT(j) w->variance[j] = w->P[j * d + j];
    for (ptrdiff_t t = w->n - 1; t >= 0; t--) {
        TrialState *at = w->at + t;
        const double *x = w->x + t * d;
        const vec *k = w->gain + t * d;
        const vec *q = w->q + w->kind[t] * d;
        const vec f = at->f;
        EACH_WEIGHT(i) w->n_k[i] = inner(d, w->N + i * d, k);
        vec c = inner(d, w->n_k, k); /* k' N k, with the N of the later trials */
        vec half = 0.5 * f * (1 + f * c);
        /* Here var(η) = damp · (s − damp · c). */
        at->pull = -0.5 * at->damp * (at->s - at->damp * c) * at->h * slope_of_log_h(w, t);
        /* N becomes f x x' + L' N L, where L = I − f k x'. Multiplied out, that is N − x n' − n x', where n = f N k −
         * half · x. */
        EACH_WEIGHT(i) w->n_k[i] = f * w->n_k[i] - half * x[i];
        EACH_WEIGHT(i) EACH_WEIGHT(j) w->N[i * d + j] -= x[i] * w->n_k[j] + w->n_k[i] * x[j];
        EACH_WEIGHT(j) w->freedom[w->kind[t] * d + j] += w->N[j * d + j];
        if (out->score) EACH_WEIGHT(j) add_weighted(out->information + t * d + j, share, w->N[j * d + j]);
        if (!out->mean) continue;
        add_outer_product(d, w->P, f, k);
        if (knot >= 0 && out->knots[knot] == t) add_covariance(w, d, share, out->products + knot-- * d * d);
        EACH_WEIGHT(j) {
            add_weighted(out->square + t * d + j, share, w->variance[j]);
            /* The trial before has the covariance (P − Q) − (P − Q) N (P − Q), where Q = diag(q). So its diagonal is
             * this trial's plus q (2 (N P)ⱼⱼ − 1 − q Nⱼⱼ). */
            w->variance[j] += q[j] * (2 * inner(d, w->N + j * d, w->P + j * d) - 1 - q[j] * w->N[j * d + j]);
        }
        EACH_WEIGHT(j) w->P[j * d + j] -= q[j];
    }
}

/* Runs the filter and smoother of `newton` on the pulls, as if they were slopes of the likelihood. That gives the shift
 * that they would make in the mode, which by the next term of Laplace's expansion is the posterior mean less the mode.
 * Afterwards `pull` and ρ are to that shift what u and r are to the mode. */
INLINE void smooth_pulls(const Workspace *w, ptrdiff_t d) {
    EACH_WEIGHT(j) w->m[j] = w->rho[j] = splat(0);
    for (ptrdiff_t t = 0; t < w->n; t++) {
        TrialState *at = w->at + t;
        at->pull = at->pull * at->damp - at->f * dot(d, w->m, w->x + t * d);
        EACH_WEIGHT(j) w->m[j] += w->gain[t * d + j] * at->pull;
    }
    for (ptrdiff_t t = w->n - 1; t >= 0; t--) {
        TrialState *at = w->at + t;
        at->pull -= at->f * inner(d, w->gain + t * d, w->rho);
        EACH_WEIGHT(j) w->rho[j] += at->pull * w->x[t * d + j];
    }
}

/* Goes forward through the trials, and adds all that depends on r and ρ. The most probable step into a trial is q r, so
 * the mode's path is the running sum of q r, and the mean less the mode is that of q ρ. The smoothers left r and ρ at
 * the first trial, and each trial's part is taken out in turn.
 *
 * The log evidence's slope by a step's variance is ½ r² − ½ N at fixed curvatures h, plus r ρ because they move with
 * the mode. `drift_spread` adds the part in N. */
INLINE void add_paths(const Workspace *w, ptrdiff_t d, vec share, const Spread *out) {
    vec *path = w->path;
    EACH_WEIGHT(j) path[j] = w->skew[j] = splat(0);
    for (ptrdiff_t t = 0, knot = 0; t < w->n; t++) {
        const vec *q = w->q + w->kind[t] * d;
        add_weighted(out->predictor + t, share, w->at[t].eta);
        EACH_WEIGHT(j) w->slope[w->kind[t] * d + j] += w->r[j] * (0.5 * w->r[j] + w->rho[j]);
        if (out->score) EACH_WEIGHT(j) add_weighted(out->score + t * d + j, share, w->r[j]);
        if (out->mean) {
            EACH_WEIGHT(j) {
                path[j] += q[j] * w->r[j];
                w->skew[j] += q[j] * w->rho[j];
                add_weighted(out->mean + t * d + j, share, path[j]);
                add_weighted(out->square + t * d + j, share, path[j] * path[j]);
                add_weighted(out->skew + t * d + j, share, w->skew[j]);
            }
            if (knot < out->n_knots && out->knots[knot] == t) {
                EACH_WEIGHT(i) EACH_WEIGHT(j)
                    add_weighted(out->products + (knot * d + i) * d + j, share, path[i] * path[j]);
                knot++;
            }
        }
        EACH_WEIGHT(j) {
            w->r[j] -= w->at[t].u * w->x[t * d + j];
            w->rho[j] -= w->at[t].pull * w->x[t * d + j];
        }
    }
}

/* Runs the macro CALL(d), with d as a constant if it is 2, 3 or 4. With few weights, loops of a known length run much
 * faster. */
#define BY_SIZE(d, CALL)                                                                                         \
    switch (d) {                                                                                                 \
        case 2: CALL(2); break;                                                                                  \
        case 3: CALL(3); break;                                                                                  \
        case 4: CALL(4); break;                                                                                  \
        default: CALL(d);                                                                                        \
    }

/* Finds each setting's mode from `start`, [trial], and leaves it in the state. Fills `evidence`, [setting], with the
 * log evidence, or with NaN where the search fails. */
void PER_ISA(drift_modes)(const Walk *walk, const double *start, double tolerance, double *evidence) {
    for (int first = 0; first < CHAINS; first += LANES) {
        const Workspace w = workspace_of(walk, first);
#define MODES(d) store(evidence + first, find_modes(&w, d, start, tolerance))
        BY_SIZE(walk->n_weights, MODES)
    }
}

/* Computes the fields of `out` from the state that `drift_modes` left, and uses that state up. */
void PER_ISA(drift_spread)(const Walk *walk, const Spread *out) {
    for (int first = 0; first < CHAINS; first += LANES) {
        const Workspace w = workspace_of(walk, first);
        const vec share = load(out->share + first);
        /* This clears `freedom` too, which follows `slope`. */
        memset(w.slope, 0, 2 * STEP_KINDS * walk->n_weights * sizeof(vec));
#define SPREAD(d) add_variances(&w, d, share, out), smooth_pulls(&w, d), add_paths(&w, d, share, out)
        BY_SIZE(walk->n_weights, SPREAD)
        for (ptrdiff_t j = 0; j < STEP_KINDS * walk->n_weights; j++) {
            store(out->slope + j * CHAINS + first, w.slope[j] - 0.5 * w.freedom[j]);
            store(out->freedom + j * CHAINS + first, w.freedom[j]);
        }
    }
}

/* Fills `log_odds`, [trial][setting], with each response's prediction from the earlier trials alone. It overwrites the
 * state that `drift_modes` left.
 *
 * This is the filter without the smoother. It takes E expit(η) ≈ expit(κ E η), with κ = 1 / √(1 + π s / 8) (MacKay
 * 1992), and matches moments: m moves by k times the slope by E η of the log probability of the response, and P by k k'
 * times its second derivative. */
void PER_ISA(drift_forecast)(const Walk *walk, double *log_odds) {
    const ptrdiff_t d = walk->n_weights;
    for (int first = 0; first < CHAINS; first += LANES) {
        const Workspace w = workspace_of(walk, first);
        memset(w.P, 0, d * d * sizeof(vec));
        EACH_WEIGHT(j) w.m[j] = splat(0);
        for (ptrdiff_t t = 0; t < w.n; t++) {
            const vec *k = take_step(&w, d, t);
            vec kappa = 1 / vsqrt(1 + (PI / 8) * dot(d, k, w.x + t * d));
            vec odds = kappa * dot(d, w.m, w.x + t * d);
            Shares either = with_lapses(&w, 1, logit_shares(odds));
            store(log_odds + t * CHAINS + first, w.lapse ? vlog(either.positive / either.negative) : odds);
            if (!w.sign[t]) continue;
            Shares f = logit_shares(w.sign[t] * odds), p = with_lapses(&w, w.sign[t], f);
            vec slope = (1 - w.lapse) * f.negative * f.positive;
            vec g = w.lapse ? slope / p.positive : f.negative;
            vec h = w.lapse ? g * slope / p.negative : slope;
            EACH_WEIGHT(j) w.m[j] += k[j] * (w.sign[t] * kappa * g);
            add_outer_product(d, w.P, -kappa * kappa * h, k);
        }
    }
}
