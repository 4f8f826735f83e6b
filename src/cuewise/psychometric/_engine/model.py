"""The curve, P = floor + scale · F((x − location) / scale), and its priors."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from cuewise._core import checks
from cuewise._core.lapses import EVEN_ODDS, Asymptotes
from cuewise._core.typing import Floats

RATE_PRIORS = {"guess": (1.5, 10.0), "lapse": (1.5, 10.0), "overdispersion": (1.0, 10.0)}  # Beta parameters
SHARED, SEPARATE = "shared", "separate"
WIDEST = 2.0  # in spans of the stimuli: the width at which its prior begins to fall


class Shape(NamedTuple):
    title: str
    cdf: Callable[[Any], Any]
    quantile: Callable[[Any], Any]
    density: Callable[[Any], Any]

    @property
    def middle(self) -> float:
        return float(self.quantile(0.5))

    @property
    def width(self) -> float:
        """The distance in which F rises from 5% to 95%, in scales."""
        return float(self.quantile(0.95) - self.quantile(0.05))


def _hazard(z: Floats) -> Floats:
    return np.exp(np.minimum(z, 50))


def _gumbel_quantile(p: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(-np.log1p(-p))


SHAPES = {
    "normal": Shape(
        "cumulative Gaussian", special.ndtr, special.ndtri, lambda z: np.exp(-z * z / 2) / (2 * np.pi) ** 0.5
    ),
    "logistic": Shape("logistic", special.expit, special.logit, lambda z: special.expit(z) * special.expit(-z)),
    "gumbel": Shape("Gumbel", lambda z: -np.expm1(-_hazard(z)), _gumbel_quantile, lambda z: np.exp(z - _hazard(z))),
}


def log_midpoint_prior(midpoint: Floats) -> Floats:
    """In spans from the middle of the stimuli: all but flat over them, and halved half a span beyond either end."""
    return -np.log1p(np.square(midpoint * midpoint))


def log_width_prior(width: Floats, step: float) -> Floats:
    """Give the density of the log width, which falls away below the stimuli's step and above twice their span."""
    return np.log(width) / 2 - np.log1p((step / width) ** 2 + (width / WIDEST) ** 3)


class CurveModel(NamedTuple):
    """Each rate is a number, SHARED between an observer's conditions, or SEPARATE."""

    shape: str
    log: bool
    guess: Any
    lapse: Any
    overdispersion: Any

    @classmethod
    def checked(cls, shape: str, log: bool, guess: Any, lapse: Any, overdispersion: bool) -> Self:
        return cls(
            checks.one_of("shape", shape, SHAPES),
            bool(checks.one_of("log", log, (True, False))),
            checked_rate("guess", guess, 0.99),
            checked_rate("lapse", lapse, 0.5),
            SEPARATE if checks.one_of("overdispersion", overdispersion, (True, False)) else 0.0,
        )

    @property
    def function(self) -> Shape:
        return SHAPES[self.shape]

    @property
    def fitted_rates(self) -> list[str]:
        return [name for name in RATE_PRIORS if isinstance(getattr(self, name), str)]

    def chances(self, guess: Any) -> tuple[Asymptotes, Asymptotes]:
        """Give the negative response's, then the positive one's."""
        return (EVEN_ODDS, EVEN_ODDS) if self.guess == 0 else Asymptotes.of_scores(guess)

    def probability(self, z: Floats, guess: Any, lapse: Any) -> Floats:
        return self.chances(guess)[1].probability(self.function.cdf(z), lapse)

    def can_reach(self, level: float) -> bool:
        """Say whether the fixed rates leave a probability between the asymptotes."""
        guess, lapse = (0.0 if isinstance(rate, str) else rate for rate in (self.guess, self.lapse))
        floor, ceiling = self.probability(np.array([-np.inf, np.inf]), guess, lapse)
        return bool(floor < level and (level < ceiling or isinstance(self.guess, str)))


def checked_rate(name: str, rate: Any, high: float) -> Any:
    if isinstance(rate, str):
        return checks.one_of(checks.unless(name, "a number"), rate, (SHARED, SEPARATE))
    return checks.number(name, rate, low=0, high=high, ends="[]")
