"""The part of `analyze_settings` for a row of buttons."""

from numbers import Real
from typing import Any

import numpy as np

from cuewise._analysis.tables import Row
from cuewise._core.errors import Option, OptionError, named
from cuewise._core.progress import Verbose
from cuewise._core.typing import Floats, RandomState
from cuewise._table import Columns
from cuewise._table.order import refuse_with_order
from cuewise._table.trial_table import Ranks
from cuewise.cues._experiment.moving_bias import allow_for_shifts_in_ranks
from cuewise.cues._experiment.trials import CueTrials
from cuewise.cues._ordered.observer import OrderedAnalysis
from cuewise.cues._ordered.study import fit_everyone, prepare, rising
from cuewise.cues._result.assembly import analyse
from cuewise.cues._result.result import CueResult
from cuewise.cues._verdicts.inference import Protocol


def analyse_buttons(
    rows: CueTrials,
    ranks: Ranks,
    rules: Protocol,
    options: Row,
    blocks: list[Row],
    block: Columns | None,
    bias_by: Columns | None,
    random_state: RandomState,
    verbose: Verbose,
) -> CueResult:
    options = options | {"analysis": "settings", "ordered": ranks.responses, "lapse": "shared", "null": "auto"}
    ranks = rising(rows, ranks)
    if bias_by is None:
        bias_by = allow_for_shifts_in_ranks(rows, ranks.of_row, block)
    analysis = OrderedAnalysis(rows, ranks, rules)
    observers = rows.observer_units(ranks.of_row, rows.seeds(random_state))
    fits = fit_everyone(analysis, observers, verbose)
    return analyse(
        *prepare(analysis, observers, fits, block, blocks_vary=bool(options["overdispersion"])),
        options | {"bias_by": None if bias_by is False else bias_by} | rows.conflict_options() | rows.names(),
        verbose=verbose,
        known_rows={"exclusions": rows.exclusions(rows.set_aside), "blocks": blocks if _are_numbers(ranks) else []},
        observer_columns=rows.observer_columns(),
    )


def check_options(axes: list[Any], target: Any, period: float | None, rules: Protocol) -> None:
    refuse_with_order(period=period, protocol=rules.name if rules.published else None)
    if len(axes) > 1:
        raise OptionError(named("ordered"), " applies to settings on one axis. Leave it out for points.")
    if target is None or isinstance(target, Real):
        raise OptionError(
            "Ordered responses get their unit from the true values, which must vary. Name their column with ",
            Option("target"),
            ".",
        )


def _are_numbers(ranks: Ranks) -> bool:
    return all(isinstance(response, Real) for response in ranks.responses)


def values_of(ranks: Ranks) -> Floats:
    """Give each row's response as a number, or zero if the responses are words, or NaN if it has none."""
    values = ranks.responses if _are_numbers(ranks) else np.zeros(len(ranks.responses))
    return np.append(values, np.nan)[ranks.of_row]
