"""How much one of a curve's parameters, or a condition's SD, varies between an observer's blocks.

Each block's value is the curve's own, plus a part that all the conditions share in that block, plus a part of the
condition's own, plus a known error. The shared part widens each curve's interval, but cancels from a contrast.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from cuewise._analysis.excess import DISPERSIONS, EVEN_PRIOR, NEGLIGIBLE, Excess, ExcessPrior, beyond_grid
from cuewise._core.typing import Floats, Ints

SHARES_IN_COMMON = np.array([0, 0.6, 0.9, 1])  # of the variance between blocks: the kinds of excess

# A few blocks hardly show how much is shared, and only the conditions' own part makes false contrasts, so the prior
# favours it. A slight excess does no harm and cannot be ruled out, so mass on it would only widen clean intervals.
BLOCK_PRIOR = ExcessPrior(
    odds=1.0, sizes=EVEN_PRIOR.sizes * (1 - 1 / DISPERSIONS[1:]) ** 3, kinds=np.array([0.85, 0.05, 0.05, 0.05])
)
# The tests of cue combination rest on the noise alone, and a block measures that poorly.
NOISE_PRIOR = BLOCK_PRIOR._replace(odds=3.5)
# Observers who are unsteady in one way are taken to be so in others, at odds that are this many times higher.
_UNSTEADY_ODDS = 10
_LOG_ODDS_AGAINST_UNSTEADY = np.log(50)


class BlockEffects(NamedTuple):
    """The estimates and their precisions, as [block, curve]. A curve that a block lacks has no precision there."""

    estimates: Floats
    precisions: Floats

    @property
    def df(self) -> int:
        return int(np.maximum(np.sum(self.precisions > 0.01, axis=0) - 1, 0).sum())

    @property
    def error_variance(self) -> float:
        """That of a typical estimate, in units of which the excess is measured."""
        variance = float(np.count_nonzero(self.precisions) / self.precisions.sum())
        means = np.sum(self.precisions * self.estimates, axis=0) / np.maximum(self.precisions.sum(axis=0), 1e-300)
        chi_square = np.sum(self.precisions * (self.estimates - means) ** 2)
        return variance * float(beyond_grid(chi_square, self.df))

    def times(self, factors: Floats) -> Self:
        """Change each curve's unit."""
        return self._replace(estimates=self.estimates * factors, precisions=self.precisions / factors**2)

    def with_dispersion(self, dispersion: float) -> Self:
        """Allow for scatter within the blocks, which makes their estimates less precise."""
        return self._replace(precisions=self.precisions / dispersion)

    def variances(self) -> tuple[Floats, Floats]:
        """Give the variance of the shared part and that of a condition's own, each as [dispersion, kind]."""
        total = self.error_variance * (DISPERSIONS[:, None] - 1)
        return total * SHARES_IN_COMMON, total * (1 - SHARES_IN_COMMON)

    def log_likelihood(self) -> Floats:
        """Give the likelihood with the curves' own values integrated out, as [dispersion, kind]."""
        if not self.df:
            return np.zeros((DISPERSIONS.size, SHARES_IN_COMMON.size))
        shared, own = (variance[..., None] for variance in self.variances())
        # A block's covariance is diagonal but for the shared part, so Sherman and Morrison's formula inverts it.
        inflation = 1 + own[..., None] * self.precisions  # [dispersion, kind, block, curve]
        weights = self.precisions / inflation
        shared_inflation = 1 + shared * weights.sum(axis=-1)
        damped = weights * (shared / shared_inflation)[..., None]
        weighted = weights * self.estimates
        solved = weighted - damped * weighted.sum(axis=-1, keepdims=True)

        information = np.eye(weights.shape[-1]) * (weights.sum(axis=-2)[..., None] + 1e-9) - damped.mT @ weights
        score = solved.sum(axis=-2)
        explained = np.vecdot(score, np.linalg.solve(information, score[..., None])[..., 0])
        squares = np.sum(solved * self.estimates, axis=(-2, -1)) - explained
        log_determinant = np.log(inflation).sum(axis=(-2, -1)) + np.log(shared_inflation).sum(axis=-1)
        return -(squares + log_determinant + np.linalg.slogdet(information).logabsdet) / 2

    def shrunk(self, mass: Floats) -> Floats:
        """Give the best prediction of each block's departure from its curve's mean, given the posterior `mass`."""
        shared, own = self._mean_variances(mass)
        departures = self.estimates - np.sum(self._shares(mass) * self.estimates, axis=0)
        weights = self.precisions / (1 + own * self.precisions)
        in_common = shared * np.sum(weights * departures, axis=1) / (1 + shared * weights.sum(axis=1))
        predicted = in_common[:, None] + own * weights * (departures - in_common[:, None])
        return predicted - np.sum(self._shares(mass) * predicted, axis=0)

    def errors_of_means(self, mass: Floats, n_draws: int, rng: np.random.Generator) -> Floats:
        """Draw how far each curve's mean over these blocks lies from its mean over all, as [curve, draw]."""
        shares = self._shares(mass)
        state = mass.cumsum().searchsorted((rng.permutation(n_draws) + 0.5) / n_draws)
        shared, own = (variance.ravel()[state] for variance in self.variances())

        # The root of the overlap is symmetric, so that the draws do not depend on the blocks' order.
        overlap = shares.T @ shares  # [curve, curve]
        values, vectors = np.linalg.eigh(overlap)
        root = vectors * np.sqrt(np.where(values > 1e-12, values, 0)) @ vectors.T
        normals = rng.standard_normal((2, len(overlap), n_draws))
        return np.sqrt(shared) * (root @ normals[0]) + np.sqrt(np.outer(overlap.diagonal(), own)) * normals[1]

    def _mean_variances(self, mass: Floats) -> tuple[float, float]:
        shared, own = (float(np.sum(mass * variance)) for variance in self.variances())
        return shared, own

    def _shares(self, mass: Floats) -> Floats:
        """Give each block's weight in its curve's mean. The more the blocks differ, the more alike their weights."""
        weights = self.precisions / (1 + sum(self._mean_variances(mass)) * self.precisions)
        return weights / np.maximum(weights.sum(axis=0), 1e-300)


