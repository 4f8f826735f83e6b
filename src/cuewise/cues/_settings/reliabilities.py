"""Cue combination from a published table of reliabilities."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.fitting import Unit
from cuewise._analysis.provenance import recorded
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.progress import Verbose
from cuewise._core.typing import RandomState
from cuewise._table import ONLY, built_in
from cuewise.cues._experiment.design import Combined, Design
from cuewise.cues._result.assembly import Study, analyse
from cuewise.cues._result.observer_rows import Observer
from cuewise.cues._result.result import CueResult
from cuewise.cues._settings.null import measure_variances
from cuewise.cues._settings.scatter import MIN_TRIALS
from cuewise.cues._verdicts.inference import Protocol

_MAX_REPORTED_TRIALS = 100_000


@recorded
def analyze_reliabilities(
    reliabilities: Mapping[Any, Any] | pd.DataFrame,
    *,
    n_trials: int | Mapping[Any, int],
    combined: Combined | None = None,
    cutoff: float | None = 2.0,
    protocol: str = "calibrated",
    nonnegative: bool = True,
    n_simulations: int | None = None,
    confidence: float = 0.95,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
) -> CueResult:
    """Test cue combination from a table of reliabilities, taking the settings behind it to be Gaussian.

    Parameters
    ----------
    reliabilities : mapping or DataFrame
        One observer's reliability (one over the variance) by condition. For several observers, a mapping of such
        mappings, or a data frame with observers as its index and a column per condition.
    n_trials : int or mapping
        The number of settings behind each reliability, before trimming; a mapping gives it by condition.
    combined : mapping, optional
        As in `analyze_settings`.
    cutoff : float or None, default 2.0
        How the settings had been trimmed. Pass None for plain variances.
    protocol, nonnegative, n_simulations, confidence, random_state, verbose
        As in `analyze_settings`.

    Returns
    -------
    CueResult
    """
    rules = Protocol.checked(protocol, n_simulations, confidence, nonnegative)
    trimming = rules.null_trimming(rules.trimming(cutoff))
    by_observer = _by_observer(_table.as_pandas(reliabilities))
    observers = [observer for observer, _ in by_observer]
    conditions = dict.fromkeys(condition for _, own in by_observer for condition in own)
    design = Design.from_labels(list(conditions), combined)
    warning_of_typo = _table.lookalikes("reliabilities", design.conditions)
    if warning_of_typo:
        warn(warning_of_typo)
    counts = [_trial_count(condition, n_trials) for condition in design.conditions]
    seeds = _table.seeds_for(observers, seeding.seed_sequence(random_state))

    def measure(own: dict[Hashable, Any], seed: np.random.SeedSequence) -> Observer:
        values = np.array([_reliability(condition, own.get(condition)) for condition in design.conditions])
        own_counts = np.where(np.isnan(values), 0, counts).tolist()
        stream = seeding.stream(seed)
        measurement = measure_variances(values, own_counts, trimming, rules.n_simulations, stream, order=design.order)
        details = [{"n": n} for n in own_counts]
        problems = {condition: "no reliability" for condition, n in enumerate(own_counts) if n == 0}
        return Observer(measurement, details, problems)

    units = [Unit({"observer": observer}, own, seed) for (observer, own), seed in zip(by_observer, seeds, strict=True)]
    options = {"analysis": "reliabilities", "cutoff": None if cutoff is None else float(cutoff)}
    return analyse(Study(design, rules, measure), units, options, verbose=verbose)


def _by_observer(reliabilities: Any) -> list[tuple[Hashable, dict[Hashable, Any]]]:
    """Give each observer's label and their reliabilities by condition, from any of the forms that the user may give."""
    if not isinstance(reliabilities, Mapping | pd.Series | pd.DataFrame) or not len(reliabilities):
        raise OptionError(
            named("reliabilities"), ' must map conditions to numbers, as in {"A": 1.0, "V": 2.0, "A+V": 2.8}.'
        )
    if isinstance(reliabilities, pd.DataFrame):
        rows = list(reliabilities.iterrows())
    else:
        rows = list(reliabilities.items())
    has_observers = all(isinstance(row, Mapping | pd.Series) for _, row in rows)
    if not has_observers:
        rows = [(ONLY, reliabilities)]
    if len({observer for observer, _ in rows}) < len(rows):
        raise ValueError("An observer appears twice in the index of reliabilities. Give each one row.")

    by_observer = []
    for observer, row in rows:
        by_condition = {built_in(condition): value for condition, value in row.items()}
        by_observer.append((built_in(observer), by_condition))
    return by_observer


def _trial_count(condition: Hashable, n_trials: int | Mapping[Any, int]) -> int:
    count = n_trials.get(condition) if isinstance(n_trials, Mapping | pd.Series) else n_trials
    return checks.whole(f"n_trials for {condition!r}", count, low=MIN_TRIALS, high=_MAX_REPORTED_TRIALS)


def _reliability(condition: Hashable, value: Any) -> float:
    """Check one of the user's values. A missing one is NaN."""
    if pd.isna(value) is True:  # for a list it gives an array, and the check below refuses that
        return math.nan
    return checks.number(f"The reliability of {condition!r}", value, low=1e-200, high=1e200)
