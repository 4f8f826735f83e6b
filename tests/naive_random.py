"""The compiled generator's naive twin."""

import numpy as np

from cuewise._core import seeding


def naive_words(seed, n):
    """xoshiro256++ in Python integers, four generators interleaved."""
    mask = 2**64 - 1
    generators = seeding.stream(seed).reshape(4, 4).T.tolist()
    out = []
    while len(out) < n:
        for s in generators:
            total = (s[0] + s[3]) & mask
            out.append(((total << 23 | total >> 41) + s[0]) & mask)
            t = (s[1] << 17) & mask
            s[2] ^= s[0]
            s[3] ^= s[1]
            s[1] ^= s[2]
            s[0] ^= s[3]
            s[2] ^= t
            s[3] = (s[3] << 45 | s[3] >> 19) & mask
    return np.array(out[:n], np.uint64)


def naive_uniforms(seed, n):
    return ((naive_words(seed, n) >> 12) + 0.5) / 2**52
