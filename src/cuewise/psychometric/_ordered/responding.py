"""How simulated observers turn their estimates into ordered responses, which are numbered from 0."""

import numpy as np

from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, Ints


def graded(estimates: Floats, boundaries: Floats, confidence_sd: float, lapse: float, rng: np.random.Generator) -> Ints:
    """Give each estimate's response. Noise of SD `confidence_sd` moves it toward the middle boundary or away."""
    if not boundaries.size or np.any(np.diff(boundaries) <= 0):
        raise OptionError(named("boundaries"), f" must rise; got {boundaries.tolist()}.")
    if checks.number("confidence_sd", confidence_sd, low=0, high=1e40, ends="[]"):
        middle = np.median(boundaries)
        distance = np.abs(estimates - middle) + confidence_sd * rng.standard_normal(estimates.shape)
        estimates = middle + np.sign(estimates - middle) * np.maximum(distance, 1e-9 * np.ptp(boundaries))
    return with_guesses(boundaries.searchsorted(estimates), boundaries.size + 1, lapse, rng)


def with_guesses(responses: Ints, n_responses: int, lapse: float, rng: np.random.Generator) -> Ints:
    is_guess = rng.random(responses.shape) < lapse
    return np.where(is_guess, rng.integers(n_responses, size=responses.shape), responses)
