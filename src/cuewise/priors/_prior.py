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

    @property
    def n_features(self) -> int:
        return len(self.spread)

    def matched(self, name: str, values: Any, *, square: bool = False) -> Floats:
        """Give an option's numbers, in the features' order if they are labelled. A `square` one is a matrix."""
        feature_names = None if self.names is None else list(self.names)
        in_order = _table.by_label(name, values, feature_names, square=square)
        return _table.finite(name, in_order)

    def subset(self, positions: NDArray) -> "Terms":
        names = None if self.names is None else self.names[positions]
        return Terms(self.spread[positions], names)


class Standardised(NamedTuple):
    """A prior in the form `coefficients = mean + factor @ v`, where the entries of v are standard normals or ts."""

    mean: Floats  # [feature]
    factor: Floats  # [feature, entry of v], or only its diagonal if it has nothing else
    inverse_df: Floats  # one over the degrees of freedom of each entry of v, and so 0 for a normal

    @classmethod
    def normal(cls, sds: Floats) -> Self:
        """Give independent Gaussians of mean zero."""
        return cls(mean=np.zeros(len(sds)), factor=sds, inverse_df=np.zeros(len(sds)))

    @property
    def is_diagonal(self) -> bool:
        return self.factor.ndim == 1

    def factor_matrix(self) -> Floats:
        """Give the factor as a matrix, even if it is diagonal."""
        return np.diag(self.factor) if self.is_diagonal else self.factor


class Specification(Stored, BaseEstimator):
    """An object that holds only what a user gave it, which may be labelled by pandas."""

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        plain_values = {name: _without_pandas(value) for name, value in state["values"].items()}
        return state | {"values": plain_values}


def _without_pandas(value: Any) -> Any:
    """Turn pandas' objects into plain ones, since a pickle of them may not open under another version of pandas."""
    if isinstance(value, pd.Index):
        return value.tolist()
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value
    labels = _table.labels_of(value)
    if labels is None:
        return value.to_numpy()
    if isinstance(value, pd.Series):
        return dict(zip(labels, value.tolist(), strict=True))
    return {label: _without_pandas(column) for label, column in value.items()}


class Prior(Specification, ABC):
    """A prior on a regression's coefficients."""

    # Whether it can be put on any set of terms, such as the intercept alone or the columns beside a template.
    _suits_any_terms = True

    @abstractmethod
    def _standardise(self, terms: Terms) -> Standardised:
        """Check the options, and say how standard variables become coefficients."""

    @abstractmethod
    def _description(self) -> str:
        """Complete "The weights had ...", for a methods paragraph."""

    def _for_template(self, features: list[str]) -> Self:
        """Give the prior to use when an analysis knows that these features form a template."""
        return self

    def _mean_and_sd(self) -> tuple[Any, Any] | None:
        """Give the mean and SD if the prior can be a Gaussian on one quantity in its own units, or else None."""
        return None


def checked_prior(subject: str | Option, prior: Any, *, for_any_terms: bool = False) -> Prior | None:
    """Give back a prior or None, and refuse anything else, naming it as `subject`.

    With `for_any_terms`, the priors that need the whole set of features, such as `Smooth`, are refused too.
    """
    if prior is None:
        return None
    if for_any_terms:
        is_allowed = isinstance(prior, Prior) and prior._suits_any_terms
        requirement = "be priors.Normal or priors.StudentT"
    else:
        is_allowed = isinstance(prior, Prior)
        requirement = "come from cuewise.priors, such as priors.Normal(2.5)"
    if not is_allowed:
        raise OptionError(subject, f" must {requirement}; got {prior!r}.")
    return prior


def per_sd_phrase(is_autoscaled: bool) -> str:
    """Give the words that follow a scale in a prior's description."""
    return " per SD of the feature" if is_autoscaled else ""
