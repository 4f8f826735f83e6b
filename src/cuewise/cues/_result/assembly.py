"""Run the tests on measured observers, and lay the findings out as tables."""

from collections import defaultdict
from collections.abc import Iterable

from cuewise._analysis.tables import Row
from cuewise._core.progress import Progress, Verbose
from cuewise._core.storage import version
from cuewise._core.threads import single_threaded_blas
from cuewise.cues._experiment.design import Design
from cuewise.cues._result.group_rows import group_rows
from cuewise.cues._result.observer_rows import Observer, observer_rows
from cuewise.cues._result.result import CueResult
from cuewise.cues._result.tables import COLUMNS, as_table
from cuewise.cues._verdicts.inference import (
    Protocol,
)


def report(
    design: Design,
    observers: Iterable[Observer],
    protocol: Protocol,
    *,
    n_observers: int,
    options: Row,
    verbose: Verbose,
    **rows: list[Row],
) -> CueResult:
    """Test observers one at a time, as `observers` measures them, and then the group."""
    protocol.require_affordable(design)
    tables: dict[str, list[Row]] = defaultdict(list, rows)
    with single_threaded_blas(), Progress(n_observers, "Observers", verbose) as progress:
        for observer in observers:
            for name, new_rows in observer_rows(design, observer, protocol).items():
                tables[name] += [{"observer": observer.label, **row} for row in new_rows]
            progress.update()
    if n_observers > 1:
        tables |= group_rows(tables, design.members(), protocol.alpha)
    settings = {
        "protocol": protocol.name,
        "n_simulations": protocol.n_simulations,
        "confidence": protocol.confidence,
        "nonnegative": protocol.nonnegative,
        "version": version(),
    }
    frames = {name: as_table(name, tables[name]) for name in COLUMNS}
    for name in ("combinations", "group_combinations") if options.get("guess") else ():
        absent = [column for column in ("summation_ratio", "summation_p_value") if column not in frames[name]]
        frames[name] = frames[name].reindex(columns=[*frames[name], *absent])
    return CueResult(combined=design.members(), options=options | settings, **frames)
