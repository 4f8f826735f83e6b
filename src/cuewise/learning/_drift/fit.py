"""Everything that is found for one observer. This is the job that joblib runs."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, log_expit, ndtri

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.text import joined
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats
from cuewise.learning._drift import measures, steps
from cuewise.learning._drift.changes import LOG_ODDS_OF_CHANGE, likeliest_jump
from cuewise.learning._drift.reading import Timeline
from cuewise.learning._drift.walk import CHANGE, FIRST_SD, SESSION, STEPS, TRIAL, RandomWalk

MOST_SKEW = 0.5  # posterior SDs
DRIFT_ODDS = 3.0
_FAR_FROM_ZERO = 4  # SDs, at which a feature's weight is mostly a second intercept

Part: TypeAlias = dict[str, Any]  # some rows of a table, by column. Features are numbered


class Request(NamedTuple):
    terms: list[str]  # the intercept, the features, and then the rest
    n_features: int
    step_sd: Floats  # NaN where it is learned
    confidence: float


class Track(NamedTuple):
    row: Row
    parts: dict[str, Part]


def track(
    line: Timeline, request: Request, seed: np.random.SeedSequence, pulse: Callable[[], None] = lambda: None
) -> Track:
    """A failure comes back as a flag, so that it loses no other observer."""
    if line.obstacle:
        return Track({"flag": line.obstacle}, {})
    try:
        with single_threaded_blas():
            return _track(line, request, np.random.default_rng(seed), pulse)
    except FloatingPointError as error:
        return Track({"flag": f"The fit failed, since {error}. Fix the step SDs, or use fewer features."}, {})


def _track(line: Timeline, request: Request, rng: np.random.Generator, pulse: Callable[[], None]) -> Track:
    seen, levels = line.x[line.sign != 0], checks.confidence(request.confidence)
    used = np.flatnonzero([j == 0 or not _table.is_constant(column) for j, column in enumerate(seen.T)])
    unit = np.append(1, seen[:, used[1:]].std(axis=0))
    offsets = seen[:, used].mean(axis=0) / unit
    del seen
    first_sd = FIRST_SD * np.append(np.linalg.norm(offsets), np.ones(used.size - 1))
    walk = RandomWalk(line.x[:, used] / unit, line.sign, line.starts, first_sd, pulse)

    fixed = request.step_sd[used] * unit
    is_learned = np.zeros((len(STEPS), used.size), bool)
    for step in (TRIAL, SESSION, CHANGE):
        is_learned[step] = np.isnan(fixed) if step == TRIAL else walk.takes(step).any() & (fixed != 0)
    sds = is_learned * steps.PRIOR_SCALES[:, None] / [[8], [5], [2], [2]]
    sds[TRIAL] += np.nan_to_num(fixed)
    top = steps.find_summit(walk, sds, is_learned)
    axes = steps.find_axes(walk, top)
    edges = np.flatnonzero(walk.takes(CHANGE) | (np.diff(line.template, prepend=line.template[0]) != 0))
    knots = measures.knots_for(walk.n_trials, edges) if len(line.ideals) else edges[:0]
    moments, log_evidence, n_effective = steps.integrate(walk, top, axes, knots, rng)
    log_factors, jump = steps.log_bayes_factors(walk, top, axes), likeliest_jump(walk, top)
    odds = walk.forecast(np.array([top.sds, 0 * top.sds]))

    mode, square, skew = moments.by_trial
    sd = np.sqrt(np.maximum(square - mode**2, 1e-300))
    worst_skew = float(np.abs(skew / sd).max())
    mean, sd, trial = (mode / unit).T.ravel(), (sd / unit).T.ravel(), np.arange(1, walk.n_trials + 1)
    reach, answered = ndtri(levels[1]) * sd, line.sign != 0
    is_clear = np.abs(log_factors) > np.log(DRIFT_ODDS)
    parts: dict[str, Part] = {
        "weights": {"trial": np.tile(trial, used.size), "feature": used.repeat(trial.size), "mean": mean, "sd": sd}
        | {"low": mean - reach, "high": mean + reach},
        "steps": _steps(top, axes, used, unit, levels),
        "drift": {
            "feature": used,
            "verdict": np.where(
                fixed == 0, "fixed", np.where(is_clear, np.where(log_factors > 0, "drifts", "constant"), "inconclusive")
            ),
            "log_bayes_factor": np.where(fixed == 0, np.nan, log_factors),
        },
        "predictions": {
            "trial": trial,
            "new_session": walk.takes(SESSION),
            "change": walk.takes(CHANGE),
            "response": np.where(answered, line.sign > 0, np.nan),
            "predicted": expit(odds[0]),
            "predicted_constant": expit(odds[1]),
        },
    }
    if knots.size and (own := np.flatnonzero((used > 0) & (used <= request.n_features))).size:
        centres = mode[knots][:, own]
        covariances = moments.products[:, own][:, :, own] - centres[:, None] * centres[..., None]
        ideals = line.ideals[line.template[knots]][:, used[own] - 1]
        found = measures.measure(centres / unit[own], covariances / np.outer(unit[own], unit[own]), ideals, levels, rng)
        parts["measures"] = {"trial": knots + 1, "template": line.template[knots] + 1} | found

    loss, constant_loss = -log_expit(odds * line.sign)[:, answered].mean(axis=1)
    row: Row = {"n": int(answered.sum()), "log_evidence": log_evidence, "log_loss": loss}
    row |= {"constant_log_loss": constant_loss, "skew": worst_skew, "ess": n_effective}
    flags = []
    if jump is not None and jump.log_bayes_factor > LOG_ODDS_OF_CHANGE:
        row |= {"change_trial": jump.trial + 1, "change_log_bayes_factor": jump.log_bayes_factor}
        what = "The weights seem" if jump.weight is None else f"The weight of {request.terms[used[jump.weight]]} seems"
        flags.append(
            f"{what} to jump near trial {jump.trial + 1:,}, where the bands are then too narrow. If something changed "
            "there, name it among the changes."
        )
    return Track(
        row
        | {"flag": " ".join(flags + _doubts(worst_skew, n_effective)), "note": _notes(line, request, used, offsets)},
        parts,
    )


def _steps(top: steps.Summit, axes: list[steps.Marginal], used: Any, unit: Floats, levels: tuple[float, float]) -> Part:
    ends = np.stack([top.sds, *np.full((2, *top.sds.shape), np.nan)], axis=-1)
    ends[top.is_learned] = np.exp([axis.quantiles(np.array([0.5, *levels])) for axis in axes]).reshape(-1, 3)
    step, weight = np.nonzero(top.is_learned | (np.arange(len(STEPS)) == TRIAL)[:, None])
    sd, low, high = ends[step, weight].T / unit[weight]
    return {"feature": used[weight], "step": np.array(STEPS)[step], "sd": sd, "low": low, "high": high}


def _doubts(skew: float, n_effective: float) -> list[str]:
    return [
        f"The Laplace approximation is poor: a weight's mean lies {skew:.1f} SDs from its mode, so the weights are "
        "too small in size. The responses are nearly certain, or too few for so many weights."
    ] * (skew > MOST_SKEW) + [
        f"Only {n_effective:.0f} effective draws of the step SDs lie behind the bands. Features that are nearly "
        "collinear can cause that. Drop one, or fix its step SD."
    ] * (n_effective < steps.WANTED_DRAWS / 2)


def _notes(line: Timeline, request: Request, used: Any, offsets: Floats) -> str:
    notes = [line.note] * bool(line.note)
    if unused := [repr(name) for j, name in enumerate(request.terms) if j not in used]:
        notes.append(f"{joined(unused)} never varied, and so cannot be told from the intercept. The rest were fitted.")
    if far := [repr(request.terms[j]) for j in used[np.abs(offsets) > _FAR_FROM_ZERO]]:
        notes.append(f"The mean of {joined(far)} is far from zero, which hides any drift of its weight. Subtract it.")
    return " ".join(notes)
