"""The scale and length of a smooth prior, chosen by the Laplace approximation of the evidence."""

from collections.abc import Callable

import numpy as np
from scipy import optimize
from sklearn.base import clone

from cuewise._typing import Floats
from cuewise.logistic._target import Target
from cuewise.priors import Smooth

SHORTEST = 0.3  # neighbours are then all but independent


def log_evidence(target: Target) -> float:
    """Give the log marginal likelihood, up to a constant that no Gaussian prior's parameters change."""
    (_, factor), energy = target.mode(tolerance=1e-2)
    prior_volume = target.design.n_outputs * np.log(np.diag(target.design.prior_rows)).sum()
    return float(np.log(np.diag(factor)).sum() + prior_volume - energy)


def tune(prior: Smooth, spread: Floats, build: Callable[[Smooth], Target]) -> Smooth:
    """Fill in what `prior` leaves open. `spread` is the SD of each of the template's columns."""
    free = [name for name in ("scale", "length") if getattr(prior, name) is None]
    if not free:
        return prior

    def candidate(logs: Floats) -> Smooth:
        return clone(prior).set_params(**dict(zip(free, np.exp(logs).tolist(), strict=True)))

    def loss(logs: Floats) -> float:
        return -log_evidence(build(candidate(logs)))

    # This scale gives white-noise features a linear predictor of SD 1, at any length.
    typical, longest = -0.5 * np.log((spread**2).sum()), np.log(2 * max(prior._sides()))
    bounds = {"scale": (typical - np.log(1e3), typical + np.log(1e2)), "length": (np.log(SHORTEST), longest)}
    # A fine template looks like none at all to a long prior, so the length is scanned before it is refined.
    lengths = np.arange(longest - 1, np.log(SHORTEST), -0.7) if "length" in free else [np.nan]
    starts = [np.array([{"scale": typical, "length": length}[name] for name in free]) for length in lengths]
    start = min(starts, key=loss)
    simplex = start + np.vstack([np.zeros(len(free)), 0.4 * np.eye(len(free))])
    options = {"initial_simplex": simplex, "xatol": 0.03, "fatol": 0.02}
    return candidate(
        optimize.minimize(loss, start, method="Nelder-Mead", bounds=[bounds[name] for name in free], options=options).x
    )
