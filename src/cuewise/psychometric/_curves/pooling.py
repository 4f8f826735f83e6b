"""Refitting all observers' curves together, so that they share strength."""

from typing import Any, NamedTuple

import numpy as np

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core.errors import OptionError, named
from cuewise._core.progress import Progress, Verbose
from cuewise._core.threads import Workers, single_threaded_blas
from cuewise._core.typing import Ints
from cuewise._sampling.run import Run
from cuewise.psychometric._curves import notes
from cuewise.psychometric._curves.fit import Curve, FitOptions
from cuewise.psychometric._engine import pooled
from cuewise.psychometric._engine.posterior import N_DRAWS

_FEWEST_OBSERVERS = 3  # two say next to nothing of how observers vary


class Population(NamedTuple):
    curves: list[Curve]  # one for each condition
    variation: list[Row]
    convergence_warning: str | None


def pool_curves(curves: list[Curve], options: FitOptions, seed: np.random.SeedSequence, verbose: Verbose) -> Population:
    """Give each fitted curve its pooled posterior, in place, and give the population's."""
    fitted = [curve for curve in curves if curve.data is not None]
    fitted = [fitted[place] for place in _table.fixed_order([(curve.observer, curve.condition) for curve in fitted])]
    observer, observers = _numbered([curve.observer for curve in fitted])
    condition, conditions = _numbered([curve.condition for curve in fitted])
    if len(observers) < _FEWEST_OBSERVERS:
        cause = f" needs curves from at least {_FEWEST_OBSERVERS} observers, and there are {len(observers)}. "
        raise OptionError(named("pool"), cause, "Name their column in ", named("observer"), ", or leave it out.")

    data = [curve.data for curve in fitted if curve.data is not None]
    # Each curve's own midpoint and scale are where its chains start.
    unpooled = np.median([curve.draws[:2] for curve in fitted], axis=2).astype(float)
    with single_threaded_blas(), Progress(0, "Pooling", verbose) as progress, Workers(1) as workers:
        run = Run(4, N_DRAWS // 2, None, 1, seed, workers, progress)
        found = pooled.pool(data, unpooled, observer, condition, options.model, options.quantile_levels, run)

    population = {}
    for label in dict.fromkeys(curve.condition for curve in curves if curve.condition in conditions):
        place = conditions.index(label)
        n_trials = sum(curve.n for curve in fitted if curve.condition == label)
        typical = Curve(label, n_trials, options.directions.sign(label))
        typical.adopt(found.ends[place], found.population[place], options)
        typical.cautions = [] if typical.is_bracketed else [notes.UNBRACKETED]
        population[label] = typical
    for curve, posterior in zip(fitted, found.curves, strict=True):
        is_held = population[curve.condition].is_bracketed
        curve.adopt(curve.ends, posterior, options, is_held=is_held)
        if is_held:
            curve.source = "the other observers"

    label_of = {None: None} | dict(enumerate(conditions))
    variation = [row | {"condition": label_of[row["condition"]]} for row in found.variation]
    return Population(list(population.values()), variation, found.convergence_warning)


def _numbered(labels: list[Any]) -> tuple[Ints, list[Any]]:
    """Give each label's place among the distinct ones, and those."""
    place = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    return np.array([place[label] for label in labels]), list(place)
