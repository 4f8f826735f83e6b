"""The part of `fit_curves` for two responses, of which one grows likelier along the stimulus."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from cuewise import _table
from cuewise._analysis.fitting import Unit, collect, fit_each
from cuewise._analysis.notes import describe, of_kind
from cuewise._analysis.tables import Row
from cuewise._core import checks, seeding
from cuewise._core.errors import OptionError, named, warn
from cuewise._core.progress import Verbose
from cuewise._core.storage import version
from cuewise._core.threads import single_threaded_blas
from cuewise._core.typing import Floats, RandomState
from cuewise._table import Columns, TrialTable
from cuewise.psychometric._curves import data, tables
from cuewise.psychometric._curves.direction import find_directions
from cuewise.psychometric._curves.fit import Curve, FitOptions, fit_observer, fitted_in_order, read_curves
from cuewise.psychometric._curves.notes import UNBRACKETED
from cuewise.psychometric._curves.overdispersion import allow_for_overdispersion
from cuewise.psychometric._curves.pooling import pool_curves
from cuewise.psychometric._curves.result import CurveResult
from cuewise.psychometric._engine.model import CurveModel
from cuewise.psychometric._engine.posterior import N_DRAWS, floats_per_curve
from cuewise.psychometric._engine.scores import means_yes, refuse_scores
from cuewise.psychometric._engine.study_rates import learn_rates

_FEWEST_IN_A_STRETCH = 15  # trials of a curve


class SigmoidOptions(NamedTuple):
    """These are `fit_curves`'s own."""

    shape: str
    log: bool
    guess: str | float | None
    lapse: str | float
    overdispersion: bool | str
    pool: bool
    block: Columns | None
    level: float | None
    confidence: float
    units: str | None
    learn_rates: bool


def fit_sigmoids(
    rows: TrialTable,
    successes: Floats,
    names: tuple[Hashable, Any],
    stimulus: Hashable,
    stated: SigmoidOptions,
    random_state: RandomState,
    verbose: Verbose,
) -> CurveResult:
    """`names` are those of the column of responses and of the positive one, which can show that they are scores."""
    shape, log, guess, lapse, overdispersion, pool, block, level, confidence, units, learns_rates = stated
    response, positive = names
    is_automatic = overdispersion == "auto"
    is_beta_binomial = bool(overdispersion) and not is_automatic
    model = CurveModel.checked(shape, log, 0 if guess is None else guess, lapse, is_beta_binomial)
    stated_model = model
    if guess is None:
        model = model.with_lapse_bias()
    is_signed = stated_model.guess == 0 and not (log or means_yes(positive)) and level is None
    level = _checked_level(level, model)

    x = data.read_stimuli(rows, stimulus, log=model.log)
    blocks = data.read_blocks(rows, block)
    if not rows.kept.any():
        reasons = dict.fromkeys(row["reason"] for row in rows.exclusions())
        raise ValueError(f"There is nothing to fit: every row was left out ({', '.join(reasons)}).")
    _require_memory(rows, model, pool=pool)
    if guess is None:
        refuse_scores(response, positive, rows, x, successes)

    count = partial(data.counts_by_observer, rows, x, successes)
    has_counts = bool(np.any(rows.counts > 1))
    if is_beta_binomial and block is not None:
        counts_by_observer = count(blocks[0][1])
    else:
        counts_by_observer = count(np.zeros(x.size, np.intp), keep_rows_apart=is_beta_binomial and rows.has_counts)
    directions = find_directions(counts_by_observer, chance=0 if isinstance(model.guess, str) else model.guess)
    curves_by_observer = [read_curves(counts, directions) for counts in counts_by_observer]
    if learns_rates:
        model = _with_rates_of_study(model, [curves_by_observer[place] for place in _table.fixed_order(rows.observers)])
    options = FitOptions(model, np.array([0.5, *checks.confidence(confidence)]), directions)
    root = seeding.seed_sequence(random_state)
    everyone = zip(
        rows.observers,
        curves_by_observer,
        _table.seeds_for(rows.observers, root),
        strict=True,
    )
    observers = [Unit({"observer": label}, own, seed, size=len(own)) for label, own, seed in everyone]
    fits = fit_each(fit_observer, observers, options, title="Curves", verbose=verbose)
    curves: list[Curve] = []
    for fit in fits:
        for curve in fit.kept:
            curve.observer = fit.labels["observer"]
            curves.append(curve)
    lost_trials = _report_unfitted(curves)

    if is_automatic:
        partitions = [data.Partition(columns, count(codes, keep_rows_apart=has_counts)) for columns, codes in blocks]
        in_time = rows.stretches(fewest_trials=_FEWEST_IN_A_STRETCH) if block is None and not has_counts else []
        stretches = [data.Partition(columns, count(codes)) for columns, codes in in_time]
        fitted = [fitted_in_order(fit.kept) for fit in fits]
        block = allow_for_overdispersion(fitted, partitions, stretches, options, verbose)

    variation: list[Row] = []
    unpooled_draws = np.array([curve.unmirrored()[1] for curve in curves]) if pool else None
    if pool:
        population = pool_curves(curves, options, root.spawn(1)[0], verbose)
        curves, variation = curves + population.curves, population.variation
        if population.convergence_warning:
            advice = " Leave out observers who have no clear curve, fix the rates, or do without "
            warn(population.convergence_warning, advice, named("pool"), ".", category=ConvergenceWarning)
    notes = [note for curve in curves for note in curve.notes()]
    if unbracketed := of_kind(notes, UNBRACKETED):
        warn(" ".join(describe(unbracketed)))

    parameters = [curve.row() for curve in curves]
    ends, draws = zip(*(curve.unmirrored() for curve in curves), strict=True)
    settings = {
        "lapse_bias": model.lapse_bias,
        "typical_rates": model.typical_rates,
        "overdispersion": "auto" if is_automatic else is_beta_binomial,
        "block": block,
        "level": level,
        "confidence": confidence,
        "pool": bool(pool),
        "is_signed": bool(is_signed),
        "units": units,
    }
    return CurveResult(
        parameters=tables.PARAMETERS.build(parameters),
        proportions=collect(tables.PROPORTIONS, fits),
        variation=tables.VARIATION.build(variation),
        exclusions=tables.EXCLUSIONS.build(rows.exclusions() + lost_trials),
        options=stated_model._asdict() | settings | rows.names() | {"version": version(), "analysis": "curves"},
        _notes=[note.stored() for note in notes],
        _observer_columns=rows.observer_columns(),
        _ends=np.array(ends),
        _draws=np.array(draws),
        _unpooled_draws=unpooled_draws,
        _steps=np.array([np.nan if curve.data is None else curve.data.step for curve in curves]),
        _index=[(row["observer"], row["condition"], row["bracketed"], row["note"]) for row in parameters],
    )


