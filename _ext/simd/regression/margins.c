#include "kernels.h"
#include "regression/terms.h"

/* The shift is a quadratic in ℓ / width, fitted so that a row's density in u changes least with s. */
#define LINEAR 0.665
#define QUADRATIC -0.162

/* Adds the likelihood's energy, less the log Jacobian, unless `energy` is NULL. */
void PER_ISA(margins)(const Margins *rows, const double *tau, const double *centre, const double *u, double *energy) {
    const Margins m = *rows;
    for (int part = 0; part < CHAINS; part += LANES) {
        vec total = splat(0);
        for (ptrdiff_t i = 0, at = part; i < m.n_rows; i++, at += CHAINS) {
            const vec s = load(tau + part) * m.size[i], q = 1 / vsqrt(1 + s * s * (1 / (m.width * m.width)));
            const vec left = q * s, r = left * (1 / m.width), gap = s - left;
            const vec t = load(u + at) + (LINEAR + QUADRATIC * r) * r,
                      t_by_tau = (LINEAR + 2 * QUADRATIC * r) * r * q * q;
            const vec below = probit_shares(t).positive, density = vexp(-0.5 * t * t) * (1 / sqrt(2 * PI));
            const vec ramp = density + t * below, slope = left + gap * below, left_by_tau = left * q * q;
            const vec eta = load(centre + part) * q + m.sign[i] * (left * t + gap * ramp), inverse = 1 / slope;
            const Value value = single_output(m.link, eta, splat(m.sign[i]));
            store(m.eta + at, eta), store(m.by_u + at, m.sign[i] * slope), store(m.by_centre + at, q);
            store(m.by_tau + at, m.sign[i] * (left_by_tau * (t - ramp) + s * ramp + slope * t_by_tau) -
                                     load(centre + part) * q * r * r);
            store(m.pull + at, m.weight[i] * value.slope), store(m.volume_by_u + at, gap * density * inverse);
            store(m.volume_by_tau + at, (left_by_tau * (1 - below) + s * below + gap * density * t_by_tau) * inverse);
            if (energy) total -= m.weight[i] * value.log_p + vlog(slope);
        }
        if (energy) store(energy + part, load(energy + part) + total);
    }
}
