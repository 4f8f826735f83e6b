"""Simulated observers: how each responds to a cue alone, and to cues together under each strategy.

In any condition an observer's estimate is a weighted sum of the cues' values, plus noise. An observer who switches
between cues has several sets of weights and picks one on each trial, so in general the estimate is a `Mixture`.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.lapses import Asymptotes
from cuewise._core.text import label_text
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._experiment.design import Combined, Design, require_mapping
from cuewise.cues._optimum import precision_shares

STRATEGIES = ("optimal", "correlated", "fixed-weights", "best-cue", "worst-cue", "switching")


@dataclass(frozen=True)
class Mixture:
    """How an observer responds in a condition: on each trial by one component, with its own weights and noise."""

    probability: Floats  # [component]
    weights: Floats  # [component, cue]
    sd: Floats  # [component]

    @property
    def n_cues(self) -> int:
        return self.weights.shape[1]

    @property
    def switches(self) -> bool:
        return self.sd.size > 1

    def choice_probability(self, cue_values: Floats, intervals: int, lapse: float, lapse_bias: float = 0.5) -> Floats:
        """Give the chance of "yes" on each trial. `cue_values` is [trial, cue], or [trial, 1] if the cues agree."""
        if cue_values.shape[1] == 1:
            means = cue_values
        else:
            means = cue_values @ self.weights.T
        by_component = ndtr(means / (self.sd * np.sqrt(intervals)))
        attentive = np.minimum(by_component @ self.probability, 1)  # which rounding could take past 1
        return Asymptotes(base=0.0, rate=lapse_bias, span=1.0).probability(attentive, lapse)


@dataclass(frozen=True)
class Population:
    """Observers who share a strategy, and whose cues' SDs vary about `sigmas`."""

    design: Design
    sigmas: Floats  # [condition], and NaN in combined conditions
    strategy: str
    spread: float  # the SD between observers of each cue's log SD
    correlation: float  # between the cues' errors, under the "correlated" strategy
    weights: Floats | None = None
    binding: float | None = None  # if set, a combination's label is (its name, the cue that is asked about)

    @classmethod
    def checked(
        cls,
        sigmas: Mapping[Any, float],
        combined: Combined | None,
        strategy: str,
        spread: float,
        correlation: float,
        weights: ArrayLike | None = None,
    ) -> Self:
        """Build a population from a user's options, which are those of `simulate_settings`."""
        design = _checked_design(sigmas, combined)
        sigma_by_condition = np.full(len(design.conditions), np.nan)
        for index, (cue, sigma) in enumerate(sigmas.items()):
            sigma_by_condition[index] = checks.number(f"sigmas[{cue!r}]", sigma, low=1e-40, high=1e40)
        checks.one_of("strategy", strategy, STRATEGIES)
        checked_weights = None if weights is None else _checked_weights(weights, design, strategy)
        return cls(
            design=design,
            sigmas=sigma_by_condition,
            strategy=strategy,
            spread=checks.number("spread", spread, low=0, high=3, ends="[]"),
            correlation=checks.number("correlation", correlation, low=0, high=1, ends="[)"),
            weights=checked_weights,
        )

    def reporting(self, binding: float | None) -> Self:
        """Show each combination once for each of its cues, and ask about that cue. None changes nothing.

        `binding` is the share of the way that a report moves from that cue's own estimate to the combined one.
        """
        if binding is None:
            return self
        members = self.design.members()
        single_cues = [name for name in self.design.conditions if name not in members]
        questions: dict[Hashable, Any] = {}
        for name, cues in members.items():
            for cue in cues:
                questions[name, cue] = cues
        return replace(
            self,
            design=Design.from_labels([*single_cues, *questions], questions),
            sigmas=np.append(self.sigmas[~np.isnan(self.sigmas)], np.full(len(questions), np.nan)),
            binding=checks.number("binding", binding, low=0, high=1, ends="[]"),
        )

    def draw(self, rng: np.random.Generator) -> list[Mixture]:
        """Draw one observer who responds along a line, as a mixture for each condition."""
        one_axis = np.ones((1, self.sigmas.size))
        return self.draw_axes(one_axis, rng)[0]

    def draw_axes(self, shapes: Floats, rng: np.random.Generator, *, anisotropic: bool = False) -> list[list[Mixture]]:
        """Draw one observer who responds with points, as a mixture for each axis and condition.

        `shapes` is from `cue_shapes`. An `anisotropic` observer weighs the cues on each axis by their SDs on that
        axis, and any other by their overall SDs.
        """
        sigmas = self.sigmas * np.exp(self.spread * rng.standard_normal(self.sigmas.size))
        if not self.spread and len(shapes) == 1:
            return [self._typical_observer]
        by_axis = []
        for shape in shapes:
            on_axis = sigmas * shape
            by_axis.append(self._mixtures(on_axis, believed=on_axis if anisotropic else sigmas))
        return by_axis

    @cached_property
    def _typical_observer(self) -> list[Mixture]:
        return self._mixtures(self.sigmas, believed=self.sigmas)

    def _mixtures(self, sigmas: Floats, believed: Floats) -> list[Mixture]:
        """Give a mixture for each condition. The true `sigmas` set its noise, and those `believed` set its weights."""
        mixtures = [Mixture(np.ones(1), np.ones((1, 1)), sd) for sd in sigmas[:, None]]
        for combined, cues in zip(self.design.combined, self.design.cues, strict=True):
            mixture = self._combine(sigmas[cues], believed[cues])
            if self.binding is not None:
                mixture = self._partly_bound(mixture, sigmas[cues], self._is_reported(combined, cues), self.binding)
            mixtures[combined] = mixture
        return mixtures

    def _combine(self, sigmas: Floats, believed: Floats) -> Mixture:
        """Apply the strategy to the cues of one combination."""
        each_cue_alone = np.eye(sigmas.size)
        correlation = self._correlation_matrix(each_cue_alone)
        reliability = believed**-2
        weights = reliability if self.weights is None else self.weights
        match self.strategy:
            case "switching":
                return Mixture(probability=weights / weights.sum(), weights=each_cue_alone, sd=sigmas)
            case "correlated":
                weights = precision_shares(reliability, correlation, nonnegative=True)
            case "fixed-weights" if self.weights is None:
                weights = np.ones(sigmas.size)
            case "best-cue":
                weights = each_cue_alone[believed.argmin()]
            case "worst-cue":
                weights = each_cue_alone[believed.argmax()]
        weights = weights / weights.sum()
        weighted_sds = weights * sigmas
        variance = weighted_sds @ correlation @ weighted_sds
        return Mixture(probability=np.ones(1), weights=weights[None], sd=np.sqrt([variance]))

    def _correlation_matrix(self, identity: Floats) -> Floats:
        if self.strategy == "correlated":
            return np.maximum(identity, self.correlation)
        return identity

    def _is_reported(self, combined: int, cues: Ints) -> Bools:
        """Mark which of a combined condition's cues is asked about."""
        label: Any = self.design.conditions[combined]
        _, reported = label
        return np.array([self.design.conditions[cue] == reported for cue in cues])

    def _partly_bound(self, combined: Mixture, sigmas: Floats, is_reported: Bools, binding: float) -> Mixture:
        """Blend the combined estimate with the reported cue's own."""
        weights = binding * combined.weights + (1 - binding) * is_reported
        weighted_sds = weights * sigmas  # [component, cue]
        correlation = self._correlation_matrix(np.eye(sigmas.size))
        variances = np.sum((weighted_sds @ correlation) * weighted_sds, axis=1)
        return Mixture(combined.probability, weights, np.sqrt(variances))


