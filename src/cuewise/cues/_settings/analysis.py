"""Cue combination from continuous settings."""

import math
import re
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core import checks, seeding
from cuewise._core.errors import Message, Option
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats, Ints, RandomState, Stream
from cuewise._table import Columns
from cuewise._table.trimming import Trimming
from cuewise.cues._experiment.conflicts import ConflictTrials, ObservedWeights, least_squares, unwrapped
from cuewise.cues._experiment.design import Combined, UnusableError
from cuewise.cues._experiment.trials import CueColumns, Trials, require_congruent, wrap
from cuewise.cues._settings.blocks import learning_curve
from cuewise.cues._settings.scatter import (
    BIAS_MODELS,
    Scatter,
    along_arc,
    measure_settings,
    scatter_about_bias,
)
from cuewise.cues._verdicts.assembly import Observer, report
from cuewise.cues._verdicts.inference import Protocol
from cuewise.cues._verdicts.result import CueResult

_NO_SLOPE = (
    "its targets give no slope, so its SD cannot be compared with the slope-corrected ones "
    "(correct_slope=False compares them all uncorrected)"
)


def analyze_settings(
    trials: pd.DataFrame,
    *,
    response: Hashable,
    condition: Columns,
    combined: Combined | None = None,
    observer: Columns | None = None,
    target: CueColumns | None = None,
    missed: Any = (),
    period: float | None = None,
    cutoff: float | None = 2.0,
    correct_slope: bool = True,
    bias: str = "auto",
    block: Columns | None = None,
    practice_blocks: int | Mapping[Any, int] = 0,
    protocol: str = "calibrated",
    nonnegative: bool = True,
    n_simulations: int | None = None,
    confidence: float = 0.95,
    random_state: RandomState = None,
    verbose: Verbose = "auto",
) -> CueResult:
    """Test whether, and how well, observers combined cues, from their continuous settings.

    Parameters
    ----------
    trials : DataFrame
        One row per trial.
    response : str
        The column of settings.
    condition : str or list of str
        The column of conditions. With a list, conditions are tuples, in which a blank cell is None.
    combined : mapping, optional
        Each combined condition's single-cue conditions, as in ``{"AV": ("A", "V")}``. A condition named like
        ``"A+V"`` needs no entry. Pass ``{}`` to measure conditions without testing anything.
    observer : str or list of str, optional
        The column of observers. Without it, all trials are one observer's.
    target : str, mapping or float, optional
        The column of true values, or one column per cue, as in ``{"A": "sound", "V": "light"}``, or the one true
        value. A key is a single-cue condition, or a part of its tuple. Leave it out only if the target never varies.
    missed : float or list, optional
        Numbers that stand for a missed trial, such as 999. Those are left out and counted, as blank responses are.
    period : float, optional
        The period of settings on a circle, such as 360.
    cutoff : float or None, default 2.0
        Settings this many SDs from the mean, or more, are trimmed. None trims nothing.
    correct_slope : bool, default True
        Whether to divide each SD by the slope of setting on target, which undoes shrinkage toward the middle. Targets
        that span more than half a circle have no middle, and are not corrected.
    bias : {"auto", "per-target", "smooth", "constant"}, default "auto"
        What the settings scatter about: each target's mean, a smooth curve, or the target plus a constant. "auto"
        takes the first where targets are shown twice or more on average, and otherwise the second.
    block : str or list of str, optional
        The column of blocks, for the learning curve. Numbers are taken in their order; other labels, and those of
        several columns, as they appear.
    practice_blocks : int or mapping, default 0
        How many of each observer's first blocks to leave out; a mapping gives a count by observer.
    protocol : {"calibrated", "published"}, default "calibrated"
        "published" follows Oruç, Maloney & Landy (2003) to the letter. It rejects optimal observers too often, and
        calls many who never combine optimal.
    nonnegative : bool, default True
        Whether the optimal observer of correlated cues is limited to non-negative weights.
    n_simulations : int, optional
        Simulations of each null observer: 2,000 by default, and 1,000 under the published protocol.
    confidence : float, default 0.95
        The intervals' level. Tests are at one minus this.
    random_state : None, int, RandomState or Generator
        The seed.
    verbose : bool or "auto", default "auto"
        Whether to show progress. "auto" shows it for long jobs, on a terminal or in a notebook.

    Returns
    -------
    CueResult
    """
    rules = Protocol.checked(protocol, n_simulations, confidence, nonnegative)
    checks.one_of("bias", bias, BIAS_MODELS)
    checks.one_of("correct_slope", correct_slope, (True, False))
    period = None if period is None else checks.number("period", period, low=0)
    table = _table.as_table(trials)
    settings = _table.numeric(table, response)
    rows = Trials(table, condition=condition, combined=combined, observer=observer)
    rows.exclude(np.isnan(settings), "blank response")
    rows.exclude(np.isin(settings, checks.finite("missed", _table.as_list(missed))), "missed")
    rows.read_values("target", target, period)
    if target is None:
        _warn_of_unused_target(rows, response)
    rows.require_safe_scale(f"Column {response!r}", settings)
    blocks = learning_curve(rows, settings, block, practice_blocks, period, target_known=target is not None)

    analysis = _SettingsAnalysis(rows, settings, rules.trimming(cutoff), rules, period, bias, correct_slope)
    seeds = seeding.seed_sequence(random_state).spawn(len(rows.observers))
    options = {
        "analysis": "settings",
        "cutoff": None if cutoff is None else float(cutoff),
        "correct_slope": bool(correct_slope),
        "bias": bias,
        "period": period,
        "targets_vary": np.unique(rows.level[rows.kept]).size > 1,
    }
    return report(
        rows.design,
        (analysis.measure(*found, seeding.stream(seed)) for found, seed in zip(rows.by_observer(), seeds, strict=True)),
        rules,
        n_observers=len(seeds),
        options=options,
        verbose=verbose,
        exclusions=rows.exclusions(),
        blocks=blocks,
    )


