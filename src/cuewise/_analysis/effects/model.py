"""The fitted model of one measure across observers, from which every group result is read."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from cuewise._analysis.effects.design import Design
from cuewise._analysis.effects.likelihoods import Likelihoods
from cuewise._analysis.effects.population import Population, Test
from cuewise._analysis.effects.question import Question, select
from cuewise._analysis.effects.wording import some_of
from cuewise._analysis.means import Mean
from cuewise._analysis.measures import Cell, Names
from cuewise._core.errors import UnusableError
from cuewise._core.text import label_text
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Bools, Floats

_FEWEST_BRACKETED = 1 / 3  # of a stratum's curves, not counting one. With fewer, its intervals would not hold
_FEWEST_BRACKETED_ESTIMATES = 0.55  # the same without draws, since the others' estimates are then biased
_FEWEST_TO_NAME, _BY_CHANCE = 7, 0.02  # observers, and how often one of them is named though all are ordinary
_EVERYTHING = Question()


class Estimate(NamedTuple):
    """A weighted sum of the strata's means, on the measure's scale. If it has a `doubt`, it has no error."""

    mean: Mean
    n_observers: int
    doubt: str


class GroupModel(NamedTuple):
    """Wherever a method takes `weights`, they are [group, cell], as `Design.averages` gives them."""

    design: Design
    population: Population
    observed: Floats  # [observer, cell]: each one's own estimate, or NaN
    doubts: dict[tuple[int, int], tuple[str, bool]]  # why a stratum has no interval, and whether it has an estimate
    n_unknown: int  # the cells that were run, but whose trials say nothing of the measure
    is_unbracketed: Bools  # [observer, cell]

    @classmethod
    def fitted(cls, cells: list[Cell], names: Names, question: Question = _EVERYTHING) -> Self:
        """Raise `UnusableError` if fewer than two observers have the measure."""
        selection = select(cells, names, question) if cells else None
        known = [cell for cell in selection.cells if cell.evidence.is_known] if selection else []
        if selection is None or len({cell.observer for cell in known}) < 2:
            raise UnusableError("fewer than two observers have it")
        design, evidence = Design.of(selection._replace(cells=known), names)
        likelihoods = Likelihoods(evidence)
        with single_threaded_blas():
            population = Population.fitted(likelihoods, design.predictors(), design.group)
        observed = likelihoods.origin[0] + likelihoods.unit[0] * likelihoods.centre[..., 0]
        observed = np.where(likelihoods.is_present, observed, np.nan)
        is_unbracketed = np.array([[one is not None and not one.is_bracketed for one in own] for own in evidence])
        fewest = _FEWEST_BRACKETED if likelihoods.has_draws else _FEWEST_BRACKETED_ESTIMATES
        doubts = _doubts_of_strata(design, is_unbracketed, observed, fewest)
        n_unknown = len(selection.cells) - len(known)
        return cls(design, population, observed, doubts, n_unknown, is_unbracketed)

    def stored(self) -> dict[str, Any]:
        return self._asdict() | {"design": self.design._asdict(), "population": self.population._asdict()}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {"design": Design(**stored["design"]), "population": Population(**stored["population"])}
        return cls(**stored | parts)

    def by_condition(self) -> dict[Any, Floats]:
        """Give the weights of each condition's mean."""
        return {condition: weights for (condition,), weights in self.design.averages([self.design.whole]).items()}

    def estimate(self, weights: Floats, covariate: str | None = None) -> Estimate:
        """Give the weighted sum of the means or, for a `covariate`, of its slopes."""
        doubts = self._doubts(weights)
        mean = self._population_for(weights).mean(self._hypothesis(weights, covariate))
        if doubts:
            has_estimate = all(has_own for _, has_own in doubts)
            mean = Mean(mean.value if has_estimate else np.nan, np.nan, np.nan)
        return Estimate(mean, int(self._who_has(weights).sum()), _causes(doubts))

    def n_compared(self, contrast: Floats) -> int:
        """Count the observers who are on both sides of a contrast or, if it is between groups, on either."""
        on_one, on_other = self._who_has(np.maximum(contrast, 0)), self._who_has(np.minimum(contrast, 0))
        return int(np.sum(on_one & on_other) or np.sum(on_one | on_other))

    def _who_has(self, weights: Floats) -> Bools:
        """Mark the observers who have any of the cells that have weight."""
        return np.asarray(np.any(np.isfinite(self.observed) & _is_used(weights)[self.design.group], axis=1))

    def predicted(self, weights: Floats, covariate: str, distance: float) -> Mean:
        """Give the weighted sum of the means, at this distance from a covariate's own mean."""
        if self._doubts(weights):
            return Mean(np.nan, np.nan, np.nan)
        hypothesis = self._hypothesis(weights, None) + distance * self._hypothesis(weights, covariate)
        return self._population_for(weights).mean(hypothesis)

    def test(self, contrasts: Floats, covariate: str | None = None) -> tuple[Test, str]:
        """Test orthonormal contrasts, [contrast, group, cell]. Give any doubt too."""
        used = np.abs(contrasts).sum(axis=0)
        if doubts := self._doubts(used):
            return Test(np.nan, np.nan, np.nan, np.nan), _causes(doubts)
        return self._population_for(used).test(np.array([self._hypothesis(one, covariate) for one in contrasts])), ""

    def own_estimates(self, weights: Floats) -> Floats:
        """Give each observer's own weighted mean, which is NaN if they lack any of its cells."""
        own_weights = weights[self.design.group]
        totals = np.sum(np.where(_is_used(own_weights), own_weights * self.observed, 0), axis=1)
        sizes = own_weights.sum(axis=1)
        return np.divide(totals, sizes, out=np.full(sizes.size, np.nan), where=sizes > 0)

    def dominant_observer(self, weights: Floats, covariate: str | None = None) -> str:
        """Name any observer who supplies most of an estimate's variance, and more than chance would (Grubbs's test)."""
        n = self.estimate(weights).n_observers
        if n < _FEWEST_TO_NAME:
            return ""
        t = stdtrit(n - 2, _BY_CHANCE / (2 * n))
        most_by_chance = (n - 1) / n * t**2 / (n - 2 + t**2)
        shares = self.population.shares_of_variance(self._hypothesis(weights, covariate))
        return label_text(self.design.observers[shares.argmax()]) if shares.max() > max(most_by_chance, 0.5) else ""

    def _population_for(self, weights: Floats) -> Population:
        """Enlarge the errors for the stratum in use that has the largest share of unbracketed curves.

        Such curves lean on the population's spread and slopes, whose own errors the sandwich leaves out. The factor
        comes from simulations. It is 1.02 for a share of 15%, and 1.33 for a half.
        """
        if not self.is_unbracketed.any():
            return self.population
        in_group = np.eye(len(weights))[self.design.group].T  # [group, observer]
        shares = in_group @ self.is_unbracketed / np.maximum(in_group @ np.isfinite(self.observed), 1)
        worst = min(shares[_is_used(weights)].max(initial=0), 1 - _FEWEST_BRACKETED)
        return self.population._replace(influence=self.population.influence / (1 - worst**2))

    def _doubts(self, weights: Floats) -> list[tuple[str, bool]]:
        is_used = _is_used(weights)
        return [doubt for stratum, doubt in self.doubts.items() if is_used[stratum]]

    def _hypothesis(self, weights: Floats, covariate: str | None) -> Floats:
        """Weigh the population's coefficients. The groups share their slopes, which are per SD of the covariate."""
        n_groups, n_cells = weights.shape
        hypothesis = np.zeros((n_groups + len(self.design.covariates), n_cells))
        if covariate is None:
            hypothesis[:n_groups] = weights
        else:
            place = n_groups + list(self.design.covariates).index(covariate)
            hypothesis[place] = weights.sum(axis=0) / self.design.covariates[covariate].std()
        return hypothesis.ravel()


