"""The tables and sentences of a power analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.result import Findings, Reportable
from cuewise._core.storage import Stored
from cuewise._core.text import label_text, plural
from cuewise._core.typing import Ints
from cuewise.cues._power.study import TALLIES
from cuewise.cues._verdicts.inference import BENEFIT_VERDICTS, VERDICTS

_NOT_COMBINING = ("best-cue", "switching", "worst-cue")
_MEANING = (
    "Power is how often optimal observers are shown to beat their best cue; observers who combine less well need more "
    "trials. Each ± is a Monte Carlo standard error."
)


@dataclass(frozen=True, eq=False, repr=False)
class PowerResult(Stored, Reportable, home="cuewise.cues"):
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

    power: pd.DataFrame
    rates: pd.DataFrame
    verdicts: pd.DataFrame
    smallest: dict[str, Any] | None
    options: dict[str, Any]

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables.

        Returns
        -------
        dict of DataFrame
            Keyed by attribute name.
        """
        return {"power": self.power, "rates": self.rates, "verdicts": self.verdicts}

    def _findings(self) -> Findings:
        lines = []
        for row in self.power.itertuples():
            line = f"{_design(row.n_trials, row.n_observers)}: power {row.power:.1%} ± {100 * row.power_error:.1f}"
            if not np.isnan(row.false_positive):
                line += f", false positives {row.false_positive:.1%} ± {100 * row.false_positive_error:.1f}"
            lines.append(line + (f", {plural(row.failed_fits, 'failed fit')}." if row.failed_fits else "."))
        wanted = f"{100 * self.options['wanted_power']:g}% power"
        if self.smallest is None:
            advice = f"No design tried reaches {wanted}. Try more trials or observers, or cues of closer reliability."
        else:
            design = _design(self.smallest["n_trials"], self.smallest["n_observers"])
            advice = f"The smallest design tried that reaches {wanted} is {design} per condition."
        return Findings([advice], [*lines, _MEANING, *self._pilot()], {}, [], [])

    def methods(self) -> str:
        """Describe the simulation in a paragraph for a paper.

        Returns
        -------
        str
        """
        options = self.options
        sigmas = ", ".join(f"{label_text(cue)} {sigma:.3g}" for cue, sigma in options["sigmas"].items())
        design = (
            f" Responses were points in {options['dimensions']} dimensions." if options.get("dimensions", 1) > 1 else ""
        )
        if any(options.get("conflicts", [])):
            design += f" Combined trials had conflicts of {', '.join(f'{x:g}' for x in options['conflicts'])}."
        return (
            "Power was the share of simulated experiments in which optimal observers were found to do better than "
            f"with their best cue alone, at the {1 - options['confidence']:.3g} level. For each design and strategy, "
            f"{plural(options['n_experiments'], 'experiment')} of {options['task']} were simulated and analysed with "
            f"cuewise {options['version']}, with cue SDs of {sigmas}, and an SD between observers of "
            f"{options['spread']:.2g} in each log SD.{design} The tests follow Oruç, Maloney and Landy (2003)."
        )

    def _pilot(self) -> list[str]:
        n, spread = self.options["n_pilot_observers"], self.options["spread"]
        if n is None:
            return []
        if self.options["spread_given"]:
            found = f"was set to {spread:.2g}, not estimated"
        elif n < 2:
            found = "could not be estimated from fewer than two, so none was simulated, which may overstate the power"
        elif spread:
            found = f"was estimated at {spread:.2g}, from {n} observers"
        else:
            found = f"was estimated at 0: the {n} observers differed no more than their errors of measurement"
        return [f"The SDs are the pilot's, and are taken as exact. Their spread between observers {found}."]

    def __repr__(self) -> str:
        return f"<PowerResult of {plural(len(self.power), 'design')}. See .summary() and .tables()>"


def tabulate(tallies: dict[tuple[int, str], Ints], group_sizes: list[int], options: dict[str, Any]) -> PowerResult:
    n, design = options["n_experiments"], ["n_trials", "n_observers"]
    counts = pd.DataFrame(
        [
            (n_trials, size, strategy, *row)
            for (n_trials, strategy), table in tallies.items()
            for size, row in zip(group_sizes, table, strict=True)
        ],
        columns=[*design, "strategy", *TALLIES],
    ).sort_values(design, kind="stable", ignore_index=True)
    rates = counts[[*design, "strategy"]].copy()
    verdicts = rates.join(counts[list(VERDICTS)] / n)
    for name, count in {
        "benefit": counts[list(BENEFIT_VERDICTS)].sum(axis=1),
        "optimal_rejected": counts["optimal_rejected"],
    }.items():
        # Half an experiment either way keeps the error of a rate of 0 or 1 from being zero.
        smoothed = (count + 0.5) / (n + 1)
        rates[name], rates[f"{name}_error"] = count / n, np.sqrt(smoothed * (1 - smoothed) / n)
    rates["failed_fits"] = counts["failed_fits"]

    def highest_benefit(strategies: Sequence[str], name: str) -> pd.DataFrame:
        rows = rates[rates["strategy"].isin(strategies)].sort_values("benefit").groupby(design).last()
        return rows[["benefit", "benefit_error"]].set_axis([name, f"{name}_error"], axis=1)

    table = highest_benefit(["optimal"], "power").join(highest_benefit(_NOT_COMBINING, "false_positive"))
    table = table.join(rates.groupby(design)["failed_fits"].sum()).reset_index()
    enough = table.loc[table["power"] >= options["wanted_power"], [*design, "power"]].to_dict("records")
    smallest = min(enough, key=lambda row: (row["n_trials"] * row["n_observers"], -row["power"]), default=None)
    return PowerResult(table, rates, verdicts, smallest, options)


def _design(n_trials: int, n_observers: int) -> str:
    return f"{plural(n_observers, 'observer')} with {n_trials:,} trials"