def _warn_of_unused_target(rows: Trials, response: Hashable) -> None:
    """Targets that vary would count as noise, and hide any benefit of combining."""
    for name, values in rows.table.select_dtypes("number").items():
        is_suspect = name != response and re.search(
            r"(?i)target|(^|[\W_])(tar|truth|true|stim|stimulus)($|[\W_])", str(name)
        )
        if is_suspect and (values.groupby([rows.observer, rows.condition]).nunique() > 1).any():
            warnings.warn(
                Message(
                    f"Column {name!r} varies within conditions, but every trial is being taken to share one target. "
                    "If it holds the true values, name it with ",
                    Option("target"),
                    ", or their spread will count as noise.",
                ),
                stacklevel=3,
            )
            return


@dataclass(frozen=True)
class _SettingsAnalysis:
    """What stays the same from one observer to the next."""

    trials: Trials
    settings: Floats
    trimming: Trimming
    protocol: Protocol
    period: float | None
    bias: str
    correct_slope: bool

    def measure(self, label: Hashable, cells: list[Ints], stream: Stream) -> Observer:
        scatters: list[Scatter | None] = []
        details, problems, weights, exclusions = [], {}, {}, []
        for index, cell in enumerate(cells):
            rows = cell[self.trials.conflict[cell] == 0]
            if rows.size < cell.size:
                weights[index] = self._weights(index, cell)
            try:
                scatter = self._scatter(rows, cell)
            except UnusableError as problem:
                scatters.append(None)
                details.append({"n": rows.size, "n_trimmed": 0, "slope": math.nan})
                problems[index] = str(problem)
                continue
            scatters.append(scatter)
            details.append({"n": rows.size, "n_trimmed": scatter.n_trimmed, "slope": scatter.slope})
            if self.protocol.published and not scatter.slope_error:
                details[-1] |= self._percentile_interval(scatter, stream)
            dropped = {
                "trimmed as outliers": scatter.n_trimmed,
                "alone at their target": rows.size - scatter.residuals.size,
            }
            name = self.trials.design.conditions[index]
            exclusions += [{"condition": name, "reason": reason, "n": n} for reason, n in dropped.items() if n]
        corrected = {i for i, scatter in enumerate(scatters) if scatter and not math.isnan(scatter.slope)}
        for combined, cues in zip(self.trials.design.combined, self.trials.design.cues, strict=True):
            compared = {int(i) for i in (combined, *cues) if scatters[i]}
            for index in compared - corrected if compared & corrected else ():
                scatters[index], problems[index] = None, _NO_SLOPE
        measurement = measure_settings(
            scatters,
            self.protocol.null_trimming(self.trimming),
            resample=not self.protocol.published,
            n_simulations=self.protocol.n_simulations,
            stream=stream,
        )
        return Observer(label, measurement, details, problems, weights, {"exclusions": exclusions})

    def _scatter(self, rows: Ints, with_conflicts: Ints) -> Scatter:
        require_congruent(rows, with_conflicts)
        return scatter_about_bias(
            self.settings[rows],
            self.trials.level[rows],
            self.trimming,
            period=self.period,
            bias=self.bias,
            correct_slope=self.correct_slope,
        )

    def _percentile_interval(self, scatter: Scatter, stream: Stream) -> dict[str, float]:
        variances = self.trimming.resampled(scatter.residuals, scatter.n_free, self.protocol.n_simulations, stream)
        with np.errstate(divide="ignore"):
            high, low = 1 / self.protocol.interval(variances)
        return {"low": low, "high": high}

    def _weights(self, condition: int, rows: Ints) -> ObservedWeights | None:
        cues = self.trials.cue_values(condition, rows)
        offsets, response = wrap(cues[:, :-1] - cues[:, -1:], self.period), self.settings[rows] - cues[:, -1]
        position = along_arc(cues, self.period)
        return ConflictTrials(
            base=None if position is None else position[:, -1],
            offsets=offsets,
            conflict=self.trials.conflict[rows],
            counts=self.trials.counts[rows],
            regress=partial(
                least_squares, response if self.period is None else unwrapped(response, offsets, self.period)
            ),
            known_gain=1.0,
        ).weights(self.protocol.alpha)
