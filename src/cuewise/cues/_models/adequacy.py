"""Whether a model fits at all: how far it is above guessing, and how far below the data themselves.

For the second, trials are sorted into sets of like ones, and their responses into a few categories. The model's
shortfall is the nats by which the observer's tallies are further from its expectation than its own simulations are.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from cuewise._core.circles import wrap
from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.cue_likelihood import CueLikelihood
from cuewise.cues._models.fitting.own_trials import OwnTrials
from cuewise.cues._models.predictions import levels, nearest
from cuewise.cues._models.simulation import respond

N_REPLICATES = 49
LEAST_EXPLAINED = 0.9  # of the nats between guessing and the data, for a model that is clearly short of them to fit
_CLEARLY = 4.0  # SDs of the simulations
_N_CATEGORIES = 5  # of continuous responses


class Responses(NamedTuple):
    """Those of one task."""

    values: Floats
    n: Floats  # how often each was given
    is_discrete: bool


class Guessing(NamedTuple):
    """The fit of an observer who ignores the stimuli, though they may favour some responses."""

    log_likelihood: float
    n_parameters: int


class Shortfall(NamedTuple):
    nats: float
    is_clear: bool

    def explained(self, above_guessing: float) -> float:
        gain = max(above_guessing, 0)
        return gain / (gain + self.nats) if self.nats > 0 else float(gain > 0)


def guessing(tasks: Iterable[Responses], period: float) -> Guessing:
    log_likelihood, n_parameters = 0.0, 0
    for values, n, is_discrete in tasks:
        if is_discrete:
            totals = np.bincount(np.unique(values, return_inverse=True)[1], n)
            log_likelihood += np.sum(xlogy(totals, totals / totals.sum()))
            n_parameters += totals.size - 1
            continue
        if period:
            centre = np.angle(np.exp(2j * np.pi * values / period).sum()) * period / (2 * np.pi)
            values = wrap(values - centre, period)
        # Settings are uniform or Gaussian, whichever is likelier. This is the width of a uniform that is as likely.
        width = min(period or np.ptp(values), np.sqrt(2 * np.pi * np.exp(1)) * values.std())
        log_likelihood -= values.size * np.log(width) if width else 0
        n_parameters += 2
    return Guessing(float(log_likelihood), n_parameters)


def shortfall_of_built_in(likelihood: CueLikelihood, point: Floats) -> Shortfall:
    cells, is_setting, rng = likelihood.cells, likelihood.is_setting, np.random.default_rng(0)
    like = like_cells(likelihood.cells.kind, cells.first_stimulus, cells.conflict)
    tallies = []
    if is_setting.any():
        settings = np.vstack([cells.setting, respond(likelihood, point, rng, N_REPLICATES)])[:, is_setting]
        category = _categories(settings, is_discrete=bool(likelihood.parameters.buttons))
        tallies.append(_tallies(category, like[is_setting]))
    if not is_setting.all():
        n_trials = cells.counts.sum(axis=0)[~is_setting]
        p_positive = likelihood.predicted(point[None])[0, ~is_setting]
        simulated = rng.binomial(n_trials.astype(np.int64), p_positive, (N_REPLICATES, n_trials.size))
        n_positive = np.vstack([cells.counts[0, ~is_setting], simulated])
        tallies.append(np.array([[np.bincount(like[~is_setting], n) for n in (n, n_trials - n)] for n in n_positive]))
    return _shortfall(tallies)


def shortfall_of_own(trials: OwnTrials, replicates: Floats, sortings: Iterable[Ints]) -> Shortfall:
    """Each of the `sortings` numbers sets of like trials. The largest clear shortfall counts, or else the first."""
    responses = np.vstack([trials.responses, replicates])
    tasks = [(_categories(responses[:, rows], bool(coding.codes)), rows) for coding, rows in trials.by_task()]
    found = [_shortfall([_tallies(category, like[rows]) for category, rows in tasks]) for like in sortings]
    clear = [shortfall for shortfall in found if shortfall.is_clear]
    return max(clear) if clear else found[0]  # the largest of several chance excesses would be too large


def like_cells(kind: Ints, stimulus: Floats, conflict: Floats) -> Ints:
    """Number the sets of one kind of trial, with about the same stimulus and conflict."""
    rounded = [nearest(values, levels(values)) for values in (stimulus, conflict)]
    return crossed([kind, *rounded])


def crossed(factors: list[np.ndarray]) -> Ints:
    """Number the sets of trials that are alike in every factor."""
    return np.unique(np.column_stack(factors), axis=0, return_inverse=True)[1].ravel()


def _categories(responses: Floats, is_discrete: bool) -> Ints:
    """Number responses, [data set, trial]. A setting's category is its rank among the data sets."""
    if is_discrete:
        return np.unique(responses, return_inverse=True)[1].reshape(responses.shape)
    return responses.argsort(axis=0).argsort(axis=0) * _N_CATEGORIES // len(responses)


def _tallies(category: Ints, like: Ints) -> Floats:
    """Count [data set, trial] into [data set, category, set]."""
    shape = (category.max() + 1, like.max() + 1)
    places = category * shape[1] + like
    return np.array([np.bincount(own, minlength=shape[0] * shape[1]).reshape(shape) for own in places], float)


def _shortfall(tallies: list[Floats]) -> Shortfall:
    """The observer's tallies come first. They count toward the expectation too, so that all data sets are alike."""
    nats = np.zeros(1 + N_REPLICATES)
    for own in tallies:
        expected = np.maximum(own.mean(axis=0), 1e-12)
        nats += xlogy(own, own / expected).sum(axis=(1, 2))
    excess = nats[0] - nats[1:].mean()
    return Shortfall(float(max(excess, 0)), bool(excess > _CLEARLY * max(nats[1:].std(), 1)))
