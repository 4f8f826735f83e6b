"""Measure and test each observer, then test the group, and lay the findings out as a result."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cuewise._analysis.contrasts import grouping_columns
from cuewise._analysis.fitting import ObserverFit, Unit, fit_each, notes_of, rows_of
from cuewise._analysis.measures import Names, ObserverColumns
from cuewise._analysis.tables import Row
from cuewise._core.progress import Verbose
from cuewise._core.storage import version
from cuewise.cues._experiment.design import Design
from cuewise.cues._experiment.varying_noise import VaryingNoise, with_errors
from cuewise.cues._result import tables
from cuewise.cues._result.group_rows import group_rows
from cuewise.cues._result.observer_rows import Observer, tested
from cuewise.cues._result.result import CueResult
from cuewise.cues._verdicts.inference import Protocol

# Every result has these options, whether or not its analysis takes them.
_PLAIN_DESIGN: Row = {
    "conflict_limits": {},
    "next_conflict": None,
    "bias_by": None,
    "reported": None,
    "guess": 0,
    "dimensions": 1,
    "anisotropic": False,
    "targets_differ": False,
    "overdispersion": False,
    "noise_by": None,
    "shifts_taken_out": False,
    "lapse_bias": False,
}


class Study(NamedTuple):
    """What stays the same from one observer to the next."""

    design: Design
    protocol: Protocol
    measure: Callable[[Any, np.random.SeedSequence], Observer]  # from one observer's data
    noise: VaryingNoise | None = None


def analyse(
    study: Study,
    observers: list[Unit],
    options: Row,
    *,
    verbose: Verbose,
    known_rows: dict[str, list[Row]] | None = None,
    observer_columns: ObserverColumns | None = None,
) -> CueResult:
    """`known_rows` are those of any table that need no fit, such as the exclusions."""
    design, protocol, _, noise = study
    protocol.require_affordable(design)
    numbered = [unit._replace(data=(place, unit.data)) for place, unit in enumerate(observers)]
    fits = fit_each(_measure_and_test, numbered, study, verbose=verbose)

    rows = {table.name: (known_rows or {}).get(table.name, []) + rows_of(table, fits) for table in tables.ALL}
    if len(observers) > 1:
        rows |= group_rows(rows, design.members(), Names(options.get("factors") or ["condition"]), protocol.alpha)
    rows["observer_groups"] = [
        {"observer": observer, "column": name, "group": group}
        for name, groups in grouping_columns(observer_columns or {}).items()
        for observer, group in groups.items()
    ]
    frames = {table.name: table.build(rows[table.name]) for table in tables.ALL}

    options = _PLAIN_DESIGN | options | {"protocol": protocol.name, "n_simulations": protocol.n_simulations}
    options |= {"confidence": protocol.confidence, "nonnegative": protocol.nonnegative, "version": version()}
    if noise is not None:
        options |= noise.options()
    if options["guess"]:  # scores have these columns even where nobody could be tested
        for name in ("combinations", "group_combinations"):
            for column in ("summation_ratio", "summation_p_value"):
                frames[name][column] = frames[name].get(column, np.nan)
    return CueResult(
        **frames,
        combined=design.members(),
        options=options,
        _notes=[note.stored() for note in notes_of(fits)],
        _observer_columns=observer_columns or {},
    )


def _measure_and_test(numbered: tuple[int, Any], study: Study, seed: np.random.SeedSequence) -> ObserverFit:
    place, data = numbered
    observer, protocol = study.measure(data, seed), study.protocol
    if study.noise is not None:
        rng = np.random.default_rng(seed.generate_state(4))  # a stream apart from the measurement's
        order = study.design.order
        errors = study.noise.log_sigmas.errors_of_means(place, protocol.confidence, protocol.n_simulations, rng, order)
        if errors.any():
            observer.measurement = with_errors(observer.measurement, observer.details, errors, protocol.confidence)
    return tested(study.design, observer, protocol)
