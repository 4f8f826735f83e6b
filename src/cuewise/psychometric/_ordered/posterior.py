"""Draws from the posteriors of scales that share a lapse rate.

Each scale's mode is found at every rate on a grid, and Laplace's method there weighs the rates. A scale's draws come
from t distributions about its modes, and importance weights correct them to its exact posterior.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from cuewise._core.chunks import chunks
from cuewise._core.typing import Floats, Ints
from cuewise.psychometric._ordered.lapses import RATES, lapse_prior, log_beta
from cuewise.psychometric._ordered.model import ROUGHLY_SETTLED, Mode
from cuewise.psychometric._ordered.scales import Scale

N_DRAWS = 4096
_DF = 7  # of the proposals, whose tails must be longer than the posterior's
_MOST_ROUNDS = 4
_ENOUGH = N_DRAWS / 3  # effective draws, with which the proposals are left as they are
_COARSE = 0.4  # a rate's share of the posterior, at which the grid is refined about it
_N_FINE_RATES = 21


class Draws(NamedTuple):
    """Equally weighted draws."""

    theta: Floats  # [draw, parameter]
    lapse: Floats
    effective_size: float


class Profile(NamedTuple):
    """Each scale's modes along a grid of lapse rates, and the posterior of those rates."""

    rates: Floats
    modes: list[Mode]
    mass: Floats

    @classmethod
    def of(cls, models: Sequence[Scale], counts: Sequence[Floats], lapse: float | None) -> Self:
        """The rate is fitted if `lapse` is None."""
        starts = [model.first_guess(own) for model, own in zip(models, counts, strict=True)]
        found = cls._along(RATES if lapse is None else np.array([lapse]), models, counts, starts)
        if lapse is not None or found.mass.max() < _COARSE:
            return found
        best, roots = found.mass.argmax(), np.sqrt(RATES)
        reach = 2 * (roots[1] - roots[0])
        edges = np.linspace(max(roots[best] - reach, 0), roots[best] + reach, _N_FINE_RATES + 1)
        return cls._along(((edges[1:] + edges[:-1]) / 2) ** 2, models, counts, [m.theta[best] for m in found.modes])

    @classmethod
    def _along(cls, rates: Floats, models: Sequence[Scale], counts: Sequence[Floats], starts: list[Floats]) -> Self:
        modes = [
            model.maximise(own, rates, start, ROUGHLY_SETTLED)
            for model, own, start in zip(models, counts, starts, strict=True)
        ]
        if rates.size == 1:
            return cls(rates, modes, np.ones(1))
        log_spacing = np.log(rates) / 2  # since the rates' roots are evenly spaced
        log_evidence = np.sum([_log_evidence(mode) for mode in modes], axis=0)
        log_prior = log_beta(rates, lapse_prior(models[0].is_window))
        return cls(rates, modes, softmax(log_evidence + log_prior + log_spacing))

    def likeliest(self, index: int) -> tuple[Floats, float]:
        """Give one scale's θ at the likeliest rate, and that rate."""
        best = self.mass.argmax()
        return self.modes[index].theta[best], float(self.rates[best])

    def lapse_quantiles(self, levels: Floats) -> Floats:
        if self.rates.size == 1:
            return self.rates.repeat(len(levels))
        roots = np.sqrt(self.rates)
        half_step = (roots[1] - roots[0]) / 2
        edges = np.append(max(roots[0] - half_step, 0), roots + half_step)
        return np.interp(levels, np.append(0, self.mass.cumsum()), edges) ** 2

    def draws(self, index: int, model: Scale, counts: Floats) -> Draws:
        rng = np.random.default_rng(0)  # so that estimates involve no chance
        mode, node = self.modes[index], _evenly_spread(self.mass)
        roots = np.linalg.cholesky(np.linalg.inv(mode.precision))
        standard, log_proposal = _t_draws(mode.theta.shape[1], rng)

        best, whitened = None, standard
        for _ in range(_MOST_ROUNDS):
            theta = mode.theta[node] + np.einsum("dij,dj->di", roots[node], whitened)
            log_posterior = _log_posterior(model, counts, theta, self.rates[node])
            # With its mode's height taken off, each rate keeps the share of the draws that Laplace's method gave it.
            weights = softmax(log_posterior - mode.log_posterior[node] - log_proposal)
            size = float(1 / (weights @ weights))
            if best is None or size > best.effective_size:
                chosen = rng.permutation(_evenly_spread(weights))
                best = Draws(theta[chosen], self.rates[node[chosen]], size)
            if size > _ENOUGH:
                break
            whitened = _matched(standard, whitened, weights, size)
        assert best is not None
        return best


def _log_evidence(mode: Mode) -> Floats:
    return mode.log_posterior - np.linalg.slogdet(mode.precision).logabsdet / 2


def _log_posterior(model: Scale, counts: Floats, theta: Floats, lapse: Floats) -> Floats:
    values = model.log_prior(theta)
    with np.errstate(all="ignore"):  # a draw far in the tails may overflow, and then has no weight
        for part in chunks(len(theta), 8 * int(np.count_nonzero(counts)), at_least=1):
            values[part] += model.log_likelihood(theta[part], counts, lapse[part])
    return np.nan_to_num(values, nan=-np.inf)


def _evenly_spread(mass: Floats) -> Ints:
    """Pick `N_DRAWS` places, each as often as its mass calls for."""
    return np.minimum(mass.cumsum().searchsorted((np.arange(N_DRAWS) + 0.5) / N_DRAWS), mass.size - 1)


def _t_draws(n_parameters: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Give standard multivariate t draws in mirrored pairs, and their log densities but for a constant."""
    half = rng.standard_normal((N_DRAWS // 2, n_parameters)) / np.sqrt(rng.chisquare(_DF, (N_DRAWS // 2, 1)) / _DF)
    draws = np.stack([half, -half], axis=1).reshape(N_DRAWS, n_parameters)
    return draws, -(_DF + n_parameters) / 2 * np.log1p(np.vecdot(draws, draws) / _DF)


def _matched(standard: Floats, last: Floats, weights: Floats, effective_size: float) -> Floats:
    """Move `standard` draws to the mean and covariance of the `last` ones under their weights."""
    n_parameters = standard.shape[1]
    mean = weights @ last
    covariance = (last - mean).T * weights @ (last - mean)
    trust = effective_size / (effective_size + n_parameters)  # a few draws cannot span all the directions
    return mean + standard @ np.linalg.cholesky(trust * covariance + (1 - trust) * np.eye(n_parameters)).T
