"""Python's way in to the exact samplers of `simd/random`, for `cuewise.random` and the mirrored pairs.

Each function fills `out`, [n], and advances `stream`, the generators' state from `_core/seeding.py`. Callers check that
inputs are finite and of one length.
"""

from libc.stdint cimport uint8_t

from cuewise._ext.kernels cimport Kernels, Stream, cw_kernels


def instruction_set():
    """Name the kernels in use: "avx512", "avx2" or "baseline"."""
    return cw_kernels().name.decode()


def normal(Stream[::1] stream, double[::1] out):
    """Draw standard normals."""
    cdef const Kernels *kernels = cw_kernels()
    with nogil:
        kernels.normal(&stream[0], out.shape[0], &out[0])


def truncated_logistic(Stream[::1] stream, const double[::1] loc, const uint8_t[::1] positive, double[::1] out):
    """Draw logistic values about `loc`, given that they are above zero where `positive` is set and below elsewhere."""
    cdef const Kernels *kernels = cw_kernels()
    with nogil:
        kernels.truncated_logistic(&stream[0], out.shape[0], &loc[0], &positive[0], &out[0])


def mixing_variance(Stream[::1] stream, const double[::1] residual, double[::1] out):
    """Draw the variance λ of each logistic `residual`, which is N(0, λ) with λ = (2ψ)² and ψ Kolmogorov–Smirnov."""
    cdef const Kernels *kernels = cw_kernels()
    cdef int status
    with nogil:
        status = kernels.mixing_variance(&stream[0], out.shape[0], &residual[0], &out[0])
    if status:
        raise FloatingPointError("The rejection sampler accepted nothing: a residual is NaN.")


def kolmogorov_smirnov(Stream[::1] stream, double[::1] out):
    """Draw from the Kolmogorov–Smirnov distribution."""
    cdef const Kernels *kernels = cw_kernels()
    with nogil:
        kernels.kolmogorov_smirnov(&stream[0], out.shape[0], &out[0])
