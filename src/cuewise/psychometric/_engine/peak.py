"""Probit regressions with lapses: their mode, its uncertainty, and fits to simulated choices.

The model is P = lapse / 2 + (1 − lapse) · Φ(design · coefficients). A compiled kernel maximises its penalised
likelihood, which is quick enough to repeat for every simulated observer. A cell is one row of the design, with its
counts of trials and successes.
"""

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

# A Beta(a, b) prior on the lapse rate acts as a − 1 lapses and b − 1 attentive trials that are added to the data.
_PRIOR_LAPSES = RATE_PRIORS["lapse"][0] - 1
_PRIOR_ATTENTIVE = RATE_PRIORS["lapse"][1] - 1
_FIRST_LAPSE = 0.02
_FLATTEST = 1e-6  # the relative slope given to a simulated fit that comes out flat or reversed
_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Probits:
    """Probit regressions that share a lapse rate, which is fitted if `lapse` is None.

    Regression `i` owns the cells `starts[i]:starts[i + 1]`. A vector of parameters holds each regression's
    coefficients in turn, and then the lapse rate. A regression that has fewer coefficients than the others is padded
    with columns of zeros.
    """

    design: Floats  # [cell, coefficient]
    starts: Ints
    trials: Floats  # [cell]
    lapse: float | None

    @classmethod
    def single(cls, design: Floats, trials: Floats, lapse: float | None) -> Self:
        """Make one regression that owns all the cells."""
        starts = np.array([0, len(design)], np.intp)
        return cls(np.ascontiguousarray(design), starts, trials, lapse)

    @property
    def first_lapse(self) -> float:
        """The lapse rate from which a fit starts."""
        return _FIRST_LAPSE if self.lapse is None else self.lapse

    @cached_property
    def is_padding(self) -> Bools:
        """Which coefficients belong to a column of zeros."""
        is_used = np.logical_or.reduceat(self.design != 0, self.starts[:-1])  # [regression, coefficient]
        return ~is_used.ravel()

    @property
    def slopes(self) -> slice:
        """Where the slopes of psychometric curves stand among the parameters. Each follows its intercept."""
        n_coefficients = self.design.shape[1]
        return slice(1, None, n_coefficients)

    @cached_property
    def _joint_design(self) -> Floats:
        """The block-diagonal design of all the regressions together, as [cell, regression × coefficient]."""
        n_regressions = self.starts.size - 1
        membership = np.repeat(np.eye(n_regressions), np.diff(self.starts), axis=0)  # [cell, regression]
        blocks = membership[:, :, None] * self.design[:, None]
        return blocks.reshape(len(self.design), -1)

    def fit(self, successes: Floats, start: Floats) -> tuple[Floats, bool]:
        """Fit each row of `successes`, which is [data set, cell], starting from the coefficients `start`.

        Give the parameters as [data set, parameter], and whether every fit converged.
        """
        parameters = np.empty((len(successes), start.size + 1))
        parameters[:, :-1] = start
        parameters[:, -1] = self.first_lapse
        converged = np.empty(len(successes), np.uint8)
        fits_lapse = self.lapse is None
        kernel.fit(
            self.design,
            self.starts,
            self.is_padding.view(np.uint8),
            self.trials,
            successes,
            fits_lapse,
            _PRIOR_LAPSES,
            _PRIOR_ATTENTIVE,
            parameters,
            converged,
        )
        return parameters, bool(converged.all())

    def probability(self, parameters: Floats) -> Floats:
        """Give the probability of success as [..., cell], from parameters that are [..., parameter]."""
        coefficients, lapse = parameters[..., :-1], parameters[..., -1:]
        p = EVEN_ODDS.probability(ndtr(coefficients @ self._joint_design.T), lapse)
        return np.clip(p, 1e-15, 1 - 1e-15)

    def jacobian(self, parameters: Floats) -> Floats:
        """Differentiate each cell's probability by the coefficients and the lapse's logit, as [cell, parameter]."""
        coefficients, lapse = parameters[:-1], parameters[-1]
        probit = self._joint_design @ coefficients
        by_probit = EVEN_ODDS.scale(lapse) * np.exp(-(probit**2) / 2) / np.sqrt(2 * np.pi)
        by_lapse_logit = EVEN_ODDS.by_lapse(ndtr(probit)) * lapse * (1 - lapse)
        return np.column_stack([self._joint_design * by_probit[:, None], by_lapse_logit])

    def covariance(self, parameters: Floats) -> Floats:
        """Invert Fisher's information for the coefficients and the lapse's logit. A fixed lapse has no variance."""
        lapse = parameters[-1]
        jacobian = self.jacobian(parameters)
        p = self.probability(parameters)
        precision = self.trials / (p * (1 - p))  # of each cell's proportion
        information = jacobian.T @ (jacobian * precision[:, None])
        information[-1, -1] += (_PRIOR_LAPSES + _PRIOR_ATTENTIVE) * lapse * (1 - lapse)

        # The ridge matters only for a curve so steep that no stimulus falls on its slope. Padding has no information
        # at all, so it is given a unit to keep the matrix invertible.
        ridge = 1e-12 * information.diagonal() + 1e-100
        information += np.diag(ridge + np.append(self.is_padding, 0))

        n_free = parameters.size if self.lapse is None else parameters.size - 1
        covariance = np.zeros_like(information)
        covariance[:n_free, :n_free] = np.linalg.inv(information[:n_free, :n_free])
        return covariance

    def refits(self, parameters: Floats, n: int, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        """Simulate `n` data sets from these parameters, and fit each.

        Yield batches of successes, [data set, cell], with their fits, [data set, parameter]. A fit that does not
        converge counts at the best point that it reached.
        """
        p = self.probability(parameters)
        trials = self.trials.astype(np.int64)
        batch_size = max(1, _CELLS_AT_ONCE // p.size)
        for n_done in range(0, n, batch_size):
            n_in_batch = min(batch_size, n - n_done)
            successes = rng.binomial(trials, p, (n_in_batch, p.size)).astype(float)
            fitted, _ = self.fit(successes, parameters[:-1])
            yield successes, fitted

    def refitted_slopes(self, parameters: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Give the slopes that are fitted to `n` simulations, relative to the true ones, as [curve, simulation]."""
        slopes = np.vstack([fitted[:, self.slopes] for _, fitted in self.refits(parameters, n, rng)])
        return np.maximum(slopes / parameters[self.slopes], _FLATTEST).T
