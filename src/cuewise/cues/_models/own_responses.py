"""What a user's own model predicts, found by asking its function about other responses than the observer's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cuewise._core.typing import Floats, Ints
from cuewise.cues._models.fitting.own_likelihood import FOR_DENSITIES, OwnLikelihood
from cuewise.cues._models.fitting.own_trials import Coding

_N_NODES = 200  # across the range of continuous responses
_N_CHECKED = 8  # trials
_TOLERANCE = 0.01  # of a sum of probabilities, which may come from a rough quadrature
_MOST_LOST = 0.1  # of a density, beyond that range or between the nodes


class Distribution(NamedTuple):
    """The responses that a model expects on the trials of one task."""

    rows: Ints
    nodes: Floats
    spacing: float  # of the nodes, or 0 for discrete responses
    mass: Floats  # [row, node]

    @property
    def is_whole(self) -> bool:
        lost = np.abs(self.mass.sum(axis=1) - 1)
        return bool(lost.mean() < _MOST_LOST and lost.max() < 0.9 if self.spacing else lost.max() < _TOLERANCE)

    def draws(self, rng: np.random.Generator, n_draws: int) -> Floats:
        cumulative = self.mass.cumsum(axis=1) / self.mass.sum(axis=1, keepdims=True)
        node = [np.sum(cumulative[:, :-1] < rng.random((self.rows.size, 1)), axis=1) for _ in range(n_draws)]
        return self.nodes[node] + self.spacing * rng.uniform(-0.5, 0.5, (n_draws, self.rows.size))


def audit(likelihood: OwnLikelihood, point: Floats) -> None:
    """Refuse a function that would give a wrong fit without any sign of it."""
    values = likelihood.values(point)[0]
    before = [table.copy() for table in likelihood.tables]
    first = likelihood.by_trial(point)
    for table, original in zip(likelihood.tables, before, strict=True):
        if not table.reindex(columns=original.columns).equals(original):
            raise likelihood.fault("changed its table of trials", values, "Work on a copy.")
    if not np.allclose(likelihood.by_trial(point), first, rtol=1e-12, atol=0):
        remedy = "The search needs a smooth function: use quadrature, or the same random numbers in every call."
        raise likelihood.fault("gave two answers to one call", values, remedy)

    for coding, rows in likelihood.trials.by_task():
        others = _with_other_responses(likelihood, rows, point)
        if len(set(likelihood.trials.responses[rows])) > 1 and np.ptp(first) and np.array_equal(others, first):
            remedy = "Return the probability of the response that was given, as np.where(is_yes, p, 1 - p) does."
            raise likelihood.fault(f"does not depend on the responses in column {coding.column!r}", values, remedy)


def _under(likelihood: OwnLikelihood, responses: Floats, point: Floats) -> Floats:
    trials = likelihood.trials.with_responses(responses)
    return OwnLikelihood(likelihood.model, likelihood.function, trials, likelihood.parameters).by_trial(point)


def _with_other_responses(likelihood: OwnLikelihood, rows: Ints, point: Floats) -> Floats:
    """Give every trial's likelihood, once the responses of some rows of one task are shuffled."""
    responses = likelihood.trials.responses.copy()
    order = rows[np.argsort(responses[rows], kind="stable")]
    responses[order] = responses[order[::-1]]
    return _under(likelihood, responses, point)


def distributions(likelihood: OwnLikelihood, point: Floats, *, must_be_whole: bool) -> list[Distribution] | None:
    """Give each task's distribution, or None if the function does not define them all.

    It does not if a trial's likelihood depends on other trials' responses, or is also that of something else. The
    second cannot be compared with a built-in model, so it is refused if it `must_be_whole`.
    """
    trials, rng = likelihood.trials, np.random.default_rng(0)
    at_own = likelihood.by_trial(point)
    found = []
    for coding, rows in trials.by_task():
        changed = rows[rng.random(rows.size) < 0.5]
        if not np.allclose(np.delete(_with_other_responses(likelihood, changed, point) / at_own, changed), 1):
            # Then only one response can be varied at a time, which is enough to see that a few trials are normalised.
            some = rng.choice(rows, min(rows.size, _N_CHECKED), replace=False)
            masses = [_distribution(likelihood, point, coding, rows, np.array([row]), rng).mass for row in some]
            _require_at_most_one(likelihood, point, np.vstack(masses).sum(axis=1), is_density=not coding.codes)
            return None
        found.append(_distribution(likelihood, point, coding, rows, rows, rng))
        totals = found[-1].mass.sum(axis=1)
        _require_at_most_one(likelihood, point, totals, is_density=not coding.codes)
        if must_be_whole and coding.codes and totals.mean() < 1 - _MOST_LOST:
            deed = f"gives the responses to one trial probabilities that sum to {totals.mean():.3g}"
            raise likelihood.fault(deed, likelihood.values(point)[0], f"They must sum to 1. {FOR_DENSITIES}")
    return found if all(one.is_whole for one in found) else None


