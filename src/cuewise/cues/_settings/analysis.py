"""Cue combination from settings, on a continuous scale or on a row of buttons."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.notes import warn_of_first
from cuewise._analysis.provenance import recorded
from cuewise._core import checks
from cuewise._core.errors import Option, OptionError, named, warn
from cuewise._core.progress import Verbose
from cuewise._core.typing import RandomState
from cuewise._table import Columns
from cuewise._table.order import Ordered, is_asked_for
from cuewise.cues._experiment.coarse import are_buttons, refuse_words
from cuewise.cues._experiment.design import Combined
from cuewise.cues._experiment.moving_bias import allow_for_shifts_in_settings
from cuewise.cues._experiment.trials import UNSHARED, CueColumns, CueTrials
from cuewise.cues._experiment.unstated_period import refuse_unstated_period
from cuewise.cues._experiment.varying_noise import varying_noise_in_settings
from cuewise.cues._result.assembly import Study, analyse
from cuewise.cues._result.notes import WILD_SETTINGS_LISTED
from cuewise.cues._result.result import CueResult
from cuewise.cues._settings import buttons, targets
from cuewise.cues._settings.bias import BIAS_MODELS
from cuewise.cues._settings.blocks import learning_curve
from cuewise.cues._settings.line_observer import LineAnalysis
from cuewise.cues._settings.mirrored import exclude_mirrored
from cuewise.cues._settings.observer import SettingsAnalysis
from cuewise.cues._settings.point_observer import PointAnalysis
from cuewise.cues._settings.scatter import Method
from cuewise.cues._settings.unrounding import Unrounded, unround, warn_of_coarse_steps
from cuewise.cues._settings.untouched import exclude_untouched
from cuewise.cues._settings.unused_target import refuse_unused_target
from cuewise.cues._verdicts.inference import Protocol


@recorded
def analyze_settings(
    trials: pd.DataFrame,
    *,
    response: Hashable | list[Any],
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
    max_conflict: float | None = None,
    reported: Hashable | None = None,
    bias_by: Columns | None = None,
    anisotropic: bool = False,
    overdispersion: bool | str = "auto",
    units: str | None = None,
    ordered: Ordered = None,
) -> CueResult:
    """Test whether, and how well, observers combined cues, from their settings or their presses of a row of buttons.

    Parameters
    ----------
    trials : DataFrame
        One row per trial, from pandas, Polars or Arrow.
    response : str or list of str
        The column of settings, or two or three columns for a point. Durations are taken in seconds.
    condition : str or list of str
        The column of conditions. With a list, conditions are tuples, in which a blank cell is None.
    combined : mapping, optional
        Each combined condition's single-cue conditions, as in ``{"AV": ("A", "V")}``. A condition named like
        ``"A+V"`` needs no entry. Pass ``{}`` to measure conditions without testing anything.
    observer : str or list of str, optional
        The column of observers. Without it, all trials are one observer's, and a table that seems to hold several is
        refused. False takes them as one anyway.
    target : str, mapping or float, optional
        The column of true values, or one column per cue, as in ``{"A": "sound", "V": "light"}``, or the one true
        value. A key is a single-cue condition, or a part of its tuple. For points, each is a list with a column or a
        number for each axis. Without it, the target is taken never to vary, and a table in which the settings follow
        some column is refused. False takes it as fixed anyway.
    missed : value or list, optional
        Codes of missed trials, such as 999 or "late". Those are left out and counted, as blank responses are.
    period : float, optional
        The period of settings on a circle, such as 360. Without it, settings that seem to wrap round are refused. False
        takes them as lying on a line anyway.
    cutoff : float or None, default 2.0
        Settings this many SDs from the mean, or more, are trimmed. Wild ones, such as a typo, are set aside
        first. None keeps them all.
    correct_slope : bool, default True
        Whether to divide each SD by the slope of setting on target, which undoes shrinkage toward the middle. Targets
        that span more than half a circle have no middle, and are not corrected.
    bias : {"auto", "per-target", "smooth", "constant"}, default "auto"
        What the settings scatter about: each target's mean, a smooth curve, or the target plus a constant. "auto"
        takes the first where targets are shown twice or more on average, and otherwise the second, with any clear
        jump in it, or for points any clear bend.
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
    max_conflict : float, optional
        The largest conflict whose trials measure a combination's SD. By default, each observer's smallest. A limit
        that lets some conflict through also limits the trials behind the overall weights.
    reported : str, optional
        The column that says which cue the observer was asked about. Each kind of report is its own combination,
        labelled ``(condition, report)``.
    bias_by : str or list of str, optional
        Columns, such as the side or the session, each of whose values has a constant error of its own. By default
        they are `block`, and any column named like "block" or "session", if the constant error is seen to move between
        those. False keeps one constant error.
    anisotropic : bool, default False
        For points, whether the optimal observer weighs each direction by itself, instead of giving each cue one weight.
    overdispersion : "auto" or False, default "auto"
        "auto" widens intervals and tests as far as the study's noise varies between blocks or sessions, which are
        found as for `bias_by`. False insists that it does not.
    units : str, optional
        The units of the settings, for sentences and figures.
    ordered : bool or list, optional
        For a row of buttons, the responses from low to high, or True to sort them. Only their order is then used: each
        condition gets a cumulative Gaussian with its own cutpoints, and nothing is trimmed. That is the default for an
        ordered Categorical, and for numbers that take so few values that they pile up at the ends, or a dozen at
        most that step by more than an SD. False takes them as numbers anyway.

    Returns
    -------
    CueResult
    """
    rules = Protocol.checked(protocol, n_simulations, confidence, nonnegative)
    checks.one_of("bias", bias, BIAS_MODELS)
    checks.one_of("correct_slope", correct_slope, (True, False))
    is_period_omitted = period is None
    period = None if is_period_omitted or period is False else checks.number("period", period, low=0)
    checks.one_of("anisotropic", anisotropic, (True, False))
    checks.one_of("overdispersion", overdispersion, ("auto", False))
    axes = response if isinstance(response, list) else [response]
    _check_axes(axes, period, rules, anisotropic=anisotropic)
    n_axes = len(axes)

    rows = CueTrials(trials, condition=condition, combined=combined, observer=observer, bias_by=bias_by)
    ranks = None
    if is_asked_for(ordered, _table.column(rows.table, axes[0])):
        buttons.check_options(axes, target, period, rules)
        ranks = rows.read_ordered(axes[0], ordered=ordered, missed=missed)
        settings = buttons.values_of(ranks)[:, None]
    else:
        refuse_words(_table.column(rows.table, axes[0]))
        settings = np.column_stack([rows.read_numbers(axis, missed) for axis in axes])
    is_target_omitted = target is None
    if target is False:
        target = None
    rows.read_values("target", target, period=period, span=_table.span_of(settings), n_axes=n_axes, reported=reported)
    rows.require_observer([response, condition, block, bias_by])
    rows.require_safe_scale(f"Column {response!r}", settings)
    if is_period_omitted and n_axes == 1 and ranks is None:
        refuse_unstated_period(settings[rows.kept, 0], None if target is None else rows.place[rows.kept, 0])
    if is_target_omitted:
        refuse_unused_target(rows, settings, used=[response, condition, observer, block, bias_by])
    blocks = learning_curve(
        rows, settings, block, practice_blocks, period, target_known=target is not None, max_conflict=max_conflict
    )
    rows.size_conflicts(max_conflict)
    could_be_ordered = ordered is None and n_axes == 1 and period is None and not rules.published
    if ranks is None and could_be_ordered and are_buttons(rows, settings[:, 0], rows.place[:, 0], rows.measures_sigma):
        ranks = rows.read_ordered(axes[0], ordered=True, missed=missed)
    if ranks is not None:
        stated = {"reported": reported, "units": checks.units(units), "overdispersion": overdispersion}
        return buttons.analyse_buttons(rows, ranks, rules, stated, blocks, block, bias_by, random_state, verbose)

    if n_axes == 1 and rules.trimming(cutoff).sets_wild_aside:
        if period is None:
            exclude_untouched(rows, settings[:, 0])
        else:
            exclude_mirrored(rows, settings[:, 0], period)
    if bias_by is None and not rules.published:
        bias_by = allow_for_shifts_in_settings(rows, settings, block)
    allows_for_excess = bool(overdispersion) and not rules.published
    noise = varying_noise_in_settings(rows, settings, block) if allows_for_excess else None

    method = Method(rules.trimming(cutoff), period, bias, correct_slope, anisotropic)
    seeds = rows.seeds(random_state)
    observers = rows.observer_units(settings, seeds)
    unrounded = unround(rows, settings, [unit.data for unit in observers], method)
    if rules.published:
        warn_of_coarse_steps(unrounded)
        unrounded = Unrounded.as_recorded(settings)
    analysis: SettingsAnalysis
    if n_axes == 1:
        analysis = LineAnalysis(rows, settings, unrounded, method, rules)
        unshared = targets.unshared(rows)
        targets_differ = unshared is None or bool(unshared.any())
    else:
        analysis = PointAnalysis(rows, settings, unrounded, method, rules)
        unshared = None
        targets_differ = False
    options = {
        "analysis": "settings",
        "cutoff": None if cutoff is None else float(cutoff),
        "correct_slope": bool(correct_slope),
        "bias": bias,
        "period": period,
        "targets_vary": _targets_vary(rows),
        "targets_differ": targets_differ,
        "dimensions": n_axes,
        "anisotropic": bool(anisotropic),
        "bias_by": None if bias_by is False else bias_by,
        "reported": reported,
        "units": checks.units(units),
        "overdispersion": "auto" if allows_for_excess else False,
    }

    def run() -> CueResult:
        return analyse(
            Study(rows.design, rules, analysis.describe, noise),
            analysis.measure_everyone(observers, verbose),
            options | rows.conflict_options() | rows.names(),
            verbose=verbose,
            known_rows={"exclusions": rows.exclusions(rows.set_aside), "blocks": blocks},
            observer_columns=rows.observer_columns(),
        )

    # Only a first analysis can show whether noise grows with the target, and so whether different targets matter.
    result = run()
    if targets_differ and targets.noise_grows(result.observers, rules.alpha):
        if rules.published:
            consequence = "The published protocol keeps them all, so the tests of combination are confounded."
        elif unshared is None:
            consequence = (
                "They share too few to be compared on those alone, so the tests of combination are confounded."
            )
        else:
            rows.set_aside[UNSHARED] = unshared
            result = run()
            consequence = f"They were compared on the targets that they share, leaving out {unshared.sum():,} trials."
        warn(f"Noise grows with the target, and the conditions have different targets. {consequence}")
    warn_of_first(result._notes_of(WILD_SETTINGS_LISTED), "Observer {observer} has wild settings in {condition}, ")
    return result


def _check_axes(axes: list[Any], period: float | None, rules: Protocol, *, anisotropic: bool) -> None:
    """Check the columns of responses, and that the other options suit their number."""
    has_repeats = len({str(axis) for axis in axes}) < len(axes)
    if not 1 <= len(axes) <= 3 or has_repeats:
        raise OptionError(named("response"), f" must be a column, or two or three different ones; got {axes!r}.")
    if anisotropic and len(axes) == 1:
        raise OptionError(named("anisotropic"), " is for points. List two or three columns in ", named("response"), ".")
    if len(axes) > 1:
        not_for_points = " applies to settings on one axis. Leave it out for points."
        if period is not None:
            raise OptionError(named("period"), not_for_points)
        if rules.published:
            raise OptionError(Option("protocol", "published"), not_for_points)


def _targets_vary(rows: CueTrials) -> bool:
    if not rows.kept.any():
        return False
    return bool(np.ptp(rows.place[rows.kept], axis=0).any())
