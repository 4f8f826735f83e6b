"""Simulated observers: how each responds, alone and with cues together."""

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
from cuewise._core.lapses import EVEN_ODDS
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise.cues._experiment.design import Combined, Design, require_mapping
from cuewise.cues._optimum import precision_shares

STRATEGIES = ("optimal", "correlated", "fixed-weights", "best-cue", "worst-cue", "switching")


@dataclass(frozen=True)
class Mixture:
    """How an observer responds in a condition: on each trial, by one row of `weights`, with Gaussian noise."""

    probability: Floats
    weights: Floats
    sd: Floats

    def choice_probability(self, cue_values: Floats, intervals: int, lapse: float) -> Floats:
        """Give the chance of "yes" for each row of values: one per cue, or one that all the cues share."""
        means = cue_values if cue_values.shape[1] == 1 else cue_values @ self.weights.T
        seen = ndtr(means / (self.sd * np.sqrt(intervals))) @ self.probability
        return EVEN_ODDS.probability(np.minimum(seen, 1), lapse)


@dataclass(frozen=True)
class Population:
    """Observers who share a strategy, and whose cues' SDs vary about `sigmas`."""

    design: Design
    sigmas: Floats  # NaN in combined conditions
    strategy: str
    spread: float
    correlation: float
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
        if not isinstance(sigmas, Mapping) or len(sigmas) < 2:
            raise OptionError(named("sigmas"), ' must give the SDs of two or more cues, as in {"A": 2.0, "V": 1.5}.')
        require_mapping(combined)
        if combined is None:
            combined = {"+".join(map(label_text, sigmas)): tuple(sigmas)}
        design = Design.from_labels([*sigmas, *combined], combined)
        if any(label in sigmas for label in combined):
            raise OptionError(
                named("sigmas"), " must list single cues only: the strategy decides the combined conditions' SDs."
            )
        values = np.full(len(design.conditions), np.nan)
        values[: len(sigmas)] = [checks.number(f"sigmas[{k!r}]", v, low=1e-40, high=1e40) for k, v in sigmas.items()]
        checks.one_of("strategy", strategy, STRATEGIES)
        if weights is not None:
            orders = {tuple(cues) for cues in design.members().values()}
            weights = _table.finite(
                "weights", _table.by_label("weights", weights, orders.pop() if len(orders) == 1 else None)
            )
            if any(weights.shape != cues.shape for cues in design.cues) or not np.isclose(weights.sum(), 1):
                raise OptionError(
                    named("weights"), " must hold one number for each cue of a combination, and sum to 1."
                )
            if strategy not in ("fixed-weights", "switching"):
                raise OptionError(named("weights"), ' apply only to the strategies "fixed-weights" and "switching".')
            if strategy == "switching" and weights.min() < 0:
                raise ValueError("A switching observer's weights are probabilities, and cannot be negative.")
        return cls(
            design,
            values,
            strategy,
            checks.number("spread", spread, low=0, high=3, ends="[]"),
            checks.number("correlation", correlation, low=0, high=1, ends="[)"),
            weights,
        )

    def reporting(self, binding: float | None) -> Self:
        """Show each combination once for each of its cues, and ask about that cue."""
        if binding is None:
            return self
        members = self.design.members()
        asked: dict[Hashable, Any] = {(name, cue): cues for name, cues in members.items() for cue in cues}
        design = Design.from_labels([*(name for name in self.design.conditions if name not in members), *asked], asked)
        sigmas = np.append(self.sigmas[~np.isnan(self.sigmas)], np.full(len(asked), np.nan))
        return replace(
            self, design=design, sigmas=sigmas, binding=checks.number("binding", binding, low=0, high=1, ends="[]")
        )

    def draw(self, rng: np.random.Generator) -> list[Mixture]:
        """Draw one observer, as a mixture for each condition."""
        return self.draw_axes(np.ones((1, self.sigmas.size)), rng)[0]

    def draw_axes(self, shapes: Floats, rng: np.random.Generator, *, anisotropic: bool = False) -> list[list[Mixture]]:
        """Draw one observer of points, by axis. `shapes` is [axis, condition]: each axis's share of a cue's SD."""
        sigmas = self.sigmas * np.exp(self.spread * rng.standard_normal(self.sigmas.size))
        if not self.spread and len(shapes) == 1:
            return [self._typical]
        return [self._mixtures(sigmas * shape, sigmas * shape if anisotropic else sigmas) for shape in shapes]

    @cached_property
    def _typical(self) -> list[Mixture]:
        return self._mixtures(self.sigmas, self.sigmas)

    def _mixtures(self, sigmas: Floats, believed: Floats) -> list[Mixture]:
        mixtures = [Mixture(np.ones(1), np.ones((1, 1)), sigma) for sigma in sigmas[:, None]]
        for combined, cues in zip(self.design.combined, self.design.cues, strict=True):
            mixtures[combined] = mixture = self._combine(sigmas[cues], believed[cues])
            if self.binding is not None:
                label: Any = self.design.conditions[combined]
                is_asked = np.array([self.design.conditions[cue] == label[1] for cue in cues])
                weights = self.binding * mixture.weights + (1 - self.binding) * is_asked
                loadings = weights * sigmas[cues]
                correlation = np.maximum(np.eye(cues.size), self.correlation * (self.strategy == "correlated"))
                mixtures[combined] = Mixture(
                    mixture.probability, weights, np.sqrt(np.sum(loadings @ correlation * loadings, axis=1))
                )
        return mixtures

    def _combine(self, sigmas: Floats, believed: Floats) -> Mixture:
        """The SDs that are `believed` set the weights."""
        alone, reliability = np.eye(sigmas.size), believed**-2
        correlation, weights = alone, reliability if self.weights is None else self.weights
        match self.strategy:
            case "switching":
                return Mixture(weights / weights.sum(), alone, sigmas)
            case "correlated":
                correlation = np.maximum(alone, self.correlation)
                weights = precision_shares(reliability, correlation, nonnegative=True)
            case "fixed-weights" if self.weights is None:
                weights = np.ones(sigmas.size)
            case "best-cue":
                weights = alone[believed.argmin()]
            case "worst-cue":
                weights = alone[believed.argmax()]
        weights = weights / weights.sum()
        loadings = weights * sigmas
        return Mixture(np.ones(1), weights[None], np.sqrt([loadings @ correlation @ loadings]))


def cue_shapes(n_conditions: int, dimensions: int, elongation: float = 1.0) -> Floats:
    """Stretch the first cue's scatter along the first axis, the second's along the second, and so on in turn."""
    shapes = np.where(np.arange(dimensions)[:, None] == np.arange(n_conditions) % dimensions, elongation, 1.0)
    return shapes / np.linalg.norm(shapes, axis=0)


def points(axes: Sequence[Mixture], cue_values: Floats | None, noise: Floats, rng: np.random.Generator) -> Floats:
    """Give [trial, axis], for cues that differ along the first axis. A switch of cue takes every axis with it."""
    first = axes[0]
    row = rng.choice(first.sd.size, size=len(noise), p=first.probability) if first.sd.size > 1 else 0
    found = noise * np.array([axis.sd[row] for axis in axes]).T
    if cue_values is not None:
        found[:, 0] += np.sum(cue_values * first.weights[row], axis=1)
    return found
