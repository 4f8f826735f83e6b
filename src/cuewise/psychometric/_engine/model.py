"""The psychometric function and its priors.

The probability of the positive response is P = floor + (ceiling − floor) · F(z), where z = (x − location) / scale. The
guess and lapse rates set the floor and the ceiling. The midpoint is the stimulus at which F is one half.

The priors measure stimuli in spans. A span is the distance from a curve's lowest stimulus to its highest.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from cuewise._core import checks
from cuewise._core.lapses import EVEN_ODDS, Asymptotes
from cuewise._core.typing import Floats
from cuewise.psychometric._engine.rate_priors import LAPSE_BIAS_PRIOR, RATE_PRIORS, RatePrior

SHARED, SEPARATE = "shared", "separate"
WIDEST = 2.0  # in spans of the stimuli: the width at which its prior begins to fall


class Shape(NamedTuple):
    """A sigmoid F, with its inverse and its derivative."""

    title: str
    cdf: Callable[[Any], Any]
    quantile: Callable[[Any], Any]
    density: Callable[[Any], Any]

    @property
    def middle(self) -> float:
        """The z at which F is one half. It is zero for the symmetric shapes."""
        return float(self.quantile(0.5))

    @property
    def width(self) -> float:
        """The distance in which F rises from 5% to 95%, in scales."""
        return float(self.quantile(0.95) - self.quantile(0.05))


def _normal_density(z: Floats) -> Floats:
    return np.exp(-z * z / 2) / (2 * np.pi) ** 0.5


def _logistic_density(z: Floats) -> Floats:
    return special.expit(z) * special.expit(-z)


def _gumbel_hazard(z: Floats) -> Floats:
    return np.exp(np.minimum(z, 50))  # capped, so that it cannot overflow


def _gumbel_cdf(z: Floats) -> Floats:
    return -np.expm1(-_gumbel_hazard(z))


def _gumbel_quantile(p: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(-np.log1p(-p))


def _gumbel_density(z: Floats) -> Floats:
    return np.exp(z - _gumbel_hazard(z))


SHAPES = {
    "normal": Shape("cumulative Gaussian", special.ndtr, special.ndtri, _normal_density),
    "logistic": Shape("logistic", special.expit, special.logit, _logistic_density),
    "gumbel": Shape("Gumbel", _gumbel_cdf, _gumbel_quantile, _gumbel_density),
}


def log_midpoint_prior(midpoint: Floats) -> Floats:
    """Give the log prior of a midpoint m, in spans from the middle of the stimuli, up to a constant.

    The prior is 1 / (1 + m⁴). It is nearly flat over the stimuli, and has halved half a span beyond either end.
    """
    return -np.log1p(np.square(midpoint * midpoint))


def log_width_prior(width: Floats, step: float) -> Floats:
    """Give the log prior of the log width, up to a constant. The width and the step between stimuli are in spans.

    The prior falls away for curves that are narrower than the step, or wider than twice the span.
    """
    too_narrow = (step / width) ** 2
    too_wide = (width / WIDEST) ** 3
    return np.log(width) / 2 - np.log1p(too_narrow + too_wide)


class CurveModel(NamedTuple):
    """The kind of curve to fit.

    Each of the three rates is either fixed at a number, or fitted. A fitted rate is SHARED between an observer's
    conditions, or SEPARATE for each.

    An observer who lapses may favour one response, as one who makes false alarms does. With `lapse_bias`, the guess
    rate is the share of lapses on which the response is positive, and there is no guessing besides.
    """

    shape: str  # a key of SHAPES
    log: bool  # whether the curve's axis is the logarithm of the stimulus
    guess: Any
    lapse: Any
    overdispersion: Any
    lapse_bias: bool = False
    typical_rates: dict[str, list[float]] | None = None  # those of the study, as in a `RatePrior`

    @classmethod
    def checked(cls, shape: str, log: bool, guess: Any, lapse: Any, overdispersion: bool) -> Self:
        """Make a model from the user's options."""
        checks.one_of("shape", shape, SHAPES)
        checks.one_of("log", log, (True, False))
        guess = _checked_rate("guess", guess, highest=0.99)
        lapse = _checked_rate("lapse", lapse, highest=0.5)
        return cls(shape, bool(log), guess, lapse, SEPARATE if overdispersion else 0.0)

    def with_lapse_bias(self) -> Self:
        """Let a signed task's lapses favour one response, if they are fitted. The bias is shared as their rate is."""
        if not _is_fitted(self.lapse):
            return self
        return self._replace(guess=self.lapse, lapse_bias=True)

    @property
    def rate_priors(self) -> dict[str, RatePrior]:
        priors = {name: RatePrior(usual) for name, usual in RATE_PRIORS.items()}
        if self.lapse_bias:
            priors["guess"] = RatePrior(LAPSE_BIAS_PRIOR, is_bias=True)
        learned = self.typical_rates or {}
        return priors | {name: priors[name]._replace(typical=typical) for name, typical in learned.items()}

    @property
    def function(self) -> Shape:
        return SHAPES[self.shape]

    @property
    def fitted_rates(self) -> list[str]:
        return [name for name in RATE_PRIORS if _is_fitted(getattr(self, name))]

    def asymptotes(self, guess: Any) -> tuple[Asymptotes, Asymptotes]:
        """Give the asymptotes of the negative response and of the positive one, at these guess rates."""
        if self.lapse_bias:
            return Asymptotes(base=0.0, rate=1 - guess, span=1.0), Asymptotes(base=0.0, rate=guess, span=1.0)
        is_signed_task = self.guess == 0
        if is_signed_task:
            return EVEN_ODDS, EVEN_ODDS
        return Asymptotes.of_scores(guess)

    def probability(self, z: Floats, guess: Any, lapse: Any) -> Floats:
        """Give the probability of the positive response."""
        _, positive = self.asymptotes(guess)
        return positive.probability(self.function.cdf(z), lapse)

    def can_reach(self, level: float) -> bool:
        """Say whether the fixed rates allow the probability `level` to lie between the floor and the ceiling."""
        guess = 0.0 if _is_fitted(self.guess) else self.guess
        lapse = 0.0 if _is_fitted(self.lapse) else self.lapse
        floor, ceiling = self.probability(np.array([-np.inf, np.inf]), guess, lapse)
        # The ceiling rises with the guess rate, so a fitted one can lift it above any level.
        is_below_ceiling = level < ceiling or _is_fitted(self.guess)
        return bool(floor < level and is_below_ceiling)


def _is_fitted(rate: Any) -> bool:
    return isinstance(rate, str)


def _checked_rate(name: str, rate: Any, highest: float) -> Any:
    if _is_fitted(rate):
        return checks.one_of(checks.unless(name, "a number"), rate, (SHARED, SEPARATE))
    return checks.number(name, rate, low=0, high=highest, ends="[]")
