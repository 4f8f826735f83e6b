"""The coordinates in which the parameters are searched, chosen so that a step of 1 is large for every parameter.

A value x has the coordinate u that is given by

    p_common                  u = asinh(logit(x))
    biases, p_reported        u = x / unit
    all others                u = log(x^power + shift^power) / power

The last is a plain logarithm where the shift is zero. With a shift it can reach x = 0, which a lapse rate, motor noise
and the growth of noise may all be. An infinite u is a rule at its limit, where the model is one that is nested in it.

A parameter of a user's own model is searched in logarithms if its bounds span a wide range of positive values, and
otherwise in tenths of the distance between them.

A "point" is an array with a coordinate for every parameter along its last axis.
"""

import numpy as np
from scipy.special import expit, logit

from cuewise._core.typing import Floats
from cuewise.cues._models.fitting.parameters import BIASES, OWN, Parameters

LEAST_LAPSE = 1e-6  # keeps one stray trial from ruling a model out, and costs 0.005 nats in 10,000 trials
_WIDE_RATIO = 10.0
_MOST_LOG_ODDS = 20.0  # of one cause, that is searched. Certainty is left to the nested model


class ParameterTransform:
    """Converts between parameters' values and coordinates. `low` and `high` are the search's bounds, as points."""

    def __init__(self, parameters: Parameters) -> None:
        kinds = np.array(parameters.kinds)
        scale = parameters.scale
        self._is_odds = kinds == "p_common"
        low, high = parameters.low, parameters.high
        is_own, is_bias = kinds == OWN, np.isin(kinds, BIASES)
        is_own_scale = (low > 0) & (high > _WIDE_RATIO * low)
        self._is_linear = np.where(is_own, ~is_own_scale, is_bias | (kinds == "p_reported"))
        own_range = np.where(is_own, high, 0) - np.where(is_own, low, 0)
        self._unit = np.select([own_range > 0, is_bias], [own_range / 10, scale / 4], 0.3)
        self._power = np.where(np.isin(kinds, ["motor_sd", "growth"]), 2.0, 1.0)
        shifts = {"lapse": 0.003, "motor_sd": scale / 100, "growth": 1 / scale}
        self._shift_to_power = np.array([shifts.get(kind, 0) for kind in kinds]) ** self._power

        # Three kinds are searched over less than their whole range.
        is_lapse = kinds == "lapse"
        narrowed = [is_lapse, self._is_odds, kinds == "kappa"]
        least = np.select(narrowed, [LEAST_LAPSE, expit(-_MOST_LOG_ODDS), scale / 1000], -np.inf)
        most = np.select(narrowed, [1 - LEAST_LAPSE, expit(_MOST_LOG_ODDS), 10 * scale], np.inf)
        # A user's function may be undefined at a bound itself, as at an SD of zero.
        margin = np.where(self._is_linear, 1e-9 * own_range, 0)
        least, most = np.where(is_own, low + margin, least), np.where(is_own, high - margin, most)
        # A fixed value is taken as it is, except that even a fixed lapse rate keeps its floor.
        is_exact = (low == high) & ~is_lapse
        self.low = self.coordinates(np.where(is_exact, low, np.clip(low, least, most)))
        self.high = self.coordinates(np.where(is_exact, high, np.clip(high, least, most)))

    def coordinates(self, user_values: Floats) -> Floats:
        """Turn values as users know them into points. This is the inverse of `user_values`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            of_odds = np.arcsinh(logit(user_values))
            linear = user_values / self._unit
            logarithmic = np.log(user_values**self._power + self._shift_to_power) / self._power
            return np.select([self._is_odds, self._is_linear], [of_odds, linear], logarithmic)

    def kernel_values(self, points: Floats) -> Floats:
        """Give the values as the kernel takes them, with `p_common` as log odds."""
        with np.errstate(over="ignore"):
            to_power = np.maximum(np.exp(self._power * points) - self._shift_to_power, 0)
            values = np.where(self._is_linear, points * self._unit, to_power ** (1 / self._power))
            return np.where(self._is_odds, np.sinh(points), values)

    def user_values(self, points: Floats) -> Floats:
        """Give the values as users know them, with `p_common` as a probability."""
        values = self.kernel_values(points)
        return np.where(self._is_odds, expit(values), values)
