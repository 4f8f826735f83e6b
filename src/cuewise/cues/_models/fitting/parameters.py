"""The parameters of all the models: their names, their bounds, and the coordinates in which they are searched."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.strategies import TASKS

LEAST_LAPSE = 1e-6  # keeps one stray trial from ruling a model out, and costs 0.005 nats in 10,000 trials
_SUREST = 20.0  # the largest log odds of one cause that is searched. Certainty is the nested model
_FLAT = 1e5  # the prior's SD on a circle, in periods

SCALES = ("sigma", "prior_sd", "kappa")
_POSSIBLE = {"prior_mean": (-np.inf, np.inf), "lapse": (0, 1), "p_common": (0, 1), "p_reported": (0, 1)}


class Parameters(NamedTuple):
    """One list serves every model and observer. A parameter whose bounds meet is fixed."""

    names: list[str]
    low: Floats
    high: Floats
    is_users: np.ndarray  # whether the user set the bounds
    scale: float
    period: float  # 0 on a line
    intervals: int

    @classmethod
    def default(
        cls,
        sigmas: Sequence[Hashable],
        cues: Sequence[Hashable],
        tasks: Sequence[str],
        *,
        scale: float,
        ends: tuple[float, float],
        grows: bool,
        period: float | None,
        intervals: int,
        step: float = 0.0,
    ) -> Self:
        """Settings that come in a `step` need motor noise of half that, or a spike on each value would fit best."""
        is_centred = period or abs(sum(ends)) < (ends[1] - ends[0]) / 2
        widest = period / 3 if period else 2 * scale
        bounds: list[Any] = [(f"sigma[{label_text(label)}]", scale / 1000, widest) for label in sigmas]
        bounds += [(f"growth[{label_text(cue)}]", 0, 30 / max(map(abs, ends)) * grows) for cue in cues]
        bounds += [
            ("prior_sd", *((_FLAT * period,) * 2 if period else (scale / 200, 50 * scale))),
            ("prior_mean", *((0, 0) if is_centred else (ends[0] - 2 * scale, ends[1] + 2 * scale))),
            ("motor_sd", step / 2, max(widest / 2, step)),
            ("p_common", 0, 1),
            ("p_reported", 0, 1),
            ("kappa", 0, np.inf),
            *((f"lapse[{task}]" if [task] != tasks else "lapse", 0, 0.5) for task in TASKS),
        ]
        names, low, high = zip(*bounds, strict=True)
        if len(set(names)) < len(names):
            raise ValueError(f"Two of the conditions {_table.listing(sigmas)} read alike. Rename one.")
        return cls(
            list(names),
            np.array(low, float),
            np.array(high, float),
            np.zeros(len(names), bool),
            scale,
            period or 0.0,
            intervals,
        )

    @property
    def kinds(self) -> list[str]:
        return [name.partition("[")[0] for name in self.names]

    def place(self, kind: str) -> int:
        """Find the first parameter of a kind."""
        return self.kinds.index(kind)

    def limited(self, option: str, given: Mapping[str, Any] | None) -> Self:
        """Apply `fixed` or `bounds`. A full name overrides its kind."""
        if not isinstance(given, Mapping | None):
            raise OptionError(named(option), f" must map parameters' names to values; got {given!r}.")
        low, high, is_users, kinds = self.low.copy(), self.high.copy(), self.is_users.copy(), self.kinds
        for name, value in sorted((given or {}).items(), key=lambda item: "[" in str(item[0])):
            if not (places := [j for j, pair in enumerate(zip(self.names, kinds, strict=True)) if name in pair]):
                raise _table.unknown("parameter", name, dict.fromkeys([*kinds, *self.names]))
            kind = kinds[places[0]]
            if self.period and kind.startswith("prior"):
                raise OptionError("With ", named("period"), f" the prior is flat around the circle, and has no {name}.")
            if option == "bounds" and not (isinstance(value, tuple | list) and len(value) == 2):
                raise OptionError(named(option), f" needs a lowest and a highest value for {name}; got {value!r}.")
            least, most = _POSSIBLE.get(kind, (0, np.inf))
            if kind in SCALES[:2]:
                least, most = self.scale * 1e-6, self.scale * 1e6
            ends = [
                checks.number(f"The value of {name}", end, low=least, high=most, ends="[]" if most < np.inf else "[)")
                for end in (value if option == "bounds" else (value, value))
            ]
            if not -np.inf < ends[0] <= ends[1]:
                raise OptionError(named(option), f" must give {name} a finite lowest value first; got {value!r}.")
            low[places], high[places], is_users[places] = *ends, True
        return self._replace(low=low, high=high, is_users=is_users)


class ParameterTransform:
    """Coordinates u in which a step of 1 is large for every parameter. Values are as the kernel takes them.

    An infinite u is a rule at its limit, where the model is the one nested in it.
    """

    def __init__(self, parameters: Parameters) -> None:
        kinds, scale = np.array(parameters.kinds), parameters.scale
        self._is_odds, self._is_linear = kinds == "p_common", np.isin(kinds, ["prior_mean", "p_reported"])
        self._unit = np.where(kinds == "prior_mean", scale / 4, 0.3)
        # u = log(x^power + shift^power) / power is a logarithm that can reach zero.
        shifts = {"lapse": 0.003, "motor_sd": scale / 100, "growth": 1 / scale}
        self._power = np.where(np.isin(kinds, ["motor_sd", "growth"]), 2.0, 1.0)
        self._shift = np.array([shifts.get(kind, 0) for kind in kinds]) ** self._power

        least = np.select(
            [kinds == "lapse", self._is_odds, kinds == "kappa"], [LEAST_LAPSE, expit(-_SUREST), scale / 1000], -np.inf
        )
        most = np.select(
            [self._is_odds, kinds == "kappa", kinds == "lapse"], [expit(_SUREST), 10 * scale, 1 - LEAST_LAPSE], np.inf
        )
        is_exact = (parameters.low == parameters.high) & (kinds != "lapse")
        self.low, self.high = (
            self.place(np.where(is_exact, end, np.clip(end, least, most))) for end in (parameters.low, parameters.high)
        )

    def place(self, shown: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            curved = np.log(shown**self._power + self._shift) / self._power
            return np.select([self._is_odds, self._is_linear], [np.arcsinh(logit(shown)), shown / self._unit], curved)

    def values(self, u: Floats) -> Floats:
        with np.errstate(over="ignore"):
            curved = np.maximum(np.exp(self._power * u) - self._shift, 0) ** (1 / self._power)
            return np.where(self._is_odds, np.sinh(u), np.where(self._is_linear, u * self._unit, curved))

    def shown(self, u: Floats) -> Floats:
        """Give the values as users know them, with `p_common` a probability."""
        values = self.values(u)
        return np.where(self._is_odds, expit(values), values)
