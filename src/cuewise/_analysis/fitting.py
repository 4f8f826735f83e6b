"""The one loop over observers, or over any other units that are fitted by themselves."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from cuewise._analysis.notes import NOT_FITTED, Note
from cuewise._analysis.tables import Row, Table
from cuewise._core.errors import UnusableError
from cuewise._core.progress import Progress, Verbose, run_jobs
from cuewise._core.threads import single_threaded_blas


class Unit(NamedTuple):
    """What is fitted by itself: usually an observer, but perhaps one of their blocks, or one model."""

    labels: Row  # such as {"observer": 3}. The frame puts them on the fit's rows and notes
    data: Any
    seed: np.random.SeedSequence | None = None
    size: int = 1  # its share of the progress bar


@dataclass
class ObserverFit:
    tables: dict[str, list[Row] | pd.DataFrame] = field(default_factory=dict)  # its part of each table, by name
    notes: list[Note] = field(default_factory=list)
    kept: Any = None  # whatever else the analysis needs of it, such as draws
    labels: Row = field(default_factory=dict)  # which `fit_each` fills in


# It takes a unit's data, the options and a seed. It must depend on nothing else, so that any worker gives the same fit.
Fit: TypeAlias = Callable[[Any, Any, Any], ObserverFit]


def fit_each(
    fit: Fit,
    units: Sequence[Unit],
    options: Any,
    *,
    verbose: Verbose,
    n_jobs: int | None = 1,
    title: str = "Observers",
) -> list[ObserverFit]:
    """Fit each unit, and give the fits in order. One that raises `UnusableError` gets a note, and the others stand."""
    jobs = ((fit, unit, options) for unit in units)
    stays_here = n_jobs == 1 or (n_jobs is None and len(units) == 1)
    fits = []
    with single_threaded_blas(), Progress(sum(unit.size for unit in units), title, verbose) as progress:
        finished = (_fit_one(*job) for job in jobs) if stays_here else run_jobs(_fit_one, jobs, n_jobs)
        for unit, found in zip(units, finished, strict=True):
            fits.append(found)
            progress.update(unit.size)
    return fits


def _fit_one(fit: Fit, unit: Unit, options: Any) -> ObserverFit:
    try:
        with single_threaded_blas():  # again, since this may be another process
            found = fit(unit.data, options, unit.seed)
    except UnusableError as problem:
        found = ObserverFit(notes=[NOT_FITTED.note(reason=problem)])
    return labelled(found, unit.labels)


def labelled(fit: ObserverFit, labels: Row) -> ObserverFit:
    """Say whose fit it is."""
    return ObserverFit(fit.tables, [note.at(**labels) for note in fit.notes], fit.kept, labels)


def notes_of(fits: Iterable[ObserverFit]) -> list[Note]:
    return [note for fit in fits for note in fit.notes]


def rows_of(table: Table, fits: Iterable[ObserverFit]) -> list[Row]:
    """Gather the rows that the fits gave for a table, each with its fit's labels."""
    return [fit.labels | row for fit in fits for row in fit.tables.get(table.name, [])]


def collect(table: Table, fits: Sequence[ObserverFit]) -> pd.DataFrame:
    """Build a table from the fits' parts of it, which are all rows or all frames."""
    having = [fit for fit in fits if table.name in fit.tables]
    parts = [fit.tables[table.name] for fit in having]
    if not (parts and isinstance(parts[0], pd.DataFrame)):
        return table.build(rows_of(table, having))
    whole = pd.concat(parts, ignore_index=True)
    whose = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    for name in having[0].labels:
        whole[name] = pd.Series([fit.labels[name] for fit in having]).array.take(whose)
    return table.build(whole)
