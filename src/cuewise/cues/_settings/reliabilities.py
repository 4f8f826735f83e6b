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
from cuewise.cues._settings.scatter import (
    MIN_TRIALS,
)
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
    design = Design.from_labels(list(dict.fromkeys(name for _, row in by_observer for name in row)), combined)
    if slip := _table.lookalikes("reliabilities", design.conditions):
        warn(slip)
    counts = [
        checks.whole(
            f"n_trials for {name!r}",
            n_trials.get(name) if isinstance(n_trials, Mapping | pd.Series) else n_trials,
            low=MIN_TRIALS,
            high=_MAX_REPORTED_TRIALS,
        )
        for name in design.conditions
    ]
    seeds = _table.seeds_for([label for label, _ in by_observer], seeding.seed_sequence(random_state))

    def measure(own: dict[Hashable, Any], seed: np.random.SeedSequence) -> Observer:
        values = np.array([_reliability(name, own.get(name)) for name in design.conditions])
        n = np.where(np.isnan(values), 0, counts).tolist()
        stream = seeding.stream(seed)
        measurement = measure_variances(values, n, trimming, rules.n_simulations, stream, order=design.order)
        problems = {index: "no reliability" for index, count in enumerate(n) if not count}
        return Observer(measurement, [{"n": count} for count in n], problems)

    units = [Unit({"observer": label}, own, seed) for (label, own), seed in zip(by_observer, seeds, strict=True)]
    options = {"analysis": "reliabilities", "cutoff": None if cutoff is None else float(cutoff)}
    return analyse(Study(design, rules, measure), units, options, verbose=verbose)


def _by_observer(reliabilities: Any) -> list[tuple[Hashable, dict[Hashable, Any]]]:
    if not isinstance(reliabilities, Mapping | pd.Series | pd.DataFrame) or not len(reliabilities):
        raise OptionError(
            named("reliabilities"), ' must map conditions to numbers, as in {"A": 1.0, "V": 2.0, "A+V": 2.8}.'
        )
    rows = list(reliabilities.iterrows() if isinstance(reliabilities, pd.DataFrame) else reliabilities.items())
    if not all(isinstance(row, Mapping | pd.Series) for _, row in rows):
        rows = [(ONLY, reliabilities)]
    if len({label for label, _ in rows}) < len(rows):
        raise ValueError("An observer appears twice in the index of reliabilities. Give each one row.")
    return [(built_in(label), {built_in(name): value for name, value in row.items()}) for label, row in rows]


def _reliability(condition: Hashable, value: Any) -> float:
    if pd.isna(value) is True:
        return math.nan
    return checks.number(f"The reliability of {condition!r}", value, low=1e-200, high=1e200)