class BetweenBlocks(NamedTuple):
    """Every observer's block effects, and the posterior of how much they vary. An observer is a place in the list."""

    effects: list[BlockEffects]
    excess: Excess

    @classmethod
    def of(cls, effects: list[BlockEffects], prior: ExcessPrior, other_evidence: float = -np.inf) -> Self:
        """`other_evidence` is the log Bayes factor of the study's other kinds of variation."""
        is_unsteady = expit(other_evidence - _LOG_ODDS_AGAINST_UNSTEADY)
        prior = prior._replace(odds=prior.odds * (1 + (_UNSTEADY_ODDS - 1) * is_unsteady))
        log_likelihood = np.array([own.log_likelihood() for own in effects])
        return cls(effects, Excess.of(log_likelihood, sum(own.df for own in effects), prior))

    def who_clearly_varies(self) -> list[int]:
        is_clear = self.excess.is_clear
        return [place for place, own in enumerate(self.effects) if own.df and is_clear[place]]

    def shrunk(self, observer: int) -> Floats:
        return self.effects[observer].shrunk(self.excess.mass[observer])

    def errors_of_means(
        self,
        observer: int,
        confidence: float,
        n_draws: int,
        rng: np.random.Generator,
        order: Ints | slice = slice(None),
    ) -> Floats:
        """Draw as `BlockEffects` does, but give zeros if the errors would hardly widen an interval.

        The curves take their random numbers in this `order`.
        """
        effects, mass = self.effects[observer], self.excess.mass[observer]
        errors = np.zeros((effects.estimates.shape[1], n_draws))
        if effects.df and Excess(mass[None], 0, np.ones(1)).effective(confidence)[0] > NEGLIGIBLE:
            in_order = BlockEffects(effects.estimates[:, order], effects.precisions[:, order])
            errors[order] = in_order.errors_of_means(mass, n_draws, rng)
        return errors

    def sd_quantiles(self, observer: int, levels: Floats) -> Floats:
        """Give quantiles of the SD between one observer's blocks."""
        return np.sqrt(self.effects[observer].error_variance * (self.excess.quantiles(observer, levels) - 1))


def merged_nearby(stimuli: Floats, trials: Floats, step: float) -> Floats:
    """Move stimuli that round to the same `step` to their mean, so that their cells can merge with no bias."""
    _, bins = np.unique(np.round(stimuli / step), return_inverse=True)
    weights = np.maximum(trials, 1e-9)  # a row of counts can have no trials
    return (np.bincount(bins, weights * stimuli) / np.bincount(bins, weights))[bins]
