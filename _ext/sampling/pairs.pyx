"""The accept steps of an independence sampler, whose proposals' weights are known only within bounds."""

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

    Arrays are [chain][step]. A chain starts at its first proposal, and moves unless the weight falls by `limits`.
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