def _doubts_of_strata(
    design: Design, is_unbracketed: Bools, observed: Floats, fewest_bracketed: float
) -> dict[tuple[int, int], tuple[str, bool]]:
    doubts, predictors = {}, design.predictors()
    is_constant = np.nanmin(observed) == np.nanmax(observed)
    for group, cell in design.strata:
        has_cell = np.isfinite(observed[:, cell])
        own = is_unbracketed[has_cell & (design.group == group), cell]
        n_bracketed = np.sum(~own)
        n_coefficients = np.unique(design.group[has_cell]).size + len(design.covariates)
        place = design.name_of((group, cell))
        if own.any() and n_bracketed - 1 < fewest_bracketed * len(own):
            cause = f"in {place}, the stimuli bracket only {n_bracketed} of {len(own)} curves, which is too few"
            doubts[group, cell] = cause, False
        elif len(own) < 2 + len(design.covariates):
            doubts[group, cell] = f"{place} has too few observers ({len(own)})", not design.covariates
        elif design.covariates and np.linalg.matrix_rank(predictors[has_cell], rtol=1e-6) < n_coefficients:
            doubts[group, cell] = f"in {place}, a covariate is constant or confounded with the rest", False
        elif is_constant:
            doubts[group, cell] = "every observer has the same value", True
    return doubts


def _is_used(weights: Floats) -> Any:
    return np.abs(weights) > 1e-12


def _causes(doubts: list[tuple[str, bool]]) -> str:
    return some_of([cause for cause, _ in doubts])
