"""The parameters of all the models: their names, their default bounds, and the bounds that a user sets.

A parameter's kind is its name without any brackets, so "sigma[A]" and "sigma[V]" are both of the kind "sigma".
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Bools, Floats
from cuewise.cues._models.fitting.strategies import TASKS

_FLAT_PRIOR_SD = 1e5  # in periods. A Gaussian this wide is flat around a circle

# What a user may set. Kinds that are not listed take any value from zero up.
_POSSIBLE_VALUES = {"prior_mean": (-np.inf, np.inf), "lapse": (0, 1), "p_common": (0, 1), "p_reported": (0, 1)}


class Parameters(NamedTuple):
    """One list of parameters serves every model and observer. A parameter whose bounds meet is fixed."""

    names: list[str]
    low: Floats
    high: Floats
    is_users: Bools  # whether the user set the bounds
    scale: float  # the size of the stimuli's range
    period: float  # 0 on a line
    intervals: int  # in a trial of a choice task

    @classmethod
    def default(
        cls,
        single_cue_conditions: Sequence[Hashable],
        cues: Sequence[Hashable],
        tasks: Sequence[str],
        *,
        scale: float,
        stimulus_range: tuple[float, float],
        noise_grows: bool,
        period: float | None,
        intervals: int,
        step: float = 0.0,
    ) -> Self:
        """List the parameters of a design, with wide bounds that follow from the `scale` of its stimuli.

        `step` is that in which the settings were recorded, or 0 if they are continuous.
        """
        largest_sigma = period / 3 if period else 2 * scale
        largest_stimulus = max(abs(end) for end in stimulus_range)
        largest_growth = 30 / largest_stimulus if noise_grows else 0.0

        bounds: list[tuple[str, float, float]] = []
        for label in single_cue_conditions:
            bounds.append((f"sigma[{label_text(label)}]", scale / 1000, largest_sigma))
        for cue in cues:
            bounds.append((f"growth[{label_text(cue)}]", 0, largest_growth))
        bounds += _bounds_of_prior(scale, stimulus_range, period)
        # Settings that come in steps need motor noise of half a step, or a spike on each value would fit best.
        bounds.append(("motor_sd", step / 2, max(largest_sigma / 2, step)))
        bounds += [("p_common", 0, 1), ("p_reported", 0, 1), ("kappa", 0, np.inf)]
        for task in TASKS:
            is_only_task = tasks == [task]
            bounds.append(("lapse" if is_only_task else f"lapse[{task}]", 0, 0.5))

        names, low, high = zip(*bounds, strict=True)
        if len(set(names)) < len(names):
            raise ValueError(f"Two of the conditions {_table.listing(single_cue_conditions)} read alike. Rename one.")
        return cls(
            names=list(names),
            low=np.array(low, float),
            high=np.array(high, float),
            is_users=np.zeros(len(names), bool),
            scale=scale,
            period=period or 0.0,
            intervals=intervals,
        )

    @property
    def kinds(self) -> list[str]:
        return [name.partition("[")[0] for name in self.names]

    def index_of(self, kind: str) -> int:
        """Find the first parameter of a kind."""
        return self.kinds.index(kind)

    def limited(self, option: str, given: Mapping[str, Any] | None) -> Self:
        """Give a copy with the user's limits, whose keys are parameters' names or kinds.

        The `option` named "bounds" has a pair of ends for each key. Any other has one value, at which it is fixed.
        """
        if not isinstance(given, Mapping | None):
            raise OptionError(named(option), f" must map parameters' names to values; got {given!r}.")
        low, high, is_users = self.low.copy(), self.high.copy(), self.is_users.copy()
        kinds = self.kinds
        # Kinds are applied first, so that a full name such as "sigma[V]" overrides its kind.
        kinds_first = sorted((given or {}).items(), key=lambda item: "[" in str(item[0]))
        for name, value in kinds_first:
            matches = [index for index, kind in enumerate(kinds) if name in (self.names[index], kind)]
            if not matches:
                raise _table.unknown("parameter", name, dict.fromkeys([*kinds, *self.names]))
            low[matches], high[matches] = self._checked_ends(option, name, kinds[matches[0]], value)
            is_users[matches] = True
        return self._replace(low=low, high=high, is_users=is_users)

    def _checked_ends(self, option: str, name: str, kind: str, value: Any) -> tuple[float, float]:
        """Give the lowest and the highest value that one entry of the user's option allows."""
        if self.period and kind.startswith("prior"):
            raise OptionError("With ", named("period"), f" the prior is flat around the circle, and has no {name}.")
        if option != "bounds":
            ends = (value, value)
        elif isinstance(value, tuple | list) and len(value) == 2:
            ends = (value[0], value[1])
        else:
            raise OptionError(named(option), f" needs a lowest and a highest value for {name}; got {value!r}.")

        if kind in ("sigma", "prior_sd"):
            least, most = self.scale * 1e-6, self.scale * 1e6
        else:
            least, most = _POSSIBLE_VALUES.get(kind, (0, np.inf))
        brackets = "[]" if most < np.inf else "[)"
        low, high = (checks.number(f"The value of {name}", end, low=least, high=most, ends=brackets) for end in ends)
        if not -np.inf < low <= high:
            raise OptionError(named(option), f" must give {name} a finite lowest value first; got {value!r}.")
        return low, high


def _bounds_of_prior(
    scale: float, stimulus_range: tuple[float, float], period: float | None
) -> list[tuple[str, float, float]]:
    """Give the default bounds of the observer's prior over stimuli, as (name, low, high)."""
    if period:
        flat = _FLAT_PRIOR_SD * period
        return [("prior_sd", flat, flat), ("prior_mean", 0, 0)]

    sd_bounds = ("prior_sd", scale / 200, 50 * scale)
    lowest, highest = stimulus_range
    is_zero_in_middle_half = abs(lowest + highest) < (highest - lowest) / 2
    if is_zero_in_middle_half:
        return [sd_bounds, ("prior_mean", 0, 0)]
    return [sd_bounds, ("prior_mean", lowest - 2 * scale, highest + 2 * scale)]
