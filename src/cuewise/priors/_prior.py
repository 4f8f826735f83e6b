"""What the classifier and the analyses ask of a prior. Its methods are private, since users only set options."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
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

    @classmethod
    def normal(cls, sds: Floats) -> Self:
        return cls(np.zeros(len(sds)), sds, np.zeros(len(sds)))


class Specification(Stored, BaseEstimator):
    """An object that holds only what a user gave it, which may be labelled by pandas."""

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"values": {name: _without_pandas(value) for name, value in state["values"].items()}}


def _without_pandas(value: Any) -> Any:
    """A pickle of pandas' own objects may not open under another version of it."""
    if isinstance(value, pd.Index):
        return value.tolist()
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value
    if (labels := _table.labels_of(value)) is None:
        return value.to_numpy()
    if isinstance(value, pd.Series):
        return dict(zip(labels, value.tolist(), strict=True))
    return {label: _without_pandas(values) for label, values in value.items()}


class Prior(Specification, ABC):
    _suits_any_terms = True  # and so can be the intercept's, or that of the columns beside a template

    @abstractmethod
    def _standardise(self, terms: Terms) -> Standardised:
        """Check the options, and say how standard variables become coefficients."""

    @abstractmethod
    def _description(self) -> str:
        """Complete "The weights had ...", for a methods paragraph."""

    def _for_template(self, features: list[str]) -> Self:
        """Learn which columns form a template, from an analysis that knows."""
        return self

    def _mean_and_sd(self) -> tuple[Any, Any] | None:
        """Give these if the prior can be a Gaussian on one quantity, in that quantity's own units."""
        return None


def checked_prior(subject: str | Option, prior: Any, *, for_any_terms: bool = False) -> Prior | None:
    if prior is None or (isinstance(prior, Prior) and (prior._suits_any_terms or not for_any_terms)):
        return prior
    kinds = (
        "be priors.Normal or priors.StudentT"
        if for_any_terms
        else "come from cuewise.priors, such as priors.Normal(2.5)"
    )
    raise OptionError(subject, f" must {kinds}; got {prior!r}.")
