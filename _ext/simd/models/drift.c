/* The Laplace approximation for drifting weights. docs/methods.md has the model.
 *
 * A Newton step is a Kalman filter and the disturbance smoother of Durbin & Koopman (2012, section 4.5), whose r and N
 * these are. A trial has the log-likelihood's slope g and curvature h, the filter's covariance P before it, k = P x,
 * s = x·k, damp = 1 / (1 + h s) and f = h · damp. Each lane holds one setting, which hides the recursions' latency. */
#include "chains.h"
#include "kernels.h"
#include "regression/links.h"

#define EACH(j) for (ptrdiff_t j = 0; j < d; j++)

enum { MOST_NEWTON_STEPS = 100 };

/* The mode is η = K u, for the prior covariance K of the linear predictors. `next` marks Newton's proposal. */
typedef struct {
    vec eta, u, next_eta, next_u, g, h, s, damp, f, pull;
} Moment;

typedef struct {
    const double *x, *sign;
    const uint8_t *kind;
    ptrdiff_t n;
    Moment *at;
    vec *gain, *q, *slope, *freedom, *P, *N, *PN, *m, *r, *rho, *n_k, *variance, *path, *skew;
} Lanes;

static Lanes lanes_of(const Walk *walk, int first) {
    ptrdiff_t n = walk->n_trials, d = walk->n_weights;
    Lanes w = {walk->x, walk->sign, walk->kind, n, (Moment *)(walk->state + first * WALK_STATE(n, d))};
    vec *free = (vec *)(w.at + n), **vectors[] = {&w.m, &w.r, &w.rho, &w.n_k, &w.variance, &w.path, &w.skew};
    w.gain = free, free += n * d;
    w.q = free, w.slope = free + STEP_KINDS * d, w.freedom = free + 2 * STEP_KINDS * d, free += 3 * STEP_KINDS * d;
    w.P = free, w.N = free + d * d, w.PN = free + 2 * d * d, free += 3 * d * d;
    for (int j = 0; j < 7; j++) *vectors[j] = free + j * d;
    for (ptrdiff_t j = 0; j < STEP_KINDS * d; j++) w.q[j] = load(walk->variance + j * CHAINS + first);
    return w;
}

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

/* Take trial t's step, and give k. */
INLINE vec *take_step(const Lanes *w, ptrdiff_t d, ptrdiff_t t) {
    vec *k = w->gain + t * d;
    EACH(i) w->P[i * d + i] += w->q[w->kind[t] * d + i];
    EACH(i) k[i] = dot(d, w->P + i * d, w->x + t * d);
    return k;
}

INLINE void add_outer(ptrdiff_t d, vec *restrict matrix, vec factor, const vec *restrict k) {
    EACH(i) {
        vec scaled = factor * k[i];
        EACH(j) matrix[i * d + j] += scaled * k[j];
    }
}

/* Set each trial's g and h at η, and give the log posterior. */
static vec evaluate(const Lanes *w) {
    vec sum = splat(0), product = splat(1);
    for (ptrdiff_t t = 0; t < w->n; t++) {
        Moment *at = w->at + t;
        vec margin = w->sign[t] * at->eta, tail = vexp(-vabs(margin)), share = 1 / (1 + tail);
        at->g = w->sign[t] * choose(margin > 0, tail * share, share);
        at->h = fabs(w->sign[t]) * tail * share * share;
        sum += vmin(splat(0), margin) - 0.5 * at->u * at->eta, product *= 1 + fabs(w->sign[t]) * tail;
        if (t % 512 == 511) sum -= vlog(product), product = splat(1);
    }
    return sum - vlog(product);
}

