"""The accept steps of an independence sampler, whose proposals' weights are known only within bounds.

`_sampling/pairs.py` has the method, and is the caller. A proposal is a pair of points, centre ± step. A chain moves to
a proposal with probability min(1, its importance weight / that of the proposal that the chain holds).
"""

from libc.math cimport fabs
from libc.stdint cimport uint8_t


def walk(
    const double[:, ::1] log_weights,
    const double[:, ::1] slack,
    const double[:, ::1] limits,
    Py_ssize_t[:, ::1] held_out,
    uint8_t[:, ::1] is_doubtful_out,
):
    """Give the proposal that each chain holds after each step, and mark those whose bounds left a step in doubt.

    Arrays are [chain, step], and `slack` bounds the error of each log weight. A chain starts at its first proposal, and
    moves unless the log weight falls by `limits` or more. Those are standard exponentials, which makes this the
    Metropolis rule. The caller makes the doubtful weights exact, and calls again.
    """
    cdef Py_ssize_t chain, step, held
    cdef double margin, doubt
    with nogil:
        for chain in range(log_weights.shape[0]):
            held = held_out[chain, 0] = 0
            for step in range(1, log_weights.shape[1]):
                margin = limits[chain, step] - (log_weights[chain, held] - log_weights[chain, step])
                doubt = slack[chain, held] + slack[chain, step]
                if doubt > 0 and not fabs(margin) > doubt:
                    # The rougher of the two is asked for first, since that may be enough.
                    is_doubtful_out[chain, held if slack[chain, held] > slack[chain, step] else step] = True
                if margin > 0:
                    held = step
                held_out[chain, step] = held


def place(
    const double[:, :, ::1] steps,
    const Py_ssize_t[:, :] held,
    const double[:, :] side_margins,
    const double[::1] centre,
    double[:, :, ::1] draws_out,
):
    """Write each draw: the centre plus the held proposal's step, or less it where the side's margin is not positive.

    `steps` is [chain, proposal, entry], `held` and `side_margins` are [chain, draw], and `draws_out` is [chain, draw,
    entry].
    """
    cdef Py_ssize_t chain, draw, j
    cdef const double *step
    cdef double *out
    cdef double sign
    with nogil:
        for chain in range(held.shape[0]):
            for draw in range(held.shape[1]):
                step, out = &steps[chain, held[chain, draw], 0], &draws_out[chain, draw, 0]
                sign = 1 if side_margins[chain, draw] > 0 else -1
                for j in range(centre.shape[0]):
                    out[j] = centre[j] + sign * step[j]
