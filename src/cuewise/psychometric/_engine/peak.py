"""Probit regressions with lapses: their fit, its uncertainty, and fits to simulated choices."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr

from cuewise._core.lapses import EVEN_ODDS
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._ext import psychometric as kernel
from cuewise.psychometric._engine.model import RATE_PRIORS

# The lapse rate's prior, as lapses and attentive trials that are added to the data.
_PRIOR_LAPSES, _PRIOR_ATTENTIVE = (count - 1 for count in RATE_PRIORS["lapse"])
_FIRST_LAPSE = 0.02
_FLATTEST = 1e-6  # the relative slope given to a simulated fit that comes out flat or reversed
_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Probits:
    """Probit regressions that share a lapse rate, which is fitted if `lapse` is None.

    Regression `i` owns the cells `starts[i]:starts[i + 1]`. Parameters are each one's coefficients, then the lapse.
    One with fewer coefficients than the others is padded with columns of zeros.
    """

    design: Floats
    starts: Ints
    trials: Floats
    lapse: float | None

    @classmethod
    def single(cls, design: Floats, trials: Floats, lapse: float | None) -> Self:
        return cls(np.ascontiguousarray(design), np.array([0, len(design)], np.intp), trials, lapse)

    @property
    def first_lapse(self) -> float:
        return _FIRST_LAPSE if self.lapse is None else self.lapse

    @cached_property
    def is_padding(self) -> Bools:
        return ~np.logical_or.reduceat(self.design != 0, self.starts[:-1]).ravel()

    @property
    def slopes(self) -> slice:
        """Where the slopes of psychometric curves stand among the parameters."""
        return slice(1, None, self.design.shape[1])

    @cached_property
    def _wide_design(self) -> Floats:
        owner = np.repeat(np.eye(self.starts.size - 1), np.diff(self.starts), axis=0)
        return (owner[:, :, None] * self.design[:, None]).reshape(len(self.design), -1)

    def fit(self, successes: Floats, start: Floats) -> tuple[Floats, bool]:
        """Fit each row of `successes` from the coefficients `start`, and say whether every fit converged."""
        parameters = np.empty((len(successes), start.size + 1))
        parameters[:, :-1], parameters[:, -1] = start, self.first_lapse
        converged = np.empty(len(successes), np.uint8)
        prior = _PRIOR_LAPSES, _PRIOR_ATTENTIVE
        layout = self.design, self.starts, self.is_padding.view(np.uint8)
        kernel.fit(*layout, self.trials, successes, self.lapse is None, *prior, parameters, converged)
        return parameters, bool(converged.all())

    def probability(self, parameters: Floats) -> Floats:
        p = EVEN_ODDS.probability(ndtr(parameters[..., :-1] @ self._wide_design.T), parameters[..., -1:])
        return np.clip(p, 1e-15, 1 - 1e-15)

    def jacobian(self, parameters: Floats) -> Floats:
        """Differentiate each cell's probability by the coefficients and the lapse's logit."""
        lapse, probit = parameters[-1], self._wide_design @ parameters[:-1]
        by_probit = EVEN_ODDS.scale(lapse) * np.exp(-(probit**2) / 2) / np.sqrt(2 * np.pi)
        by_lapse = EVEN_ODDS.by_lapse(ndtr(probit)) * lapse * (1 - lapse)
        return np.column_stack([self._wide_design * by_probit[:, None], by_lapse])

    def covariance(self, parameters: Floats) -> Floats:
        """Invert Fisher's information for the coefficients and the lapse's logit."""
        lapse, jacobian, p = parameters[-1], self.jacobian(parameters), self.probability(parameters)
        information = jacobian.T @ (jacobian * (self.trials / (p * (1 - p)))[:, None])
        information[-1, -1] += (_PRIOR_LAPSES + _PRIOR_ATTENTIVE) * lapse * (1 - lapse)
        free = parameters.size - (self.lapse is not None)
        covariance = np.zeros_like(information)
        # The ridge matters only for a curve so steep that no stimulus falls on its slope.
        information += np.diag(1e-12 * information.diagonal() + 1e-100 + np.append(self.is_padding, 0))
        covariance[:free, :free] = np.linalg.inv(information[:free, :free])
        return covariance

    def refits(self, parameters: Floats, n: int, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        """Yield batches of simulated counts and their fits. A fit that stops short counts at its best point."""
        p, trials = self.probability(parameters), self.trials.astype(np.int64)
        step = max(1, _CELLS_AT_ONCE // p.size)
        for start in range(0, n, step):
            successes = rng.binomial(trials, p, (min(step, n - start), p.size)).astype(float)
            yield successes, self.fit(successes, parameters[:-1])[0]

    def refitted_slopes(self, parameters: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Give each curve's refitted slopes, relative to the true one."""
        slopes = np.vstack([fitted[:, self.slopes] for _, fitted in self.refits(parameters, n, rng)])
        return np.maximum(slopes / parameters[self.slopes], _FLATTEST).T
