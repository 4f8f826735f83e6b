"""The result of a power analysis."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from cuewise._analysis.contents import migrate_to_frame
from cuewise._analysis.figures import Figure
from cuewise._analysis.result import Result
from cuewise._analysis.text import Findings, Methods
from cuewise._core.text import plural
from cuewise.cues._power import text
from cuewise.cues._power.tables import POWER, RATES, VERDICTS, PowerTables


def _add_options(values: dict[str, Any]) -> None:
    """Format 1 had an option only in the analyses that had it."""
    migrate_to_frame(values, [], {"analysis": "power", "dimensions": 1, "conflicts": [0.0]})


def _add_habits(values: dict[str, Any]) -> None:
    """Format 2 simulated only steady observers, whose every conflict measured the SD."""
    values["options"]["max_conflict"] = max(map(abs, values["options"]["conflicts"]))
    values["options"]["habits"] = {}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PowerResult(PowerTables, Result, home="cuewise.cues"):
    """How often simulated experiments reached each verdict. With several observers, the verdict is the group's.

    Attributes
    ----------
    power : DataFrame
        For each ``n_trials`` and ``n_observers``: ``power``, how often optimal observers were credited with a
        benefit; ``false_positive``, how often observers who never combine were, for the strategy that fared worst;
        and ``failed_fits``. Columns that end in ``_error`` are Monte Carlo standard errors.
    rates : DataFrame
        For each design and ``strategy``, how often a ``benefit`` was claimed and how often optimality was rejected.
    verdicts : DataFrame
        For each design and ``strategy``, the share of experiments that got each verdict.
    smallest : dict or None
        ``n_trials``, ``n_observers`` and ``power`` of the design that reaches the wanted power with the fewest trials
        in all, among those tried.
    options : dict
        What was simulated.
    """

    _migrations = (_add_options, _add_habits)
    _title = "Power"
    _declared = (POWER, RATES, VERDICTS)
    _group_views = (
        POWER.view("Each design", "n_trials n_observers power false_positive failed_fits"),
        RATES.view("Each strategy", "n_trials n_observers strategy benefit optimal_rejected"),
    )

    def __repr__(self) -> str:
        return f"<PowerResult of {plural(len(self.power), 'design')}. See .summary() and .tables()>"

    def _findings(self) -> Findings:
        return text.findings(self)

    def _methods(self) -> Methods:
        return text.methods(self.options)

    def _figures(self) -> Iterator[Figure]:
        from cuewise.cues._power.figures import power_curves

        caption = "How often optimal observers are shown to beat their best cue, for each design."
        yield Figure("power-curves", caption, partial(power_curves, self))