def _distribution(
    likelihood: OwnLikelihood, point: Floats, coding: Coding, of_task: Ints, rows: Ints, rng: np.random.Generator
) -> Distribution:
    """Try every response on some `rows` of a task."""
    responses = likelihood.trials.responses.copy()
    nodes, spacing = coding.values, 0.0
    if not coding.codes:
        spacing = np.ptp(responses[of_task]) / _N_NODES
        nodes = responses[of_task].min() + spacing * (np.arange(_N_NODES) + 0.5)
    # Each trial has its own nodes, so that the mean of the sums is unbiased even for a narrow density.
    jitter = spacing * rng.uniform(-0.5, 0.5, rows.size)
    mass = np.empty((rows.size, nodes.size))
    for place, node in enumerate(nodes):
        responses[rows] = node + jitter
        mass[:, place] = _under(likelihood, responses, point)[rows] * (spacing or 1)
    return Distribution(rows, nodes, spacing, mass)


def _require_at_most_one(likelihood: OwnLikelihood, point: Floats, totals: Floats, *, is_density: bool) -> None:
    """A likelihood that is not normalised would win for that alone."""
    values = likelihood.values(point)[0]
    if is_density and totals.mean() - 4 * totals.std() / np.sqrt(totals.size) > 1 + _TOLERANCE:
        deed = f"gives densities that integrate to {totals.mean():.3g}"
        raise likelihood.fault(deed, values, "They must integrate to 1. Did you divide by the SD?")
    if not is_density and totals.max() > 1 + _TOLERANCE:
        deed = f"gives the responses to one trial probabilities that sum to {totals.max():.3g}"
        raise likelihood.fault(deed, values, f"They must sum to 1. {FOR_DENSITIES}")


class Responder(NamedTuple):
    """A fitted model of the user's, which responds by its own simulator if it has one."""

    likelihood: OwnLikelihood
    point: Floats
    simulate: Callable[..., Any] | None
    distributions: list[Distribution] | None

    @property
    def can_respond(self) -> bool:
        return bool(self.simulate or self.distributions)

    def draws(self, rng: np.random.Generator, n_draws: int) -> Floats:
        """Give responses, as [draw, trial]."""
        if self.simulate:
            return np.array([self._simulated(self.simulate, rng) for _ in range(n_draws)])
        responses = np.empty((n_draws, self.likelihood.trials.responses.size))
        for one in self.distributions or []:
            responses[:, one.rows] = one.draws(rng, n_draws)
        return responses

    def expected(self, rng: np.random.Generator) -> Floats:
        """Give the mean response on each trial."""
        if not self.distributions:
            return np.mean([self.draws(rng, 1)[0] for _ in range(200)], axis=0)
        means = np.empty(self.likelihood.trials.responses.size)
        for one in self.distributions:
            means[one.rows] = one.mass @ one.nodes / one.mass.sum(axis=1)
        return means

    def _simulated(self, simulate: Callable[..., Any], rng: np.random.Generator) -> Floats:
        likelihood = self.likelihood
        values = likelihood.values(self.point)
        written = np.empty(likelihood.trials.responses.size, object)
        for batch, rows in enumerate(likelihood.rows):
            returned = np.asarray(likelihood.call(simulate, batch, values[batch], rng), object)
            if returned.shape != rows.shape:
                deed = f"simulated responses of shape {returned.shape} for {rows.size} trials"
                raise likelihood.fault(deed, values[batch], "Return one for each.")
            written[rows] = returned
        responses = likelihood.trials.read(written)
        if not np.isfinite(responses).all():
            deed = f"simulated the response {written[np.argmin(np.isfinite(responses))]!r}"
            raise likelihood.fault(deed, values[0], "Give responses as the table has them.")
        return responses
