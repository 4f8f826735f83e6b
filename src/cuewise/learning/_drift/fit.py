"""Everything that is found for one observer."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, ndtri

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit
from cuewise._analysis.notes import Note
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.errors import UnusableError
from cuewise._core.progress import show_signs_of_life
from cuewise._core.text import joined
from cuewise._core.typing import Floats, Ints
from cuewise.learning._drift import changes, measures, notes, steps
from cuewise.learning._drift.lapses import allow_for_guessing
from cuewise.learning._drift.path import Path
from cuewise.learning._drift.reading import Timeline
from cuewise.learning._drift.walk import CHANGE, FIRST_SD, SESSION, STEPS, SUSPECT, TRIAL, RandomWalk

MOST_SKEW = 0.5  # posterior SDs
_MOST_SKEW_WITH_LAPSES = 0.75  # which add a long tail of their own, and leave the bands sound
DRIFT_ODDS = 3.0
_NEAR_ZERO = 0.25  # SDs, within which a feature counts as centred
_KNOTS_TO_UNCENTRE = 200
_FAR_FROM_ZERO = 4  # SDs, at which a feature's weight is mostly a second intercept
_FIRST_GUESSES = steps.PRIOR_SCALES / [8, 5, 2, 2]  # of each kind of step's SD


class FitOptions(NamedTuple):
    terms: list[str]  # the intercept, the features, and then the rest
    n_features: int
    step_sd: Floats  # for each term, or NaN where it is learned
    lapse: float | None  # None to fit one, if the observer seems to guess
    confidence: float


def fit_observer(line: Timeline, options: FitOptions, seed: np.random.SeedSequence) -> ObserverFit:
    if line.reason_not_fitted:
        raise UnusableError(line.reason_not_fitted)
    try:
        return _Tracker(line, options).fit(np.random.default_rng(seed))
    except FloatingPointError as error:
        raise UnusableError(f"The fit failed, since {error}. Fix the step SDs, or use fewer features.") from None


class _Tracker:
    """The walk is of the terms that vary, each in units of its SD. The tables are in the user's units."""

    def __init__(self, line: Timeline, options: FitOptions) -> None:
        self.line, self.options = line, options
        self.levels = checks.confidence(options.confidence)
        self.is_answered = line.sign != 0
        seen = line.x[self.is_answered]
        self.used = np.flatnonzero([term == 0 or not _table.is_constant(x) for term, x in enumerate(seen.T)])
        self.names = pd.Series(options.terms).array.take(self.used)
        self.unit = np.append(1, seen[:, self.used[1:]].std(axis=0))
        self.offsets = seen[:, self.used].mean(axis=0) / self.unit
        self.fixed_sds = options.step_sd[self.used] * self.unit
        self.trials = np.arange(1, len(line.x) + 1)
        self.walk, self.smooth_mode, self.centres = self._likeliest_walk()

    def fit(self, rng: np.random.Generator) -> ObserverFit:
        walk, knots = self.walk, self._knots()
        jumps, top = changes.find_jumps(walk, self.smooth_mode, may_jump=self.fixed_sds != 0)
        size_variance = 0.0
        if self.options.lapse is None:  # only now, since the errors after a jump would look like guesses
            top, size_variance = allow_for_guessing(walk, top)
        axes = steps.find_axes(walk, top)
        moments, log_evidence, n_effective = steps.integrate(walk, top, axes, self._with_knots_to_uncentre(knots), rng)
        log_bayes_factors = steps.log_bayes_factors(walk, top, axes)

        path = Path.of(moments)
        _, _, shift_of_mean = moments.by_trial
        skew = float(np.abs(shift_of_mean / np.sqrt(path.variance)).max())
        is_sd_learned = np.isnan(self.fixed_sds)  # if not, the user has stated how that weight moves
        path = path.widened(np.where(is_sd_learned, changes.room_for_hidden_jumps(walk, top), 1))
        path = path.with_uncertain_size(size_variance)
        for jump in jumps:
            has_jumped = changes.chance_of_having_jumped(walk, path.mean, jump.trial)
            path = path.with_uncertain_jump(jump.trial, has_jumped)
            log_evidence -= jump.log_cost
            if jump.weight is not None:
                log_bayes_factors[jump.weight] -= jump.log_cost
        if self.centres.any():
            path = path.uncentred(self.centres)
            # The intercept at zero moves whenever a weight turns about another point.
            log_bayes_factors[0] = max(log_bayes_factors[0], log_bayes_factors[self.centres != 0].max())

        # Finding a jump takes hindsight, so predictions are made without any: with drift, and then without that too.
        log_odds = walk.forecast(np.array([self.smooth_mode.sds, 0 * self.smooth_mode.sds]))
        tables: dict[str, list[Row] | pd.DataFrame] = {
            "weights": self._weights(path),
            "steps": self._steps(top, axes),
            "drift": self._verdicts(log_bayes_factors),
            "predictions": self._predictions(log_odds),
        }
        features = np.flatnonzero((self.used > 0) & (self.used <= self.options.n_features))
        if knots.size and features.size:
            tables["measures"] = self._measures(knots, features, path, rng)

        loss, constant_loss = -log_expit(log_odds * self.line.sign)[:, self.is_answered].mean(axis=1)
        row: Row = {"n": int(self.is_answered.sum()), "log_evidence": log_evidence, "skew": skew, "ess": n_effective}
        row |= {"log_loss": loss, "constant_log_loss": constant_loss, "lapse": walk.lapse}
        if walk.lapse:
            row["lapse_bias"] = walk.lapse_bias
        clear_jumps = [jump for jump in jumps if jump.log_bayes_factor > changes.LOG_ODDS_OF_CHANGE]
        if clear_jumps:
            clearest = max(clear_jumps, key=lambda jump: jump.log_bayes_factor)
            row |= {"change_trial": clearest.trial + 1, "change_log_bayes_factor": clearest.log_bayes_factor}
        found = [self._note_on(jump) for jump in sorted(clear_jumps, key=lambda jump: jump.trial)]
        if skew > (_MOST_SKEW_WITH_LAPSES if walk.lapse else MOST_SKEW):
            found.append(notes.SKEWED.note(skew=skew))
        if n_effective < steps.WANTED_DRAWS / 2:
            found.append(notes.FEW_EFFECTIVE_DRAWS.note(n=n_effective))
        return ObserverFit(tables, found + self._notes_on_input(), kept=row)

    def _likeliest_walk(self) -> tuple[RandomWalk, steps.StepMode, Floats]:
        """Give the walk, the mode of its step SDs, and what was subtracted from each term.

        A change of weight turns the log odds about some value of the feature. That may be zero, but an observer who
        keeps their criterion amid the stimuli turns about the mean. Where the two differ, the evidence decides.
        """
        at_zero = np.zeros(self.used.size)
        at_means = np.where(np.abs(self.offsets) > _NEAR_ZERO, self.offsets, 0)
        at_means[0] = 0
        is_intercept_learned = np.isnan(self.fixed_sds[0])
        candidates = []
        for centres in [at_zero, at_means] if at_means.any() and is_intercept_learned else [at_zero]:
            # The intercept may have to cancel the features' means, so its prior widens with them.
            first_sd = FIRST_SD * np.append(np.linalg.norm(self.offsets - centres), np.ones(self.used.size - 1))
            x = self.line.x[:, self.used] / self.unit - centres
            walk = RandomWalk(x, self.line.sign, self.line.starts, first_sd, show_signs_of_life)
            walk.set_lapse(self.options.lapse or 0.0)
            candidates.append((walk, self._likeliest_step_sds(walk), centres))
        return max(candidates, key=lambda candidate: candidate[1].log_mass())

    def _with_knots_to_uncentre(self, knots: Ints) -> Ints:
        if not self.centres.any():
            return knots
        return np.union1d(knots, np.linspace(0, self.trials.size - 1, _KNOTS_TO_UNCENTRE).astype(np.intp))

    def _note_on(self, jump: changes.Jump) -> Note:
        what = "The weights seem" if jump.weight is None else f"The weight of {self.names[jump.weight]} seems"
        return notes.JUMP.note(what=what, trial=jump.trial + 1)

    def _likeliest_step_sds(self, walk: RandomWalk) -> steps.StepMode:
        is_learned = np.zeros((len(STEPS), self.used.size), bool)
        is_learned[TRIAL] = np.isnan(self.fixed_sds)
        for step in (SESSION, CHANGE):  # a weight that is held constant takes none of these either
            is_learned[step] = walk.takes(step).any() & (self.fixed_sds != 0)
        sds = np.where(is_learned, _FIRST_GUESSES[:, None], 0.0)
        sds[TRIAL] += np.nan_to_num(self.fixed_sds)
        return steps.find_mode(walk, sds, is_learned)

    def _knots(self) -> Ints:
        """Choose the trials at which the weights are compared with the ideal ones."""
        if not len(self.line.ideals):
            return np.empty(0, np.intp)
        has_new_ideal = np.diff(self.line.template, prepend=self.line.template[0]) != 0
        return measures.knots_for(self.walk.n_trials, np.flatnonzero(self.walk.takes(CHANGE) | has_new_ideal))

    def _weights(self, path: Path) -> pd.DataFrame:
        mean = (path.mean / self.unit).T.ravel()
        sd = (np.sqrt(path.variance) / self.unit).T.ravel()
        margin = ndtri(self.levels[1]) * sd
        columns = {"trial": np.tile(self.trials, self.used.size), "feature": self.names.repeat(self.trials.size)}
        return pd.DataFrame(columns | {"mean": mean, "sd": sd, "low": mean - margin, "high": mean + margin}, copy=False)

    def _steps(self, top: steps.StepMode, axes: list[steps.Marginal]) -> pd.DataFrame:
        intervals = np.full((*top.sds.shape, 3), np.nan)  # [kind of step, weight, median or end]
        intervals[..., 0] = top.sds
        log_quantiles = [axis.quantiles(np.array([0.5, *self.levels])) for axis in axes]
        intervals[top.is_learned] = np.exp(log_quantiles).reshape(-1, 3)
        is_listed = top.is_learned.copy()
        is_listed[TRIAL] = True
        is_listed[SUSPECT] = False
        step, weight = np.nonzero(is_listed)
        sd, low, high = intervals[step, weight].T / self.unit[weight]
        return pd.DataFrame(
            {"feature": self.names.take(weight), "step": np.array(STEPS)[step], "sd": sd, "low": low, "high": high}
        )

    def _verdicts(self, log_bayes_factors: Floats) -> pd.DataFrame:
        is_fixed, clear = self.fixed_sds == 0, np.log(DRIFT_ODDS)
        cases = [is_fixed, log_bayes_factors > clear, log_bayes_factors < -clear]
        return pd.DataFrame(
            {
                "feature": self.names,
                "verdict": np.select(cases, ["fixed", "drifts", "constant"], "inconclusive"),
                "log_bayes_factor": np.where(is_fixed, np.nan, log_bayes_factors),
            }
        )

    def _predictions(self, log_odds: Floats) -> pd.DataFrame:
        predicted, predicted_constant = expit(log_odds)
        return pd.DataFrame(
            {
                "trial": self.trials,
                "new_session": self.walk.takes(SESSION),
                "change": self.walk.takes(CHANGE),
                "response": np.where(self.is_answered, self.line.sign > 0, np.nan),
                "predicted": predicted,
                "predicted_constant": predicted_constant,
            }
        )

    def _measures(self, knots: Ints, features: Ints, path: Path, rng: np.random.Generator) -> pd.DataFrame:
        """`features` picks the template's weights."""
        means, unit = path.mean[knots][:, features], self.unit[features]
        covariances = path.covariance[np.ix_(path.knots.searchsorted(knots), features, features)]
        template = self.line.template[knots]
        ideals = self.line.ideals[template][:, self.used[features] - 1]
        found = measures.measure(means / unit, covariances / np.outer(unit, unit), ideals, self.levels, rng)
        return pd.DataFrame({"trial": knots + 1, "template": template + 1} | found)

    def _notes_on_input(self) -> list[Note]:
        found = []
        if self.line.doubt_of_order:
            found.append(notes.DOUBTFUL_ORDER.note(doubt=self.line.doubt_of_order))
        if unused := [repr(name) for term, name in enumerate(self.options.terms) if term not in self.used]:
            found.append(notes.CONSTANT_TERMS.note(terms=joined(unused)))
        if centred := [repr(name) for name in self.names[self.centres != 0]]:
            found.append(notes.CENTRED.note(terms=joined(centred)))
        far = [repr(name) for name in self.names[np.abs(self.offsets) > _FAR_FROM_ZERO]]
        if far and not np.isnan(self.fixed_sds[0]):
            found.append(notes.FAR_FROM_ZERO.note(terms=joined(far)))
        return found