/* Propose the next η and u. Give log det(I + K H), and the largest move in `moved`. */
INLINE vec newton(const Lanes *w, ptrdiff_t d, vec *moved) {
    vec log_det = splat(0), product = splat(1), most = splat(0);
    memset(w->P, 0, d * d * sizeof(vec));
    EACH(j) w->m[j] = w->r[j] = splat(0);
    for (ptrdiff_t t = 0; t < w->n; t++) {
        Moment *at = w->at + t;
        const vec *k = take_step(w, d, t);
        vec s = dot(d, k, w->x + t * d), ahead = dot(d, w->m, w->x + t * d), damp = 1 / (1 + at->h * s);
        vec surprise = (at->g + at->h * (at->eta - ahead)) * damp;
        EACH(j) w->m[j] += k[j] * surprise;
        add_outer(d, w->P, -at->h * damp, k);
        at->s = s, at->damp = damp, at->f = at->h * damp, at->next_eta = ahead, at->next_u = surprise, product *= damp;
        if (t % 8 == 7) log_det -= vlog(product), product = splat(1);
    }
    for (ptrdiff_t t = w->n - 1; t >= 0; t--) {
        Moment *at = w->at + t;
        vec later = inner(d, w->gain + t * d, w->r), u = at->next_u - at->f * later;
        EACH(j) w->r[j] += u * w->x[t * d + j];
        at->next_u = u, at->next_eta += later + at->s * u;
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

/* The first step is judged against zero weights, since the u of another setting's mode is unknown. */
INLINE vec find_modes(const Lanes *w, ptrdiff_t d, const double *start, double tolerance) {
    vec height = splat(0), moved;
    for (ptrdiff_t t = 0; t < w->n; t++)
        w->at[t].eta = splat(start[t]), w->at[t].u = splat(0), height -= fabs(w->sign[t]) * log(2);
    evaluate(w);
    for (int step = 0; step < MOST_NEWTON_STEPS; step++) {
        vec log_det = newton(w, d, &moved), reached;
        for (Moment *at = w->at; at < w->at + w->n; at++) {
            vec eta = at->next_eta, u = at->next_u;
            at->next_eta = step ? at->eta : splat(0), at->next_u = at->u, at->eta = eta, at->u = u;
        }
        int n_halvings = 0;
        for (bits is_good; !is_all(is_good = (bits)((reached = evaluate(w)) > height - 1e-6)); n_halvings++) {
            if (n_halvings == 60) return splat(NAN);
            vec back = where(~is_good, splat(0.5));
            for (Moment *at = w->at; at < w->at + w->n; at++)
                at->eta += back * (at->next_eta - at->eta), at->u += back * (at->next_u - at->u);
        }
        height = reached;
        if (!n_halvings && is_all((bits)(moved < tolerance))) return height - 0.5 * log_det;
    }
    return splat(NAN);
}

INLINE void add_share(double *to, vec share, vec value) { *to += sum_lanes(share * value); }

/* Add P − P N P. */
static void add_covariance(const Lanes *w, ptrdiff_t d, vec share, double *out) {
    EACH(i) EACH(j) w->PN[i * d + j] = inner(d, w->P + i * d, w->N + j * d);
    EACH(i) EACH(j) add_share(out + i * d + j, share, w->P[i * d + j] - inner(d, w->PN + i * d, w->P + j * d));
}

/* Go back through the trials with N, undoing the filter's P on the way. Each `pull` becomes the slope of −½ log det. */
INLINE void add_variances(const Lanes *w, ptrdiff_t d, vec share, const Spread *out) {
    ptrdiff_t knot = out->n_knots - 1;
    memset(w->N, 0, d * d * sizeof(vec));
    EACH(j) w->variance[j] = w->P[j * d + j];
    for (ptrdiff_t t = w->n - 1; t >= 0; t--) {
        Moment *at = w->at + t;
        const double *x = w->x + t * d;
        const vec *k = w->gain + t * d, *q = w->q + w->kind[t] * d;
        const vec f = at->f;
        EACH(i) w->n_k[i] = inner(d, w->N + i * d, k);
        vec c = inner(d, w->n_k, k), half = 0.5 * f * (1 + f * c);
        at->pull = -0.5 * at->damp * (at->s - at->damp * c) * at->h * (2 * at->g - w->sign[t]);
        EACH(i) w->n_k[i] = f * w->n_k[i] - half * x[i];
        EACH(i) EACH(j) w->N[i * d + j] -= x[i] * w->n_k[j] + w->n_k[i] * x[j];
        EACH(j) w->freedom[w->kind[t] * d + j] += w->N[j * d + j];
        if (out->score) EACH(j) add_share(out->information + t * d + j, share, w->N[j * d + j]);
        if (!out->mean) continue;
        add_outer(d, w->P, f, k);
        if (knot >= 0 && out->knots[knot] == t) add_covariance(w, d, share, out->products + knot-- * d * d);
        EACH(j) {
            add_share(out->square + t * d + j, share, w->variance[j]);
            w->variance[j] += q[j] * (2 * inner(d, w->N + j * d, w->P + j * d) - 1 - q[j] * w->N[j * d + j]);
        }
        EACH(j) w->P[j * d + j] -= q[j];
    }
}

/* Smooth the pulls as if they were slopes of the likelihood. Their ρ, like r, gives a path: the mean less the mode. */
INLINE void smooth_pulls(const Lanes *w, ptrdiff_t d) {
    EACH(j) w->m[j] = w->rho[j] = splat(0);
    for (ptrdiff_t t = 0; t < w->n; t++) {
        Moment *at = w->at + t;
        at->pull = at->pull * at->damp - at->f * dot(d, w->m, w->x + t * d);
        EACH(j) w->m[j] += w->gain[t * d + j] * at->pull;
    }
    for (ptrdiff_t t = w->n - 1; t >= 0; t--) {
        Moment *at = w->at + t;
        at->pull -= at->f * inner(d, w->gain + t * d, w->rho);
        EACH(j) w->rho[j] += at->pull * w->x[t * d + j];
    }
}

INLINE void add_paths(const Lanes *w, ptrdiff_t d, vec share, const Spread *out) {
    vec *path = w->path;
    EACH(j) path[j] = w->skew[j] = splat(0);
    for (ptrdiff_t t = 0, knot = 0; t < w->n; t++) {
        const vec *q = w->q + w->kind[t] * d;
        add_share(out->predictor + t, share, w->at[t].eta);
        EACH(j) w->slope[w->kind[t] * d + j] += w->r[j] * (0.5 * w->r[j] + w->rho[j]);
        if (out->score) EACH(j) add_share(out->score + t * d + j, share, w->r[j]);
        if (out->mean) {
            EACH(j) {
                path[j] += q[j] * w->r[j], w->skew[j] += q[j] * w->rho[j];
                add_share(out->mean + t * d + j, share, path[j]);
                add_share(out->square + t * d + j, share, path[j] * path[j]);
                add_share(out->skew + t * d + j, share, w->skew[j]);
            }
            if (knot < out->n_knots && out->knots[knot] == t) {
                EACH(i) EACH(j) add_share(out->products + (knot * d + i) * d + j, share, path[i] * path[j]);
                knot++;
            }
        }
        EACH(j) w->r[j] -= w->at[t].u * w->x[t * d + j], w->rho[j] -= w->at[t].pull * w->x[t * d + j];
    }
}

/* With few weights, loops of a known length run much faster. */
#define BY_SIZE(d, CALL)                                                                                         \
    switch (d) {                                                                                                 \
        case 2: CALL(2); break;                                                                                  \
        case 3: CALL(3); break;                                                                                  \
        case 4: CALL(4); break;                                                                                  \
        default: CALL(d);                                                                                        \
    }

void PER_ISA(drift_modes)(const Walk *walk, const double *start, double tolerance, double *evidence) {
    for (int first = 0; first < CHAINS; first += LANES) {
        const Lanes w = lanes_of(walk, first);
#define MODES(d) store(evidence + first, find_modes(&w, d, start, tolerance))
        BY_SIZE(walk->n_weights, MODES)
    }
}

void PER_ISA(drift_spread)(const Walk *walk, const Spread *out) {
    for (int first = 0; first < CHAINS; first += LANES) {
        const Lanes w = lanes_of(walk, first);
        const vec share = load(out->share + first);
        memset(w.slope, 0, 2 * STEP_KINDS * walk->n_weights * sizeof(vec));
#define SPREAD(d) add_variances(&w, d, share, out), smooth_pulls(&w, d), add_paths(&w, d, share, out)
        BY_SIZE(walk->n_weights, SPREAD)
        for (ptrdiff_t j = 0; j < STEP_KINDS * walk->n_weights; j++) {
            store(out->slope + j * CHAINS + first, w.slope[j] - 0.5 * w.freedom[j]);
            store(out->freedom + j * CHAINS + first, w.freedom[j]);
        }
    }
}

/* The filter alone, blind to later trials. It matches moments, with E expit(η) ≈ expit(κ E η) (MacKay 1992). */
void PER_ISA(drift_forecast)(const Walk *walk, double *log_odds) {
    const ptrdiff_t d = walk->n_weights;
    for (int first = 0; first < CHAINS; first += LANES) {
        const Lanes w = lanes_of(walk, first);
        memset(w.P, 0, d * d * sizeof(vec));
        EACH(j) w.m[j] = splat(0);
        for (ptrdiff_t t = 0; t < w.n; t++) {
            const vec *k = take_step(&w, d, t);
            vec kappa = 1 / vsqrt(1 + (PI / 8) * dot(d, k, w.x + t * d)), odds = kappa * dot(d, w.m, w.x + t * d);
            store(log_odds + t * CHAINS + first, odds);
            if (!w.sign[t]) continue;
            Shares p = logit_shares(w.sign[t] * odds);
            EACH(j) w.m[j] += k[j] * (w.sign[t] * kappa * p.negative);
            add_outer(d, w.P, -kappa * kappa * p.negative * p.positive, k);
        }
    }
}