def _with_rates_of_study(model: CurveModel, observers: list[list[Curve]]) -> CurveModel:
    usable = [{curve.condition: curve.data for curve in fitted_in_order(own) if curve.data} for own in observers]
    with single_threaded_blas():
        return model._replace(typical_rates=learn_rates([own for own in usable if own], model) or None)


def _checked_level(level: float | None, model: CurveModel) -> float:
    if level is None:
        return 0.75 if isinstance(model.guess, str) else max(0.75, (1 + model.guess) / 2)
    level = checks.number("level", level, low=0, high=1)
    if not model.can_reach(level):
        raise OptionError("With these guess and lapse rates, no curve reaches a ", named("level"), f" of {level:g}.")
    return level


def _require_memory(rows: TrialTable, model: CurveModel, *, pool: bool) -> None:
    is_named = (rows.observer >= 0) & (rows.condition >= 0)
    n_curves = np.unique((rows.observer * len(rows.conditions) + rows.condition)[is_named]).size
    for_draws = n_curves * (40 if pool else 4) * N_DRAWS
    for_grids = min(n_curves, len(rows.conditions)) * floats_per_curve(model)  # of one observer at a time
    checks.fits_in_memory(f"{n_curves:,} curves", for_draws + for_grids, "Fit fewer observers or conditions at a time.")


def _report_unfitted(curves: list[Curve]) -> list[Row]:
    """Tell the user of the curves that have no fit, and give their trials as exclusions."""
    unfitted = [curve for curve in curves if curve.data is None]
    causes = " ".join(describe(note for curve in unfitted for note in curve.notes()))
    if len(unfitted) == len(curves):
        raise ValueError(f"No curve could be fitted. {causes}")
    if unfitted:
        warn(f"{len(unfitted):,} of {len(curves):,} curves could not be fitted. {causes}")
    return [
        {"observer": curve.observer, "condition": curve.condition, "reason": "curve not fitted", "n": curve.n}
        for curve in unfitted
        if curve.n
    ]
