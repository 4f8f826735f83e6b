"""Priors that are given term by term, as in ``{"level": Normal(1), "cue": StudentT(0.5)}``."""

import re
from typing import Any, NamedTuple, Self

import numpy as np

from cuewise import _table
from cuewise._core.typing import Floats, Ints
from cuewise.priors._independent import Normal
from cuewise.priors._prior import Prior, Standardised, Terms

OTHERS = "others"


class ByTerm(NamedTuple):
    given: dict[Any, Prior]
    terms: Terms
    places: dict[Any, Ints]  # the features that each key sets
    others: Ints  # those that no term's name sets

    @classmethod
    def of(cls, given: dict[Any, Prior], terms: Terms) -> Self:
        """A factor's or a spline's name sets all its columns, but for any that is named by itself."""
        names = feature_names(terms)
        keys = [key for key in given if key is not None and (key != OTHERS or OTHERS in names)]
        key_of: dict[int, Any] = {}
        for key in sorted(keys, key=lambda key: -len(places_of(key, names))):
            if not (places := places_of(key, names)):
                raise _table.unknown("term", key, names, " for the prior")
            key_of |= dict.fromkeys(places, key)
        places_by_key = {key: np.array([place for place, own in key_of.items() if own == key], np.intp) for key in keys}
        return cls(given, terms, places_by_key, np.setdiff1d(np.arange(len(names)), list(key_of)))

    @property
    def lacks_others(self) -> bool:
        return bool(self.others.size) and self._others_key() not in self.given

    def with_others(self, covariance: Floats) -> Self:
        """Give the other terms their part of a Gaussian prior on all the terms."""
        own = covariance[np.ix_(self.others, self.others)]
        # A trace more on the diagonal outweighs rounding, where a far offset all but ties two weights.
        prior = Normal(covariance=own * (1 + 1e-12 * np.eye(len(own))))
        return self._replace(given=self.given | {self._others_key(): prior})

    def standardised(self) -> Standardised:
        n_features = self.terms.n_features
        whole = Standardised(np.zeros(n_features), np.zeros((n_features, n_features)), np.zeros(n_features))
        for key, places in (self.places | {self._others_key(): self.others}).items():
            if places.size:
                places = np.sort(places)
                part = self.given[key]._standardise(self.terms.subset(places))
                whole.mean[places], whole.inverse_df[places] = part.mean, part.inverse_df
                whole.factor[np.ix_(places, places)] = part.factor_matrix()
        return whole

    def _others_key(self) -> Any:
        return None if OTHERS in self.places else OTHERS  # where a feature has that name


def feature_names(terms: Terms) -> list[str]:
    return [f"x{place}" for place in range(terms.n_features)] if terms.names is None else list(terms.names)


def places_of(key: Any, names: list[str]) -> list[int]:
    """Find the features that a key names: by an array's column, by their own name, or by that of their term."""
    key = f"x{key}" if isinstance(key, int) else key
    if key in names:
        return [names.index(key)]
    return [place for place, name in enumerate(names) if _parts(key) in (_parts(name), _parts(_without_levels(name)))]


def _without_levels(name: str) -> str:
    return re.sub(r"\[[^\[\]]*\](?=:|$)", "", name)


def _parts(name: Any) -> list[str]:
    """Neither spaces nor the order of an interaction's factors matter."""
    return sorted(str(name).replace(" ", "").replace("^", "**").split(":"))
