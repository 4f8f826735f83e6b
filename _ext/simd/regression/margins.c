/* The map of margins.h, which has the formulas, and its derivatives. The lanes are chains. */
#include "kernels.h"
#include "regression/terms.h"

/* The shift is a quadratic in r = ℓ / width, fitted so that a row's density in u changes least with s. */
#define SHIFT_LINEAR 0.665
#define SHIFT_QUADRATIC -0.162

/* Fills the outputs of `rows` from `tau` and `centre`, [chain], and `u`, [row][chain]. Unless `energy`, [chain], is
 * NULL, it adds the likelihood's energy to it, less the log Jacobian Σ log(da / dt).
 *
 * Every `by_tau` is a slope by log τ, which is one by log s. They follow from r² = 1 − q², which gives
 *
 *     dq / d log τ = −q r²        dℓ / d log τ = ℓ q²        dr / d log τ = r q² */
void PER_ISA(margins)(const Margins *rows, const double *tau, const double *centre, const double *u, double *energy) {
    const Margins m = *rows;
    for (int part = 0; part < CHAINS; part += LANES) {
        vec total = splat(0);
        for (ptrdiff_t i = 0, at = part; i < m.n_rows; i++, at += CHAINS) {
            const vec s = load(tau + part) * m.size[i];
            const vec q = 1 / vsqrt(1 + s * s * (1 / (m.width * m.width)));
            const vec left = q * s; /* ℓ */
            const vec r = left * (1 / m.width);
            const vec gap = s - left;
            const vec t = load(u + at) + (SHIFT_LINEAR + SHIFT_QUADRATIC * r) * r;
            const vec t_by_tau = (SHIFT_LINEAR + 2 * SHIFT_QUADRATIC * r) * r * q * q;

            const vec cdf = probit_shares(t).positive;
            const vec density = vexp(-0.5 * t * t) * (1 / sqrt(2 * PI));
            const vec ramp = density + t * cdf; /* a smooth max(0, t), whose slope is Φ(t) */
            const vec slope = left + gap * cdf; /* da / dt */
            const vec left_by_tau = left * q * q;
            const vec eta = load(centre + part) * q + m.sign[i] * (left * t + gap * ramp);
            const vec inverse_slope = 1 / slope;
            const Value value = single_output(m.link, eta, splat(m.sign[i]));

            store(m.eta + at, eta);
            store(m.by_u + at, m.sign[i] * slope);
            store(m.by_centre + at, q);
            store(m.by_tau + at, m.sign[i] * (left_by_tau * (t - ramp) + s * ramp + slope * t_by_tau) -
                                     load(centre + part) * q * r * r);
            store(m.pull + at, m.weight[i] * value.slope);
            store(m.volume_by_u + at, gap * density * inverse_slope);
            store(m.volume_by_tau + at, (left_by_tau * (1 - cdf) + s * cdf + gap * density * t_by_tau) * inverse_slope);
            if (energy) total -= m.weight[i] * value.log_p + vlog(slope);
        }
        if (energy) store(energy + part, load(energy + part) + total);
    }
}