def _checked_design(sigmas: Mapping[Any, float], combined: Combined | None) -> Design:
    """Lay out the single cues and then their combinations. By default one condition combines them all."""
    if not isinstance(sigmas, Mapping) or len(sigmas) < 2:
        raise OptionError(named("sigmas"), ' must give the SDs of two or more cues, as in {"A": 2.0, "V": 1.5}.')
    require_mapping(combined)
    if combined is None:
        name = "+".join(map(label_text, sigmas))
        combined = {name: tuple(sigmas)}
    design = Design.from_labels([*sigmas, *combined], combined)
    if any(label in sigmas for label in combined):
        raise OptionError(
            named("sigmas"), " must list single cues only: the strategy decides the combined conditions' SDs."
        )
    return design


def _checked_weights(given: ArrayLike, design: Design, strategy: str) -> Floats:
    # Weights can be matched to cues by label only if every combination has the same cues in the same order.
    orders = {tuple(cues) for cues in design.members().values()}
    labels = orders.pop() if len(orders) == 1 else None
    weights = _table.finite("weights", _table.by_label("weights", given, labels))

    has_one_for_each_cue = all(weights.shape == cues.shape for cues in design.cues)
    if not has_one_for_each_cue or not np.isclose(weights.sum(), 1):
        raise OptionError(named("weights"), " must hold one number for each cue of a combination, and sum to 1.")
    if strategy not in ("fixed-weights", "switching"):
        raise OptionError(named("weights"), ' apply only to the strategies "fixed-weights" and "switching".')
    if strategy == "switching" and weights.min() < 0:
        raise ValueError("A switching observer's weights are probabilities, and cannot be negative.")
    return weights


def cue_shapes(n_conditions: int, dimensions: int, elongation: float = 1.0) -> Floats:
    """Give the factor by which each cue's SD is scaled on each axis, as [axis, condition]. Its squares sum to 1.

    The first cue's scatter is stretched along the first axis, the second's along the second, and so on in turn.
    """
    long_axis = np.arange(n_conditions) % dimensions
    is_long_axis = np.arange(dimensions)[:, None] == long_axis
    shapes = np.where(is_long_axis, elongation, 1.0)
    return shapes / np.linalg.norm(shapes, axis=0)


def split_conflicts(levels: Floats, conflicts: Floats, n_cues: int) -> Floats:
    """Give the cues' values as [trial, cue], with the first half a conflict above the level and the others half below.

    A cue that is alone lies at the level.
    """
    shares = [0.5] + [-0.5] * (n_cues - 1) if n_cues > 1 else [0.0]
    return levels[:, None] + np.outer(conflicts, shares)


def draw_estimates(
    axes: Sequence[Mixture], cue_values: Floats | None, noise: Floats, rng: np.random.Generator
) -> Floats:
    """Give an observer's estimates in one condition as [trial, axis], from `noise` of that shape and of unit scale.

    `cue_values` is [trial, cue] along the first axis, or None for cues at zero. A switch of cue takes every axis along.
    """
    first_axis = axes[0]
    component: Any = 0
    if first_axis.switches:
        component = rng.choice(first_axis.sd.size, size=len(noise), p=first_axis.probability)
    estimates = noise * np.array([axis.sd[component] for axis in axes]).T
    if cue_values is not None:
        estimates[:, 0] += np.sum(cue_values * first_axis.weights[component], axis=1)
    return estimates
