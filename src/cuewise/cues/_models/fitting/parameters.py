"""The parameters of a model: their names, their default bounds, and the bounds that a user sets.

A *role* is a place in a model, such as "sigma[A]". One parameter plays it on every trial, unless it differs by a
column, as "sigma[A, task=a]" does. A parameter's *kind* is its name without brackets, here "sigma".
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._models.fitting.strategies import TASKS

BIASES = ("bias", "offset", "prior_mean")
OWN = "own"  # the kind of every parameter of a user's own model, whatever its name
_FLAT_PRIOR_SD = 1e5  # in periods. A Gaussian this wide is flat around a circle

# What a user may set. Kinds that are not listed take any value from zero up.
_POSSIBLE_VALUES = dict.fromkeys([*BIASES, OWN], (-np.inf, np.inf))
_POSSIBLE_VALUES |= dict.fromkeys(["lapse", "p_common", "p_reported"], (0, 1))


class Parameters(NamedTuple):
    """One list serves every observer, and every built-in model of one shape. One whose bounds meet is fixed."""

    names: list[str]
    low: Floats
    high: Floats
    is_users: Bools  # whether the user set the bounds
    is_nuisance: Bools  # whether it is held at zero unless the data call for it
    roles: list[str]
    role: Ints  # each parameter's place among them
    levels: list[dict[str, Any]]  # each parameter's level of the columns that it differs by
    source: Ints  # [group of trials, role]: the parameter that plays the role there
    leader: Ints  # the parameter whose value each one takes, which is itself unless it is tied
    is_own: bool = False  # whether they are those of a user's own model
    scale: float = 1.0  # the size of the stimuli's range
    period: float = 0.0  # 0 on a line
    intervals: int = 1  # in a trial of a choice task
    buttons: tuple[float, ...] = ()  # the values that settings can take, if they are few

    @classmethod
    def of(cls, bounds: Sequence[tuple[str, float, float]], **fields: Any) -> Self:
        """Give each role one parameter, from its (name, low, high)."""
        names, low, high = zip(*bounds, strict=True)
        places = np.arange(len(names))
        is_none = np.zeros(len(names), bool)
        fields = {"is_users": is_none, "is_nuisance": is_none} | fields
        return cls(
            names=list(names),
            low=np.array(low, float),
            high=np.array(high, float),
            roles=list(names),
            role=places,
            levels=[{} for _ in names],
            source=places[None],
            leader=places,
            **fields,
        )

    @classmethod
    def default(
        cls,
        single_cue_conditions: Sequence[Hashable],
        cues: Sequence[Hashable],
        tasks: Sequence[str],
        *,
        scale: float,
        stimulus_range: tuple[float, float],
        noise_growth: str,
        biases: bool,
        period: float | None,
        intervals: int,
        step: float = 0.0,
        buttons: tuple[float, ...] = (),
    ) -> Self:
        """List the parameters of a design, with wide bounds that follow from the `scale` of its stimuli.

        `step` is that in which the settings were recorded, or 0 if they are continuous.
        """
        largest_sigma = period / 3 if period else 2 * scale
        largest_stimulus = max(abs(end) for end in stimulus_range)
        is_centred = abs(sum(stimulus_range)) < np.ptp(stimulus_range) / 2  # zero is in the middle half
        nuisances = ["bias", "offset"]
        if is_centred or period:
            nuisances.append("prior_mean")
        if noise_growth != "eccentricity":
            nuisances.append("growth")

        bounds: list[tuple[str, float, float]] = []
        for label in single_cue_conditions:
            bounds.append((f"sigma[{label_text(label)}]", scale / 1000, largest_sigma))
        for cue in cues:
            bounds.append((f"growth[{label_text(cue)}]", 0, 30 / largest_stimulus))
        bounds += _bounds_of_prior(scale, stimulus_range, period)
        # Settings that come in steps need motor noise of half a step, or a spike on each value would fit best.
        bounds.append(("motor_sd", step / 2, max(largest_sigma / 2, step)))
        bounds += [("p_common", 0, 1), ("p_reported", 0, 1), ("kappa", 0, np.inf)]
        bounds += [(_of_task("lapse", task, tasks), 0, 0.5) for task in TASKS]
        bounds += [(_of_task("bias", task, tasks), -scale, scale) for task in TASKS]
        bounds.append(("offset", -scale, scale))

        space = cls.of(bounds, scale=scale, period=period or 0.0, intervals=intervals, buttons=buttons)
        if len(set(space.names)) < len(space.names):
            raise ValueError(f"Two of the conditions {_table.listing(single_cue_conditions)} read alike. Rename one.")
        # No direction on a circle is straight ahead, unless the user says so.
        may_grow = noise_growth == "auto" and not period
        unwanted = [kind for kind in nuisances if not (may_grow if kind == "growth" else biases)]
        space = space._zeroed(space.of_kind(*unwanted))
        return space._replace(is_nuisance=space.of_kind(*nuisances) & (space.low < space.high))

    @property
    def kinds(self) -> list[str]:
        return [OWN if self.is_own else kind_of(name) for name in self.names]

    def of_kind(self, *kinds: str | None) -> Bools:
        return np.array([kind in kinds for kind in self.kinds])

    def role_of(self, kind: str) -> int:
        """Find the first role of a kind."""
        return [kind_of(role) for role in self.roles].index(kind)

    def nuisances(self) -> dict[str, Ints]:
        """Give the parameters of each nuisance. The two cues' noises grow together, or not at all."""
        names = np.where(self.of_kind("growth"), "growth", self.names)
        return {str(name): np.flatnonzero(self.is_nuisance & (names == name)) for name in names[self.is_nuisance]}

    def allowing(self, nuisances: Collection[str]) -> Self:
        """Give a copy in which every other nuisance is fixed at zero."""
        others = [places for name, places in self.nuisances().items() if name not in nuisances]
        return self._zeroed(np.concatenate(others)) if others else self

    def _zeroed(self, which: Bools | Ints) -> Self:
        low, high = self.low.copy(), self.high.copy()
        low[which] = high[which] = 0
        return self._replace(low=low, high=high)

    def called(self, name: Any) -> list[int]:
        """Find the parameters that have this name, role or kind."""
        aliases = zip(self.names, (self.roles[role] for role in self.role), strict=True)
        return [index for index, (own, role) in enumerate(aliases) if name in (own, role, kind_of(own))]

    def require(self, name: Any) -> list[int]:
        if found := self.called(name):
            return found
        raise _table.unknown("parameter", name, dict.fromkeys([*map(kind_of, self.names), *self.names]))

    def limited(self, option: str, given: Mapping[str, Any] | None) -> Self:
        """Give a copy with the user's limits, whose keys are parameters' names, roles or kinds.

        The `option` named "bounds" has a pair of ends for each key. Any other has one value, at which it is fixed.
        """
        if not isinstance(given, Mapping | None):
            raise OptionError(named(option), f" must map parameters' names to values; got {given!r}.")
        low, high, is_users = self.low.copy(), self.high.copy(), self.is_users.copy()
        # The widest keys are applied first, so that a full name such as "sigma[V]" overrides its kind.
        for name, value in sorted((given or {}).items(), key=lambda item: -len(self.require(item[0]))):
            matches = self.called(name)
            low[matches], high[matches] = self._checked_ends(option, name, self.kinds[matches[0]], value)
            is_users[matches] = True
        return self._replace(low=low, high=high, is_users=is_users, is_nuisance=self.is_nuisance & ~is_users)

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


def kind_of(name: str) -> str:
    return name.partition("[")[0]


def _of_task(kind: str, task: str, tasks: Sequence[str]) -> str:
    return kind if list(tasks) == [task] else f"{kind}[{task}]"


def _bounds_of_prior(
    scale: float, stimulus_range: tuple[float, float], period: float | None
) -> list[tuple[str, float, float]]:
    """Give the default bounds of the observer's prior over stimuli, as (name, low, high)."""
    if period:
        flat = _FLAT_PRIOR_SD * period
        return [("prior_sd", flat, flat), ("prior_mean", 0, 0)]

    sd_bounds = ("prior_sd", scale / 200, 50 * scale)
    lowest, highest = stimulus_range
    return [sd_bounds, ("prior_mean", lowest - 2 * scale, highest + 2 * scale)]
