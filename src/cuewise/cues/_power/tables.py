"""The tables of a power analysis. With several observers, a verdict is the group's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cuewise._analysis.contents import Contents
from cuewise._analysis.tables import Column, Table, numbers
from cuewise._core.typing import Ints
from cuewise.cues._power.study import TALLIES
from cuewise.cues._verdicts import inference

_NOT_COMBINING = ("best-cue", "switching", "worst-cue")
_DESIGN = [
    Column("n_trials", "count", "The trials in each condition."),
    Column("n_observers", "count", "The observers in the experiment."),
]
_DESIGN_NAMES = [column.name for column in _DESIGN]
_STRATEGY = Column("strategy", "label", "What the simulated observers did.")
_FAILED = Column("failed_fits", "count", "The simulated observers who could not be analysed.")


def _rate(name: str, doc: str) -> list[Column]:
    """Declare a share of the experiments, and its Monte Carlo standard error."""
    return [Column(name, "number", doc, error=f"{name}_error"), *numbers(f"{name}_error")]


POWER = Table(
    "power",
    "A row for each design.",
    [
        *_DESIGN,
        *_rate("power", "How often optimal observers were credited with a benefit."),
        *_rate("false_positive", "How often observers who never combine were, for the strategy that fared worst."),
        _FAILED,
    ],
)
RATES = Table(
    "rates",
    "A row for each design and strategy.",
    [
        *_DESIGN,
        _STRATEGY,
        *_rate("benefit", "How often a benefit was claimed."),
        *_rate("optimal_rejected", "How often optimality was rejected."),
        _FAILED,
    ],
)
VERDICTS = Table(
    "verdicts",
    "How often each design and strategy got each verdict.",
    [*_DESIGN, _STRATEGY, *(Column(name, "number", "The share with this verdict.") for name in inference.VERDICTS)],
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PowerTables(Contents):
    _made_by = "cues.power"
    _everyone = None

    power: pd.DataFrame
    rates: pd.DataFrame
    verdicts: pd.DataFrame
    smallest: dict[str, Any] | None


def tabulate(
    tallies: dict[tuple[int, str], Ints], group_sizes: list[int], n_experiments: int
) -> dict[str, pd.DataFrame]:
    """`tallies` has, for each number of trials and each strategy, the counts of `TALLIES` at each group size."""
    rows = []
    for (n_trials, strategy), by_size in tallies.items():
        rows += [(n_trials, size, strategy, *counts) for size, counts in zip(group_sizes, by_size, strict=True)]
    counts = pd.DataFrame(rows, columns=[*_DESIGN_NAMES, "strategy", *TALLIES])
    counts = counts.sort_values(_DESIGN_NAMES, kind="stable", ignore_index=True)
    cells = counts[[*_DESIGN_NAMES, "strategy"]]

    n_benefit = counts[list(inference.BENEFIT_VERDICTS)].sum(axis=1)
    rates = cells.assign(
        **_share("benefit", n_benefit, n_experiments),
        **_share("optimal_rejected", counts["optimal_rejected"], n_experiments),
        failed_fits=counts["failed_fits"],
    )
    power = _highest_benefit(rates, ["optimal"], "power")
    power = power.join(_highest_benefit(rates, _NOT_COMBINING, "false_positive"))
    power = power.join(rates.groupby(_DESIGN_NAMES)["failed_fits"].sum())
    return {
        "power": POWER.build(power.reset_index()),
        "rates": RATES.build(rates),
        "verdicts": VERDICTS.build(cells.join(counts[list(inference.VERDICTS)] / n_experiments)),
    }


def smallest_design(power: pd.DataFrame, wanted_power: float) -> dict[str, Any] | None:
    """Give the design that reaches the wanted power with the fewest trials in all."""
    enough = power.loc[power["power"] >= wanted_power, [*_DESIGN_NAMES, "power"]].to_dict("records")
    return min(enough, key=lambda row: (row["n_trials"] * row["n_observers"], -row["power"]), default=None)


def _share(name: str, count: pd.Series, n: int) -> dict[str, pd.Series]:
    # Half an experiment either way keeps the error of a rate of 0 or 1 from being zero.
    smoothed = (count + 0.5) / (n + 1)
    return {name: count / n, f"{name}_error": np.sqrt(smoothed * (1 - smoothed) / n)}


def _highest_benefit(rates: pd.DataFrame, strategies: Sequence[str], name: str) -> pd.DataFrame:
    """Give each design's highest rate of a benefit among these strategies, under this name."""
    highest = rates[rates["strategy"].isin(strategies)].sort_values("benefit").groupby(_DESIGN_NAMES).last()
    return highest[["benefit", "benefit_error"]].set_axis([name, f"{name}_error"], axis=1)
