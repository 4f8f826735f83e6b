"""Probit regressions with lapses: their mode, its uncertainty, and fits to simulated choices.

The model is P = lapse · bias + (1 − lapse) · Φ(design · coefficients). A compiled kernel maximises its penalised
likelihood, which is quick enough to repeat for every simulated observer. A cell is one row of the design, with its
counts of trials and successes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from cuewise._core.lapses import Asymptotes
from cuewise._core.typing import Bools, Floats, Ints
from cuewise._ext import psychometric as kernel
from cuewise.psychometric._engine.rate_priors import RATE_PRIORS

# A Beta(a, b) prior on the lapse rate acts as a − 1 lapses and b − 1 attentive trials that are added to the data.
_PRIOR_LAPSES = RATE_PRIORS["lapse"][0] - 1
_PRIOR_ATTENTIVE = RATE_PRIORS["lapse"][1] - 1
_OFTEN = 0.06  # a lapse rate, past which the prior keeps only a few of its attentive trials
_FEW_ATTENTIVE = 0.5
_FIRST_LAPSE = 0.02
_BIASES = np.array([0.63, 0.85, 0.92, 0.98])  # that are tried beside three quarters, or else their mirror images
_WORTH_A_SEARCH = 0.3  # a gain in log likelihood, at a bias of a quarter or three quarters
_BIAS_PRECISION = 12.0  # that of a uniform distribution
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
    lapse_bias: float = 0.5  # the share of lapses that are successes. Any other value counts as fitted
    dispersion: float = 1.0  # the variance of the counts, over the binomial
    prior_attentive: float = _PRIOR_ATTENTIVE

    @classmethod
    def single(cls, design: Floats, trials: Floats, lapse: float | None) -> Self:
        """Make one regression that owns all the cells."""
        starts = np.array([0, len(design)], np.intp)
        return cls(np.ascontiguousarray(design), starts, trials, lapse)

    def like(self, design: Floats, trials: Floats, lapse: float | None) -> Self:
        """Make one regression that has this model's lapse bias and dispersion."""
        return replace(self.single(design, trials, lapse), lapse_bias=self.lapse_bias, dispersion=self.dispersion)

    @property
    def asymptotes(self) -> Asymptotes:
        return Asymptotes(base=0.0, rate=self.lapse_bias, span=1.0)

    @property
    def is_freed(self) -> bool:
        """Whether this is the model of an observer who lapses often."""
        return self.prior_attentive == _FEW_ATTENTIVE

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
            self.lapse_bias,
            _PRIOR_LAPSES,
            self.prior_attentive,
            parameters,
            converged,
        )
        return parameters, bool(converged.all())

    def freed(self) -> Self:
        """Give the model of an observer who lapses often."""
        return replace(self, prior_attentive=_FEW_ATTENTIVE)

    def freed_for_guessing(self, successes: Floats, parameters: Floats) -> tuple[Self, Floats]:
        """Refit an observer who lapses often, without the prior that lapses are rare. It would flatten their curves."""
        if self.lapse is not None or parameters[-1] < _OFTEN:
            return self, parameters
        model = self.freed()
        (fitted,), converged = model.fit(successes[None], parameters[:-1])
        return (model, fitted) if converged and fitted[self.slopes].min() > 0 else (self, parameters)

    def with_likeliest_bias(self, successes: Floats, parameters: Floats) -> tuple[Self, Floats]:
        """Let lapses favour one response, if that is worth a parameter by Akaike's criterion.

        `parameters` are the fit to `successes`, [cell], at this model's bias. Give the better model, and its fit.
        """

        def refit(bias: float) -> tuple[float, Any, Floats]:
            model = replace(self, lapse_bias=bias)
            (fitted,), converged = model.fit(successes[None], parameters[:-1])
            is_usable = converged and fitted[self.slopes].min() > 0
            return model._log_likelihood(successes, fitted) if is_usable else -np.inf, model, fitted

        as_it_is = self._log_likelihood(successes, parameters)
        lower, upper = refit(0.25), refit(0.75)
        if max(lower[0], upper[0]) < as_it_is + _WORTH_A_SEARCH:
            return self, parameters
        tried = [upper, *map(refit, _BIASES)] if upper[0] > lower[0] else [lower, *map(refit, 1 - _BIASES)]
        highest, model, fitted = tried[np.argmax([log_likelihood for log_likelihood, _, _ in tried])]
        return (model, fitted) if highest > as_it_is + 1 else (self, parameters)

    def _log_likelihood(self, successes: Floats, parameters: Floats) -> float:
        p = np.clip(self.asymptotes.probability(ndtr(self.probit(parameters)), parameters[-1]), 1e-15, 1 - 1e-15)
        return float(successes @ np.log(p) + (self.trials - successes) @ np.log1p(-p)) / self.dispersion

    def probit(self, parameters: Floats) -> Floats:
        """Give each cell's linear predictor."""
        coefficients = parameters[:-1].reshape(-1, self.design.shape[1])  # [regression, coefficient]
        return np.vecdot(self.design, coefficients.repeat(self.starts[1:] - self.starts[:-1], axis=0))

    def probability(self, parameters: Floats) -> Floats:
        """Give the probability of success as [..., cell], from parameters that are [..., parameter]."""
        coefficients, lapse = parameters[..., :-1], parameters[..., -1:]
        p = self.asymptotes.probability(ndtr(coefficients @ self._joint_design.T), lapse)
        return np.clip(p, 1e-15, 1 - 1e-15)

    def jacobian(self, parameters: Floats) -> Floats:
        """Differentiate each cell's probability by the coefficients and the lapse's logit, as [cell, parameter]."""
        probit, lapse = self.probit(parameters), parameters[-1]
        by_probit = self.asymptotes.scale(lapse) * np.exp(-(probit**2) / 2) / np.sqrt(2 * np.pi)
        by_lapse_logit = self.asymptotes.by_lapse(ndtr(probit)) * lapse * (1 - lapse)
        return np.column_stack([self._joint_design * by_probit[:, None], by_lapse_logit])

    def covariance(self, parameters: Floats) -> Floats:
        """Invert Fisher's information for the coefficients and the lapse's logit. A fixed lapse has no variance."""
        lapse = parameters[-1]
        jacobian = self.jacobian(parameters)
        p = self.probability(parameters)
        precision = self.trials / (self.dispersion * p * (1 - p))  # of each cell's proportion
        information = jacobian.T @ (jacobian * precision[:, None])
        information[-1, -1] += (_PRIOR_LAPSES + self.prior_attentive) * lapse * (1 - lapse)
        if self.lapse_bias != 0.5:
            # The bias is profiled out. It raises every probability alike, and its range is worth a little information.
            coupling = lapse * precision @ jacobian
            information -= np.outer(coupling, coupling) / (lapse**2 * precision.sum() + _BIAS_PRECISION)

        # The ridge matters only for a curve so steep that no stimulus falls on its slope. Padding has no information
        # at all, so it is given a unit to keep the matrix invertible.
        ridge = 1e-12 * information.diagonal() + 1e-100
        information += np.diag(ridge + np.append(self.is_padding, 0))

        n_free = parameters.size if self.lapse is None else parameters.size - 1
        covariance = np.zeros_like(information)
        covariance[:n_free, :n_free] = np.linalg.inv(information[:n_free, :n_free])
        return covariance

    def refits(self, parameters: Floats, n: int, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        """Simulate `n` binomial data sets from these parameters, and fit each.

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
        binomial_ratios = np.maximum(slopes / parameters[self.slopes], _FLATTEST).T
        return binomial_ratios ** np.sqrt(self.dispersion)
