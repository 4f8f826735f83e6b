"""What the classifier and the analyses ask of a prior. Its methods are private, since users only set options."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from cuewise import _table
from cuewise._core.errors import Option, OptionError
from cuewise._core.storage import Stored
from cuewise._core.typing import Floats


class Terms(NamedTuple):
    """The features that a prior is on."""

    spread: Floats  # each one's SD
    names: NDArray | None = None

    def matched(self, name: str, values: Any, *, square: bool = False) -> Floats:
        """Give an option's numbers, in the features' order if they are labelled."""
        return _table.finite(
            name, _table.by_label(name, values, None if self.names is None else list(self.names), square=square)
        )

    def subset(self, positions: NDArray) -> "Terms":
        return Terms(self.spread[positions], None if self.names is None else self.names[positions])


class Standardised(NamedTuple):
    """Coefficients are `mean + factor @ v`, where each entry of v is a standard normal or t."""

    mean: Floats
    factor: Floats  # one-dimensional when it is diagonal
    inverse_df: Floats  # 0 for a normal


class CoarseBasis(NamedTuple):
    project: Callable[[Floats], Floats]  # rows, onto the fewer columns
    factor: Callable[[Any], Floats]  # a candidate prior's, in those columns
    shortest: float  # the length below which the projection loses some of the prior


class Prior(Stored, BaseEstimator, ABC):
    _suits_any_terms = True  # and so can be the intercept's, or that of the columns beside a template

    @abstractmethod
    def _standardise(self, terms: Terms) -> Standardised:
        """Check the options, and say how standard variables become coefficients."""

    @abstractmethod
    def _description(self) -> str:
        """Complete "The weights had ...", for a methods paragraph."""

    def _tuned(self, terms: Terms, log_evidence: Callable[[Self], float]) -> tuple[Self, dict[str, float]]:
        """Choose whatever the user left to the data, and give any figures about that choice."""
        return self, {}

    def _coarse_basis(self, terms: Terms) -> CoarseBasis | None:
        """Give fewer columns in which to choose what is left to the data, if there are such."""
        return None

    def _for_template(self, features: list[str]) -> Self:
        """Learn which columns form a template, from an analysis that knows."""
        return self

    def _mean_and_sd(self) -> tuple[Any, Any] | None:
        """Give these if the prior can be a Gaussian on one quantity, in that quantity's own units."""
        return None


def checked_prior(subject: str | Option, prior: Any, default: Prior, *, for_any_terms: bool = False) -> Prior:
    if prior is None:
        return default
    if isinstance(prior, Prior) and (prior._suits_any_terms or not for_any_terms):
        return prior
    kinds = (
        "be priors.Normal or priors.StudentT"
        if for_any_terms
        else "come from cuewise.priors, such as priors.Normal(2.5)"
    )
    raise OptionError(subject, f" must {kinds}; got {prior!r}.")
