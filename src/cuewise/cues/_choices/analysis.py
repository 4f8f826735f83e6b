"""Cue combination from binary choices."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import Message, Option, OptionError, named
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats, Ints, RandomState
from cuewise._table import Columns
from cuewise.cues._choices.curves import Counts, Curves, measure_choices, probit_regression
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights
from cuewise.cues._experiment.design import Combined, UnusableError
from cuewise.cues._experiment.trials import CueColumns, Trials, require_congruent
from cuewise.cues._verdicts.assembly import Observer, Row, report
from cuewise.cues._verdicts.inference import Protocol
from cuewise.cues._verdicts.result import CueResult

_FIT_SIMULATIONS = 399
_CURVE_POINTS = 61
_MAX_COUNT = 10**9
_SEPARATED = "the choices are separated, so sigma could be any smaller; use finer stimulus steps"
_ONE_SIDED = (
    "the stimuli do not reach well to both sides of the PSE; if the responses are scored as correct or not, "
    "use the choices themselves and a signed stimulus"
)
_ESTIMATES = "pse pse_low pse_high lapse lapse_low lapse_high deviance fit_p_value"


def analyze_choices(
    trials: pd.DataFrame,
    *,
    response: Hashable,
    stimulus: CueColumns,
    condition: Columns,
    intervals: int,
    combined: Combined | None = None,
    observer: Columns | None = None,
    positive: Hashable | None = None,
    missed: Any = (),
    n_trials: Hashable | None = None,
    lapse: str | float = "shared",
    null: str = "auto",
    protocol: str = "calibrated",
    nonnegative: bool = True,
    n_simulations: int | None = None,
    confidence: float = 0.95,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
) -> CueResult:
    """Test whether, and how well, observers combined cues, from their binary choices.

    Each condition gets the curve ``P = lapse / 2 + (1 - lapse) * Phi((stimulus - pse) / s)``.

    Parameters
    ----------
    trials : DataFrame
        One row per trial, or per stimulus level if `n_trials` is given. Levels may be fixed or from a staircase.
    response : str
        The column of choices, in any coding; with `n_trials`, the count of positive choices.
    stimulus : str or mapping
        The column of signed stimulus values, or one column per cue, as in ``{"A": "sound", "V": "light"}``. With two
        intervals it is the comparison, or its difference from the standard.
    condition, combined, observer
        As in `analyze_settings`.
    intervals : {1, 2}
        With 1, sigma is ``s``. With 2 equally noisy intervals, it is ``s / sqrt(2)``.
    positive : optional
        The response that grows more likely as the stimulus rises. Of two numbers, the default is the larger.
    missed : value or list, optional
        Codes of missed trials, which are left out and counted, as blank responses are.
    n_trials : str, optional
        The column with the number of trials that each row stands for.
    lapse : {"shared", "separate"} or float, default "shared"
        Whether to fit one lapse rate per observer, or one per condition; a number fixes it.
    null : {"auto", "refit"}, default "auto"
        "refit" simulates the null observers' choices and fits them. "auto" does so only for curves that the stimuli
        barely resolve, and otherwise draws the log sigmas from their joint large-sample distribution, which is faster.
    protocol, nonnegative, n_simulations, confidence, random_state, verbose
        As in `analyze_settings`. The published protocol brings its order of tests, and its choice of the best cue
        afresh in each simulation.

    Returns
    -------
    CueResult
        Its ``conditions`` also hold ``pse`` and ``lapse`` with intervals, ``deviance`` and ``fit_p_value``.
    """
    rules = Protocol.checked(protocol, n_simulations, confidence, nonnegative)
    intervals = checks.whole("intervals", intervals, high=2)
    checks.one_of("null", null, ("auto", "refit"))
    if isinstance(lapse, str):
        checks.one_of(checks.unless("lapse", "a number"), lapse, ("shared", "separate"))
    else:
        lapse = checks.number("lapse", lapse, low=0, high=0.5, ends="[]")
    table = _table.as_table(trials)
    if observer is None:
        _table.warn_if_pooled(table, [response, condition, n_trials])
    if not isinstance(stimulus, Mapping):
        _table.column(table, stimulus)
    missed = _table.as_list(missed)
    if n_trials is None:
        rows = Trials(table, condition=condition, combined=combined, observer=observer)
        successes, _ = rows.read_choices(
            response, positive, missed, Message(" If these are counts, name their totals in ", Option("n_trials"), ".")
        )
    else:
        if positive is not None or missed:
            raise OptionError(
                "With ",
                named("n_trials"),
                ", the response is a count, so ",
                named("positive"),
                " and ",
                named("missed"),
                " do not apply.",
            )
        counts, successes = _read_counts(table, response, n_trials)
        rows = Trials(table, condition=condition, combined=combined, observer=observer, counts=counts)
        rows.exclude(np.isnan(successes) | (counts == 0), "blank response")
    rows.read_values("stimulus", stimulus)

    analysis = _ChoicesAnalysis(rows, successes, intervals, lapse, null, rules)
    seeds = _table.seeds_for(rows.observers, seeding.seed_sequence(random_state))
    found = zip(rows.by_observer(successes), map(seeding.generator, seeds), strict=True)
    return report(
        rows.design,
        (analysis.measure(label, cells, rng) for (label, cells), rng in found),
        rules,
        n_observers=len(seeds),
        options={"analysis": "choices", "intervals": intervals, "lapse": lapse, "null": null},
        verbose=verbose,
        exclusions=rows.exclusions(),
    )


def _caution(counts: Counts, curve: list[Row]) -> str:
    if counts.separated:
        return _SEPARATED
    return _ONE_SIDED if curve[0]["fitted"] > 0.35 or curve[-1]["fitted"] < 0.65 else ""


def _mean_stimulus(cues: Floats) -> Floats:
    """Round, so that means that are equal but for rounding make one level."""
    size = np.abs(cues).max()
    return np.round(cues.mean(axis=1) / size, 9) * size


def _read_counts(table: pd.DataFrame, response: Hashable, n_trials: Hashable) -> tuple[Floats, Floats]:
    counts, successes = _table.numeric(table, n_trials), _table.numeric(table, response)
    known = np.nan_to_num(successes)
    valid = (counts % 1 == 0) & (known % 1 == 0) & (known >= 0) & (known <= counts) & (counts <= _MAX_COUNT)
    if not valid.all():
        row = np.argmin(valid)
        raise ValueError(
            f"Row {table.index[row]} has {successes[row]:g} of {counts[row]:g} trials. Columns {response!r} and "
            f"{n_trials!r} must hold whole counts up to {_MAX_COUNT:,}, the first no larger than the second."
        )
    return counts, successes


@dataclass(frozen=True)
class _ChoicesAnalysis:
    """What stays the same from one observer to the next."""

    trials: Trials
    successes: Floats
    intervals: int
    lapse: str | float
    null: str
    protocol: Protocol

    def measure(self, label: Hashable, cells: list[Ints], rng: np.random.Generator) -> Observer:
        details: list[Row] = []
        rows: dict[str, list[Row]] = {"proportions": [], "curves": []}
        usable, problems = {}, {}
        for index, cell in enumerate(cells):
            congruent = cell[self.trials.conflict[cell] == 0]
            counts = Counts(*self._pool(self.trials.level[congruent], congruent)[:3])
            details.append({"n": int(counts.trials.sum())} | dict.fromkeys(_ESTIMATES.split(), np.nan))
            try:
                require_congruent(congruent, cell)
                rows["proportions"] += self._proportions(index, counts)
                counts.require_rising()
                usable[index] = counts
            except UnusableError as problem:
                problems[index] = str(problem)

        fits = []
        fixed_lapse = None if isinstance(self.lapse, str) else self.lapse
        ordered = [index for index in self.trials.design.order.tolist() if index in usable]
        for together in [[index] for index in ordered] if self.lapse == "separate" else filter(None, [ordered]):
            try:
                fits.append((together, Curves([usable[index] for index in together], fixed_lapse, self.intervals)))
            except UnusableError as problem:
                problems |= dict.fromkeys(together, str(problem))
        z = ndtri(1 - self.protocol.alpha / 2)
        for together, curves in fits:
            deviance, p_value = curves.goodness_of_fit(_FIT_SIMULATIONS, rng)
            for position, index in enumerate(together):
                details[index] |= curves.estimates(position, z)
                details[index] |= {"deviance": deviance[position], "fit_p_value": p_value[position]}
                curve = self._curve(index, curves, position, z)
                details[index]["note"] = _caution(usable[index], curve)
                rows["curves"] += curve

        rows["curves"].sort(key=lambda row: self.trials.design.conditions.index(row["condition"]))
        lapse = fits[0][1].lapse if fits and self.lapse == "shared" else fixed_lapse
        weights = {i: self._weights(i, cell, lapse) for i, cell in enumerate(cells) if self.trials.conflict[cell].any()}
        measurement = measure_choices(fits, len(cells), self.null, self.protocol.n_simulations, rng)
        return Observer(label, measurement, details, problems, weights, rows)

    def _pool(self, stimuli: Floats, rows: Ints) -> tuple[Floats, Floats, Floats, Ints]:
        """Give the distinct stimuli, the trials and positive choices at each, and one row that showed each."""
        distinct, first, which = np.unique(stimuli, axis=0, return_index=True, return_inverse=True)
        trials, successes = (np.bincount(which.ravel(), x[rows]) for x in (self.trials.counts, self.successes))
        return distinct, trials.astype(float), successes.astype(float), rows[first]

    def _proportions(self, condition: int, counts: Counts) -> list[Row]:
        label = self.trials.design.conditions[condition]
        totals = np.add.reduceat(
            [counts.trials, counts.successes, counts.levels * counts.trials], counts.bins(), axis=1
        )
        return [{"condition": label, "stimulus": x / n, "n": int(n), "proportion": k / n} for n, k, x in totals.T]

    def _curve(self, condition: int, curves: Curves, position: int, z: float) -> list[Row]:
        label, levels = self.trials.design.conditions[condition], curves.counts[position].levels
        stimuli = np.linspace(levels[0], levels[-1], _CURVE_POINTS)
        return [
            {"condition": label, "stimulus": x, "fitted": fitted, "low": low, "high": high}
            for x, fitted, low, high in zip(stimuli, *curves.band(position, stimuli, z), strict=True)
        ]

    def _weights(self, condition: int, rows: Ints, lapse: float | None) -> ObservedWeights | None:
        cues, trials, successes, examples = self._pool(self.trials.cue_values(condition, rows), rows)
        return ConflictTrials(
            base=cues[:, -1],
            offsets=cues[:, :-1] - cues[:, -1:],
            conflict=self.trials.conflict[examples],
            counts=trials,
            regress=partial(probit_regression, trials, successes, _mean_stimulus(cues), lapse),
            known_gain=0.0,
        ).weights(self.protocol.alpha)
