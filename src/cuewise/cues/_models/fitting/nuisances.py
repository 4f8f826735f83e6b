"""The search of a built-in model, with the nuisance parameters that an observer's trials call for.

A bias or growing noise that is left out can make the wrong strategy win, and one that is put in for nothing blurs the
comparison. So each model takes those that improve its own score, one step at a time.
"""

from typing import NamedTuple

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.cue_likelihood import CueLikelihood
from cuewise.cues._models.fitting.maximising import maximise
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.search import SearchResult, search
from cuewise.cues._models.fitting.strategies import STRATEGIES, UNITY

_PROMISING = 0.4  # of a nuisance's price, which the score test must promise before a climb is tried
_CLOSE_BEHIND = 3.0  # nats, within which a nested model makes the one that contains it take its nuisances too
_RIDGE = 0.01


class Shaped(NamedTuple):
    nuisances: frozenset[str]
    likelihood: CueLikelihood
    found: SearchResult


class Searches:
    """The searches of one observer under models of one shape. Those that several models need are run once.

    `price` is the nats that the score charges for a parameter.
    """

    def __init__(self, cells: ObserverCells, space: Parameters, n_starts: int, price: float) -> None:
        self._cells, self._space = cells, space
        self._n_starts, self._price = n_starts, price
        self._best: dict[str, Shaped] = {}
        self._simple: dict[tuple[str, frozenset[str]], SearchResult] = {}

    def best(self, model: str) -> Shaped:
        if model not in self._best:
            self._best[model] = self._shaped(model)
        return self._best[model]

    def _shaped(self, model: str) -> Shaped:
        shaped = self._under(model, frozenset())
        nuisances, point = _called_for(CueLikelihood(model, self._cells, self._space), shaped.found.point, self._price)
        if nuisances:
            shaped = self._under(model, nuisances, point)

        # A rule may only be standing in for a nuisance of a simpler model. Given both, the better one keeps the credit.
        for name in sorted(set(self._simpler(model)) & set(STRATEGIES[model].nested)):
            nuisances |= self._rival_explanation(name, shaped.found.log_likelihood)
        if nuisances != shaped.nuisances:
            shaped = self._under(model, nuisances, shaped.found.point)
        return shaped

    def _rival_explanation(self, nested: str, log_likelihood: float) -> frozenset[str]:
        """Give the nuisances with which a nested model comes close to a log-likelihood, if any bring it so far.

        Growth is what causal inference most resembles, so it is tried even where it did not pay for itself.
        """
        own, _, found = self.best(nested)
        if found.log_likelihood > log_likelihood - _CLOSE_BEHIND:
            return own
        with_growth = own | ({"growth"} & self._space.nuisances().keys())
        is_close = self._simple_fit(nested, with_growth).log_likelihood > log_likelihood - _CLOSE_BEHIND
        return with_growth if is_close else frozenset()

    def _simpler(self, model: str) -> list[str]:
        """A model with a rule starts from these, and is compared with them. Same/different judgements fit neither."""
        is_only_unity = (self._cells.kind_columns.task == UNITY).all()
        return ["fusion", "segregation"] if STRATEGIES[model].rule and not is_only_unity else []

    def _under(self, model: str, nuisances: frozenset[str], also_from: Floats | None = None) -> Shaped:
        likelihood = CueLikelihood(model, self._cells, self._space.allowing(nuisances))
        simpler = {name: self._simple_fit(name, nuisances) for name in self._simpler(model)}
        n_starts = self._n_starts if likelihood.rule else max(self._n_starts // 4, 1)
        found = self._simple[model, nuisances] = search(likelihood, simpler, n_starts, also_from)
        return Shaped(nuisances, likelihood, found)

    def _simple_fit(self, model: str, nuisances: frozenset[str]) -> SearchResult:
        at_best = self.best(model).found.point
        if (model, nuisances) not in self._simple:
            self._under(model, nuisances, at_best)
        return self._simple[model, nuisances]


def _called_for(full: CueLikelihood, point: Floats, price: float) -> tuple[frozenset[str], Floats]:
    """From the maximum without any, add or drop one nuisance at a time. Give the best set, and its maximum."""
    is_member = {name: np.isin(full.free, places) for name, places in full.parameters.nuisances().items()}
    is_member = {name: own for name, own in is_member.items() if own.any()}  # by free coordinate
    at_zero = point[full.free]
    chosen: frozenset[str] = frozenset()

    def held_under(nuisances: frozenset[str]) -> np.ndarray:
        return np.any([own * (name not in nuisances) for name, own in is_member.items()], axis=0)

    for _ in range(2 * len(is_member)):
        _, (gradient,), (information,) = full.expansion(point[None], full.counts[None], exact=False)
        here = point[full.free]
        can_move = (here > full.transform.low[full.free]) | (gradient > 0)
        can_move &= np.isfinite(here) & ((here < full.transform.high[full.free]) | (gradient < 0))
        sets = [chosen, *(chosen - {name} for name in sorted(chosen) if len(chosen) > 1)]
        for name in sorted(is_member.keys() - chosen):
            moving = np.flatnonzero(can_move & ~held_under(chosen | {name}))
            if _expected_gain(gradient, information, moving) > _PROMISING * price * is_member[name].sum():
                sets.append(chosen | {name})
        if len(sets) == 1:
            break

        held = np.array([held_under(own) for own in sets])
        starts = np.tile(point, (len(sets), 1))
        starts[:, full.free] = np.where(held, at_zero, here)
        maxima = maximise(full, starts, held=held, tolerance=0.02)
        best = int(np.argmax(maxima.log_likelihoods + price * held.sum(axis=1)))
        chosen, point = sets[best], maxima.points[best]
        if best == 0:
            break
    return chosen, point


def _expected_gain(gradient: Floats, information: Floats, moving: Ints) -> float:
    """Give the nats that a Newton step in some coordinates promises, which is half the score statistic."""
    curvature = information[np.ix_(moving, moving)] + _RIDGE * np.eye(moving.size)
    return float(gradient[moving] @ np.linalg.lstsq(curvature, gradient[moving])[0] / 2)
